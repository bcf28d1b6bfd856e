#include "os/lock.h"

#include <errno.h>

#ifdef WEIR_DEBUG

static _Thread_local const struct os_lock *held[RANK_COUNT];
static _Thread_local size_t times_locked[RANK_COUNT];

bool os_holds_from(enum lock_rank first)
{
    for (enum lock_rank rank = first; rank < RANK_COUNT; rank++)
        if (held[rank])
            return true;
    return false;
}

void os_note_locking(const struct os_lock *lock)
{
    debug_assert(!os_holds_from(lock->rank));
    held[lock->rank] = lock;
    times_locked[lock->rank]++;
}

void os_note_unlocking(const struct os_lock *lock)
{
    assert_held(lock);
    held[lock->rank] = NULL;
}

bool os_holds(const struct os_lock *lock)
{
    return held[lock->rank] == lock;
}

size_t os_times_locked(enum lock_rank rank)
{
    return times_locked[rank];
}

#endif

void os_lock_init(struct os_lock *lock, enum lock_rank rank)
{
    pthread_mutex_init(&lock->mutex, NULL);
#ifdef WEIR_DEBUG
    lock->rank = rank;
#else
    (void)rank;
#endif
}

void os_lock_free(struct os_lock *lock)
{
    pthread_mutex_destroy(&lock->mutex);
}

void os_spin_until(weir_ns deadline)
{
    while (clock_now() < deadline)
        os_relax();
}

/* Our locks are held for nanoseconds, so sleeping at once would cost far more than waiting. The
 * growing gaps leave the cache line with the holder, which then gets many turns for one miss.
 * Worth 2x on small jobs that need the scheduler's lock. */
void os_lock_contended(struct os_lock *lock)
{
    for (weir_ns gap = 100; gap < MICROSECONDS(20); gap *= 2) {
        os_spin_until(clock_now() + gap);
        if (pthread_mutex_trylock(&lock->mutex) == 0)
            return;
    }
    pthread_mutex_lock(&lock->mutex);
}

bool os_cond_wait(pthread_cond_t *cond, struct os_lock *lock, weir_ns deadline)
{
    assert_held(lock);
    /* A thread cancelled here would leave the lock held and its stack in a waiting list. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const struct timespec until = clock_timespec(deadline);
    const int rc = deadline == WEIR_FOREVER ? pthread_cond_wait(cond, &lock->mutex)
                                            : pthread_cond_timedwait(cond, &lock->mutex, &until);
    pthread_setcancelstate(cancel_state, &cancel_state);
    return rc != ETIMEDOUT;
}
