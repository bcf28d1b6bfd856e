#include "os/parker.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* <linux/futex.h> is not part of every libc's headers. */
enum { FUTEX_WAKE_ONE_PROCESS = 1 | 128, FUTEX_WAIT_ONE_PROCESS = 0 | 128 };

void os_parker_init(struct os_parker *parker)
{
    os_lock_init(&parker->lock, RANK_PARKER);
    clock_cond_init(&parker->cond);
    parker->is_woken = false;
    OS_ATOMIC(parker->wakers);
    atomic_init(&parker->wakers, 0);
}

/* The sleeper can see is_woken, return and get here before its waker has signalled. */
void os_parker_free(struct os_parker *parker)
{
    while (load_acquire(parker->wakers) > 0)
        sched_yield();
    OS_OBSERVE(&parker->wakers);
    pthread_cond_destroy(&parker->cond);
    os_lock_free(&parker->lock);
}

bool os_park(struct os_parker *parker, weir_ns deadline)
{
    assert_no_lock_held();
    os_lock(&parker->lock);
    while (!parker->is_woken && os_cond_wait(&parker->cond, &parker->lock, deadline)) {
    }
    const bool is_woken = parker->is_woken;
    parker->is_woken = false;
    os_unlock(&parker->lock);
    return is_woken;
}

/* Signalling last spares the sleeper from waking up to a held lock. Helgrind objects to that. */
void os_unpark(struct os_parker *parker)
{
    atomic_fetch_add(&parker->wakers, 1);
    os_lock(&parker->lock);
    parker->is_woken = true;
    if (OS_HAS_DETECTOR)
        pthread_cond_signal(&parker->cond);
    os_unlock(&parker->lock);
    if (!OS_HAS_DETECTOR)
        pthread_cond_signal(&parker->cond);
    OS_PUBLISH(&parker->wakers);
    atomic_fetch_sub(&parker->wakers, 1);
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
