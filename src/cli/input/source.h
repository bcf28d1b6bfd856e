/* One source of values: words, the lines of a file, or the rows of a table. */
#ifndef WEIR_CLI_INPUT_SOURCE_H
#define WEIR_CLI_INPUT_SOURCE_H

#include "cli/input/input.h"
#include "cli/input/rows.h"
#include "cli/input/table.h"

struct source {
    struct source_spec spec;
    const struct input_spec *input;
    const struct strings *wanted; /* the columns that the command names */
    const bool *is_used;          /* for each of its columns; NULL until that is known */

    size_t next_word;
    struct lines lines;
    struct table table;
    struct row_history history;
    struct strings current;
    bool is_checked;  /* it has been read to its end, and a file may not change */
    bool has_wrapped; /* with --link: it has ended at least once */
};

bool source_open(struct source *source, bool replayable, struct problem *problem);
enum read_outcome source_next(struct source *source, struct problem *problem); /* into `current` */
bool source_can_rewind(const struct source *source);
bool source_rewind(struct source *source, struct problem *problem);
/* Says which file and line the problem is in. Always returns READ_FAILED. */
enum read_outcome source_refuse(const struct source *source, struct problem *problem,
                                const char *format, ...) __attribute__((format(printf, 3, 4)));
void source_close(struct source *source);

#endif
