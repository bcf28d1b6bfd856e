/* Which runners are alive, and what becomes of a dead one's jobs. */
#include "ledger/ledger.h"

enum { ID, PLACE, EXPIRES, SINCE, NOW };

/* Here a lock tells, so a stopped runner keeps its claims. Elsewhere only the lease can. A dead
 * runner's children are waited for until its lease ends, but not for ever: one may be a daemon. */
static struct runner judge(const weir_ledger *ledger, const struct rows *rows,
                           const struct cell *row)
{
    const bool lease_is_over = row[EXPIRES].number < row[NOW].number;
    struct runner runner = {.id = row[ID].number, .expires = row[EXPIRES].number};
    const bool is_here = liveness_of(&ledger->liveness, runner.id, rows_text(rows, row[PLACE]),
                                     &runner.vitals, &runner.directory);
    /* Only the dead leave a journal that will change no more. */
    runner.directory = is_here && runner.vitals != VITALS_ALIVE ? runner.directory : NULL;
    if (!is_here || runner.expires == 0 ||
        (runner.vitals == VITALS_CHILDREN_REMAIN && lease_is_over))
        runner.vitals = lease_is_over ? VITALS_DEAD : VITALS_ALIVE;
    return runner;
}

int runners_read(weir_ledger *ledger, struct runners *runners)
{
    *runners = (struct runners){.oldest = INT64_MAX};
    struct txn txn = TXN(ledger, ACCESS_READ);
    while (txn_next(&txn))
        txn_run(&txn, SQL_RUNNERS, NOTHING);
    each_row (row, &txn.rows, SQL_RUNNERS) {
        const struct runner runner = judge(ledger, &txn.rows, row);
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
    array_each (struct runner, runner, &runners->dead)
        if (runner->directory)
            journal_read(runner->directory, runner->id, &runner->journal);
    return runners->dead.failed ? ledger_fail(ledger, -ENOMEM, "out of memory") : txn.error;
}

void runners_free(struct runners *runners)
{
    array_each (struct runner, runner, &runners->dead)
        journal_copy_free(&runner->journal);
    buffer_free(&runners->dead);
}

weir_ledger_state runners_true_state(const struct runners *runners, const struct cell *job,
                                     const struct outcome **outcome)
{
    enum { JOB_ID, STATE, RUNNER, TOKEN, PRIOR };
    int64_t state = job[STATE].number;
    each_dead_runner (runner, runners) {
        if (job[STATE].number != WEIR_LEDGER_RUNNING || runner->id != job[RUNNER].number)
            continue;
        const struct outcome *found =
            journal_find(&runner->journal, job[JOB_ID].number, job[TOKEN].number);
        state = !found                                ? WEIR_LEDGER_CUT_SHORT
                : found->state == WEIR_LEDGER_PENDING ? job[PRIOR].number
                                                      : found->state;
        if (outcome)
            *outcome = found;
    }
    return state >= 0 && state < WEIR_LEDGER_CUT_SHORT ? (weir_ledger_state)state
                                                       : WEIR_LEDGER_CUT_SHORT;
}

/* Each statement checks a token, so it does no harm for several runners to do this at once. */
int runners_dismiss(weir_ledger *ledger, const struct runner *runner)
{
    const bool is_dead = runner->vitals == VITALS_DEAD;
    struct txn txn = TXN(ledger, ACCESS_WRITE);
    while (txn_next(&txn)) {
        array_each (const struct journal_entry, entry, &runner->journal.entries)
            txn_settle(&txn, entry->id, entry->token, 0, &entry->outcome);
        if (runner->journal.pending_token)
            txn_run(&txn, SQL_UNDO_CLAIM, NUMBER(runner->journal.pending_token));
        if (is_dead) {
            txn_run(&txn, SQL_DISMISS, NUMBER(runner->id), NUMBER(runner->expires));
            txn_run(&txn, SQL_CUT_SHORT, NUMBER(runner->id));
        }
    }
    rows_free(&txn.rows);
    if (!txn.error && runner->directory)
        journal_delete(runner->directory, runner->id);
    return txn.error;
}

int runners_sweep(weir_ledger *ledger)
{
    struct runners runners;
    int rc = runners_read(ledger, &runners), lingering = 0;
    each_dead_runner (runner, &runners) {
        /* What is in its journal has nothing to do with the children that remain. */
        if (rc == 0 && (runner->vitals == VITALS_DEAD || runner->journal.entries.len > 0 ||
                        runner->journal.pending_token))
            rc = runners_dismiss(ledger, runner);
        lingering += runner->vitals != VITALS_DEAD;
    }
    runners_free(&runners);
    return rc < 0 ? rc : lingering;
}
