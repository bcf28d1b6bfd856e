/* What the database thread says to the database. */
#include "base/temp.h"
#include "ledger/dbthread.h"

static void note_lease(struct dbthread *t, weir_ns asked_at)
{
    const weir_ns lease = t->ledger->opts.lease_ns;
    t->renew_at = asked_at + (lease / 15 < WEIR_SEC(5) ? lease / 15 : WEIR_SEC(5));
    pthread_mutex_lock(&t->ledger->lock);
    t->work->renewed_at = asked_at;
    pthread_mutex_unlock(&t->ledger->lock);
}

void commit_join(struct dbthread *t)
{
    const struct liveness *me = &t->ledger->liveness;
    weir_ns asked_at = 0;
    struct txn txn = TXN(t->ledger, ACCESS_WRITE);
    while (txn_next(&txn)) {
        asked_at = clock_now();
        txn_run(&txn, SQL_JOIN, NUMBER(me->runner), NUMBER(t->ledger->opts.lease_ns / 1000),
                BYTES(me->place, strlen(me->place)), BYTES(me->host, strlen(me->host)),
                NUMBER(getpid()));
    }
    each_row (row, &txn.rows, SQL_JOIN)
        t->since = t->since ? t->since : row[0].number;
    rows_free(&txn.rows);
    note_lease(t, asked_at);
}

void commit_reset(struct dbthread *t, struct id_range range)
{
    struct txn txn = TXN(t->ledger, ACCESS_WRITE);
    while (txn_next(&txn))
        txn_run(&txn, SQL_RESET, NUMBER(range.first), NUMBER(range.last), NUMBER(t->since));
    rows_free(&txn.rows);
}

static void send_commit(struct dbthread *t, struct txn *txn, const struct commit *commit)
{
    const int64_t runner = t->ledger->liveness.runner;
    int64_t tag = 0;
    list_each (it, &commit->ended)
        txn_settle(txn, (int64_t)claim_of(it)->public.id, claim_of(it)->token, tag++,
                   &claim_of(it)->outcome);
    if (commit->renews)
        txn_run(txn, SQL_RENEW, NUMBER(runner), NUMBER(t->ledger->opts.lease_ns / 1000));
    t->ledger->history.on_trial = t->trial.token;
    if (commit->limit == 0)
        return;
    if (txn->tries > 1) /* the last try may have been committed without our hearing of it */
        txn_run(txn, SQL_UNDO_CLAIM, NUMBER(t->token));
    const struct source *source = &sources[commit->source];
    t->ledger->history.on_trial = source->suspicion != SUSPICION_NONE ? t->token : 0;
    txn_run(txn, SQL_CLAIM, NUMBER(source->state), NUMBER(source->suspicion), NUMBER(t->since),
            NUMBER(commit->range.first), NUMBER(commit->range.last), NUMBER(commit->limit),
            NUMBER(runner), NUMBER(t->token));
    txn_run(txn, SQL_NEXT, NUMBER(source->state), NUMBER(source->suspicion), NUMBER(t->since),
            NUMBER(commit->range.first));
}

static void mark_stored(struct dbthread *t, const struct txn *txn, const struct commit *commit)
{
    const struct cell *row = rows_next(&txn->rows, SQL_FINISH, NULL);
    int64_t tag = 0;
    list_each (it, &commit->ended) {
        struct claim *claim = claim_of(it);
        if ((claim->stored = row && row[0].number == tag))
            row = rows_next(&txn->rows, SQL_FINISH, row);
        tag++;
        /* A result that we report as not stored must not turn up later. */
        if (!txn->error || claim->outcome.state != WEIR_LEDGER_PENDING)
            journal_remove(t->work->journal, claim->slot);
        buffer_free(&claim->output); /* the report may be a long time coming */
    }
}

/* RETURNING promises no order, but the rows come nearly sorted. */
static void insert_in_order(struct list *list, struct claim *claim)
{
    struct list later = {0};
    while (list->first && claim_of(list->first->prev)->public.id > claim->public.id) {
        struct link *last = list->first->prev;
        list_remove(list, last);
        list_prepend(&later, last);
    }
    list_append(list, &claim->link);
    while (later.first)
        list_append(list, list_pop(&later));
}

static void take_claims(struct dbthread *t, const struct rows *rows, struct commit *commit)
{
    each_row (row, rows, SQL_CLAIM) {
        struct claim *claim;
        const int rc = claim_new(&claim, t->work, row[0].number, row[1].number, t->token);
        if (rc == 0)
            insert_in_order(&commit->claimed, claim);
        else
            ledger_fail(t->ledger, rc, "cannot read the list of jobs back from %s: %s",
                        temp_directory(), strerror(-rc));
    }
    const struct cell *next = rows_next(rows, SQL_NEXT, NULL);
    t->cursors[commit->source] = next ? next[0].number : EXHAUSTED;
    if (commit->claimed.first) {
        t->checked = false;
        t->trial.suspicion = sources[commit->source].suspicion;
        t->trial.token = t->trial.suspicion != SUSPICION_NONE ? t->token : 0;
    } else if (next && next[0].number <= commit->range.last) {
        t->claim_at = clock_now() + LOCKED_WAIT;
    }
}

/* Returns whether there were any. */
static bool note_given_up(struct dbthread *t, const struct commit *commit)
{
    const uint64_t before = t->given_up.count;
    list_each (it, &commit->ended) {
        const struct claim *claim = claim_of(it);
        if (claim->outcome.state == WEIR_LEDGER_CUT_SHORT && !claim->abandoned &&
            !id_set_add(&t->given_up, (int64_t)claim->public.id))
            ledger_fail(t->ledger, -ENOMEM, "out of memory");
    }
    return t->given_up.count > before;
}

bool commit_run(struct dbthread *t, struct commit *commit)
{
    if (note_given_up(t, commit) && commit->limit > 0 &&
        sources[commit->source].state != WEIR_LEDGER_PENDING)
        commit->limit = 0; /* its range may hold them */
    weir_ns asked_at = 0;
    struct txn txn = TXN(t->ledger, ACCESS_WRITE);
    journal_set_pending(t->work->journal, ++t->token);
    while (txn_next(&txn)) {
        asked_at = clock_now();
        commit->renews = asked_at >= t->renew_at;
        send_commit(t, &txn, commit);
    }
    const bool is_alive = txn.error || !commit->renews || rows_next(&txn.rows, SQL_RENEW, NULL);
    if (commit->renews && is_alive)
        note_lease(t, asked_at);
    mark_stored(t, &txn, commit);
    if (commit->limit > 0)
        take_claims(t, &txn.rows, commit);
    if (!txn.error)
        journal_set_pending(t->work->journal, 0);
    rows_free(&txn.rows);
    return is_alive;
}
