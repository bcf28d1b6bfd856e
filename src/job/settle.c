/* After a call or a process: go again, retry, or end.
 *
 * Ending has a fixed order. The result becomes final, `done` runs, and only then are waiters,
 * dependants and drain released. */
#include "job/parts.h"

#include <errno.h>

enum { MAX_DOUBLINGS = 6 };

/* ---- Ending ---- */

static void release_dependants(weir_job *job)
{
    list_each (it, &job->dependants) {
        weir_job *dependant = job_of(it);
        if (job->result.state == WEIR_SUCCEEDED) {
            job_unpark(dependant);
            job_schedule(dependant, dependant->due);
        } else {
            job_cancel_locked(dependant); /* posts it, so a long chain does not recurse */
        }
    }
}

/* Under the lock. Returns the job whose turn it now is, if that one is only waiting for it. */
static weir_job *end_locked(weir_job *job, struct seat *seat)
{
    struct sched *sched = job->sched;
    weir_group *group = job->group;
    census_end(sched, job->result.state);
    if (job_mark(job, JOB_ENDED) & JOB_WATCHED) {
        waiters_wake(&sched->job_waiters, job);
        release_dependants(job);
    }
    if (group)
        group_remove(job);
    job_unref(job, seat);

    weir_job *next = group ? member_of(group->members.first) : NULL;
    if (!next || next->place != PLACE_TURN)
        return NULL;
    job_unpark(next);
    return next;
}

/* Under the lock. Ends final jobs in turn, until one has a callback, which a worker must run. */
static void pass_turn(weir_job *job, struct seat *seat)
{
    while (job && !job->done)
        job = end_locked(job, seat);
    if (job)
        job_post(job);
}

static void end_plain(weir_job *job, struct seat *seat)
{
    struct sched *sched = job->sched;
    census_end_inside(sched, seat, job->result.state);
    /* Ends the job and drops its own reference in one step, unless somebody is watching. */
    OS_PUBLISH(&job->word);
    unsigned word = load_relaxed(job->word);
    while (!(word & JOB_WATCHED)) {
        const unsigned ended = (word | JOB_FINAL | JOB_ENDED) - JOB_REF;
        if (atomic_compare_exchange_weak(&job->word, &word, ended)) {
            if (ended < JOB_REF)
                record_recycle(job, seat);
            return;
        }
    }
    os_lock(&sched->lock);
    job_mark(job, JOB_FINAL | JOB_ENDED);
    waiters_wake(&sched->job_waiters, job);
    release_dependants(job);
    sched_unlock(sched);
    job_unref(job, seat);
}

void job_deliver(weir_job *job, struct seat *seat)
{
    struct sched *sched = job->sched;
    if (job->done) {
        struct frame frame = {.job = job};
        frame_enter(seat, &frame);
        job->done(job, job->ctx);
        frame_leave(seat);
    }
    if (!job->group) {
        end_plain(job, seat);
        return;
    }
    os_lock(&sched->lock);
    pass_turn(end_locked(job, seat), seat);
    sched_unlock(sched);
}

/* Under the lock. True if the caller is to deliver the job, after unlocking. */
static bool conclude(weir_job *job, struct seat *seat, weir_state state)
{
    job->result.state = state;
    job_mark(job, JOB_FINAL);
    timer_unreserve(job);
    if (job->group)
        group_note_final(job); /* first, so that a halted group lets no other job in */
    gates_leave(job);

    const weir_group *group = job->group;
    if (group && group->opts.ordered && group->members.first != &job->member)
        job_park(job, PLACE_TURN);
    else if (job->done && seat)
        return true;
    else
        pass_turn(job, seat);
    return false;
}

/* ---- Going on ---- */

/* Up to a quarter is added, so that jobs which failed together do not retry together. */
static weir_ns backoff(const weir_job *job)
{
    weir_ns delay = job->backoff;
    for (unsigned i = 1; i < job->result.attempts && i <= MAX_DOUBLINGS; i++)
        delay = clock_add(delay, delay);
    const uint64_t noise = ((uint64_t)clock_now() ^ (uintptr_t)job) * 0x9e3779b97f4a7c15U;
    return clock_add(delay, (weir_ns)((noise ^ noise >> 32) % ((uint64_t)delay / 4 + 1)));
}

/* Under the lock. */
static bool go_again(weir_job *job, weir_ns delay)
{
    const int rc = delay > 0 || job->timeout != WEIR_FOREVER ? timer_reserve(job) : 0;
    if (rc < 0) {
        job->result.error = -rc;
        job->result.cause = WEIR_CAUSE_START;
        return false;
    }
    job->step = STEP_LATER;
    gates_leave(job);
    job_schedule(job, delay);
    return true;
}

/* Under the lock. The job did not start after all, so this uses no attempt. */
static void put_back(weir_job *job, bool shortage)
{
    struct gate *gate = job->kind->gate;
    if (job->step == STEP_FIRST) {
        job->step = STEP_BETWEEN;
        job->deadline = WEIR_FOREVER;
        job->result.attempts--;
        if (job->group && job->group->cancelled) /* let_finish spared it as already running */
            job_mark(job, JOB_CANCEL);
    }
    job->result.error = 0;
    job->result.cause = WEIR_CAUSE_NONE;
    if (shortage)
        gate->ceiling = gate->used > 1 ? gate->used - 1 : 1;
    gate_requeue(job);
}

/* Under the lock. Returns the final state, or 0 if the job goes on. */
static weir_state decide(weir_job *job, enum job_verdict verdict, weir_ns again_ns)
{
    struct gate *gate = job->kind->gate;
    const bool alone = job->held & HELD_ALONE;
    if (verdict == VERDICT_NOT_NOW || (verdict == VERDICT_SHORTAGE && !alone)) {
        put_back(job, verdict == VERDICT_SHORTAGE);
        return 0;
    }
    if (gate && gate->ceiling < gate->limit) /* see whether the shortage is over */
        gate->ceiling++;
    if (verdict == VERDICT_SUCCESS)
        return WEIR_SUCCEEDED;
    if (job_is_cancelled(job))
        return WEIR_CANCELLED;

    const bool timed_out = verdict == VERDICT_STOPPED || job_time_left(job) == 0;
    if (verdict == VERDICT_AGAIN && !timed_out && go_again(job, again_ns))
        return 0;
    const bool halted = job->group && job->group->cancelled;
    if (verdict == VERDICT_HOPELESS || halted || job->result.attempts >= job->max_attempts)
        return timed_out ? WEIR_TIMED_OUT : WEIR_FAILED;
    job->step = STEP_BETWEEN;
    job->deadline = WEIR_FOREVER;
    gates_leave(job);
    job_schedule(job, backoff(job));
    return 0;
}

void job_settle(weir_job *job, struct seat *seat, enum job_verdict verdict, weir_ns again_ns)
{
    struct sched *sched = job->sched;
    if (verdict == VERDICT_SUCCESS && !job->group && !job->kind->gate && !job->held) {
        job->result.state = WEIR_SUCCEEDED;
        if (job->done)
            job_mark(job, JOB_FINAL);
        job_deliver(job, seat);
        return;
    }

    os_lock(&sched->lock);
    if (job->place == PLACE_DETACHED) {
        job_unpark(job);
        atomic_fetch_and(&job->word, ~(unsigned)JOB_STOP);
    }
    const weir_state state = decide(job, verdict, again_ns);
    const bool deliver = state != 0 && conclude(job, seat, state);
    sched_unlock(sched);
    if (deliver)
        job_deliver(job, seat);
}
