/* The input and the template together: each job's values, in turn. */
#ifndef WEIR_CLI_RUN_FEED_H
#define WEIR_CLI_RUN_FEED_H

#include "cli/options/options.h"

struct feed {
    const struct options *options;
    struct strings columns; /* that the command names */
    struct input *input;
    struct command_template *template;
    const struct strings *names; /* NULL if the input is a table with nothing in it */
    uint64_t total;              /* of the jobs; 0 if it is not known */
    bool reads_terminal;
    struct strings next_row; /* one that did not fit into the job before */
};

/* Dies if it can tell already that the command or the input is at fault. */
void feed_open(struct feed *feed, const struct options *options);
enum read_outcome feed_next(struct feed *feed, struct strings *values, struct problem *problem);
void feed_close(struct feed *feed);

#endif
