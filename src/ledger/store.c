#include "ledger/store.h"

#include "ledger/location.h"

#include <stdarg.h>
#include <stdio.h>

static void add_cell(struct rows *rows, struct cell cell)
{
    buffer_add(&rows->cells, &cell, sizeof cell);
}

void rows_begin(struct rows *rows, enum statement statement, int columns)
{
    add_cell(rows, (struct cell){statement, (size_t)columns});
}

void rows_add_number(struct rows *rows, int64_t number)
{
    add_cell(rows, (struct cell){number, 0});
}

void rows_add_bytes(struct rows *rows, const char *bytes, size_t len)
{
    add_cell(rows, (struct cell){(int64_t)rows->text.len, len});
    buffer_add(&rows->text, bytes, len);
    buffer_add(&rows->text, "", 1);
}

const struct cell *rows_next(const struct rows *rows, enum statement statement,
                             const struct cell *row)
{
    const struct cell *cells = buffer_items(&rows->cells, struct cell);
    const size_t count = buffer_count(&rows->cells, struct cell);
    for (size_t i = row ? (size_t)(row - cells) + row[-1].len : 0; i < count; i += cells[i].len + 1)
        if (cells[i].number == statement)
            return &cells[i + 1];
    return NULL;
}

const char *rows_text(const struct rows *rows, struct cell cell)
{
    return cell.len ? rows->text.data + cell.number : "";
}

void rows_free(struct rows *rows)
{
    buffer_free(&rows->cells);
    buffer_free(&rows->text);
}

void store_fail(struct store *store, int error, const char *format, ...)
{
    if (store->error)
        return;
    store->error = error;
    va_list args;
    va_start(args, format);
    vsnprintf(store->message, sizeof store->message, format, args);
    va_end(args);
}

int64_t store_execute(struct store *store, const char *format, ...)
{
    char sql[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(sql, sizeof sql, format, args);
    va_end(args);
    char *translated = store->error ? NULL : sql_translate(sql, FORMAT, store->driver->dialect);
    if (!translated)
        store_fail(store, -ENOMEM, "out of memory");
    const int64_t number = translated ? store->driver->execute(store, translated) : 0;
    free(translated);
    return number;
}

/* The conditions are constants, so a driver that was configured out is never referred to. */
static const struct store_driver *const sqlite = WITH_SQLITE ? &sqlite_driver : NULL;
static const struct store_driver *const postgres = WITH_LIBPQ ? &postgres_driver : NULL;

int store_open(struct store **out, const struct store_setup *setup)
{
    const enum location_kind kind = location_kind(setup->where);
    const bool is_postgres = kind == LOCATION_POSTGRES, is_path = kind == LOCATION_PATH;
    const struct store_driver *driver = is_postgres ? postgres : is_path ? sqlite : NULL;
    struct store *store = *out = calloc(1, driver ? driver->size : sizeof *store);
    if (!store)
        return -ENOMEM;
    store->driver = driver;
    store->setup = setup;
    if (driver)
        driver->open(store);
    else if (is_postgres || is_path)
        store_fail(store, -ENOTSUP, "this build of weir has no support for %s ledgers",
                   is_postgres ? "PostgreSQL" : "SQLite");
    else /* without quoting it: it may hold a password */
        store_fail(store, -EINVAL, "a ledger is a path, or a URL that begins with postgresql://");
    return store->error;
}

void store_close(struct store *store)
{
    if (store && store->driver)
        store->driver->close(store);
    free(store);
}
