/* What weir status and weir results share: a ledger opened for reading, and a terminal's lines. */
#ifndef WEIR_CLI_LEDGER_READING_H
#define WEIR_CLI_LEDGER_READING_H

#include "cli/common/json.h"

#include <weir-ledger.h>

int status_main(int argc, char **argv);
int results_main(int argc, char **argv);

/* The one word that is left after the options. With `waits`, NULL if there is no ledger there yet.
 */
weir_ledger *open_named_ledger(int argc, char **argv, bool waits);
void check_ledger(weir_ledger *ledger, int rc); /* dies if the ledger has failed */
/* An object. A config that is not one, from a program using the library, is its member "config". */
json_t *row_inputs(const weir_ledger_row *row);

struct window {
    size_t rows, columns; /* SIZE_MAX unless standard output is a terminal */
};
struct window window_of_stdout(void);
/* Appends as much as fits in that many columns, with no control characters. Returns those it took.
 */
size_t text_fit(struct buffer *text, const char *data, size_t len, size_t columns);

#endif
