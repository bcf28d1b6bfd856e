/* What the database thread says to the database. Results, claims and the lease share one commit. */
#include "base/temp.h"
#include "ledger/dbthread.h"

static void note_lease(struct dbthread *k, weir_ns asked_at)
{
    const weir_ns lease = k->ledger->opts.lease_ns;
    k->renew_at = asked_at + (lease / 6 < WEIR_SEC(5) ? lease / 6 : WEIR_SEC(5));
    pthread_mutex_lock(&k->ledger->lock);
    k->work->safe_until = asked_at + lease / 3 * 2;
    pthread_mutex_unlock(&k->ledger->lock);
}

void commit_join(struct dbthread *k)
{
    const struct liveness *me = &k->ledger->liveness;
    weir_ns asked_at = 0;
    struct txn txn = TXN(k->ledger, ACCESS_WRITE);
    while (txn_next(&txn)) {
        asked_at = clock_now();
        txn_run(&txn, SQL_JOIN, NUMBER(me->runner), NUMBER(k->ledger->opts.lease_ns / 1000),
                BYTES(me->place, strlen(me->place)), BYTES(me->host, strlen(me->host)),
                NUMBER(getpid()));
    }
    each_row (row, &txn.rows, SQL_JOIN)
        k->since = k->since ? k->since : row[0].number;
    rows_free(&txn.rows);
    note_lease(k, asked_at);
}

static void send_commit(struct dbthread *k, struct txn *txn, const struct commit *commit)
{
    const int64_t runner = k->ledger->liveness.runner;
    if (commit->renews)
        txn_run(txn, SQL_RENEW, NUMBER(runner), NUMBER(k->ledger->opts.lease_ns / 1000));
    int64_t tag = 0;
    list_each (it, &commit->ended) {
        const struct claim *c = claim_of(it);
        if (c->outcome == WEIR_LEDGER_PENDING)
            txn_run(txn, SQL_HAND_BACK, NUMBER(c->id), NUMBER(c->token));
        else
            txn_run(txn, SQL_FINISH, NUMBER(c->id), NUMBER(c->token), NUMBER(tag),
                    NUMBER(c->outcome), NUMBER(c->wall / 1000), NUMBER(c->code), NUMBER(c->signal),
                    BYTES(c->cause, strlen(c->cause)), BYTES(c->output.data, c->output.len),
                    NUMBER(c->dropped));
        tag++;
    }
    if (commit->limit == 0)
        return;
    if (txn->tries > 1) /* the last try may have been committed without our hearing of it */
        txn_run(txn, SQL_UNDO_CLAIM, NUMBER(k->token));
    const struct source *source = &sources[commit->source];
    txn_run(txn, SQL_CLAIM, NUMBER(source->state), NUMBER(source->suspect), NUMBER(k->since),
            NUMBER(commit->range.first), NUMBER(commit->range.last), NUMBER(commit->limit),
            NUMBER(runner), NUMBER(k->token));
    txn_run(txn, SQL_NEXT, NUMBER(source->state), NUMBER(source->suspect), NUMBER(k->since),
            NUMBER(commit->range.first));
}

static void mark_stored(const struct rows *rows, const struct commit *commit)
{
    const struct cell *row = rows_next(rows, SQL_FINISH, NULL);
    int64_t tag = 0;
    list_each (it, &commit->ended) {
        claim_of(it)->stored = row && row[0].number == tag;
        if (claim_of(it)->stored)
            row = rows_next(rows, SQL_FINISH, row);
        tag++;
    }
}

/* RETURNING promises no order, but the rows come nearly sorted. */
static void insert_in_order(struct list *list, struct claim *claim)
{
    struct list later = {0};
    while (list->first && claim_of(list->first->prev)->id > claim->id) {
        struct link *last = list->first->prev;
        list_remove(list, last);
        list_prepend(&later, last);
    }
    list_append(list, &claim->link);
    while (later.first)
        list_append(list, list_pop(&later));
}

static void take_claims(struct dbthread *k, const struct rows *rows, struct commit *commit)
{
    each_row (row, rows, SQL_CLAIM) {
        struct claim *claim;
        const int rc = claim_new(&claim, k->work, row[0].number, k->token);
        if (rc == 0)
            insert_in_order(&commit->claimed, claim);
        else
            ledger_fail(k->ledger, rc, "cannot read the list of jobs back from %s: %s",
                        temp_directory(), strerror(-rc));
    }
    const struct cell *next = rows_next(rows, SQL_NEXT, NULL);
    k->cursors[commit->source] = next ? next[0].number : EXHAUSTED;
    if (commit->claimed.first) {
        k->checked = false;
        k->runs_suspect = sources[commit->source].suspect;
    } else if (next && next[0].number <= commit->range.last) {
        k->claim_at = clock_now() + LOCKED_WAIT;
    }
}

/* Returns whether there were any. */
bool commit_note_given_up(struct dbthread *k, const struct commit *commit)
{
    const uint64_t before = k->given_up.count;
    list_each (it, &commit->ended) {
        const struct claim *c = claim_of(it);
        if (c->outcome == WEIR_LEDGER_CUT_SHORT && !c->abandoned &&
            !id_set_add(&k->given_up, c->id))
            ledger_fail(k->ledger, -ENOMEM, "out of memory");
    }
    return k->given_up.count > before;
}

bool commit_run(struct dbthread *k, struct commit *commit)
{
    weir_ns asked_at = 0;
    struct txn txn = TXN(k->ledger, ACCESS_WRITE);
    k->token++;
    while (txn_next(&txn)) {
        asked_at = clock_now();
        commit->renews = asked_at >= k->renew_at;
        send_commit(k, &txn, commit);
    }
    const bool alive = txn.error || !commit->renews || rows_next(&txn.rows, SQL_RENEW, NULL);
    if (commit->renews && alive)
        note_lease(k, asked_at);
    mark_stored(&txn.rows, commit);
    if (commit->limit > 0)
        take_claims(k, &txn.rows, commit);
    rows_free(&txn.rows);
    return alive;
}
