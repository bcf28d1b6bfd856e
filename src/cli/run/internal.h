/* One `weir run`, and the way that a value takes through it:
 *
 *     input -> feed -> queue, or the ledger -> job -> the pool -> job -> printer
 *
 * The main thread takes signals. A second thread reads the input, and sums up at the end. Workers
 * start the jobs and spool their output, and the printer's thread writes it.
 *
 * struct run only ties the parts together. It does not change once the threads have started, and
 * each part guards its own state. */
#ifndef WEIR_CLI_RUN_INTERNAL_H
#define WEIR_CLI_RUN_INTERNAL_H

#include "cli/options/options.h"
#include "cli/output/joblog.h"
#include "cli/output/results.h"
#include "cli/run/feed.h"
#include "cli/run/guardian.h"
#include "cli/run/queue.h"

struct run {
    const struct options *options;
    struct feed *feed;
    size_t at_once;
    bool jobs_write_directly; /* to our stdout and stderr */
    struct strings launcher;  /* words that go before each command */
    char slot_token[48];

    weir_pool *pool;
    weir_group *group;
    struct queue *queue;   /* without a ledger */
    struct runner *runner; /* with one */
    struct guardian *guardian;
    struct stop *stop;
    struct signals *signals;
    struct tally *tally;
    struct printer *printer;
    struct joblog *joblog;
    struct results *results;
};

/* stop.c: holding the run back, and ending it early. Any thread may call these. */
enum stop_reason {
    STOP_HALT = 1 << 0,
    STOP_AS_XARGS = 1 << 1,
    STOP_SIGNAL = 1 << 2,
    STOP_READER_LEFT = 1 << 3,
    STOP_TROUBLE = 1 << 4
};
struct stop *stop_new(void);
int stop_fd(const struct stop *stop); /* readable once no more jobs are to start */
void stop_free(struct stop *stop);
void run_stop(struct run *run, enum stop_reason reason); /* jobs that are running go on */
unsigned run_stop_reasons(struct run *run);
void run_note_trouble(struct run *run, const struct problem *problem);
const char *run_trouble(struct run *run); /* the first, or NULL */
void run_abort(struct run *run, const struct problem *problem);
void run_reader_left(struct run *run);
void run_heed_printer(struct run *run); /* it may have become full, or have room again */

/* job.c. These take the values over. */
void job_start(struct run *run, struct strings *values, uint64_t number);
int job_start_claim(struct run *run, struct strings *values, weir_claim *claim);
weir_report_fn job_report_claim;

/* signals.c */
struct signals *signals_block(void); /* before any thread is started */
void signals_serve(struct run *run); /* on the main thread, until signals_finish */
void signals_heed_stall(struct run *run);
void signals_finish(struct signals *signals);
int signals_unblock(struct signals *signals); /* returns the first that came, or 0 */
void signals_free(struct signals *signals);
void die_by_signal(int sig);

/* dry_run.c. Returns the exit status. */
int dry_run(struct feed *feed);

/* descriptors.c. Makes room for that many jobs. Returns false, and why, if it could not. */
bool descriptors_reserve(size_t jobs, struct strings *launcher, struct problem *problem);

#endif
