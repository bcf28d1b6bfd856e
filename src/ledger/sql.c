/* States are the numbers of weir_ledger_state: 0 pending, 1 running, 2 succeeded, 3 failed and
 * 4 cut short. "state <> 2" is spelled out wherever the partial index is to be used. That index is
 * on "id + 0", or PostgreSQL would walk the primary key whenever most jobs share one state. */
#include "ledger/sql.h"

#include "base/buffer.h"

const char *const sql_schema[] = {
    "CREATE TABLE weir_format (version BIGINT NOT NULL)", "INSERT INTO weir_format VALUES (1)",

    "CREATE TABLE weir_job (id @ID PRIMARY KEY, key TEXT NOT NULL UNIQUE,"
    " command @BYTES NOT NULL, config @BYTES NOT NULL)",

    /* Apart from the job, so that a claim rewrites little. `prior` is what handing back restores.
     */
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

    "CREATE VIEW weir_status AS SELECT j.id, j.key,"
    " CASE s.state WHEN 0 THEN 'pending' WHEN 1 THEN 'running' WHEN 2 THEN 'succeeded'"
    " WHEN 3 THEN 'failed' ELSE 'cut short' END AS state, @TEXT(r.host) AS host, r.pid,"
    " CASE WHEN s.state <> 0 THEN @TIME(s.started / 1e6@EPOCH) END AS started, s.runs, s.crashes,"
    " CASE WHEN s.state > 1 THEN @TEXT(s.cause) END AS cause"
    " FROM weir_job j JOIN weir_state s ON s.id = j.id LEFT JOIN weir_runner r ON r.id = s.runner",

    "CREATE VIEW weir_results AS SELECT j.id, j.key, @TEXT(j.config) AS config,"
    " CASE s.state WHEN 2 THEN 'succeeded' ELSE 'failed' END AS state, s.code, s.signal,"
    " s.wall / 1e6 AS seconds, @TEXT(s.output) AS output, s.dropped AS output_dropped"
    " FROM weir_job j JOIN weir_state s ON s.id = j.id WHERE s.state IN (2, 3)",
    NULL};

/* A job that has crashed twice is a suspect. A job that fails during a run is not retried in it. */
#define CLAIMABLE                                                                                  \
    " FROM weir_state WHERE state <> 2 AND state = $1 AND id + 0 >= $4"                            \
    " AND (crashes >= 2) = ($2 = 1) AND (state <> 3 OR ended < $3)"

/* If we were taken for dead meanwhile, that was no crash of a job that never started. */
#define HAND_BACK                                                                                  \
    "UPDATE weir_state SET state = prior, runs = runs - 1, token = NULL,"                          \
    " crashes = CASE WHEN state = 1 THEN crashes ELSE crashes - 1 END,"                            \
    " runner = CASE WHEN prior <> 0 THEN runner END"

const char *const sql_statements[SQL_COUNT_OF_STATEMENTS] = {
    [SQL_VERSION] = "SELECT version FROM weir_format",

    [SQL_FIND_JOB] = "SELECT $2, id FROM weir_job WHERE key = $1",

    /* Ids have no gaps, so that a list is a few ranges of them. */
    [SQL_ADD_JOB] = "INSERT INTO weir_job (id, key, command, config)"
                    " VALUES ((SELECT coalesce(max(id), 0) + 1 FROM weir_job), $1, $3, $4)"
                    " ON CONFLICT (key) DO NOTHING RETURNING $2, id",

    [SQL_ADD_STATES] = "INSERT INTO weir_state (id) SELECT id FROM weir_job"
                       " WHERE id > (SELECT coalesce(max(id), 0) FROM weir_state)",

    [SQL_JOIN] = "INSERT INTO weir_runner VALUES ($1, $3, $4, $5, weir_now(), weir_now() + $2)"
                 " ON CONFLICT (id) DO UPDATE SET expires = excluded.expires RETURNING weir_now()",

    [SQL_RENEW] = "UPDATE weir_runner SET expires = weir_now() + $2"
                  " WHERE id = $1 AND expires > 0 RETURNING id",

    [SQL_RUNNERS] =
        "SELECT id, place, expires, since, weir_now() FROM weir_runner WHERE expires > 0"
        " OR id IN (SELECT runner FROM weir_state WHERE state <> 2 AND state = 1)",

    /* A renewal since we looked leaves the runner alive, and its jobs with it. */
    [SQL_DISMISS] = "UPDATE weir_runner SET expires = 0 WHERE id = $1 AND $2 IN (expires, -1)",

    /* The token stays, so a late result is still accepted until someone claims the job again. */
    [SQL_CUT_SHORT] =
        "UPDATE weir_state SET crashes = crashes + 1, ended = weir_now(), wall = 0, code = -1,"
        " signal = 0, output = NULL, dropped = 0,"
        " state = CASE WHEN crashes >= 2 THEN 3 ELSE 4 END, cause = CAST(CASE WHEN crashes >= 2"
        " THEN 'its runner died three times' ELSE 'its runner died' END AS @BYTES)"
        " WHERE state <> 2 AND state = 1 AND runner = $1"
        " AND EXISTS (SELECT 1 FROM weir_runner WHERE id = $1 AND expires = 0)",

    /* Unless it is materialised, PostgreSQL may run the subquery again and claim more. */
    [SQL_CLAIM] = "WITH picked AS MATERIALIZED (SELECT id" CLAIMABLE
                  " AND id + 0 <= $5 ORDER BY id + 0 LIMIT $6 @SKIP)"
                  " UPDATE weir_state SET prior = state, state = 1, runs = runs + 1, runner = $7,"
                  " token = $8, started = weir_now() WHERE id IN (SELECT id FROM picked)"
                  " RETURNING id",

    [SQL_NEXT] = "SELECT id" CLAIMABLE " ORDER BY id + 0 LIMIT 1",

    [SQL_HAND_BACK] = HAND_BACK " WHERE id = $1 AND token = $2",

    [SQL_UNDO_CLAIM] = HAND_BACK " WHERE state <> 2 AND state > 0 AND token = $1",

    /* Only the token is checked, so storing the same result twice is harmless. */
    [SQL_FINISH] =
        "UPDATE weir_state SET state = $4, started = weir_now() - $5, ended = weir_now(),"
        " wall = $5, code = $6, signal = $7, cause = $8, output = $9, dropped = $10,"
        " crashes = CASE WHEN $4 = 4 THEN crashes ELSE 0 END"
        " WHERE id = $1 AND token = $2 RETURNING $3",

    [SQL_COUNT] = "SELECT state, CASE WHEN state = 1 THEN runner END, count(*),"
                  " count(CASE WHEN state IN (2, 3) AND ended >= $1 THEN 1 END)"
                  " FROM weir_state GROUP BY 1, 2",

    [SQL_UNSUCCEEDED] = "SELECT id, runner FROM weir_state WHERE state <> 2 AND state = $1"
                        " AND id + 0 > $2 ORDER BY id + 0 LIMIT $3",

    [SQL_ROWS] = "SELECT s.id, j.key, j.command, j.config, s.state, s.runner, r.host, r.pid,"
                 " s.started, s.wall, s.code, s.signal, s.cause, s.output, s.dropped, s.runs,"
                 " s.crashes FROM weir_state s CROSS JOIN weir_job j"
                 " LEFT JOIN weir_runner r ON r.id = s.runner"
                 " WHERE j.id = s.id AND s.id > $1 AND j.id > $1"
                 " AND ($3 >> CAST(s.state AS INTEGER)) & 1 = 1 ORDER BY s.id LIMIT $2",
};

char *sql_translate(const char *sql, const struct dialect *dialect)
{
    const char *const words[][2] = {
        {"@ID", dialect->id},     {"@BYTES", dialect->bytes}, {"@SKIP", dialect->skip_locked},
        {"@TEXT", dialect->text}, {"@TIME", dialect->time},   {"@EPOCH", dialect->epoch},
        {"$", dialect->parameter}};
    struct buffer out = {0};
    while (*sql) {
        const size_t plain = strcspn(sql, "@$");
        buffer_add(&out, sql, plain);
        sql += plain;
        for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
            if (strncmp(sql, words[i][0], strlen(words[i][0])) == 0) {
                buffer_add_text(&out, words[i][1]);
                sql += strlen(words[i][0]);
            }
        }
    }
    if (out.failed)
        buffer_free(&out);
    return out.data;
}
