/* The bounded ring between outside producers and the workers.
 *
 * Producers hold the pool's lock and consumers hold take_lock, so the two sides never wait for
 * each other. Each side keeps a copy of the other's index and reads the real one only when the
 * copy says "full" or "empty". Indexes count up for ever and wrap.
 *
 * Lock order: the pool's lock, then take_lock. */
#ifndef WEIR_POOL_RING_H
#define WEIR_POOL_RING_H

#include "os/sync.h"

struct task {
    weir_task_fn *fn;
    void *arg;
};

struct ring {
    struct task *slots;
    size_t mask, capacity;

    /* Written under the pool's lock. */
    OWN_CACHE_LINE atomic_size_t tail;
    size_t head_seen;

    OWN_CACHE_LINE pthread_mutex_t take_lock;
    size_t tail_seen;
    size_t alarm; /* takes until a blocked producer must be woken; 0: none is blocked */
    atomic_size_t head;
};

/* Slots were last touched by the other side, so each side fetches them this far ahead. */
#define RING_AHEAD ((size_t)32)

enum ring_take {
    RING_EMPTY,
    RING_TOOK,
    RING_TOOK_LAST, /* of those seen so far */
    RING_TOOK_ALARM /* and the caller must wake the blocked producer */
};

int ring_init(struct ring *ring, size_t capacity);
void ring_free(struct ring *ring);

/* Under the pool's lock, after ring_has_room said no. Asks for an alarm after `takes` more takes.
 * False if there is room after all. */
bool ring_set_alarm(struct ring *ring, size_t takes);

/* Needs no lock, and may then be out of date. */
static inline size_t ring_length(const struct ring *ring)
{
    const size_t head = load_acquire(ring->head); /* first, so that it cannot pass the tail */
    return load_acquire(ring->tail) - head;
}

/* Under the pool's lock. */
static inline bool ring_has_room(struct ring *ring)
{
    const size_t tail = load_relaxed(ring->tail);
    if (unlikely(tail - ring->head_seen == ring->capacity)) {
        ring->head_seen = load_acquire(ring->head);
        OS_OBSERVE(&ring->head);
    }
    return tail - ring->head_seen < ring->capacity;
}

/* Under the pool's lock, with room. */
static inline void ring_put(struct ring *ring, struct task task)
{
    const size_t tail = load_relaxed(ring->tail);
    if (tail - ring->head_seen + 2 * RING_AHEAD <= ring->capacity)
        os_prefetch_to_write(&ring->slots[(tail + RING_AHEAD) & ring->mask]);
    ring->slots[tail & ring->mask] = task;
    OS_PUBLISH(&ring->tail);
    store_release(ring->tail, tail + 1);
}

/* One at a time: a batch would park its tasks behind a slow one. */
static inline enum ring_take ring_take(struct ring *ring, struct task *task, struct task *upcoming)
{
    enum ring_take outcome = RING_EMPTY;
    os_lock(&ring->take_lock);
    const size_t head = load_relaxed(ring->head);
    if (unlikely(head == ring->tail_seen)) {
        ring->tail_seen = load_acquire(ring->tail);
        OS_OBSERVE(&ring->tail);
    }
    if (head != ring->tail_seen) {
        *task = ring->slots[head & ring->mask];
        if (ring->tail_seen - head > RING_AHEAD / 4)
            *upcoming = ring->slots[(head + RING_AHEAD / 4) & ring->mask];
        if (ring->tail_seen - head > RING_AHEAD)
            __builtin_prefetch(&ring->slots[(head + RING_AHEAD) & ring->mask]);
        OS_PUBLISH(&ring->head);
        store_release(ring->head, head + 1);
        outcome = head + 1 == ring->tail_seen ? RING_TOOK_LAST : RING_TOOK;
        if (unlikely(ring->alarm) && --ring->alarm == 0)
            outcome = RING_TOOK_ALARM;
    }
    os_unlock(&ring->take_lock);
    return outcome;
}

#endif
