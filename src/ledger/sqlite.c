/* A ledger in SQLite: its transactions. dbfile.c looks after the files. */
#include "base/clock.h"
#include "ledger/dbfile.h"

struct sqlite_store {
    struct store store;
    struct dbfile file;
    bool is_locked;
    sqlite3_stmt *prepared[SQL_COUNT_OF_STATEMENTS];
};

static const struct dialect dialect = {"INTEGER", "TEXT",     "BLOB",          "",
                                       "",        "datetime", ", 'unixepoch'", "?"};

static const char *const before_format_1[] = {NULL};

/* Python refuses to read TEXT that is not UTF-8, so such bytes are stored as a BLOB. */
static const char *const after_format_2[] = {
    "UPDATE weir_state SET output = CAST(output AS BLOB) WHERE NOT weir_is_utf8(output)",
    "UPDATE weir_job SET command = CAST(command AS BLOB) WHERE NOT weir_is_utf8(command)",
    "UPDATE weir_job SET config = CAST(config AS BLOB) WHERE NOT weir_is_utf8(config)", NULL};

static struct sqlite_store *self(struct store *store)
{
    return (struct sqlite_store *)store;
}

static bool is_utf8(const unsigned char *at, size_t len)
{
    for (const unsigned char *end = at + len; at < end;) {
        const unsigned first = *at++;
        if (first < 0x80)
            continue;
        size_t more = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : 1;
        /* These bounds leave out overlong forms, surrogates, and all that is past U+10FFFF. */
        const unsigned least = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
        const unsigned most = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
        if (first < 0xc2 || first > 0xf4 || (size_t)(end - at) < more || *at < least || *at > most)
            return false;
        for (; more > 0; more--)
            if ((*at++ & 0xc0) != 0x80)
                return false;
    }
    return true;
}

static void sql_is_utf8(sqlite3_context *context, int argc, sqlite3_value **argv)
{
    (void)argc;
    const unsigned char *bytes = sqlite3_value_blob(argv[0]);
    sqlite3_result_int(context, !bytes || is_utf8(bytes, (size_t)sqlite3_value_bytes(argv[0])));
}

static void sql_now(sqlite3_context *context, int argc, sqlite3_value **argv)
{
    (void)argc, (void)argv;
    sqlite3_result_int64(context, clock_read(CLOCK_REALTIME) / 1000);
}

static void add_functions(struct dbfile *file)
{
    if (!file->store->error &&
        dbfile_check(file, sqlite3_create_function(file->db, "weir_now", 0, SQLITE_UTF8, NULL,
                                                   sql_now, NULL, NULL)))
        dbfile_check(file, sqlite3_create_function(file->db, "weir_is_utf8", 1, SQLITE_UTF8, NULL,
                                                   sql_is_utf8, NULL, NULL));
}

static void forget_statements(struct sqlite_store *s)
{
    for (int i = 0; i < SQL_COUNT_OF_STATEMENTS; i++)
        sqlite3_finalize(s->prepared[i]);
    memset(s->prepared, 0, sizeof s->prepared);
}

static void open_sqlite(struct store *store)
{
    store->has_answered = true;
    dbfile_open(&self(store)->file, store);
    if (!store->setup->read_only)
        add_functions(&self(store)->file);
}

static void start_writing(struct store *store)
{
    forget_statements(self(store)); /* they may be for format 1 */
    dbfile_start_writing(&self(store)->file);
}

static int64_t execute(struct store *store, const char *sql)
{
    return dbfile_execute(&self(store)->file, sql);
}

static void set_view(struct store *store, const char *name, const char *query)
{
    store_execute(store, "DROP VIEW IF EXISTS %s", name);
    store_execute(store, "CREATE VIEW %s AS %s", name, query);
}

static void begin(struct store *store, enum access access)
{
    struct sqlite_store *s = self(store);
    const bool writes = access != ACCESS_READ && access != ACCESS_INSPECT;
    /* Until there is a log, reading would stand in the way of a runner that is starting one. */
    s->is_locked = !store->setup->read_only && (writes || !s->file.is_writing);
    if (store->setup->read_only) {
        dbfile_visit(&s->file);
        add_functions(&s->file);
    } else {
        if (s->is_locked)
            lockfile_lock(&s->file.lockfile, store);
        lockfile_enter(&s->file.lockfile, store);
    }
    execute(store, writes ? "BEGIN IMMEDIATE" : "BEGIN");
}

static void keep_row(struct rows *rows, enum statement statement, sqlite3_stmt *row)
{
    const int columns = sqlite3_column_count(row);
    rows_begin(rows, statement, columns);
    for (int i = 0; i < columns; i++) {
        sqlite3_value *value = sqlite3_column_value(row, i);
        const int type = sqlite3_value_type(value);
        if (type == SQLITE_TEXT || type == SQLITE_BLOB) {
            const char *bytes = sqlite3_value_blob(value);
            rows_add_bytes(rows, bytes, (size_t)sqlite3_value_bytes(value));
        } else {
            rows_add_number(rows, sqlite3_value_int64(value));
        }
    }
}

static void bind(sqlite3_stmt *prepared, int index, const struct value *value)
{
    const char *bytes = value->len ? value->bytes : "";
    if (value->type == VALUE_NUMBER)
        sqlite3_bind_int64(prepared, index, value->number);
    else if (value->type == VALUE_TEXT || is_utf8((const unsigned char *)bytes, value->len))
        sqlite3_bind_text(prepared, index, bytes, (int)value->len, SQLITE_STATIC);
    else
        sqlite3_bind_blob(prepared, index, bytes, (int)value->len, SQLITE_STATIC);
}

static void run(struct store *store, enum statement statement, const struct value *values)
{
    struct sqlite_store *s = self(store);
    if (!s->prepared[statement]) {
        char *sql = sql_statement(statement, store->format, &dialect);
        dbfile_check(&s->file,
                     sql ? sqlite3_prepare_v2(s->file.db, sql, -1, &s->prepared[statement], NULL)
                         : SQLITE_NOMEM);
        free(sql);
    }
    sqlite3_stmt *prepared = s->prepared[statement];
    if (!prepared)
        return;
    for (int i = 0; values[i].type != VALUE_END; i++)
        bind(prepared, i + 1, &values[i]);
    int rc;
    while ((rc = sqlite3_step(prepared)) == SQLITE_ROW)
        keep_row(store->rows, statement, prepared);
    dbfile_check(&s->file, rc);
    sqlite3_reset(prepared);
}

static void end(struct store *store)
{
    struct sqlite_store *s = self(store);
    if (s->is_locked)
        dbfile_check_place(&s->file);
    execute(store, "COMMIT");
    if (s->file.db && !sqlite3_get_autocommit(s->file.db))
        sqlite3_exec(s->file.db, "ROLLBACK", NULL, NULL, NULL);
    if (s->is_locked)
        lockfile_unlock(&s->file.lockfile);
    if (store->setup->read_only) {
        forget_statements(s);
        dbfile_leave(&s->file);
    }
}

static void add_jobs(struct store *store, const struct new_job *jobs, size_t count,
                     const char *list)
{
    begin(store, ACCESS_ALONE);
    for (const struct new_job *job = jobs; job < jobs + count && !store->error; job++)
        run(store, SQL_ADD_JOB,
            (const struct value[]){TEXT(job->key), BYTES(job->command, strlen(job->command)),
                                   BYTES(job->config, job->config_len),
                                   NUMBER(store->setup->runner), NOTHING});
    if (!store->error)
        run(store, SQL_COUNT_ADDED, (const struct value[]){TEXT(list), NOTHING});
    if (!store->error)
        run(store, SQL_ADD_STATES, (const struct value[]){TEXT(list), NOTHING});
    end(store);
}

static void close_sqlite(struct store *store)
{
    forget_statements(self(store));
    dbfile_close(&self(store)->file);
}

const struct store_driver sqlite_driver = {
    .size = sizeof(struct sqlite_store),
    .dialect = &dialect,
    .has_ledger = "SELECT count(*) FROM sqlite_master WHERE name = 'weir_format'",
    .before_format_1 = before_format_1,
    .after_format_2 = after_format_2,
    .open = open_sqlite,
    .start_writing = start_writing,
    .begin = begin,
    .run = run,
    .execute = execute,
    .set_view = set_view,
    .end = end,
    .add_jobs = add_jobs,
    .close = close_sqlite};
