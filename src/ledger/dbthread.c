/* The database thread tries a few steps in turn, and sleeps if none has anything to do. A step
 * decides under the lock, and releases it to talk to the database. One that must wait says until
 * when. */
#include "ledger/dbthread.h"

#define BATCH_WAIT WEIR_MS(5) /* for more jobs to be added */

static void wake_by(struct dbthread *t, weir_ns time)
{
    t->wake_at = time < t->wake_at ? time : t->wake_at;
}

/* Whether the time has come. If not, the thread will wake for it. */
static bool is_time(struct dbthread *t, weir_ns time)
{
    const bool has_passed = clock_passed(time);
    if (!has_passed)
        wake_by(t, time);
    return has_passed;
}

static bool must_wind_up(const struct dbthread *t)
{
    return t->work->halted || t->ledger->stopped || t->ledger->error;
}

static bool is_idle(const struct dbthread *t)
{
    return t->work->active == 0 && !t->work->ended.first && !t->work->held.first;
}

/* ---- Where to claim ---- */

static bool is_wanted(const struct dbthread *t, size_t source)
{
    const weir_work_opts *opts = &t->work->opts;
    return sources[source].state == WEIR_LEDGER_PENDING || opts->resume_failed ||
           (sources[source].state == WEIR_LEDGER_CUT_SHORT && (opts->resume || opts->rerun));
}

static void rewind_cursors(struct dbthread *t, int64_t id)
{
    for (size_t i = 0; i < SOURCES; i++)
        if (is_wanted(t, i) && id < t->cursors[i])
            t->cursors[i] = id;
}

/* A pass under way is left to finish. Over a list with many gaps it can outlast a renewal. */
static void restart_finished_passes(struct dbthread *t)
{
    for (size_t i = 0; i < SOURCES; i++)
        if (t->cursors[i] == EXHAUSTED && is_wanted(t, i))
            t->cursors[i] = 0;
}

/* Moves the cursor on to our own next rows. */
static bool has_rows(struct dbthread *t, int64_t *cursor, struct id_range *range)
{
    if (*cursor != EXHAUSTED && !id_set_range(&t->ledger->own, &t->given_up, *cursor, range))
        *cursor = EXHAUSTED;
    return *cursor != EXHAUSTED;
}

/* Whether a suspect is still to be left by itself. */
static bool is_in_trial(struct dbthread *t)
{
    const struct work *work = t->work;
    const struct claim *newest = claim_of(work->live.first ? work->live.first->prev : NULL);
    if (!t->trial.token)
        return false;
    if (work->fresh.first) { /* the caller does not wake us when it takes the fresh ones */
        wake_by(t, clock_now() + HEAD_START);
        return true;
    }
    if (newest && newest->token == t->trial.token &&
        (t->trial.suspicion == SUSPICION_FULL ||
         !is_time(t, (newest->stage == CLAIM_STARTED ? newest->started_at : clock_now()) +
                         HEAD_START)))
        return true;
    if (work->active != 1 || !newest ||
        newest->token != t->trial.token) /* alone, it is still to blame */
        t->trial.token = 0;
    return false;
}

static void plan_claim(struct dbthread *t, struct commit *commit)
{
    struct work *work = t->work;
    if (is_in_trial(t) || must_wind_up(t) || t->ledger->paused || !pace_wanted(work) ||
        !is_time(t, t->claim_at))
        return;
    while (commit->source < SOURCES && !has_rows(t, &t->cursors[commit->source], &commit->range))
        commit->source++;
    if (commit->source == SOURCES)
        return;
    if (sources[commit->source].suspicion == SUSPICION_NONE) {
        pace_look_ahead(work);
        commit->limit = pace_wanted(work);
    } else if (sources[commit->source].suspicion == SUSPICION_FULL ||
               work->demands[DEMAND_WAITING] > 0) {
        commit->limit = work->active == 0;
        wake_by(t, clock_now() + HEAD_START);
    } else {
        commit->limit = 1;
    }
}

/* ---- The steps. Each returns whether it has done something. ---- */

static bool store_additions(struct dbthread *t)
{
    weir_ledger *ledger = t->ledger;
    if (!ledger->batch_since || must_wind_up(t) ||
        !(ledger->list_ended || is_time(t, ledger->batch_since + BATCH_WAIT)))
        return false;
    const bool wait = ledger->list_ended && !clock_passed(t->renew_at);
    ledger->batch_since = clock_now();
    pthread_mutex_unlock(&ledger->lock);
    load_flush(ledger, wait);
    pthread_mutex_lock(&ledger->lock);
    return !clock_passed(t->renew_at); /* a long load must not keep us from renewing */
}

static void notice_additions(struct dbthread *t)
{
    const int64_t lowest = t->ledger->lowest_new;
    if (lowest)
        rewind_cursors(t, lowest);
    if (lowest && t->work->opts.rerun && lowest < t->reset_cursor)
        t->reset_cursor = lowest;
    t->ledger->lowest_new = 0;
}

static bool reset_for_rerun(struct dbthread *t)
{
    struct id_range range;
    if (must_wind_up(t) || clock_passed(t->renew_at) || !has_rows(t, &t->reset_cursor, &range))
        return false;
    t->reset_cursor = range.last + 1;
    pthread_mutex_unlock(&t->ledger->lock);
    commit_reset(t, range);
    pthread_mutex_lock(&t->ledger->lock);
    rewind_cursors(t, range.first);
    return true;
}

static void take_ended(struct dbthread *t, struct commit *commit)
{
    commit->ended = t->work->ended;
    t->work->ended.first = NULL;
    list_each (it, &commit->ended) {
        struct claim *claim = claim_of(it);
        if (t->ledger->interrupted && claim->may_be_interrupted) {
            claim->outcome.state = WEIR_LEDGER_CUT_SHORT;
            claim->outcome.cause = "cancelled";
        }
        claim->public.state = claim->outcome.state;
    }
}

static void pass_on(struct dbthread *t, struct commit *commit)
{
    struct work *work = t->work;

    for (struct link *it; (it = list_pop(&commit->ended));) {
        const struct claim *claim = claim_of(it);
        if (claim->outcome.state == WEIR_LEDGER_PENDING || claim->abandoned)
            rewind_cursors(t, (int64_t)claim->public.id); /* it can be claimed again */
        work->unstored_bytes -= claim->outcome.output_len;
        list_append(&work->stored, it);
    }
    const bool has_claimed = commit->claimed.first != NULL;
    for (struct link *it; (it = list_pop(&commit->claimed));)
        claim_enlist(claim_of(it));
    if (has_claimed &&
        work->has_revoked) /* these would overtake the ones that are on their way back */
        claims_revoke(work, 0);
    pthread_cond_signal(&work->for_caller);
}

/* Results, claims and the lease share one commit. */
static bool commit_if_due(struct dbthread *t)
{
    struct work *work = t->work;
    struct commit commit = {0};
    plan_claim(t, &commit);
    const bool lingers =
        work->ahead && work->active && work->unstored_bytes <= MOST_UNSTORED_BYTES / 2;
    if (commit.limit == 0 &&
        !(work->ended.first && is_time(t, work->ended_since + (lingers ? WORK_HORIZON : 0))) &&
        (t->ledger->error || !is_time(t, t->renew_at)))
        return false;
    if (work->has_revoked) /* until they are pending again, a claim would pass them by */
        commit.limit = 0;
    work->has_revoked = work->demands[DEMAND_REVOKED] > 0;

    take_ended(t, &commit);
    pthread_mutex_unlock(&t->ledger->lock);
    const bool is_alive = commit_run(t, &commit);
    pthread_mutex_lock(&t->ledger->lock);
    pass_on(t, &commit);
    if (!is_alive) /* they may be running elsewhere by now */
        claims_abandon(work, lease_is_over);

    if (commit.renews) {
        pthread_mutex_unlock(&t->ledger->lock);
        if (!is_alive)
            commit_join(t);
        runners_sweep(t->ledger);
        restart_finished_passes(t);
        /* Where commits are slow, the next renewal is due already, and nothing else would be done.
         */
        if (clock_passed(t->renew_at))
            t->renew_at = clock_now() + t->ledger->opts.lease_ns / 100;
        pthread_mutex_lock(&t->ledger->lock);
    }
    return true;
}

static bool has_nothing_left(struct dbthread *t)
{
    for (size_t i = 0; i < SOURCES; i++)
        if (has_rows(t, &t->cursors[i], &(struct id_range){0, 0}))
            return false;
    return is_idle(t) && t->work->unreported == 0 && !t->ledger->batch_since &&
           (!t->work->opts.open_ended || t->ledger->list_ended) && is_time(t, t->claim_at);
}

/* Before leaving, look once more for jobs that were handed back or whose runner has died. */
static bool look_once_more(struct dbthread *t)
{
    if (t->checked || !has_nothing_left(t))
        return false;
    const weir_work_opts *opts = &t->work->opts;
    pthread_mutex_unlock(&t->ledger->lock);
    t->checked =
        runners_sweep(t->ledger) <= 0 || !(opts->resume || opts->resume_failed || opts->rerun);
    if (!t->checked)
        t->claim_at = clock_now() + 4 * LOCKED_WAIT;
    rewind_cursors(t, 0);
    pthread_mutex_lock(&t->ledger->lock);
    return true;
}

static void serve(struct dbthread *t)
{
    struct work *work = t->work;
    for (;;) {
        t->wake_at = claims_release_held(work);
        if (t->ledger->error) /* no result could be stored */
            claims_abandon(work, "");
        else if (must_wind_up(t))
            claims_revoke(work, 0);
        if (must_wind_up(t) && is_idle(t))
            return;
        if (store_additions(t))
            continue;
        notice_additions(t);
        if (reset_for_rerun(t) || commit_if_due(t) || look_once_more(t))
            continue;
        if (t->checked && has_nothing_left(t))
            return;
        wake_by(t, pace_shed(work));
        ledger_wait(t->ledger, &t->ledger->changed, t->wake_at);
    }
}

void *dbthread_main(void *arg)
{
    struct work *work = arg;
    weir_ledger *ledger = work->ledger;
    /* Tokens only have to differ from those that other runners and our earlier calls have used. */
    struct dbthread t = {.work = work,
                         .ledger = ledger,
                         .token = ledger->liveness.runner + clock_now(),
                         .reset_cursor = work->opts.rerun ? 0 : EXHAUSTED};
    runners_sweep(ledger); /* first, so that what it fails has failed before we came */
    commit_join(&t);
    for (size_t i = 0; i < SOURCES; i++)
        t.cursors[i] = is_wanted(&t, i) ? 0 : EXHAUSTED;

    pthread_mutex_lock(&ledger->lock);
    serve(&t);
    pthread_mutex_unlock(&ledger->lock);
    runners_dismiss(
        ledger,
        &(struct runner){.id = ledger->liveness.runner, .expires = -1, .vitals = VITALS_DEAD});
    buffer_free(&t.given_up.words);

    pthread_mutex_lock(&ledger->lock);
    work->finished = true;
    pthread_cond_signal(&work->for_caller);
    pthread_cond_signal(&work->for_watchdog);
    pthread_mutex_unlock(&ledger->lock);
    return NULL;
}
