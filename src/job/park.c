/* Parked jobs: putting one at its place, and what takes it away again. All under sched->lock. */
#include "job/parts.h"

#include <errno.h>

/* The hold follows the count only here, so it is still in place while an unparked job is being
 * handed to the pool. */
void sched_unlock(struct sched *sched)
{
    if (sched->holding != (sched->parked > 0)) {
        sched->holding = !sched->holding;
        (sched->holding ? pool_hold : pool_release)(sched->pool);
    }
    os_unlock(&sched->lock);
}

/* The clock that timeouts run on: it stands still while the kind's gate is frozen. */
weir_ns job_clock(const weir_job *job)
{
    const struct gate *gate = job->kind->gate;
    if (!gate)
        return clock_now();
    return (gate->frozen_since ? gate->frozen_since : clock_now()) - gate->frozen_for;
}

weir_ns job_time_left(const weir_job *job)
{
    if (job->step == STEP_BETWEEN || job->deadline == WEIR_FOREVER)
        return WEIR_FOREVER;
    const weir_ns left = job->deadline - job_clock(job);
    return left > 0 ? left : 0;
}

static struct list *list_at(weir_job *job, enum job_place place)
{
    struct gate *gate = job_gate(job, place);
    if (gate)
        return job->urgent ? &gate->urgent : &gate->line;
    if (place == PLACE_AFTER)
        return &job->after->dependants;
    return place == PLACE_PAUSED ? &job->sched->paused : NULL;
}

/* Has the timer look at the job after `delay`, or when its attempt times out if that is sooner. */
static void remind(weir_job *job, weir_ns delay)
{
    const weir_ns left = job_time_left(job), span = left < delay ? left : delay;
    if (span != WEIR_FOREVER)
        timer_set(job, clock_add(clock_now(), span));
}

void job_park(weir_job *job, enum job_place place)
{
    struct sched *sched = job->sched;
    struct list *list = list_at(job, place);
    if (list)
        list_append(list, &job->link);
    if (!job->group)
        list_append(&sched->loose, &job->member);
    job->place = (uint8_t)place;
    sched->parked++;
    sched->detached += place == PLACE_DETACHED;
    if (place != PLACE_TIMER && place != PLACE_TURN)
        remind(job, WEIR_FOREVER);
}

void job_unpark(weir_job *job)
{
    struct sched *sched = job->sched;
    struct list *list = list_at(job, job->place);
    if (list)
        list_remove(list, &job->link);
    if (!job->group)
        list_remove(&sched->loose, &job->member);
    if (job->heap_index)
        timer_set(job, WEIR_FOREVER);
    if (job->place == PLACE_AFTER)
        job->deadline = WEIR_FOREVER;
    sched->parked--;
    sched->detached -= job->place == PLACE_DETACHED;
    job->place = PLACE_NONE;
}

void job_schedule(weir_job *job, weir_ns delay)
{
    if (delay > 0 && !job_is_cancelled(job)) {
        job_park(job, PLACE_TIMER);
        job->wakes_at = clock_deadline(delay);
        remind(job, delay);
    } else if (job_is_cancelled(job) || gates_pass(job)) {
        job_post(job);
    }
}

/* A worker finds out why the job has come, and ends it or its attempt without calling it. */
static void evict(weir_job *job)
{
    if (job->place == PLACE_DETACHED) {
        job_mark(job, JOB_STOP);
        job->kind->stop(job);
        return;
    }
    struct gate *gate = job_gate(job, job->place);
    job_unpark(job);
    job_post(job);
    if (gate && gate->interval)
        gate_admit(gate); /* the job may have carried the gate's timer */
}

void job_cancel_locked(weir_job *job)
{
    if (job_mark(job, JOB_CANCEL) & (JOB_CANCEL | JOB_FINAL))
        return;
    if (job_claim(job))
        job_post(job); /* ahead of the ring, which may be long or paused */
    else if (job->place != PLACE_NONE)
        evict(job);
}

void job_on_timer(weir_job *job)
{
    const weir_ns now = clock_now();
    if (job_time_left(job) == 0) {
        evict(job);
    } else if (job->place == PLACE_TIMER && now >= job->wakes_at) {
        job_unpark(job);
        job_schedule(job, 0);
    } else {
        /* Either its clock has stood still, or it is first in line at a gate with an interval. */
        const struct gate *kind_gate = job->kind->gate;
        if (kind_gate && kind_gate->frozen_since && job_time_left(job) < WEIR_MS(100))
            timer_set(job, now + WEIR_MS(100));
        else
            remind(job, job->place == PLACE_TIMER ? job->wakes_at - now : WEIR_FOREVER);
        if (job->place == PLACE_GROUP_GATE)
            gate_admit(&job->group->gate);
    }
}

int weir_job_cancel(weir_job *job)
{
    if (!job)
        return -EINVAL;
    if (sched_forked(job->sched))
        return -ECHILD;
    struct sched *sched = job->sched;
    os_lock(&sched->lock);
    job_mark(job, JOB_HURRIED);
    job_cancel_locked(job);
    sched_unlock(sched);
    return 0;
}
