/* Taking a job in: check it, wait for room, and send it off as plain or planned. */
#include "base/opts.h"
#include "job/internal.h"

/* What the job is to do: a function with its argument, or a body. */
struct work {
    weir_job_fn *fn;
    void *arg;
    struct job_body *body;
};

static int check_opts(const struct sched *sched, const weir_job_opts *opts)
{
    if (opts->reserved1 || !all_zero(opts->reserved2, sizeof opts->reserved2))
        return -E2BIG;
    const bool is_valid = opts->delay_ns >= 0 && opts->timeout_ns >= 0 && opts->backoff_ns >= 0 &&
                          (!opts->group || opts->group->sched == sched) &&
                          (!opts->after || opts->after->sched == sched);
    return is_valid ? 0 : -EINVAL;
}

/* The thread starts while the job can still be refused. weir_again is the one later reason. */
static bool needs_timer(const struct work *work, const weir_job_opts *opts)
{
    return opts->delay_ns || (opts->attempts > 1 && opts->backoff_ns) ||
           (opts->group && opts->group->opts.interval_ns) || (work->body && work->body->again_ns);
}

static bool is_plain(const struct work *work, const weir_job_opts *opts)
{
    return work->fn && !opts->after && !opts->urgent && !needs_timer(work, opts) &&
           (!opts->group || group_is_plain(opts->group));
}

static void fill(weir_job *job, struct sched *sched, const struct work *work,
                 const weir_job_opts *opts)
{
    job->max_attempts = opts->attempts ? opts->attempts : 1;
    job->sched = sched;
    job->fn = work->fn;
    job->arg = work->arg;
    job->done = opts->done;
    job->timeout = opts->timeout_ns ? opts->timeout_ns : WEIR_FOREVER;
    job->deadline = 0;
    job->position = 0;
    job->result = (weir_result){0};
    job->group = opts->group;
    job->ctx = opts->ctx ? opts->ctx : work->arg;
    job->backoff = opts->backoff_ns;
    job->delay = opts->delay_ns;
    job->dependants.first = NULL;
    job->is_urgent = opts->urgent;
    job->is_plain_member = job->is_in_attempt = job->wants_call = job->gave_way = false;
    job->begins_attempt = false;
    job->holds = 0;
    if (work->body) {
        job->body = work->body;
        job->body->job = job;
        job->result.code = -1;
        job->result.out = job->result.err = work->body->no_output;
    }
}

static inline int refusal(const struct sched *sched, const struct worker *self,
                          const weir_group *group)
{
    if (self ? worker_is_leaving(self) : pool_is_closed(sched->pool))
        return -ESHUTDOWN;
    return load_relaxed(sched->is_cancelled) || (group && load_relaxed(group->is_cancelled))
               ? -ECANCELED
               : 0;
}

/* The group's lock makes the job a member either before a cancel or not at all. The ring's does the
 * same for a close. */
static int send_plain(weir_job *job, struct worker *self)
{
    weir_group *group = job->group;
    struct wakeups wakeups = {0};
    if (group) {
        job->is_plain_member = true;
        store_relaxed(job->word, load_relaxed(job->word) + JOB_REF);
        os_lock(&group->lock);
    }
    int rc = refusal(job->sched, self, group);
    if (rc == 0)
        rc = job_queue_plain(job, self, &wakeups);
    if (group && rc == 0)
        members_add(group, job, self);
    if (group)
        os_unlock(&group->lock);
    if (wakeups.first)
        pool_wake(wakeups);
    return rc;
}

/* A close is under this lock too, so the job either is refused or is pending before a drain. */
static int send_planned(weir_job *job, struct worker *self, const struct work *work,
                        const weir_job_opts *opts)
{
    struct sched *sched = job->sched;
    os_lock(&sched->lock);
    int rc = refusal(sched, self, job->group);
    if (rc == 0 && needs_timer(work, opts))
        rc = timers_start(&sched->timers);
    if (rc == 0)
        rc = job_launch(job, self, opts->after);
    sched_unlock(sched);
    return rc;
}

enum { RING_IS_FULL = -ETIMEDOUT, TOO_MANY_JOBS = -EBUSY };

static inline int try_accept(struct sched *sched, struct worker *self, const struct work *work,
                             const weir_job_opts *opts, weir_job **handle)
{
    weir_job *job;
    int rc = counts_new_job(sched, self, &job);
    if (unlikely(rc < 0))
        return rc == -EAGAIN ? TOO_MANY_JOBS : rc;
    fill(job, sched, work, opts);
    job->is_from_inside = self != NULL;
    store_relaxed(job->word, JOB_NEW + (handle ? 2 * JOB_REF : JOB_REF));
    if (handle)
        *handle = job; /* now, for a job that looks itself up */
    rc = is_plain(work, opts) ? send_plain(job, self) : send_planned(job, self, work, opts);
    if (unlikely(rc < 0)) {
        if (handle)
            *handle = NULL;
        job->body = NULL;
        counts_note_end(sched, self, 0);
        alloc_recycle(job, self);
    }
    return rc;
}

/* From outside only, for nothing is ever full inside. */
static int accept_when_there_is_room(struct sched *sched, const struct work *work,
                                     const weir_job_opts *opts, weir_job **handle, int rc)
{
    const int refused = refusal(sched, NULL, opts->group);
    if (refused < 0 || opts->nowait)
        return refused < 0 ? refused : -EAGAIN;
    pool_visit(sched->pool);
    if (opts->group)
        group_use(opts->group);
    while (rc == RING_IS_FULL || rc == TOO_MANY_JOBS) {
        if (rc == RING_IS_FULL)
            pool_await_room(sched->pool);
        else
            counts_await_room(sched, opts->group);
        rc = refusal(sched, NULL, opts->group);
        if (rc == 0)
            rc = try_accept(sched, NULL, work, opts, handle);
    }
    if (opts->group)
        group_unuse(opts->group);
    pool_leave(sched->pool);
    return rc;
}

static inline int accept(struct sched *sched, const struct work *work,
                         const weir_job_opts *user_opts, weir_job **handle)
{
    static const weir_job_opts defaults;
    weir_job_opts copy;
    int rc = 0;
    if (user_opts &&
        ((rc = opts_read(&copy, user_opts)) < 0 || (rc = check_opts(sched, &copy)) < 0))
        return rc;
    const weir_job_opts *opts = user_opts ? &copy : &defaults;
    rc = try_accept(sched, pool_worker(sched->pool), work, opts, handle);
    if (unlikely(rc == RING_IS_FULL || rc == TOO_MANY_JOBS))
        rc = accept_when_there_is_room(sched, work, opts, handle, rc);
    return rc;
}

int job_accept_function(struct sched *sched, weir_job_fn *fn, void *arg, const weir_job_opts *opts,
                        weir_job **handle)
{
    return accept(sched, &(struct work){.fn = fn, .arg = arg}, opts, handle);
}

int job_accept_detached(struct sched *sched, struct job_body *body, const weir_job_opts *opts,
                        weir_job **handle)
{
    return accept(sched, &(struct work){.body = body}, opts, handle);
}
