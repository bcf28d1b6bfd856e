/* A ledger in PostgreSQL. After any error the connection is dropped, and the next transaction makes
 * another. Settings and locks last for one transaction, so a pooler's connection keeps none.
 *
 * A transaction is one pipeline, and so one round trip. But libpq sends a long pipeline in pieces,
 * and if we freeze between two, the server keeps our locks for as long as we live. So a long one
 * locks only rows that others skip, and adding jobs, which all must queue for, is one message. */
#include "ledger/connect.h"

#include <endian.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#define SCHEMA_LOCK "SELECT pg_advisory_xact_lock(2003134834, 0)"
#define LOAD_LOCK "SELECT pg_advisory_xact_lock(2003134834, 1)"
#define BEGIN_WRITING "BEGIN ISOLATION LEVEL READ COMMITTED"

/* Statements are planned once, often while the tables are empty, so only index scans will do.
 * Waiting for a lock must not keep us from renewing our lease. */
#define SETTINGS                                                                                   \
    "SELECT set_config('statement_timeout', '60s', true), set_config('lock_timeout', '1s', true)," \
    " set_config('idle_in_transaction_session_timeout', '10s', true),"                             \
    " set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true),"                  \
    " set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true),"   \
    " set_config('enable_mergejoin', 'off', true),"                                                \
    " set_config('plan_cache_mode', 'force_generic_plan', true),"                                  \
    " CASE WHEN current_setting('synchronous_commit') = 'off'"                                     \
    " THEN set_config('synchronous_commit', 'on', true) END"

enum { OID_BYTEA = 17, OID_INT8 = 20, OID_TEXT = 25, BINARY = 1, SILENCE_MS = 70000 };
enum { NOT_A_STATEMENT = SQL_COUNT_OF_STATEMENTS };

struct postgres_store {
    struct store store;
    PGconn *conn;
    bool has_connected;
    bool is_pooled; /* each transaction may get another backend, so nothing can stay prepared */
    bool is_pipelined;
    int prepared[SQL_COUNT_OF_STATEMENTS]; /* for which format, or 0 */
    struct buffer sent;                    /* a byte for each result to come: its statement */
};

static const struct dialect dialect = {
    "BIGINT", "BYTEA", "BYTEA", "FOR UPDATE SKIP LOCKED", "weir_text", "to_timestamp", "", "$"};

static const char *const before_format_1[] = {
    "CREATE OR REPLACE FUNCTION weir_now() RETURNS BIGINT LANGUAGE sql STABLE"
    " AS 'SELECT CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS BIGINT)'",
    "CREATE OR REPLACE FUNCTION weir_text(bytes BYTEA) RETURNS TEXT LANGUAGE plpgsql IMMUTABLE AS "
    "$$"
    " BEGIN RETURN convert_from(bytes, 'UTF8');"
    " EXCEPTION WHEN OTHERS THEN RETURN encode(bytes, 'escape'); END $$",
    NULL};

static const char *const after_format_2[] = {
    /* A runner of format 1 that opened the ledger before now gives no value, and so cannot join. */
    "ALTER TABLE weir_runner ALTER COLUMN commits DROP DEFAULT",
    /* Whoever could use the old tables can use the new ones. */
    "DO $$ DECLARE g record; BEGIN FOR g IN SELECT (aclexplode(relacl)).* FROM pg_class"
    " WHERE oid = 'weir_state'::regclass LOOP EXECUTE"
    " format('GRANT %s ON weir_list, weir_directory, weir_alias TO %s', g.privilege_type,"
    " CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END); END LOOP; END $$",
    NULL};

static struct postgres_store *self(struct store *store)
{
    return (struct postgres_store *)store;
}

static bool is_among(const char *state, const char *const *classes)
{
    while (*classes && strncmp(state, *classes, strlen(*classes)) != 0)
        classes++;
    return *classes != NULL;
}

static void fail(struct postgres_store *s, const PGresult *result)
{
    /* Lost connections, a standby, rollbacks, too many clients, a lock, shutdowns and timeouts. */
    static const char *const passing[] = {"08",    "25006", "25P03", "40",
                                          "53300", "55P03", "57",    NULL};
    /* SQL_FAIL_ON_LOSS, or a table, function, column or schema that has gone. */
    static const char *const lost[] = {"23502", "42P01", "42883", "42703", NULL};
    const char *state = libpq.PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *text = state ? libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY)
                             : libpq.PQerrorMessage(s->conn);
    if (state && is_among(state, lost))
        store_fail(&s->store, STORE_LOST, STORE_LOST_MESSAGE);
    store_fail(&s->store,
               !state || is_among(state, passing) ? STORE_TRY_AGAIN
               : strcmp(state, "53100") == 0      ? -ENOSPC
                                                  : -EIO,
               "PostgreSQL: %.*s", (int)strcspn(text, "\n"), text);
}

static bool check(struct postgres_store *s, const PGresult *result)
{
    const ExecStatusType status = libpq.PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
        fail(s, result);
    return !s->store.error;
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

/* Outside a pipeline. It may be several statements, and then the last one gives the number. */
static int64_t execute(struct store *store, const char *sql)
{
    struct postgres_store *s = self(store);
    int64_t number = 0;
    if (!store->error && !libpq.PQsendQuery(s->conn, sql))
        fail(s, NULL);
    bool is_answered = false;
    for (PGresult *result; (result = next_result(s)); is_answered = true) {
        const bool has_row = check(s, result) && libpq.PQntuples(result) > 0;
        number = has_row ? strtoll(libpq.PQgetvalue(result, 0, 0), NULL, 10) : 0;
        libpq.PQclear(result);
    }
    if (!is_answered && !store->error)
        fail(s, NULL);
    return number;
}

static void set_view(struct store *store, const char *name, const char *query)
{
    store_execute(store, "CREATE OR REPLACE VIEW %s AS %s", name, query);
}

/* ---- The connection ---- */

static void disconnect(struct postgres_store *s)
{
    if (s->conn)
        libpq.PQfinish(s->conn);
    s->conn = NULL;
    memset(s->prepared, 0, sizeof s->prepared);
}

static void reconnect(struct postgres_store *s)
{
    struct store *store = &s->store;
    if (s->conn || !(s->conn = connect_to_server(store, !s->has_connected)))
        return;
    s->is_pooled = execute(store, "SELECT pg_backend_pid()") != libpq.PQbackendPID(s->conn);
    /* Our last connection may have left a transaction open. Each that writes locks the runner's id,
     * so the next cannot begin until that one has ended, one way or the other. */
    if (s->has_connected && !store->setup->read_only)
        store_execute(store,
                      "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' "
                      "AND objsubid = 1"
                      " AND CAST(classid AS BIGINT) << 32 | CAST(objid AS BIGINT) = %" PRId64,
                      store->setup->runner);
    s->has_connected = true;
}

static void open_postgres(struct store *store)
{
    if (libpq_load())
        store_fail(store, -ENOTSUP, "a PostgreSQL ledger needs libpq 14 or later: %s",
                   libpq_load());
    else
        connect_check_location(store);
}

static void close_postgres(struct store *store)
{
    disconnect(self(store));
    buffer_free(&self(store)->sent);
}

/* ---- A pipeline ---- */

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
    reconnect(s);
    if (!(s->is_pipelined = access < ACCESS_INSPECT)) {
        execute(store, BEGIN_WRITING "; " SETTINGS "; SET LOCAL enable_seqscan = on");
        if (access == ACCESS_SCHEMA)
            execute(store, SCHEMA_LOCK);
        return;
    }
    buffer_clear(&s->sent);
    if (!store->error && !libpq.PQenterPipelineMode(s->conn))
        fail(s, NULL);
    char own_lock[64];
    snprintf(own_lock, sizeof own_lock, "SELECT pg_advisory_xact_lock(%" PRId64 ")",
             store->setup->runner);
    send_plain(s, access == ACCESS_READ ? "BEGIN ISOLATION LEVEL REPEATABLE READ" : BEGIN_WRITING);
    send_plain(s, SETTINGS);
    if (access != ACCESS_READ)
        send_plain(s, own_lock);
    if (access == ACCESS_ALONE)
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

    /* The statement without a name lasts until the next one, which is enough for a run of the same.
     */
    const char own_name[] = {(char)('A' + statement), (char)('0' + store->format), '\0'};
    const char *name = s->is_pooled ? "" : own_name;
    if (s->is_pooled ? s->sent.data[s->sent.len - 1] != (char)statement
                     : s->prepared[statement] != store->format) {
        char *sql = sql_statement(statement, store->format, &dialect);
        if (sql)
            note_sent(s, libpq.PQsendPrepare(s->conn, name, sql, count, types), NOT_A_STATEMENT);
        else
            store_fail(store, -ENOMEM, "out of memory");
        free(sql);
        s->prepared[statement] = store->format;
    }
    if (!store->error)
        note_sent(s,
                  libpq.PQsendQueryPrepared(s->conn, name, count, data, lengths, formats, BINARY),
                  (int)statement);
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

static void end_pipeline(struct postgres_store *s)
{
    struct store *store = &s->store;
    send_plain(s, "COMMIT");
    if (!store->error && !libpq.PQpipelineSync(s->conn))
        fail(s, NULL);
    for (size_t i = 0; !store->error && i < s->sent.len; i++) {
        PGresult *result = next_result(s);
        if (check(s, result) && s->sent.data[i] != NOT_A_STATEMENT)
            keep_rows(store->rows, (enum statement)s->sent.data[i], result);
        else if (!store->error && i + 1 == s->sent.len &&
                 strcmp(libpq.PQcmdStatus(result), "COMMIT") != 0)
            store_fail(store, STORE_TRY_AGAIN, "PostgreSQL: the transaction was rolled back");
        libpq.PQclear(result);
        libpq.PQclear(next_result(s)); /* the NULL that ends each statement */
    }
    libpq.PQclear(next_result(s)); /* the end of the pipeline */
    if (!store->error && !libpq.PQexitPipelineMode(s->conn))
        fail(s, NULL);
}

static void end(struct store *store)
{
    struct postgres_store *s = self(store);
    if (s->is_pipelined)
        end_pipeline(s);
    else
        execute(store, "COMMIT");
    if (store->error)
        disconnect(s);
}

/* ---- Adding jobs ---- */

/* In hex, the user's bytes cannot be read as SQL, whatever the server's settings. */
static void add_bytes(struct buffer *sql, const char *data, size_t len)
{
    buffer_add_text(sql, ",'");
    char *hex = buffer_extend(sql, 2 * len);
    for (size_t i = 0; hex && i < len; i++) {
        *hex++ = "0123456789abcdef"[(unsigned char)data[i] >> 4];
        *hex++ = "0123456789abcdef"[data[i] & 15];
    }
    buffer_add_text(sql, "'");
}

static void add_for_list(struct buffer *sql, enum statement statement, const char *list)
{
    char *text = sql_statement(statement, FORMAT, &dialect);
    const char *parameter = text ? strstr(text, "$1") : NULL;
    sql->failed |= !parameter;
    if (parameter) {
        buffer_add(sql, text, (size_t)(parameter - text));
        buffer_add_text(sql, "'");
        buffer_add_text(sql, list);
        buffer_add_text(sql, "'");
        buffer_add_text(sql, parameter + 2);
        buffer_add_text(sql, ";");
    }
    free(text);
}

static void add_jobs(struct store *store, const struct new_job *jobs, size_t count,
                     const char *list)
{
    char text[256];
    struct buffer sql = {0};
    snprintf(
        text, sizeof text,
        "INSERT INTO weir_job SELECT (SELECT coalesce(max(id), 0) FROM weir_job) + row_number()"
        " OVER (ORDER BY n), k, decode(c, 'hex'), decode(v, 'hex'), %" PRId64 " FROM (VALUES ",
        store->setup->runner);
    buffer_add_text(&sql, BEGIN_WRITING "; " SETTINGS "; " LOAD_LOCK "; ");
    buffer_add_text(&sql, text);
    for (size_t i = 0; i < count; i++) {
        snprintf(text, sizeof text, "%s(%zu,'%s'", i ? "," : "", i, jobs[i].key);
        buffer_add_text(&sql, text);
        add_bytes(&sql, jobs[i].command, strlen(jobs[i].command));
        add_bytes(&sql, jobs[i].config, jobs[i].config_len);
        buffer_add_text(&sql, ")");
    }
    buffer_add_text(&sql,
                    ") AS t (n, k, c, v) WHERE NOT EXISTS (SELECT 1 FROM weir_job WHERE key = k);");
    add_for_list(&sql, SQL_COUNT_ADDED, list);
    add_for_list(&sql, SQL_ADD_STATES, list);
    buffer_add_text(&sql, "COMMIT");
    if (sql.failed)
        store_fail(store, -ENOMEM, "out of memory");
    reconnect(self(store));
    execute(store, sql.data);
    buffer_free(&sql);
    if (store->error)
        disconnect(self(store));
}

const struct store_driver postgres_driver = {.size = sizeof(struct postgres_store),
                                             .is_remote = true,
                                             .dialect = &dialect,
                                             /* Not just anywhere on the search path. */
                                             .has_ledger =
                                                 "SELECT count(*) FROM pg_tables WHERE schemaname "
                                                 "= current_schema() AND tablename = 'weir_format'",
                                             .before_format_1 = before_format_1,
                                             .after_format_2 = after_format_2,
                                             .open = open_postgres,
                                             .begin = begin,
                                             .run = run,
                                             .execute = execute,
                                             .set_view = set_view,
                                             .end = end,
                                             .add_jobs = add_jobs,
                                             .close = close_postgres};
