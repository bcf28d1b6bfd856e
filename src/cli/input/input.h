/* Where each job's values come from: the product of the sources, the last varying fastest.
 * The first source streams. The others are read again for each of its values, so nothing is held.
 */
#ifndef WEIR_CLI_INPUT_INPUT_H
#define WEIR_CLI_INPUT_INPUT_H

#include "cli/input/lines.h"

#include <stdint.h>

enum source_kind { SOURCE_WORDS, SOURCE_FILE, SOURCE_TABLE };

struct source_spec {
    enum source_kind kind;
    bool paired;        /* it moves in step with the source before it */
    char *const *words; /* or one path */
    size_t word_count;
};

typedef bool value_check_fn(const char *value, struct problem *problem);

struct input_spec {
    struct buffer sources; /* of struct source_spec */
    bool has_delimiter;    /* -0 or -d */
    char delimiter;
    bool links; /* --link: all are paired, and a shorter one starts again */
    bool all_rows;
    value_check_fn *check; /* of each value; may be NULL */
};

struct input;

/* NULL on failure. `wanted` are the columns that the command names. Both are borrowed. */
struct input *input_open(const struct input_spec *spec, const struct strings *wanted,
                         struct problem *problem);
/* Of a row's values: a table's column, or else a number. NULL if a table has not even a header. */
const struct strings *input_names(const struct input *input);
bool input_is_column(const struct input *input, size_t index); /* of a table */
/* One flag for each name, borrowed. A table's cell that the command uses must not be empty. */
void input_set_used(struct input *input, const bool *is_used);
void input_stop_on(struct input *input, int fd); /* when it is readable, the input has ended */

bool input_can_be_faulty(const struct input *input); /* beyond what any line can be */
/* How many rows there will be, or 0 if that cannot be known. Reads every file that can be read
 * twice, so it also finds their faults before anything has run. */
bool input_count(struct input *input, uint64_t *rows, struct problem *problem);
/* Appends one value for each name. Never gives READ_BLANK. */
enum read_outcome input_next(struct input *input, struct strings *values, struct problem *problem);
bool input_left_values(const struct input *input); /* paired sources had different lengths */
void input_close(struct input *input);

#endif
