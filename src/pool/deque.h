/* A thread's own queue, for what it submits from inside. It grows, so submitting never blocks.
 * Only the owner pushes and retracts; any worker may take. The lock is a leaf. */
#ifndef WEIR_POOL_DEQUE_H
#define WEIR_POOL_DEQUE_H

#include "pool/ring.h"

struct deque {
    pthread_mutex_t lock;
    struct task *slots; /* a NULL fn is a hole left by deque_retract, never at either end */
    size_t size;        /* 0 or a power of two */
    atomic_size_t head, tail;
};

enum deque_end { DEQUE_OLDEST, DEQUE_NEWEST };

void deque_init(struct deque *deque);
void deque_free(struct deque *deque);
int deque_push(struct deque *deque, struct task task, size_t *position);
/* How many of `wanted` pushes by the owner cannot fail. */
size_t deque_room(struct deque *deque, size_t wanted);
bool deque_take(struct deque *deque, enum deque_end end, struct task *task);
/* Takes the oldest task. From a long run of the same function it takes up to `most`, so that the
 * owner and a thief do not meet at the lock for each one. Returns how many. */
size_t deque_steal(struct deque *deque, struct task *tasks, size_t most);
/* Takes back the task with this argument if it is still at that position. */
bool deque_retract(struct deque *deque, size_t position, struct task task);
/* Looks under the lock, which orders the look against a push and what its pusher reads next. */
bool deque_is_empty(struct deque *deque);

/* A hint: it takes no lock. */
static inline size_t deque_length(const struct deque *deque)
{
    const size_t head = load_relaxed(deque->head), length = load_relaxed(deque->tail) - head;
    return length <= SIZE_MAX / 2 ? length : 0;
}

#endif
