#include "ledger/connect.h"

#include "ledger/location.h"

#include <poll.h>
#include <unistd.h>

enum { PROBE_MS = 3000 };

/* Returns libpq's complaint, for PQfreemem, or NULL if it has none. */
static char *parse(const char *where, bool *is_sound)
{
    char *complaint = NULL;
    PQconninfoOption *options = where ? libpq.PQconninfoParse(where, &complaint) : NULL;
    *is_sound = options != NULL;
    libpq.PQconninfoFree(options);
    return complaint;
}

void connect_check_location(struct store *store)
{
    const char *where = store->setup->where;
    bool is_sound, is_sound_without;
    libpq.PQfreemem(parse(where, &is_sound));
    if (is_sound && !location_splits_password(where))
        return;
    /* libpq quotes what it cannot parse, so we have it read the text without the password. */
    char *without = location_without_password(where),
         *complaint = parse(without, &is_sound_without);
    if (complaint)
        store_fail(store, -EINVAL, "PostgreSQL: %.*s", (int)strcspn(complaint, "\n"), complaint);
    else if (strstr(where, "://"))
        store_fail(store, -EINVAL,
                   "the PostgreSQL URL is malformed; in a user's name or a password, write @ as "
                   "%%40, / as %%2F, & as %%26 and %% as %%25");
    else
        store_fail(store, -EINVAL,
                   "the PostgreSQL settings are malformed; put the password in single quotes");
    libpq.PQfreemem(complaint);
    free(without);
}

static PGconn *start(const struct store_setup *setup,
                     PGconn *(*how)(const char *const *, const char *const *, int))
{
    /* The location comes last, so that what it sets wins. NULL leaves a setting to the environment.
     */
    static const char *const names[] = {"connect_timeout",
                                        "target_session_attrs",
                                        "tcp_user_timeout",
                                        "keepalives_idle",
                                        "keepalives_interval",
                                        "keepalives_count",
                                        "fallback_application_name",
                                        "dbname",
                                        NULL};
    const char *const values[] = {getenv("PGCONNECT_TIMEOUT") ? NULL : "10",
                                  getenv("PGTARGETSESSIONATTRS") || setup->read_only ? NULL
                                                                                     : "read-write",
                                  "10000",
                                  "4",
                                  "2",
                                  "3",
                                  "weir",
                                  setup->where,
                                  NULL};
    return how(names, values, 1);
}

/* The server words its refusal in its own language. Only a connection that is made step by step can
 * be asked for the SQLSTATE too. */
static PGconn *probe(const struct store_setup *setup)
{
    PGconn *conn = start(setup, libpq.PQconnectStartParams);
    libpq.PQsetErrorVerbosity(conn, PQERRORS_VERBOSE);
    PostgresPollingStatusType wish =
        libpq.PQstatus(conn) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while ((wish == PGRES_POLLING_READING || wish == PGRES_POLLING_WRITING) &&
           poll(&(struct pollfd){libpq.PQsocket(conn),
                                 wish == PGRES_POLLING_READING ? POLLIN : POLLOUT, 0},
                1, PROBE_MS) > 0)
        wish = libpq.PQconnectPoll(conn);
    return conn;
}

static bool is_mistake(struct store *store, const PGconn *failed)
{
    /* A wrong user or password, database, privilege or setting; and libpq's and PgBouncer's words.
     */
    static const char *const mistakes[] = {":  28",
                                           ":  3D",
                                           ":  42",
                                           ":  22",
                                           "authentication failed",
                                           "no such ",
                                           "not known",
                                           "No address",
                                           "invalid ",
                                           "not found",
                                           "unsupported ",
                                           "not support",
                                           "certificate",
                                           "Permission denied",
                                           "could not match"};
    if (strstr(libpq.PQerrorMessage(failed), "timeout expired"))
        return false;
    PGconn *conn = probe(store->setup);
    const char *text = libpq.PQerrorMessage(conn), *host = libpq.PQhost(conn);
    bool found = libpq.PQconnectionNeedsPassword(failed) ||
                 (host && *host == '/' && access(host, F_OK) != 0 && !strstr(text, ":  5"));
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++)
        found |= strstr(text, mistakes[i]) != NULL;
    store->has_answered |= strstr(text, ":  5") != NULL; /* too many clients, or starting up */
    libpq.PQfinish(conn);
    return found;
}

static void ignore_notice(void *unused, const char *notice)
{
    (void)unused, (void)notice;
}

PGconn *connect_to_server(struct store *store, bool is_first)
{
    PGconn *conn = start(store->setup, libpq.PQconnectdbParams);
    if (libpq.PQstatus(conn) == CONNECTION_OK) {
        libpq.PQsetNoticeProcessor(conn, ignore_notice, NULL);
        store->has_answered = true;
        return conn;
    }
    const char *text = libpq.PQerrorMessage(conn);
    store_fail(store, is_first && conn && is_mistake(store, conn) ? -ECONNREFUSED : STORE_TRY_AGAIN,
               "PostgreSQL: %.*s", (int)strcspn(text, "\n"), text);
    libpq.PQfinish(conn);
    return NULL;
}
