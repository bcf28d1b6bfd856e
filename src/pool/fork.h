/* A worker's stack of forks: the second calls of the fork-joins that it is in the middle of.
 *
 * The owner pushes and pops at the tail. A thief takes the oldest, at the head, under the lock.
 * Each moves its own end and then reads the other's, and if they have crossed, the lock decides.
 * Both need a fence between the write and the read. Without one:
 *
 *     1. The owner lowers the tail, but the write lingers in its CPU. It reads the old head.
 *     2. The thief raises the head, and reads the old tail. Both now make the call.
 *
 * The owner pays for its fence only on the oldest few forks, which are the ones that thieves want.
 * The thief of any other makes every CPU fence, which costs microseconds but is rare. */
#ifndef WEIR_POOL_FORK_H
#define WEIR_POOL_FORK_H

#include "os/fpu.h"
#include "pool/pool.h"

enum fork_state { FORK_RUNNING, FORK_AWAITED, /* its owner sleeps */ FORK_DONE };

/* On the owner's stack. */
struct fork {
    struct task task;
    struct frame *frame;
    /* The thief sets the rest, under the owner's lock. Either then changes `state` without it. */
    os_fpu_modes modes;
    _Atomic enum fork_state state;
    struct worker *owner, *thief;
};

struct fork_slot {
    struct fork *_Atomic fork;
    _Atomic os_fpu_modes modes;
    atomic_bool is_fenced;
};

struct forks {
    atomic_size_t tail, head;
    size_t size;
    size_t fenced_depth; /* a fork with fewer than this many others waiting is fenced */
    struct fork_slot *slots;
    os_fpu_modes modes;   /* the owner's, at its last fenced fork */
    bool was_robbed;      /* the owner's: the last fork that it joined was stolen */
    atomic_size_t serial; /* tells one oldest fork from the next */
    struct os_lock lock;  /* guards the head, and the array against growing */
};

void forks_init(struct forks *forks);
void forks_free(struct forks *forks);
/* Gives a task that makes the oldest fork's call. With `parent`, only while that is running. */
bool forks_steal(struct worker *victim, const struct fork *parent, struct task *task);

/* Needs no lock, and may then be out of date. */
static inline size_t forks_length(const struct forks *forks)
{
    const size_t head = atomic_load(&forks->head), tail = atomic_load(&forks->tail);
    return tail > head ? tail - head : 0;
}

#endif
