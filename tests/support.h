/* What the test programs share. Each defines add_tests, and support.c has main. */
#ifndef WEIR_TESTS_SUPPORT_H
#define WEIR_TESTS_SUPPORT_H

#include "base/clock.h"

#include <check.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir.h>

void add_tests(Suite *suite);
/* Each test runs in its own process, in a fresh directory. */
TCase *add_case(Suite *suite, const char *name);

/* ck_assert makes a system call even when it passes, which would hide races. */
#define expect(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition))
#define expect_eq(got, wanted)                                                                     \
    compare_at(__FILE__, __LINE__, #got, (long long)(got), (long long)(wanted))
#define expect_ok(call) expect_eq(call, 0)
__attribute__((noreturn)) void fail_at(const char *file, int line, const char *what);
void compare_at(const char *file, int line, const char *what, long long got, long long wanted);

/* For state that has no event to wait on. The test's time limit ends it. */
#define eventually(condition)                                                                      \
    while (!(condition))                                                                           \
    usleep(1000)

/* Under Valgrind or a sanitizer: sizes shrink, and memory and thread counts mean little. */
extern bool instrumented, under_valgrind;
size_t scaled(size_t count);

#define pool_with(...) make_pool(WEIR_POOL_OPTS(__VA_ARGS__))
#define group_with(pool, ...) make_group(pool, WEIR_GROUP_OPTS(__VA_ARGS__))
#define start_with(pool, fn, arg, ...) make_job(pool, fn, arg, WEIR_JOB_OPTS(__VA_ARGS__))
weir_pool *make_pool(const weir_pool_opts *opts);
weir_group *make_group(weir_pool *pool, const weir_group_opts *opts);
weir_job *make_job(weir_pool *pool, weir_job_fn *fn, void *arg, const weir_job_opts *opts);
weir_stats stats_of(weir_pool *pool);
weir_result finish(weir_job *job); /* waits and releases; the output is then gone */

/* Holds workers where a test wants them. */
struct barrier {
    sem_t arrived, opened;
};
void barrier_init(struct barrier *barrier);
void barrier_task(void *barrier);
int barrier_job(weir_job *self, void *barrier);
void barrier_await(struct barrier *barrier, int count);
void barrier_open(struct barrier *barrier, int count);
void occupy(weir_pool *pool, struct barrier *barrier, int workers);

/* Tracks how many are between enter and leave. */
struct gauge {
    atomic_int now, peak;
};
void gauge_enter(struct gauge *gauge);
void gauge_leave(struct gauge *gauge);

void count_task(void *counter); /* an atomic_size_t */
int count_job(weir_job *self, void *counter);
int fail_job(weir_job *self, void *unused);
void ignore_output(weir_job *job, const weir_output *output, void *unused);

pthread_t thread_of(void *(*fn)(void *), void *arg);
long join(pthread_t thread);
long status_field(const char *name); /* of /proc/self/status */
long context_switches(void);
int open_descriptors(void);
void write_file(const char *path, const char *text, mode_t mode);
uint64_t next_random(uint64_t *state);
uint64_t test_seed(void); /* WEIR_TEST_SEED, or a fixed one */

#endif
