/* The ledger handle, and transactions that are tried again when the server goes away.
 *
 * load_lock guards the batch being added and the local list's writing side. store_lock guards the
 * connection and the history. `lock` guards the rest, including the work under way, and is never
 * held across I/O. Lock order: load_lock, store_lock, lock, then libweir's own. */
#ifndef WEIR_LEDGER_LEDGER_H
#define WEIR_LEDGER_LEDGER_H

#include "base/clock.h"
#include "ledger/journal.h"
#include "ledger/liveness.h"
#include "ledger/local_list.h"
#include "ledger/store.h"

#include <pthread.h>
#include <weir-ledger.h>

/* How often each job that is on the list more than once has come again, by its first row's id. */
struct repeats {
    struct repeat {
        uint32_t id, count;
    } * slots;
    size_t size, used;
};

/* The latest commits that we rely on. Each transaction first checks that they are still there.
 *
 * We know jobs by their ids. A ledger that is emptied, restored, or failed over to a standby that
 * lagged gives those ids to other jobs, and we would store our output as theirs. But a database
 * loses only the end of its history. So if the newest job that we have seen is still the very row
 * that its loader added, and our own last commit is still counted, then nothing that we know has
 * changed. */
struct history {
    int64_t last_id, origin;
    char key[KEY_SIZE];
    int64_t sent, confirmed; /* our commits since joining, by number */
    int64_t on_trial;        /* the token of a suspect that would be to blame if we died now */
};

/* From weir_ledger_begin_list. */
struct job_list {
    char *command; /* NULL if there is no list */
    char key[KEY_SIZE];
    bool has_batches, has_aliases, updates_configs;
    weir_preview_fn *preview;
    void *ctx;
    struct buffer adopted; /* for a preview, which cannot store them: struct adopted, by key */
};

/* A job of format 1, with the key that it would get today. */
struct adopted {
    char key[KEY_SIZE];
    bool is_alias, has_succeeded;
    int64_t id, number;
    size_t content; /* while its key is being made */
};

struct weir_ledger {
    weir_ledger_opts opts;
    char *where;
    struct liveness liveness;
    struct store_setup setup;
    struct job_list list;
    bool is_open; /* weir_ledger_open has succeeded */

    pthread_mutex_t load_lock;
    struct buffer batch, contents;
    uint64_t added, previewed_new;
    struct repeats repeats;
    struct local_list local_list;

    pthread_mutex_t store_lock;
    struct store *store;
    struct history history;

    pthread_mutex_t lock;
    /* For the database thread, and for a transaction that waits to try again: anything below has
     * changed, or something in the work. Always broadcast. */
    pthread_cond_t changed;
    struct id_set own;   /* also safe to read under load_lock, which its writer holds */
    weir_ns batch_since; /* 0 while the batch is empty */
    int64_t lowest_new;  /* of the ids put in `own` since the database thread looked, or 0 */
    size_t started;      /* jobs of ours that have started and not ended */
    bool list_ended, stopped, interrupted, paused, working;
    int error;
    char message[MESSAGE_SIZE];
};

/* ledger.c. Failure is for good. Both return the ledger's first error. */
int ledger_fail(weir_ledger *ledger, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
int ledger_check(weir_ledger *ledger);
void ledger_wait(weir_ledger *ledger, pthread_cond_t *cond, weir_ns deadline);

/*     struct txn txn = TXN(ledger, ACCESS_WRITE);
 *     while (txn_next(&txn))
 *         txn_run(&txn, SQL_..., NUMBER(1), TEXT("x"));
 *     ... txn.error, txn.rows ...
 *     rows_free(&txn.rows);
 *
 * The body may run again after a commit that did go through, so it must be idempotent. It runs
 * under store_lock. */
struct txn {
    weir_ledger *ledger;
    enum access access;
    unsigned tries;
    int error;
    weir_ns first_failure;
    bool has_given_notice;
    struct rows rows;
};
#define TXN(of, how) ((struct txn){.ledger = (of), .access = (how)})
bool txn_next(struct txn *txn);
void txn_run_values(struct txn *txn, enum statement statement, const struct value *values);
#define txn_run(txn, statement, ...)                                                               \
    txn_run_values(txn, statement, (const struct value[]){__VA_ARGS__, NOTHING})
/* Stores how a claim ended, or hands it back. SQL_FINISH gives the tag back if it is accepted. */
void txn_settle(struct txn *txn, int64_t id, int64_t token, int64_t tag,
                const struct outcome *outcome);
/* These are whole transactions. */
int txn_add_jobs(weir_ledger *ledger, const struct new_job *jobs, size_t count);
int txn_start_writing(weir_ledger *ledger);
void txn_note_job(weir_ledger *ledger, int64_t id, const char *key,
                  int64_t origin); /* we rely on it */

/* schema.c */
int schema_prepare(weir_ledger *ledger);

/* load.c */
int load_flush(weir_ledger *ledger, bool wait); /* without `wait`, leaves it to a busy adder */

/* list.c */
int list_check_batches(weir_ledger *ledger); /* after adding jobs, and before running them */
const struct adopted *list_find_adopted(const struct job_list *list, const char *key);

/* walk.c. weir_ledger_each_with, for a ledger that need not be flushed. */
int walk(weir_ledger *ledger, const weir_walk_opts *opts, weir_row_fn *fn, void *ctx);

/* runners.c */
struct runner {
    int64_t id, expires;
    enum vitals vitals;
    const char *directory; /* of its journal, if it is of this machine */
    struct journal_copy journal;
};
struct runners {
    struct buffer dead; /* of struct runner */
    size_t alive;
    int64_t oldest, now; /* when the oldest live one joined */
};
#define each_dead_runner(runner, runners) array_each (const struct runner, runner, &(runners)->dead)
int runners_read(weir_ledger *ledger, struct runners *runners);
void runners_free(struct runners *runners);
/* For the columns of SQL_RUNNING: the state that the job will have once dead runners are swept. If
 * its outcome is in a journal, that goes to *outcome, which may be NULL. */
weir_ledger_state runners_true_state(const struct runners *runners, const struct cell *job,
                                     const struct outcome **outcome);
int runners_dismiss(weir_ledger *ledger, const struct runner *runner);
/* Settles the jobs of dead runners. Returns how many are dead but for their children. */
int runners_sweep(weir_ledger *ledger);

#endif
