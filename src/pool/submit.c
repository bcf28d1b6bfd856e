/* The three ways in: the ring from outside, a deque from inside, and the ready list. */
#include "pool/internal.h"

#include <errno.h>

/* How long a blocked producer holds out for half a ring before it settles for one slot. */
#define PATIENCE WEIR_MS(1)

/* ---- Waiting for room. Each is under pool->lock, and releases it meanwhile. ---- */

static bool can_go_on(const struct pool *pool)
{
    return load_relaxed(pool->closed) || ring_has_room(&pool->ring);
}

/* The head is read first. A task that was taken before then is either in a run or has started. */
static void look_for_room(struct pool *pool)
{
    os_unlock(&pool->lock);
    size_t started = atomic_load(&pool->ring.head);
    OS_OBSERVE(&pool->ring.head);
    each_worker (worker, pool)
        started -= run_length_from_ring(&worker->run);
    os_lock(&pool->lock);
    ring_note_started(&pool->ring, started);
}

/* A small ring of small tasks empties long before a thread could sleep and wake. Worth 1.7x there.
 */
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
        if (now - start > MICROSECONDS(4) + freed * 20)
            break;
        os_spin_until(now + (ring->capacity < 256 ? 100 : MICROSECONDS(2)));
    }
    os_lock(&pool->lock);
    pool->producer_spins = false;
    if (ring_length(ring) <= ring->capacity / 2)
        look_for_room(pool);
}

/* Only the first in line asks the workers for a wake-up; it wakes the second as it leaves. */
static void sleep_for_room(struct pool *pool, weir_ns deadline)
{
    struct producer self;
    clock_cond_init(&self.wake);
    list_append(&pool->producers, &self.link);
    const weir_ns patience = clock_now() + PATIENCE;
    while (!can_go_on(pool) && !clock_passed(deadline)) {
        if (pool->producers.first != &self.link) {
            os_cond_wait(&self.wake, &pool->lock, deadline);
            continue;
        }
        const bool is_patient = !clock_passed(patience);
        pool->room_wanted = is_patient ? ALERT_HALF_ROOM : ALERT_ANY_ROOM;
        state_publish(pool);
        /* The look comes after the alert. Were it before, the last task could start in between,
         * and its worker would see no reason to wake us. */
        if (!is_patient || ring_length(&pool->ring) <= pool->ring.capacity / 2)
            look_for_room(pool);
        if (!can_go_on(pool) && pool->room_wanted) {
            os_cond_wait(&self.wake, &pool->lock,
                         is_patient && patience < deadline ? patience : deadline);
            look_for_room(pool);
        }
    }
    const bool was_first = pool->producers.first == &self.link;
    list_remove(&pool->producers, &self.link);
    if (was_first)
        state_wake_producer(pool);
    pthread_cond_destroy(&self.wake);
}

static void leave_locked(struct pool *pool)
{
    if (--pool->visitors == 0 && load_relaxed(pool->closed))
        pthread_cond_broadcast(&pool->quiet);
}

/* 0 means that the pool is open and has room. */
static int await_room(struct pool *pool, weir_ns timeout)
{
    if (!can_go_on(pool)) {
        pool->visitors++;
        /* Taking each slot as it comes free would keep the producer on a CPU that workers need. */
        const bool holds_out = timeout != 0 && ring_length(&pool->ring) > pool->ring.capacity / 2;
        const weir_ns deadline = clock_deadline(timeout);
        if (!holds_out || pool->ring.size < pool->ring.capacity)
            look_for_room(pool);
        if (!can_go_on(pool) && timeout != 0 && pool->may_spin && !pool->producer_spins &&
            pool->room_wanted != ALERT_ANY_ROOM)
            spin_for_room(pool, deadline);
        if (!can_go_on(pool) && timeout != 0)
            sleep_for_room(pool, deadline);
        if (!can_go_on(pool) && timeout != 0)
            look_for_room(pool);
        leave_locked(pool);
    }
    return load_relaxed(pool->closed) ? -ESHUTDOWN : ring_has_room(&pool->ring) ? 0 : -ETIMEDOUT;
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

/* ---- From outside ---- */

/* Under the lock. A pause is not a reason to wake anyone, and resuming does it. */
static inline void note_put(struct pool *pool, struct wakeups *wakeups)
{
    if (!pool->is_paused)
        rouse_if_none_searches(pool, wakeups);
}

/* Under the lock. At the start of a burst, the producer wakes a second worker itself, so that the
 * first need not stop to. Worth 1.3x on a short burst. */
static inline void note_put_in_ring(struct pool *pool, struct wakeups *wakeups)
{
    note_put(pool, wakeups);
    if (unlikely(load_relaxed(pool->wake_above) == 1) && pool->spinners == 0 && !pool->is_paused &&
        state_busy(pool) == 0 && ring_length(&pool->ring) > 1)
        state_rouse_one(pool, wakeups);
}

static inline int put(struct pool *pool, struct task task, weir_ns timeout, struct wakeups *wakeups)
{
    os_lock(&pool->lock);
    const bool is_open = !load_relaxed(pool->closed) && ring_has_room(&pool->ring);
    const int rc = unlikely(!is_open) ? await_room(pool, timeout) : 0;
    if (rc == 0) {
        ring_put(&pool->ring, task);
        note_put_in_ring(pool, wakeups);
    }
    os_unlock(&pool->lock);
    return rc;
}

int pool_offer(struct pool *pool, struct task task, struct wakeups *wakeups)
{
    return put(pool, task, 0, wakeups);
}

static ptrdiff_t put_batch(struct pool *pool, weir_task_fn *fn, void *const args[], size_t n)
{
    enum { PER_LOCK = 256 };
    size_t taken = 0;
    int rc;
    os_lock(&pool->lock);
    pool->visitors++;
    while ((rc = await_room(pool, n > 0 ? WEIR_FOREVER : 0)) == 0 && taken < n) {
        struct wakeups wakeups = {0};
        for (size_t i = 0; i < PER_LOCK && taken < n && ring_has_room(&pool->ring); i++)
            ring_put(&pool->ring, (struct task){fn, args[taken++]});
        note_put_in_ring(pool, &wakeups);
        os_unlock(&pool->lock);
        pool_wake(wakeups);
        os_lock(&pool->lock);
        if (taken == n)
            break;
    }
    leave_locked(pool);
    os_unlock(&pool->lock);
    return taken > 0 || rc != -ESHUTDOWN ? (ptrdiff_t)taken : rc;
}

/* ---- From inside ---- */

int pool_push(struct worker *self, struct task task, size_t *position, struct wakeups *wakeups)
{
    struct pool *pool = self->pool;
    const int rc =
        unlikely(self->is_leaving) ? -ESHUTDOWN : deque_push(&self->deque, task, position);
    if (rc == 0 && unlikely(atomic_load(&pool->wake_above) == 0)) {
        os_lock(&pool->lock);
        note_put(pool, wakeups);
        os_unlock(&pool->lock);
    }
    return rc;
}

bool pool_retract(struct worker *self, struct task task, size_t position)
{
    return deque_retract(&self->deque, position, task);
}

/* ---- From either side ---- */

int pool_submit(struct pool *pool, struct task task, weir_ns timeout)
{
    struct worker *self = worker_in(pool);
    struct wakeups wakeups = {0};
    const int rc =
        self ? pool_push(self, task, &(size_t){0}, &wakeups) : put(pool, task, timeout, &wakeups);
    if (unlikely(wakeups.first))
        pool_wake(wakeups);
    return rc;
}

ptrdiff_t pool_submit_batch(struct pool *pool, weir_task_fn *fn, void *const args[], size_t n)
{
    if (!worker_in(pool))
        return put_batch(pool, fn, args, n);
    size_t taken = 0;
    int rc = 0;
    while (taken < n && (rc = pool_submit(pool, (struct task){fn, args[taken]}, 0)) == 0)
        taken++;
    return taken > 0 ? (ptrdiff_t)taken : rc;
}

/* Under the lock. */
static bool unlist(struct pool *pool, struct ready *entry)
{
    struct link *link = &entry->link;
    if (!link->prev)
        return false;
    /* Which list it is on matters only if it is at an end. */
    const bool is_urgent = link == pool->urgent.first || link == list_last(&pool->urgent);
    list_remove(is_urgent ? &pool->urgent : &pool->ready, link);
    link->prev = NULL;
    store_relaxed(pool->ready_count, load_relaxed(pool->ready_count) - 1);
    return true;
}

bool pool_post(struct pool *pool, struct ready *entry, bool urgent, struct wakeups *wakeups)
{
    os_lock(&pool->lock);
    const bool is_new = !unlist(pool, entry);
    list_append(urgent ? &pool->urgent : &pool->ready, &entry->link);
    store_relaxed(pool->ready_count, load_relaxed(pool->ready_count) + 1);
    state_publish(pool);
    rouse_if_none_searches(pool, wakeups);
    os_unlock(&pool->lock);
    return is_new;
}

bool pool_withdraw(struct pool *pool, struct ready *entry)
{
    os_lock(&pool->lock);
    const bool was_listed = unlist(pool, entry);
    state_publish(pool);
    os_unlock(&pool->lock);
    return was_listed;
}
