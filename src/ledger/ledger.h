/* The ledger handle, and transactions that are tried again when the server goes away.
 *
 * load_lock guards the batch being added and the local list's writing side. store_lock guards the
 * connection. `lock` guards the rest, including the work under way, and is never held across I/O.
 * Lock order: load_lock, store_lock, lock, then libweir's own. */
#ifndef WEIR_LEDGER_LEDGER_H
#define WEIR_LEDGER_LEDGER_H

#include "base/clock.h"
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

struct weir_ledger {
    weir_ledger_opts opts;
    char *where;
    struct liveness liveness;
    struct store_setup setup;

    pthread_mutex_t load_lock;
    struct buffer batch, contents;
    uint64_t added;
    struct repeats repeats;
    struct local_list local_list;

    pthread_mutex_t store_lock;
    struct store *store;

    pthread_mutex_t lock;
    /* For the database thread, and for a transaction that waits to try again: anything below has
     * changed, or something in the work. Always broadcast. */
    pthread_cond_t changed;
    struct id_set own;   /* also safe to read under load_lock, which its writer holds */
    weir_ns batch_since; /* 0 while the batch is empty */
    int64_t lowest_new;  /* of the ids put in `own` since the database thread looked, or 0 */
    bool list_ended, stopped, paused, working;
    int error;
    char message[MESSAGE_SIZE];
};

/* ledger.c. Failure is for good. Both return the ledger's first error. */
int ledger_fail(weir_ledger *ledger, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
int ledger_check(weir_ledger *ledger);
void ledger_wait(weir_ledger *ledger, pthread_cond_t *cond, weir_ns deadline);

/*     struct txn txn = {ledger, ACCESS_WRITE};
 *     while (txn_next(&txn))
 *         txn_run(&txn, SQL_..., NUMBER(1), TEXT("x"));
 *     ... txn.error, txn.rows ...
 *     rows_free(&txn.rows);
 *
 * The body may run again after a commit that did go through, so it must be idempotent. */
struct txn {
    weir_ledger *ledger;
    enum access access;
    unsigned tries;
    int error;
    weir_ns first_failure;
    struct rows rows;
};
#define TXN(of, how) ((struct txn){.ledger = (of), .access = (how)})
bool txn_next(struct txn *txn);
void txn_run_values(struct txn *txn, enum statement statement, const struct value *values);
#define txn_run(txn, statement, ...)                                                               \
    txn_run_values(txn, statement, (const struct value[]){__VA_ARGS__, {VALUE_END, 0, NULL, 0}})
#define NOTHING ((struct value){VALUE_END, 0, NULL, 0})

/* load.c */
int load_flush(weir_ledger *ledger, bool wait); /* without `wait`, leaves it to a busy adder */

/* runners.c */
struct runner {
    int64_t id, expires;
    enum vitals vitals;
};
struct runners {
    struct buffer dead; /* of struct runner */
    size_t alive;
    int64_t oldest, now; /* when the oldest live one joined */
};
int runners_read(weir_ledger *ledger, struct runners *runners);
bool runners_is_dead(const struct runners *runners, int64_t id);
int runners_dismiss(weir_ledger *ledger, int64_t id, int64_t expires);
/* Cuts short the jobs of dead runners. Returns how many are dead but for their children. */
int runners_sweep(weir_ledger *ledger);

#endif
