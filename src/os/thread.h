/* Threads that stay out of the host's way, and noticing a fork. */
#ifndef WEIR_OS_THREAD_H
#define WEIR_OS_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* For threads that run no user code. */
enum { OS_SERVICE_STACK = 512 * 1024 };

/* The thread starts with every asynchronous signal blocked. */
int os_thread_start(pthread_t *thread, size_t stack_size, void *(*main)(void *), void *arg);
/* Names the calling thread PREFIX-SUFFIX, shortening the prefix to fit. */
void os_thread_name(const char *prefix, const char *suffix);

/* A page that the kernel zeroes in the child of a fork, so the test is one load. */
struct os_fork_guard {
    volatile char *page;
};
int os_fork_guard_init(struct os_fork_guard *guard);
void os_fork_guard_free(struct os_fork_guard *guard);

static inline bool os_forked(const struct os_fork_guard *guard)
{
    return !*guard->page;
}

#endif
