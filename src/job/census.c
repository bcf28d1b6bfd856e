/* Counting jobs, for max_jobs and the statistics.
 *
 * Each seat keeps its own count of live jobs and hands it in when it passes DRIFT. Far from
 * max_jobs the central count is then enough, and near it the seats are added up. */
#include "job/parts.h"

enum { DRIFT = 64 };

static long count_live(const struct sched *sched)
{
    long live = sched->live;
    each_seat (seat, sched->pool)
        live += atomic_load(&seat->annex->live);
    return live;
}

bool census_has_room(struct sched *sched)
{
    long most = sched->live;
    each_seat (seat, sched->pool)
        most += DRIFT;
    return most < (long)sched->max_jobs || count_live(sched) < (long)sched->max_jobs;
}

static void hand_in(struct sched *sched, struct seat_annex *own)
{
    os_lock(&sched->lock);
    sched->live += load_relaxed(own->live);
    store_relaxed(own->live, 0);
    waiters_wake(&sched->producers, NULL);
    os_unlock(&sched->lock);
}

void census_start_inside(struct sched *sched, struct seat *seat, long jobs)
{
    OS_ATOMIC(seat->annex->live);
    const long live = load_relaxed(seat->annex->live) + jobs;
    store_relaxed(seat->annex->live, live);
    if (unlikely(live >= DRIFT || jobs < 0))
        hand_in(sched, seat->annex);
}

static void add_to(struct tally *tally, weir_state state)
{
    OS_ATOMIC(*tally);
    store_relaxed(tally->ended[state], load_relaxed(tally->ended[state]) + 1);
}

void census_end_inside(struct sched *sched, struct seat *seat, weir_state state)
{
    struct seat_annex *own = seat->annex;
    add_to(&own->tally, state);
    const long live = load_relaxed(own->live) - 1;
    /* Sequentially consistent, like the producer's flag and count: one of us sees the other. */
    OS_ATOMIC(own->live);
    atomic_store(&own->live, live);
    if (unlikely(live <= -DRIFT || atomic_load(&sched->crowded)))
        hand_in(sched, own);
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
    const long live = count_live(sched);
    stats->jobs = live > 0 ? (size_t)live : 0;
    stats->waiting = sched->parked - sched->detached;
    add_up(&sched->tally, stats);
    each_seat (seat, sched->pool)
        add_up(&seat->annex->tally, stats);
    os_unlock(&sched->lock);
}
