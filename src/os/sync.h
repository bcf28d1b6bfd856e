/* Locks, condition variables, bounded spinning, and what Helgrind must be told about atomics. */
#ifndef WEIR_OS_SYNC_H
#define WEIR_OS_SYNC_H

#include "base/clock.h"

#include <pthread.h>
#include <stdatomic.h>

#ifdef WEIR_HELGRIND
#include <valgrind/helgrind.h>
#define OS_ATOMIC(field) VALGRIND_HG_DISABLE_CHECKING(&(field), sizeof(field))
#define OS_PUBLISH(object) ANNOTATE_HAPPENS_BEFORE(object)
#define OS_OBSERVE(object) ANNOTATE_HAPPENS_AFTER(object)
#define OS_SIGNAL_UNLOCKED false
#else
#define OS_ATOMIC(field) ((void)0)   /* this field is only used atomically */
#define OS_PUBLISH(object) ((void)0) /* a release on this object follows */
#define OS_OBSERVE(object) ((void)0) /* an acquire on this object came before */
#define OS_SIGNAL_UNLOCKED true      /* a condvar may be signalled after its mutex is released */
#endif

/* musl cannot dlopen a library that uses the faster model. */
#ifdef __GLIBC__
#define OS_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define OS_THREAD_LOCAL _Thread_local
#endif

/* Two lines, because adjacent lines are prefetched in pairs. */
#define OS_CACHE_LINE 128
#define OWN_CACHE_LINE _Alignas(OS_CACHE_LINE)

#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define load_relaxed(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define load_acquire(field) atomic_load_explicit(&(field), memory_order_acquire)
#define store_relaxed(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)
#define store_release(field, value) atomic_store_explicit(&(field), value, memory_order_release)

static inline void os_relax(void)
{
#if defined __x86_64__ || defined __i386__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("isb");
#endif
}

/* A locked instruction waits for every earlier store, so a miss on one costs its whole latency. */
static inline void os_prefetch_to_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

void os_spin_until(weir_ns deadline);
void os_lock_contended(pthread_mutex_t *mutex);

static inline void os_lock(pthread_mutex_t *mutex)
{
    if (unlikely(pthread_mutex_trylock(mutex) != 0))
        os_lock_contended(mutex);
}

static inline void os_unlock(pthread_mutex_t *mutex)
{
    pthread_mutex_unlock(mutex);
}

/* False once the deadline has passed. Not a cancellation point. */
bool os_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, weir_ns deadline);

/* Zeroed memory on its own cache lines. */
#define os_new_aligned(type, size) ((type *)os_alloc_aligned(size))
char *os_alloc_aligned(size_t size);

/* A wake-up for one thread that a signal handler may ring. Listen, look for work, then wait. */
struct os_bell {
    atomic_uint rings;
};
void os_bell_ring(struct os_bell *bell);
unsigned os_bell_listen(const struct os_bell *bell);
void os_bell_wait(struct os_bell *bell, unsigned heard, weir_ns deadline);

#endif
