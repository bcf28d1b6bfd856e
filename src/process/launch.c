/* From a pending child to a running one, or to a job that could not start. This is on one of the
 * reaper's threads, which takes a turn afterwards and so needs no bell. */
#include "process/internal.h"

#include <errno.h>

/* Running children hold what is short, and will give it back. */
static bool is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == EAGAIN || error == ENOMEM;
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
    inbox_free_number(child);
    child_move(child, CHILD_IDLE);
    inbox_end_spawn(child, SPAWN_FAILED);
    job_finish(child->body.job, verdict);
}

bool launch_child(struct child *child)
{
    weir_job *job = child->body.job;
    assert_no_lock_held();
    if (!job_begin(job)) {
        give_up(child, VERDICT_NOT_STARTED);
        return false;
    }
    outcome_reset(child);
    weir_cause cause = WEIR_CAUSE_START;
    int rc = inbox_take_number(child);
    if (rc == 0 && (rc = spawn_child(child, &cause)) == 0)
        return true;
    child_release(child);
    if (is_shortage(-rc) && !child->execution.is_alone) {
        put_off(child);
        return false;
    }
    job_result(job)->error = -rc;
    job_result(job)->cause = cause;
    give_up(child, rc == -E2BIG ? VERDICT_HOPELESS : VERDICT_FAILURE);
    return false;
}
