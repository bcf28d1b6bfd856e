/* A worker at work: finding tasks and running them. */
#include "pool/crew.h"

#include <stdio.h>

enum {
    STREAK = 64,     /* tasks from the ring between two looks at the clock */
    TINY_TASK = 700, /* ns; workers that share smaller tasks only fight over the ring */
    DEEP_DEQUE = 4096,
    MOST_STOLEN = 256
};

/* ---- Taking work ---- */

static bool take_ready(struct pool *pool, struct task *task)
{
    if (load_relaxed(pool->ready_count) == 0)
        return false;
    os_lock(&pool->lock);
    struct ready_queue *queue = pool->urgent.first ? &pool->urgent : &pool->ready;
    struct ready *entry = queue->first;
    if (entry) {
        queue->first = entry->next;
        store_relaxed(pool->ready_count, load_relaxed(pool->ready_count) - 1);
        store_relaxed(pool->has_urgent, pool->urgent.first != NULL);
        *task = (struct task){entry->fn, entry};
    }
    os_unlock(&pool->lock);
    return entry != NULL;
}

/* Oldest first is fair, but it expands a recursive fan-out breadth first. Newest first, once the
 * deque is deep, keeps that within bounds. */
static bool take_own(const struct worker *w, struct task *task)
{
    const size_t length = deque_length(&w->seat->deque);
    const bool newest = length > DEEP_DEQUE && w->turn % STREAK > 2;
    return length > 0 && deque_take(&w->seat->deque, newest ? DEQUE_NEWEST : DEQUE_OLDEST, task);
}

/* The rest go into our own deque, where others can steal them in turn. */
static bool steal_from(const struct worker *w, struct seat *victim, struct task *task)
{
    struct task loot[MOST_STOLEN];
    const size_t count =
        deque_steal(&victim->deque, loot, deque_room(&w->seat->deque, MOST_STOLEN - 1) + 1);
    for (size_t i = 1; i < count; i++)
        pool_push(w->seat, loot[i], &(size_t){0});
    if (count > 0)
        *task = loot[0];
    return count > 0;
}

static bool steal(const struct worker *w, struct task *task)
{
    for (struct seat *victim = w->seat;;) {
        victim = seat_follow(&victim->next);
        if (!victim)
            victim = seat_follow(&w->pool->seats);
        if (victim == w->seat)
            return false;
        if (deque_length(&victim->deque) > 0 && steal_from(w, victim, task))
            return true;
    }
}

/* A worker right behind a fast producer takes the tail's cache line from it for every task, which
 * slows both tenfold. So in a stream it looks at the tail only every few microseconds. */
static void let_producer_lead(struct worker *w)
{
    const size_t capacity = w->pool->ring.capacity;
    os_spin_until(w->last_look + (weir_ns)(capacity < 512 ? capacity : 512) * 8);
    w->last_look = clock_now();
}

static inline bool take_ring(struct worker *w, struct task *task)
{
    if (unlikely(w->pace)) {
        w->pace = false;
        let_producer_lead(w);
    }
    const enum ring_take outcome = ring_take(&w->pool->ring, task, &w->seat->upcoming);
    if (unlikely(outcome != RING_TOOK)) {
        if (outcome == RING_EMPTY) {
            w->streak = 0;
            return false;
        }
        if (outcome == RING_TOOK_ALARM) {
            os_lock(&w->pool->lock);
            wake_producer(w->pool);
            os_unlock(&w->pool->lock);
        } else {
            w->pace = w->streak >= 1 && w->pool->may_spin;
        }
    }
    w->streak++;
    return true;
}

/* The sources take turns at going first, so none can starve another. */
static inline bool take(struct worker *w, struct task *task)
{
    struct pool *pool = w->pool;
    const unsigned turn = w->turn++;
    const bool paused = load_relaxed(pool->paused);
    if (unlikely(load_relaxed(pool->ready_count) > 0) &&
        (turn % 2 == 0 || load_relaxed(pool->has_urgent)) && take_ready(pool, task))
        return true;
    if (unlikely(paused))
        return take_ready(pool, task);
    if (unlikely(turn % 256 == 255) && steal(w, task))
        return true;
    if (turn % 8 >= 2 && take_own(w, task))
        return true;
    return take_ring(w, task) || take_own(w, task) || take_ready(pool, task) || steal(w, task);
}

/* Whether this worker is fighting others over tiny tasks. */
static bool is_in_the_way(struct worker *w)
{
    const weir_ns now = clock_now();
    const size_t head = load_relaxed(w->pool->ring.head);
    const bool crowded = w->streak > STREAK && head - w->streak_head > STREAK &&
                         now - w->streak_time < (weir_ns)STREAK * TINY_TASK;
    w->streak_time = now;
    w->streak_head = head;
    return crowded;
}

/* ---- The thread ---- */

/* Starts with pool->lock held. Taking comes before waking, so that a lone task wakes nobody else;
 * waking comes before running, because the task may be slow. */
static void run_first(struct worker *w)
{
    struct pool *pool = w->pool;
    struct task task;
    wake_update(pool);
    const bool pass_on = load_relaxed(pool->wake_wanted);
    os_unlock(&pool->lock);
    const bool took = take(w, &task);
    if (pass_on) {
        os_lock(&pool->lock);
        wake_unlock(pool);
    }
    if (took)
        task.fn(task.arg);
}

/* True if it stopped only to step aside. */
static bool run_rest(struct worker *w)
{
    struct task task;
    bool step_aside = false;
    while (!step_aside && load_relaxed(w->seat->on_duty) && take(w, &task)) {
        task.fn(task.arg);
        step_aside = unlikely(w->streak % STREAK == 0) && w->streak > 0 && is_in_the_way(w);
    }
    w->streak = 0;
    w->pace = false;
    return step_aside;
}

void *worker_main(void *arg)
{
    struct seat *seat = arg;
    struct pool *pool = seat->pool;
    const weir_pool_opts *opts = &pool->opts;

    os_lock(&pool->lock); /* crew_start has finished with the seat */
    const bool abandoned = load_relaxed(pool->workers) == 0;
    os_unlock(&pool->lock);
    if (abandoned) /* the pool could not be created, so no hook may use it */
        return NULL;
    if (seat->succeeds)
        pthread_join(seat->predecessor, NULL);
    char index[12];
    snprintf(index, sizeof index, "%d", seat->index);
    os_thread_name(pool->name, index);
    seat->outer = NULL;
    seat->guest = seat->leaving = false;
    seat->stack_floor = (uintptr_t)__builtin_frame_address(0) - opts->stack_size / 2;
    pool_current_seat = seat;
    if (opts->worker_start)
        opts->worker_start(seat->index, opts->worker_ctx);

    struct worker w = {.seat = seat, .pool = pool};
    os_lock(&pool->lock);
    do
        run_first(&w);
    while (idle_await_work(&w, run_rest(&w)));

    seat->state = SEAT_LEAVING;
    seat->leaving = true;
    seat->stack_floor = UINTPTR_MAX; /* drain would not wait for a job that the stop hook ran */
    if (!pool->stopping)
        crew_assign_duty(pool);
    os_unlock(&pool->lock);
    if (opts->worker_stop)
        opts->worker_stop(seat->index, opts->worker_ctx);
    pool_current_seat = NULL;
    os_lock(&pool->lock);
    if (seat->state == SEAT_LEAVING) /* unless a successor has taken the seat */
        seat->state = SEAT_VACANT;
    os_unlock(&pool->lock);
    return NULL;
}
