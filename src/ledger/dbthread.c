/* The database thread decides what to do next, under the lock, and releases it to run each commit.
 */
#include "ledger/dbthread.h"

#define BATCH_WAIT WEIR_MS(5)    /* for more jobs to be added */
#define STALE_CLAIM WEIR_MS(250) /* a claim that has waited this long was made too early */

enum { MOST_AHEAD = 4096 };

static bool is_wanted(const struct dbthread *k, size_t source)
{
    const weir_work_opts *opts = &k->work->opts;
    return sources[source].state == WEIR_LEDGER_PENDING || opts->resume_failed ||
           (sources[source].state == WEIR_LEDGER_CUT_SHORT && opts->resume);
}

static void rewind_cursors(struct dbthread *k, int64_t id)
{
    for (size_t i = 0; i < SOURCES; i++)
        if (is_wanted(k, i) && id < k->cursors[i])
            k->cursors[i] = id;
}

/* A pass under way is left to finish. Over a list with many gaps it can outlast a renewal. */
static void restart_finished_passes(struct dbthread *k)
{
    for (size_t i = 0; i < SOURCES; i++)
        if (k->cursors[i] == EXHAUSTED && is_wanted(k, i))
            k->cursors[i] = 0;
}

static bool must_wind_up(const struct dbthread *k)
{
    return k->work->halted || k->ledger->stopped || k->ledger->error;
}

/* Moves the cursor on to our own next rows. */
static bool has_rows(struct dbthread *k, size_t source, struct id_range *range)
{
    if (k->cursors[source] != EXHAUSTED &&
        !id_set_range(&k->ledger->own, &k->given_up, k->cursors[source], range))
        k->cursors[source] = EXHAUSTED;
    return k->cursors[source] != EXHAUSTED;
}

static void plan_claim(struct dbthread *k, struct commit *commit)
{
    struct work *work = k->work;
    const size_t at_once = work->opts.at_once;
    k->runs_suspect &= work->active > 0;
    if (must_wind_up(k) || k->ledger->paused || k->runs_suspect ||
        work->active >= at_once + work->ahead / 2 ||
        work->unreported > 2 * (at_once + work->ahead) || !clock_passed(k->claim_at))
        return;
    while (commit->source < SOURCES && !has_rows(k, commit->source, &commit->range))
        commit->source++;
    if (commit->source == SOURCES)
        return;
    if (sources[commit->source].suspect) {
        commit->limit = work->active == 0;
        return;
    }
    const uint64_t fits = (uint64_t)(WORK_HORIZON / (work->typical + 1)) * at_once;
    const size_t most =
        4 * work->ahead + at_once < MOST_AHEAD ? 4 * work->ahead + at_once : MOST_AHEAD;
    work->ahead = fits < most ? (size_t)fits : most;
    commit->limit = at_once + work->ahead > work->active ? at_once + work->ahead - work->active : 0;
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

static void do_commit(struct dbthread *k, struct commit *commit)
{
    struct work *work = k->work;
    commit->ended = work->ended;
    work->ended.first = NULL;
    pthread_mutex_unlock(&k->ledger->lock);
    if (commit_note_given_up(k, commit) && commit->limit > 0 &&
        sources[commit->source].state != WEIR_LEDGER_PENDING)
        commit->limit = 0; /* its range may hold them */
    const bool alive = commit_run(k, commit);
    pthread_mutex_lock(&k->ledger->lock);

    for (struct link *it; (it = list_pop(&commit->ended));) {
        if (claim_of(it)->outcome == WEIR_LEDGER_PENDING || claim_of(it)->abandoned)
            rewind_cursors(k, claim_of(it)->id); /* it can be claimed again */
        list_append(&work->stored, it);
    }
    for (struct link *it; (it = list_pop(&commit->claimed)); work->active++)
        list_append(&work->fresh, it);
    if (!alive) /* they may be running elsewhere by now */
        claims_abandon(work, true);
    pthread_cond_signal(&work->for_caller);

    if (commit->renews) {
        pthread_mutex_unlock(&k->ledger->lock);
        if (!alive)
            commit_join(k);
        runners_sweep(k->ledger);
        restart_finished_passes(k);
        pthread_mutex_lock(&k->ledger->lock);
    }
}

static bool has_nothing_to_claim(struct dbthread *k)
{
    for (size_t i = 0; i < SOURCES; i++)
        if (has_rows(k, i, &(struct id_range){0, 0}))
            return false;
    return !k->ledger->batch_since && (!k->work->opts.open_ended || k->ledger->list_ended);
}

/* Before leaving, look once more for jobs that were handed back or whose runner has died. */
static void check_again(struct dbthread *k)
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
static bool step(struct dbthread *k)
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

    struct commit commit = {0};
    plan_claim(k, &commit);
    const weir_ns linger = work->ahead && work->active ? WORK_HORIZON : 0;
    weir_ns due = work->ended.first ? work->ended_since + linger : WEIR_FOREVER;
    if (!ledger->error)
        due = sooner(due, k->renew_at);
    if (commit.limit > 0 || clock_passed(due)) {
        do_commit(k, &commit);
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

void *dbthread_main(void *arg)
{
    struct work *work = arg;
    weir_ledger *ledger = work->ledger;
    /* Tokens only have to differ from those that other runners and our earlier calls have used. */
    struct dbthread k = {
        .work = work, .ledger = ledger, .token = ledger->liveness.runner + clock_now()};
    commit_join(&k);
    runners_sweep(ledger);
    for (size_t i = 0; i < SOURCES; i++)
        k.cursors[i] = is_wanted(&k, i) ? 0 : EXHAUSTED;

    pthread_mutex_lock(&ledger->lock);
    do
        k.decided_at = clock_now();
    while (step(&k));
    pthread_mutex_unlock(&ledger->lock);
    runners_dismiss(ledger, ledger->liveness.runner, -1);
    buffer_free(&k.given_up.words);

    pthread_mutex_lock(&ledger->lock);
    work->finished = true;
    pthread_cond_signal(&work->for_caller);
    pthread_cond_signal(&work->for_watchdog);
    pthread_mutex_unlock(&ledger->lock);
    return NULL;
}
