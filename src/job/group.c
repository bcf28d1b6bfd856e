/* Groups, as their users see them. */
#include "base/opts.h"
#include "job/internal.h"
#include "os/fd.h"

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
    *group = (weir_group){.sched = sched,
                          .opts = opts,
                          .slots.capacity = opts.limit,
                          .rate.capacity = 1,
                          .rate_timer.fire = holds_end_interval,
                          .users = 1,
                          .fd = -1};
    OS_ATOMIC(group->is_cancelled);
    os_lock_init(&group->lock, RANK_GROUP);
    sched_ref(sched);
    os_lock(&sched->lock);
    list_append(&sched->groups, &group->link);
    os_unlock(&sched->lock);
    *out = group;
    return 0;
}

/* Under sched->lock, which it releases. The last user frees the group. */
static void unuse_and_unlock(weir_group *group)
{
    struct sched *sched = group->sched;
    const bool is_last = --group->users == 0;
    if (is_last) {
        list_remove(&sched->groups, &group->link);
        timer_set(&sched->timers, &group->rate_timer, WEIR_FOREVER);
    }
    sched_unlock(sched);
    if (!is_last)
        return;
    list_each (it, &group->collected)
        weir_job_release(member_at(it));
    os_close(&group->fd);
    os_lock_free(&group->lock);
    free(group);
    sched_unref(sched, 1);
}

void group_use(weir_group *group)
{
    os_lock(&group->sched->lock);
    group->users++;
    os_unlock(&group->sched->lock);
}

void group_unuse(weir_group *group)
{
    os_lock(&group->sched->lock);
    unuse_and_unlock(group);
}

static int check(const weir_group *group)
{
    return !group ? -EINVAL : sched_is_forked(group->sched) ? -ECHILD : 0;
}

/* ---- Waiting ---- */

static bool is_inside(const weir_group *group, const struct frame *frame)
{
    while (frame && frame->job->group != group)
        frame = frame->outer;
    return frame != NULL;
}

/* The plain members, with no shared lock: runs those that it may, and drops those that have ended.
 */
static void see_to_plain_members(weir_group *group, const struct wait *wait)
{
    const bool may_run = wait_may_run_here(wait);
    os_lock(&group->lock);
    for (weir_job *job; may_run && (job = members_next_untried(group, wait->worker));) {
        os_unlock(&group->lock);
        job_run_plain(job, wait->worker);
        job_unref(job, wait->worker);
        os_lock(&group->lock);
    }
    members_unfinished(group, wait->worker);
    os_unlock(&group->lock);
}

static int take_collected(weir_group *group, weir_job **job)
{
    *job = member_at(list_pop(&group->collected));
    if (*job && !group->collected.first && group->fd >= 0)
        os_event_clear(group->fd);
    return *job ? 0 : -ENOENT;
}

static int count_unsuccessful(weir_group *group)
{
    os_lock(&group->lock);
    const size_t count = group->unsuccessful + group->plain_unsuccessful;
    os_unlock(&group->lock);
    return count_to_int(count);
}

/* With `next`, for one job. Getting the slot back may release the lock, and another thread may then
 * collect that job, or add one. So it looks again. */
static int await_locked(struct wait *wait, weir_job **next)
{
    for (;;) {
        const int rc = wait_for_goal(wait);
        if (rc < 0 || !next)
            return rc < 0 ? rc : count_unsuccessful(wait->group);
        if (wait->group->collected.first || !wait->group->members.first)
            return take_collected(wait->group, next);
    }
}

static int await(weir_group *group, weir_ns timeout, weir_job **next, bool destroys)
{
    int rc = timeout < 0 ? -EINVAL : check(group);
    if (rc < 0)
        return rc;
    struct wait wait = wait_begin(group->sched, timeout);
    wait.goal = next ? GOAL_NEXT : GOAL_GROUP;
    wait.group = group;
    if (is_inside(group, wait.frame))
        return -EDEADLK;

    if (group_is_plain(group)) {
        group_use(group);
        see_to_plain_members(group, &wait);
    }
    os_lock(&group->sched->lock);
    group->users += !group_is_plain(group);
    rc = await_locked(&wait, next);
    if (rc >= 0 && destroys) {
        /* This turns away producers that are still blocked. One may just have got in. */
        group_cancel(group, false);
        sched_advance(group->sched);
        rc = await_locked(&wait, NULL);
        group->users -= rc >= 0;
    }
    unuse_and_unlock(group);
    return rc;
}

int weir_group_wait(weir_group *group, weir_ns timeout)
{
    return await(group, timeout, NULL, false);
}

int weir_group_next(weir_group *group, weir_ns timeout, weir_job **job)
{
    if (job)
        *job = NULL;
    return group && job && group->opts.collect ? await(group, timeout, job, false) : -EINVAL;
}

int weir_group_destroy(weir_group *group)
{
    return await(group, WEIR_FOREVER, NULL, true);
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
    os_lock(&group->sched->lock);
    group->users++; /* the cancel may end a wait in weir_group_destroy */
    group_cancel(group, false);
    unuse_and_unlock(group);
    return 0;
}
