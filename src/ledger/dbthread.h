/* The thread that keeps the ledger: it stores results, claims more and renews the lease. */
#ifndef WEIR_LEDGER_DBTHREAD_H
#define WEIR_LEDGER_DBTHREAD_H

#include "ledger/work.h"

#define LOCKED_WAIT WEIR_MS(5) /* for rows that another runner is claiming */
#define EXHAUSTED INT64_MAX

/* What may be claimed, in order. A suspect has crashed twice. It runs with nothing beside it, so
 * that a third crash fails only the job that caused it. */
static const struct source {
    weir_ledger_state state;
    bool suspect;
} sources[] = {{WEIR_LEDGER_CUT_SHORT, false},
               {WEIR_LEDGER_FAILED, false},
               {WEIR_LEDGER_PENDING, false},
               {WEIR_LEDGER_CUT_SHORT, true},
               {WEIR_LEDGER_FAILED, true}};
enum { SOURCES = sizeof sources / sizeof *sources };

struct dbthread {
    struct work *work;
    weir_ledger *ledger;
    int64_t since, token;
    int64_t cursors[SOURCES]; /* no row below this can be claimed, as far as we have seen */
    struct id_set given_up;   /* cancelled by the user, so resuming them would never end */
    weir_ns renew_at, claim_at, decided_at;
    bool runs_suspect;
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
void commit_join(struct dbthread *k);
bool commit_note_given_up(struct dbthread *k, const struct commit *commit);
bool commit_run(struct dbthread *k, struct commit *commit); /* false: we have been declared dead */

#endif
