/* What a job takes from limits before it runs, and gives back afterwards. Under sched->lock.
 *
 * It takes them before it is queued, so jobs start in the order that they came, and no worker ever
 * waits at a limit. A group's interval is a limit of one, which a timer gives back. */
#include "job/internal.h"

struct limit *holds_limit(const weir_job *job, enum hold hold)
{
    weir_group *group = job->group;
    if (hold == HOLD_PROCESS_SLOT)
        return job->fn ? NULL : &job->sched->slots;
    if (hold == HOLD_RATE)
        return group && group->opts.interval_ns ? &group->rate : NULL;
    return group && group->opts.limit ? &group->slots : NULL;
}

bool holds_are_free(const weir_job *job)
{
    for (enum hold hold = 0; hold < HOLD_COUNT; hold++)
        if (holds_limit(job, hold) && !limit_has_room(holds_limit(job, hold)))
            return false;
    return true;
}

static void set_held(weir_job *job, enum hold hold, bool is_held)
{
    assert_held(&job->sched->lock);
    job->holds = (uint8_t)(is_held ? job->holds | 1U << hold : job->holds & ~(1U << hold));
}

struct limit *holds_take(weir_job *job)
{
    for (enum hold hold = 0; hold < HOLD_COUNT; hold++) {
        struct limit *limit = holds_limit(job, hold);
        if (!limit || job_holds(job, hold))
            continue;
        if (!limit_has_room(limit))
            return limit;
        limit->used++;
        set_held(job, hold, true);
    }
    return NULL;
}

/* The unit goes straight to the first in line, if there is one. */
static void pass_on(struct limit *limit, enum hold hold)
{
    weir_job *next = job_at(limit_first(limit));
    if (!next) {
        limit->used--;
        return;
    }
    set_held(next, hold, true);
    job_nudge(next);
}

static void end_loan(weir_job *lender)
{
    struct sched *sched = lender->sched;
    lender->plan.borrower->plan.lender = NULL;
    lender->plan.borrower = NULL;
    list_each (it, &sched->sleepers_inside) { /* the lender may go on, or lend the slot again */
        struct wait *wait = wait_at(it);
        if (wait->job == lender || wait->focus->group == lender->group)
            sleepers_wake(wait);
    }
}

/* A lender that only waits to have its slot back comes before anyone in line. */
static weir_job *waiting_lender(const weir_group *group)
{
    list_each (it, &group->sched->sleepers_inside)
        if (wait_at(it)->goal == GOAL_SLOT && wait_at(it)->job->group == group)
            return wait_at(it)->job;
    return NULL;
}

bool holds_replace_loan(weir_job *lender)
{
    struct limit *slots = &lender->group->slots;
    if (!limit_has_room(slots))
        return false;
    slots->used++;
    end_loan(lender);
    return true;
}

void holds_give_back(weir_job *job, enum hold hold)
{
    if (!job_holds(job, hold))
        return;
    set_held(job, hold, false);
    weir_job *lender = hold != HOLD_GROUP_SLOT ? NULL
                       : job->plan.lender      ? job->plan.lender
                                               : waiting_lender(job->group);
    if (lender)
        end_loan(lender);
    else
        pass_on(holds_limit(job, hold), hold);
}

void holds_give_back_all(weir_job *job)
{
    for (enum hold hold = 0; job->holds; hold++)
        holds_give_back(job, hold);
}

void holds_note_start(weir_job *job)
{
    if (!job_holds(job, HOLD_RATE))
        return;
    set_held(job, HOLD_RATE, false);
    timer_set(&job->sched->timers, &job->group->rate_timer,
              clock_deadline(job->group->opts.interval_ns));
}

void holds_end_interval(struct timer *timer)
{
    pass_on(&container_of(timer, weir_group, rate_timer)->rate, HOLD_RATE);
}

/* The lender still counts as holding the slot, and does not go on until it is back. */
void holds_lend(weir_job *lender, weir_job *borrower)
{
    debug_assert(job_holds(lender, HOLD_GROUP_SLOT) && !lender->plan.borrower);
    lender->plan.borrower = borrower;
    borrower->plan.lender = lender;
    set_held(borrower, HOLD_GROUP_SLOT, true);
    job_nudge(borrower);
}
