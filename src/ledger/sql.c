/* States are the numbers of weir_ledger_state: 0 pending, 1 running, 2 succeeded, 3 failed and
 * 4 cut short. "state <> 2" is spelled out wherever the partial index is to be used. That index is
 * on "id + 0", or PostgreSQL would walk the primary key whenever most jobs share one state.
 *
 * [a|b] is a in format 2 and b in format 1. schema.c has the tables. */
#include "ledger/sql.h"

#include "base/buffer.h"

#define HAS_LOST                                                                                   \
    " WHERE ($1 <> 0 AND NOT EXISTS (SELECT 1 FROM weir_job WHERE id = $1 AND key = $2"            \
    " AND [coalesce(origin, 0)|0] = $3)) OR ($5 <> 0 AND NOT EXISTS (SELECT 1 FROM weir_runner"    \
    " WHERE id = $4 AND [commits|0] BETWEEN $5 AND $6))"

/* A time well in the future comes from a clock that has since been put back. */
#define ENDED_BEFORE_WE_CAME "ended NOT BETWEEN $3 AND weir_now() + 10000000"

/* $2 is an enum suspicion. A job that fails during a run is not retried in it. */
#define CLAIMABLE                                                                                  \
    " FROM weir_state WHERE state <> 2 AND state = $1 AND id + 0 >= $4"                            \
    " AND CASE WHEN crashes < 2 THEN 0 WHEN crashes = 2 THEN 1 ELSE 2 END = $2"                    \
    " AND (state <> 3 OR " ENDED_BEFORE_WE_CAME ")"

/* If we were taken for dead meanwhile, that was no crash of a job that never started. */
#define HAND_BACK                                                                                  \
    "UPDATE weir_state SET state = prior, runs = runs - 1, token = NULL,"                          \
    " crashes = CASE WHEN state = 1 THEN crashes ELSE crashes - 1 END,"                            \
    " runner = CASE WHEN prior <> 0 THEN runner END"

#define IS_TO_BLAME "crashes >= 2 AND token = (SELECT on_trial FROM weir_runner WHERE id = $1)"

#define LAST_JOB "(SELECT coalesce(max(id), 0) FROM weir_job)"
#define LAST_STATE "(SELECT coalesce(max(id), 0) FROM weir_state)"

#define ROW_SIZE                                                                                   \
    "length(CAST(j.config AS @BLOB)) + length(CAST(j.command AS @BLOB))"                           \
    " + CASE WHEN $5 = 1 THEN coalesce(length(CAST(s.output AS @BLOB)), 0) ELSE 0 END"

static const char *const statements[SQL_COUNT_OF_STATEMENTS] = {
    [SQL_FIND_LOSS] = "SELECT $1" HAS_LOST,

    /* Portable SQL can raise an error only by breaking a constraint. */
    [SQL_FAIL_ON_LOSS] = "INSERT INTO weir_format (version) SELECT NULL" HAS_LOST,

    [SQL_NOTE_COMMIT] =
        "UPDATE weir_runner SET commits = $2, on_trial = $3 WHERE id = $1 RETURNING id",

    [SQL_FIND_JOB] = "SELECT $2, id, [origin|id - id] FROM weir_job WHERE key = $1",

    [SQL_FIND_ALIAS] = "SELECT $2, id, origin, key FROM weir_job"
                       " WHERE id = (SELECT id FROM weir_alias WHERE alias = $1)",

    [SQL_PEEK] = "SELECT $2, [coalesce(number, id)|id], id, state, runner, token, prior"
                 " FROM weir_state WHERE id = $1",

    [SQL_PEEK_LIST] = "SELECT [jobs FROM weir_list|id - id FROM weir_job] WHERE key = $1",

    /* Ids have no gaps, so that a list is a few ranges of them. */
    [SQL_ADD_JOB] = "INSERT INTO weir_job VALUES (" LAST_JOB " + 1, $1, $2, $3, $4)"
                    " ON CONFLICT (key) DO NOTHING",

    /* A job of format 1 has no origin, and its config may be the only copy of other columns. */
    [SQL_IS_OUTDATED] =
        "SELECT $3 FROM weir_job WHERE id = $1 AND config <> $2 AND origin IS NOT NULL",

    [SQL_SET_CONFIG] = "UPDATE weir_job SET config = $2 WHERE id = $1",

    [SQL_COUNT_ADDED] =
        "UPDATE weir_list SET jobs = jobs + " LAST_JOB " - " LAST_STATE " WHERE key = $1",

    [SQL_ADD_STATES] = "INSERT INTO weir_state (id, number)"
                       " SELECT id, id - " LAST_JOB " + (SELECT jobs FROM weir_list WHERE key = $1)"
                       " FROM weir_job WHERE id > " LAST_STATE,

    [SQL_DIRECTORIES] = "SELECT command, absolute, relative FROM weir_directory WHERE key = $1",

    [SQL_ADD_DIRECTORY] = "INSERT INTO weir_directory SELECT $1, $2, $3, $4 WHERE NOT EXISTS"
                          " (SELECT 1 FROM weir_directory WHERE key = $1"
                          " AND ($5 = 1 OR (absolute = $3 AND relative = $4)))",

    [SQL_LIST] = "SELECT l.has_batches, l.has_aliases, f.last_of_format_1, l.jobs + 1"
                 " FROM weir_format f LEFT JOIN weir_list l ON l.key = $1",

    [SQL_ADD_LIST] = "INSERT INTO weir_list VALUES ($1, $2, $3, $4) ON CONFLICT (key) DO UPDATE"
                     " SET has_batches = weir_list.has_batches | excluded.has_batches",

    [SQL_ADD_ALIAS] = "INSERT INTO weir_alias VALUES ($1, $2) ON CONFLICT (alias) DO NOTHING",

    [SQL_SET_NUMBER] = "UPDATE weir_state SET number = $2 WHERE id = $1 AND number IS NULL",

    [SQL_JOIN] =
        "INSERT INTO weir_runner VALUES ($1, $3, $4, $5, weir_now(), weir_now() + $2, 0, 0)"
        " ON CONFLICT (id) DO UPDATE SET expires = excluded.expires RETURNING weir_now()",

    [SQL_RENEW] = "UPDATE weir_runner SET expires = weir_now() + $2"
                  " WHERE id = $1 AND expires > 0 RETURNING id",

    [SQL_RUNNERS] =
        "SELECT id, place, expires, since, weir_now() FROM weir_runner WHERE expires > 0"
        " OR id IN (SELECT runner FROM weir_state WHERE state <> 2 AND state = 1)",

    /* A renewal since we looked leaves the runner alive, and its jobs with it. Here and below, a
     * runner that froze in mid-commit holds its rows, and we must not wait for it. */
    [SQL_DISMISS] = "UPDATE weir_runner SET expires = 0 WHERE id IN"
                    " (SELECT id FROM weir_runner WHERE id = $1 AND $2 IN (expires, -1) @SKIP)",

    /* The token stays, so a late result is still accepted until someone claims the job again. */
    [SQL_CUT_SHORT] =
        "UPDATE weir_state SET crashes = crashes + 1, ended = weir_now(), wall = 0, code = -1,"
        " signal = 0, output = NULL, dropped = 0, stderr = NULL, cpu = NULL, peak = NULL,"
        " state = CASE WHEN " IS_TO_BLAME
        " THEN 3 ELSE 4 END, cause = CAST(CASE WHEN NOT (" IS_TO_BLAME
        ") THEN 'its runner died' WHEN crashes = 2 THEN 'its runner died three times'"
        " ELSE 'its runner kept dying' END AS @BYTES)"
        " WHERE id IN (SELECT id FROM weir_state WHERE state <> 2 AND state = 1 AND runner = $1 "
        "@SKIP)"
        " AND EXISTS (SELECT 1 FROM weir_runner WHERE id = $1 AND expires = 0)",

    [SQL_RESET] = "UPDATE weir_state SET state = 0, crashes = 0, token = NULL, runner = NULL"
                  " WHERE id BETWEEN $1 AND $2 AND state + 0 > 1 AND " ENDED_BEFORE_WE_CAME,

    /* Unless it is materialised, PostgreSQL may run the subquery again and claim more. */
    [SQL_CLAIM] = "WITH picked AS MATERIALIZED (SELECT id" CLAIMABLE
                  " AND id + 0 <= $5 ORDER BY id + 0 LIMIT $6 @SKIP)"
                  " UPDATE weir_state SET prior = state, state = 1, runs = runs + 1, runner = $7,"
                  " token = $8, started = weir_now() WHERE id IN (SELECT id FROM picked)"
                  " RETURNING id, coalesce(number, id)",

    [SQL_NEXT] = "SELECT id" CLAIMABLE " ORDER BY id + 0 LIMIT 1",

    [SQL_HAND_BACK] = HAND_BACK " WHERE id = $1 AND token = $2",

    [SQL_UNDO_CLAIM] = HAND_BACK " WHERE state <> 2 AND state > 0 AND token = $1",

    /* Only the token is checked, so storing the same result twice is harmless. */
    [SQL_FINISH] = "UPDATE weir_state SET state = $4, started = weir_now() - $5 - $6,"
                   " ended = weir_now() - $5, wall = $6, code = $7, signal = $8, cause = $9,"
                   " output = $10, dropped = $11, stderr = $12, cpu = $13, peak = $14,"
                   " crashes = CASE WHEN $4 = 4 THEN crashes ELSE 0 END"
                   " WHERE id = $1 AND token = $2 RETURNING $3",

    [SQL_COUNT] =
        "SELECT state, count(*), count(CASE WHEN state IN (2, 3) AND ended >= $1 THEN 1 END),"
        " max(ended) FROM weir_state WHERE state <> 1 GROUP BY 1",

    [SQL_COUNT_RANGE] = "SELECT state, count(*) FROM weir_state WHERE state <> 2"
                        " AND state IN (0, 3, 4) AND id + 0 BETWEEN $1 AND $2 GROUP BY 1",

    [SQL_AUDIT] =
        "SELECT " LAST_JOB " - count(state),"
        " max(CASE WHEN id BETWEEN $1 AND $2 AND state > 1 THEN ended END) FROM weir_state",

    [SQL_RUNNING] =
        "SELECT id, state, runner, token, prior FROM weir_state WHERE state <> 2 AND state = 1",

    /* A row that is larger than $4 comes without its text, so that a page has a bounded size. */
    [SQL_ROWS] =
        "SELECT s.id, s.state, s.runner, s.token, s.prior, j.key, r.host, r.pid, s.started,"
        " s.wall, s.code, s.signal, s.cause, s.dropped, s.runs, s.crashes,"
        " [s.cpu|s.id - s.id], [s.peak|s.id - s.id], CASE WHEN $5 = 1 THEN [s.stderr|NULL] END, "
        "CAST(" ROW_SIZE " AS BIGINT),"
        " CASE WHEN " ROW_SIZE " <= $4 THEN j.command END,"
        " CASE WHEN " ROW_SIZE " <= $4 THEN j.config END,"
        " CASE WHEN $5 = 1 AND " ROW_SIZE " <= $4 THEN s.output END"
        " FROM weir_state s CROSS JOIN weir_job j LEFT JOIN weir_runner r ON r.id = s.runner"
        " WHERE j.id = s.id AND s.id > $1 AND j.id > $1"
        " AND ($3 >> CAST(s.state AS INTEGER)) & 1 = 1 ORDER BY s.id LIMIT $2",
};

char *sql_statement(enum statement statement, int format, const struct dialect *dialect)
{
    return sql_translate(statements[statement], format, dialect);
}

char *sql_translate(const char *sql, int format, const struct dialect *dialect)
{
    const char *const words[][2] = {{"@ID", dialect->id},       {"@BYTES", dialect->bytes},
                                    {"@BLOB", dialect->blob},   {"@SKIP", dialect->skip_locked},
                                    {"@TEXT", dialect->text},   {"@TIME", dialect->time},
                                    {"@EPOCH", dialect->epoch}, {"$", dialect->parameter}};
    struct buffer out = {0};
    while (*sql) {
        const size_t plain = strcspn(sql, "@$[");
        buffer_add(&out, sql, plain);
        sql += plain;
        if (*sql == '[') {
            const char *choice = 1 + (format == 1 ? strchr(sql, '|') : sql);
            buffer_add(&out, choice, strcspn(choice, "|]"));
            sql = strchr(sql, ']') + 1;
        }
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
