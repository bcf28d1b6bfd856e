/* A worker's own queue, for what it submits from inside. It grows, so submitting never blocks.
 *
 * Only the owner writes the tail, and it pushes without the lock. Everything else is under it. */
#ifndef WEIR_POOL_DEQUE_H
#define WEIR_POOL_DEQUE_H

#include "pool/run.h"

struct deque {
    atomic_size_t tail;
    size_t limit;       /* the owner's: the tail may advance this far without the lock */
    struct task *slots; /* a NULL fn is a hole left by deque_retract, never at either end */
    size_t size;        /* 0 or a power of two */
    atomic_size_t head;
    struct os_lock lock;
};

enum deque_end { DEQUE_OLDEST, DEQUE_NEWEST /* for the owner only */ };

void deque_init(struct deque *deque);
void deque_free(struct deque *deque);
int deque_make_room(struct deque *deque);
void deque_shrink(struct deque *deque); /* by the owner: gives a burst's memory back */
/* Takes one task, and puts up to `most - 1` more into the caller's empty run. Returns how many. */
size_t deque_take(struct deque *deque, enum deque_end end, size_t most, struct task *first,
                  struct run *run);
/* By the owner: takes the task back if it is still at that position. */
bool deque_retract(struct deque *deque, size_t position, struct task task);

static inline int deque_push(struct deque *deque, struct task task, size_t *position)
{
    const size_t tail = load_relaxed(deque->tail);
    const int rc = unlikely(tail == deque->limit) ? deque_make_room(deque) : 0;
    if (rc == 0) {
        *position = tail;
        deque->slots[tail & (deque->size - 1)] = task;
        OS_PUBLISH(deque);
        atomic_store(&deque->tail, tail + 1); /* with the fence that idle.c relies on */
    }
    return rc;
}

/* Needs no lock, and may then be out of date. */
static inline size_t deque_length(const struct deque *deque)
{
    const size_t head = atomic_load(&deque->head), length = atomic_load(&deque->tail) - head;
    return length <= SIZE_MAX / 2 ? length : 0;
}

#endif
