/* Jobs: one life cycle for functions and processes.
 *
 *     accept -> [after] -> [delay] -> [group gate] -> [kind gate] -> queue -> start -> settle
 *                             ^------------ again, retry ------------------------------'  |
 *                                                    ended <- done <- [turn] <- final <---'
 *
 * A job has one owner at a time: a queue of the pool, the worker that runs it, or the scheduler
 * while it is parked at one of the [places]. sched->lock guards every parked job, the gates, the
 * groups and the timer heap. A job that never parks and has no group runs without that lock.
 *
 * Lock order: sched->lock, the reaper's lock, the pool's locks.
 * No lock is held while user code runs. */
#ifndef WEIR_JOB_JOB_H
#define WEIR_JOB_JOB_H

#include "pool/pool.h"

/* The low bits of weir_job.word. The rest counts references. */
enum {
    JOB_TICKET = 1 << 0, /* in the ring or a deque; whoever clears this owns the job */
    JOB_CANCEL = 1 << 1,
    JOB_STOP = 1 << 2,    /* the detached run is to stop */
    JOB_FINAL = 1 << 3,   /* the result no longer changes */
    JOB_ENDED = 1 << 4,   /* `done` has returned */
    JOB_WATCHED = 1 << 5, /* it has a sleeping waiter or a dependant, so it ends under the lock */
    JOB_NEEDED = 1 << 6,  /* a thread inside sleeps until it has ended */
    JOB_HURRIED = 1 << 7, /* cancelled by its handle, so an interrupt's grace no longer applies */
    JOB_REF = 1 << 8
};

enum job_place {
    PLACE_NONE, /* not parked */
    PLACE_AFTER,
    PLACE_TIMER,
    PLACE_GROUP_GATE,
    PLACE_KIND_GATE,
    PLACE_PAUSED,
    PLACE_DETACHED, /* running, but on no worker */
    PLACE_TURN      /* final, behind an earlier job of an ordered group */
};

enum job_step {
    STEP_BETWEEN, /* no attempt is under way */
    STEP_FIRST,   /* the attempt's first call or process */
    STEP_LATER    /* it has asked to go again */
};

/* What a job has taken and must give back, under the lock. */
enum {
    HELD_GROUP_SLOT = 1 << 0,
    HELD_KIND_SLOT = 1 << 1,
    HELD_TIMER = 1 << 2,    /* room in the heap */
    HELD_LAUNCH = 1 << 3,   /* the next start of a group with an interval */
    HELD_BORROWED = 1 << 4, /* the group slot is that of the job which waits for it */
    HELD_ALONE = 1 << 5     /* the kind's only slot, so a shortage is not of our making */
};

/* How one call or process came out. */
enum job_verdict {
    VERDICT_SUCCESS,
    VERDICT_FAILURE,
    VERDICT_HOPELESS, /* a failure that another attempt cannot mend */
    VERDICT_AGAIN,    /* continue this attempt after a delay */
    VERDICT_STOPPED,  /* by a cancel or the timeout */
    VERDICT_SHORTAGE, /* could not start for lack of something that running jobs hold */
    VERDICT_NOT_NOW   /* could not start because the gate has frozen */
};

/* Lets a limited number of jobs through, first come first served. */
struct gate {
    size_t limit, used;
    size_t ceiling; /* the limit in force, which a shortage lowers */
    struct list urgent, line;
    struct list lenders; /* waiters that want back the slot that they lent out */
    size_t owed;
    weir_ns interval, next_start;
    bool launching; /* a job is through but has not started, so next_start is not known yet */
    weir_ns frozen_since, frozen_for; /* while frozen, nothing passes and timeouts do not run */
};

struct job_kind {
    /* On a worker. Leads to exactly one job_settle. */
    void (*start)(weir_job *job, struct seat *seat);
    /* For kinds that run detached. Under the lock, after JOB_STOP is set. */
    void (*stop)(weir_job *job);
    void (*destroy)(weir_job *job);
    struct gate *gate;
};

/* A kind's own part of a job. */
struct job_body;

/* 232 bytes. The first two cache lines are all that a plain job touches. */
struct weir_job {
    atomic_uint word;
    uint8_t step; /* enum job_step */
    uint8_t held;
    uint8_t place; /* enum job_place */
    bool urgent;
    struct sched *sched;
    const struct job_kind *kind;
    weir_job_fn *fn;
    union {
        void *arg;
        struct job_body *body;
    };
    weir_done_fn *done;
    weir_group *group; /* dangles once the job has ended */
    weir_ns timeout;
    union {
        weir_ns deadline; /* of the attempt under way */
        weir_job *after;  /* at PLACE_AFTER */
    };
    union {
        struct link link;   /* at its place, or among collected jobs */
        struct ready ready; /* on the pool's ready list */
        struct {
            size_t position;             /* of its ticket in a deque */
            const weir_job *likely_next; /* a job started soon after; only ever prefetched */
        };
        weir_job *next_free;
        weir_ns wakes_at; /* at PLACE_TIMER */
    };
    weir_result result;
    void *ctx;
    weir_ns due; /* in the heap, when to look at it; before that, how long to wait */
    weir_ns backoff;
    unsigned max_attempts;
    unsigned heap_index; /* from 1; 0 if it is not in the heap */
    struct link member;  /* in its group; without one, in sched->loose while parked */
    struct list dependants;
};

struct weir_group {
    struct sched *sched;
    weir_group_opts opts;
    struct link link;
    struct gate gate;
    struct list members;  /* not yet ended, in submission order */
    struct link *untried; /* the first member that no waiter has tried to run itself */
    struct list collected;
    struct list waiters;
    size_t failures, unsuccessful;
    size_t users;  /* the handle, and calls that block */
    size_t inside; /* of those calls, the ones that tie up a thread of the pool */
    bool cancelled;
    int fd;
};

/* The job whose code is running on this thread, and those that wait for it further down. */
struct frame {
    weir_job *job;
    struct frame *outer;
    bool lends; /* it is the job's function, and gives up its group slot while it waits */
    bool lent;  /* ... and has done so */
};

struct tally {
    _Atomic uint64_t ended[WEIR_CANCELLED + 1];
};

struct record_cache {
    weir_job *recent, *oldest; /* freed by this thread */
    size_t recent_count;
    weir_job *taken; /* from the shared stack */
    weir_job *ahead; /* a little further down `taken` */
};

/* Each thread counts and caches for itself, so plain jobs share no cache line. */
struct seat_annex {
    struct frame *frame;
    struct record_cache records;
    atomic_long live; /* jobs started minus jobs ended here, not yet in sched->live */
    struct tally tally;
};

struct timers {
    weir_job **heap; /* from index 1 */
    size_t count, reserved, capacity;
    bool started, stopping;
    pthread_t thread;
    weir_ns wakes_at;
    struct os_bell bell;
};

struct sched {
    struct pool *pool;
    size_t max_jobs;
    struct job_kind detached_kind; /* kept here because handles outlive the layer that fills it */
    atomic_bool cancelled;         /* also set by signal handlers, without the lock */
    atomic_int stop_signal;        /* given to weir_pool_interrupt */
    atomic_bool crowded;           /* a producer waits for max_jobs */
    atomic_bool spin_pays;         /* the last wait from outside was short */

    OWN_CACHE_LINE pthread_mutex_t lock;
    long live;
    size_t parked, detached;
    size_t collectors; /* threads inside that sleep in weir_group_next */
    bool holding;      /* the pool, on behalf of every parked job */
    bool swept;        /* the cancel has reached the parked jobs */
    struct list loose, groups, paused;
    struct list job_waiters, producers;
    struct timers timers;
    struct record_cache records; /* for jobs that are accepted from outside */
    struct tally tally;

    /* Handles outlive the pool, so the scheduler lasts until its last record or group is gone. */
    OWN_CACHE_LINE atomic_size_t refs;
    weir_job *_Atomic shared_records;
    atomic_size_t shared_count;
};

/* A thread that sleeps under sched->lock. Each has its own condvar. */
struct waiter {
    struct link link;
    pthread_cond_t wake;
    const weir_job *job; /* in sched->job_waiters */
    struct wait *wait;   /* if set, whoever wakes the thread also tells the pool */
    bool may_run;
    weir_job *handed; /* its job, for it to run */
};

static inline weir_job *job_of(struct link *link)
{
    return link ? container_of(link, weir_job, link) : NULL;
}

static inline weir_job *member_of(struct link *member)
{
    return member ? container_of(member, weir_job, member) : NULL;
}

static inline bool sched_forked(const struct sched *sched)
{
    return os_forked(&sched->pool->guard);
}

static inline unsigned job_word(const weir_job *job)
{
    const unsigned word = load_acquire(job->word);
    OS_OBSERVE(&job->word);
    return word;
}

static inline unsigned job_mark(weir_job *job, unsigned bits)
{
    OS_PUBLISH(&job->word);
    const unsigned before = atomic_fetch_or(&job->word, bits);
    OS_OBSERVE(&job->word);
    return before;
}

/* Takes a job away from its ticket, which is then dropped when a worker comes to it. */
static inline bool job_claim(weir_job *job)
{
    return (job_word(job) & JOB_TICKET) &&
           (atomic_fetch_and(&job->word, ~(unsigned)JOB_TICKET) & JOB_TICKET);
}

static inline bool job_is_cancelled(const weir_job *job)
{
    return (load_relaxed(job->word) & JOB_CANCEL) || load_relaxed(job->sched->cancelled);
}

/* Jobs tend to be run and collected in the order that they were started, by different threads. */
static inline void job_prefetch(const weir_job *job)
{
    for (size_t offset = 0; job && offset <= offsetof(weir_job, result.out) + 8; offset += 64)
        os_prefetch_to_write((const char *)job + offset);
}

static inline void frame_enter(struct seat *seat, struct frame *frame)
{
    frame->outer = seat->annex->frame;
    seat->annex->frame = frame;
}

static inline void frame_leave(struct seat *seat)
{
    seat->annex->frame = seat->annex->frame->outer;
}

/* ---- For the layers above. None of these needs the lock. ---- */

/* sched.c. The scheduler takes over the pool, also on failure, and frees it at its own end. */
int sched_create(struct sched **out, struct pool *pool, size_t max_jobs);
void sched_close(struct sched *sched);
void sched_cancel(struct sched *sched);
void sched_interrupt(struct sched *sched, int sig); /* async-signal-safe */
void sched_heed_interrupt(struct sched *sched);     /* on a service thread that has been woken */
int sched_set_paused(struct sched *sched, bool paused);
void sched_set_limit(struct sched *sched, struct gate *gate, size_t limit); /* if it has none */
void sched_freeze(struct sched *sched, struct gate *gate, bool frozen);
void sched_destroy(struct sched *sched); /* after the pool is drained and joined */

/* census.c */
void sched_stats(struct sched *sched, weir_stats *stats);

/* accept.c. What the job is. If it is not accepted, the body is still the caller's. */
struct job_spec {
    const struct job_kind *kind;
    weir_job_fn *fn;
    void *arg;
    struct job_body *body;
    const char *no_output; /* what result.out and result.err start as */
    bool needs_timer;
};
int job_accept(struct sched *sched, const struct job_spec *spec, const weir_job_opts *opts,
               weir_job **handle);

/* function.c */
int function_start(struct sched *sched, weir_job_fn *fn, void *arg, const weir_job_opts *opts,
                   weir_job **handle);

/* group.c */
int group_create(weir_group **out, struct sched *sched, const weir_group_opts *opts);

/* gate.c */
void gate_init(struct gate *gate, size_t limit, weir_ns interval);

/* settle.c. `seat` is NULL on a thread that must not run user code. */
void job_settle(weir_job *job, struct seat *seat, enum job_verdict verdict, weir_ns again_ns);

#endif
