/* With -n, a job is a batch of rows, and a row that is added to the list would shift every batch
 * after it. So a row stays with the batch that the ledger has it in, and only the rest make new
 * ones. */
#ifndef WEIR_CLI_LEDGER_BATCHES_H
#define WEIR_CLI_LEDGER_BATCHES_H

#include "cli/ledger/runner.h"

enum batch_verdict {
    BATCH_FAILED,
    BATCH_TAKEN, /* by a batch that there is already; or there is no row left */
    BATCH_FREE   /* the row is for a new batch */
};

/* Reads the list's batches, and dies if it cannot. `width` is the values in a row. */
struct batches *batches_open(weir_ledger *ledger, const struct identity *identity,
                             const struct runner_settings *settings, size_t width);
/* A batch is put on our list once all of its rows have come. */
enum batch_verdict batches_offer(struct batches *batches, const struct strings *row,
                                 struct problem *problem);
/* After the last row: those that are still to run, but whose batch has rows that did not come. */
enum batch_verdict batches_next_left_over(struct batches *batches, struct strings *row,
                                          struct problem *problem);
/* How many batches that had succeeded were left off our list, for having rows that did not come. */
uint64_t batches_passed_over(const struct batches *batches);
/* On the claiming thread. False if another runner has meanwhile put one of its rows in another
 * batch. */
bool batches_allow(struct batches *batches, const weir_claim *claim, const struct strings *values,
                   struct problem *problem);
void batches_close(struct batches *batches);

#endif
