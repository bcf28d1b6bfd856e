#include "pool/deque.h"

#include <errno.h>
#include <stdlib.h>

enum { FIRST_SIZE = 64, KEPT_SIZE = 1 << 16 };

void deque_init(struct deque *deque)
{
    OS_ATOMIC(deque->head);
    OS_ATOMIC(deque->tail);
    os_lock_init(&deque->lock, RANK_QUEUE);
}

void deque_free(struct deque *deque)
{
    os_lock_free(&deque->lock);
    free(deque->slots);
}

static struct task *slot(const struct deque *deque, size_t position)
{
    return &deque->slots[position & (deque->size - 1)];
}

/* In place, so that a large array is remapped and not copied. One more bit of a position then
 * counts, and the tasks that have it set move to the new half. */
static int grow(struct deque *deque, size_t head, size_t tail)
{
    const size_t old = deque->size, size = old ? old * 2 : FIRST_SIZE;
    struct task *slots = reallocarray(deque->slots, size, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    for (size_t i = head; i != tail; i++)
        if (i & old)
            slots[i & (size - 1)] = slots[i & (old - 1)];
    deque->slots = slots;
    deque->size = size;
    return 0;
}

int deque_make_room(struct deque *deque)
{
    os_lock(&deque->lock);
    const size_t head = load_relaxed(deque->head), tail = load_relaxed(deque->tail);
    const int rc = tail - head == deque->size ? grow(deque, head, tail) : 0;
    deque->limit = head + deque->size;
    os_unlock(&deque->lock);
    return rc;
}

void deque_shrink(struct deque *deque)
{
    if (deque->size <= KEPT_SIZE || deque_length(deque) > 0)
        return;
    os_lock(&deque->lock);
    free(deque->slots);
    deque->slots = NULL;
    deque->size = 0;
    deque->limit = load_relaxed(deque->tail);
    os_unlock(&deque->lock);
}

/* Under the lock. Each moves its end past any holes. */
static void set_head(struct deque *deque, size_t head, size_t tail)
{
    while (head != tail && !slot(deque, head)->fn)
        head++;
    store_relaxed(deque->head, head);
}

static void set_tail(struct deque *deque, size_t head, size_t tail)
{
    while (tail != head && !slot(deque, tail - 1)->fn)
        tail--;
    store_relaxed(deque->tail, tail);
}

size_t deque_take(struct deque *deque, enum deque_end end, size_t most, struct task *first,
                  struct run *run)
{
    os_lock(&deque->lock);
    const size_t head = load_relaxed(deque->head), tail = load_acquire(deque->tail);
    OS_OBSERVE(deque);
    const size_t span = run_share(tail - head, most);
    size_t count = 0;
    for (size_t i = 0; i < span; i++) {
        const struct task task = *slot(deque, end == DEQUE_OLDEST ? head + i : tail - 1 - i);
        if (task.fn && count++ == 0)
            *first = task;
        else if (task.fn)
            run_set(run, count - 2, task);
    }
    if (count > 0)
        run_publish(run, count - 1, false);
    if (end == DEQUE_OLDEST)
        set_head(deque, head + span, tail);
    else
        set_tail(deque, head, tail - span);
    os_unlock(&deque->lock);
    return count;
}

bool deque_retract(struct deque *deque, size_t position, struct task task)
{
    os_lock(&deque->lock);
    const size_t head = load_relaxed(deque->head), tail = load_relaxed(deque->tail);
    const bool found = position - head < tail - head && slot(deque, position)->fn == task.fn &&
                       slot(deque, position)->arg == task.arg;
    if (found) {
        slot(deque, position)->fn = NULL;
        if (position == tail - 1)
            set_tail(deque, head, tail);
        else
            set_head(deque, head, tail);
    }
    os_unlock(&deque->lock);
    return found;
}
