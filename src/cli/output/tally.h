/* How the jobs have fared: for the progress bar, and for the summary at the end. Thread-safe. */
#ifndef WEIR_CLI_OUTPUT_TALLY_H
#define WEIR_CLI_OUTPUT_TALLY_H

#include "cli/output/report.h"

struct counts {
    uint64_t ended, failed, cut_short, unstarted;
    uint64_t not_found; /* of the failures, those that lacked their program */
};

struct tally;

struct tally *tally_new(void);
void tally_free(struct tally *tally);
void tally_set_total(struct tally *tally, uint64_t total);
/* With a ledger: this runner has claimed the job at that place in its list. */
void tally_claim(struct tally *tally, uint64_t index);
struct counts tally_add(struct tally *tally, const struct report *report);
struct counts tally_counts(struct tally *tally);

void tally_bar(struct tally *tally, struct buffer *line);
void tally_causes(struct tally *tally, struct buffer *text); /* exit 1 (3), timed out (1) */

#endif
