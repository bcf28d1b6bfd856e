/* Monotonic time, in arithmetic that saturates at WEIR_FOREVER. */
#ifndef WEIR_BASE_CLOCK_H
#define WEIR_BASE_CLOCK_H

#include <pthread.h>
#include <time.h>
#include <weir.h>

#define MICROSECONDS(n) ((weir_ns)(n)*1000)

static inline weir_ns clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return WEIR_SEC(now.tv_sec) + now.tv_nsec;
}

static inline weir_ns clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline weir_ns clock_min(weir_ns a, weir_ns b)
{
    return a < b ? a : b;
}

/* Neither argument is negative. */
static inline weir_ns clock_add(weir_ns time, weir_ns span)
{
    return span > WEIR_FOREVER - time ? WEIR_FOREVER : time + span;
}

/* A timeout of 0 or for ever needs no clock, and those are the ones on hot paths. */
static inline weir_ns clock_deadline(weir_ns timeout)
{
    return timeout == 0 || timeout == WEIR_FOREVER ? timeout : clock_add(clock_now(), timeout);
}

static inline bool clock_passed(weir_ns deadline)
{
    return deadline == 0 || (deadline != WEIR_FOREVER && clock_now() >= deadline);
}

/* Capped at 68 years of uptime, which a 32-bit time_t still holds. */
static inline struct timespec clock_timespec(weir_ns time)
{
    const weir_ns seconds = time / WEIR_SEC(1);
    return (struct timespec){.tv_sec = (time_t)(seconds < INT32_MAX ? seconds : INT32_MAX),
                             .tv_nsec = (long)(time % WEIR_SEC(1))};
}

/* A condvar whose deadlines are on this clock. */
static inline void clock_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attr;
    pthread_condattr_init(&attr);
    pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attr);
    pthread_condattr_destroy(&attr);
}

#endif
