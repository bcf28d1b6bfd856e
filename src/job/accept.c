/* Taking a job in: check it, wait for room, and send it to its first place. */
#include "base/opts.h"
#include "job/parts.h"

static bool opts_are_valid(const struct sched *sched, const weir_job_opts *opts)
{
    return opts->delay_ns >= 0 && opts->timeout_ns >= 0 && opts->backoff_ns >= 0 &&
           (!opts->group || opts->group->sched == sched) &&
           (!opts->after || opts->after->sched == sched);
}

static void fill(weir_job *job, struct sched *sched, const struct job_spec *spec,
                 const weir_job_opts *opts)
{
    job->step = STEP_BETWEEN;
    job->held = 0;
    job->place = PLACE_NONE;
    job->urgent = opts->urgent;
    job->sched = sched;
    job->kind = spec->kind;
    job->fn = spec->fn;
    if (spec->body)
        job->body = spec->body;
    else
        job->arg = spec->arg;
    job->done = opts->done;
    job->group = opts->group;
    job->timeout = opts->timeout_ns ? opts->timeout_ns : WEIR_FOREVER;
    job->deadline = WEIR_FOREVER;
    job->result =
        (weir_result){.code = spec->body ? -1 : 0, .out = spec->no_output, .err = spec->no_output};
    job->ctx = opts->ctx ? opts->ctx : spec->arg;
    job->due = opts->delay_ns;
    job->backoff = opts->backoff_ns;
    job->max_attempts = opts->attempts ? opts->attempts : 1;
    job->heap_index = 0;
    job->dependants.first = NULL;
}

/* The ticket has a reference of its own, because the job may be claimed and end without it. */
static int issue_ticket(weir_job *job, struct seat *seat)
{
    const struct task ticket = {job_run_ticket, job};
    const unsigned word = load_relaxed(job->word);
    store_relaxed(job->word, word + JOB_REF + JOB_TICKET);
    const int rc =
        seat ? pool_push(seat, ticket, &job->position) : pool_submit(job->sched->pool, ticket, 0);
    if (rc < 0)
        store_relaxed(job->word, word);
    return rc;
}

/* Under the lock. Gives -ETIMEDOUT if the ring is full, and has then changed nothing. */
static int send_off(weir_job *job, struct seat *seat, weir_job *after)
{
    const bool awaits = after && !(job_mark(after, JOB_WATCHED) & JOB_ENDED);
    if (awaits) {
        job->after = after;
        job_park(job, PLACE_AFTER);
    } else if (after && after->result.state != WEIR_SUCCEEDED) {
        job_mark(job, JOB_CANCEL);
        job_post(job);
    } else if (job->due > 0 || job->urgent || !gates_are_open(job)) {
        job_schedule(job, job->due);
    } else if (!job->group && !job->kind->gate) {
        return issue_ticket(job, seat); /* it may have ended by the time this returns */
    } else {
        /* A worker takes the lock before it starts such a job, so the slots can follow. */
        const int rc = issue_ticket(job, seat);
        if (rc < 0)
            return rc;
        gates_pass(job);
    }
    return 0;
}

/* Under the lock. */
static int refusal(const struct sched *sched, const struct seat *seat, const weir_group *group)
{
    if (seat ? seat->leaving : load_relaxed(sched->pool->closed))
        return -ESHUTDOWN;
    return load_relaxed(sched->cancelled) || (group && group->cancelled) ? -ECANCELED : 0;
}

/* Under the lock, which it releases meanwhile. */
static void await_room(struct sched *sched, bool ring_is_full)
{
    if (ring_is_full) {
        sched_unlock(sched);
        pool_await_room(sched->pool);
        os_lock(&sched->lock);
        return;
    }
    atomic_store(&sched->crowded, true);
    if (!census_has_room(sched))
        waiter_sleep(sched, &sched->producers, &(struct waiter){.job = NULL}, WEIR_FOREVER);
    atomic_store(&sched->crowded, sched->producers.first != NULL);
}

/* Under the lock, which it releases. */
static int accept_and_unlock(weir_job *job, struct seat *seat, const weir_job_opts *opts,
                             bool needs_timer)
{
    struct sched *sched = job->sched;
    weir_group *group = job->group;
    bool visiting = false;
    int rc;

    if (group)
        group->users++;
    while ((rc = refusal(sched, seat, group)) == 0) {
        if (needs_timer && (rc = timer_reserve(job)) < 0)
            break;
        const bool has_room = seat || census_has_room(sched);
        if (has_room && (rc = send_off(job, seat, opts->after)) != -ETIMEDOUT)
            break;
        if (opts->nowait) {
            rc = -EAGAIN;
            break;
        }
        if (!visiting)
            pool_visit(sched->pool);
        visiting = true;
        await_room(sched, has_room);
    }
    if (rc < 0) {
        timer_unreserve(job);
    } else {
        sched->live++;
        if (group)
            list_append(&group->members, &job->member);
        if (group && !group->untried)
            group->untried = &job->member;
    }
    const bool orphaned = group && group_unuse(group);
    sched_unlock(sched);
    if (orphaned)
        group_free(group);
    if (visiting)
        pool_leave(sched->pool);
    return rc;
}

static int accept_plain_inside(weir_job *job, struct seat *seat)
{
    struct sched *sched = job->sched;
    if (unlikely(load_relaxed(sched->cancelled)))
        return -ECANCELED;
    census_count_inside(sched, seat, 1);
    const int rc = issue_ticket(job, seat);
    if (unlikely(rc < 0))
        census_count_inside(sched, seat, -1);
    return rc;
}

int job_accept(struct sched *sched, const struct job_spec *spec, const weir_job_opts *user_opts,
               weir_job **handle)
{
    static const weir_job_opts defaults;
    weir_job_opts copy;
    const weir_job_opts *opts = &defaults;
    bool needs_timer = spec->needs_timer, plain = !spec->kind->gate;
    if (user_opts) {
        const int rc = opts_read(&copy, user_opts);
        if (rc < 0)
            return rc;
        opts = &copy;
        if (opts->reserved1 || !all_zero(opts->reserved2, sizeof opts->reserved2))
            return -E2BIG;
        if (!opts_are_valid(sched, opts))
            return -EINVAL;
        /* A function's timeout needs a timer only once it parks. */
        needs_timer |= opts->delay_ns || (opts->attempts > 1 && opts->backoff_ns) ||
                       (opts->timeout_ns && spec->kind->stop) ||
                       (opts->group && opts->group->opts.interval_ns);
        plain &= !needs_timer && !opts->group && !opts->after && !opts->urgent;
    }

    struct seat *seat = pool_seat(sched->pool);
    const bool locked = !seat || !plain;
    if (locked)
        os_lock(&sched->lock);
    weir_job *job = record_new(sched, seat ? &seat->annex->records : &sched->records);
    if (unlikely(!job)) {
        if (locked)
            os_unlock(&sched->lock);
        return -ENOMEM;
    }
    fill(job, sched, spec, opts);
    store_relaxed(job->word, handle ? 2 * JOB_REF : JOB_REF);
    if (handle)
        *handle = job; /* now, for a job that looks itself up */

    const int rc =
        locked ? accept_and_unlock(job, seat, opts, needs_timer) : accept_plain_inside(job, seat);
    if (unlikely(rc < 0)) {
        static const struct job_kind bodiless;
        job->kind = &bodiless;
        record_recycle(job, seat);
        if (handle)
            *handle = NULL;
    }
    return rc;
}
