/* A worker with nothing to do: it searches for a moment, sleeps, and at last leaves.
 *
 * The rule that loses no wake-up: whoever adds a task looks at wake_above afterwards, and whoever
 * stops searching looks at the queues afterwards. Both are sequentially consistent, or under
 * pool->lock, so at least one of them sees the other. Without the second look:
 *
 *     1. Worker W, the only searcher, finds every queue empty.
 *     2. Producer P adds a task, sees that W is searching, and wakes nobody.
 *     3. W goes to sleep, or starts some other task that takes an hour. P's task waits.
 *
 * tests/model/pool.pml checks this. */
#include "pool/internal.h"

#define SPARE_LINGER WEIR_MS(50) /* a spare waits this long to be needed again */
#define SURVEY_GAP 500           /* ns between a searcher's looks at the other workers */

/* Stops counting once there are more than `enough`. */
static size_t count_work(const struct pool *pool, size_t enough)
{
    size_t count = atomic_load(&pool->ready_count);
    if (atomic_load(&pool->alerts) & ALERT_PAUSED) /* the ready list is work that has begun */
        return count;
    count += ring_length(&pool->ring);
    each_worker (worker, pool) {
        if (count > enough)
            return count;
        count += own_tasks(worker) + forks_length(&worker->forks);
    }
    return count;
}

void idle_rouse_for_work(struct pool *pool, size_t most, struct wakeups *wakeups)
{
    const size_t searchers = atomic_load(&pool->wake_above);
    if (searchers == SIZE_MAX || (searchers > 0 && most == 1))
        return;
    const size_t waiting = count_work(pool, searchers + most - 1);
    if (waiting <= searchers)
        return;
    const size_t wanted = most == 1 ? 1 : waiting;
    os_lock(&pool->lock);
    for (; most > 0 && load_relaxed(pool->wake_above) < wanted; most--)
        state_rouse_one(pool, wakeups);
    os_unlock(&pool->lock);
}

/* A number that stays the same while the same tasks head the workers' own queues. 0: none does. */
static size_t survey(const struct pool *pool)
{
    size_t heads = 0;
    each_worker (worker, pool) {
        if (deque_length(&worker->deque) > 0)
            heads += load_relaxed(worker->deque.head) * 2 + 1;
        if (run_length(&worker->run) > 0)
            heads += load_relaxed(worker->run.next) * 2 + 1;
        if (forks_length(&worker->forks) > 0)
            heads += load_relaxed(worker->forks.serial) * 2 + 1;
    }
    return heads;
}

/* A task in a worker's own queue counts only if it stays there from one look to the next. Its owner
 * often takes it straight back, and would then have to wait for us. */
static bool spin_for_work(const struct pool *pool)
{
    size_t heads = 0;
    weir_ns now = clock_now(), next_survey = now;
    for (weir_ns end = now + POOL_SPIN; now < end; now = clock_now()) {
        const unsigned alerts = load_relaxed(pool->alerts);
        if (alerts & (ALERT_READY | ALERT_URGENT | ALERT_PAUSED))
            return alerts & (ALERT_READY | ALERT_URGENT);
        if (ring_length(&pool->ring) > 0)
            return true;
        if (now >= next_survey) {
            const size_t earlier = heads;
            heads = survey(pool);
            if (heads != 0 && heads == earlier)
                return true;
            if (heads != 0) /* someone is at work, and will have more */
                end = now + POOL_SPIN;
            next_survey = now + SURVEY_GAP;
        }
        os_relax();
    }
    return false;
}

/* Under the lock. Half the CPUs are left to those who have work, or are about to submit some. */
static bool may_spin(const struct worker *self)
{
    const struct pool *pool = self->pool;
    return self->spin_pays && !is_spare(self) && pool->spinners < pool->setup.affinity.count / 2;
}

/* Under the lock. Accepted work must not depend on starting a thread, so the last one stays. */
static bool is_last(const struct pool *pool)
{
    return state_busy(pool) + pool->in_state[WORKER_SEARCHING] + pool->in_state[WORKER_ASLEEP] == 1;
}

/* Under the lock, which it releases meanwhile. False if it has been idle for so long that it is to
 * leave, and is then still counted as asleep. */
static bool sleep_until_woken(struct worker *self, struct wakeups wakeups)
{
    struct pool *pool = self->pool;
    const weir_ns patience = is_spare(self) ? SPARE_LINGER : pool->setup.opts.idle_ns;
    state_move(self, WORKER_ASLEEP);
    ring_shrink(&pool->ring);
    os_unlock(&pool->lock);
    idle_rouse_for_work(pool, 1, &wakeups); /* the second look, which may well choose us */
    pool_wake(wakeups);
    deque_shrink(&self->deque);

    bool is_woken = os_park(&self->parker, clock_deadline(patience));
    os_lock(&pool->lock);
    if (!is_woken && (load_relaxed(self->state) != WORKER_ASLEEP || is_last(pool))) {
        /* If we were chosen meanwhile, our waker has yet to use the parker, and we must be here. */
        os_unlock(&pool->lock);
        is_woken = os_park(&self->parker, WEIR_FOREVER);
        os_lock(&pool->lock);
    }
    return is_woken;
}

bool idle_await_work(struct worker *self)
{
    struct pool *pool = self->pool;
    struct wakeups wakeups = {0};
    const weir_ns idle_since = clock_now();
    bool has_slept = false, has_work = false;

    os_lock(&pool->lock);
    state_note_leftovers(self);
    state_move(self, WORKER_SEARCHING);
    state_check_drained(pool, &wakeups);
    while (!pool->is_stopping && !(has_work = self->handed.fn != NULL)) {
        const bool is_wanted = !must_step_down(self);
        has_work = has_slept && is_wanted && (pool->ready.first || ring_length(&pool->ring) > 0) &&
                   !pool->is_paused;
        if (!has_work && is_wanted && (has_slept || may_spin(self))) {
            const bool spins = may_spin(self);
            pool->spinners += spins;
            os_unlock(&pool->lock);
            has_work = (has_slept && count_work(pool, 0) > 0) || (spins && spin_for_work(pool));
            os_lock(&pool->lock);
            pool->spinners -= spins;
        }
        if (has_work || pool->is_stopping || !sleep_until_woken(self, wakeups))
            break;
        has_slept = true;
        /* If its waker has taken the task back, it is likely to again. But a callback that someone
         * else has got to first is mostly a child's, which needs the CPU more. */
        self->spin_pays = !self->is_woken_for_ready;
    }
    if (load_relaxed(self->state) != WORKER_BUSY) /* as one that was handed a task is already */
        state_move(self, has_work ? WORKER_BUSY : WORKER_LEAVING);
    os_unlock(&pool->lock);
    pool_wake(wakeups); /* only when the pool is stopping are there any */

    const weir_ns idle = clock_now() - idle_since;
    if (has_slept)
        self->spin_pays = idle < 2 * POOL_SPIN;
    if (idle > POOL_SPIN / 4) /* what comes now may be other work */
        self->timing.most = 1;
    self->timing.is_tiny &= idle < WEIR_MS(1);
    return has_work;
}
