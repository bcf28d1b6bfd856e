/* Jobs: one life cycle for functions and programs. This is all that the layers above see of it.
 * internal.h has the structs and who may touch them, and life.c has the life cycle. */
#ifndef WEIR_JOB_JOB_H
#define WEIR_JOB_JOB_H

#include "pool/pool.h"

struct sched; /* the scheduler: what a pool's jobs share */

/* How one call of a function, or one execution of a program, came out. */
enum verdict {
    VERDICT_PENDING, /* it is not over */
    VERDICT_SUCCESS,
    VERDICT_FAILURE,
    VERDICT_HOPELESS, /* a failure that another attempt cannot mend */
    VERDICT_TIMED_OUT,
    VERDICT_AGAIN,      /* continue this attempt after a delay */
    VERDICT_NOT_STARTED /* a cancel, a pause or the timeout came first */
};

/* A detached job runs on no worker. The layer that runs it puts this at the start of its data. */
struct job_body {
    const struct job_kind *kind;
    weir_job *job;
    weir_ns again_ns;      /* the delay after VERDICT_AGAIN */
    const char *no_output; /* what result.out and result.err start as */
    struct link link;      /* the scheduler's */
};

struct job_kind {
    /* Under sched->lock. Starts an execution, which is to end in one verdict. True if it must begin
     * with a callback. */
    bool (*start)(struct job_body *body);
    void (*stop)(struct job_body *body); /* under sched->lock: the job has been cancelled */
    /* On a worker, with no lock held. A verdict ends the execution, as job_finish does. */
    enum verdict (*call_back)(struct job_body *body);
    weir_ns (*now)(const struct job_body *body); /* the clock that its timeouts run on */
    void (*destroy)(struct job_body *body);
};

/* ---- sched.c ---- */

/* Makes the pool too, which is yet to be started. */
int sched_create(struct sched **out, const weir_pool_opts *opts,
                 const struct os_affinity *affinity);
struct pool *sched_pool(const struct sched *sched);
void sched_close(struct sched *sched);
void sched_cancel(struct sched *sched);
void sched_interrupt(struct sched *sched);      /* async-signal-safe */
void sched_heed_interrupt(struct sched *sched); /* on a service thread that has been woken */
int sched_set_paused(struct sched *sched, bool paused);
void sched_set_slots(struct sched *sched,
                     size_t slots); /* detached jobs at once; before the first */
void sched_stats(struct sched *sched, weir_stats *stats);
void sched_destroy(struct sched *sched); /* after the pool is joined */

/* ---- accept.c and group.c ---- */

int job_accept_function(struct sched *sched, weir_job_fn *fn, void *arg, const weir_job_opts *opts,
                        weir_job **handle);
/* If it is not accepted, the body is still the caller's. */
int job_accept_detached(struct sched *sched, struct job_body *body, const weir_job_opts *opts,
                        weir_job **handle);
int group_create(weir_group **out, struct sched *sched, const weir_group_opts *opts);

/* ---- For whoever has a detached job's execution in hand, and so owns its result and deadline.
 * Not under sched->lock. ---- */

/* Just before the real start: counts the attempt and starts its clock. If it says no, the verdict
 * is to be VERDICT_NOT_STARTED. */
bool job_begin(weir_job *job);
void job_undo_begin(weir_job *job);   /* the start has to be put off */
void job_request_call(weir_job *job); /* has a worker run call_back; one request at a time */
/* Lets the next detached job start while only callbacks are left of this execution. */
void job_let_next_start(weir_job *job, enum verdict coming);
void job_finish(weir_job *job,
                enum verdict verdict); /* the body may be freed or restarted by then */

weir_result *job_result(weir_job *job);
unsigned job_coming_attempt(const weir_job *job); /* before job_begin */
weir_ns job_time_left(const weir_job *job);       /* of the attempt under way */
void job_extend(weir_job *job, weir_ns time);     /* that is not to count against it */

/* These are for anyone who has a reference. weir_job_release drops one. */
void job_retain(weir_job *job);
bool job_is_cancelled(const weir_job *job);
bool job_is_hurried(const weir_job *job); /* cancelled through its own handle */

#endif
