/* The ledger on SQLite: beside the loops that people write, at scale, and with late joiners. */
#include "ledgers.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DB "ledger.db"

static sqlite3 *connect_to(const char *where)
{
    sqlite3 *db;
    require(sqlite3_open(where, &db) == SQLITE_OK && sqlite3_busy_timeout(db, 60000) == SQLITE_OK);
    require(sqlite3_exec(db, "PRAGMA synchronous = FULL", NULL, NULL, NULL) == SQLITE_OK);
    return db;
}

static sqlite3_stmt *prepare(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *statement;
    require(sqlite3_prepare_v2(db, sql, -1, &statement, NULL) == SQLITE_OK);
    return statement;
}

/* Returns the first column, or -1 if there was no row. */
static int64_t step(sqlite3_stmt *statement, int64_t parameter)
{
    sqlite3_bind_int64(statement, 1, parameter);
    int64_t value = -1;
    int rc;
    while ((rc = sqlite3_step(statement)) == SQLITE_ROW)
        value = sqlite3_column_int64(statement, 0);
    require(rc == SQLITE_DONE);
    sqlite3_reset(statement);
    return value;
}

/* The last job's result and the next job's claim share a commit. */
static void wal_racer(const struct trial *trial, const char *where)
{
    (void)trial;
    sqlite3 *db = connect_to(where);
    sqlite3_stmt *begin = prepare(db, "BEGIN IMMEDIATE"), *commit = prepare(db, "COMMIT");
    sqlite3_stmt *finish = prepare(db, "UPDATE jobs SET state = 2 WHERE id = ?");
    sqlite3_stmt *claim = prepare(db, "UPDATE jobs SET state = 1 WHERE id = (SELECT min(id) FROM "
                                      "jobs WHERE state = 0) RETURNING id");
    line_up();
    for (int64_t id = -1;; marks[id]++) {
        step(begin, 0);
        step(finish, id);
        id = step(claim, 0);
        step(commit, 0);
        if (id < 0)
            return;
    }
}

static void take_token(void)
{
    int fd;
    while ((fd = open("token", O_WRONLY | O_CREAT | O_EXCL, 0600)) < 0)
        sleep_seconds(1e-3);
    close(fd);
}

/* With SQLite's default journal, as such scripts have it. */
static void token_racer(const struct trial *trial, const char *where)
{
    (void)trial;
    sqlite3 *db = connect_to(where);
    sqlite3_stmt *find = prepare(db, "SELECT id FROM jobs WHERE state = 0 ORDER BY id LIMIT 1");
    sqlite3_stmt *advance = prepare(db, "UPDATE jobs SET state = state + 1 WHERE id = ?");
    line_up();
    for (;;) {
        take_token();
        const int64_t id = step(find, 0);
        step(advance, id);
        unlink("token");
        if (id < 0)
            return;
        marks[id]++;
        take_token();
        step(advance, id);
        unlink("token");
    }
}

static double share_out(const struct trial *trial, const struct peer *entry)
{
    if (strcmp(entry->name, "weir") == 0)
        return race(trial, DB, weir_racer);
    const bool wal = strcmp(entry->name, "WAL loop") == 0;
    struct trial smaller = *trial;
    smaller.count = trial->count / (wal ? 20 : 400) + 1;
    char sql[512];
    snprintf(sql, sizeof sql,
             "PRAGMA journal_mode = %s; CREATE TABLE jobs (id INTEGER PRIMARY KEY, state);"
             "CREATE INDEX pending ON jobs (id) WHERE state = 0; WITH n(i) AS (SELECT 0 UNION ALL"
             " SELECT i + 1 FROM n LIMIT %zu) INSERT INTO jobs SELECT i, 0 FROM n",
             wal ? "WAL" : "DELETE", smaller.count);
    sqlite3 *db = connect_to(DB);
    require(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK && sqlite3_close(db) == SQLITE_OK);
    return race(&smaller, DB, wal ? wal_racer : token_racer);
}

enum { CLAIM, MEMORY, RESUME, RESULTS, MIGRATE };

static double at_scale(const struct trial *trial, const struct peer *entry)
{
    const size_t count =
        strcmp(entry->name, "a tenth as many") == 0 ? trial->count / 10 : trial->count;
    marks_open(count);
    double start = seconds_now();
    weir_ledger *ledger = open_list(DB, count);
    if (strcmp(entry->name, "loading") == 0)
        return (seconds_now() - start) / (double)count * 1e6;
    start = seconds_now();
    work_list(ledger, trial->workers);
    if (trial->variant == RESUME) {
        start = seconds_now();
        work_list(open_list(DB, count), trial->workers);
    }
    double elapsed = seconds_now() - start;
    marks_check(count);
    if (trial->variant == RESULTS)
        elapsed = time_shell(strcmp(entry->name, "sqlite3") == 0
                                 ? "sqlite3 -csv " DB
                                   " 'SELECT * FROM weir_results JOIN weir_status USING (id)' > out"
                                 : "weir results " DB " > out");
    return trial->variant == MEMORY ? status_field("VmHWM") / 1024 : elapsed / (double)count * 1e6;
}

static const char *without_note(const weir_ledger_row *row, void *unused)
{
    (void)unused;
    return strchr(row->config, ',');
}

/* The dearest kind: every job has a column that is not in use, and so needs a second key. */
static double migrate(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    char sql[1024];
    snprintf(
        sql, sizeof sql,
        "PRAGMA application_id = 2003134834; PRAGMA journal_mode = WAL;"
        "CREATE TABLE weir_format AS SELECT 1 AS version;"
        "CREATE TABLE weir_runner (id INTEGER PRIMARY KEY, place, host, pid, since, expires);"
        "CREATE TABLE weir_job (id INTEGER PRIMARY KEY, key TEXT UNIQUE, command, config);"
        "CREATE TABLE weir_state (id INTEGER PRIMARY KEY, state DEFAULT 2, prior, runs DEFAULT 1,"
        " crashes, runner, token, started, ended, wall, code, signal, cause, dropped, output);"
        "CREATE INDEX weir_unsucceeded ON weir_state (state, (id + 0)) WHERE state <> 2;"
        "CREATE VIEW weir_status AS SELECT 1; CREATE VIEW weir_results AS SELECT 1;"
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT %zu) INSERT INTO weir_job"
        " SELECT i, lower(hex(randomblob(16))), 'nothing', json_object('note', 1, 'seed', i) FROM "
        "n;"
        "INSERT INTO weir_state (id) SELECT id FROM weir_job",
        trial->count);
    sqlite3 *db = connect_to(DB);
    require(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK && sqlite3_close(db) == SQLITE_OK);

    weir_ledger *ledger;
    weir_ledger_counts counts = WEIR_LEDGER_COUNTS_INIT;
    const double start = seconds_now();
    require(weir_ledger_open(&ledger, DB, NULL) == 0);
    require(weir_ledger_begin_list(
                ledger, WEIR_LIST_OPTS(.command = "nothing", .identify = without_note)) == 0);
    const double elapsed = seconds_now() - start;
    require(weir_ledger_add_as(ledger, ",\"seed\":1}", "", 0) == 0);
    require(weir_ledger_count(ledger, WEIR_OWN_LIST, &counts) == 0 && counts.succeeded == 1);
    require(weir_ledger_close(ledger) == 0);
    return elapsed / (double)trial->count * 1e6;
}

/* Each runner takes one job at a time, and they join half a job apart. */
static double late_joiners(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    const double job = (double)trial->variant / 1e3;
    const double elapsed =
        time_shell("seq 40 > list; for r in 1 2 3 4; do weir run -j1 -a list --ledger " DB
                   " --shell 'sleep %g; echo' > $r & "
                   "test $r = 4 || sleep %g; done; wait; test -s 1 -a -s 2 -a -s 3 -a -s 4 -a "
                   "$(cat 1 2 3 4 | wc -l) = 40",
                   job, job / 2);
    return (elapsed / ((40 + 0.5 + 1 + 1.5) / 4 * job) - 1) * 100;
}

static struct trial *add_scale(const char *name, long variant, const char *other, double target)
{
    const struct trial shape = {.unit = variant == MEMORY ? "MiB" : "µs each",
                                .lower_is_better = true,
                                .workers = 2,
                                .count = scaled(variant == RESULTS ? 200000 : 1000000) /
                                         (settings.quick ? 4 : 1),
                                .variant = variant,
                                .rounds = variant == CLAIM ? 3 : 1,
                                .targets = {{target}}};
    struct trial *trial = trial_add(name, &shape);
    trial_enter(trial, "weir", variant == MIGRATE ? migrate : at_scale);
    trial_enter(trial, other, at_scale);
    return trial;
}

static void plan(void)
{
    struct trial shape = {.unit = "jobs/s",
                          .workers = 2,
                          .producers = 4,
                          .count = scaled(100000),
                          .rounds = 5,
                          .targets = {{20, "WAL loop"}, {100, "lock file"}}};
    struct trial *trial = trial_add("ledger/sqlite/%p-processes", &shape);
    trial_enter(trial, "weir", share_out);
    trial_enter(trial, "WAL loop", share_out);
    trial_enter(trial, "lock file", share_out);
    add_scale("ledger/million/claim", CLAIM, "a tenth as many", 0.9);
    add_scale("ledger/million/memory", MEMORY, "a tenth as many", 0)->ceiling = 32;
    add_scale("ledger/million/resume", RESUME, "loading", 1);
    add_scale("ledger/million/migrate", MIGRATE, "loading", 0.5);
    if (!have_program("weir"))
        return;
    trial = add_scale("ledger/results", RESULTS, "a tenth as many", 0);
    if (have_program("sqlite3"))
        trial_enter(trial, "sqlite3", at_scale);
    shape = (struct trial){.unit = "% over the ideal",
                           .lower_is_better = true,
                           .variant = settings.quick ? 50 : 1000,
                           .rounds = 1,
                           .ceiling = 10};
    trial_enter(trial_add("ledger/late-joiners", &shape), "weir", late_joiners);
}
SCENARIO(12, plan)
