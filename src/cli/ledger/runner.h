/* weir run --ledger. One thread adds jobs as it reads them, while a thread of ours works through
 * those that this runner can claim. */
#ifndef WEIR_CLI_LEDGER_RUNNER_H
#define WEIR_CLI_LEDGER_RUNNER_H

#include "cli/template/template.h"

#include <weir-ledger.h>

struct runner_settings {
    const char *location; /* NULL: there is no ledger */
    bool resume, resume_failed;
    weir_ns lease, grace;
};

/* They are called on our thread. */
struct run;
struct runner_events {
    struct run *run;
    /* As weir_claim_fn. It takes the values over. */
    int (*start)(struct run *run, struct strings *values, weir_claim *claim);
    weir_report_fn *report;
    void (*failed)(struct run *run, const struct problem *problem);
};

struct runner;

/* Dies on failure. `names` are those of a job's values, and are borrowed. */
struct runner *runner_open(const struct runner_settings *settings,
                           const struct template_spec *command, const struct strings *names);
weir_ledger *runner_ledger(const struct runner *runner);
void runner_start(struct runner *runner, weir_pool *pool, size_t at_once,
                  const struct runner_events *events);
bool runner_add(struct runner *runner, const struct strings *values, struct problem *problem);
/* Returns when no more can be claimed. False if any job of the list has failed or been cut short.
 */
bool runner_finish(struct runner *runner);
void runner_summarise(struct runner *runner, struct buffer *text); /* the list, and how to go on */
void runner_close(struct runner *runner);

#endif
