/* The ledger on PostgreSQL, beside the usual SKIP LOCKED loop. Both use the schema weir_bench. */
#include "ledgers.h"

#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void execute(const char *where, const char *sql)
{
    PGconn *conn = PQconnectdb(where);
    PGresult *result = PQexec(conn, sql);
    require(PQresultStatus(result) == PGRES_COMMAND_OK);
    PQclear(result);
    PQfinish(conn);
}

/* One prepared statement stores the last job's result and claims the next. */
static void loop_racer(const struct trial *trial, const char *where)
{
    (void)trial;
    PGconn *conn = PQconnectdb(where);
    PQclear(PQprepare(
        conn, "",
        "WITH done AS (UPDATE jobs SET state = 2 WHERE id = $1), next AS MATERIALIZED"
        " (SELECT id FROM jobs WHERE state = 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)"
        " UPDATE jobs SET state = 1 FROM next WHERE jobs.id = next.id RETURNING jobs.id",
        0, NULL));
    line_up();
    for (char id[24] = "-1";; marks[strtol(id, NULL, 10)]++) {
        PGresult *result = PQexecPrepared(conn, "", 1, (const char *[]){id}, NULL, NULL, 0);
        require(PQresultStatus(result) == PGRES_TUPLES_OK);
        if (PQntuples(result) == 0)
            break;
        snprintf(id, sizeof id, "%s", PQgetvalue(result, 0, 0));
        PQclear(result);
    }
    PQfinish(conn);
}

static double share_out(const struct trial *trial, const struct peer *entry)
{
    const char *where = getenv("WEIR_BENCH_POSTGRES");
    const bool is_weir = strcmp(entry->name, "weir") == 0;
    struct trial shape = *trial;
    shape.count /= is_weir ? 1 : 5;
    setenv("PGOPTIONS", "-csearch_path=weir_bench -cclient_min_messages=warning", 1);
    execute(where, "DROP SCHEMA IF EXISTS weir_bench CASCADE; CREATE SCHEMA weir_bench");
    char sql[320];
    snprintf(sql, sizeof sql,
             "CREATE TABLE jobs (id BIGINT PRIMARY KEY, state INT); CREATE INDEX ON jobs (id) "
             "WHERE state = 0;"
             "INSERT INTO jobs SELECT generate_series(0, %zu), 0; ANALYZE jobs",
             shape.count - 1);
    if (!is_weir)
        execute(where, sql);
    const double rate = race(&shape, where, is_weir ? weir_racer : loop_racer);
    execute(where, "DROP SCHEMA weir_bench CASCADE");
    return rate;
}

static void plan(void)
{
    if (!getenv("WEIR_BENCH_POSTGRES"))
        return;
    const struct trial shape = {.unit = "jobs/s",
                                .workers = 2,
                                .producers = 4,
                                .count = scaled(50000),
                                .rounds = 5,
                                .targets = {{5}}};
    struct trial *trial = trial_add("ledger/postgres/%p-processes", &shape);
    trial_enter(trial, "weir", share_out);
    trial_enter(trial, "SKIP LOCKED", share_out);
}
SCENARIO(13, plan)
