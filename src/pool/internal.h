/* What the pool's own files share.
 *
 * A task waits in one of five places.
 *
 *     the ring     bounded, filled from outside                 ring.h
 *     a deque      a worker's own, filled from inside           deque.h
 *     a run        the next few tasks that a worker has taken   run.h
 *     a fork       the second call of a fork-join               fork.h
 *     ready list   jobs that have come back from a wait
 *
 * Any worker may take from any of them. pool->lock guards the ring's tail, the ready list and the
 * state of every worker. No lock is held while a task runs.
 *
 * Calls point down this list: reduce.c; loop.c; fork.c; guest.c, submit.c and pool.c; threads.c;
 * worker.c; idle.c; state.c. One call points back up: a worker passes those it wakes to pool_wake.
 */
#ifndef WEIR_POOL_INTERNAL_H
#define WEIR_POOL_INTERNAL_H

#include "os/parker.h"
#include "pool/deque.h"
#include "pool/fork.h"
#include "pool/pace.h"
#include "pool/ring.h"

/*     GUEST <--> VACANT <--> STARTING --> BUSY <--> BLOCKED
 *                  ^                       ^ ^-----------. handed a task
 *                  |                       v             |
 *               LEAVING <----------- SEARCHING <--> ASLEEP
 *                  ^-------------------------------------'
 *
 * A worker whose index is below pool->workers is a regular. The others are spares. Unless it is
 * handed a task, a spare works only while no more than pool->workers threads are awake. */
enum worker_state {
    WORKER_VACANT,
    WORKER_GUEST,     /* an outside thread, in a loop or a fork-join */
    WORKER_STARTING,  /* its thread is being created, and will search first */
    WORKER_BUSY,      /* it may be running a task; only a busy worker takes one */
    WORKER_BLOCKED,   /* asleep in the middle of a task */
    WORKER_SEARCHING, /* spinning, or woken and on its way */
    WORKER_ASLEEP,
    WORKER_LEAVING, /* in its stop hook */
    WORKER_STATES
};

struct worker {
    struct worker_data data;
    struct pool *pool;
    size_t index;

    /* Its thread's own. */
    struct worker *outer; /* what a guest is in another pool */
    uintptr_t stack_start;
    bool is_guest, is_leaving;
    bool spin_pays; /* its last idle spell was short enough to have spun through */
    bool is_readys_turn;
    unsigned turn;
    size_t next_victim;
    struct run_timing timing;
    struct pace_memory paces;

    OWN_CACHE_LINE struct forks forks;
    OWN_CACHE_LINE struct deque deque;
    OWN_CACHE_LINE struct run run;

    /* Under pool->lock. */
    OWN_CACHE_LINE _Atomic enum worker_state state;
    struct link sleeper;
    struct link leftover; /* in pool->leftovers, if has_leftovers */
    bool has_leftovers;
    bool is_joinable; /* nobody has joined `thread`, which has or last had this index */
    pthread_t thread;

    /* Set under pool->lock by whoever chooses to wake it. Nobody else can until it sleeps again. */
    struct worker *next_woken;
    bool is_woken_for_ready;
    struct task handed;
    struct os_parker parker;
};

/* Reasons for a worker to look up from its run. */
enum {
    ALERT_READY = 1 << 0,
    ALERT_URGENT = 1 << 1,
    ALERT_PAUSED = 1 << 2,
    ALERT_HALF_ROOM = 1 << 3, /* a producer sleeps until the ring is half empty */
    ALERT_ANY_ROOM = 1 << 4   /* ... until any task from the ring starts */
};

struct pool {
    /* Fixed, or written rarely and under the lock. */
    struct worker *_Atomic *table; /* by index; max_threads long */
    atomic_size_t workers;
    atomic_size_t span;        /* no worker from this index on has a thread or a task */
    atomic_size_t index_limit; /* ... or has ever had one */
    atomic_bool closed;        /* also set by signal handlers, without the lock */
    bool may_spin;             /* there is more than one CPU */
    char name[16];
    pthread_mutex_t hook_gate; /* held until pool_start knows whether it has failed */
    bool has_failed;           /* under hook_gate */
    struct pool_setup setup;

    /* Summaries of what the lock guards, which state_publish keeps true. */
    OWN_CACHE_LINE atomic_uint alerts;
    OWN_CACHE_LINE atomic_size_t wake_above; /* more waiting tasks than this need another thread */
    atomic_bool has_surplus;                 /* a spare is to stop */

    OWN_CACHE_LINE struct os_lock lock;
    bool is_paused;
    unsigned room_wanted; /* ALERT_HALF_ROOM, ALERT_ANY_ROOM or 0 */
    size_t in_state[WORKER_STATES];
    size_t spinners; /* searchers that are on a CPU, and not just on their way */
    size_t filled;   /* indexes below `workers` that are not vacant */
    struct list sleepers, spare_sleepers; /* the latest first */
    struct list leftovers;                /* workers that stopped with tasks of their own queued */
    struct list urgent, ready;
    atomic_size_t ready_count;
    struct list producers; /* blocked on a full ring, in order of arrival */
    bool producer_spins;
    size_t pending; /* guests, and work that the layer above has */
    size_t visitors;
    uint64_t drains;                /* times that the pool has been found drained */
    pthread_cond_t quiet;           /* for pool_drain and pool_join; always broadcast */
    bool is_finishing, is_stopping; /* the first turns into the second when the pool is drained */

    struct ring ring;
};

/* An outside thread that waits for room in the ring. */
struct producer {
    struct link link;
    pthread_cond_t wake; /* it is first in line and there is room, or the pool has closed */
};

extern __attribute__((visibility("hidden"))) OS_THREAD_LOCAL struct worker *current_worker;

static inline struct worker *worker_in(const struct pool *pool)
{
    struct worker *worker = current_worker;
    while (worker && worker->pool != pool)
        worker = worker->outer;
    return worker;
}

static inline struct worker *worker_at(const struct pool *pool, size_t index)
{
    struct worker *worker = load_acquire(pool->table[index]);
    OS_OBSERVE(&pool->table[index]);
    return worker;
}

/* Needs no lock, and no shared lock is held around it. */
#define each_worker(worker, pool)                                                                  \
    for (size_t index_ = 0, span_ = load_acquire((pool)->span); index_ < span_; index_++)          \
        for (struct worker * (worker) = worker_at(pool, index_); (worker); (worker) = NULL)

static inline bool is_spare(const struct worker *worker)
{
    return worker->index >= load_relaxed(worker->pool->workers);
}

static inline bool must_step_down(const struct worker *worker)
{
    return unlikely(is_spare(worker)) && load_relaxed(worker->pool->has_surplus);
}

static inline size_t own_tasks(const struct worker *worker)
{
    return deque_length(&worker->deque) + run_length(&worker->run);
}

/* ---- state.c. Under pool->lock. ---- */

void state_move(struct worker *worker, enum worker_state to);
void state_publish(struct pool *pool); /* after changing anything that the summaries depend on */
size_t state_busy(const struct pool *pool);
size_t state_awake(const struct pool *pool);
struct worker *state_vacancy(struct pool *pool, size_t from); /* NULL if there is none to be had */
struct worker *state_sleeper(const struct pool *pool);        /* one that may be woken, or NULL */
void state_rouse(struct worker *worker, struct wakeups *wakeups); /* a sleeper, or a vacancy */
void state_rouse_one(struct pool *pool, struct wakeups *wakeups);
void state_wake_producer(struct pool *pool);
void state_note_leftovers(struct worker *worker);
void state_check_drained(struct pool *pool, struct wakeups *wakeups);
void state_stop(struct pool *pool, struct wakeups *wakeups);

/* After adding one task, under the lock. */
static inline void rouse_if_none_searches(struct pool *pool, struct wakeups *wakeups)
{
    if (unlikely(load_relaxed(pool->wake_above) == 0))
        state_rouse_one(pool, wakeups);
}

/* ---- idle.c. With no lock held. ---- */

/* Chooses up to `most` threads to wake, if more tasks wait than there are searchers. */
void idle_rouse_for_work(struct pool *pool, size_t most, struct wakeups *wakeups);
bool idle_await_work(struct worker *self); /* true: it is busy again; false: it is leaving */

/* ---- worker.c ---- */

void worker_work(struct worker *self); /* until it is to leave */

/* ---- guest.c ---- */

/* Runs the task inside the pool, even if the caller is outside, and returns when it is done. */
int pool_call(struct pool *pool, struct task task);

/* ---- loop.c ---- */

/* From inside: a loop whose items are ranges already, and so are not worth grouping or timing. */
void loop_one_by_one(struct pool *pool, size_t n, weir_range_fn *fn, void *arg);

/* ---- fork.c ---- */

/* A fork-join from inside, whose second call is cheap to steal. */
void fork_join_fenced(struct worker *self, struct task a, struct task b);

#endif
