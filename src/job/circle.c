/* Waits that hold each other up in a circle. Under sched->lock.
 *
 * A wait holds up every job on its stack. Each wait inside looks for a circle just before it
 * sleeps, so the last one to close a circle sees all of it. With a limit of 1 on two groups:
 *
 *     1. Job A has the slot of group G, and waits for job B of group H.
 *     2. Job C has the slot of H, and waits for job D of G.
 *
 * A is then waiting, by way of B and C, for D. So A lends D its slot, and no more jobs of G are at
 * work than before. Any of A's ranges or forks that are not waiting go on beside D, as they would
 * beside each other. A lends even if another job of G would have freed a slot in time, since that
 * may never end. A circle with no such slot in it cannot be broken, and is refused. */
#include "job/internal.h"

static bool must_end_first(const struct wait *wait, const weir_job *job)
{
    return job == wait->focus || (wait->group && job->group == wait->group);
}

/* Whether `job` is using a unit of the limit that the wait's focus is in line for. */
static bool has_wanted_slot(const struct wait *wait, const weir_job *job)
{
    if (job_state(wait->focus) != JOB_WAIT_LIMITS)
        return false;
    const struct limit *limit = wait->focus->plan.limit;
    if (job_holds(job, HOLD_GROUP_SLOT) && limit == holds_limit(job, HOLD_GROUP_SLOT))
        return job_state(job) != JOB_RUNNING || !job->plan.borrower;
    return job_holds(job, HOLD_PROCESS_SLOT) && limit == holds_limit(job, HOLD_PROCESS_SLOT);
}

/* A cheap test that spares most waits the searches. */
static bool may_hold_up_another(const struct wait *wait)
{
    for (const struct frame *frame = wait->frame; frame; frame = frame->outer)
        if (frame->job->group || frame->job->holds || (job_word(frame->job) & JOB_WATCHED))
            return true;
    return false;
}

/* ---- Lending ---- */

static bool is_any_in_line(const struct wait *wait)
{
    bool is_any = job_state(wait->focus) == JOB_WAIT_LIMITS;
    list_each (it, &wait->sched->sleepers_inside)
        is_any |= job_state(wait_at(it)->focus) == JOB_WAIT_LIMITS;
    return is_any;
}

struct search {
    struct wait *start;
    uint64_t id;
    weir_job *lender, *borrower;
};

static bool leads_back(struct search *search, struct wait *wait);

/* Whether `wait` is held up by `other`, and that by the start of the search. */
static bool leads_back_through(struct search *search, const struct wait *wait, struct wait *other)
{
    for (const struct frame *frame = other->frame; frame; frame = frame->outer) {
        const bool has_slot = has_wanted_slot(wait, frame->job);
        if (!has_slot && !must_end_first(wait, frame->job))
            continue;
        if (other != search->start && !leads_back(search, other))
            return false;
        /* A detached job is still at work while its callback waits, so it has nothing to lend. */
        if (has_slot && frame->job->fn && !search->lender) {
            search->lender = frame->job;
            search->borrower = wait->focus;
        }
        return true;
    }
    return false;
}

static bool leads_back(struct search *search, struct wait *wait)
{
    if (wait->seen_in == search->id)
        return false;
    wait->seen_in = search->id;
    if (leads_back_through(search, wait, search->start) && search->lender)
        return true;
    list_each (it, &wait->sched->sleepers_inside)
        if (leads_back_through(search, wait, wait_at(it)))
            return true;
    return leads_back_through(search, wait, search->start);
}

bool circle_lend_slot(struct wait *wait)
{
    struct search search = {.start = wait, .id = ++wait->sched->searches};
    if (!may_hold_up_another(wait) || !is_any_in_line(wait) || !leads_back(&search, wait) ||
        !search.lender)
        return false;
    holds_lend(search.lender, search.borrower);
    return true;
}

/* ---- Refusing ---- */

struct blockers {
    uint64_t id;
    size_t slots; /* of the limit that the focus is in line for */
    size_t process_slots;
    bool has_job;
};

/* The ranges of a loop share frames, and each is to count once. */
static void add_blockers(struct blockers *blockers, const struct wait *wait,
                         const struct wait *other)
{
    for (struct frame *frame = other->frame; frame && frame->counted_in != blockers->id;
         frame = frame->outer) {
        frame->counted_in = blockers->id;
        blockers->has_job |= must_end_first(wait, frame->job);
        blockers->slots += has_wanted_slot(wait, frame->job);
        blockers->process_slots += job_holds(frame->job, HOLD_PROCESS_SLOT);
    }
}

static size_t count_holders(const struct wait *wait, const struct list *line)
{
    size_t count = 0;
    list_each (it, line)
        count += has_wanted_slot(wait, job_at(it));
    return count;
}

/* Whether `wait` needs a job that is on a stuck stack. For now, we take to be stuck the stack of
 * `start`, and that of each untimed sleeper which this search has not freed. */
static bool is_held_up(const struct wait *wait, const struct wait *start, uint64_t search)
{
    struct blockers blockers = {.id = ++wait->sched->searches};
    if (wait->goal == GOAL_NEXT) /* any other member will do */
        return false;
    add_blockers(&blockers, wait, start);
    list_each (it, &wait->sched->sleepers_inside)
        if (wait_at(it)->freed_in != search && wait_at(it)->deadline == WEIR_FOREVER)
            add_blockers(&blockers, wait, wait_at(it));
    /* If every process slot is stuck, then so are the jobs in line for one, with their group slots.
     */
    const struct limit *processes = &wait->sched->slots;
    if (blockers.process_slots > 0 && blockers.process_slots >= processes->used)
        blockers.slots +=
            count_holders(wait, &processes->urgent) + count_holders(wait, &processes->line);
    return blockers.has_job ||
           (blockers.slots > 0 && blockers.slots >= wait->focus->plan.limit->used);
}

/* Starts by taking every sleeper for stuck, and frees those that are held up by no stuck one. */
bool circle_is_deadlock(struct wait *wait)
{
    const uint64_t search = ++wait->sched->searches;
    if (!may_hold_up_another(wait))
        return false;
    for (bool has_freed = true; has_freed;) {
        if (!is_held_up(wait, wait, search))
            return false;
        has_freed = false;
        list_each (it, &wait->sched->sleepers_inside) {
            struct wait *other = wait_at(it);
            if (other->freed_in != search && !is_held_up(other, wait, search)) {
                other->freed_in = search;
                has_freed = true;
            }
        }
    }
    return true;
}
