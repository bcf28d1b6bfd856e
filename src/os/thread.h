/* Threads that stay out of the host's way, and noticing a fork. */
#ifndef WEIR_OS_THREAD_H
#define WEIR_OS_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* For threads that run no user code. */
enum { OS_SERVICE_STACK = 512 * 1024 };

/* The thread has `stack_size` to use, and starts with asynchronous signals blocked. */
int os_thread_start(pthread_t *thread, size_t stack_size, void *(*main)(void *), void *arg);
/* Names the calling thread PREFIX-SUFFIX, shortening the prefix to fit. */
void os_thread_name(const char *prefix, const char *suffix);

/* Goes up in the child of a fork. What was made under a lower number has lost its threads. */
extern __attribute__((visibility("hidden"))) unsigned os_fork_generation;

#endif
