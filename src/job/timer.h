/* Timers, and the thread that fires them. They know nothing of jobs, and their owner supplies the
 * lock. The thread sleeps on a bell, so that a signal handler can wake it. */
#ifndef WEIR_JOB_TIMER_H
#define WEIR_JOB_TIMER_H

#include "base/heap.h"
#include "os/parker.h"

struct timer {
    struct heap_node node;
    void (*fire)(struct timer *timer);
};

struct timers {
    /* Takes the lock, calls timers_fire, and returns what that did. */
    weir_ns (*tick)(struct timers *timers);
    const char *name;
    struct heap heap;
    weir_ns wakes_at;
    bool is_started;
    atomic_bool is_stopping;
    pthread_t thread;
    struct os_bell bell;
};

/* Under the lock. */
int timers_start(struct timers *timers); /* unless it has; after this, setting cannot fail */
void timer_set(struct timers *timers, struct timer *timer, weir_ns due); /* WEIR_FOREVER: never */
weir_ns timers_fire(struct timers *timers); /* returns when the next is due */

void timers_stop(struct timers *timers); /* not under the lock */

#endif
