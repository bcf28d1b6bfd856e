/* Atomics and fences, and what race detectors must be told about them. */
#ifndef WEIR_OS_ATOMIC_H
#define WEIR_OS_ATOMIC_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define load_relaxed(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define load_acquire(field) atomic_load_explicit(&(field), memory_order_acquire)
#define store_relaxed(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)
#define store_release(field, value) atomic_store_explicit(&(field), value, memory_order_release)

/* Helgrind understands no atomics, and ThreadSanitizer none in a library that was not built with
 * it. So each hand-over through an atomic is spelled out.
 *
 *     OS_ATOMIC(field)      this field is only used atomically
 *     OS_PUBLISH(address)   a release follows
 *     OS_OBSERVE(address)   the matching acquire came before
 *     OS_HAS_DETECTOR         a detector is listening to the two above */
#if defined WEIR_HELGRIND
#include <valgrind/helgrind.h>
#define OS_ATOMIC(field) VALGRIND_HG_DISABLE_CHECKING(&(field), sizeof(field))
#define OS_PUBLISH(address) ANNOTATE_HAPPENS_BEFORE(address)
#define OS_OBSERVE(address) ANNOTATE_HAPPENS_AFTER(address)
#define OS_HAS_DETECTOR true
#elif defined __SANITIZE_THREAD__ /* it is to check the atomics themselves */
#define OS_ATOMIC(field) ((void)0)
#define OS_PUBLISH(address) ((void)0)
#define OS_OBSERVE(address) ((void)0)
#define OS_HAS_DETECTOR false
#else
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): present if the program has the sanitizer */
__attribute__((weak, visibility("default"))) void __tsan_acquire(const volatile void *address);
__attribute__((weak, visibility("default"))) void __tsan_release(const volatile void *address);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */
#define OS_ATOMIC(field) ((void)0)
#define OS_PUBLISH(address) (unlikely(__tsan_release) ? __tsan_release(address) : (void)0)
#define OS_OBSERVE(address) (unlikely(__tsan_acquire) ? __tsan_acquire(address) : (void)0)
#define OS_HAS_DETECTOR (__tsan_acquire != NULL)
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

/* Zeroed memory on its own cache lines. */
#define os_new_aligned(type, size) ((type *)os_alloc_aligned(size))
char *os_alloc_aligned(size_t size);

/* A locked instruction waits for every earlier store, so a miss on one costs its whole latency. */
static inline void os_prefetch_to_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* Has every thread of the process run a full fence, which takes microseconds. A thread on a hot
 * path then needs only atomic_signal_fence, which costs nothing. False if it was refused. */
bool os_fence_all_threads(void);
bool os_can_fence_all_threads(void);

#endif
