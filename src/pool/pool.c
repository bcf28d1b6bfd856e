/* The pool as a whole: create, close, pause, drain, join. */
#include "pool/internal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

int pool_create(struct pool **out, const struct pool_setup *setup)
{
    const size_t max_threads = setup->opts.max_threads;
    struct pool *pool =
        os_new_aligned(struct pool, sizeof *pool + max_threads * sizeof *pool->table);
    if (!pool)
        return -ENOMEM;
    pool->table = (struct worker * _Atomic *)(pool + 1);
    for (size_t i = 0; i < max_threads; i++)
        OS_ATOMIC(pool->table[i]);
    OS_ATOMIC(pool->workers);
    OS_ATOMIC(pool->span);
    OS_ATOMIC(pool->index_limit);
    OS_ATOMIC(pool->closed);
    OS_ATOMIC(pool->alerts);
    OS_ATOMIC(pool->wake_above);
    OS_ATOMIC(pool->has_surplus);
    OS_ATOMIC(pool->ready_count);
    pool->setup = *setup;
    pool->setup.opts.name = pool->name;
    snprintf(pool->name, sizeof pool->name, "%s", setup->opts.name);
    pool->may_spin = setup->affinity.count > 1;
    pool->in_state[WORKER_VACANT] = max_threads;
    pthread_mutex_init(&pool->hook_gate, NULL);
    os_lock_init(&pool->lock, RANK_POOL);
    clock_cond_init(&pool->quiet);

    const int rc = ring_init(&pool->ring, setup->opts.capacity);
    if (rc < 0)
        pool_free(pool);
    else
        *out = pool;
    return rc;
}

int pool_start(struct pool *pool)
{
    pthread_mutex_lock(&pool->hook_gate);
    const int rc = pool_resize(pool, pool->setup.opts.workers);
    pool->has_failed = rc < 0;
    pthread_mutex_unlock(&pool->hook_gate);
    return rc;
}

/* Under the lock. A searcher may have had its last look during the pause, but it has another after
 * it has stopped searching, which takes this lock. */
static void set_paused(struct pool *pool, bool paused, struct wakeups *wakeups)
{
    const bool resumes = pool->is_paused && !paused;
    pool->is_paused = paused;
    state_publish(pool);
    if (resumes && (ring_length(&pool->ring) > 0 || pool->leftovers.first || pool->pending > 0 ||
                    state_busy(pool) > 0))
        rouse_if_none_searches(pool, wakeups);
}

void pool_set_paused(struct pool *pool, bool paused, struct wakeups *wakeups)
{
    os_lock(&pool->lock);
    set_paused(pool, paused, wakeups);
    os_unlock(&pool->lock);
}

void pool_close(struct pool *pool, struct wakeups *wakeups)
{
    os_lock(&pool->lock);
    store_relaxed(pool->closed, true);
    set_paused(pool, false, wakeups);
    state_wake_producer(pool);
    os_unlock(&pool->lock);
}

void pool_close_quietly(struct pool *pool)
{
    atomic_store(&pool->closed, true);
}

void pool_add_pending(struct pool *pool)
{
    os_lock(&pool->lock);
    pool->pending++;
    os_unlock(&pool->lock);
}

void pool_drop_pending(struct pool *pool, struct wakeups *wakeups)
{
    os_lock(&pool->lock);
    pool->pending--;
    state_check_drained(pool, wakeups);
    os_unlock(&pool->lock);
}

/* Counting drains lets the caller return even if another producer has refilled the pool by the time
 * it wakes. */
int pool_drain(struct pool *pool, weir_ns deadline)
{
    struct wakeups wakeups = {0};
    os_lock(&pool->lock);
    const uint64_t before = pool->drains;
    state_check_drained(pool, &wakeups);
    while (pool->drains == before && !clock_passed(deadline))
        os_cond_wait(&pool->quiet, &pool->lock, deadline);
    const int rc = pool->drains == before ? -ETIMEDOUT : 0;
    os_unlock(&pool->lock);
    pool_wake(wakeups);
    return rc;
}

void pool_finish(struct pool *pool)
{
    os_lock(&pool->lock);
    pool->is_finishing = true;
    os_unlock(&pool->lock);
}

/* Once the pool is stopping no thread starts, and those that did have each stored their id. */
void pool_join(struct pool *pool)
{
    os_lock(&pool->lock);
    while (pool->visitors > 0)
        os_cond_wait(&pool->quiet, &pool->lock, WEIR_FOREVER);
    debug_assert(pool->is_stopping);
    os_unlock(&pool->lock);
    for (size_t index = 0; index < pool_index_limit(pool); index++) {
        const struct worker *worker = worker_at(pool, index);
        if (worker && worker->is_joinable)
            pthread_join(worker->thread, NULL);
    }
}

void pool_free(struct pool *pool)
{
    for (size_t index = 0; index < pool_index_limit(pool); index++) {
        struct worker *worker = worker_at(pool, index);
        if (!worker)
            continue;
        os_parker_free(&worker->parker);
        deque_free(&worker->deque);
        forks_free(&worker->forks);
        free(worker);
    }
    ring_free(&pool->ring);
    pthread_cond_destroy(&pool->quiet);
    pthread_mutex_destroy(&pool->hook_gate);
    os_lock_free(&pool->lock);
    free(pool);
}

bool pool_is_closed(const struct pool *pool)
{
    return load_relaxed(pool->closed);
}

bool pool_is_paused(const struct pool *pool)
{
    return load_relaxed(pool->alerts) & ALERT_PAUSED;
}

const struct pool_setup *pool_setup(const struct pool *pool)
{
    return &pool->setup;
}

void pool_stats(struct pool *pool, weir_stats *stats)
{
    stats->max_threads = pool->setup.opts.max_threads;
    stats->threads = pool_index_limit(pool);
    stats->queued = ring_length(&pool->ring) + load_relaxed(pool->ready_count);
    each_worker (worker, pool) {
        const enum worker_state state = load_relaxed(worker->state);
        stats->queued += own_tasks(worker);
        stats->running += state == WORKER_BUSY || state == WORKER_BLOCKED;
        stats->workers += !is_spare(worker) && state != WORKER_VACANT && state != WORKER_GUEST &&
                          state != WORKER_LEAVING;
    }
}
