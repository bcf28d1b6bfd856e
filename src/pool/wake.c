/* Who must be woken, and when. */
#include "pool/crew.h"

static bool has_tasks(struct pool *pool)
{
    if (ring_length(&pool->ring) > 0)
        return true;
    each_seat (seat, pool)
        if (!deque_is_empty(&seat->deque))
            return true;
    return false;
}

/* The ready list carries what has already started, so a pause does not stop it. */
bool wake_has_work(struct pool *pool)
{
    return load_relaxed(pool->ready_count) > 0 || (!load_relaxed(pool->paused) && has_tasks(pool));
}

void wake_update(struct pool *pool)
{
    const bool watched = pool->scout || (pool->napper && pool->busy > 0);
    const bool wanted =
        !watched && (pool->sleepers.first || pool->on_duty < load_relaxed(pool->workers));
    if (wanted != load_relaxed(pool->wake_wanted)) /* a store would take the line from readers */
        store_relaxed(pool->wake_wanted, wanted);
}

static void rouse(struct seat *seat)
{
    if (load_relaxed(seat->on_duty))
        list_remove(&seat->pool->sleepers, &seat->sleeper);
    seat->state = SEAT_AWAKE;
}

void wake_seat(struct seat *seat)
{
    rouse(seat);
    pthread_cond_signal(&seat->wake);
}

/* The thread that is woken becomes the scout, so nobody wakes another until it has looked. It
 * then wakes the next itself if there is more. */
void wake_one_and_unlock(struct pool *pool)
{
    struct seat *woken = NULL;
    if (wake_has_work(pool)) {
        if (pool->sleepers.first) {
            woken = pool->scout = container_of(pool->sleepers.first, struct seat, sleeper);
            rouse(woken);
        } else if (pool->on_duty < load_relaxed(pool->workers)) {
            crew_start(pool); /* if it fails, a thread already on duty gets to the work later */
        }
        wake_update(pool);
    }
    /* Signalling last spares the thread from waking up to a held lock. */
    if (woken && OS_SIGNAL_UNLOCKED) {
        atomic_fetch_add(&woken->signallers, 1);
        os_unlock(&pool->lock);
        pthread_cond_signal(&woken->wake);
        atomic_fetch_sub(&woken->signallers, 1);
        return;
    }
    if (woken)
        pthread_cond_signal(&woken->wake);
    os_unlock(&pool->lock);
}

void wake_producer(struct pool *pool)
{
    if (pool->producers.first)
        pthread_cond_signal(&container_of(pool->producers.first, struct producer, link)->wake);
}

void wake_to_stop(struct pool *pool)
{
    pool->stopping = true;
    each_seat (seat, pool)
        if (seat->state == SEAT_ASLEEP)
            wake_seat(seat);
}

void wake_drainers(struct pool *pool)
{
    if (pool->visitors > 0 && pool->busy == 0 && pool->holds == 0 &&
        load_relaxed(pool->ready_count) == 0 && !has_tasks(pool)) {
        pool->drains++;
        pthread_cond_broadcast(&pool->quiet);
        if (pool->finishing)
            wake_to_stop(pool);
    }
}
