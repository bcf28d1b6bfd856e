/* The bounded ring between outside producers and the workers.
 *
 * Producers hold the pool's lock and workers hold take_lock, so the two sides never wait for each
 * other. Indexes count up for ever and wrap. The array grows as far as the capacity, so memory
 * follows what is queued. */
#ifndef WEIR_POOL_RING_H
#define WEIR_POOL_RING_H

#include "pool/run.h"

struct ring {
    /* Written under both locks. */
    struct task *slots;
    size_t size; /* a power of two */
    size_t capacity;

    /* Written under the pool's lock. */
    OWN_CACHE_LINE atomic_size_t tail;
    size_t limit; /* the tail may advance this far without a look at the workers' side */

    OWN_CACHE_LINE struct os_lock take_lock;
    size_t tail_seen; /* the real tail is read only when this says that none is left */
    atomic_size_t head;
};

int ring_init(struct ring *ring, size_t capacity);
void ring_free(struct ring *ring);

/* Under the pool's lock. `started` is no more than the number of the ring's tasks that have
 * started. The others count against the capacity, even if they are in a run by now. */
void ring_note_started(struct ring *ring, size_t started);
void ring_shrink(struct ring *ring); /* if it is empty; under the pool's lock */

/* Takes the oldest task, and puts up to `most - 1` more into the caller's run, which is empty.
 * Returns how many in all. At least *left more remain. */
size_t ring_take(struct ring *ring, size_t most, struct task *first, struct run *run, size_t *left);

/* Needs no lock, and may then be out of date. */
static inline size_t ring_length(const struct ring *ring)
{
    const size_t head = atomic_load(&ring->head); /* first, so that it cannot pass the tail */
    return atomic_load(&ring->tail) - head;
}

/* Under the pool's lock. False may be out of date. */
static inline bool ring_has_room(const struct ring *ring)
{
    return load_relaxed(ring->tail) != ring->limit;
}

/* Under the pool's lock, with room. */
static inline void ring_put(struct ring *ring, struct task task)
{
    enum { AHEAD = 32 };
    const size_t tail = load_relaxed(ring->tail), mask = ring->size - 1;
    /* Workers have read those slots since we wrote them. Worth up to 1.8x on tiny tasks. */
    if (ring->limit - tail > 2 * AHEAD)
        os_prefetch_to_write(&ring->slots[(tail + AHEAD) & mask]);
    ring->slots[tail & mask] = task;
    OS_PUBLISH(&ring->tail);
    store_release(ring->tail, tail + 1);
}

#endif
