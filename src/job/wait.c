/* Waiting, from outside and from inside.
 *
 * A waiter inside sees to it that what it needs gets run, so it needs no free worker. It runs
 * nothing else, because any other task might want a mutex that it holds. While it sleeps, the pool
 * may let a spare thread stand in, but that is only to keep the CPUs busy.
 *
 * It runs a job on its own stack if that can do no harm. If the wait is timed, or the stack is half
 * used, or the job is only ahead of it in a line, then a proxy does so on another thread. If there
 * is no thread to be had, the waiter does so after all. */
#include "job/internal.h"

#include <errno.h>

#define NAP WEIR_MS(1) /* for the pool to get to a job by itself */
/* A proxy that spends longer on a job that is not the waiter's own may be stuck on its mutex. */
#define PROXY_PATIENCE WEIR_MS(100)

/* ---- Proxies. Under sched->lock, which they may release meanwhile. ---- */

struct proxy {
    struct sched *sched;
    struct job_local *starter;
    struct wait *wait; /* NULL once the waiter has left */
    /* What it is running, and since when. The pointers are only to be compared. */
    const weir_job *job;
    const weir_group *group;
    weir_ns since;
};

static bool is_at_our_work(const struct proxy *proxy, const struct wait *wait)
{
    return !proxy->job || proxy->job == wait->focus || (wait->group && proxy->group == wait->group);
}

static void let_proxy_go(struct wait *wait)
{
    if (wait->proxy)
        wait->proxy->wait = NULL;
    wait->proxy = NULL;
}

static void act_as_proxy(void *arg)
{
    struct proxy *proxy = arg;
    struct sched *sched = proxy->sched;
    struct worker *self = pool_current_worker();
    os_lock(&sched->lock);
    for (struct wait *wait; (wait = proxy->wait);) {
        const weir_job *focus = wait->focus;
        weir_job *job = needs_update(wait, self) ? needs_find_work(wait) : NULL;
        if (!job || (job->gave_way && proxy->job)) {
            let_proxy_go(wait);
            sleepers_wake(wait);
            break;
        }
        *proxy = (struct proxy){sched, proxy->starter, wait, job, job->group, clock_now()};
        /* A new focus may have closed a circle, and another's job needs the waiter's patience. */
        if ((wait->focus != focus && wait->focus != job) || !is_at_our_work(proxy, wait))
            sleepers_wake(wait);
        job_run(job, self);
    }
    if (proxy->starter->proxy == proxy)
        proxy->starter->proxy = NULL;
    sched_unlock(sched);
    free(proxy);
}

static enum hand_over start_proxy(struct wait *wait)
{
    struct job_local *local = worker_data(wait->worker)->local;
    struct proxy *proxy = malloc(sizeof *proxy);
    if (!proxy)
        return HAND_OVER_NEVER;
    *proxy = (struct proxy){.sched = wait->sched, .starter = local, .wait = wait};
    wait->proxy = local->proxy = proxy;
    sched_unlock(wait->sched);
    const enum hand_over outcome =
        pool_hand_over(wait->sched->pool, (struct task){act_as_proxy, proxy});
    os_lock(&wait->sched->lock);
    if (outcome != HAND_OVER_DONE) {
        wait->proxy = local->proxy = NULL;
        free(proxy);
    }
    return outcome;
}

/* Until when the wait can leave its work to a proxy that exists, or 0 if it needs a new one. It
 * takes over the proxy of this thread's last wait. Otherwise a loop of short waits would start a
 * thread each time round, and run far more jobs at once than there are workers. */
static weir_ns rely_on_proxy(struct wait *wait)
{
    struct proxy *last = worker_data(wait->worker)->local->proxy;
    if (!wait->proxy && last && !last->wait) {
        wait->proxy = last;
        last->wait = wait;
    }
    if (wait->proxy && is_at_our_work(wait->proxy, wait))
        return WEIR_FOREVER;
    if (wait->proxy && !clock_passed(wait->proxy->since + PROXY_PATIENCE))
        return wait->proxy->since + PROXY_PATIENCE;
    let_proxy_go(wait);
    return 0;
}

/* ---- The steps of a wait. Likewise. ---- */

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

/* What has happened since the waiter last ran a job. */
struct tries {
    bool has_napped, has_no_thread;
};

static int run_here(struct wait *wait, weir_job *job, struct tries *tries)
{
    *tries = (struct tries){0};
    if (worker_stack_room(wait->worker) != STACK_FULL)
        job_run(job, wait->worker);
    else if (wait->goal == GOAL_SLOT) /* which cannot be given up */
        sleep_until(wait, clock_now() + NAP);
    else
        return -EAGAIN;
    return 0;
}

static void run_by_proxy(struct wait *wait, struct tries *tries)
{
    const enum hand_over outcome = start_proxy(wait);
    *tries = (struct tries){.has_napped = outcome != HAND_OVER_DONE,
                            .has_no_thread = outcome == HAND_OVER_NEVER};
    if (outcome == HAND_OVER_LATER && needs_update(wait, wait->worker))
        sleep_until(wait, clock_now() + NAP);
}

/* A wait for a lent slot must not fail. So it wakes the others, and one of them gets -EDEADLK. */
static int sleep_unless_stuck(struct wait *wait, weir_ns until)
{
    if (circle_is_deadlock(wait)) {
        if (wait->goal != GOAL_SLOT)
            return -EDEADLK;
        list_each (it, &wait->sched->sleepers_inside)
            if (wait_at(it)->goal != GOAL_SLOT)
                sleepers_wake(wait_at(it));
    }
    sleep_until(wait, until);
    return 0;
}

static int step_inside(struct wait *wait, struct tries *tries)
{
    if (clock_passed(wait->deadline))
        return wait->frame && wait->focus == wait->frame->job ? -EDEADLK : -ETIMEDOUT;
    weir_job *job = needs_find_work(wait);
    const bool is_direct = job && needs_directly(wait, job);
    if (job && job->gave_way && !tries->has_napped) { /* or a poll could starve what it polls for */
        tries->has_napped = true;
        sleep_until(wait, clock_now() + NAP);
        return 0;
    }
    if (is_direct && wait_may_run_here(wait))
        return run_here(wait, job, tries);
    if (circle_lend_slot(wait))
        return 0;
    if (job && tries->has_no_thread)
        return run_here(wait, job, tries);

    const weir_ns until = job ? rely_on_proxy(wait) : WEIR_FOREVER;
    if (until == 0) {
        run_by_proxy(wait, tries);
        return 0;
    }
    if (!job && wait->proxy && !is_at_our_work(wait->proxy, wait))
        let_proxy_go(wait); /* so that we are woken for the next job */
    *tries = (struct tries){0};
    return sleep_unless_stuck(wait, until);
}

static bool take_slot_back(const struct wait *wait)
{
    if (job_state(wait->root) == JOB_RUNNING)
        return holds_replace_loan(wait->job);
    job_recall_slot(wait->root);
    return true;
}

static int pursue(struct wait *wait)
{
    struct tries tries = {0};
    int rc = 0;
    for (; rc == 0 && needs_update(wait, wait->worker); sched_advance(wait->sched)) {
        if (wait->goal == GOAL_SLOT && take_slot_back(wait))
            continue;
        if (wait->worker)
            rc = step_inside(wait, &tries);
        else if (clock_passed(wait->deadline))
            rc = -ETIMEDOUT;
        else
            sleep_until(wait, WEIR_FOREVER);
    }
    let_proxy_go(wait);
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

/* ---- With no lock needed ---- */

bool wait_may_run_here(const struct wait *wait)
{
    return wait->worker && wait->deadline == WEIR_FOREVER &&
           worker_stack_room(wait->worker) == STACK_AMPLE;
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

/* ---- Waiting for one job ---- */

/* Most short jobs end before a thread could sleep and wake. */
static bool spin_for(const weir_job *job, weir_ns until)
{
    do {
        os_relax();
        if (job_state(job) == JOB_ENDED)
            return true;
    } while (clock_now() < until);
    return false;
}

static int await_end(weir_job *job, weir_ns timeout)
{
    struct sched *sched = job->sched;
    struct wait wait = wait_begin(sched, timeout);
    wait.goal = GOAL_JOB;
    wait.job = job;
    if (!wait.worker && timeout == 0)
        return -ETIMEDOUT;
    const weir_ns start = clock_now();
    const weir_ns limit = start + POOL_SPIN < wait.deadline ? start + POOL_SPIN : wait.deadline;
    const bool may_help = wait.worker && job_state(job) != JOB_RUNNING;
    const bool has_ended = pool_setup(sched->pool)->affinity.count > 1 && !may_help &&
                           load_relaxed(sched->spin_pays) && spin_for(job, limit);
    if (has_ended && !(wait.frame && wait.frame->job->group))
        return 0;
    os_lock(&sched->lock);
    const int rc = wait_for_goal(&wait);
    sched_unlock(sched);
    if (!may_help)
        store_relaxed(sched->spin_pays, clock_now() - start < 3 * POOL_SPIN);
    return rc;
}

/* A plain job on the waiter's own stack, with no lock. Not for a waiter that has a group slot: a
 * wait inside that job could lend it out, and only wait_for_goal takes it back. */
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
