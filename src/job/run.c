/* A worker has come to a job: start it, unless it must end or wait instead. */
#include "job/parts.h"

static void begin_attempt(weir_job *job)
{
    if (job->step != STEP_BETWEEN)
        return;
    job->step = STEP_FIRST;
    job->result.attempts++;
    if (job->timeout != WEIR_FOREVER)
        job->deadline = clock_add(job_clock(job), job->timeout);
}

static bool must_stop(const weir_job *job)
{
    return job_is_cancelled(job) || (job->step != STEP_BETWEEN && job_time_left(job) == 0);
}

/* A job on a borrowed slot was let in before the pause, and could not take the slot with it. */
static bool must_pause(const weir_job *job)
{
    return job->step == STEP_BETWEEN && load_relaxed(job->sched->pool->paused) &&
           !(job->held & HELD_BORROWED);
}

enum admission { ADMIT_START, ADMIT_STOP, ADMIT_PARKED };

static enum admission admit_locked(weir_job *job)
{
    struct sched *sched = job->sched;
    enum admission admission = ADMIT_START;
    os_lock(&sched->lock);
    if (must_stop(job)) {
        admission = ADMIT_STOP;
    } else if (must_pause(job)) {
        job_park(job, PLACE_PAUSED);
        admission = ADMIT_PARKED;
    } else {
        begin_attempt(job);
        gate_note_start(job);
        if (job->kind->stop) /* before it starts, because it may end on another thread at once */
            job_park(job, PLACE_DETACHED);
    }
    sched_unlock(sched);
    return admission;
}

void job_run(weir_job *job, struct seat *seat)
{
    if (unlikely(job->group || job->kind->gate || must_stop(job) || must_pause(job))) {
        const enum admission admission = admit_locked(job);
        if (admission == ADMIT_STOP)
            job_settle(job, seat, VERDICT_STOPPED, 0);
        if (admission != ADMIT_START)
            return;
    } else {
        begin_attempt(job);
    }
    job->kind->start(job, seat);
}

void job_run_ticket(void *arg)
{
    weir_job *job = arg;
    struct seat *seat = pool_current_seat;
    if (seat->upcoming.fn == job_run_ticket)
        job_prefetch(seat->upcoming.arg);
    seat->upcoming.fn = NULL;
    /* Claims the job and drops the ticket's reference in one step. */
    unsigned word = load_relaxed(job->word);
    while (word & JOB_TICKET) {
        if (atomic_compare_exchange_weak(&job->word, &word, word - JOB_TICKET - JOB_REF)) {
            job_run(job, seat);
            return;
        }
    }
    job_unref(job, seat);
}

void job_resume(weir_job *job, struct seat *seat)
{
    if (load_relaxed(job->word) & JOB_FINAL)
        job_deliver(job, seat);
    else
        job_run(job, seat);
}

static void run_ready(void *entry)
{
    job_resume(container_of(entry, weir_job, ready), pool_current_seat);
}

/* A spare thread that took queued work first might sleep in that too, and so on, until the whole
 * queue had a thread each. A cancel is often followed by a wait. Polls keep their place, or one
 * could starve what it polls for. */
static bool frees_a_thread(const weir_job *job)
{
    if (job_is_cancelled(job))
        return true;
    const unsigned word = load_relaxed(job->word);
    return ((word & JOB_NEEDED) || (job->group && job->group->inside > 0)) &&
           (job->result.attempts == 0 || (word & JOB_FINAL));
}

void job_post(weir_job *job)
{
    if ((load_relaxed(job->word) & JOB_NEEDED) && waiters_take(job))
        return;
    /* weir_again with no delay gives way, even if the job is urgent. */
    const bool gives_way = job->step == STEP_LATER && job->due == 0;
    const bool first = (job->urgent && !gives_way) || frees_a_thread(job);
    pool_post(job->sched->pool, &job->ready, run_ready, first);
}
