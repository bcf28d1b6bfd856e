/* A ledger in PostgreSQL. A transaction is one pipeline, so the server never waits for us while it
 * holds locks. After any error the connection is dropped, and the next transaction makes another.
 */
#include "ledger/libpq.h"
#include "ledger/store.h"

#include <endian.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#define LOAD_LOCK "SELECT pg_advisory_xact_lock(2003134834, 1)"

enum { OID_BYTEA = 17, OID_INT8 = 20, OID_TEXT = 25, BINARY = 1, SILENCE_MS = 70000 };
enum { NOT_A_STATEMENT = SQL_COUNT_OF_STATEMENTS };

struct postgres_store {
    struct store store;
    const struct store_setup *setup;
    PGconn *conn;
    bool prepared[SQL_COUNT_OF_STATEMENTS];
    struct buffer sent; /* a byte for each result to come: its statement */
};

static const struct dialect dialect = {
    "BIGINT", "BYTEA", "FOR UPDATE SKIP LOCKED", "weir_text", "to_timestamp", "", "$"};

static const char functions[] =
    "CREATE FUNCTION weir_now() RETURNS BIGINT LANGUAGE sql STABLE"
    " AS 'SELECT CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS BIGINT)';"
    "CREATE FUNCTION weir_text(bytes BYTEA) RETURNS TEXT LANGUAGE plpgsql IMMUTABLE AS $$"
    " BEGIN RETURN convert_from(bytes, 'UTF8');"
    " EXCEPTION WHEN OTHERS THEN RETURN encode(bytes, 'escape'); END $$";

/* Statements are planned once, often while the tables are empty, so only index scans will do. */
static const char settings[] =
    "SET statement_timeout = '60s'; SET idle_in_transaction_session_timeout = '60s';"
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5;"
    "SET default_transaction_isolation = 'read committed'; SET jit = off;"
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;"
    "SET enable_mergejoin = off; SET plan_cache_mode = force_generic_plan;"
    "SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off'";

static struct postgres_store *self(struct store *store)
{
    return (struct postgres_store *)store;
}

static void fail(struct postgres_store *s, const PGresult *result)
{
    /* Lost connections, rollbacks, too many clients, a locked row, shutdowns and timeouts. */
    static const char *const passing[] = {"08", "25P03", "40", "53300", "55P03", "57"};
    const char *state = libpq.PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *text = state ? libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY)
                             : libpq.PQerrorMessage(s->conn);
    int error = !state ? STORE_TRY_AGAIN : strcmp(state, "53100") == 0 ? -ENOSPC : -EIO;
    for (size_t i = 0; state && i < sizeof passing / sizeof *passing; i++)
        if (strncmp(state, passing[i], strlen(passing[i])) == 0)
            error = STORE_TRY_AGAIN;
    store_fail(&s->store, error, "PostgreSQL: %.*s", (int)strcspn(text, "\n"), text);
}

/* Outside a pipeline. Returns whether the last statement gave a row. */
static bool execute(struct postgres_store *s, const char *sql)
{
    if (s->store.error)
        return false;
    PGresult *result = libpq.PQexec(s->conn, sql);
    if (libpq.PQresultStatus(result) != PGRES_COMMAND_OK &&
        libpq.PQresultStatus(result) != PGRES_TUPLES_OK)
        fail(s, result);
    const bool found = libpq.PQntuples(result) > 0;
    libpq.PQclear(result);
    return found;
}

static void ignore_notice(void *unused, const char *notice)
{
    (void)unused, (void)notice;
}

static void disconnect(struct postgres_store *s)
{
    if (s->conn)
        libpq.PQfinish(s->conn);
    s->conn = NULL;
    memset(s->prepared, 0, sizeof s->prepared);
}

static void connect_to_server(struct postgres_store *s)
{
    /* The URL comes last, so that what it sets wins. */
    static const char *const names[] = {
        "connect_timeout",  "tcp_user_timeout",          "keepalives_idle", "keepalives_interval",
        "keepalives_count", "fallback_application_name", "dbname",          NULL};
    const char *const values[] = {"10", "10000", "4", "2", "3", "weir", s->setup->where, NULL};
    s->conn = libpq.PQconnectdbParams(names, values, 1);
    if (libpq.PQstatus(s->conn) != CONNECTION_OK)
        fail(s, NULL);
    libpq.PQsetNoticeProcessor(s->conn, ignore_notice, NULL);
    execute(s, settings);

    /* Our last connection may still be committing. Each holds a lock on the runner's id, so once we
     * have that lock, its transaction has ended one way or the other. */
    char sql[320];
    snprintf(
        sql, sizeof sql,
        "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"
        " AND objsubid = 1 AND CAST(classid AS BIGINT) << 32 | CAST(objid AS BIGINT) = %" PRId64
        "; SELECT pg_advisory_lock(%" PRId64 ")",
        s->setup->runner, s->setup->runner);
    if (!s->setup->read_only)
        execute(s, sql);
}

/* libpq quotes a URL that it cannot parse, and takes a bare @ or / in a password for the start of
 * the host or the database, which it then names in its errors. */
static bool is_sound_url(const char *url)
{
    const char *authority = strstr(url, "://") + 3, *at = strrchr(authority, '@');
    const char *equals = strchr(authority, '='), *query = strchr(authority, '?');
    const bool at_is_in_query = query && equals && query < equals && equals < at;
    if (at && !at_is_in_query && authority + strcspn(authority, "@/") != at)
        return false;
    PQconninfoOption *options = libpq.PQconninfoParse(url, NULL);
    libpq.PQconninfoFree(options);
    return options != NULL;
}

static void create_schema(struct postgres_store *s)
{
    static const char exists[] = "SELECT 1 WHERE to_regclass('weir_format') IS NOT NULL";
    if (execute(s, exists))
        return;
    if (s->setup->read_only)
        store_fail(&s->store, -ENOENT, "there is no weir ledger in this database");
    /* A session lock: only a new transaction is sure to see a schema that was made meanwhile. */
    execute(s, "SELECT pg_advisory_lock(2003134834, 0)");
    if (!execute(s, exists)) {
        execute(s, "BEGIN");
        execute(s, functions);
        for (const char *const *sql = sql_schema; *sql; sql++) {
            char *translated = sql_translate(*sql, &dialect);
            if (!translated)
                store_fail(&s->store, -ENOMEM, "out of memory");
            execute(s, translated);
            free(translated);
        }
        execute(s, "COMMIT");
    }
    execute(s, "SELECT pg_advisory_unlock(2003134834, 0)");
}

static void open_postgres(struct store *store, const struct store_setup *setup)
{
    struct postgres_store *s = self(store);
    s->setup = setup;
    if (libpq_load()) {
        store_fail(store, -ENOTSUP, "a PostgreSQL ledger needs libpq 14 or later: %s",
                   libpq_load());
        return;
    }
    if (!is_sound_url(setup->where)) {
        store_fail(store, -EINVAL,
                   "the PostgreSQL URL is malformed; in a password, write @ as %%40, / as %%2F and "
                   "%% as %%25");
        return;
    }
    connect_to_server(s);
    create_schema(s);
}

static void note_sent(struct postgres_store *s, int sent, int statement)
{
    if (sent)
        buffer_add(&s->sent, &(char){(char)statement}, 1);
    else
        fail(s, NULL);
    if (s->sent.failed)
        store_fail(&s->store, -ENOMEM, "out of memory");
}

static void send_plain(struct postgres_store *s, const char *sql)
{
    if (!s->store.error)
        note_sent(s, libpq.PQsendQueryParams(s->conn, sql, 0, NULL, NULL, NULL, NULL, 0),
                  NOT_A_STATEMENT);
}

static void begin(struct store *store, enum access access)
{
    struct postgres_store *s = self(store);
    if (!s->conn)
        connect_to_server(s);
    buffer_clear(&s->sent);
    if (!store->error && !libpq.PQenterPipelineMode(s->conn))
        fail(s, NULL);
    send_plain(s, "BEGIN");
    if (access == ACCESS_LOAD)
        send_plain(s, LOAD_LOCK);
}

static void run(struct store *store, enum statement statement, const struct value *values)
{
    struct postgres_store *s = self(store);
    uint64_t numbers[MAX_PARAMETERS];
    const char *data[MAX_PARAMETERS];
    int lengths[MAX_PARAMETERS], formats[MAX_PARAMETERS], count = 0;
    Oid types[MAX_PARAMETERS];
    for (const struct value *value = values; value->type != VALUE_END; value++, count++) {
        const bool is_number = value->type == VALUE_NUMBER;
        numbers[count] = htobe64((uint64_t)value->number);
        data[count] = is_number ? (const char *)&numbers[count] : value->len ? value->bytes : "";
        lengths[count] = is_number ? (int)sizeof *numbers : (int)value->len;
        types[count] = is_number ? OID_INT8 : value->type == VALUE_TEXT ? OID_TEXT : OID_BYTEA;
        formats[count] = BINARY;
    }

    const char name[] = {(char)('a' + statement), '\0'};
    if (!s->prepared[statement]) {
        char *sql = sql_translate(sql_statements[statement], &dialect);
        if (sql)
            note_sent(s, libpq.PQsendPrepare(s->conn, name, sql, count, types), NOT_A_STATEMENT);
        else
            store_fail(store, -ENOMEM, "out of memory");
        free(sql);
        s->prepared[statement] = true;
    }
    if (!store->error)
        note_sent(s,
                  libpq.PQsendQueryPrepared(s->conn, name, count, data, lengths, formats, BINARY),
                  (int)statement);
}

static PGresult *next_result(struct postgres_store *s)
{
    while (!s->store.error && libpq.PQisBusy(s->conn)) {
        if (poll(&(struct pollfd){libpq.PQsocket(s->conn), POLLIN, 0}, 1, SILENCE_MS) == 0)
            store_fail(&s->store, STORE_TRY_AGAIN, "PostgreSQL: the server does not answer");
        else if (!libpq.PQconsumeInput(s->conn))
            fail(s, NULL);
    }
    return s->store.error ? NULL : libpq.PQgetResult(s->conn);
}

static void keep_rows(struct rows *rows, enum statement statement, const PGresult *result)
{
    for (int row = 0; row < libpq.PQntuples(result); row++) {
        rows_begin(rows, statement, libpq.PQnfields(result));
        for (int i = 0; i < libpq.PQnfields(result); i++) {
            uint64_t number = 0;
            const size_t len = (size_t)libpq.PQgetlength(result, row, i);
            if (libpq.PQftype(result, i) != OID_INT8) {
                rows_add_bytes(rows, libpq.PQgetvalue(result, row, i), len);
            } else {
                memcpy(&number, libpq.PQgetvalue(result, row, i), len == sizeof number ? len : 0);
                rows_add_number(rows, (int64_t)be64toh(number));
            }
        }
    }
}

static void end(struct store *store)
{
    struct postgres_store *s = self(store);
    send_plain(s, "COMMIT");
    if (!store->error && !libpq.PQpipelineSync(s->conn))
        fail(s, NULL);
    for (size_t i = 0; !store->error && i < s->sent.len; i++) {
        PGresult *result = next_result(s);
        if (libpq.PQresultStatus(result) != PGRES_COMMAND_OK &&
            libpq.PQresultStatus(result) != PGRES_TUPLES_OK)
            fail(s, result);
        else if (s->sent.data[i] != NOT_A_STATEMENT)
            keep_rows(store->rows, (enum statement)s->sent.data[i], result);
        else if (i + 1 == s->sent.len && strcmp(libpq.PQcmdStatus(result), "COMMIT") != 0)
            store_fail(store, STORE_TRY_AGAIN, "PostgreSQL: the transaction was rolled back");
        libpq.PQclear(result);
        libpq.PQclear(next_result(s)); /* the NULL that ends each statement */
    }
    libpq.PQclear(next_result(s)); /* the end of the pipeline */
    if (store->error)
        disconnect(s);
}

static void close_postgres(struct store *store)
{
    disconnect(self(store));
    buffer_free(&self(store)->sent);
}

const struct store_driver postgres_driver = {
    sizeof(struct postgres_store), true, open_postgres, begin, run, end, close_postgres};
