/* The database thread: it stores results, claims more and renews the lease. */
#ifndef WEIR_LEDGER_DBTHREAD_H
#define WEIR_LEDGER_DBTHREAD_H

#include "ledger/work.h"

#define LOCKED_WAIT WEIR_MS(5) /* for rows that another runner is claiming */
#define EXHAUSTED INT64_MAX

/* A job whose runner keeps dying may be the cause, or only a bystander. So suspects are put on
 * trial one at a time, and only the one on trial can fail of the next death. */
enum suspicion {
    SUSPICION_NONE,
    SUSPICION_BRIEF, /* two deaths: it has a head start on the next job */
    SUSPICION_FULL   /* more: it runs with nothing beside it */
};
#define HEAD_START WEIR_MS(150)

/* What may be claimed, in order. */
static const struct source {
    weir_ledger_state state;
    enum suspicion suspicion;
} sources[] = {{WEIR_LEDGER_CUT_SHORT, SUSPICION_NONE}, {WEIR_LEDGER_FAILED, SUSPICION_NONE},
               {WEIR_LEDGER_PENDING, SUSPICION_NONE},   {WEIR_LEDGER_CUT_SHORT, SUSPICION_BRIEF},
               {WEIR_LEDGER_CUT_SHORT, SUSPICION_FULL}, {WEIR_LEDGER_FAILED, SUSPICION_FULL}};
enum { SOURCES = sizeof sources / sizeof *sources };

struct dbthread {
    struct work *work;
    weir_ledger *ledger;
    int64_t since, token;
    int64_t cursors[SOURCES]; /* no row below this can be claimed, as far as we have seen */
    int64_t reset_cursor;     /* with `rerun`: our rows below this have been made pending */
    struct id_set given_up;   /* cancelled by the user, so resuming them would never end */
    weir_ns renew_at, claim_at;
    weir_ns wake_at; /* the soonest that a step has asked for, in this round */
    struct {
        int64_t token; /* 0 if no job is on trial */
        enum suspicion suspicion;
    } trial;
    bool checked; /* there has been a sweep and a whole pass since our last job */
};

/* One transaction. */
struct commit {
    struct list ended;
    bool renews;
    size_t source, limit; /* limit 0: no claim */
    struct id_range range;
    struct list claimed;
};

/* commit.c. None of these holds the lock. */
void commit_join(struct dbthread *t);
void commit_reset(struct dbthread *t, struct id_range range);
bool commit_run(struct dbthread *t, struct commit *commit); /* false: we have been declared dead */

#endif
