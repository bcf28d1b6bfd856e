/* Every statement that the ledger runs, written once for both databases. */
#ifndef WEIR_LEDGER_SQL_H
#define WEIR_LEDGER_SQL_H

enum { SCHEMA_VERSION = 1 };

/* Parameters -> columns. Times are microseconds since 1970 on the database's clock. */
enum statement {
    SQL_VERSION,     /* -> version */
    SQL_FIND_JOB,    /* key, tag -> tag, id */
    SQL_ADD_JOB,     /* key, tag, command, config -> tag, id; nothing if the key is there */
    SQL_ADD_STATES,  /* for the jobs just added */
    SQL_JOIN,        /* runner, lease, place, host, pid -> now */
    SQL_RENEW,       /* runner, lease -> runner; nothing if it has been declared dead */
    SQL_RUNNERS,     /* -> runner, place, expires, since, now */
    SQL_DISMISS,     /* runner, expires as seen or -1 */
    SQL_CUT_SHORT,   /* runner */
    SQL_CLAIM,       /* state, suspect, since, first, last, limit, runner, token -> id */
    SQL_NEXT,        /* state, suspect, since, first -> id */
    SQL_HAND_BACK,   /* id, token */
    SQL_UNDO_CLAIM,  /* token */
    SQL_FINISH,      /* id, token, tag, state, wall, code, signal, cause, output, dropped -> tag */
    SQL_COUNT,       /* since -> state, runner if running, count, count ended since */
    SQL_UNSUCCEEDED, /* state, after id, limit -> id, runner */
    SQL_ROWS,        /* after id, limit, states -> see read.c */
    SQL_COUNT_OF_STATEMENTS
};

/* A dialect replaces the words that begin with @, and the $ of parameters. */
struct dialect {
    const char *id, *bytes, *skip_locked, *text, *time, *epoch, *parameter;
};

extern const char *const sql_statements[SQL_COUNT_OF_STATEMENTS];
extern const char *const sql_schema[];                               /* NULL-terminated */
char *sql_translate(const char *sql, const struct dialect *dialect); /* for free() */

#endif
