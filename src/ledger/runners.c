/* Which runners are alive, and what becomes of a dead one's jobs. */
#include "ledger/ledger.h"

enum { ID, PLACE, EXPIRES, SINCE, NOW };

/* Here a lock tells, so a stopped runner keeps its claims. Elsewhere only the lease can. A dead
 * runner's children are waited for until its lease ends, but not for ever: one may be a daemon. */
static enum vitals judge(const weir_ledger *ledger, const struct rows *rows, const struct cell *row)
{
    const bool lease_is_over = row[EXPIRES].number < row[NOW].number;
    if (row[EXPIRES].number == 0 ||
        strcmp(rows_text(rows, row[PLACE]), ledger->liveness.place) != 0)
        return lease_is_over ? VITALS_DEAD : VITALS_ALIVE;
    const enum vitals vitals = liveness_of(&ledger->liveness, row[ID].number);
    return vitals == VITALS_CHILDREN_REMAIN && lease_is_over ? VITALS_DEAD : vitals;
}

int runners_read(weir_ledger *ledger, struct runners *runners)
{
    *runners = (struct runners){.oldest = INT64_MAX};
    struct txn txn = TXN(ledger, ACCESS_READ);
    while (txn_next(&txn))
        txn_run(&txn, SQL_RUNNERS, NOTHING);
    each_row (row, &txn.rows, SQL_RUNNERS) {
        const struct runner runner = {row[ID].number, row[EXPIRES].number,
                                      judge(ledger, &txn.rows, row)};
        if (runner.vitals != VITALS_ALIVE) {
            buffer_add(&runners->dead, &runner, sizeof runner);
            continue;
        }
        runners->alive++;
        runners->now = row[NOW].number;
        if (row[SINCE].number < runners->oldest)
            runners->oldest = row[SINCE].number;
    }
    rows_free(&txn.rows);
    return runners->dead.failed ? ledger_fail(ledger, -ENOMEM, "out of memory") : txn.error;
}

bool runners_is_dead(const struct runners *runners, int64_t id)
{
    for (size_t i = 0; i < buffer_count(&runners->dead, struct runner); i++)
        if (buffer_items(&runners->dead, struct runner)[i].id == id)
            return true;
    return false;
}

int runners_dismiss(weir_ledger *ledger, int64_t id, int64_t expires)
{
    struct txn txn = TXN(ledger, ACCESS_WRITE);
    while (txn_next(&txn)) {
        txn_run(&txn, SQL_DISMISS, NUMBER(id), NUMBER(expires));
        txn_run(&txn, SQL_CUT_SHORT, NUMBER(id));
    }
    return txn.error;
}

int runners_sweep(weir_ledger *ledger)
{
    struct runners runners;
    int rc = runners_read(ledger, &runners), lingering = 0;
    for (size_t i = 0; rc == 0 && i < buffer_count(&runners.dead, struct runner); i++) {
        const struct runner *runner = &buffer_items(&runners.dead, struct runner)[i];
        if (runner->vitals == VITALS_DEAD)
            rc = runners_dismiss(ledger, runner->id, runner->expires);
        else
            lingering++;
    }
    buffer_free(&runners.dead);
    return rc < 0 ? rc : lingering;
}
