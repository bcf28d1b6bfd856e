#include "job/timer.h"

#include "base/list.h"
#include "os/thread.h"

enum { FIRED_PER_LOCK = 64 };

void timer_set(struct timers *timers, struct timer *timer, weir_ns due)
{
    heap_set(&timers->heap, &timer->node, due);
    if (due < timers->wakes_at) {
        timers->wakes_at = due;
        os_bell_ring(&timers->bell);
    }
}

weir_ns timers_fire(struct timers *timers)
{
    const weir_ns now = clock_now();
    struct heap_node *node;
    for (int i = 0; i < FIRED_PER_LOCK && (node = heap_pop_due(&timers->heap, now)); i++) {
        struct timer *timer = container_of(node, struct timer, node);
        timer->fire(timer);
    }
    return timers->wakes_at = heap_next_due(&timers->heap);
}

static void *timer_main(void *arg)
{
    struct timers *timers = arg;
    os_thread_name(timers->name, "timer");
    for (;;) {
        const unsigned heard = os_bell_listen(&timers->bell);
        if (atomic_load(&timers->is_stopping))
            return NULL;
        os_bell_wait(&timers->bell, heard, timers->tick(timers));
    }
}

int timers_start(struct timers *timers)
{
    if (timers->is_started)
        return 0;
    OS_ATOMIC(timers->is_stopping);
    const int rc = os_thread_start(&timers->thread, OS_SERVICE_STACK, timer_main, timers);
    timers->is_started = rc == 0;
    return rc;
}

void timers_stop(struct timers *timers)
{
    if (!timers->is_started)
        return;
    atomic_store(&timers->is_stopping, true);
    os_bell_ring(&timers->bell);
    pthread_join(timers->thread, NULL);
}
