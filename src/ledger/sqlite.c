/* A ledger in a SQLite file. */
#include "base/clock.h"
#include "ledger/lockfile.h"

#include <sqlite3.h>

#define APPLICATION_ID "2003134834" /* "weir" */

struct sqlite_store {
    struct store store;
    sqlite3 *db;
    const char *name;
    struct lockfile lockfile;
    bool locked, is_ledger;
    sqlite3_stmt *prepared[SQL_COUNT_OF_STATEMENTS];
};

static const struct dialect dialect = {"INTEGER", "TEXT", "", "", "datetime", ", 'unixepoch'", "?"};

static struct sqlite_store *self(struct store *store)
{
    return (struct sqlite_store *)store;
}

static bool check(struct sqlite_store *s, int rc)
{
    const int system = sqlite3_system_errno(s->db);
    switch (rc & 0xff) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE: return true;
    case SQLITE_NOTADB:
        store_fail(&s->store, -EBADMSG, "%s is not a weir ledger, nor any SQLite database",
                   s->name);
        break;
    case SQLITE_CORRUPT:
        store_fail(&s->store, -EBADMSG, "%s is damaged or truncated", s->name);
        break;
    case SQLITE_READONLY:
        store_fail(&s->store, -EROFS, "%s, or its directory, is read-only", s->name);
        break;
    case SQLITE_FULL: store_fail(&s->store, -ENOSPC, "%s: the disk is full", s->name); break;
    case SQLITE_BUSY:
        store_fail(&s->store, STORE_TRY_AGAIN, "%s is locked by another program", s->name);
        break;
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
        store_fail(&s->store, system ? -system : -EIO, "%s: %s", s->name,
                   system ? strerror(system) : sqlite3_errstr(rc));
        break;
    default:
        store_fail(&s->store, rc == SQLITE_NOMEM ? -ENOMEM : -EIO, "%s: %s", s->name,
                   sqlite3_errmsg(s->db));
    }
    return false;
}

static sqlite3_stmt *prepare(struct sqlite_store *s, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    char *translated = sql_translate(sql, &dialect);
    if (translated)
        check(s, sqlite3_prepare_v2(s->db, translated, -1, &statement, NULL));
    else
        store_fail(&s->store, -ENOMEM, "out of memory");
    free(translated);
    return statement;
}

/* Returns the first column of the first row, if there is one. */
static int64_t execute(struct sqlite_store *s, const char *sql)
{
    sqlite3_stmt *statement = s->store.error ? NULL : prepare(s, sql);
    const int rc = statement ? sqlite3_step(statement) : SQLITE_OK;
    const int64_t value = check(s, rc) && rc == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return value;
}

static void now(sqlite3_context *context, int argc, sqlite3_value **argv)
{
    (void)argc, (void)argv;
    sqlite3_result_int64(context, clock_read(CLOCK_REALTIME) / 1000);
}

static void roll_back(struct sqlite_store *s)
{
    if (!sqlite3_get_autocommit(s->db))
        sqlite3_exec(s->db, "ROLLBACK", NULL, NULL, NULL);
}

/* Under the lock. Nothing is written until we know that the file is ours or empty. */
static void set_up(struct sqlite_store *s, bool read_only)
{
    const bool ours =
        execute(s, "SELECT application_id = " APPLICATION_ID " FROM pragma_application_id");
    const bool empty = !ours && execute(s, "SELECT count(*) FROM sqlite_master") == 0;
    s->is_ledger = ours || (empty && !s->store.error);
    if (!ours && (!empty || read_only))
        store_fail(&s->store, -EBADMSG, "%s is not a weir ledger: %s", s->name,
                   empty ? "it is empty" : "it is another program's database");
    if (read_only)
        return;
    execute(s, "PRAGMA synchronous = FULL");
    execute(s, "PRAGMA wal_autocheckpoint = 4000");
    if (ours)
        return;
    execute(s, "PRAGMA journal_mode = WAL");
    execute(s, "BEGIN IMMEDIATE");
    execute(s, "PRAGMA application_id = " APPLICATION_ID);
    for (const char *const *sql = sql_schema; *sql; sql++)
        execute(s, *sql);
    execute(s, "COMMIT");
    roll_back(s);
}

static void open_sqlite(struct store *store, const struct store_setup *setup)
{
    struct sqlite_store *s = self(store);
    s->name = setup->where;
    s->lockfile.fd = -1;
    /* "./" keeps SQLite from taking a name such as :memory: or file:x as anything but a path. */
    char *path = sqlite3_mprintf("%s%s", *s->name == '/' ? "" : "./", s->name);
    const int mode =
        setup->read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    const int rc =
        path ? sqlite3_open_v2(path, &s->db, mode | SQLITE_OPEN_NOMUTEX, NULL) : SQLITE_NOMEM;
    sqlite3_free(path);
    if (!check(s, rc) ||
        (!setup->read_only && sqlite3_db_readonly(s->db, "main") && !check(s, SQLITE_READONLY)))
        return;
    sqlite3_busy_timeout(s->db, 5000); /* for programs that do not know of the lock file */
    check(s, sqlite3_create_function(s->db, "weir_now", 0, SQLITE_UTF8, NULL, now, NULL, NULL));

    /* SQLite has read nothing yet, and its name for the file has no symbolic links. */
    lockfile_open(&s->lockfile, store, sqlite3_db_filename(s->db, "main"), setup);
    lockfile_lock(&s->lockfile, store);
    lockfile_enter(&s->lockfile, store);
    s->is_ledger = true;
    if (!store->error)
        set_up(s, setup->read_only);
    lockfile_unlock(&s->lockfile);
}

static void begin(struct store *store, enum access access)
{
    struct sqlite_store *s = self(store);
    s->locked = access != ACCESS_READ;
    if (s->locked)
        lockfile_lock(&s->lockfile, store);
    lockfile_enter(&s->lockfile, store);
    execute(s, s->locked ? "BEGIN IMMEDIATE" : "BEGIN");
}

static void keep_row(struct rows *rows, enum statement statement, sqlite3_stmt *row)
{
    const int columns = sqlite3_column_count(row);
    rows_begin(rows, statement, columns);
    for (int i = 0; i < columns; i++) {
        const int type = sqlite3_column_type(row, i);
        if (type == SQLITE_TEXT || type == SQLITE_BLOB) {
            const char *bytes = sqlite3_column_blob(row, i);
            rows_add_bytes(rows, bytes, (size_t)sqlite3_column_bytes(row, i));
        } else {
            rows_add_number(rows, sqlite3_column_int64(row, i));
        }
    }
}

static void run(struct store *store, enum statement statement, const struct value *values)
{
    struct sqlite_store *s = self(store);
    if (!s->prepared[statement] &&
        !(s->prepared[statement] = prepare(s, sql_statements[statement])))
        return;
    sqlite3_stmt *prepared = s->prepared[statement];
    for (int i = 0; values[i].type != VALUE_END; i++) {
        if (values[i].type == VALUE_NUMBER)
            sqlite3_bind_int64(prepared, i + 1, values[i].number);
        else
            sqlite3_bind_text(prepared, i + 1, values[i].len ? values[i].bytes : "",
                              (int)values[i].len, SQLITE_STATIC);
    }
    int rc;
    while ((rc = sqlite3_step(prepared)) == SQLITE_ROW)
        keep_row(store->rows, statement, prepared);
    check(s, rc);
    sqlite3_reset(prepared);
}

static void end(struct store *store)
{
    struct sqlite_store *s = self(store);
    execute(s, "COMMIT");
    roll_back(s);
    if (s->locked)
        lockfile_unlock(&s->lockfile);
}

/* Closing may checkpoint, so it is under the lock, and not done to a file that is not ours to use.
 */
static void close_sqlite(struct store *store)
{
    struct sqlite_store *s = self(store);
    for (int i = 0; i < SQL_COUNT_OF_STATEMENTS; i++)
        sqlite3_finalize(s->prepared[i]);
    lockfile_lock(&s->lockfile, store);
    if (s->db && !(s->is_ledger && s->lockfile.entered))
        sqlite3_db_config(s->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(s->db);
    lockfile_close(&s->lockfile, !s->is_ledger && store->error == -EBADMSG);
}

const struct store_driver sqlite_driver = {
    sizeof(struct sqlite_store), false, open_sqlite, begin, run, end, close_sqlite};
