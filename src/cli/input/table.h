/* CSV or TSV with a header, as spreadsheets and people save it. */
#ifndef WEIR_CLI_INPUT_TABLE_H
#define WEIR_CLI_INPUT_TABLE_H

#include "cli/input/cells.h"
#include "cli/input/lines.h"

#include <stdint.h>

struct table {
    struct lines *lines;
    struct strings names; /* in lower case */
    uint64_t header_line;
    struct dialect dialect;
    bool header_is_certain; /* it has the columns that the command names */
    struct buffer record;
    uint64_t record_line;
    struct strings cells;
};

/* `wanted` are the columns that the command names. They tell the header from a title above it. */
bool table_open(struct table *table, struct lines *lines, const struct strings *wanted,
                struct problem *problem);
/* Appends one value for each column, unless the row is blank. */
enum read_outcome table_next(struct table *table, struct strings *values, struct problem *problem);
void table_close(struct table *table);

#endif
