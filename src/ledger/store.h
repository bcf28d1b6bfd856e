/* The thin layer over a database: transactions of prepared statements.
 *
 * Statements are sent without waiting, and their rows may only be read after the commit. So a
 * transaction is one round trip, and nobody can act on a row that is then rolled back. */
#ifndef WEIR_LEDGER_STORE_H
#define WEIR_LEDGER_STORE_H

#include "base/buffer.h"
#include "ledger/sql.h"

#include <errno.h>
#include <stdint.h>

/* The transaction may or may not have been committed, and is worth running again. */
#define STORE_TRY_AGAIN (-ENOTCONN)

/* The ledger is no longer the one that we have been using. */
#define STORE_LOST (-ESTALE)
#define STORE_LOST_MESSAGE                                                                         \
    "the ledger has lost what this runner knew of it, as after a reset, a restore or a failover; " \
    "its running jobs were stopped, and jobs whose results were lost will run again"

enum { MAX_PARAMETERS = 14, MESSAGE_SIZE = 512 };

enum value_type { VALUE_END, VALUE_NUMBER, VALUE_TEXT, VALUE_BYTES };

struct value {
    enum value_type type;
    int64_t number;
    const char *bytes;
    size_t len;
};
#define NUMBER(n) ((struct value){.type = VALUE_NUMBER, .number = (int64_t)(n)})
#define TEXT(text) ((struct value){.type = VALUE_TEXT, .bytes = (text), .len = strlen(text)})
#define NOTHING ((struct value){.type = VALUE_END})
#define BYTES(data, size) ((struct value){.type = VALUE_BYTES, .bytes = (data), .len = (size)})

/* What the statements of a transaction returned, in order. NULL reads as 0 or "". */
struct rows {
    struct buffer cells, text;
};

struct cell {
    int64_t number; /* or where its bytes are in `text`; a row's first cell is its statement */
    size_t len;     /* ... and how many columns follow */
};

void rows_begin(struct rows *rows, enum statement statement, int columns);
void rows_add_number(struct rows *rows, int64_t number);
void rows_add_bytes(struct rows *rows, const char *bytes, size_t len);
/* The columns of the next row of that statement; `row` is NULL to begin. */
const struct cell *rows_next(const struct rows *rows, enum statement statement,
                             const struct cell *row);
const char *rows_text(const struct rows *rows, struct cell cell);
void rows_free(struct rows *rows);

#define each_row(row, rows, statement)                                                             \
    for (const struct cell *(row) = NULL; ((row) = rows_next(rows, statement, row));)

enum access {
    ACCESS_READ, /* of one snapshot */
    ACCESS_WRITE,
    ACCESS_ALONE, /* one at a time; only for a transaction of a few short statements */
    /* In these two, store_execute takes the place of prepared statements. */
    ACCESS_INSPECT,
    ACCESS_SCHEMA /* one at a time */
};

struct store_setup {
    const char *where;
    const char *machine; /* see liveness.h */
    int64_t runner;
    bool read_only;
};

struct new_job {
    const char *key, *command, *config;
    size_t config_len;
};

struct store {
    const struct store_driver *driver;
    const struct store_setup *setup;
    int format;
    const char *path;  /* absolute, if the ledger is a file */
    bool has_answered; /* the database has been heard from, if only with a refusal */
    struct rows *rows; /* of the transaction under way */
    int error;         /* its first; later statements are then skipped */
    char message[MESSAGE_SIZE];
};

struct store_driver {
    size_t size;    /* of the struct that begins with a struct store */
    bool is_remote; /* runners on other machines may take our silence for death */
    const struct dialect *dialect;
    const char *has_ledger; /* a query */
    const char *const *before_format_1, *const *after_format_2;

    void (*open)(struct store *store);
    void (*start_writing)(struct store *store); /* once the ledger is known to be ours to change */
    void (*begin)(struct store *store, enum access access);
    void (*run)(struct store *store, enum statement statement, const struct value *parameters);
    int64_t (*execute)(struct store *store, const char *sql);
    void (*set_view)(struct store *store, const char *name, const char *query);
    void (*end)(struct store *store); /* commits, or after an error rolls back */
    /* A whole transaction: adds those that are not there, in order, and numbers them in `list`. */
    void (*add_jobs)(struct store *store, const struct new_job *jobs, size_t count,
                     const char *list);
    void (*close)(struct store *store);
};

extern const struct store_driver sqlite_driver, postgres_driver;

/* Sets *out unless memory has run out. The setup is borrowed. */
int store_open(struct store **out, const struct store_setup *setup);
void store_close(struct store *store);
void store_fail(struct store *store, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Runs it at once, in the store's dialect. Returns the number that it selects, if any. */
int64_t store_execute(struct store *store, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
