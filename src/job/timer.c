/* The one timer heap, and the thread that serves it. Guarded by sched->lock.
 *
 * A job reserves its room in the heap while it can still be refused, so that parking never fails.
 * The thread sleeps on a bell rather than a condvar, because weir_pool_interrupt must be able to
 * wake it from a signal handler. */
#include "job/parts.h"

#include <errno.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 64, KEPT_CAPACITY = 4096, FIRED_PER_LOCK = 64 };

static void place(struct timers *timers, weir_job *job, size_t index)
{
    timers->heap[index] = job;
    job->heap_index = (unsigned)index;
}

/* Moves the job up or down from `index`, which is vacant, to where it belongs. */
static void sift(struct timers *timers, weir_job *job, size_t index)
{
    weir_job **heap = timers->heap;
    for (; index > 1 && job->due < heap[index / 2]->due; index /= 2)
        place(timers, heap[index / 2], index);
    for (size_t child; (child = index * 2) <= timers->count; index = child) {
        child += child < timers->count && heap[child + 1]->due < heap[child]->due;
        if (heap[child]->due >= job->due)
            break;
        place(timers, heap[child], index);
    }
    place(timers, job, index);
}

void timer_set(weir_job *job, weir_ns due)
{
    struct timers *timers = &job->sched->timers;
    const size_t index = job->heap_index;
    if (due != WEIR_FOREVER) {
        job->due = due;
        sift(timers, job, index ? index : ++timers->count);
        if (due < timers->wakes_at) {
            timers->wakes_at = due;
            os_bell_ring(&timers->bell);
        }
    } else if (index) {
        weir_job *last = timers->heap[timers->count--];
        if (last != job)
            sift(timers, last, index);
        job->heap_index = 0;
    }
}

static void *timer_main(void *arg)
{
    struct sched *sched = arg;
    struct timers *timers = &sched->timers;
    os_thread_name(sched->pool->name, "timer");
    for (;;) {
        const unsigned heard = os_bell_listen(&timers->bell);
        sched_heed_interrupt(sched);

        os_lock(&sched->lock);
        timers->wakes_at = 0; /* awake, so there is no need to ring */
        const weir_ns now = clock_now();
        for (int i = 0; i < FIRED_PER_LOCK && timers->count && timers->heap[1]->due <= now; i++) {
            weir_job *job = timers->heap[1];
            timer_set(job, WEIR_FOREVER);
            job_on_timer(job);
        }
        const weir_ns next = timers->wakes_at = timers->count ? timers->heap[1]->due : WEIR_FOREVER;
        const bool stopping = timers->stopping;
        sched_unlock(sched);

        if (stopping)
            return NULL;
        os_bell_wait(&timers->bell, heard, next);
    }
}

int timer_start(struct sched *sched)
{
    struct timers *timers = &sched->timers;
    if (timers->started)
        return 0;
    const int rc = os_thread_start(&timers->thread, OS_SERVICE_STACK, timer_main, sched);
    timers->started = rc == 0;
    return rc;
}

int timer_reserve(weir_job *job)
{
    struct timers *timers = &job->sched->timers;
    if (job->held & HELD_TIMER)
        return 0;
    const int rc = timer_start(job->sched);
    if (rc < 0)
        return rc;
    if (timers->reserved + 1 >= timers->capacity) {
        const size_t capacity = timers->capacity ? timers->capacity * 2 : FIRST_CAPACITY;
        weir_job **heap = reallocarray(timers->heap, capacity, sizeof(weir_job *));
        if (!heap)
            return -ENOMEM;
        timers->heap = heap;
        timers->capacity = capacity;
    }
    timers->reserved++;
    job->held |= HELD_TIMER;
    return 0;
}

void timer_unreserve(weir_job *job)
{
    struct timers *timers = &job->sched->timers;
    if (!(job->held & HELD_TIMER))
        return;
    job->held &= (uint8_t)~HELD_TIMER;
    if (--timers->reserved == 0 && timers->capacity > KEPT_CAPACITY) {
        free(timers->heap);
        timers->heap = NULL;
        timers->capacity = 0;
    }
}

void timer_stop(struct sched *sched)
{
    struct timers *timers = &sched->timers;
    os_lock(&sched->lock);
    timers->stopping = true;
    os_unlock(&sched->lock);
    if (timers->started) {
        os_bell_ring(&timers->bell);
        pthread_join(timers->thread, NULL);
    }
    free(timers->heap);
}
