/* The pool as a whole: create, control, drain, join. */
#include "os/cpu.h"
#include "pool/crew.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

int pool_create(struct pool **out, const weir_pool_opts *opts, size_t annex_size)
{
    struct pool *pool = os_new_aligned(struct pool, sizeof *pool);
    if (!pool)
        return -ENOMEM;
    OS_ATOMIC(pool->seats);
    OS_ATOMIC(pool->seat_count);
    OS_ATOMIC(pool->workers);
    OS_ATOMIC(pool->closed);
    OS_ATOMIC(pool->paused);
    OS_ATOMIC(pool->ready_count);
    OS_ATOMIC(pool->has_urgent);
    OS_ATOMIC(pool->wake_wanted);
    pool->opts = *opts;
    pool->opts.name = pool->name;
    snprintf(pool->name, sizeof pool->name, "%s", opts->name);
    pool->annex_size = annex_size;
    pool->affinity = os_cpu_affinity();
    pool->may_spin = pool->affinity > 1;
    pthread_mutex_init(&pool->lock, NULL);
    clock_cond_init(&pool->quiet);

    int rc = ring_init(&pool->ring, opts->capacity);
    if (rc == 0)
        rc = os_fork_guard_init(&pool->guard);
    if (rc < 0)
        pool_free(pool);
    else
        *out = pool;
    return rc;
}

int pool_resize(struct pool *pool, size_t workers)
{
    int rc = 0;
    os_lock(&pool->lock);
    const size_t before = load_relaxed(pool->workers);
    store_relaxed(pool->workers, workers);
    crew_assign_duty(pool);
    while (rc == 0 && pool->on_duty < workers)
        rc = pool->stopping ? -ESHUTDOWN : crew_start(pool);
    if (rc < 0)
        store_relaxed(pool->workers, before);
    crew_assign_duty(pool);
    wake_unlock(pool);
    return rc;
}

void pool_close(struct pool *pool)
{
    os_lock(&pool->lock);
    store_relaxed(pool->closed, true);
    store_relaxed(pool->paused, false);
    wake_producer(pool);
    wake_unlock(pool);
}

void pool_set_paused(struct pool *pool, bool paused)
{
    os_lock(&pool->lock);
    store_relaxed(pool->paused, paused);
    wake_unlock(pool);
}

void pool_hold(struct pool *pool)
{
    os_lock(&pool->lock);
    pool->holds++;
    os_unlock(&pool->lock);
}

void pool_release(struct pool *pool)
{
    os_lock(&pool->lock);
    pool->holds--;
    wake_drainers(pool);
    os_unlock(&pool->lock);
}

/* The caller is a visitor. Counting drains lets it return even if another producer has refilled
 * the pool by the time it wakes. */
int pool_drain(struct pool *pool, weir_ns deadline)
{
    os_lock(&pool->lock);
    const uint64_t before = pool->drains;
    wake_drainers(pool);
    while (pool->drains == before && !clock_passed(deadline))
        os_cond_wait(&pool->quiet, &pool->lock, deadline);
    const int rc = pool->drains == before ? -ETIMEDOUT : 0;
    os_unlock(&pool->lock);
    return rc;
}

void pool_finish(struct pool *pool)
{
    os_lock(&pool->lock);
    pool->finishing = true;
    os_unlock(&pool->lock);
}

void pool_join(struct pool *pool)
{
    os_lock(&pool->lock);
    while (pool->visitors > 0)
        os_cond_wait(&pool->quiet, &pool->lock, WEIR_FOREVER);
    wake_to_stop(pool);
    os_unlock(&pool->lock);

    each_seat (seat, pool)
        if (seat->joinable)
            pthread_join(seat->thread, NULL);
}

void pool_free(struct pool *pool)
{
    crew_free(pool);
    ring_free(&pool->ring);
    os_fork_guard_free(&pool->guard);
    pthread_cond_destroy(&pool->quiet);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void pool_stats(struct pool *pool, weir_stats *stats)
{
    os_lock(&pool->lock);
    stats->workers = pool->on_duty;
    stats->running = pool->busy;
    stats->queued = ring_length(&pool->ring) + load_relaxed(pool->ready_count);
    stats->threads = load_relaxed(pool->seat_count);
    each_seat (seat, pool)
        stats->queued += deque_length(&seat->deque);
    os_unlock(&pool->lock);
}
