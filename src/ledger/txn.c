/* Transactions, tried again while the database is out of reach. */
#include "ledger/ledger.h"

#define PATIENCE_WHEN_STOPPED WEIR_SEC(3)

/* Waits longer after each failure. False when patience has run out. */
static bool wait_to_retry(struct txn *txn)
{
    weir_ledger *ledger = txn->ledger;
    const weir_ns now = clock_now();
    if (!txn->first_failure)
        txn->first_failure = now;
    const weir_ns waited = now - txn->first_failure;
    const weir_ns until = now + WEIR_MS(10) + (waited < WEIR_SEC(4) ? waited / 4 : WEIR_SEC(1));
    pthread_mutex_lock(&ledger->lock);
    const bool patient = waited < ledger->opts.patience_ns && !ledger->error &&
                         (!ledger->stopped || waited < PATIENCE_WHEN_STOPPED);
    while (patient && !clock_passed(until))
        ledger_wait(ledger, &ledger->changed, until);
    pthread_mutex_unlock(&ledger->lock);
    return patient;
}

/* Returns whether to try again. */
static bool txn_end(struct txn *txn)
{
    struct store *store = txn->ledger->store;
    if (txn->rows.cells.failed || txn->rows.text.failed)
        store_fail(store, -ENOMEM, "out of memory");
    store->driver->end(store);
    if (txn->rows.cells.failed || txn->rows.text.failed)
        store_fail(store, -ENOMEM, "out of memory");
    char message[MESSAGE_SIZE];
    const int error = store->error;
    if (error)
        memcpy(message, store->message, sizeof message);
    pthread_mutex_unlock(&txn->ledger->store_lock);
    if (!error)
        return false;
    rows_free(&txn->rows);
    if (error == STORE_TRY_AGAIN && wait_to_retry(txn))
        return true;
    txn->error = ledger_fail(txn->ledger, error, "%s", message);
    return false;
}

bool txn_next(struct txn *txn)
{
    struct store *store = txn->ledger->store;
    if (txn->tries > 0 ? !txn_end(txn) : (txn->error = ledger_check(txn->ledger)) != 0)
        return false;
    txn->tries++;
    pthread_mutex_lock(&txn->ledger->store_lock);
    store->error = 0;
    store->rows = &txn->rows;
    store->driver->begin(store, txn->access);
    return true;
}

void txn_run_values(struct txn *txn, enum statement statement, const struct value *values)
{
    struct store *store = txn->ledger->store;
    if (!store->error)
        store->driver->run(store, statement, values);
}

int weir_ledger_suspend(weir_ledger *ledger)
{
    return ledger ? -pthread_mutex_lock(&ledger->store_lock) : -EINVAL;
}

int weir_ledger_continue(weir_ledger *ledger)
{
    return ledger ? -pthread_mutex_unlock(&ledger->store_lock) : -EINVAL;
}
