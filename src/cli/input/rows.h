/* Telling a table's jobs from the other rows that people put there: totals, units, a code fence. */
#ifndef WEIR_CLI_INPUT_ROWS_H
#define WEIR_CLI_INPUT_ROWS_H

#include "cli/common/text.h"

/* What the rows so far have shown of each column. All zeroes is none. */
struct row_history {
    struct buffer columns;
    size_t rows;
};

bool header_is_data(const struct strings *names); /* it has a number in it */
/* NULL for a job. Otherwise what the row is, as "a row of totals".
 */
const char *row_oddity(struct row_history *history, const struct strings *cells);

#endif
