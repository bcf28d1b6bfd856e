/* The keeper: stores results, claims more and renews the lease, all in one commit. */
#include "base/temp.h"
#include "ledger/work.h"

#define BATCH_WAIT WEIR_MS(5)    /* for more jobs to be added */
#define LOCKED_WAIT WEIR_MS(5)   /* for rows that another runner is claiming */
#define STALE_CLAIM WEIR_MS(250) /* a claim that has waited this long was made too early */
#define EXHAUSTED INT64_MAX

enum { MOST_AHEAD = 4096 };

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

struct keeper {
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
struct errand {
    struct list ended;
    bool renews;
    size_t source, limit; /* limit 0: no claim */
    struct id_range range;
    struct list claimed;
};

static bool is_wanted(const struct keeper *k, size_t source)
{
    const weir_work_opts *opts = &k->work->opts;
    return sources[source].state == WEIR_LEDGER_PENDING || opts->resume_failed ||
           (sources[source].state == WEIR_LEDGER_CUT_SHORT && opts->resume);
}

static void rewind_cursors(struct keeper *k, int64_t id)
{
    for (size_t i = 0; i < SOURCES; i++)
        if (is_wanted(k, i) && id < k->cursors[i])
            k->cursors[i] = id;
}

/* A pass under way is left to finish. Over a list with many gaps it can outlast a renewal. */
static void restart_finished_passes(struct keeper *k)
{
    for (size_t i = 0; i < SOURCES; i++)
        if (k->cursors[i] == EXHAUSTED && is_wanted(k, i))
            k->cursors[i] = 0;
}

/* ---- Talking to the database: without the lock ---- */

static void note_lease(struct keeper *k, weir_ns asked_at)
{
    const weir_ns lease = k->ledger->opts.lease_ns;
    k->renew_at = asked_at + (lease / 6 < WEIR_SEC(5) ? lease / 6 : WEIR_SEC(5));
    pthread_mutex_lock(&k->ledger->lock);
    k->work->safe_until = asked_at + lease / 3 * 2;
    pthread_mutex_unlock(&k->ledger->lock);
}

static void join(struct keeper *k)
{
    const struct presence *me = &k->ledger->presence;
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

static void send_errand(struct keeper *k, struct txn *txn, const struct errand *errand)
{
    const int64_t runner = k->ledger->presence.runner;
    if (errand->renews)
        txn_run(txn, SQL_RENEW, NUMBER(runner), NUMBER(k->ledger->opts.lease_ns / 1000));
    int64_t tag = 0;
    list_each (it, &errand->ended) {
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
    if (errand->limit == 0)
        return;
    if (txn->tries > 1) /* the last try may have been committed without our hearing of it */
        txn_run(txn, SQL_UNDO_CLAIM, NUMBER(k->token));
    const struct source *source = &sources[errand->source];
    txn_run(txn, SQL_CLAIM, NUMBER(source->state), NUMBER(source->suspect), NUMBER(k->since),
            NUMBER(errand->range.first), NUMBER(errand->range.last), NUMBER(errand->limit),
            NUMBER(runner), NUMBER(k->token));
    txn_run(txn, SQL_NEXT, NUMBER(source->state), NUMBER(source->suspect), NUMBER(k->since),
            NUMBER(errand->range.first));
}

static void mark_stored(const struct rows *rows, const struct errand *errand)
{
    const struct cell *row = rows_next(rows, SQL_FINISH, NULL);
    int64_t tag = 0;
    list_each (it, &errand->ended) {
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

static void take_claims(struct keeper *k, const struct rows *rows, struct errand *errand)
{
    each_row (row, rows, SQL_CLAIM) {
        struct claim *claim;
        const int rc = claim_new(&claim, k->work, row[0].number, k->token);
        if (rc == 0)
            insert_in_order(&errand->claimed, claim);
        else
            ledger_fail(k->ledger, rc, "cannot read the list of jobs back from %s: %s",
                        temp_directory(), strerror(-rc));
    }
    const struct cell *next = rows_next(rows, SQL_NEXT, NULL);
    k->cursors[errand->source] = next ? next[0].number : EXHAUSTED;
    if (errand->claimed.first) {
        k->checked = false;
        k->runs_suspect = sources[errand->source].suspect;
    } else if (next && next[0].number <= errand->range.last) {
        k->claim_at = clock_now() + LOCKED_WAIT;
    }
}

/* Returns whether there were any. */
static bool note_given_up(struct keeper *k, const struct errand *errand)
{
    const uint64_t before = k->given_up.count;
    list_each (it, &errand->ended) {
        const struct claim *c = claim_of(it);
        if (c->outcome == WEIR_LEDGER_CUT_SHORT && !c->abandoned &&
            !id_set_add(&k->given_up, c->id))
            ledger_fail(k->ledger, -ENOMEM, "out of memory");
    }
    return k->given_up.count > before;
}

/* Returns false if others have declared us dead. */
static bool run_errand(struct keeper *k, struct errand *errand)
{
    weir_ns asked_at = 0;
    struct txn txn = TXN(k->ledger, ACCESS_WRITE);
    k->token++;
    while (txn_next(&txn)) {
        asked_at = clock_now();
        errand->renews = asked_at >= k->renew_at;
        send_errand(k, &txn, errand);
    }
    const bool alive = txn.error || !errand->renews || rows_next(&txn.rows, SQL_RENEW, NULL);
    if (errand->renews && alive)
        note_lease(k, asked_at);
    mark_stored(&txn.rows, errand);
    if (errand->limit > 0)
        take_claims(k, &txn.rows, errand);
    rows_free(&txn.rows);
    return alive;
}

/* ---- Deciding what to do: under the lock ---- */

static bool must_wind_up(const struct keeper *k)
{
    return k->work->halted || k->ledger->stopped || k->ledger->error;
}

/* Moves the cursor on to our own next rows. */
static bool has_rows(struct keeper *k, size_t source, struct id_range *range)
{
    if (k->cursors[source] != EXHAUSTED &&
        !id_set_range(&k->ledger->own, &k->given_up, k->cursors[source], range))
        k->cursors[source] = EXHAUSTED;
    return k->cursors[source] != EXHAUSTED;
}

static void plan_claim(struct keeper *k, struct errand *errand)
{
    struct work *work = k->work;
    const size_t at_once = work->opts.at_once;
    k->runs_suspect &= work->active > 0;
    if (must_wind_up(k) || k->ledger->paused || k->runs_suspect ||
        work->active >= at_once + work->ahead / 2 ||
        work->unreported > 2 * (at_once + work->ahead) || !clock_passed(k->claim_at))
        return;
    while (errand->source < SOURCES && !has_rows(k, errand->source, &errand->range))
        errand->source++;
    if (errand->source == SOURCES)
        return;
    if (sources[errand->source].suspect) {
        errand->limit = work->active == 0;
        return;
    }
    const uint64_t fits = (uint64_t)(WORK_HORIZON / (work->typical + 1)) * at_once;
    const size_t most =
        4 * work->ahead + at_once < MOST_AHEAD ? 4 * work->ahead + at_once : MOST_AHEAD;
    work->ahead = fits < most ? (size_t)fits : most;
    errand->limit = at_once + work->ahead > work->active ? at_once + work->ahead - work->active : 0;
}

/* Jobs have become slow, so what we claimed ahead goes back for others to have. */
static weir_ns shed_stale_claims(struct work *work)
{
    if (work->active <= work->opts.at_once)
        return WEIR_FOREVER;
    if (!work->live.first) /* the caller does not wake us when it takes the fresh ones */
        return clock_now() + STALE_CLAIM;
    const struct claim *newest = claim_of(work->live.first->prev);
    if (newest->stage == CLAIM_WAITING && !clock_passed(newest->claimed_at + STALE_CLAIM))
        return newest->claimed_at + STALE_CLAIM;
    size_t kept = 0;
    list_each (it, &work->live)
        if (newest->stage == CLAIM_WAITING && ++kept > work->opts.at_once)
            claim_abandon(claim_of(it), false);
    if (kept > 0) {
        work->ahead = 0;
        work->typical = STALE_CLAIM;
    }
    return clock_now() + STALE_CLAIM;
}

static void do_errand(struct keeper *k, struct errand *errand)
{
    struct work *work = k->work;
    errand->ended = work->ended;
    work->ended.first = NULL;
    pthread_mutex_unlock(&k->ledger->lock);
    if (note_given_up(k, errand) && errand->limit > 0 &&
        sources[errand->source].state != WEIR_LEDGER_PENDING)
        errand->limit = 0; /* its range may hold them */
    const bool alive = run_errand(k, errand);
    pthread_mutex_lock(&k->ledger->lock);

    for (struct link *it; (it = list_pop(&errand->ended));) {
        if (claim_of(it)->outcome == WEIR_LEDGER_PENDING || claim_of(it)->abandoned)
            rewind_cursors(k, claim_of(it)->id); /* it can be claimed again */
        list_append(&work->stored, it);
    }
    for (struct link *it; (it = list_pop(&errand->claimed)); work->active++)
        list_append(&work->fresh, it);
    if (!alive) /* they may be running elsewhere by now */
        claims_abandon(work, true);
    pthread_cond_signal(&work->for_caller);

    if (errand->renews) {
        pthread_mutex_unlock(&k->ledger->lock);
        if (!alive)
            join(k);
        runners_sweep(k->ledger);
        restart_finished_passes(k);
        pthread_mutex_lock(&k->ledger->lock);
    }
}

static bool has_nothing_to_claim(struct keeper *k)
{
    for (size_t i = 0; i < SOURCES; i++)
        if (has_rows(k, i, &(struct id_range){0, 0}))
            return false;
    return !k->ledger->batch_since && (!k->work->opts.open_ended || k->ledger->list_ended);
}

/* Before leaving, look once more for jobs that were handed back or whose runner has died. */
static void check_again(struct keeper *k)
{
    pthread_mutex_unlock(&k->ledger->lock);
    const bool resumes = k->work->opts.resume || k->work->opts.resume_failed;
    k->checked = runners_sweep(k->ledger) <= 0 || !resumes;
    if (!k->checked)
        k->claim_at = clock_now() + 4 * LOCKED_WAIT;
    rewind_cursors(k, 0);
    pthread_mutex_lock(&k->ledger->lock);
}

static weir_ns sooner(weir_ns a, weir_ns b)
{
    return a < b ? a : b;
}

/* Does one thing, or waits. False when the work is over. */
static bool step(struct keeper *k)
{
    struct work *work = k->work;
    weir_ledger *ledger = k->ledger;
    if (must_wind_up(k)) /* after an error, no result could be stored */
        claims_abandon(work, ledger->error != 0);
    const bool idle = work->active == 0 && !work->ended.first;
    if (idle && must_wind_up(k))
        return false;

    if (ledger->batch_since && !must_wind_up(k) &&
        (ledger->list_ended || clock_passed(ledger->batch_since + BATCH_WAIT))) {
        const bool wait = ledger->list_ended;
        ledger->batch_since = clock_now();
        pthread_mutex_unlock(&ledger->lock);
        load_flush(ledger, wait);
        pthread_mutex_lock(&ledger->lock);
        return true;
    }
    if (ledger->lowest_new)
        rewind_cursors(k, ledger->lowest_new);
    ledger->lowest_new = 0;

    struct errand errand = {0};
    plan_claim(k, &errand);
    const weir_ns linger = work->ahead && work->active ? WORK_HORIZON : 0;
    weir_ns due = work->ended.first ? work->ended_since + linger : WEIR_FOREVER;
    if (!ledger->error)
        due = sooner(due, k->renew_at);
    if (errand.limit > 0 || clock_passed(due)) {
        do_errand(k, &errand);
    } else if (idle && work->unreported == 0 && has_nothing_to_claim(k) &&
               clock_passed(k->claim_at)) {
        if (k->checked)
            return false;
        check_again(k);
    } else {
        due = sooner(due, shed_stale_claims(work));
        if (ledger->batch_since && !must_wind_up(k))
            due = sooner(due, ledger->batch_since + BATCH_WAIT);
        ledger_wait(ledger, &ledger->changed,
                    k->claim_at > k->decided_at ? sooner(due, k->claim_at) : due);
    }
    return true;
}

void *keeper_main(void *arg)
{
    struct work *work = arg;
    weir_ledger *ledger = work->ledger;
    /* Tokens only have to differ from those that other runners and our earlier calls have used. */
    struct keeper k = {
        .work = work, .ledger = ledger, .token = ledger->presence.runner + clock_now()};
    join(&k);
    runners_sweep(ledger);
    for (size_t i = 0; i < SOURCES; i++)
        k.cursors[i] = is_wanted(&k, i) ? 0 : EXHAUSTED;

    pthread_mutex_lock(&ledger->lock);
    do
        k.decided_at = clock_now();
    while (step(&k));
    pthread_mutex_unlock(&ledger->lock);
    runners_dismiss(ledger, ledger->presence.runner, -1);
    buffer_free(&k.given_up.words);

    pthread_mutex_lock(&ledger->lock);
    work->finished = true;
    pthread_cond_signal(&work->for_caller);
    pthread_cond_signal(&work->for_guard);
    pthread_mutex_unlock(&ledger->lock);
    return NULL;
}
