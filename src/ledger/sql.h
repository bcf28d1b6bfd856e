/* Every statement that the ledger runs, written once for both databases. */
#ifndef WEIR_LEDGER_SQL_H
#define WEIR_LEDGER_SQL_H

enum { FORMAT = 2 };

/* Parameters -> columns. Times are microseconds since 1970 on the database's clock. */
enum statement {
    /* Whether the ledger still holds what we know of it. See struct history. */
    SQL_FIND_LOSS,    /* id, key, origin, runner, confirmed, sent -> a row if it does not */
    SQL_FAIL_ON_LOSS, /* the same, but it fails the transaction */
    SQL_NOTE_COMMIT,  /* runner, sent, token on trial -> runner */

    SQL_FIND_JOB,    /* key, tag -> tag, id, origin */
    SQL_FIND_ALIAS,  /* alias, tag -> tag, id, origin, key */
    SQL_PEEK,        /* id, tag -> tag, number, and as SQL_RUNNING */
    SQL_PEEK_LIST,   /* list -> how many jobs it has numbered */
    SQL_ADD_JOB,     /* key, command, config, origin */
    SQL_IS_OUTDATED, /* id, config, tag -> tag if it has another config */
    SQL_SET_CONFIG,  /* id, config */
    SQL_COUNT_ADDED, /* list */
    SQL_ADD_STATES,  /* list */

    SQL_DIRECTORIES,   /* command's key -> command, absolute, relative */
    SQL_ADD_DIRECTORY, /* command's key, command, absolute, relative, whether only as the first */
    SQL_LIST, /* list -> has batches, has aliases, last id of format 1 or 0, whether it exists */
    SQL_ADD_LIST,   /* list, jobs, has batches, has aliases */
    SQL_ADD_ALIAS,  /* alias, id */
    SQL_SET_NUMBER, /* id, number */

    SQL_JOIN,      /* runner, lease, place, host, pid -> now */
    SQL_RENEW,     /* runner, lease -> runner; nothing if it has been declared dead */
    SQL_RUNNERS,   /* -> runner, place, expires, since, now */
    SQL_DISMISS,   /* runner, expires as seen or -1 */
    SQL_CUT_SHORT, /* runner */

    SQL_RESET,      /* first, last, since */
    SQL_CLAIM,      /* state, suspicion, since, first, last, limit, runner, token -> id, number */
    SQL_NEXT,       /* state, suspicion, since, first -> id */
    SQL_HAND_BACK,  /* id, token */
    SQL_UNDO_CLAIM, /* token */
    SQL_FINISH,     /* id, token, tag, and a struct outcome -> tag */

    SQL_COUNT,       /* since -> state, count, count ended since, last end */
    SQL_COUNT_RANGE, /* first, last -> state, count; but for running and succeeded jobs */
    SQL_AUDIT,       /* first, last -> rows that are missing, last end in the range */
    SQL_RUNNING,     /* -> id, state, runner, token, prior */
    SQL_ROWS,        /* after id, limit, states, largest, with output -> see read.c */
    SQL_COUNT_OF_STATEMENTS
};

/* A dialect replaces the words that begin with @, and the $ of parameters. */
struct dialect {
    const char *id, *bytes, *blob, *skip_locked, *text, *time, *epoch, *parameter;
};

/* These return text for free(), or NULL. Only the statements that read suit format 1. */
char *sql_statement(enum statement statement, int format, const struct dialect *dialect);
char *sql_translate(const char *sql, int format, const struct dialect *dialect);

#endif
