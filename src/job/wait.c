/* Waiting, from outside and from inside.
 *
 * A waiter inside sees to it that what it needs gets run, so it depends on no other worker. It runs
 * nothing else, because any other task might want a mutex that it holds. While it sleeps, the pool
 * may let a spare thread stand in, but that is only to keep the CPUs busy.
 *
 * It runs a job on its own stack if that can do no harm. If the wait is timed, or the stack is half
 * used, or the job is only ahead of it in a line, then a proxy does so on another thread. If there
 * is no thread to be had, the waiter does so after all. */
#include "job/internal.h"

#include <errno.h>

#define NAP WEIR_MS(1) /* for the pool to get to a job by itself */

/* ---- Proxies ---- */

struct proxy {
    struct sched *sched;
    struct wait *wait; /* NULL once the waiter has left; under sched->lock */
};

static void act_as_proxy(void *arg)
{
    struct proxy *proxy = arg;
    struct sched *sched = proxy->sched;
    struct worker *self = pool_current_worker();
    os_lock(&sched->lock);
    for (bool is_first = true; proxy->wait; is_first = false) {
        struct wait *wait = proxy->wait;
        const weir_job *focus = wait->focus;
        weir_job *job = needs_update(wait, self) ? needs_find_work(wait) : NULL;
        if (!job || (job->gave_way && !is_first)) {
            wait->proxy = NULL;
            sleepers_wake(wait);
            break;
        }
        if (wait->focus != focus && wait->focus != job) /* it may have closed a circle */
            sleepers_wake(wait);
        job_run(job, self);
    }
    sched_unlock(sched);
    free(proxy);
}

/* From here on, each is under sched->lock and may release it meanwhile. */
static enum hand_over start_proxy(struct wait *wait)
{
    struct proxy *proxy = malloc(sizeof *proxy);
    if (!proxy)
        return HAND_OVER_NEVER;
    *proxy = (struct proxy){wait->sched, wait};
    wait->proxy = proxy;
    sched_unlock(wait->sched);
    const enum hand_over outcome =
        pool_hand_over(wait->sched->pool, (struct task){act_as_proxy, proxy});
    os_lock(&wait->sched->lock);
    if (outcome != HAND_OVER_DONE) {
        wait->proxy = NULL;
        free(proxy);
    }
    return outcome;
}

/* ---- The steps of a wait ---- */

static void sleep_until(struct wait *wait, weir_ns deadline)
{
    struct sched *sched = wait->sched;
    struct os_parker parker;
    os_parker_init(&parker);
    wait->parker = &parker;
    list_append(wait->worker ? &sched->sleepers_inside : &sched->sleepers_outside, &wait->link);
    if (wait->worker)
        pool_block(wait->worker);
    sched_unlock(sched);
    if (wait->worker)
        pool_wake_if_needed(sched->pool);
    os_park(&parker, deadline < wait->deadline ? deadline : wait->deadline);
    os_lock(&sched->lock);
    sleepers_wake(wait); /* if nobody has */
    os_parker_free(&parker);
}

bool wait_may_run_here(const struct wait *wait)
{
    return wait->worker && wait->deadline == WEIR_FOREVER &&
           worker_stack_room(wait->worker) == STACK_AMPLE;
}

/* What a waiter inside has tried since it last ran a job. */
enum tried { TRIED_NOTHING, TRIED_NAP, TRIED_PROXY };

static int get_job_run(struct wait *wait, weir_job *job, enum tried *tried)
{
    if (job->gave_way && *tried == TRIED_NOTHING) { /* or a poll could starve what it polls for */
        *tried = TRIED_NAP;
        sleep_until(wait, clock_now() + NAP);
    } else if (*tried == TRIED_PROXY || (needs_directly(wait, job) && wait_may_run_here(wait))) {
        if (worker_stack_room(wait->worker) == STACK_FULL)
            return -EAGAIN;
        *tried = TRIED_NOTHING;
        job_run(job, wait->worker);
    } else {
        const enum hand_over outcome = start_proxy(wait);
        *tried = outcome == HAND_OVER_NEVER ? TRIED_PROXY : TRIED_NOTHING;
        if (outcome == HAND_OVER_LATER && needs_update(wait, wait->worker))
            sleep_until(wait, clock_now() + NAP);
    }
    return 0;
}

static int step_inside(struct wait *wait, enum tried *tried)
{
    const bool is_over = clock_passed(wait->deadline);
    weir_job *job = wait->proxy || is_over ? NULL : needs_find_work(wait);
    if ((!job || !needs_directly(wait, job)) && !is_over && circle_lend_slot(wait)) {
        sched_advance(wait->sched);
        return 0;
    }
    if (job)
        return get_job_run(wait, job, tried);
    *tried = TRIED_NOTHING;
    if (wait->goal != GOAL_SLOT && !is_over && circle_is_deadlock(wait))
        return -EDEADLK;
    if (is_over)
        return wait->frame && wait->focus == wait->frame->job ? -EDEADLK : -ETIMEDOUT;
    sleep_until(wait, WEIR_FOREVER);
    return 0;
}

static int pursue(struct wait *wait)
{
    enum tried tried = TRIED_NOTHING;
    int rc = 0;
    while (rc == 0 && needs_update(wait, wait->worker)) {
        if (wait->goal == GOAL_SLOT && job_state(wait->root) != JOB_RUNNING)
            job_recall_slot(wait->root);
        else if (wait->worker)
            rc = step_inside(wait, &tried);
        else if (clock_passed(wait->deadline))
            rc = -ETIMEDOUT;
        else
            sleep_until(wait, WEIR_FOREVER);
        sched_advance(wait->sched);
    }
    if (wait->proxy)
        wait->proxy->wait = NULL;
    /* If we were woken for a job and leave without running it, those in line behind it must. */
    weir_job *left = wait->worker && wait->focus ? needs_find_work(wait) : NULL;
    if (left && (job_word(left) & JOB_PLANNED))
        sleepers_note_move(left);
    needs_forget(wait, wait->worker);
    return rc;
}

/* If the waiting job has lent its slot, it may not go on until that is back, whatever the time. */
int wait_for_goal(struct wait *wait)
{
    const int rc = pursue(wait);
    weir_job *own = wait->frame ? wait->frame->job : NULL;
    while (own && job_holds(own, HOLD_GROUP_SLOT) && own->plan.borrower) {
        struct wait reclaim = wait_begin(wait->sched, WEIR_FOREVER);
        reclaim.goal = GOAL_SLOT;
        reclaim.job = own;
        pursue(&reclaim);
    }
    return rc;
}

/* A stop hook may not run jobs, because drain would not wait for them. So it counts as outside. */
struct wait wait_begin(struct sched *sched, weir_ns timeout)
{
    struct worker *self = pool_worker(sched->pool);
    if (self && worker_is_leaving(self))
        self = NULL;
    return (struct wait){.sched = sched,
                         .worker = self,
                         .frame = self ? worker_data(self)->frame : NULL,
                         .deadline = clock_deadline(timeout)};
}

/* ---- Waiting for one job. With no lock held. ---- */

/* Most short jobs end before a thread could sleep and wake. If many are queued, the caller is
 * probably about to wait for those too, and following right behind the worker would take each
 * job's cache lines from it while it works. */
static bool spin_for(const weir_job *job, weir_ns now, weir_ns until)
{
    const weir_ns gap = pool_backlog(job->sched->pool) > 8 ? MICROSECONDS(3) : 0;
    do {
        os_relax();
        if (gap)
            os_spin_until(now + gap);
        if (job_state(job) == JOB_ENDED)
            return true;
    } while ((now = clock_now()) < until);
    return false;
}

static int await_end(weir_job *job, weir_ns timeout)
{
    struct sched *sched = job->sched;
    struct wait wait = wait_begin(sched, timeout);
    wait.job = job;
    if (!wait.worker && timeout == 0)
        return -ETIMEDOUT;
    const weir_ns start = clock_now();
    const weir_ns limit = start + POOL_SPIN < wait.deadline ? start + POOL_SPIN : wait.deadline;
    const bool may_help = wait.worker && job_state(job) != JOB_RUNNING;
    const bool has_ended = pool_setup(sched->pool)->affinity.count > 1 && !may_help &&
                           load_relaxed(sched->spin_pays) && spin_for(job, start, limit);
    if (has_ended && !(wait.frame && wait.frame->job->group))
        return 0;
    os_lock(&sched->lock);
    const int rc = wait_for_goal(&wait);
    sched_unlock(sched);
    if (!may_help)
        store_relaxed(sched->spin_pays, clock_now() - start < 3 * POOL_SPIN);
    return rc;
}

/* A plain job on the waiter's own stack, with no lock. Not for a waiter that has a slot, which the
 * job might borrow and leave with another. */
static bool run_at_once(weir_job *job)
{
    struct worker *self = pool_worker(job->sched->pool);
    const struct frame *frame = self ? worker_data(self)->frame : NULL;
    return self && !(frame && frame->job->group && frame->job->group->opts.limit) &&
           worker_stack_room(self) == STACK_AMPLE && job_run_plain(job, self) &&
           job_state(job) == JOB_ENDED;
}

int weir_job_wait(weir_job *job, weir_ns timeout)
{
    if (!job || timeout < 0)
        return -EINVAL;
    if (unlikely(sched_is_forked(job->sched)))
        return -ECHILD;
    const bool has_ended =
        job_state(job) == JOB_ENDED || (timeout == WEIR_FOREVER && run_at_once(job));
    const int rc = has_ended ? 0 : await_end(job, timeout);
    return rc < 0 ? rc : job->result.state != WEIR_SUCCEEDED;
}
