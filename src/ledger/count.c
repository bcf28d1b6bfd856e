/* Counting jobs, from one snapshot. A reader changes nothing, but it sees a dead runner's jobs as
 * the next sweep will leave them. */
#include "base/opts.h"
#include "ledger/ledger.h"

enum { STATES = WEIR_LEDGER_CUT_SHORT + 1 };

const char *weir_ledger_state_str(weir_ledger_state state)
{
    static const char *const names[] = {"pending", "running", "succeeded", "failed", "cut short"};
    return (unsigned)state < STATES ? names[state] : "unknown";
}

static size_t known_state(int64_t state)
{
    return state >= 0 && state < STATES ? (size_t)state : WEIR_LEDGER_CUT_SHORT;
}

static int count_all(weir_ledger *ledger, const struct runners *runners, uint64_t *tally,
                     weir_ledger_counts *counts)
{
    struct txn txn = TXN(ledger, ACCESS_READ);
    while (txn_next(&txn)) {
        txn_run(&txn, SQL_COUNT, NUMBER(runners->oldest));
        txn_run(&txn, SQL_RUNNING, NOTHING);
    }
    each_row (row, &txn.rows, SQL_COUNT) {
        tally[known_state(row[0].number)] += (uint64_t)row[1].number;
        if (runners->now > runners->oldest)
            counts->rate += (double)row[2].number * 1e6 / (double)(runners->now - runners->oldest);
        if (row[0].number != WEIR_LEDGER_PENDING &&
            MICROSECONDS(row[3].number) > counts->last_ended_ns)
            counts->last_ended_ns = MICROSECONDS(row[3].number);
    }
    each_row (row, &txn.rows, SQL_RUNNING)
        tally[runners_true_state(runners, row, NULL)]++;
    rows_free(&txn.rows);
    return txn.error;
}

/* Under load_lock. The index holds only the jobs that have not succeeded, so the rest of our list
 * has, provided that no row is missing and that each is still our job. The audit and the history
 * see to those two, in the same snapshot. */
static int count_own(weir_ledger *ledger, const struct runners *runners, uint64_t *tally,
                     weir_ledger_counts *counts)
{
    static const struct id_set none;
    struct txn txn = TXN(ledger, ACCESS_READ);
    while (txn_next(&txn)) {
        struct id_range range = {0, 0}, whole = {0, 0};
        while (id_set_range(&ledger->own, &none, range.last + 1, &range)) {
            txn_run(&txn, SQL_COUNT_RANGE, NUMBER(range.first), NUMBER(range.last));
            whole = (struct id_range){whole.first ? whole.first : range.first, range.last};
        }
        txn_run(&txn, SQL_RUNNING, NOTHING);
        txn_run(&txn, SQL_AUDIT, NUMBER(whole.first), NUMBER(whole.last));
    }
    each_row (row, &txn.rows, SQL_COUNT_RANGE)
        tally[known_state(row[0].number)] += (uint64_t)row[1].number;
    each_row (row, &txn.rows, SQL_RUNNING)
        tally[runners_true_state(runners, row, NULL)] += id_set_has(&ledger->own, row[0].number);
    tally[WEIR_LEDGER_SUCCEEDED] = ledger->own.count - tally[WEIR_LEDGER_PENDING] -
                                   tally[WEIR_LEDGER_RUNNING] - tally[WEIR_LEDGER_FAILED] -
                                   tally[WEIR_LEDGER_CUT_SHORT];
    int rc = txn.error;
    each_row (row, &txn.rows, SQL_AUDIT) {
        counts->last_ended_ns = MICROSECONDS(row[1].number);
        if (row[0].number != 0)
            rc = ledger_fail(ledger, -EBADMSG,
                             "this ledger is damaged: rows have been deleted from its tables");
    }
    rows_free(&txn.rows);
    return rc;
}

int weir_ledger_count(weir_ledger *ledger, weir_ledger_scope scope, weir_ledger_counts *out)
{
    if (!out || out->size < sizeof out->size || out->size > OPTS_MAX_SIZE || scope > WEIR_OWN_LIST)
        return -EINVAL;
    struct runners runners = {0};
    weir_ledger_counts counts = {.size = out->size};
    uint64_t tally[STATES] = {0};
    int rc = load_flush(ledger, true);
    if (rc == 0)
        rc = runners_read(ledger, &runners);
    if (rc == 0 && scope == WEIR_OWN_LIST) {
        pthread_mutex_lock(&ledger->load_lock);
        rc = count_own(ledger, &runners, tally, &counts);
        pthread_mutex_unlock(&ledger->load_lock);
    } else if (rc == 0) {
        rc = count_all(ledger, &runners, tally, &counts);
    }
    counts.runners = runners.alive;
    counts.pending = tally[WEIR_LEDGER_PENDING];
    counts.running = tally[WEIR_LEDGER_RUNNING];
    counts.succeeded = tally[WEIR_LEDGER_SUCCEEDED];
    counts.failed = tally[WEIR_LEDGER_FAILED];
    counts.cut_short = tally[WEIR_LEDGER_CUT_SHORT];
    runners_free(&runners);
    if (rc == 0)
        opts_write(out, &counts);
    return rc;
}
