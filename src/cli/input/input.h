/* Where each job's values come from: the product of the sources, the last varying fastest.
 * The first source streams. The others are read again for each of its values, so nothing is held.
 */
#ifndef WEIR_CLI_INPUT_H
#define WEIR_CLI_INPUT_H

#include "cli/input/table.h"

enum source_kind { SOURCE_WORDS, SOURCE_FILE, SOURCE_TABLE };

struct source {
    enum source_kind kind;
    bool linked;        /* it moves in step with the source before it */
    char *const *words; /* or one path */
    size_t word_count;

    size_t next_word;
    struct lines lines;
    struct table table;
    struct strings current;
};

struct input {
    struct source *sources;
    size_t source_count;
    bool nul_separated;
    size_t rows_per_job; /* -n */

    const struct strings *wanted;
    struct strings names; /* of a row's values: a table's column, or else a number */
    bool begun, ended;
    bool left_over; /* linked sources had different lengths */
};

bool input_open(struct input *input, const struct strings *wanted, struct problem *problem);
void input_stop_on(struct input *input, int fd);
/* How many jobs there will be, or 0 if that cannot be known. Reads every file that can be read
 * twice, so it also finds their faults before anything has run. */
bool input_count(struct input *input, uint64_t *jobs, struct problem *problem);
enum read_outcome input_next(struct input *input, struct strings *values, struct problem *problem);
void input_close(struct input *input);

#endif
