#include "pool/deque.h"

#include <errno.h>
#include <stdlib.h>

enum { FIRST_SIZE = 64, KEPT_SIZE = 1 << 16, LONG_RUN = 32 };

void deque_init(struct deque *deque)
{
    OS_ATOMIC(deque->head);
    OS_ATOMIC(deque->tail);
    pthread_mutex_init(&deque->lock, NULL);
}

void deque_free(struct deque *deque)
{
    pthread_mutex_destroy(&deque->lock);
    free(deque->slots);
}

static struct task *slot(const struct deque *deque, size_t position)
{
    return &deque->slots[position & (deque->size - 1)];
}

static int grow(struct deque *deque, size_t head, size_t tail)
{
    const size_t size = deque->size ? deque->size * 2 : FIRST_SIZE;
    struct task *slots = calloc(size, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    for (size_t i = head; i != tail; i++)
        slots[i & (size - 1)] = *slot(deque, i);
    free(deque->slots);
    deque->slots = slots;
    deque->size = size;
    return 0;
}

int deque_push(struct deque *deque, struct task task, size_t *position)
{
    os_lock(&deque->lock);
    const size_t head = load_relaxed(deque->head), tail = load_relaxed(deque->tail);
    const int rc = tail - head == deque->size ? grow(deque, head, tail) : 0;
    if (rc == 0) {
        *slot(deque, tail) = task;
        *position = tail;
        store_relaxed(deque->tail, tail + 1);
    }
    os_unlock(&deque->lock);
    return rc;
}

size_t deque_room(struct deque *deque, size_t wanted)
{
    os_lock(&deque->lock);
    const size_t head = load_relaxed(deque->head), tail = load_relaxed(deque->tail);
    if (deque->size - (tail - head) < wanted)
        grow(deque, head, tail);
    /* A large array is freed if a thief empties it. */
    const size_t room = deque->size > KEPT_SIZE ? 0 : deque->size - (tail - head);
    os_unlock(&deque->lock);
    return room < wanted ? room : wanted;
}

/* Under the lock. */
static inline void remove_at(struct deque *deque, size_t position)
{
    size_t head = load_relaxed(deque->head), tail = load_relaxed(deque->tail);
    slot(deque, position)->fn = NULL;
    if (position == head) {
        while (head != tail && !slot(deque, head)->fn)
            head++;
        store_relaxed(deque->head, head);
    } else {
        while (!slot(deque, tail - 1)->fn)
            tail--;
        store_relaxed(deque->tail, tail);
    }
    if (unlikely(head == tail && deque->size > KEPT_SIZE)) { /* give a burst's memory back */
        free(deque->slots);
        deque->slots = NULL;
        deque->size = 0;
    }
}

bool deque_take(struct deque *deque, enum deque_end end, struct task *task)
{
    os_lock(&deque->lock);
    const size_t head = load_relaxed(deque->head), tail = load_relaxed(deque->tail);
    if (head != tail) {
        const size_t position = end == DEQUE_OLDEST ? head : tail - 1;
        *task = *slot(deque, position);
        remove_at(deque, position);
    }
    os_unlock(&deque->lock);
    return head != tail;
}

size_t deque_steal(struct deque *deque, struct task *tasks, size_t most)
{
    os_lock(&deque->lock);
    const size_t head = load_relaxed(deque->head), length = deque_length(deque);
    size_t count = length > 0;
    while (count < most && count < length / 2 &&
           slot(deque, head + count)->fn == slot(deque, head)->fn)
        count++;
    if (count > 1 && count < LONG_RUN) /* their owner is likely to take these back */
        count = 1;
    for (size_t i = 0; i < count; i++)
        tasks[i] = *slot(deque, head + i);
    if (count > 0) {
        store_relaxed(deque->head, head + count - 1);
        remove_at(deque, head + count - 1);
    }
    os_unlock(&deque->lock);
    return count;
}

bool deque_retract(struct deque *deque, size_t position, struct task task)
{
    os_lock(&deque->lock);
    const size_t head = load_relaxed(deque->head), tail = load_relaxed(deque->tail);
    const bool found = position - head < tail - head && slot(deque, position)->fn == task.fn &&
                       slot(deque, position)->arg == task.arg;
    if (found)
        remove_at(deque, position);
    os_unlock(&deque->lock);
    return found;
}

bool deque_is_empty(struct deque *deque)
{
    os_lock(&deque->lock);
    const bool empty = deque_length(deque) == 0;
    os_unlock(&deque->lock);
    return empty;
}
