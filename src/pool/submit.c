/* The three ways in: the ring from outside, a deque from inside, and the ready list. */
#include "pool/crew.h"

#include <errno.h>

/* How long a blocked producer holds out for half a ring before it settles for one slot. */
#define PATIENCE WEIR_MS(1)

static bool is_closed(const struct pool *pool)
{
    return load_relaxed(pool->closed);
}

static bool can_go_on(struct pool *pool)
{
    return is_closed(pool) || ring_has_room(&pool->ring);
}

/* A small ring of small tasks empties long before a thread could sleep and wake. */
static void spin_for_room(struct pool *pool, weir_ns deadline)
{
    const struct ring *ring = &pool->ring;
    pool->producer_spins = true;
    os_unlock(&pool->lock);
    const weir_ns start = clock_now();
    for (weir_ns now = start; now < start + POOL_SPIN && now < deadline; now = clock_now()) {
        const size_t length = ring_length(ring);
        if (length <= ring->capacity / 2)
            break;
        /* Workers need this CPU more, unless they will be done in a moment. */
        const weir_ns freed = (weir_ns)(ring->capacity - length);
        if (now - start > MICROSECONDS(4) + freed * 100)
            break;
        os_spin_until(now + (ring->capacity < 256 ? 100 : MICROSECONDS(2)));
    }
    os_lock(&pool->lock);
    pool->producer_spins = false;
}

/* Only the first in line sets the ring's alarm; it wakes the second as it leaves. */
static void sleep_for_room(struct pool *pool, weir_ns deadline)
{
    struct producer self;
    clock_cond_init(&self.wake);
    list_append(&pool->producers, &self.link);
    const weir_ns patience = clock_now() + PATIENCE;
    while (!can_go_on(pool) && !clock_passed(deadline)) {
        weir_ns until = deadline;
        if (pool->producers.first == &self.link) {
            pool->producer_starves = clock_passed(patience);
            const size_t takes = pool->producer_starves ? 1 : (pool->ring.capacity + 1) / 2;
            if (!ring_set_alarm(&pool->ring, takes))
                break;
            if (!pool->producer_starves && patience < until)
                until = patience;
        }
        os_cond_wait(&self.wake, &pool->lock, until);
    }
    const bool was_first = pool->producers.first == &self.link;
    list_remove(&pool->producers, &self.link);
    if (was_first) {
        pool->producer_starves = false;
        wake_producer(pool);
    }
    pthread_cond_destroy(&self.wake);
}

static void leave_locked(struct pool *pool)
{
    if (--pool->visitors == 0 && is_closed(pool))
        pthread_cond_broadcast(&pool->quiet);
}

/* Under pool->lock. 0 means that the pool is open and has room. */
static int await_room(struct pool *pool, weir_ns deadline)
{
    if (!can_go_on(pool) && deadline != 0) {
        pool->visitors++;
        if (pool->may_spin && !pool->producer_spins && !pool->producer_starves)
            spin_for_room(pool, deadline);
        if (!can_go_on(pool))
            sleep_for_room(pool, deadline);
        leave_locked(pool);
    }
    return is_closed(pool) ? -ESHUTDOWN : ring_has_room(&pool->ring) ? 0 : -ETIMEDOUT;
}

void pool_await_room(struct pool *pool)
{
    os_lock(&pool->lock);
    await_room(pool, WEIR_FOREVER);
    os_unlock(&pool->lock);
}

void pool_visit(struct pool *pool)
{
    os_lock(&pool->lock);
    pool->visitors++;
    os_unlock(&pool->lock);
}

void pool_leave(struct pool *pool)
{
    os_lock(&pool->lock);
    leave_locked(pool);
    os_unlock(&pool->lock);
}

int pool_push(struct seat *seat, struct task task, size_t *position)
{
    struct pool *pool = seat->pool;
    if (unlikely(seat->leaving))
        return -ESHUTDOWN;
    const int rc = deque_push(&seat->deque, task, position);
    /* A worker sets the flag before it looks into this deque under the deque's lock. */
    if (rc == 0 && unlikely(load_relaxed(pool->wake_wanted))) {
        os_lock(&pool->lock);
        wake_unlock(pool);
    }
    return rc;
}

int pool_submit(struct pool *pool, struct task task, weir_ns timeout)
{
    struct seat *seat = pool_seat(pool);
    if (unlikely(seat))
        return pool_push(seat, task, &(size_t){0});

    os_lock(&pool->lock);
    if (unlikely(is_closed(pool) || !ring_has_room(&pool->ring))) {
        const int rc = await_room(pool, clock_deadline(timeout));
        if (rc < 0) {
            os_unlock(&pool->lock);
            return rc;
        }
    }
    ring_put(&pool->ring, task);
    wake_unlock(pool);
    return 0;
}

ptrdiff_t pool_submit_batch(struct pool *pool, weir_task_fn *fn, void *const args[], size_t n)
{
    enum { PER_LOCK = 256 };
    struct seat *seat = pool_seat(pool);
    size_t taken = 0;
    int rc = 0;
    if (seat) {
        while (taken < n &&
               (rc = pool_push(seat, (struct task){fn, args[taken]}, &(size_t){0})) == 0)
            taken++;
        return taken > 0 ? (ptrdiff_t)taken : rc;
    }

    os_lock(&pool->lock);
    pool->visitors++;
    while ((rc = await_room(pool, n > 0 ? WEIR_FOREVER : 0)) == 0 && taken < n) {
        for (size_t i = 0; i < PER_LOCK && taken < n && ring_has_room(&pool->ring); i++)
            ring_put(&pool->ring, (struct task){fn, args[taken++]});
        wake_unlock(pool);
        os_lock(&pool->lock);
        if (taken == n)
            break;
    }
    leave_locked(pool);
    os_unlock(&pool->lock);
    return taken > 0 || rc != -ESHUTDOWN ? (ptrdiff_t)taken : rc;
}

void pool_post(struct pool *pool, struct ready *entry, weir_task_fn *fn, bool urgent)
{
    *entry = (struct ready){.fn = fn};
    os_lock(&pool->lock);
    struct ready_queue *queue = urgent ? &pool->urgent : &pool->ready;
    *(queue->first ? &queue->last->next : &queue->first) = entry;
    queue->last = entry;
    if (urgent)
        store_relaxed(pool->has_urgent, true);
    store_relaxed(pool->ready_count, load_relaxed(pool->ready_count) + 1);
    wake_unlock(pool);
}
