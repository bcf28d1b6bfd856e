/* What the ledger scenarios share. */
#ifndef WEIR_BENCH_LEDGERS_H
#define WEIR_BENCH_LEDGERS_H

#include "bench.h"

#include <weir-ledger.h>

weir_ledger *open_list(const char *where, size_t count);
void work_list(weir_ledger *ledger, size_t workers); /* each job marks its index */

/* Forks trial->producers processes. Each calls line_up when it is ready, and marks the jobs that it
 * does. Returns jobs a second from the moment that all were ready. */
double race(const struct trial *trial, const char *where,
            void (*racer)(const struct trial *, const char *));
void line_up(void);
void weir_racer(const struct trial *trial, const char *where);

#endif
