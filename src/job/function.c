/* The kind of job that is a function, and the calls made from inside one. */
#include "job/parts.h"

#include <errno.h>

/* What weir_again returns. The function's own use of this number is told apart by the result. */
enum { AGAIN = INT_MIN + 1 };

static void call(weir_job *job, struct seat *seat)
{
    job->result.code = job->result.error = 0;
    job->result.cause = WEIR_CAUSE_NONE;

    frame_enter(seat, &(struct frame){.job = job, .lends = true});
    const int code = job->fn(job, job->arg);
    frame_leave(seat);

    const bool again = code == AGAIN && job->result.code == AGAIN;
    job->result.code = again ? 0 : code;
    if (again)
        job_settle(job, seat, VERDICT_AGAIN, job->due);
    else
        job_settle(job, seat, code == 0 ? VERDICT_SUCCESS : VERDICT_FAILURE, 0);
}

static const struct job_kind function_kind = {.start = call};

int function_start(struct sched *sched, weir_job_fn *fn, void *arg, const weir_job_opts *opts,
                   weir_job **handle)
{
    const struct job_spec spec = {.kind = &function_kind, .fn = fn, .arg = arg};
    return job_accept(sched, &spec, opts, handle);
}

int weir_again(weir_job *self, weir_ns delay)
{
    if (!self || delay < 0 || self->kind != &function_kind || (job_word(self) & JOB_FINAL))
        return -EINVAL;
    self->due = delay;
    return self->result.code = AGAIN;
}

void weir_job_set_value(weir_job *self, void *value)
{
    if (self && !(job_word(self) & JOB_FINAL))
        self->result.value = value;
}

bool weir_job_should_stop(const weir_job *self)
{
    if (!self)
        return false;
    if (job_is_cancelled(self) || (job_word(self) & JOB_STOP))
        return true;
    return self->kind == &function_kind && job_time_left(self) == 0;
}
