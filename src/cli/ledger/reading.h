/* What weir status and weir results share: their arguments, and a ledger opened for reading. */
#ifndef WEIR_CLI_LEDGER_READING_H
#define WEIR_CLI_LEDGER_READING_H

#include "cli/common/json.h"

#include <weir-ledger.h>

int status_main(int argc, char **argv);
int results_main(int argc, char **argv);

struct reader {
    weir_ledger *ledger;
    bool json, watch;
};

void reader_open(struct reader *reader, int argc, char **argv, const char *help, bool may_watch);
void check_ledger(weir_ledger *ledger, int rc); /* dies if the ledger has failed */
/* An object. A config that is not one, from a program using the library, is its member "config". */
json_t *row_inputs(const weir_ledger_row *row);

#endif
