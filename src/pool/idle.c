/* A worker with nothing to do: it spins briefly, sleeps, and at last retires.
 * Its helpers start and end under pool->lock. */
#include "pool/crew.h"

#define SPARE_LINGER WEIR_MS(50) /* a thread off duty waits this long to be needed again */
#define NAP MICROSECONDS(200)

enum { FLOOD_TASK = 250 }; /* ns; one worker gets through smaller tasks as fast as several */

/* Only a deque entry that stays put counts: its owner often takes it straight back. */
static bool glimpse_work(const struct pool *pool, size_t *deques_seen)
{
    if (load_relaxed(pool->ready_count) > 0 || ring_length(&pool->ring) > 0)
        return true;
    if (!deques_seen)
        return false;
    size_t heads = 0;
    each_seat (seat, pool)
        if (deque_length(&seat->deque) > 0)
            heads += load_relaxed(seat->deque.head) * 2 + 1;
    const bool stayed = heads != 0 && heads == *deques_seen;
    *deques_seen = heads;
    return stayed;
}

static void spin(const struct worker *w)
{
    struct pool *pool = w->pool;
    pool->scout = w->seat;
    wake_update(pool);
    os_unlock(&pool->lock);

    size_t deques_seen = 0;
    weir_ns now = clock_now(), next_survey = now;
    for (weir_ns end = now + POOL_SPIN; now < end; now = clock_now()) {
        const bool survey = now >= next_survey;
        if (glimpse_work(pool, survey ? &deques_seen : NULL))
            break;
        if (survey)
            next_survey = now + MICROSECONDS(1);
        if (survey && deques_seen != 0) /* someone is at work, and will have more */
            end = now + POOL_SPIN;
        os_relax();
    }
    os_lock(&pool->lock);
}

/* Whether the busy workers empty the ring so fast that another would only slow them down. */
static bool sees_flood(const struct worker *w)
{
    struct pool *pool = w->pool;
    if (pool->busy == 0 || !pool->may_spin || ring_length(&pool->ring) == 0)
        return false;
    os_unlock(&pool->lock);
    bool flood = false;
    size_t head = load_relaxed(pool->ring.head);
    /* A sample with no takes may have fallen into let_producer_lead, so it counts for less. */
    for (int doubt = 0; doubt < 6 && !flood;) {
        os_spin_until(clock_now() + MICROSECONDS(1));
        const size_t earlier = head;
        head = load_relaxed(pool->ring.head);
        flood = head - earlier >= 1000 / FLOOD_TASK;
        doubt += head == earlier ? 1 : 3;
    }
    os_lock(&pool->lock);
    return flood && pool->busy > 0;
}

/* False if nobody woke the worker before the deadline. */
static bool sleep_until(const struct worker *w, weir_ns deadline)
{
    struct seat *seat = w->seat;
    seat->state = SEAT_ASLEEP;
    if (load_relaxed(seat->on_duty))
        list_prepend(&w->pool->sleepers, &seat->sleeper);
    wake_update(w->pool);
    while (seat->state == SEAT_ASLEEP && os_cond_wait(&seat->wake, &w->pool->lock, deadline)) {
    }
    const bool woken = seat->state != SEAT_ASLEEP;
    if (!woken)
        wake_seat(seat);
    return woken;
}

/* The napper answers for the waiting work. It naps on while the flood lasts, and if that turns into
 * slow tasks it finds out within two naps and wakes the others. */
static void nap(const struct worker *w)
{
    struct pool *pool = w->pool;
    if (pool->napper) {
        sleep_until(w, clock_deadline(pool->opts.idle_ns));
        return;
    }
    pool->napper = w->seat;
    for (bool flood = true; flood;) {
        const size_t head = load_relaxed(pool->ring.head);
        const weir_ns start = clock_now();
        flood = !sleep_until(w, start + NAP) &&
                load_relaxed(pool->ring.head) - head >= (size_t)(clock_now() - start) / FLOOD_TASK;
    }
    pool->napper = NULL;
}

/* The flag goes up before the look, and the lock is then held until the worker sleeps. So new
 * work is either seen by the look or sees the flag. tests/model/ring.pml checks this. */
static bool last_look(struct pool *pool)
{
    if (ring_length(&pool->ring) > 0 && !load_relaxed(pool->paused))
        return true;
    store_relaxed(pool->wake_wanted, true);
    return wake_has_work(pool);
}

/* On duty. False when the worker is to retire, which the last one never does. */
static bool doze(const struct worker *w)
{
    struct pool *pool = w->pool;
    const weir_ns limit = pool->on_duty > 1 ? pool->opts.idle_ns : WEIR_FOREVER;
    return sleep_until(w, clock_deadline(limit)) || pool->on_duty == 1 || wake_has_work(pool);
}

/* Off duty. False when the worker is to retire. */
static bool linger(const struct worker *w)
{
    struct pool *pool = w->pool;
    wake_update(pool); /* it may have been the scout, or have left tasks in its deque */
    wake_unlock(pool);
    os_lock(&pool->lock);
    return load_relaxed(w->seat->on_duty) || pool->stopping ||
           sleep_until(w, clock_now() + SPARE_LINGER) || load_relaxed(w->seat->on_duty);
}

bool idle_await_work(struct worker *w, bool flood)
{
    struct pool *pool = w->pool;
    const weir_ns idle_since = clock_now();
    bool may_spin = w->spin_paid && !flood && !w->seat->yields;

    os_lock(&pool->lock);
    pool->busy--;
    wake_drainers(pool);
    for (;;) {
        const bool on_duty = load_relaxed(w->seat->on_duty);
        if (may_spin && on_duty && pool->may_spin && !pool->scout && !load_relaxed(pool->paused))
            spin(w);
        flood = on_duty && (flood || pool->napper) && sees_flood(w);
        const bool was_woken = pool->scout == w->seat && !may_spin;
        if (pool->scout == w->seat)
            pool->scout = NULL;
        may_spin = false;
        if (pool->stopping)
            return false;

        if (!load_relaxed(w->seat->on_duty)) {
            if (!linger(w))
                return false;
        } else if (flood) {
            nap(w);
            flood = false;
        } else if (last_look(pool)) {
            pool->busy++;
            w->seat->yields = false;
            w->spin_paid = was_woken ? clock_now() - idle_since < 2 * POOL_SPIN : w->spin_paid;
            return true;
        } else if (was_woken) {
            /* Whoever woke us took the work back, and is likely to do so again. */
            may_spin = w->spin_paid = !w->seat->yields;
        } else if (!doze(w)) {
            return false;
        }
    }
}
