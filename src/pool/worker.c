/* A worker at work: choosing its next task, and running it. */
#include "pool/internal.h"

#define RUN_TIME MICROSECONDS(64) /* a run is sized to last this long ... */
#define LONG_TASK MICROSECONDS(5) /* ... but these go one by one, and so start in order */
#define STALE_RUN (4 * RUN_TIME)  /* others join in a run that has lasted this long */
#define TINY_TASK 40              /* ns; a producer cannot submit much faster */

enum { DEEP_DEQUE = 4096, GROWTH = 8 };

/* ---- Sizing runs ---- */

static void time_last_run(struct run_timing *timing, weir_ns now)
{
    if (timing->count > 0) {
        const weir_ns each = (now - timing->taken_at) / (weir_ns)timing->count + 1;
        const size_t fits = each >= LONG_TASK ? 1 : (size_t)(RUN_TIME / each);
        const size_t most = timing->most < RUN_MOST / GROWTH ? timing->most * GROWTH : RUN_MOST;
        timing->most = fits < most ? fits : most;
        if (timing->count >= GROWTH || each >= LONG_TASK)
            timing->is_tiny = each < TINY_TASK;
    }
    timing->count = 0;
    timing->taken_at = now;
}

/* ---- The sources. Each gives the task to run now, and may refill the worker's run. ---- */

static bool take_ready(struct pool *pool, struct task *task)
{
    if (load_relaxed(pool->ready_count) == 0)
        return false;
    os_lock(&pool->lock);
    struct link *link = list_pop(pool->urgent.first ? &pool->urgent : &pool->ready);
    if (link) {
        link->prev = NULL;
        *task = (struct task){pool->setup.on_ready, container_of(link, struct ready, link)};
        store_relaxed(pool->ready_count, load_relaxed(pool->ready_count) - 1);
        state_publish(pool);
    }
    os_unlock(&pool->lock);
    return link != NULL;
}

/* A worker right behind a fast producer takes the tail's cache line from it for every task. So
 * after catching up with a stream, it lets the producer get ahead. Worth 2.7x on tiny tasks. */
static void let_producer_lead(struct worker *self)
{
    const size_t capacity = self->pool->ring.capacity;
    os_spin_until(self->timing.looked_at + (weir_ns)(capacity < 512 ? capacity : 512) * 8);
    self->timing.taken_at = clock_now();
}

static bool take_ring(struct worker *self, struct task *task)
{
    struct run_timing *timing = &self->timing;
    struct ring *ring = &self->pool->ring;
    const bool had_more = timing->left_in_ring > 0;
    if (timing->has_caught_up && self->pool->may_spin && deque_length(&self->deque) == 0)
        let_producer_lead(self);
    timing->has_caught_up = false;
    if (!had_more && ring_length(ring) == 0)
        return false;
    if (!had_more)
        timing->looked_at = timing->taken_at;
    timing->count = ring_take(ring, timing->most, task, &self->run, &timing->left_in_ring);
    timing->has_caught_up = timing->left_in_ring == 0 && timing->count + had_more > 1;
    return timing->count > 0;
}

static bool take_deque(struct worker *self, struct deque *deque, enum deque_end end,
                       struct task *task)
{
    struct run_timing *timing = &self->timing;
    return deque_length(deque) > 0 &&
           (timing->count = deque_take(deque, end, timing->most, task, &self->run)) > 0;
}

/* Oldest first is fair, but it expands a recursive fan-out breadth first. Newest first, once the
 * deque is deep, keeps that within bounds. */
static bool take_own(struct worker *self, struct task *task)
{
    const bool newest = deque_length(&self->deque) > DEEP_DEQUE && self->turn % 256 > 2;
    return take_deque(self, &self->deque, newest ? DEQUE_NEWEST : DEQUE_OLDEST, task);
}

/* It starts with the last victim, which is the likeliest to have more. */
static bool steal(struct worker *self, struct task *task)
{
    const size_t span = load_acquire(self->pool->span);
    for (size_t i = 0, index = self->next_victim; i < span; i++, index++) {
        index = index < span ? index : 0;
        struct worker *victim = worker_at(self->pool, index);
        if (victim && victim != self &&
            (take_deque(self, &victim->deque, DEQUE_OLDEST, task) ||
             forks_steal(victim, NULL, task) || run_claim(&victim->run, task))) {
            self->next_victim = index;
            return true;
        }
    }
    return false;
}

/* Without this, a run behind a slow task would wait for as long as the ring kept the others busy.
 * Each worker keeps an eye on one other at a time. */
static bool take_stale_run(struct worker *self, weir_ns now, struct task *task)
{
    struct run_timing *timing = &self->timing;
    if (now - timing->suspect_since < STALE_RUN)
        return false;
    const size_t span = load_acquire(self->pool->span);
    struct worker *other = worker_at(self->pool, timing->suspect);
    if (other && load_relaxed(other->run.end) == timing->suspect_end &&
        run_claim(&other->run, task)) {
        timing->most = 1; /* tasks have evidently become slower */
        return true;
    }
    timing->suspect_since = now;
    for (size_t i = 0; i < span; i++) {
        timing->suspect = timing->suspect + 1 < span ? timing->suspect + 1 : 0;
        other = worker_at(self->pool, timing->suspect);
        if (other && run_length(&other->run) > 0) {
            timing->suspect_end = load_relaxed(other->run.end);
            break;
        }
    }
    return false;
}

/* The sources take turns at going first, so none can starve another. */
static bool refill(struct worker *self, struct task *task)
{
    struct pool *pool = self->pool;
    struct run_timing *timing = &self->timing;
    const weir_ns now = clock_now();
    time_last_run(timing, now);
    const unsigned turn = self->turn++;
    if (take_stale_run(self, now, task) || (turn % 64 == 63 && steal(self, task)) ||
        (turn % 4 > 0 && take_own(self, task)))
        return true;
    return take_ring(self, task) || take_own(self, task) || take_ready(pool, task) ||
           steal(self, task);
}

/* ---- The loop ---- */

/* Taking comes before waking, so that a lone task wakes nobody else. Waking comes before running,
 * because the task may be slow. Waking two makes the wake-ups of many sleepers a tree. Not
 * doing that for tiny tasks is worth 1.2x with more workers than CPUs. */
static void pass_on(struct worker *self, bool was_searching)
{
    struct wakeups wakeups = {0};
    idle_rouse_for_work(self->pool, was_searching && !self->timing.is_tiny ? 2 : 1, &wakeups);
    pool_wake(wakeups);
}

/* The task's claim and this look are sequentially consistent, as are a producer's alert and its
 * count of what has started. So either the producer sees the room, or we see the producer. */
static void tell_producer(struct pool *pool, unsigned alerts, bool has_refilled)
{
    if ((alerts & ALERT_ANY_ROOM) ||
        (has_refilled && ring_length(&pool->ring) <= pool->ring.capacity / 2)) {
        os_lock(&pool->lock);
        state_wake_producer(pool);
        os_unlock(&pool->lock);
    }
}

static inline bool take(struct worker *self, struct task *task, bool *has_refilled)
{
    struct pool *pool = self->pool;
    const unsigned alerts = load_relaxed(pool->alerts);
    if (unlikely(alerts & (ALERT_READY | ALERT_URGENT | ALERT_PAUSED))) {
        const bool is_its_turn = (alerts & (ALERT_URGENT | ALERT_PAUSED)) || self->is_readys_turn;
        self->is_readys_turn = !is_its_turn;
        if (is_its_turn && take_ready(pool, task))
            return true;
        if (alerts & ALERT_PAUSED)
            return false;
    }
    return run_claim(&self->run, task) || (*has_refilled = refill(self, task));
}

static void run_tasks(struct worker *self)
{
    struct pool *pool = self->pool;
    struct task task;
    self->timing.count = 0;
    for (bool was_searching = true;; was_searching = false) {
        bool has_refilled = false;
        if (must_step_down(self) || !take(self, &task, &has_refilled))
            return;
        const unsigned alerts = atomic_load(&pool->alerts);
        if (unlikely(alerts & (ALERT_HALF_ROOM | ALERT_ANY_ROOM)))
            tell_producer(pool, alerts, has_refilled);
        /* A run counts as new tasks: a look at the queues may have missed them on their way. */
        if (unlikely(was_searching || (has_refilled && self->timing.count > 1)))
            pass_on(self, was_searching);
        assert_no_lock_held();
        task.fn(task.arg);
    }
}

void worker_work(struct worker *self)
{
    self->timing = (struct run_timing){.most = 1};
    do {
        const struct task handed = self->handed;
        self->handed.fn = NULL;
        if (handed.fn)
            handed.fn(handed.arg);
        run_tasks(self);
    } while (idle_await_work(self));
}
