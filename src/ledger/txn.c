/* Transactions: checked against the history, and tried again while the database is out of reach. */
#include "ledger/ledger.h"

#include <stdio.h>

#define PATIENCE_WHEN_STOPPED WEIR_SEC(3)
#define PATIENCE_WITH_SILENCE                                                                      \
    WEIR_SEC(60) /* of a server never yet heard from: its name may be wrong */
#define PATIENCE_WITH_FULL_DISK WEIR_SEC(10) /* once no job is running */
#define NOTICE_AFTER WEIR_SEC(2)

/* Under ledger->lock. */
static weir_ns patience_with(const weir_ledger *ledger, int error, bool has_answered)
{
    const bool is_full = error == -ENOSPC || error == -EDQUOT;
    if (ledger->error || (is_full ? !ledger->is_open : error != STORE_TRY_AGAIN) ||
        (!has_answered && ledger->opts.read_only))
        return 0;
    const weir_ns patience = ledger->stopped                   ? PATIENCE_WHEN_STOPPED
                             : !has_answered                   ? PATIENCE_WITH_SILENCE
                             : is_full && ledger->started == 0 ? PATIENCE_WITH_FULL_DISK
                                                               : WEIR_FOREVER;
    return patience < ledger->opts.patience_ns ? patience : ledger->opts.patience_ns;
}

/* Waits longer after each failure, but not so long that a lease runs out for want of trying. False
 * when patience has run out. */
static bool wait_to_retry(struct txn *txn, int error, bool has_answered, const char *message)
{
    weir_ledger *ledger = txn->ledger;
    const weir_ns now = clock_now();
    if (!txn->first_failure)
        txn->first_failure = now;
    const weir_ns waited = now - txn->first_failure,
                  longest = ledger->opts.lease_ns / (ledger->is_open ? 100 : 30);
    const weir_ns until = now + WEIR_MS(10) + (waited / 4 < longest ? waited / 4 : longest);
    pthread_mutex_lock(&ledger->lock);
    const bool patient = waited < patience_with(ledger, error, has_answered);
    while (patient && !clock_passed(until) && !ledger->error)
        ledger_wait(ledger, &ledger->changed, until);
    pthread_mutex_unlock(&ledger->lock);
    if (patient && waited > NOTICE_AFTER && !txn->has_given_notice && ledger->opts.notice) {
        txn->has_given_notice = true;
        ledger->opts.notice(message, ledger->opts.ctx);
    }
    return patient;
}

static bool begin_try(struct txn *txn)
{
    struct store *store = txn->ledger->store;
    if (txn->tries == 0 && (txn->error = ledger_check(txn->ledger)) != 0)
        return false;
    txn->tries++;
    pthread_mutex_lock(&txn->ledger->store_lock);
    store->error = 0;
    store->rows = &txn->rows;
    return true;
}

/* Returns whether to try again. */
static bool end_try(struct txn *txn)
{
    const struct store store = *txn->ledger->store;
    pthread_mutex_unlock(&txn->ledger->store_lock);
    if (!store.error)
        return false;
    rows_free(&txn->rows);
    if (wait_to_retry(txn, store.error, store.has_answered, store.message))
        return true;
    txn->error = ledger_fail(txn->ledger, store.error == -ECONNREFUSED ? -ENOTCONN : store.error,
                             "%s", store.message);
    return false;
}

static bool writes(const struct txn *txn)
{
    return txn->access == ACCESS_WRITE || txn->access == ACCESS_ALONE;
}

static void check_history(struct txn *txn)
{
    struct history *history = &txn->ledger->history;
    history->sent += writes(txn);
    if (history->last_id || history->confirmed)
        txn_run(txn, writes(txn) ? SQL_FAIL_ON_LOSS : SQL_FIND_LOSS, NUMBER(history->last_id),
                TEXT(history->key), NUMBER(history->origin), NUMBER(txn->ledger->liveness.runner),
                NUMBER(history->confirmed), NUMBER(history->sent));
}

static void commit(struct txn *txn)
{
    struct store *store = txn->ledger->store;
    struct history *history = &txn->ledger->history;
    if (writes(txn))
        txn_run(txn, SQL_NOTE_COMMIT, NUMBER(txn->ledger->liveness.runner), NUMBER(history->sent),
                NUMBER(history->on_trial));
    if (txn->rows.cells.failed || txn->rows.text.failed)
        store_fail(store, -ENOMEM, "out of memory");
    store->driver->end(store);
    if (txn->rows.cells.failed || txn->rows.text.failed)
        store_fail(store, -ENOMEM, "out of memory");
    if (!store->error && rows_next(&txn->rows, SQL_FIND_LOSS, NULL))
        store_fail(store, STORE_LOST, STORE_LOST_MESSAGE);
    if (!store->error && writes(txn) && rows_next(&txn->rows, SQL_NOTE_COMMIT, NULL))
        history->confirmed = history->sent;
}

bool txn_next(struct txn *txn)
{
    struct store *store = txn->ledger->store;
    if (txn->tries > 0)
        commit(txn);
    if ((txn->tries > 0 && !end_try(txn)) || !begin_try(txn))
        return false;
    store->driver->begin(store, txn->access);
    check_history(txn);
    return true;
}

void txn_run_values(struct txn *txn, enum statement statement, const struct value *values)
{
    struct store *store = txn->ledger->store;
    if (!store->error)
        store->driver->run(store, statement, values);
}

void txn_settle(struct txn *txn, int64_t id, int64_t token, int64_t tag,
                const struct outcome *outcome)
{
    if (outcome->state == WEIR_LEDGER_PENDING)
        txn_run(txn, SQL_HAND_BACK, NUMBER(id), NUMBER(token));
    else
        txn_run(txn, SQL_FINISH, NUMBER(id), NUMBER(token), NUMBER(tag), NUMBER(outcome->state),
                NUMBER((clock_now() - outcome->ended_at) / 1000), NUMBER(outcome->wall / 1000),
                NUMBER(outcome->code), NUMBER(outcome->signal),
                BYTES(outcome->cause, strlen(outcome->cause)),
                BYTES(outcome->output, outcome->output_len), NUMBER(outcome->dropped),
                BYTES(outcome->err, outcome->err_len), NUMBER(outcome->cpu / 1000),
                NUMBER(outcome->peak));
}

int txn_add_jobs(weir_ledger *ledger, const struct new_job *jobs, size_t count)
{
    struct txn txn = TXN(ledger, ACCESS_ALONE);
    while (begin_try(&txn)) {
        ledger->store->driver->add_jobs(ledger->store, jobs, count, ledger->list.key);
        if (!end_try(&txn))
            break;
    }
    return txn.error;
}

int txn_start_writing(weir_ledger *ledger)
{
    struct txn txn = TXN(ledger, ACCESS_SCHEMA);
    while (ledger->store->driver->start_writing && begin_try(&txn)) {
        ledger->store->driver->start_writing(ledger->store);
        if (!end_try(&txn))
            break;
    }
    return txn.error;
}

void txn_note_job(weir_ledger *ledger, int64_t id, const char *key, int64_t origin)
{
    struct history *history = &ledger->history;
    pthread_mutex_lock(&ledger->store_lock);
    if (id > history->last_id) {
        history->last_id = id;
        history->origin = origin;
        snprintf(history->key, sizeof history->key, "%s", key);
    }
    pthread_mutex_unlock(&ledger->store_lock);
}

int weir_ledger_suspend(weir_ledger *ledger)
{
    return ledger ? -pthread_mutex_lock(&ledger->store_lock) : -EINVAL;
}

int weir_ledger_continue(weir_ledger *ledger)
{
    return ledger ? -pthread_mutex_unlock(&ledger->store_lock) : -EINVAL;
}
