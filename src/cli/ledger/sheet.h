/* A ledger as a table: which columns there are, and each job's cells. */
#ifndef WEIR_CLI_LEDGER_SHEET_H
#define WEIR_CLI_LEDGER_SHEET_H

#include "cli/ledger/reading.h"

struct sheet {
    bool is_flat;            /* {"a": {"b": 1}} has the column a.b */
    bool keeps_newline;      /* at the end of the output */
    json_t *inputs, *fields; /* each name's column */
    json_t *columns;         /* as a set, in order */
};

/* It reads the jobs in those states once, for the names of the columns. */
void sheet_open(struct sheet *sheet, weir_ledger *ledger, unsigned states);
json_t *sheet_record(const struct sheet *sheet, const weir_ledger_row *row); /* cells by column */
bool sheet_is_standard(const char *column); /* every ledger has it */
void sheet_close(struct sheet *sheet);

#endif
