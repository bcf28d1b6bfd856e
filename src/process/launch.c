/* From a pending child to a running one, or to a job that could not start. */
#include "process/internal.h"

#include <errno.h>

/* Running children hold what is short, and will give it back. */
static bool is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == EAGAIN || error == ENOMEM;
}

static void adopt(struct child *child)
{
    struct processes *owner = child->owner;
    os_lock(&owner->reaper.lock);
    child_adopt(child);
    const bool has_work = inbox_end_spawn(child, SPAWN_STARTED);
    timers_arm(owner);
    if (has_work && !reaper_is_this_thread(owner))
        os_poller_ring(&owner->poller);
    os_unlock(&owner->reaper.lock);
}

/* The poke is for a cancel that came while it was STARTING, and found nothing in the queue. */
static void put_off(struct child *child)
{
    weir_job *job = child->body.job;
    job_undo_begin(job);
    job_retain(job);
    inbox_end_spawn(child, SPAWN_PUT_OFF);
    inbox_poke(child);
    weir_job_release(job);
}

static void give_up(struct child *child, enum verdict verdict)
{
    struct processes *owner = child->owner;
    inbox_free_slot(child);
    child_move(child, CHILD_IDLE);
    if (inbox_end_spawn(child, SPAWN_FAILED))
        os_poller_ring(&owner->poller);
    job_finish(child->body.job, verdict);
}

void launch_child(struct child *child)
{
    weir_job *job = child->body.job;
    assert_no_lock_held();
    if (!job_begin(job)) {
        give_up(child, VERDICT_NOT_STARTED);
        return;
    }
    outcome_reset(child);
    weir_cause cause = WEIR_CAUSE_START;
    int rc = inbox_take_slot(child);
    if (rc == 0 && (rc = spawn_child(child, &cause)) == 0) {
        adopt(child);
        return;
    }
    child_release(child);
    if (is_shortage(-rc) && !child->attempt.is_alone) {
        put_off(child);
        return;
    }
    job_result(job)->error = -rc;
    job_result(job)->cause = cause;
    give_up(child, rc == -E2BIG ? VERDICT_HOPELESS : VERDICT_FAILURE);
}
