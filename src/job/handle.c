/* What can be asked of a job, or told to it. A handle stays valid after the pool is destroyed. */
#include "job/internal.h"

#include <errno.h>

const weir_result *weir_job_result(const weir_job *job)
{
    return job && job_state(job) > JOB_RUNNING ? &job->result : NULL;
}

void *weir_job_ctx(const weir_job *job)
{
    return job ? job->ctx : NULL;
}

void weir_job_release(weir_job *job)
{
    if (job && !sched_is_forked(job->sched))
        job_unref(job, pool_worker(job->sched->pool));
}

int weir_job_cancel(weir_job *job)
{
    if (!job)
        return -EINVAL;
    struct sched *sched = job->sched;
    if (sched_is_forked(sched))
        return -ECHILD;
    os_lock(&sched->lock);
    job_mark(job, JOB_HURRIED);
    job_cancel(job);
    sched_unlock(sched);
    return 0;
}

/* ---- From inside a job's function ---- */

int weir_again(weir_job *self, weir_ns delay)
{
    if (!self || delay < 0 || !self->fn || job_state(self) != JOB_RUNNING)
        return -EINVAL;
    self->delay = delay;
    return self->result.code = AGAIN_CODE;
}

void weir_job_set_value(weir_job *self, void *value)
{
    if (self && job_state(self) <= JOB_RUNNING)
        self->result.value = value;
}

bool weir_job_should_stop(const weir_job *self)
{
    return self && (job_is_cancelled(self) || (self->fn && job_time_left(self) == 0));
}

/* ---- From the layer that runs a detached job ---- */

weir_result *job_result(weir_job *job)
{
    return &job->result;
}

unsigned job_coming_attempt(const weir_job *job)
{
    return job->result.attempts + !job->is_in_attempt;
}

void job_extend(weir_job *job, weir_ns time)
{
    job->deadline = clock_add(job->deadline, time);
}

bool job_is_hurried(const weir_job *job)
{
    return load_relaxed(job->word) & JOB_HURRIED;
}
