/* CSV or TSV with a header, as spreadsheets and people save it. libcsv does the parsing. */
#ifndef WEIR_CLI_TABLE_H
#define WEIR_CLI_TABLE_H

#include "cli/input/lines.h"

struct table {
    struct lines *lines;
    struct strings names; /* in lower case */
    uint64_t header_line;
    char delimiter;
    bool header_is_certain; /* it has the columns that the command names */
    struct buffer record;
    uint64_t record_line;
    struct strings cells;
};

/* `wanted` are the columns that the command names. They tell the header from a title above it. */
bool table_open(struct table *table, struct lines *lines, const struct strings *wanted,
                struct problem *problem);
/* Appends one value for each column. */
enum read_outcome table_next(struct table *table, struct strings *values, struct problem *problem);
void table_close(struct table *table);

/* Letter case, and the difference between spaces, _ and -, do not count. */
bool same_column(const char *a, const char *b);

#endif
