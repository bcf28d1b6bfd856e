/* The tables, and bringing a ledger to the present format. A new ledger is made in format 1 and
 * migrated, in the same transaction, so there is one way to each format. */
#include "ledger/ledger.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const format_1[] = {
    "CREATE TABLE weir_format (version BIGINT NOT NULL)", "INSERT INTO weir_format VALUES (1)",

    "CREATE TABLE weir_job (id @ID PRIMARY KEY, key TEXT NOT NULL UNIQUE,"
    " command @BYTES NOT NULL, config @BYTES NOT NULL)",

    /* Apart from the job, so that a claim rewrites little. Handing back restores `prior`. */
    "CREATE TABLE weir_state (id @ID PRIMARY KEY, state BIGINT NOT NULL DEFAULT 0,"
    " prior BIGINT NOT NULL DEFAULT 0, runs BIGINT NOT NULL DEFAULT 0,"
    " crashes BIGINT NOT NULL DEFAULT 0, runner BIGINT, token BIGINT, started BIGINT, ended BIGINT,"
    " wall BIGINT, code BIGINT, signal BIGINT, cause @BYTES, dropped BIGINT, output @BYTES)",
    "CREATE INDEX weir_unsucceeded ON weir_state (state, (id + 0)) WHERE state <> 2",

    /* `expires` is 0 once the runner has left or been declared dead. */
    "CREATE TABLE weir_runner (id @ID PRIMARY KEY, place @BYTES NOT NULL, host @BYTES NOT NULL,"
    " pid BIGINT NOT NULL, since BIGINT NOT NULL, expires BIGINT NOT NULL)",

    "CREATE VIEW weir_configs AS"
    " SELECT id, key, @TEXT(command) AS command, @TEXT(config) AS config FROM weir_job",
    NULL};

/* First, because in PostgreSQL it locks the table against a runner of format 1 that would join. */
static const char *const new_runners[] = {
    "ALTER TABLE weir_runner ADD COLUMN commits BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE weir_runner ADD COLUMN on_trial BIGINT NOT NULL DEFAULT 0", NULL};

static const char *const format_2[] = {
    "UPDATE weir_runner SET expires = 0",
    "ALTER TABLE weir_job ADD COLUMN origin BIGINT", /* the runner that added it */
    "ALTER TABLE weir_state ADD COLUMN number BIGINT",
    "ALTER TABLE weir_state ADD COLUMN cpu BIGINT", "ALTER TABLE weir_state ADD COLUMN peak BIGINT",
    "ALTER TABLE weir_state ADD COLUMN stderr @BYTES",

    /* See list.c for these three. */
    "CREATE TABLE weir_list (key TEXT PRIMARY KEY, jobs BIGINT NOT NULL,"
    " has_batches BIGINT NOT NULL, has_aliases BIGINT NOT NULL)",
    "CREATE TABLE weir_directory (key TEXT NOT NULL, command @BYTES NOT NULL,"
    " absolute @BYTES NOT NULL, relative @BYTES NOT NULL)",
    "CREATE TABLE weir_alias (alias TEXT PRIMARY KEY, id BIGINT NOT NULL)",

    "ALTER TABLE weir_format ADD COLUMN last_of_format_1 BIGINT",
    "UPDATE weir_format SET version = 2, last_of_format_1 = (SELECT coalesce(max(id), 0) FROM "
    "weir_job)",
    NULL};

/* New columns go at the end, which PostgreSQL allows under a user's own views of these. */
static const char *const views[][2] = {
    {"weir_status",
     "SELECT j.id, j.key,"
     " CASE s.state WHEN 0 THEN 'pending' WHEN 1 THEN 'running' WHEN 2 THEN 'succeeded'"
     " WHEN 3 THEN 'failed' ELSE 'cut short' END AS state, @TEXT(r.host) AS host, r.pid,"
     " CASE WHEN s.state <> 0 THEN @TIME(s.started / 1e6@EPOCH) END AS started, s.runs, s.crashes,"
     " CASE WHEN s.state > 1 THEN @TEXT(s.cause) END AS cause, coalesce(s.number, s.id) AS number"
     " FROM weir_job j JOIN weir_state s ON s.id = j.id LEFT JOIN weir_runner r ON r.id = "
     "s.runner"},
    {"weir_results",
     "SELECT j.id, j.key, @TEXT(j.config) AS config,"
     " CASE s.state WHEN 2 THEN 'succeeded' ELSE 'failed' END AS state, s.code, s.signal,"
     " s.wall / 1e6 AS seconds, @TEXT(s.output) AS output, s.dropped AS output_dropped,"
     " @TEXT(s.stderr) AS stderr, nullif(s.cpu, 0) / 1e6 AS cpu_seconds, nullif(s.peak, 0) AS "
     "peak_bytes"
     " FROM weir_job j JOIN weir_state s ON s.id = j.id WHERE s.state IN (2, 3)"}};

static void execute_all(struct store *store, const char *const *sql)
{
    for (; *sql; sql++)
        store_execute(store, "%s", *sql);
}

static int64_t read_format(struct store *store)
{
    if (!store_execute(store, "%s", store->driver->has_ledger))
        return 0;
    const int64_t format = store_execute(store, "SELECT max(version) FROM weir_format");
    if (format < 1)
        store_fail(store, -EBADMSG, "this ledger is damaged: it has no format version");
    if (format > FORMAT)
        store_fail(store, -EPROTO,
                   "this ledger has format %" PRId64
                   ", from a newer weir; this one reads format %d",
                   format, FORMAT);
    return format;
}

static void refuse_under_runners(struct store *store, const struct runners *runners)
{
    int64_t alive = store_execute(store, "SELECT count(*) FROM weir_runner WHERE expires > 0");
    each_dead_runner (runner, runners)
        if (runner->vitals == VITALS_DEAD)
            alive -=
                store_execute(store,
                              "SELECT count(*) FROM weir_runner WHERE expires > 0 AND id = %" PRId64
                              " AND expires = %" PRId64,
                              runner->id, runner->expires);
    if (alive > 0)
        store_fail(store, -EBUSY,
                   "this ledger has format 1, and weir 0.1 is still at work on it; "
                   "when that has ended, run this again and it will be migrated");
}

/* Another runner may have got there first. */
static void migrate(struct store *store, const struct runners *runners)
{
    const int64_t format = read_format(store);
    if (format == FORMAT)
        return;
    if (format == 0)
        execute_all(store, store->driver->before_format_1);
    if (format == 0)
        execute_all(store, format_1);
    execute_all(store, new_runners);
    refuse_under_runners(store, runners);
    execute_all(store, format_2);
    execute_all(store, store->driver->after_format_2);
    for (size_t i = 0; i < sizeof views / sizeof *views; i++)
        store->driver->set_view(store, views[i][0], views[i][1]);
}

int schema_prepare(weir_ledger *ledger)
{
    struct store *store = ledger->store;
    int64_t format = 0;
    struct txn txn = TXN(ledger, ACCESS_INSPECT);
    while (txn_next(&txn))
        format = read_format(store);
    store->format = format == 1 ? 1 : FORMAT;
    if (txn.error || format == FORMAT)
        return txn.error;
    if (ledger->opts.read_only)
        return format ? 0
                      : ledger_fail(ledger, -ENOENT, "there is no weir ledger in this database");

    struct runners runners = {0};
    int rc = format == 1 ? runners_read(ledger, &runners) : 0;
    for (txn = TXN(ledger, ACCESS_SCHEMA); rc == 0 && txn_next(&txn);)
        migrate(store, &runners);
    runners_free(&runners);
    store->format = FORMAT;
    return rc < 0 ? rc : txn.error;
}
