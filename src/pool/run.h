/* A run: tasks that a worker has taken from a queue in one go, to pay for the queue's lock once.
 *
 * Only the owner fills it, and only when it is empty. Anyone claims the next task with one atomic,
 * so no task is stuck behind a slow one. Indexes count up for ever and wrap. */
#ifndef WEIR_POOL_RUN_H
#define WEIR_POOL_RUN_H

#include "pool/pool.h"

enum { RUN_MOST = 128, RUN_SHORT = 32 };

struct run {
    atomic_size_t next, end;
    atomic_size_t ring_end; /* the end of the last run that came from the ring */
    struct {
        weir_task_fn *_Atomic fn;
        void *_Atomic arg;
    } tasks[RUN_MOST];
};

/* What a worker knows of how long its tasks take, and how fast they come. */
struct run_timing {
    size_t most;      /* for the next run */
    size_t count;     /* of the last; 0 if there is none to judge by */
    weir_ns taken_at; /* the last */
    bool is_tiny;     /* the last tasks were over before another thread could have helped */
    /* Its view of the ring. */
    size_t left_in_ring;
    weir_ns looked_at;  /* the tail */
    bool has_caught_up; /* with a stream of several tasks */
    /* The other worker's run that it is keeping an eye on. */
    size_t suspect, suspect_end;
    weir_ns suspect_since;
};

/* How many of a queue's tasks to take: a short queue whole, and half of a longer one. */
static inline size_t run_share(size_t length, size_t most)
{
    const size_t share = length <= RUN_SHORT ? length : length / 2 + RUN_SHORT / 2;
    return share < most ? share : most;
}

/* Needs no lock. It may count tasks that have just been claimed, but misses none. */
static inline size_t run_length(const struct run *run)
{
    const size_t next = atomic_load(&run->next);
    return atomic_load(&run->end) - next;
}

/* The same, for tasks that count against the ring's capacity. */
static inline size_t run_length_from_ring(const struct run *run)
{
    const size_t next = atomic_load(&run->next), length = atomic_load(&run->ring_end) - next;
    return length <= SIZE_MAX / 2 ? length : 0;
}

static inline void run_set(struct run *run, size_t offset, struct task task)
{
    const size_t index = (load_relaxed(run->end) + offset) % RUN_MOST;
    store_relaxed(run->tasks[index].fn, task.fn);
    store_relaxed(run->tasks[index].arg, task.arg);
}

static inline void run_publish(struct run *run, size_t count, bool is_from_ring)
{
    if (count == 0)
        return;
    const size_t end = load_relaxed(run->end) + count;
    if (is_from_ring)
        store_relaxed(run->ring_end, end);
    OS_PUBLISH(run);
    atomic_store(&run->end, end);
}

/* The task is read before it is claimed, because the owner may refill the run right afterwards.
 * If it already has, then `next` has moved on, and what was read is thrown away. */
static inline bool run_claim(struct run *run, struct task *task)
{
    for (size_t next = load_acquire(run->next); next != load_acquire(run->end);) {
        task->fn = load_relaxed(run->tasks[next % RUN_MOST].fn);
        task->arg = load_relaxed(run->tasks[next % RUN_MOST].arg);
        if (atomic_compare_exchange_weak(&run->next, &next, next + 1)) {
            OS_OBSERVE(run);
            return true;
        }
    }
    return false;
}

#endif
