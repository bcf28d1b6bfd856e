#include "pool/ring.h"

#include <errno.h>
#include <stdlib.h>

enum { LARGEST_FIRST_SIZE = 8192, LARGEST_IDLE_SIZE = 65536 };

/* Under the pool's lock. */
static int resize(struct ring *ring, size_t size)
{
    struct task *slots = malloc(size * sizeof *slots), *old = ring->slots;
    if (!slots)
        return -ENOMEM;
    os_lock(&ring->take_lock);
    const size_t tail = load_relaxed(ring->tail);
    for (size_t i = load_relaxed(ring->head); i != tail; i++)
        slots[i & (size - 1)] = old[i & (ring->size - 1)];
    ring->slots = slots;
    ring->size = size;
    os_unlock(&ring->take_lock);
    free(old);
    return 0;
}

int ring_init(struct ring *ring, size_t capacity)
{
    OS_ATOMIC(ring->head);
    OS_ATOMIC(ring->tail);
    os_lock_init(&ring->take_lock, RANK_QUEUE);
    size_t size = 1;
    while (size < capacity && size < LARGEST_FIRST_SIZE)
        size *= 2;
    ring->capacity = capacity;
    ring->limit = size < capacity ? size : capacity;
    return resize(ring, size);
}

void ring_free(struct ring *ring)
{
    os_lock_free(&ring->take_lock);
    free(ring->slots);
}

void ring_note_started(struct ring *ring, size_t started)
{
    const size_t tail = load_relaxed(ring->tail), waiting = tail - started;
    if (waiting >= ring->capacity || ring_has_room(ring))
        return;
    /* If it cannot grow, it is full until the workers catch up. */
    if (waiting > ring->size / 2 && ring->size < ring->capacity)
        resize(ring, ring->size * 2);
    const size_t most = ring->size < ring->capacity ? ring->size : ring->capacity;
    if (waiting < most)
        ring->limit = started + most;
}

void ring_shrink(struct ring *ring)
{
    if (ring->size > LARGEST_IDLE_SIZE && ring_length(ring) == 0 &&
        resize(ring, LARGEST_FIRST_SIZE) == 0)
        ring->limit = load_relaxed(ring->tail);
}

size_t ring_take(struct ring *ring, size_t most, struct task *first, struct run *run, size_t *left)
{
    os_lock(&ring->take_lock);
    const size_t head = load_relaxed(ring->head), mask = ring->size - 1;
    if (ring->tail_seen == head) {
        ring->tail_seen = load_acquire(ring->tail);
        OS_OBSERVE(&ring->tail);
    }
    const size_t count = run_share(ring->tail_seen - head, most);
    if (count > 0) {
        *first = ring->slots[head & mask];
        for (size_t i = 1; i < count; i++)
            run_set(run, i - 1, ring->slots[(head + i) & mask]);
        /* The run comes first. A producer that saw the new head and then an empty run would take
         * these tasks for started, and go over the capacity. */
        run_publish(run, count - 1, true);
        OS_PUBLISH(&ring->head);
        atomic_store(&ring->head, head + count);
    }
    *left = ring->tail_seen - head - count;
    os_unlock(&ring->take_lock);
    return count;
}
