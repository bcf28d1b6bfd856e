/* A group's plain members. Under group->lock.
 *
 * Such a job does not tell its group that it has ended, because every worker would then write to
 * the group for every job. The group keeps a reference instead, and whoever adds a member or waits
 * drops those that have ended. */
#include "job/internal.h"

static bool drop_if_ended(weir_group *group, struct list *list, struct link *link,
                          struct worker *self)
{
    weir_job *job = member_at(link);
    assert_held(&group->lock);
    if (!job || job_state(job) != JOB_ENDED)
        return false;
    list_remove(list, link);
    group->listed--;
    group->plain_unsuccessful += job->result.state != WEIR_SUCCEEDED;
    job_unref(job, self);
    return true;
}

/* Jobs mostly end in order. One that does not must not keep the rest, so all are looked at
 * whenever the list has doubled. */
void members_add(weir_group *group, weir_job *job, struct worker *self)
{
    enum { SMALLEST_SWEEP = 256 };
    for (int i = 0; i < 2 && drop_if_ended(group, &group->untried, group->untried.first, self);)
        i++;
    if (group->listed >= group->sweep_at + SMALLEST_SWEEP) {
        list_each (it, &group->untried)
            drop_if_ended(group, &group->untried, it, self);
        list_each (it, &group->tried)
            drop_if_ended(group, &group->tried, it, self);
        group->sweep_at = 2 * group->listed;
    }
    list_append(&group->untried, &job->member);
    group->listed++;
}

/* Members from outside start in order. Of the others the newest is the cheapest to take back, and
 * the furthest from where thieves are. */
weir_job *members_next_untried(weir_group *group, struct worker *self)
{
    while (drop_if_ended(group, &group->tried, list_last(&group->tried), self)) {
    }
    weir_job *job = member_at(list_last(&group->untried));
    if (!job)
        return NULL;
    if (!job->is_from_inside)
        job = member_at(group->untried.first);
    list_remove(&group->untried, &job->member);
    list_append(&group->tried, &job->member);
    job_retain(job);
    return job;
}

weir_job *members_unfinished(weir_group *group, struct worker *self)
{
    struct list *const lists[] = {&group->untried, &group->tried};
    for (size_t i = 0; i < 2; i++) {
        while (drop_if_ended(group, lists[i], list_last(lists[i]), self)) {
        }
        if (lists[i]->first)
            return member_at(list_last(lists[i]));
    }
    return NULL;
}
