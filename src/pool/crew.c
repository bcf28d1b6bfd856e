/* Seats, starting threads, and which threads are on duty.
 *
 * At most pool->workers threads are on duty. When one blocks, the next by index takes its place
 * or is started. When it comes back, that one finishes its task and soon retires. */
#include "pool/crew.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

OS_THREAD_LOCAL struct seat *pool_current_seat;

/* A worker may take the seat of one that is leaving, because it joins that one first. A guest
 * leaves the workers' seats alone: a stop hook may have freed what belongs to their indexes. */
int crew_find_seat(struct pool *pool, bool for_worker, struct seat **seat)
{
    struct seat *_Atomic *end = &pool->seats;
    const int lowest = for_worker ? 0 : (int)load_relaxed(pool->workers);
    int index = 0;
    for (; (*seat = load_relaxed(*end)); end = &(*seat)->next, index++)
        if (index >= lowest &&
            ((*seat)->state == SEAT_VACANT || (for_worker && (*seat)->state == SEAT_LEAVING)))
            return 0;
    if (index == POOL_MAX_THREADS)
        return -EAGAIN;

    struct seat *fresh = os_new_aligned(struct seat, sizeof *fresh + pool->annex_size);
    if (!fresh)
        return -ENOMEM;
    OS_ATOMIC(fresh->next);
    OS_ATOMIC(fresh->on_duty);
    fresh->pool = pool;
    fresh->annex = (struct seat_annex *)(fresh + 1);
    fresh->index = index;
    clock_cond_init(&fresh->wake);
    deque_init(&fresh->deque);
    OS_PUBLISH(end);
    store_release(*end, fresh);
    store_relaxed(pool->seat_count, (size_t)index + 1);
    *seat = fresh;
    return 0;
}

int crew_start(struct pool *pool)
{
    struct seat *seat;
    pthread_t thread;
    int rc = crew_find_seat(pool, true, &seat);
    if (rc == 0)
        rc = os_thread_start(&thread, pool->opts.stack_size, worker_main, seat);
    if (rc != 0)
        return rc;
    /* The seat's last thread may still be in its stop hook or thread-local destructors. The new
     * thread joins it, because we hold the lock. */
    seat->succeeds = seat->joinable;
    seat->predecessor = seat->thread;
    seat->joinable = true;
    seat->thread = thread;
    seat->state = SEAT_AWAKE;
    store_relaxed(seat->on_duty, true);
    pool->on_duty++;
    pool->busy++;
    return 0;
}

void crew_assign_duty(struct pool *pool)
{
    pool->on_duty = 0;
    each_seat (seat, pool) {
        const bool able = seat->state == SEAT_AWAKE || seat->state == SEAT_ASLEEP;
        const bool on_duty = able && pool->on_duty < load_relaxed(pool->workers);
        pool->on_duty += on_duty;
        if (on_duty == load_relaxed(seat->on_duty))
            continue;
        if (seat->state == SEAT_ASLEEP && on_duty)
            list_prepend(&pool->sleepers, &seat->sleeper);
        else if (seat->state == SEAT_ASLEEP)
            wake_seat(seat); /* so that it starts counting down to its retirement */
        store_relaxed(seat->on_duty, on_duty);
    }
    wake_update(pool);
}

int pool_block(struct seat *seat)
{
    struct pool *pool = seat->pool;
    if (seat->guest || seat->leaving)
        return 0;
    os_lock(&pool->lock);
    seat->state = SEAT_BLOCKED;
    crew_assign_duty(pool);
    /* One thread is always on duty, so accepted work never depends on starting another. */
    const int rc = pool->on_duty == 0 ? crew_start(pool) : 0;
    if (rc < 0) {
        seat->state = SEAT_AWAKE;
        crew_assign_duty(pool);
    }
    wake_update(pool);
    wake_unlock(pool);
    return rc;
}

/* The thread goes on at once, although its stand-in may still be busy: that task might be waiting
 * for a mutex that this one holds. */
void pool_unblock(struct seat *seat)
{
    if (seat->guest || seat->leaving)
        return;
    os_lock(&seat->pool->lock);
    seat->state = SEAT_AWAKE;
    crew_assign_duty(seat->pool);
    os_unlock(&seat->pool->lock);
}

void crew_free(struct pool *pool)
{
    for (struct seat *seat = load_relaxed(pool->seats), *next; seat; seat = next) {
        next = load_relaxed(seat->next);
        /* A worker that timed out may have run the last task before its producer signalled. */
        while (load_acquire(seat->signallers) > 0)
            sched_yield();
        deque_free(&seat->deque);
        pthread_cond_destroy(&seat->wake);
        free(seat);
    }
}
