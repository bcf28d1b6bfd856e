/* The text that names a ledger, which may hold a password. */
#ifndef WEIR_LEDGER_LOCATION_H
#define WEIR_LEDGER_LOCATION_H

#include <stdbool.h>

enum location_kind {
    LOCATION_PATH,
    LOCATION_POSTGRES, /* a URL, or keywords and values */
    LOCATION_MISTAKE   /* not to be quoted, nor made into a file */
};
enum location_kind location_kind(const char *where);

/* libpq takes a bare @ or / in a password for the start of the host or the database, which it then
 * names in its errors. */
bool location_splits_password(const char *where);
/* For free(). Any password is replaced by one that needs no quoting. */
char *location_without_password(const char *where);

#endif
