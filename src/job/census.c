/* Counting jobs, for max_jobs and the statistics.
 *
 * Each seat keeps its own balance of jobs started and ended, and hands it in when it reaches DRIFT.
 * So the central count gives an upper bound, and only near max_jobs must the seats be asked. */
#include "job/parts.h"

enum { DRIFT = 64 };

static long collect(struct sched *sched)
{
    each_seat (seat, sched->pool) {
        OS_ATOMIC(seat->annex->live);
        if (atomic_load(&seat->annex->live) != 0)
            sched->live += atomic_exchange(&seat->annex->live, 0);
    }
    return sched->live;
}

bool census_has_room(struct sched *sched)
{
    const long drift = DRIFT * (long)load_relaxed(sched->pool->seat_count);
    return sched->live + drift < (long)sched->max_jobs || collect(sched) < (long)sched->max_jobs;
}

/* Sequentially consistent, like a blocked producer's flag and count: one of us sees the other. */
void census_count_inside(struct sched *sched, struct seat *seat, long change)
{
    OS_ATOMIC(seat->annex->live);
    const long balance = atomic_fetch_add(&seat->annex->live, change) + change;
    if (unlikely(change > 0 ? balance >= DRIFT : atomic_load(&sched->crowded))) {
        os_lock(&sched->lock);
        sched->live += atomic_exchange(&seat->annex->live, 0);
        waiters_wake(&sched->producers, NULL);
        os_unlock(&sched->lock);
    }
}

static void add_to(struct tally *tally, weir_state state)
{
    OS_ATOMIC(*tally);
    store_relaxed(tally->ended[state], load_relaxed(tally->ended[state]) + 1);
}

void census_end_inside(struct sched *sched, struct seat *seat, weir_state state)
{
    add_to(&seat->annex->tally, state);
    census_count_inside(sched, seat, -1);
}

void census_end(struct sched *sched, weir_state state)
{
    add_to(&sched->tally, state);
    sched->live--;
    waiters_wake(&sched->producers, NULL);
}

static void add_up(const struct tally *tally, weir_stats *stats)
{
    stats->succeeded += load_relaxed(tally->ended[WEIR_SUCCEEDED]);
    stats->failed += load_relaxed(tally->ended[WEIR_FAILED]);
    stats->timed_out += load_relaxed(tally->ended[WEIR_TIMED_OUT]);
    stats->cancelled += load_relaxed(tally->ended[WEIR_CANCELLED]);
}

void sched_stats(struct sched *sched, weir_stats *stats)
{
    os_lock(&sched->lock);
    const long live = collect(sched);
    stats->jobs = live > 0 ? (size_t)live : 0;
    stats->waiting = sched->parked - sched->detached;
    add_up(&sched->tally, stats);
    each_seat (seat, sched->pool)
        add_up(&seat->annex->tally, stats);
    os_unlock(&sched->lock);
}
