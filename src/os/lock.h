/* Locks that know their order, and bounded spinning. */
#ifndef WEIR_OS_LOCK_H
#define WEIR_OS_LOCK_H

#include "base/clock.h"
#include "os/atomic.h"
#include "os/debug.h"

#include <pthread.h>

/* A thread takes locks from the top of this list down, and at most one of each rank.
 * docs/architecture.md says what each guards. */
enum lock_rank {
    RANK_REAPER,
    RANK_SCHED,
    RANK_INBOX,
    RANK_GROUP,
    RANK_COUNTS,
    RANK_POOL,
    RANK_QUEUE, /* the ring's head, a deque, or a stack of forks */
    RANK_PARKER,
    RANK_COUNT
};

struct os_lock {
    pthread_mutex_t mutex;
#ifdef WEIR_DEBUG
    enum lock_rank rank;
#endif
};

#ifdef WEIR_DEBUG
void os_note_locking(const struct os_lock *lock);
void os_note_unlocking(const struct os_lock *lock);
bool os_holds(const struct os_lock *lock);
bool os_holds_from(enum lock_rank first);
size_t os_times_locked(enum lock_rank rank); /* by the calling thread */
#define assert_held(lock) debug_assert(os_holds(lock))
#define assert_none_held_from(rank) debug_assert(!os_holds_from(rank))
#else
#define os_note_locking(lock) ((void)0)
#define os_note_unlocking(lock) ((void)0)
#define assert_held(lock) ((void)(lock))
#define assert_none_held_from(rank) ((void)0)
#endif
#define assert_no_lock_held() assert_none_held_from(RANK_REAPER)

void os_lock_init(struct os_lock *lock, enum lock_rank rank);
void os_lock_free(struct os_lock *lock);
void os_lock_contended(struct os_lock *lock);

static inline void os_lock(struct os_lock *lock)
{
    os_note_locking(lock);
    if (unlikely(pthread_mutex_trylock(&lock->mutex) != 0))
        os_lock_contended(lock);
}

static inline void os_unlock(struct os_lock *lock)
{
    os_note_unlocking(lock);
    pthread_mutex_unlock(&lock->mutex);
}

/* False once the deadline has passed. Not a cancellation point. */
bool os_cond_wait(pthread_cond_t *cond, struct os_lock *lock, weir_ns deadline);

static inline void os_relax(void)
{
#if defined __x86_64__ || defined __i386__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("isb");
#endif
}

void os_spin_until(weir_ns deadline);

#endif
