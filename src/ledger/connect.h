/* Reaching a PostgreSQL server, and telling one that is away from a mistake. */
#ifndef WEIR_LEDGER_CONNECT_H
#define WEIR_LEDGER_CONNECT_H

#include "ledger/libpq.h"
#include "ledger/store.h"

/* These report through store_fail, in words that hold no password. */
void connect_check_location(struct store *store);
/* NULL on failure. With `is_first`, it is worth trying again only if the settings may be right. */
PGconn *connect_to_server(struct store *store, bool is_first);

#endif
