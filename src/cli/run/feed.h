/* The input and the template together: each job's values, in turn. */
#ifndef WEIR_CLI_RUN_FEED_H
#define WEIR_CLI_RUN_FEED_H

#include "cli/ledger/batches.h"
#include "cli/options/options.h"

struct feed {
    const struct options *options;
    struct strings columns; /* that the command names */
    struct input *input;
    struct command_template *template;
    /* Of a job's values. A table's columns that nobody has named go no further than here. */
    struct strings names;
    bool *is_kept;           /* for each of the input's names; NULL if all are */
    bool is_empty;           /* the input is a table with nothing in it */
    struct batches *batches; /* of a ledger, which may take rows for jobs that it has already */
    uint64_t total;          /* of the jobs; 0 if it is not known */
    bool reads_terminal;
    struct strings row;
    bool row_is_pending; /* it did not fit into the job before */
};

/* Dies if it can tell already that the command or the input is at fault. */
void feed_open(struct feed *feed, const struct options *options);
enum read_outcome feed_next(struct feed *feed, struct strings *values, struct problem *problem);
/* As runner_open. */
struct runner *feed_open_ledger(struct feed *feed, weir_notice_fn *notice, weir_preview_fn *preview,
                                void *ctx);
void feed_close(struct feed *feed);

#endif
