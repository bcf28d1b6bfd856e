/* What the scheduler's own files share: the structs, and who may touch them.
 *
 * A job is plain or planned, and that is the one test for the fast path.
 *
 * - A plain job is a function that only needs a worker. Whoever moves it from QUEUED to RUNNING, to
 *   run it or to cancel it, owns it. It takes sched->lock only at its end, and only if it is
 * watched.
 * - A planned job may have to wait for something else. Its plan and every move are under
 *   sched->lock. Its owner gives a plain job a plan when it has to, and it then stays planned.
 *
 *     Field                        Written by                       Read by
 *     word                         anyone, atomically               anyone
 *     what the options gave        accept.c, before it is shared    anyone with a reference
 *     deadline, delay, result      in RUNNING, whoever runs it;     the same; the result by anyone
 *                                  otherwise under sched->lock      once the state is final
 *     is_in_attempt                whoever may move it              the same, and whoever runs it
 *     position                     accept.c, before it is shared    anyone, as a hint
 *     plan, dependants, holds,     under sched->lock                the same. For a plain job the
 *     wants_call, gave_way,                                         last four stay 0.
 *     begins_attempt
 *     member                       under the lock of its list       the same
 *
 * While sched->lock is held, a job whose wait is over may be in sched->nudged under its old state.
 * None is when the lock is free.
 *
 * A reference is held by the job itself until it ends, by each handle, by each ticket (a task that
 * tells a worker to look at the job), by a group that lists or has collected it, and by a wait.
 *
 * Calls point down this list: sched.c, group.c, accept.c and handle.c; wait.c; circle.c and
 * needs.c; life.c; holds.c, members.c, sleepers.c, counts.c; alloc.c and timer.c. */
#ifndef WEIR_JOB_INTERNAL_H
#define WEIR_JOB_INTERNAL_H

#include "base/buffer.h"
#include "job/job.h"
#include "job/limit.h"
#include "job/timer.h"
#include "os/thread.h"

#include <limits.h>

/* life.c has the diagram and the table of moves. */
enum job_state {
    JOB_NEW,
    JOB_WAIT_DEPS,   /* for the job that it comes after */
    JOB_WAIT_TIME,   /* for a delay, a backoff or weir_again */
    JOB_WAIT_LIMITS, /* in the line of plan.limit */
    JOB_WAIT_RESUME, /* for a pause to end */
    JOB_QUEUED,      /* for a worker */
    JOB_RUNNING,     /* in its function, or in the hands of the layer that runs it detached */
    /* From here on the result is final. */
    JOB_WAIT_TURN,   /* for the earlier jobs of an ordered group */
    JOB_DONE_QUEUED, /* for a worker to call `done` */
    JOB_DELIVERING,  /* in `done` */
    JOB_ENDED
};

/* The parts of weir_job.word. They share it so that one atomic can move a job and drop a reference.
 */
enum {
    JOB_STATE = 0xf,
    JOB_PLANNED = 1 << 4,
    JOB_CANCELLED = 1 << 5,
    JOB_HURRIED = 1 << 6, /* see job_is_hurried */
    JOB_WATCHED = 1 << 7, /* it has had a sleeper or a dependant, so it ends under the lock */
    JOB_REF = 1 << 8      /* the rest counts references */
};

enum { AGAIN_CODE = INT_MIN + 1 }; /* what weir_again returns */

/* The limits that a job passes before each call or execution, in this order. As every job takes
 * them in the same order, two cannot each hold what the other waits for. */
enum hold {
    HOLD_GROUP_SLOT,
    HOLD_RATE,         /* the next start in a group with an interval */
    HOLD_PROCESS_SLOT, /* a detached job's */
    HOLD_COUNT
};

struct plan {
    struct link link;  /* in `list`: a line, dependants, or the paused, nudged or runnable jobs */
    struct list *list; /* NULL if it is in none */
    union {
        weir_job *after;     /* in NEW and WAIT_DEPS, until that job has ended */
        struct limit *limit; /* in WAIT_LIMITS */
        weir_ns wakes_at;    /* in WAIT_TIME */
        weir_job *borrower;  /* in RUNNING: the job that is using its group slot, or NULL */
    };
    struct timer timer; /* for wakes_at, or for the deadline if that is sooner */
    struct ready ready;
    weir_job *lender; /* the waiting job whose group slot this one is using */
};

struct weir_job {
    atomic_uint word;
    unsigned max_attempts;
    struct sched *sched;
    weir_job_fn *fn; /* NULL if the job is detached */
    union {
        void *arg;
        struct job_body *body;
    };
    weir_done_fn *done;
    weir_ns timeout;
    weir_ns deadline; /* of the attempt under way, if it has a timeout */
    union {
        size_t position; /* of its first ticket, in the deque of the worker that accepted it */
        weir_job *next_free;
    };
    weir_result result;
    weir_group *group; /* dangles once the job has ended */
    void *ctx;
    weir_ns backoff;
    weir_ns delay; /* before its next call or execution */
    struct list dependants;
    struct link member;   /* in its group; without one, in sched->ungrouped if it is planned */
    bool is_plain_member; /* it was plain when its group listed it; see members.c */
    bool is_urgent, is_from_inside;
    bool is_in_attempt; /* from its first call or execution until it has failed */
    /* These belong to the plan, and are here to save padding. */
    uint8_t holds;       /* a bit for each enum hold */
    bool wants_call;     /* it is RUNNING detached, and has a callback queued */
    bool gave_way;       /* it asked to go again at once, so as to let other work run */
    bool begins_attempt; /* its latest job_begin did */
    struct plan plan;
};

struct weir_group {
    struct sched *sched;
    weir_group_opts opts;
    atomic_bool is_cancelled; /* written under both locks */

    /* Under sched->lock. */
    struct link link;
    struct limit slots, rate;
    struct timer rate_timer;
    struct list members;  /* accepted as planned and not yet ended, in order */
    struct list runnable; /* planned members that only need a worker */
    struct list collected;
    size_t failures, unsuccessful;
    bool has_had_detached;
    size_t users; /* the handle, and calls that block */
    int fd;

    /* Members that were accepted as plain. */
    struct os_lock lock;
    struct list untried, tried; /* by whether a waiter has tried to run them itself */
    size_t listed, sweep_at, plain_unsuccessful;
};

/* A job whose code is on this thread's stack, or on that of the loop or fork that it is helping. */
struct frame {
    weir_job *job;
    struct frame *outer;
    uint64_t counted_in; /* circle.c's, under sched->lock */
};

struct tally {
    _Atomic uint64_t ended[WEIR_CANCELLED + 1];
};

struct job_cache {
    weir_job *recent, *oldest; /* freed by this thread */
    size_t recent_count;
    weir_job *taken; /* from the shared stack */
    weir_job *ahead; /* a little further down `taken` */
};

/* Each worker counts and caches for itself, so plain jobs share no cache line. */
struct job_local {
    struct job_cache cache;
    struct proxy *proxy; /* the last that it started, while that is at work; under sched->lock */
    atomic_long live;    /* jobs accepted minus jobs ended here, not yet in counts.live */
    struct tally tally;
};

/* The same for threads outside, which share it. */
struct counts {
    struct os_lock lock;
    long live;
    struct job_cache cache;
    struct tally tally;
    size_t producers;    /* that wait for max_jobs */
    pthread_cond_t room; /* always broadcast */
};

struct sched {
    struct pool *pool;
    unsigned fork_generation;
    long max_jobs;
    atomic_bool is_cancelled; /* also set by signal handlers, without the lock */
    atomic_bool is_crowded;   /* counts.producers > 0 */
    atomic_bool spin_pays;    /* the last wait was short */

    OWN_CACHE_LINE struct os_lock lock;
    size_t planned, waiting; /* unfinished planned jobs, and those in a WAIT state */
    bool is_pending;         /* they count as pending work of the pool */
    bool is_swept;           /* the cancel has reached every job */
    struct list ungrouped, groups, paused;
    struct list nudged;     /* jobs whose wait is over, for sched_unlock to move on */
    struct wakeups wakeups; /* ... and workers for it to wake */
    struct limit slots;     /* for detached jobs */
    struct list slot_calls; /* bodies that hold a slot and have a callback queued */
    struct list sleepers_inside, sleepers_outside;
    uint64_t shortcuts; /* times that a job has ended while it still waited for another */
    uint64_t searches;  /* circle.c's */
    struct timers timers;

    OWN_CACHE_LINE struct counts counts;

    /* Handles outlive the pool, so the scheduler lasts until its last job or group is freed. */
    OWN_CACHE_LINE atomic_size_t refs;
    weir_job *_Atomic shared_jobs;
    atomic_size_t shared_count;
};

enum goal {
    GOAL_JOB,   /* `job` has ended */
    GOAL_GROUP, /* every member has */
    GOAL_NEXT,  /* ... or one is there to collect */
    GOAL_SLOT   /* `job` has its group slot back */
};

/* One call that waits. Under sched->lock. */
struct wait {
    struct sched *sched;
    struct worker *worker; /* NULL outside */
    struct frame *frame;   /* the innermost of the jobs that it holds up */
    enum goal goal;
    weir_job *job;
    weir_group *group;
    weir_ns deadline;

    /* needs.c: jobs that must end first, each waiting for the next. The last is the focus. */
    weir_job *root, *focus;
    struct buffer path; /* those from the root up to, but without, the focus */
    uint64_t shortcuts; /* sched->shortcuts, when the path was found */
    struct proxy *proxy;

    /* While it sleeps. */
    struct link link;
    struct os_parker *parker; /* NULL once it has been woken */
    uint64_t seen_in;         /* circle.c: the last search that has visited it ... */
    uint64_t freed_in;        /* ... and the last that has found it not to be stuck */
};

/* ---- Small things that need no lock ---- */

static inline unsigned job_word(const weir_job *job)
{
    const unsigned word = load_acquire(job->word);
    OS_OBSERVE(&job->word);
    return word;
}

static inline enum job_state job_state(const weir_job *job)
{
    return job_word(job) & JOB_STATE;
}

/* Returns the state that it was in. */
static inline enum job_state job_mark(weir_job *job, unsigned flags)
{
    OS_PUBLISH(&job->word);
    const unsigned before = atomic_fetch_or(&job->word, flags);
    OS_OBSERVE(&job->word);
    return before & JOB_STATE;
}

static inline bool job_holds(const weir_job *job, enum hold hold)
{
    return job->holds >> hold & 1;
}

static inline weir_job *job_at(struct link *link)
{
    return link ? container_of(link, weir_job, plan.link) : NULL;
}

static inline weir_job *member_at(struct link *member)
{
    return member ? container_of(member, weir_job, member) : NULL;
}

static inline struct wait *wait_at(struct link *link)
{
    return container_of(link, struct wait, link);
}

static inline bool sched_is_forked(const struct sched *sched)
{
    return sched->fork_generation != os_fork_generation;
}

static inline struct job_local *local_at(const struct sched *sched, size_t index)
{
    struct worker *worker = pool_worker_at(sched->pool, index);
    return worker ? worker_data(worker)->local : NULL;
}

#define each_local(local, sched)                                                                   \
    for (size_t index_ = pool_index_limit((sched)->pool); index_-- > 0;)                           \
        for (struct job_local * (local) = local_at(sched, index_); (local); (local) = NULL)

static inline int count_to_int(uint64_t count)
{
    return count < INT_MAX ? (int)count : INT_MAX;
}

/* Plain members of such a group need nothing of it while they run. */
static inline bool group_is_plain(const weir_group *group)
{
    const weir_group_opts *opts = &group->opts;
    return !opts->limit && !opts->interval_ns && !opts->max_failures && !opts->collect &&
           !opts->ordered;
}

/* Under sched->lock. Puts a planned job at the end of `list`, which may be NULL, and in no other.
 */
static inline void job_relist(weir_job *job, struct list *list)
{
    assert_held(&job->sched->lock);
    if (job->plan.list)
        list_remove(job->plan.list, &job->plan.link);
    if (list)
        list_append(list, &job->plan.link);
    job->plan.list = list;
}

/* Under sched->lock. Has a waiting job looked at again before the lock is released. Doing it later,
 * and not here, keeps a long chain of jobs from recursing. */
static inline void job_nudge(weir_job *job)
{
    job_relist(job, &job->sched->nudged);
}

/* ---- alloc.c. `self` is the calling worker, or NULL. ---- */

weir_job *alloc_job(struct sched *sched, struct job_cache *cache);
void alloc_recycle(weir_job *job, struct worker *self);
void alloc_retire_caches(struct sched *sched);
void sched_ref(struct sched *sched);
void sched_unref(struct sched *sched, size_t count);

static inline void job_unref(weir_job *job, struct worker *self)
{
    OS_PUBLISH(&job->word);
    if (load_acquire(job->word) < 2 * JOB_REF ||
        atomic_fetch_sub(&job->word, JOB_REF) < 2 * JOB_REF)
        alloc_recycle(job, self);
}

/* ---- counts.c ---- */

/* Allocates a job and counts it. -EAGAIN, from outside, if there are max_jobs. */
int counts_new_job(struct sched *sched, struct worker *self, weir_job **job);
/* `state` is 0 for a job that was refused after all. */
void counts_note_end(struct sched *sched, struct worker *self, weir_state state);
void counts_await_room(struct sched *sched, const weir_group *group); /* or a close, or a cancel */
void counts_wake_producers(struct sched *sched);
void counts_stats(struct sched *sched, weir_stats *stats);

/* ---- members.c: a group's plain members. Under group->lock. ---- */

void members_add(weir_group *group, weir_job *job, struct worker *self);
weir_job *members_next_untried(weir_group *group, struct worker *self); /* with a reference */
weir_job *members_unfinished(weir_group *group, struct worker *self);   /* a recent one, or NULL */

/* ---- holds.c. Under sched->lock. ---- */

struct limit *holds_limit(const weir_job *job, enum hold hold); /* NULL if it has no such limit */
bool holds_are_free(const weir_job *job);
struct limit *holds_take(weir_job *job); /* returns the limit that it must wait at, or NULL */
void holds_give_back(weir_job *job, enum hold hold);
void holds_give_back_all(weir_job *job);
void holds_note_start(weir_job *job);
void holds_end_interval(struct timer *timer);
bool holds_replace_loan(weir_job *lender); /* with a free slot, if there is one */
void holds_lend(weir_job *lender, weir_job *borrower);

/* ---- sleepers.c. Under sched->lock. ---- */

void sleepers_wake(struct wait *wait); /* if it sleeps */
void sleepers_wake_inside(struct sched *sched);
void sleepers_note_move(weir_job *job); /* after a move, or a request for a callback */
void sleepers_note_end(weir_job *job);
bool job_is_runnable(const weir_job *job);
bool job_is_in_the_way(const weir_job *job,
                       const weir_job *waiting); /* holds what that one needs */

/* ---- life.c ---- */

void job_run_ready(void *entry);
/* This and job_launch send a new job off. If they fail, no other thread has heard of it. */
int job_queue_plain(weir_job *job, struct worker *self, struct wakeups *wakeups);
bool job_run_plain(weir_job *job, struct worker *self); /* if it is plain and nobody else has */

/* Under sched->lock. */
int job_launch(weir_job *job, struct worker *self, weir_job *after);
void job_run(weir_job *job, struct worker *self); /* a runnable one; unlocks meanwhile */
void job_cancel(weir_job *job);
void job_recall_slot(weir_job *borrower);
void group_cancel(weir_group *group, bool spares_running);
void sched_advance(struct sched *sched); /* the nudged jobs */
void sched_unlock(struct sched *sched);

/* ---- needs.c and circle.c. Under sched->lock. ---- */

bool needs_update(struct wait *wait, struct worker *self); /* false: the goal is reached */
weir_job *needs_find_work(const struct wait *wait);
bool needs_directly(const struct wait *wait, const weir_job *job);
void needs_forget(struct wait *wait, struct worker *self);

bool circle_lend_slot(struct wait *wait); /* true if that has broken a circle */
bool circle_is_deadlock(struct wait *wait);

/* ---- wait.c and group.c ---- */

struct wait wait_begin(struct sched *sched, weir_ns timeout);
bool wait_may_run_here(const struct wait *wait);
int wait_for_goal(struct wait *wait); /* under sched->lock, which it releases meanwhile */
void group_use(weir_group *group);
void group_unuse(weir_group *group);

#endif
