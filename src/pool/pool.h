/* The pool: queues of tasks, and the threads that serve them. It knows nothing of jobs.
 *
 * Work waits in three places. Outside producers fill the bounded ring. Each thread inside has a
 * deque of its own. Work that comes back from a timer or a child uses the ready list, which is
 * intrusive and so cannot fill.
 *
 * pool->lock guards the ring's tail, the ready list, and who is busy or asleep. The ring's
 * take_lock and the deques' locks come after it. No lock is held while a task runs.
 *
 * The rule that loses no wake-up (tests/model/ring.pml): while there is work and a sleeper, some
 * thread is the scout or the napper, and will look at the queues under pool->lock. */
#ifndef WEIR_POOL_POOL_H
#define WEIR_POOL_POOL_H

#include "base/list.h"
#include "os/thread.h"
#include "pool/deque.h"

/* Longer than it takes to wake a thread, so that two threads in a dialogue both stay awake. */
#define POOL_SPIN MICROSECONDS(50)

enum { POOL_MAX_THREADS = 4 * WEIR_MAX_WORKERS };

/* An entry of the ready list. */
struct ready {
    struct ready *next;
    weir_task_fn *fn; /* receives the entry */
};

struct ready_queue {
    struct ready *first, *last;
};

enum seat_state {
    SEAT_VACANT,
    SEAT_GUEST,   /* an outside thread in weir_for */
    SEAT_AWAKE,   /* a worker; so are the rest */
    SEAT_ASLEEP,  /* idle */
    SEAT_BLOCKED, /* waiting inside a task, so another thread may stand in */
    SEAT_LEAVING
};

/* Per-seat storage that the layer above defines. */
struct seat_annex;

/* A thread's place in the pool. Seats last as long as the pool and are reused, lowest first. */
struct seat {
    struct pool *pool;
    struct seat *_Atomic next;
    struct seat_annex *annex;
    int index;

    /* Under pool->lock. */
    enum seat_state state;
    atomic_bool on_duty; /* one of the first pool->workers workers that are not blocked */
    bool joinable;       /* `thread` has not been joined */
    bool succeeds;       /* the occupant must join `predecessor` */
    pthread_t thread, predecessor;
    struct link sleeper;
    pthread_cond_t wake; /* state != SEAT_ASLEEP; in weir_for, the helpers have left */

    atomic_uint signallers; /* threads that have unlocked and are yet to signal `wake` */

    /* The occupant's own. */
    OWN_CACHE_LINE struct seat *outer; /* the seat in another pool that a guest came from */
    uintptr_t stack_floor;             /* below this, run nothing more on this stack */
    struct task upcoming; /* a later task from the ring; only to prefetch its argument */
    bool guest, leaving;
    bool yields; /* has started something that needs the CPU, so it must not spin next */

    OWN_CACHE_LINE struct deque deque;
};

struct pool {
    /* Fixed, or written rarely and under the lock. */
    struct os_fork_guard guard;
    weir_pool_opts opts;
    char name[16];
    size_t annex_size;
    size_t affinity; /* the CPUs that its creator could use */
    bool may_spin;   /* there is more than one CPU */
    struct seat *_Atomic seats;
    atomic_size_t seat_count, workers;
    atomic_bool closed; /* also set by signal handlers, without the lock */
    atomic_bool paused;

    /* Written under the lock, and read by workers between tasks. */
    OWN_CACHE_LINE atomic_size_t ready_count;
    atomic_bool has_urgent;

    /* Written under the lock, and read after each push from inside. */
    OWN_CACHE_LINE atomic_bool wake_wanted; /* new work must wake or start a thread */

    OWN_CACHE_LINE pthread_mutex_t lock;
    struct seat *scout;   /* spinning, or woken and on its way */
    struct seat *napper;  /* asleep for a moment, because tasks are too small to share */
    struct list sleepers; /* on duty and asleep, the latest first */
    size_t on_duty, busy; /* busy: threads that may be running a task */
    size_t holds;         /* see pool_hold */
    struct ready_queue urgent, ready;
    struct list producers; /* blocked on a full ring, in order of arrival */
    bool producer_spins, producer_starves;
    size_t visitors;          /* see pool_visit */
    uint64_t drains;          /* times that the pool has been found drained */
    pthread_cond_t quiet;     /* `drains` has moved, or `visitors` is 0; always broadcast */
    bool finishing, stopping; /* the first turns into the second when the pool is drained */

    struct ring ring;
};

extern OS_THREAD_LOCAL struct seat *pool_current_seat;

#define each_seat(seat, pool)                                                                      \
    for (struct seat * (seat) = seat_follow(&(pool)->seats); (seat);                               \
         (seat) = seat_follow(&(seat)->next))

static inline struct seat *seat_follow(struct seat *_Atomic const *link)
{
    struct seat *seat = load_acquire(*link);
    OS_OBSERVE(link);
    return seat;
}

/* The calling thread's seat, or NULL outside. */
static inline struct seat *pool_seat(const struct pool *pool)
{
    struct seat *seat = pool_current_seat;
    while (seat && seat->pool != pool)
        seat = seat->outer;
    return seat;
}

/* pool.c. `opts` has its defaults filled in. */
int pool_create(struct pool **out, const weir_pool_opts *opts, size_t annex_size);
void pool_close(struct pool *pool);
void pool_set_paused(struct pool *pool, bool paused);
int pool_resize(struct pool *pool, size_t workers);
int pool_drain(struct pool *pool, weir_ns deadline);
void pool_finish(struct pool *pool); /* after close: the workers leave as soon as it is drained */
void pool_join(struct pool *pool);   /* after close and drain */
void pool_free(struct pool *pool);
void pool_stats(struct pool *pool, weir_stats *stats);
/* The pool is not drained while it is held. */
void pool_hold(struct pool *pool);
void pool_release(struct pool *pool);
/* Brackets a call that blocks: pool_join waits for it. */
void pool_visit(struct pool *pool);
void pool_leave(struct pool *pool);

/* submit.c */
int pool_submit(struct pool *pool, struct task task, weir_ns timeout);
ptrdiff_t pool_submit_batch(struct pool *pool, weir_task_fn *fn, void *const args[], size_t n);
int pool_push(struct seat *seat, struct task task, size_t *position);
void pool_post(struct pool *pool, struct ready *entry, weir_task_fn *fn, bool urgent);
void pool_await_room(struct pool *pool); /* or close */

/* crew.c. Brackets a wait inside a task. Fails if no thread is left to run what it waits for. */
int pool_block(struct seat *seat);
void pool_unblock(struct seat *seat);

/* for.c */
int pool_for(struct pool *pool, size_t n, weir_range_fn *fn, void *arg);

#endif
