/* Splitting one record of a table into cells. libcsv does the parsing. */
#ifndef WEIR_CLI_INPUT_CELLS_H
#define WEIR_CLI_INPUT_CELLS_H

#include "cli/common/text.h"

struct dialect {
    char delimiter;
    bool is_padded; /* spaces around a delimiter belong to it, as in "a, b, c" */
};

enum split {
    SPLIT_WHOLE,
    SPLIT_OPEN,   /* the record ends inside a quoted cell */
    SPLIT_RUNAWAY /* a stray quote has joined several lines */
};

/* A cell is quoted only if it keeps the rules of quoting. Any other, such as 5" or "Hi" she said,
 * is read as it was typed. */
enum split cells_split(const struct buffer *record, struct dialect dialect, struct strings *cells);
size_t cells_width(const struct strings *cells); /* up to the last one that is not blank */
void cells_push_trimmed(struct strings *cells, const char *data, size_t len);

#endif
