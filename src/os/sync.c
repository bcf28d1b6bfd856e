#include "os/sync.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* <linux/futex.h> is not part of every libc's headers. */
enum { FUTEX_WAKE_ONE_PROCESS = 1 | 128, FUTEX_WAIT_ONE_PROCESS = 0 | 128 };

void os_spin_until(weir_ns deadline)
{
    while (clock_now() < deadline)
        os_relax();
}

/* Our locks are held for nanoseconds, so sleeping at once would cost far more than waiting. The
 * growing gaps leave the cache line with the holder, which then gets many turns for one miss. */
void os_lock_contended(pthread_mutex_t *mutex)
{
    for (weir_ns gap = 100; gap < MICROSECONDS(20); gap *= 2) {
        os_spin_until(clock_now() + gap);
        if (pthread_mutex_trylock(mutex) == 0)
            return;
    }
    pthread_mutex_lock(mutex);
}

bool os_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, weir_ns deadline)
{
    /* A thread cancelled here would leave the lock held and its stack in a waiting list. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const struct timespec until = clock_timespec(deadline);
    const int rc = deadline == WEIR_FOREVER ? pthread_cond_wait(cond, mutex)
                                            : pthread_cond_timedwait(cond, mutex, &until);
    pthread_setcancelstate(cancel_state, &cancel_state);
    return rc != ETIMEDOUT;
}

char *os_alloc_aligned(size_t size)
{
    size = (size + OS_CACHE_LINE - 1) / OS_CACHE_LINE * OS_CACHE_LINE;
    char *memory = aligned_alloc(OS_CACHE_LINE, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void os_bell_ring(struct os_bell *bell)
{
    atomic_fetch_add(&bell->rings, 1);
    syscall(SYS_futex, &bell->rings, FUTEX_WAKE_ONE_PROCESS, 1, NULL, NULL, 0);
}

unsigned os_bell_listen(const struct os_bell *bell)
{
    return atomic_load(&bell->rings);
}

void os_bell_wait(struct os_bell *bell, unsigned heard, weir_ns deadline)
{
    const weir_ns left = deadline - clock_now();
    if (left <= 0)
        return;
    /* The system call takes two longs, whatever the libc's time_t is. */
    const struct timespec span = clock_timespec(left);
    const long timeout[] = {(long)span.tv_sec, span.tv_nsec};
    syscall(SYS_futex, &bell->rings, FUTEX_WAIT_ONE_PROCESS, heard,
            deadline == WEIR_FOREVER ? NULL : timeout, NULL, 0);
}
