/* weir_ledger_work: the caller's side, and the watchdog. */
#include "ledger/work.h"

#include "base/opts.h"

#include <signal.h>

static void *watchdog_main(void *arg)
{
    struct work *work = arg;
    weir_ledger *ledger = work->ledger;
    const weir_ns tick = ledger->opts.lease_ns / 30;
    pthread_mutex_lock(&ledger->lock);
    while (!work->finished) {
        const weir_ns now = clock_now(), safe_until = work_safe_until(work);
        const weir_ns due = safe_until > now && safe_until < now + tick ? safe_until : now + tick;
        ledger_wait(ledger, &work->for_watchdog, due);
        /* If we overslept, the whole process was stopped. Nobody on this machine takes its claims
         * for that, so the database thread gets a moment to find out whether anyone else has. */
        if (clock_passed(due + 2 * tick))
            ledger_wait(ledger, &work->for_watchdog, clock_now() + 2 * tick);
        if (clock_passed(work_safe_until(work)))
            claims_abandon(work, lease_is_over);
    }
    pthread_mutex_unlock(&ledger->lock);
    return NULL;
}

static int start_thread(pthread_t *thread, void *(*main)(void *), struct work *work)
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    const int rc = pthread_create(thread, NULL, main, work);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return rc == 0 ? 0 : ledger_fail(work->ledger, -rc, "cannot start a thread: %s", strerror(rc));
}

/* Under the lock, which it releases meanwhile. Returns what `start` did. */
static int start_claim(struct work *work, weir_claim_fn *start)
{
    struct claim *claim = claim_of(list_pop(&work->fresh));
    list_append(&work->live, &claim->link);
    int rc = 0;
    if (!claim->abandoned && !work->halted) {
        pthread_mutex_unlock(&work->ledger->lock);
        rc = start(&claim->public, work->opts.ctx);
        pthread_mutex_lock(&work->ledger->lock);
        if (rc >= 0 && !claim->job)
            rc = -EINVAL;
        work->halted |= rc < 0;
    }
    if (!claim->job)
        claim_end(claim);
    return rc;
}

/* Under the lock, which it releases meanwhile. */
static void report_claims(struct work *work)
{
    struct list stored = work->stored;
    work->stored.first = NULL;
    pthread_mutex_unlock(&work->ledger->lock);
    size_t count = 0;
    list_each (it, &stored) {
        struct claim *claim = claim_of(it);
        if (claim->job && work->opts.report)
            work->opts.report(&claim->public, claim->job, claim->stored, claim->ctx);
        claim_free(claim);
        count++;
    }
    pthread_mutex_lock(&work->ledger->lock);
    work->unreported -= count;
    pthread_cond_broadcast(&work->ledger->changed);
}

/* Returns the first failure of `start`, other than finding the pool or its group cancelled. */
static int serve(struct work *work, weir_claim_fn *start)
{
    int failure = 0;
    pthread_mutex_lock(&work->ledger->lock);
    while (!work->finished || work->stored.first) {
        if (work->fresh.first) {
            const int rc = start_claim(work, start);
            if (rc < 0 && rc != -ECANCELED && rc != -ESHUTDOWN && !failure)
                failure = rc;
        } else if (work->stored.first) {
            report_claims(work);
        } else {
            pthread_cond_wait(&work->for_caller, &work->ledger->lock);
        }
    }
    pthread_mutex_unlock(&work->ledger->lock);
    return failure;
}

static int run(struct work *work, weir_claim_fn *start)
{
    pthread_t dbthread, watchdog;
    clock_cond_init(&work->for_caller);
    clock_cond_init(&work->for_watchdog);
    int rc = start_thread(&dbthread, dbthread_main, work);
    if (rc == 0) {
        const bool guarded = work->ledger->store->driver->is_remote &&
                             start_thread(&watchdog, watchdog_main, work) == 0;
        rc = serve(work, start);
        pthread_join(dbthread, NULL);
        if (guarded)
            pthread_join(watchdog, NULL);
    }
    pthread_cond_destroy(&work->for_caller);
    pthread_cond_destroy(&work->for_watchdog);
    return rc;
}

static bool set_working(weir_ledger *ledger, bool working)
{
    pthread_mutex_lock(&ledger->lock);
    const bool changed = ledger->working != working;
    ledger->working = working;
    pthread_mutex_unlock(&ledger->lock);
    return changed;
}

int weir_ledger_work(weir_ledger *ledger, weir_pool *pool, weir_claim_fn *start,
                     const weir_work_opts *opts)
{
    struct work work = {.ledger = ledger, .pool = pool, .window = 1, .typical = WORK_HORIZON};
    weir_stats stats = WEIR_STATS_INIT;
    int rc = start ? ledger_check(ledger) : -EINVAL;
    if (rc < 0 || (rc = opts_read(&work.opts, opts)) < 0 ||
        (rc = weir_pool_stats(pool, &stats)) < 0)
        return rc;
    if (!all_zero(work.opts.reserved, sizeof work.opts.reserved))
        return -E2BIG;
    if (ledger->opts.read_only)
        return -EROFS;
    if (weir_worker_index(pool) >= 0)
        return -EDEADLK;
    if (!work.opts.at_once)
        work.opts.at_once = stats.workers;
    if (work.opts.at_once > INT32_MAX / 4)
        return -EINVAL;
    if (!set_working(ledger, true))
        return -EBUSY;
    work.longest_grace = ledger->opts.lease_ns / 15;
    work.is_supervised = getenv("SLURM_JOB_ID") || getenv("INVOCATION_ID");
    liveness_announce(&ledger->liveness);
    work.journal = journal_create(ledger->liveness.directory, ledger->liveness.runner,
                                  4 * (work.opts.at_once + MOST_AHEAD) + MOST_PARKED);
    rc = run(&work, start);
    /* If the ledger has failed, the journal has claims for a later runner to hand back. */
    journal_close(work.journal, ledger_check(ledger) == 0 || ledger_check(ledger) == STORE_LOST);
    set_working(ledger, false);

    weir_ledger_counts counts = WEIR_LEDGER_COUNTS_INIT;
    if (rc == 0)
        rc = weir_ledger_count(ledger, WEIR_OWN_LIST, &counts);
    return rc < 0 ? rc : (int)(counts.failed + counts.cut_short);
}
