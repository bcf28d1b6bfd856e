/* The pool: queues of tasks, and the threads that run them. It knows nothing of jobs.
 * This is all that the layers above see of it. internal.h has the structs and the locks. */
#ifndef WEIR_POOL_POOL_H
#define WEIR_POOL_POOL_H

#include "base/list.h"
#include "os/cpu.h"
#include "os/lock.h"

/* Longer than it takes to wake a thread, so that two threads in a dialogue both stay awake. */
#define POOL_SPIN MICROSECONDS(50)

struct pool;
struct worker; /* a thread inside the pool, or the vacant place of one */

struct task {
    weir_task_fn *fn;
    void *arg;
};

/* Room for a task on the ready list, which is intrusive and so cannot fill. All zeroes at first. */
struct ready {
    struct link link; /* prev is NULL while it is on no list */
};

/* Workers that a call has chosen to wake. The caller passes them to pool_wake once it holds no
 * lock, because that may take a system call or a new thread. */
struct wakeups {
    struct worker *first;
};

/* What a worker keeps for the layer above, which defines both structs. */
struct worker_data {
    struct frame *frame; /* the ranges and branches of a call inherit this, on any thread */
    struct job_local *local;
};

static inline struct worker_data *worker_data(struct worker *worker)
{
    return (struct worker_data *)worker; /* it is the first member */
}

/* ---- pool.c: the pool as a whole ---- */

struct pool_setup {
    weir_pool_opts opts; /* with its defaults filled in */
    struct os_affinity affinity;
    size_t local_size;      /* of a struct job_local */
    weir_task_fn *on_ready; /* is called with each entry of the ready list */
};

int pool_create(struct pool **out, const struct pool_setup *setup); /* it has no threads yet */
int pool_start(struct pool *pool);
void pool_close(struct pool *pool, struct wakeups *wakeups);
void pool_close_quietly(struct pool *pool); /* async-signal-safe, and wakes nobody */
void pool_set_paused(struct pool *pool, bool paused, struct wakeups *wakeups);
int pool_drain(struct pool *pool, weir_ns deadline); /* between pool_visit and pool_leave */
void pool_finish(struct pool *pool); /* after close: the workers leave as soon as it is drained */
void pool_join(struct pool *pool);   /* after pool_finish and a drain */
void pool_free(struct pool *pool);

bool pool_is_closed(const struct pool *pool);
bool pool_is_paused(const struct pool *pool);
const struct pool_setup *pool_setup(const struct pool *pool);
void pool_stats(struct pool *pool, weir_stats *stats);

/* The pool is not drained while the layer above has work pending. */
void pool_add_pending(struct pool *pool);
void pool_drop_pending(struct pool *pool, struct wakeups *wakeups);
/* Brackets a call from outside that blocks: pool_join waits for it. */
void pool_visit(struct pool *pool);
void pool_leave(struct pool *pool);

/* ---- submit.c: adding tasks ---- */

int pool_submit(struct pool *pool, struct task task, weir_ns timeout);
ptrdiff_t pool_submit_batch(struct pool *pool, weir_task_fn *fn, void *const args[], size_t n);
/* From outside, without blocking. -ETIMEDOUT if the ring is full. */
int pool_offer(struct pool *pool, struct task task, struct wakeups *wakeups);
void pool_await_room(struct pool *pool); /* or close */
/* From inside. *position is set before any other thread can take the task. */
int pool_push(struct worker *self, struct task task, size_t *position, struct wakeups *wakeups);
bool pool_retract(struct worker *self, struct task task,
                  size_t position); /* if it is still there */
/* False if the entry was on the list already, and has only moved. */
bool pool_post(struct pool *pool, struct ready *entry, bool urgent, struct wakeups *wakeups);
bool pool_withdraw(struct pool *pool, struct ready *entry); /* if it is still on the list */

/* ---- threads.c: who is inside ---- */

void pool_wake(struct wakeups wakeups);
void pool_wake_if_needed(struct pool *pool); /* with no lock held */
int pool_resize(struct pool *pool, size_t workers);

struct worker *pool_worker(const struct pool *pool); /* the calling thread; NULL outside */
struct worker *pool_current_worker(void);            /* in a task: the one that runs it */
/* Workers are numbered from 0 and never freed. NULL for a number that was never used. */
size_t pool_index_limit(const struct pool *pool);
struct worker *pool_worker_at(const struct pool *pool, size_t index);
size_t worker_index(const struct worker *worker);
bool worker_is_leaving(const struct worker *self); /* it is in its stop hook */
/* Has it sleep at once if it next runs out of work, since a child needs the CPU more than a search
 * does. Worth 1.35x on a child's large output. */
void worker_skip_search(struct worker *self);

enum stack_room {
    STACK_AMPLE,
    STACK_TIGHT, /* half used, or a guest's, whose size we do not know */
    STACK_FULL
};
enum stack_room worker_stack_room(const struct worker *self);

/* Brackets a sleep in the middle of a task, during which another thread may stand in. Between the
 * two, the sleeper calls pool_wake_if_needed. Whoever wakes it may unblock it. */
void pool_block(struct worker *worker);
void pool_unblock(struct worker *worker);

enum hand_over {
    HAND_OVER_DONE,
    HAND_OVER_LATER, /* the only free threads are looking for work just now */
    HAND_OVER_NEVER  /* every thread is taken, and there can be no more */
};
/* Runs the task at once, on a sleeping thread or a new one. With no lock held. */
enum hand_over pool_hand_over(struct pool *pool, struct task task);

/* ---- fork.c, loop.c and reduce.c ---- */

struct reducer {
    weir_fold_fn *fold;
    weir_merge_fn *merge;
    void *arg;
    size_t size;
};

int pool_reduce(struct pool *pool, size_t n, size_t grain, void *result, struct reducer reducer);

int pool_fork_join(struct pool *pool, weir_task_fn *a, void *a_arg, weir_task_fn *b, void *b_arg);
int pool_for(struct pool *pool, size_t n, size_t grain, weir_range_fn *fn, void *arg);

#endif
