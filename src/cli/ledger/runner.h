/* weir run --ledger. One thread adds jobs as it reads them, while a thread of ours works through
 * those that this runner can claim. */
#ifndef WEIR_CLI_LEDGER_RUNNER_H
#define WEIR_CLI_LEDGER_RUNNER_H

#include "cli/ledger/identity.h"

#include <weir-ledger.h>

struct runner_settings {
    const char *location; /* NULL: there is no ledger */
    bool resume, resume_failed, rerun;
    weir_elsewhere elsewhere;
    weir_ns lease, grace;
};

static inline bool would_claim(const struct runner_settings *settings, weir_ledger_state state)
{
    return state == WEIR_LEDGER_PENDING || (state != WEIR_LEDGER_RUNNING && settings->rerun) ||
           (state >= WEIR_LEDGER_FAILED && settings->resume_failed) ||
           (state == WEIR_LEDGER_CUT_SHORT && settings->resume);
}

/* They are called on our thread. */
struct run;
struct runner_events {
    struct run *run;
    /* As weir_claim_fn. It takes the values over. */
    int (*start)(struct run *run, struct strings *values, weir_claim *claim);
    weir_report_fn *report;
    void (*refused)(struct run *run, const struct problem *problem); /* no more will be claimed */
    void (*failed)(struct run *run, const struct problem *problem);
};

struct runner;

/* Dies on failure. With a preview, nothing is changed, and a ledger that is not there gives NULL.
 */
struct runner *runner_open(const struct runner_settings *settings, const struct job_shape *shape,
                           weir_notice_fn *notice, weir_preview_fn *preview, void *ctx);
weir_ledger *runner_ledger(const struct runner *runner);
struct batches *runner_batches(const struct runner *runner); /* NULL if no job has several rows */
void runner_start(struct runner *runner, weir_pool *pool, size_t at_once,
                  const struct runner_events *events);
bool runner_add(struct runner *runner, const struct strings *values, struct problem *problem);
/* Returns when no more can be claimed. False if any job of the list has failed or been cut short.
 */
bool runner_finish(struct runner *runner);
/* The state of the list and how to go on, unless the jobs that we ran are all of it. */
void runner_summarise(struct runner *runner, uint64_t ran, struct buffer *text);
void runner_close(struct runner *runner);

#endif
