/* One `weir run`.
 *
 * The main thread reads the input and starts jobs. The pool's workers collect and print their
 * output. A monitor thread takes signals and draws the progress bar.
 *
 * run->output guards stdout, stderr, the records, and the queue of jobs to print; it is held while
 * writing, which can block. run->lock guards the counts, and is never held across I/O, so that a
 * signal is acted on however stuck the output is. Lock order: output, then lock. */
#ifndef WEIR_CLI_RUN_H
#define WEIR_CLI_RUN_H

#include "base/list.h"
#include "cli/options/options.h"
#include "cli/output/spool.h"

#include <signal.h>
#include <stdatomic.h>
#include <weir-ledger.h>

struct stream {
    struct spool spool;
    uint64_t printed, whole; /* how much of the spool is out, and how much is in whole lines */
    uint64_t total;
    bool mid_line;
};

struct job {
    struct run *run;
    struct link link; /* in run->queue, with -k */
    uint64_t number;
    struct strings values;
    size_t slot;
    int64_t started; /* since 1970 */
    struct stream streams[2];
    weir_result result;   /* once it has ended */
    bool ended, withheld; /* withheld: the ledger has not taken its result */
    int spill_error;
};

struct cause {
    char text[96];
    uint64_t count;
};

struct tally {
    uint64_t total; /* 0 until it is known */
    uint64_t ended, failed, cut_short, unstarted;
    uint64_t claimed, not_found;
    uint64_t elsewhere, beforehand; /* ended by other runners of the ledger; those before we came */
    struct cause causes[8];
};

struct run {
    struct options options;
    struct command_template template;
    weir_pool *pool;
    weir_group *group;
    weir_ledger *ledger;
    size_t at_once;
    char slot_token[48];
    weir_ns began;
    struct spool_disk disk;
    int stop_fd; /* readable once no more jobs are to start */

    pthread_mutex_t output;
    struct list queue;
    struct spool_reader reader;
    bool broken[2]; /* nothing more is written to stdout, or stderr */
    bool bar_is_shown, mid_line;
    weir_ns piped_at; /* the last write to stdout, if it is a pipe */
    bool is_pipe, is_terminal[2], reads_terminal;
    FILE *joblog;
    int results_fd, spare_fd;
    weir_ns results_since;

    pthread_mutex_t lock;
    pthread_cond_t room; /* the window has room, or `stopping` */
    struct tally tally;
    size_t held_jobs, held_bytes; /* started and not yet printed */
    bool claims_paused;
    bool stopping, halted, reader_left, input_was_cut;
    int signal;
    bool has_trouble;
    struct problem trouble;

    pthread_t monitor;
    int signal_fd, quit_fd;
    sigset_t watched;
};

/* control.c. Any thread may call these, with or without run->output. */
void run_stop(struct run *run); /* start no more jobs */
void run_abort(struct run *run, const char *format, ...) __attribute__((format(printf, 2, 3)));
void run_note_trouble(struct run *run, const struct problem *problem);
void run_reader_left(struct run *run);
bool run_is_stopping(struct run *run);
bool run_is_full(const struct run *run); /* under run->lock */
bool stdout_is_closed(void);

/* job.c. Takes the values over. `claim` is NULL without a ledger. */
int job_start(struct run *run, struct strings *values, uint64_t number, weir_claim *claim);
void job_end(struct job *job, const weir_result *result, bool withheld);

/* output.c */
void output_open(struct run *run);
void output_enqueue(struct job *job);
void output_take(struct job *job, const weir_output *piece);
void output_restart(struct job *job); /* for another attempt */
/* The rest need run->output. */
void output_print(struct job *job); /* all of it if it has ended, or else its whole lines */
void output_write(struct run *run, int fd, const char *data, size_t len);
void output_say(struct run *run, const char *format, ...) __attribute__((format(printf, 2, 3)));
void output_hide_bar(struct run *run);
void output_check_reader(struct run *run); /* after reading a spool to its end */

/* record.c. Under run->output. `command` is the job's, as a shell line. */
void record_open(struct run *run);
void record_close(struct run *run);
void record_log(const struct job *job, const char *command);
void record_json(struct job *job, const char *command);

/* keep.c: --results */
void keep_open(struct run *run);
void keep_job(struct job *job); /* under run->output */

/* progress.c */
void progress_draw(struct run *run); /* unless the output is busy */
void progress_summarise(struct run *run);

/* monitor.c */
void monitor_start(struct run *run);
void monitor_stop(struct run *run);
void raise_unblocked(int sig);

/* share.c: the ledger */
struct share;
struct share *share_open(struct run *run);
void share_start(struct share *share);
bool share_add(struct share *share, const struct strings *values);
void share_finish(struct share *share);
/* Says how to go on, and frees it. False if any job of the list has failed or been cut short. */
bool share_conclude(struct share *share);

#endif
