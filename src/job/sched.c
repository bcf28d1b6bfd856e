/* The scheduler as a whole: create, close, cancel, pause, destroy. */
#include "job/internal.h"

#include <errno.h>

static weir_ns tick(struct timers *timers)
{
    struct sched *sched = container_of(timers, struct sched, timers);
    sched_heed_interrupt(sched);
    os_lock(&sched->lock);
    const weir_ns next = timers_fire(timers);
    sched_unlock(sched);
    return next;
}

int sched_create(struct sched **out, const weir_pool_opts *opts, const struct os_affinity *affinity)
{
    struct sched *sched = os_new_aligned(struct sched, sizeof *sched);
    if (!sched)
        return -ENOMEM;
    const int rc =
        pool_create(&sched->pool, &(struct pool_setup){*opts, *affinity, sizeof(struct job_local),
                                                       job_run_ready});
    if (rc < 0) {
        free(sched);
        return rc;
    }
    OS_ATOMIC(sched->is_cancelled);
    OS_ATOMIC(sched->is_crowded);
    OS_ATOMIC(sched->spin_pays);
    OS_ATOMIC(sched->timers.bell);
    OS_ATOMIC(sched->refs);
    OS_ATOMIC(sched->shared_jobs);
    OS_ATOMIC(sched->shared_count);
    sched->fork_generation = os_fork_generation;
    sched->max_jobs = opts->max_jobs < LONG_MAX ? (long)opts->max_jobs : LONG_MAX;
    sched->timers.tick = tick;
    sched->timers.name = pool_setup(sched->pool)->opts.name;
    store_relaxed(sched->refs, 1);
    store_relaxed(sched->spin_pays, true);
    os_lock_init(&sched->lock, RANK_SCHED);
    os_lock_init(&sched->counts.lock, RANK_COUNTS);
    clock_cond_init(&sched->counts.room);
    *out = sched;
    return 0;
}

struct pool *sched_pool(const struct sched *sched)
{
    return sched->pool;
}

static void release_paused(struct sched *sched)
{
    list_each (it, &sched->paused)
        job_nudge(job_at(it));
}

static void close_locked(struct sched *sched)
{
    pool_close(sched->pool, &sched->wakeups);
    release_paused(sched);
    counts_wake_producers(sched);
}

void sched_close(struct sched *sched)
{
    os_lock(&sched->lock);
    close_locked(sched);
    sched_unlock(sched);
}

/* Plain jobs without a group see the flag for themselves. */
void sched_cancel(struct sched *sched)
{
    os_lock(&sched->lock);
    store_relaxed(sched->is_cancelled, true);
    if (!sched->is_swept) {
        sched->is_swept = true;
        close_locked(sched);
        list_each (it, &sched->groups)
            group_cancel(container_of(it, weir_group, link), false);
        list_each (it, &sched->ungrouped)
            job_cancel(member_at(it));
    }
    sched_unlock(sched);
}

/* The flags stop new work at once. A job that no worker will come to by itself is waiting for the
 * timer thread or the reaper, and whichever of them wakes first does the rest. */
void sched_interrupt(struct sched *sched)
{
    pool_close_quietly(sched->pool);
    atomic_store(&sched->is_cancelled, true);
    os_bell_ring(&sched->timers.bell);
}

void sched_heed_interrupt(struct sched *sched)
{
    if (atomic_load(&sched->is_cancelled))
        sched_cancel(sched);
}

int sched_set_paused(struct sched *sched, bool paused)
{
    int rc = 0;
    os_lock(&sched->lock);
    if (paused) /* the timer thread is then the only one that an interrupt can wake */
        rc = pool_is_closed(sched->pool) ? -ESHUTDOWN : timers_start(&sched->timers);
    if (rc == 0)
        pool_set_paused(sched->pool, paused, &sched->wakeups);
    if (!paused)
        release_paused(sched);
    sched_unlock(sched);
    return rc;
}

void sched_set_slots(struct sched *sched, size_t slots)
{
    os_lock(&sched->lock);
    sched->slots.capacity = slots;
    os_unlock(&sched->lock);
}

void sched_stats(struct sched *sched, weir_stats *stats)
{
    os_lock(&sched->lock);
    stats->waiting = sched->waiting;
    os_unlock(&sched->lock);
    counts_stats(sched, stats);
}

/* The thread that ended the last job may still be on its way out of the lock. */
void sched_destroy(struct sched *sched)
{
    os_lock(&sched->lock);
    os_unlock(&sched->lock);
    timers_stop(&sched->timers);
    alloc_retire_caches(sched);
    sched_unref(sched, 1);
}
