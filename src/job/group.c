/* Groups. Everything in one is guarded by sched->lock. */
#include "base/opts.h"
#include "job/parts.h"
#include "os/fd.h"

#include <stdlib.h>

int group_create(weir_group **out, struct sched *sched, const weir_group_opts *user_opts)
{
    weir_group_opts opts;
    const int rc = opts_read(&opts, user_opts);
    if (rc < 0)
        return rc;
    if (!all_zero(opts.reserved, sizeof opts.reserved))
        return -E2BIG;
    if (opts.interval_ns < 0)
        return -EINVAL;
    weir_group *group = malloc(sizeof *group);
    if (!group)
        return -ENOMEM;
    *group = (weir_group){.sched = sched, .opts = opts, .users = 1, .fd = -1};
    gate_init(&group->gate, opts.limit ? opts.limit : SIZE_MAX, opts.interval_ns);
    sched_ref(sched);
    os_lock(&sched->lock);
    list_append(&sched->groups, &group->link);
    os_unlock(&sched->lock);
    *out = group;
    return 0;
}

bool group_unuse(weir_group *group)
{
    if (--group->users > 0)
        return false;
    list_remove(&group->sched->groups, &group->link);
    return true;
}

void group_free(weir_group *group)
{
    struct sched *sched = group->sched;
    list_each (it, &group->collected)
        weir_job_release(job_of(it));
    os_close(&group->fd);
    free(group);
    sched_unref(sched, 1);
}

/* ---- What the life cycle tells a group ---- */

void group_cancel(weir_group *group, bool spare_running)
{
    group->cancelled = true;
    list_each (it, &group->members)
        if (!spare_running || member_of(it)->step == STEP_BETWEEN)
            job_cancel_locked(member_of(it));
    waiters_wake(&group->sched->producers, NULL);
}

void group_note_final(weir_job *job)
{
    weir_group *group = job->group;
    const weir_state state = job->result.state;
    if ((state == WEIR_FAILED || state == WEIR_TIMED_OUT) &&
        ++group->failures == group->opts.max_failures)
        group_cancel(group, group->opts.let_finish);
}

/* Claims a member for a waiter inside to run, and hastens those that it cannot run. A job has a
 * ticket only once, so each member needs trying only once. Hastening one at a time, where any order
 * will do, keeps a recursion depth first. */
static weir_job *try_members(weir_group *group, bool may_run)
{
    while (group->untried) {
        weir_job *job = member_of(group->untried);
        group->untried = group->untried->next;
        if (may_run && job_claim(job))
            return job;
        if (job_hasten(job) && !may_run && !group->opts.collect)
            break;
    }
    return NULL;
}

void group_remove(weir_job *job)
{
    weir_group *group = job->group;
    if (group->untried == &job->member)
        group->untried = job->member.next;
    list_remove(&group->members, &job->member);
    group->unsuccessful += job->result.state != WEIR_SUCCEEDED;
    if (group->opts.collect) {
        if (!group->collected.first && group->fd >= 0)
            os_event_raise(group->fd);
        atomic_fetch_add(&job->word, JOB_REF);
        list_append(&group->collected, &job->link);
    }
    if (group->opts.collect || !group->members.first)
        waiters_wake(&group->waiters, NULL);
    else if (group->inside > 0 && group->waiters.first)
        try_members(group, false);
}

/* ---- Waiting ---- */

static bool is_inside(const weir_group *group, const struct seat *seat)
{
    for (const struct frame *frame = seat ? seat->annex->frame : NULL; frame; frame = frame->outer)
        if (frame->job->group == group)
            return true;
    return false;
}

static int take_collected(weir_group *group, weir_job **job)
{
    *job = job_of(list_pop(&group->collected));
    if (*job && !group->collected.first && group->fd >= 0)
        os_event_clear(group->fd);
    return *job ? 0 : -ENOENT;
}

static int check(const weir_group *group)
{
    return !group ? -EINVAL : sched_forked(group->sched) ? -ECHILD : 0;
}

enum goal { GOAL_ALL, GOAL_NEXT, GOAL_DESTROY };

enum { SPARE_COLLECTORS = 16 };

/* Whoever wants the first job to end would miss it while running a slower one. So it does that only
 * when many like it already sleep, as in a recursion, which must not cost a thread for each job. */
static bool may_run_members(const struct wait *wait, enum goal goal)
{
    const size_t many = load_relaxed(wait->sched->pool->workers) + SPARE_COLLECTORS;
    return wait_may_run_jobs(wait) && (goal != GOAL_NEXT || wait->sched->collectors >= many);
}

static int await(weir_group *group, weir_ns timeout, enum goal goal, weir_job **next)
{
    int rc = timeout < 0 ? -EINVAL : check(group);
    if (rc < 0)
        return rc;
    struct sched *sched = group->sched;
    struct wait wait = {sched, pool_seat(sched->pool), clock_deadline(timeout), false};
    if (is_inside(group, wait.seat))
        return -EDEADLK;

    const bool ties_up = wait.seat && timeout > 0;
    os_lock(&sched->lock);
    group->users++;
    group->inside += ties_up;
    while (rc == 0 && group->members.first && !(goal == GOAL_NEXT && group->collected.first)) {
        weir_job *job = ties_up ? try_members(group, may_run_members(&wait, goal)) : NULL;
        if (job) {
            wait_run_job(&wait, job);
            continue;
        }
        sched->collectors += ties_up && goal == GOAL_NEXT;
        rc = wait_sleep(&wait, &group->waiters, NULL);
        sched->collectors -= ties_up && goal == GOAL_NEXT;
    }
    group->inside -= ties_up;
    if (rc == 0)
        rc = goal == GOAL_NEXT ? take_collected(group, next) : count_to_int(group->unsuccessful);
    if (rc >= 0 && goal == GOAL_DESTROY) {
        group->users--;
        group_cancel(group, false); /* turns away producers that are still blocked */
    }
    wait_finish(&wait);
    const bool last = group_unuse(group);
    sched_unlock(sched);
    if (last)
        group_free(group);
    return rc;
}

int weir_group_wait(weir_group *group, weir_ns timeout)
{
    return await(group, timeout, GOAL_ALL, NULL);
}

int weir_group_next(weir_group *group, weir_ns timeout, weir_job **job)
{
    if (job)
        *job = NULL;
    return group && job && group->opts.collect ? await(group, timeout, GOAL_NEXT, job) : -EINVAL;
}

int weir_group_destroy(weir_group *group)
{
    return await(group, WEIR_FOREVER, GOAL_DESTROY, NULL);
}

int weir_group_fd(weir_group *group)
{
    int rc = check(group);
    if (rc < 0 || !group->opts.collect)
        return rc < 0 ? rc : -EINVAL;
    os_lock(&group->sched->lock);
    rc = group->fd >= 0 ? group->fd : os_event_open();
    if (rc >= 0 && group->fd < 0) {
        group->fd = rc;
        if (group->collected.first)
            os_event_raise(rc);
    }
    os_unlock(&group->sched->lock);
    return rc;
}

int weir_group_cancel(weir_group *group)
{
    const int rc = check(group);
    if (rc < 0)
        return rc;
    struct sched *sched = group->sched;
    os_lock(&sched->lock);
    group_cancel(group, false);
    sched_unlock(sched);
    return 0;
}
