/* Fork-join. fork.h explains how the owner and a thief agree on who makes a call. */
#include "pool/internal.h"

#include <stdlib.h>

#define THIEF_RETURN MICROSECONDS(1)

enum { FIRST_SIZE = 64, FENCED_DEPTH = 6 };

void forks_init(struct forks *forks)
{
    OS_ATOMIC(forks->tail);
    OS_ATOMIC(forks->head);
    OS_ATOMIC(forks->serial);
    os_lock_init(&forks->lock, RANK_QUEUE);
    /* A race detector is told only of fenced forks. */
    forks->fenced_depth =
        os_can_fence_all_threads() && !OS_HAS_DETECTOR ? FENCED_DEPTH : SIZE_MAX / 2;
}

void forks_free(struct forks *forks)
{
    os_lock_free(&forks->lock);
    free(forks->slots);
}

/* ---- The thief ---- */

static void run_stolen(void *arg)
{
    struct fork *fork = arg;
    struct worker *self = fork->thief, *owner = fork->owner;
    struct frame *own_frame = self->data.frame;
    const os_fpu_modes own_modes = os_fpu_get();
    self->data.frame = fork->frame;
    if (fork->modes != own_modes)
        os_fpu_set(fork->modes);
    fork->task.fn(fork->task.arg);
    if (fork->modes != own_modes)
        os_fpu_set(own_modes);
    self->data.frame = own_frame;

    /* The fork is on the owner's stack, and may be gone after this. */
    OS_PUBLISH(fork);
    if (atomic_exchange(&fork->state, FORK_DONE) == FORK_AWAITED)
        os_unpark(&owner->parker);
}

bool forks_steal(struct worker *victim, const struct fork *parent, struct task *task)
{
    struct forks *forks = &victim->forks;
    if (forks_length(forks) == 0)
        return false;
    os_lock(&forks->lock);
    const size_t head = load_relaxed(forks->head);
    atomic_store(&forks->head, head + 1);
    bool is_ours = atomic_load(&forks->tail) > head;
    if (is_ours && !load_acquire(forks->slots[head].is_fenced))
        is_ours = os_fence_all_threads() && atomic_load(&forks->tail) > head;
    /* A victim that has finished `parent` is at other work by now. */
    if (is_ours && (!parent || atomic_load(&parent->state) != FORK_DONE)) {
        OS_OBSERVE(forks);
        struct fork *fork = load_acquire(forks->slots[head].fork);
        OS_ATOMIC(fork->state);
        fork->modes = load_relaxed(forks->slots[head].modes);
        store_relaxed(fork->state, FORK_RUNNING);
        fork->owner = victim;
        fork->thief = worker_in(victim->pool);
        *task = (struct task){run_stolen, fork};
    } else {
        is_ours = false;
        atomic_store(&forks->head, head);
    }
    os_unlock(&forks->lock);
    return is_ours;
}

/* ---- The owner ---- */

/* Meanwhile it helps the thief, whose forks are all part of the stolen call. It runs nothing else,
 * because any other task might want a mutex that this thread holds. */
static void await_thief(struct worker *self, struct fork *fork)
{
    struct pool *pool = self->pool;
    const weir_ns patience = pool->may_spin ? POOL_SPIN : 0;
    for (weir_ns end = 0; load_acquire(fork->state) != FORK_DONE; os_relax()) {
        struct task task;
        if (worker_stack_room(self) != STACK_FULL && forks_steal(fork->thief, fork, &task)) {
            task.fn(task.arg);
            end = 0;
        } else if (end == 0) {
            end = clock_now() + patience;
        } else if (clock_now() >= end) {
            if (atomic_compare_exchange_strong(&fork->state, &(enum fork_state){FORK_RUNNING},
                                               FORK_AWAITED)) {
                pool_block(self);
                pool_wake_if_needed(pool);
                os_park(&self->parker, WEIR_FOREVER);
                pool_unblock(self);
            }
            break;
        }
    }
    OS_OBSERVE(fork);
}

/* The ends have crossed, but the thief may yet back off. */
static __attribute__((noinline)) void join_contested(struct worker *self, struct fork *fork)
{
    struct forks *forks = &self->forks;
    const size_t tail = load_relaxed(forks->tail);
    os_lock(&forks->lock);
    const bool is_stolen = load_relaxed(forks->head) > tail;
    if (is_stolen)
        store_relaxed(forks->head, tail);
    os_unlock(&forks->lock);
    if (is_stolen)
        await_thief(self, fork);
    else
        fork->task.fn(fork->task.arg);
    forks->was_robbed = is_stolen && self->pool->may_spin;
}

static bool grow(struct forks *forks)
{
    const size_t size = forks->size ? forks->size * 2 : FIRST_SIZE;
    os_lock(&forks->lock);
    struct fork_slot *slots = reallocarray(forks->slots, size, sizeof *slots);
    if (slots) {
        for (size_t i = 0; i < size; i++)
            OS_ATOMIC(slots[i]);
        forks->slots = slots;
        forks->size = size;
    }
    os_unlock(&forks->lock);
    return slots != NULL;
}

static inline void fill_slot(struct worker *self, size_t index, struct fork *fork, bool is_fenced)
{
    struct fork_slot *slot = &self->forks.slots[index];
    fork->frame = self->data.frame;
    store_relaxed(slot->modes, self->forks.modes);
    store_release(slot->fork, fork);
    store_release(slot->is_fenced, is_fenced);
}

/* The thief of the last fork is likely to be back in a moment, far sooner than a sleeper could
 * wake. Worth 1.2x on a short loop that is repeated. */
static void wake_thief(struct worker *self, size_t index)
{
    const struct pool *pool = self->pool;
    const struct forks *forks = &self->forks;
    for (const weir_ns end = forks->was_robbed ? clock_now() + THIEF_RETURN : 0;
         load_relaxed(pool->wake_above) == 0 && load_relaxed(forks->head) <= index &&
         !clock_passed(end);)
        os_relax();
    pool_wake_if_needed(self->pool);
}

void fork_join_fenced(struct worker *self, struct task a, struct task b)
{
    struct forks *forks = &self->forks;
    const size_t tail = load_relaxed(forks->tail);
    if ((tail == forks->size && !grow(forks)) || self->is_leaving) {
        a.fn(a.arg);
        b.fn(b.arg);
        return;
    }
    struct fork fork;
    fork.task = b;
    forks->modes = os_fpu_get();
    if (tail == load_relaxed(forks->head))
        store_relaxed(forks->serial, load_relaxed(forks->serial) + 1);
    fill_slot(self, tail, &fork, true);
    OS_PUBLISH(forks);
    atomic_store(&forks->tail, tail + 1);
    if (atomic_load(&self->pool->wake_above) == 0)
        wake_thief(self, tail);
    forks->was_robbed = false;

    a.fn(a.arg);

    atomic_store(&forks->tail, tail);
    if (atomic_load(&forks->head) > tail)
        join_contested(self, &fork);
    else
        b.fn(b.arg);
}

struct pair {
    struct task a, b;
};

static void fork_pair(void *arg)
{
    const struct pair *pair = arg;
    fork_join_fenced(current_worker, pair->a, pair->b);
}

static __attribute__((noinline)) int fork_join_slowly(struct pool *pool, weir_task_fn *a,
                                                      void *a_arg, weir_task_fn *b, void *b_arg)
{
    struct pair pair = {{a, a_arg}, {b, b_arg}};
    struct worker *self = worker_in(pool);
    if (!self)
        return pool_call(pool, (struct task){fork_pair, &pair});
    fork_join_fenced(self, pair.a, pair.b);
    return 0;
}

/* This fork wakes nobody. Older ones are waiting, so a thread has been woken already if one could
 * be, and whoever takes the last of those looks again. */
int pool_fork_join(struct pool *pool, weir_task_fn *a, void *a_arg, weir_task_fn *b, void *b_arg)
{
    struct worker *self = current_worker;
    if (unlikely(!self || self->pool != pool))
        return fork_join_slowly(pool, a, a_arg, b, b_arg);
    struct forks *forks = &self->forks;
    const size_t tail = load_relaxed(forks->tail);
    if (unlikely(tail < load_relaxed(forks->head) + forks->fenced_depth || tail == forks->size))
        return fork_join_slowly(pool, a, a_arg, b, b_arg);

    struct fork fork;
    fork.task = (struct task){b, b_arg};
    fill_slot(self, tail, &fork, false);
    store_release(forks->tail, tail + 1);

    a(a_arg);

    store_relaxed(forks->tail, tail);
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(load_relaxed(forks->head) > tail))
        join_contested(self, &fork);
    else
        fork.task.fn(fork.task.arg);
    return 0;
}
