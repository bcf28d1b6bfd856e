/* The scheduler as a whole: create, close, cancel, pause, destroy. */
#include "job/parts.h"

#include <errno.h>

int sched_create(struct sched **out, struct pool *pool, size_t max_jobs)
{
    struct sched *sched = os_new_aligned(struct sched, sizeof *sched);
    if (!sched) {
        pool_free(pool);
        return -ENOMEM;
    }
    OS_ATOMIC(sched->cancelled);
    OS_ATOMIC(sched->stop_signal);
    OS_ATOMIC(sched->crowded);
    OS_ATOMIC(sched->spin_pays);
    OS_ATOMIC(sched->timers.bell);
    OS_ATOMIC(sched->refs);
    OS_ATOMIC(sched->shared_records);
    OS_ATOMIC(sched->shared_count);
    sched->pool = pool;
    sched->max_jobs = max_jobs < LONG_MAX ? max_jobs : LONG_MAX;
    store_relaxed(sched->refs, 1);
    store_relaxed(sched->spin_pays, true);
    pthread_mutex_init(&sched->lock, NULL);
    *out = sched;
    return 0;
}

static void release_paused(struct sched *sched)
{
    list_each (it, &sched->paused) {
        job_unpark(job_of(it));
        job_post(job_of(it));
    }
}

/* Under the lock, so that a job is either refused or holds the pool before it can be drained. */
static void close_locked(struct sched *sched)
{
    pool_close(sched->pool);
    release_paused(sched);
    waiters_wake(&sched->producers, NULL);
}

void sched_close(struct sched *sched)
{
    os_lock(&sched->lock);
    close_locked(sched);
    sched_unlock(sched);
}

/* Queued and running jobs see the flag for themselves. */
void sched_cancel(struct sched *sched)
{
    os_lock(&sched->lock);
    store_relaxed(sched->cancelled, true);
    if (!sched->swept) {
        sched->swept = true;
        close_locked(sched);
        list_each (it, &sched->groups)
            group_cancel(container_of(it, weir_group, link), false);
        list_each (it, &sched->loose)
            job_cancel_locked(member_of(it));
    }
    sched_unlock(sched);
}

/* The flags stop new work at once. A job that no worker will come to by itself is waiting for the
 * timer thread or the reaper, and whichever of them wakes first does the rest. */
void sched_interrupt(struct sched *sched, int sig)
{
    int none = 0;
    atomic_compare_exchange_strong(&sched->stop_signal, &none, sig);
    atomic_store(&sched->pool->closed, true);
    atomic_store(&sched->cancelled, true);
    os_bell_ring(&sched->timers.bell);
}

void sched_heed_interrupt(struct sched *sched)
{
    if (atomic_load(&sched->cancelled))
        sched_cancel(sched);
}

int sched_set_paused(struct sched *sched, bool paused)
{
    int rc = 0;
    os_lock(&sched->lock);
    if (paused) /* the timer thread is then the only one that an interrupt can wake */
        rc = load_relaxed(sched->pool->closed) ? -ESHUTDOWN : timer_start(sched);
    if (rc == 0)
        pool_set_paused(sched->pool, paused);
    if (!paused)
        release_paused(sched);
    sched_unlock(sched);
    return rc;
}

void sched_set_limit(struct sched *sched, struct gate *gate, size_t limit)
{
    os_lock(&sched->lock);
    if (gate->limit == 0)
        gate->limit = gate->ceiling = limit;
    os_unlock(&sched->lock);
}

void sched_freeze(struct sched *sched, struct gate *gate, bool frozen)
{
    os_lock(&sched->lock);
    if (frozen && !gate->frozen_since) {
        gate->frozen_since = clock_now();
    } else if (!frozen && gate->frozen_since) {
        gate->frozen_for += clock_now() - gate->frozen_since;
        gate->frozen_since = 0;
        gate_admit(gate);
    }
    sched_unlock(sched);
}

void sched_destroy(struct sched *sched)
{
    timer_stop(sched);
    record_retire_caches(sched);
    sched_unref(sched, 1);
}
