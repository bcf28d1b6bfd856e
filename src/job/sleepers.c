/* Which sleeping waits a change concerns, and waking them. Under sched->lock. */
#include "job/internal.h"

/* The thread counts as awake from now. Were it to say so itself, then until it got a CPU its
 * stand-in would go on starting jobs that sleep in their turn, each with a stand-in of its own. */
void sleepers_wake(struct wait *wait)
{
    struct sched *sched = wait->sched;
    assert_held(&sched->lock);
    if (!wait->parker)
        return;
    list_remove(wait->worker ? &sched->sleepers_inside : &sched->sleepers_outside, &wait->link);
    if (wait->worker)
        pool_unblock(wait->worker);
    os_unpark(wait->parker);
    wait->parker = NULL;
}

void sleepers_wake_inside(struct sched *sched)
{
    list_each (it, &sched->sleepers_inside)
        sleepers_wake(wait_at(it));
}

bool job_is_runnable(const weir_job *job)
{
    const enum job_state state = job_state(job);
    return state == JOB_QUEUED || state == JOB_DONE_QUEUED || job->wants_call;
}

bool job_is_in_the_way(const weir_job *job, const weir_job *waiting)
{
    if (!job->holds || job_state(waiting) != JOB_WAIT_LIMITS)
        return false;
    const struct limit *slots = &job->sched->slots;
    if (waiting->plan.limit == slots)
        return job_holds(job, HOLD_PROCESS_SLOT);
    /* It waits for another member of its group, which may in turn be waiting for a slot. */
    return job->group == waiting->group || (job_holds(job, HOLD_PROCESS_SLOT) &&
                                            waiting->group->has_had_detached && limit_first(slots));
}

static bool is_about(const struct wait *wait, const weir_job *job)
{
    return job == wait->focus || job == wait->root;
}

/* A waiter has nothing to do for a job that is running, or that waits for a time or a resume. */
void sleepers_note_move(weir_job *job)
{
    const enum job_state state = job_state(job);
    const bool is_runnable = job_is_runnable(job);
    if (!is_runnable && state != JOB_WAIT_LIMITS && state != JOB_WAIT_TURN)
        return;
    bool has_woken = false;
    list_each (it, &job->sched->sleepers_inside) {
        struct wait *wait = wait_at(it);
        if (is_about(wait, job) ||
            (is_runnable && !wait->proxy && wait->group && wait->group == job->group)) {
            has_woken |= !wait->proxy;
            sleepers_wake(wait);
        }
    }
    if (has_woken || !job->holds)
        return; /* the many that are only in line behind it can sleep on */
    list_each (it, &job->sched->sleepers_inside)
        if (job_is_in_the_way(job, wait_at(it)->focus))
            sleepers_wake(wait_at(it));
}

/* A plain member's group may be gone by now, so this only compares the pointer. */
void sleepers_note_end(weir_job *job)
{
    struct sched *sched = job->sched;
    struct list *const lists[] = {&sched->sleepers_inside, &sched->sleepers_outside};
    const bool may_be_awaited = (job_word(job) & JOB_WATCHED) ||
                                (job->group && !job->is_plain_member && job->group->opts.collect);
    for (size_t i = 0; may_be_awaited && i < 2; i++) {
        list_each (it, lists[i]) {
            struct wait *wait = wait_at(it);
            if (is_about(wait, job) || (wait->goal == GOAL_NEXT && wait->group == job->group))
                sleepers_wake(wait);
        }
    }
}
