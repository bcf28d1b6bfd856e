/* Waiting, from outside and from inside.
 *
 * A waiter inside runs on its own stack only what it waits for: any other task might want a mutex
 * that the waiter holds. When that is not possible it sleeps, and the pool lets a spare thread
 * stand in. A sleeper lends out every group slot on its stack, which the awaited job may need. */
#include "job/parts.h"

#include <errno.h>

/* ---- Sleeping: under sched->lock ---- */

static int block(struct wait *wait)
{
    const int rc = wait->seat && !wait->blocked ? pool_block(wait->seat) : 0;
    wait->blocked = wait->seat && rc == 0;
    return rc;
}

static void unblock(struct wait *wait)
{
    if (wait->blocked)
        pool_unblock(wait->seat);
    wait->blocked = false;
}

void waiters_wake(const struct list *waiters, const weir_job *job)
{
    list_each (it, waiters) {
        struct waiter *waiter = container_of(it, struct waiter, link);
        if (waiter->job != job)
            continue;
        /* Until the thread got a CPU, spares would go on starting jobs that sleep in their turn. */
        if (waiter->wait)
            unblock(waiter->wait);
        pthread_cond_signal(&waiter->wake);
    }
}

void waiter_sleep(struct sched *sched, struct list *waiters, struct waiter *self, weir_ns deadline)
{
    clock_cond_init(&self->wake);
    list_append(waiters, &self->link);
    os_cond_wait(&self->wake, &sched->lock, deadline);
    list_remove(waiters, &self->link);
    pthread_cond_destroy(&self->wake);
}

/* The stand-in may be stuck on a mutex that the waiter holds, so the waiter runs its job itself. */
bool waiters_take(weir_job *job)
{
    list_each (it, &job->sched->job_waiters) {
        struct waiter *waiter = container_of(it, struct waiter, link);
        if (waiter->job == job && waiter->may_run) {
            waiter->may_run = false;
            waiter->handed = job;
            unblock(waiter->wait);
            pthread_cond_signal(&waiter->wake);
            return true;
        }
    }
    return false;
}

/* ---- The steps of a wait: under sched->lock ---- */

static bool is_limited(const struct frame *frame)
{
    return frame && frame->lends && frame->job->group && frame->job->group->opts.limit;
}

/* The waiting job's group, if it has a limit. Needs no lock. */
static weir_group *limited_group(const struct seat *seat)
{
    return seat && is_limited(seat->annex->frame) ? seat->annex->frame->job->group : NULL;
}

static bool owns_slot(const struct frame *frame)
{
    return is_limited(frame) && !(frame->job->held & HELD_BORROWED);
}

/* The nearest job on this stack that took a slot of the group. */
static struct frame *slot_owner(const struct seat *seat, const weir_group *group)
{
    struct frame *frame = group ? seat->annex->frame : NULL;
    while (frame && !(frame->job->group == group && owns_slot(frame)))
        frame = frame->outer;
    return frame;
}

/* Each job takes its slot back when its own wait is over. */
static void lend_slots(const struct seat *seat)
{
    for (struct frame *frame = seat ? seat->annex->frame : NULL; frame; frame = frame->outer) {
        if (frame->lent || !owns_slot(frame))
            continue;
        frame->lent = true;
        frame->job->group->gate.used--;
        gate_admit(&frame->job->group->gate);
    }
}

/* Not in a timed wait, which the job could overrun, nor on a stack that is half used. */
bool wait_may_run_jobs(const struct wait *wait)
{
    return wait->seat && wait->deadline == WEIR_FOREVER &&
           (uintptr_t)__builtin_frame_address(0) > wait->seat->stack_floor;
}

static void retract_ticket(weir_job *job, struct seat *seat)
{
    /* The ticket's reference is never the last: the job has not ended. */
    if (deque_retract(&seat->deque, job->position, (struct task){job_run_ticket, job}))
        atomic_fetch_sub(&job->word, JOB_REF);
}

static void run_claimed(weir_job *job, struct seat *seat)
{
    retract_ticket(job, seat);
    job_run(job, seat);
}

/* Puts the job, and those that it comes after, ahead of queued work. */
bool job_hasten(weir_job *job)
{
    while (!(job_mark(job, JOB_NEEDED) & JOB_NEEDED) && job->place == PLACE_AFTER)
        job = job->after;
    if (!job_claim(job))
        return false;
    struct seat *seat = pool_seat(job->sched->pool);
    if (seat)
        retract_ticket(job, seat);
    job_post(job);
    return true;
}

void wait_run_job(struct wait *wait, weir_job *job)
{
    /* This thread needs only one of a group's slots. Otherwise the waiter keeps its own, because
     * the job that got it might want a mutex that the waiter holds. */
    if (job->group && job->group == limited_group(wait->seat))
        lend_slots(wait->seat);
    unblock(wait);
    sched_unlock(wait->sched);
    run_claimed(job, wait->seat);
    os_lock(&wait->sched->lock);
}

int wait_sleep(struct wait *wait, struct list *waiters, const weir_job *job)
{
    if (clock_passed(wait->deadline))
        return -ETIMEDOUT;
    lend_slots(wait->seat);
    const int rc = block(wait);
    struct waiter self = {.job = job, .wait = wait, .may_run = wait_may_run_jobs(wait)};
    if (rc == 0)
        waiter_sleep(wait->sched, waiters, &self, wait->deadline);
    if (self.handed) {
        sched_unlock(wait->sched);
        job_resume(self.handed, wait->seat);
        os_lock(&wait->sched->lock);
    }
    return rc;
}

void wait_finish(struct wait *wait)
{
    struct frame *owner = slot_owner(wait->seat, limited_group(wait->seat));
    if (owner && owner->lent) {
        struct gate *gate = &owner->job->group->gate;
        gate->owed++;
        /* Sleeping with one group's slot while waiting for another's could close a circle. */
        if (gate->used >= gate->ceiling)
            lend_slots(wait->seat);
        /* If no thread can stand in, going over the limit is better than never going on. */
        while (gate->used >= gate->ceiling && block(wait) == 0)
            waiter_sleep(wait->sched, &gate->lenders, &(struct waiter){.job = NULL}, WEIR_FOREVER);
        gate->owed--;
        gate->used++;
        owner->lent = false;
    }
    unblock(wait);
}

/* ---- Waiting for one job ---- */

/* Under the lock. Whether `job` is `earlier`, or follows it through `after`. */
static bool depends_on(const weir_job *job, const weir_job *earlier)
{
    while (job != earlier && earlier->dependants.first && job->place == PLACE_AFTER)
        job = job->after;
    return job == earlier;
}

/* Under the lock. Walks from both, so that it costs their distance and not the group's length. */
static bool is_behind(const struct link *member, const struct link *other)
{
    for (const struct link *a = member, *b = other;; a = a->next, b = b->next) {
        if (!a || b == member)
            return true;
        if (!b || a == other)
            return false;
    }
}

/* Under the lock. A later job of an ordered group cannot end before the waiter does. */
static bool would_deadlock(const struct seat *seat, const weir_job *job)
{
    for (const struct frame *frame = seat->annex->frame; frame; frame = frame->outer) {
        if (depends_on(job, frame->job))
            return true;
        if (job->group && job->group == frame->job->group && job->group->opts.ordered &&
            is_behind(&job->member, &frame->job->member))
            return true;
    }
    return false;
}

/* Under the lock. Lending the slot to whoever is first in line would expand a recursion breadth
 * first, with a thread for every waiting job. So it goes straight to the awaited one. */
static void run_on_own_slot(struct wait *wait, weir_job *job)
{
    const struct frame *owner = slot_owner(wait->seat, job->group);
    if (!owner || owner->lent || job->place != PLACE_GROUP_GATE || job->kind->gate ||
        job->group->opts.interval_ns || load_relaxed(job->sched->pool->paused))
        return;
    job_unpark(job);
    job->held |= HELD_GROUP_SLOT | HELD_BORROWED;
    sched_unlock(wait->sched);
    job_run(job, wait->seat);
    os_lock(&wait->sched->lock);
}

static bool has_ended(const weir_job *job)
{
    return job_word(job) & JOB_ENDED;
}

static int wait_locked(struct wait *wait, weir_job *job)
{
    struct sched *sched = wait->sched;
    int rc = 0;
    os_lock(&sched->lock);
    if (wait->seat && !has_ended(job) && would_deadlock(wait->seat, job))
        rc = -EDEADLK;
    else if (wait_may_run_jobs(wait) && job_claim(job))
        wait_run_job(wait, job);
    else if (wait_may_run_jobs(wait) && !has_ended(job))
        run_on_own_slot(wait, job);
    if (rc == 0 && wait->seat && wait->deadline != 0)
        job_hasten(job);
    while (rc == 0 && !(job_mark(job, JOB_WATCHED) & JOB_ENDED))
        rc = wait_sleep(wait, &sched->job_waiters, job);
    wait_finish(wait);
    sched_unlock(sched);
    return rc;
}

/* Most short jobs end before a thread could sleep and wake. If many are queued, the caller is
 * probably about to wait for those too, and following right behind the worker would take each
 * job's cache lines from it while it works. */
static bool spin_for(const weir_job *job, weir_ns now, weir_ns until)
{
    const weir_ns gap = ring_length(&job->sched->pool->ring) > 8 ? MICROSECONDS(3) : 0;
    do {
        os_relax();
        if (gap)
            os_spin_until(now + gap);
        if (has_ended(job))
            return true;
    } while ((now = clock_now()) < until);
    return false;
}

static int await_end(weir_job *job, weir_ns timeout)
{
    struct sched *sched = job->sched;
    struct wait wait = {sched, pool_seat(sched->pool), clock_deadline(timeout), false};
    if (!wait.seat && timeout == 0)
        return -ETIMEDOUT;
    if (wait_may_run_jobs(&wait) && !job->group && !limited_group(wait.seat) && job_claim(job)) {
        run_claimed(job, wait.seat);
        if (has_ended(job))
            return 0;
    }

    const weir_ns start = clock_now();
    const weir_ns limit = start + POOL_SPIN < wait.deadline ? start + POOL_SPIN : wait.deadline;
    const bool runs_it = wait.seat && (job->group || limited_group(wait.seat));
    if (sched->pool->may_spin && !runs_it && load_relaxed(sched->spin_pays) &&
        spin_for(job, start, limit))
        return 0;
    const int rc = wait_locked(&wait, job);
    store_relaxed(sched->spin_pays, clock_now() - start < 3 * POOL_SPIN);
    return rc;
}

int weir_job_wait(weir_job *job, weir_ns timeout)
{
    if (!job || timeout < 0)
        return -EINVAL;
    if (unlikely(sched_forked(job->sched)))
        return -ECHILD;
    const int rc = has_ended(job) ? 0 : await_end(job, timeout);
    return rc < 0 ? rc : job->result.state != WEIR_SUCCEEDED;
}
