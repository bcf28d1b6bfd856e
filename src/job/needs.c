/* What a wait needs next. Under sched->lock.
 *
 * The root is one job that must end before the goal is reached. If it waits for another job, we
 * follow that, and so on. The focus is where this ends: a job that waits for no other. The wait
 * keeps the path, so that a chain of jobs costs one step for each. */
#include "job/internal.h"

/* The newest member, which is likely to end last and so wakes the waiter least often. */
static weir_job *unfinished_member(weir_group *group, struct worker *self)
{
    weir_job *job = member_at(list_last(&group->members));
    os_lock(&group->lock);
    if (job || (job = members_unfinished(group, self)))
        job_retain(job);
    os_unlock(&group->lock);
    return job;
}

/* With a reference. NULL when the goal is reached. */
static weir_job *find_root(const struct wait *wait, struct worker *self)
{
    if (wait->goal == GOAL_NEXT && wait->group->collected.first)
        return NULL;
    if (wait->group)
        return unfinished_member(wait->group, self);
    weir_job *job = wait->goal == GOAL_SLOT ? wait->job->plan.borrower : wait->job;
    if (!job || job_state(job) == JOB_ENDED)
        return NULL;
    job_retain(job);
    return job;
}

static weir_job *prerequisite(const weir_job *job)
{
    const enum job_state state = job_state(job);
    return state == JOB_WAIT_DEPS   ? job->plan.after
           : state == JOB_WAIT_TURN ? member_at(job->group->members.first)
                                    : NULL;
}

static void step_back(struct wait *wait, struct worker *self)
{
    const size_t count = buffer_count(&wait->path, weir_job *);
    job_unref(wait->focus, self);
    wait->focus = count > 0 ? buffer_items(&wait->path, weir_job *)[count - 1] : NULL;
    wait->path.len -= count > 0 ? sizeof(weir_job *) : 0;
}

/* If there is no memory for the path, the way is found again from the root. */
static void step_forward(struct wait *wait, weir_job *next, struct worker *self)
{
    job_retain(next);
    buffer_add(&wait->path, &wait->focus, sizeof(weir_job *));
    if (wait->path.failed)
        job_unref(wait->focus, self);
    wait->focus = next;
}

void needs_forget(struct wait *wait, struct worker *self)
{
    while (wait->focus)
        step_back(wait, self);
    buffer_free(&wait->path);
    if (wait->root)
        job_unref(wait->root, self);
    wait->root = NULL;
}

/* Marking a job as watched makes it end under the lock, where it sees that we sleep. */
bool needs_update(struct wait *wait, struct worker *self)
{
    for (weir_job *root; (root = find_root(wait, self));) {
        if (root != wait->root || wait->shortcuts != wait->sched->shortcuts) {
            needs_forget(wait, self);
            wait->root = root;
            wait->shortcuts = wait->sched->shortcuts;
        } else {
            job_unref(root, self);
        }
        while (wait->focus && job_state(wait->focus) == JOB_ENDED)
            step_back(wait, self);
        if (!wait->focus)
            job_retain(wait->focus = root);
        for (weir_job *next; wait->worker && (next = prerequisite(wait->focus));)
            step_forward(wait, next, self);
        if (job_mark(root, JOB_WATCHED) != JOB_ENDED &&
            job_mark(wait->focus, JOB_WATCHED) != JOB_ENDED)
            return true;
    }
    return false;
}

static weir_job *runnable_in_the_way(const weir_job *waiting)
{
    if (job_state(waiting) != JOB_WAIT_LIMITS)
        return NULL;
    if (waiting->group)
        list_each (it, &waiting->group->runnable)
            if (job_is_in_the_way(job_at(it), waiting))
                return job_at(it);
    list_each (it, &waiting->sched->slot_calls) {
        weir_job *job = container_of(it, struct job_body, link)->job;
        if (job_is_in_the_way(job, waiting))
            return job;
    }
    return NULL;
}

/* Plain members are the focus in turn, so they need no search. */
weir_job *needs_find_work(const struct wait *wait)
{
    if (wait->group && wait->group->runnable.first)
        return job_at(wait->group->runnable.first);
    return job_is_runnable(wait->focus) ? wait->focus : runnable_in_the_way(wait->focus);
}

/* Whether the wait cannot be over until this very job is. */
bool needs_directly(const struct wait *wait, const weir_job *job)
{
    return wait->goal != GOAL_NEXT &&
           (job == wait->focus || (wait->group && job->group == wait->group));
}
