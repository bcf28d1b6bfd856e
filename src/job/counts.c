/* Counting jobs, for max_jobs and the statistics.
 *
 * Each worker keeps its own balance of jobs accepted and ended, and hands it in when it reaches
 * DRIFT. So the shared count gives an upper bound, and only near max_jobs must workers be asked. */
#include "job/internal.h"

#include <errno.h>

enum { DRIFT = 64 };

/* Under counts.lock. */
static long collect(struct sched *sched)
{
    each_local (local, sched) {
        OS_ATOMIC(local->live);
        if (atomic_load(&local->live) != 0)
            sched->counts.live += atomic_exchange(&local->live, 0);
    }
    return sched->counts.live;
}

/* Under counts.lock. */
static bool has_room(struct sched *sched)
{
    const long drift = DRIFT * (long)pool_index_limit(sched->pool);
    return sched->counts.live + drift < sched->max_jobs || collect(sched) < sched->max_jobs;
}

/* Sequentially consistent, like a blocked producer's flag and count: one of us sees the other. */
static inline void add_to_balance(struct sched *sched, struct job_local *local, long change)
{
    OS_ATOMIC(local->live);
    const long balance = atomic_fetch_add(&local->live, change) + change;
    if (unlikely(change > 0 ? balance >= DRIFT : atomic_load(&sched->is_crowded))) {
        os_lock(&sched->counts.lock);
        sched->counts.live += atomic_exchange(&local->live, 0);
        pthread_cond_broadcast(&sched->counts.room);
        os_unlock(&sched->counts.lock);
    }
}

int counts_new_job(struct sched *sched, struct worker *self, weir_job **job)
{
    if (self) {
        struct job_local *local = worker_data(self)->local;
        if (!(*job = alloc_job(sched, &local->cache)))
            return -ENOMEM;
        add_to_balance(sched, local, 1);
        return 0;
    }
    os_lock(&sched->counts.lock);
    const int rc = !has_room(sched)                                  ? -EAGAIN
                   : (*job = alloc_job(sched, &sched->counts.cache)) ? 0
                                                                     : -ENOMEM;
    sched->counts.live += rc == 0;
    os_unlock(&sched->counts.lock);
    return rc;
}

static void add_to(struct tally *tally, weir_state state)
{
    OS_ATOMIC(*tally);
    store_relaxed(tally->ended[state], load_relaxed(tally->ended[state]) + 1);
}

void counts_note_end(struct sched *sched, struct worker *self, weir_state state)
{
    if (self) {
        add_to(&worker_data(self)->local->tally, state);
        add_to_balance(sched, worker_data(self)->local, -1);
        return;
    }
    os_lock(&sched->counts.lock);
    add_to(&sched->counts.tally, state);
    sched->counts.live--;
    pthread_cond_broadcast(&sched->counts.room);
    os_unlock(&sched->counts.lock);
}

void counts_await_room(struct sched *sched, const weir_group *group)
{
    struct counts *counts = &sched->counts;
    os_lock(&counts->lock);
    counts->producers++;
    atomic_store(&sched->is_crowded, true);
    while (!has_room(sched) && !pool_is_closed(sched->pool) &&
           !(group && load_relaxed(group->is_cancelled)))
        os_cond_wait(&counts->room, &counts->lock, WEIR_FOREVER);
    atomic_store(&sched->is_crowded, --counts->producers > 0);
    os_unlock(&counts->lock);
}

void counts_wake_producers(struct sched *sched)
{
    os_lock(&sched->counts.lock);
    pthread_cond_broadcast(&sched->counts.room);
    os_unlock(&sched->counts.lock);
}

static void add_up(const struct tally *tally, weir_stats *stats)
{
    OS_ATOMIC(*tally);
    stats->succeeded += load_relaxed(tally->ended[WEIR_SUCCEEDED]);
    stats->failed += load_relaxed(tally->ended[WEIR_FAILED]);
    stats->timed_out += load_relaxed(tally->ended[WEIR_TIMED_OUT]);
    stats->cancelled += load_relaxed(tally->ended[WEIR_CANCELLED]);
}

void counts_stats(struct sched *sched, weir_stats *stats)
{
    os_lock(&sched->counts.lock);
    const long live = collect(sched);
    os_unlock(&sched->counts.lock);
    stats->jobs = live > 0 ? (size_t)live : 0;
    add_up(&sched->counts.tally, stats);
    each_local (local, sched)
        add_up(&local->tally, stats);
}
