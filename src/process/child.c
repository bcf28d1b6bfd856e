/* What the reaper does for one child: notice its exit, stop its tree, and decide when it is over.
 *
 * A child that exits by itself is over when its output has ended, or when nothing of its tree but
 * daemons is left to write any. One that is stopped is over when its whole tree is gone. */
#include "process/internal.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

/* The end of the output nearly always comes with the exit, and then we need no snapshot. */
#define OUTPUT_PATIENCE WEIR_MS(10)

enum { POOR_SNAPSHOTS = 10 };

/* ---- Time ---- */

void child_remind(struct child *child, weir_ns due)
{
    assert_held(&child->owner->reaper.lock);
    heap_set(&child->owner->reaper.timers, &child->execution.timer, due);
}

/* Looks again after a fraction of the time that it has taken so far. Looks fall on a common grid,
 * so that any number of children share one wake-up and one snapshot. */
static weir_ns next_look(weir_ns since, weir_ns longest)
{
    const weir_ns now = clock_now(), wanted = (now - since) / 8;
    weir_ns gap = WEIR_MS(1);
    while (gap < wanted && gap < longest)
        gap *= 2;
    return now - now % gap + gap;
}

/* Time does not run for a child that the host is holding up. */
static weir_ns time_left(const struct child *child)
{
    return child->execution.stalled_at ? WEIR_FOREVER : job_time_left(child->body.job);
}

/* Has the child stepped at `due`, or at its timeout if that is sooner. While children are stopped
 * the timeout comes no nearer, so there is no point in looking often. */
static void remind_by(struct child *child, weir_ns due)
{
    const weir_ns left = time_left(child);
    const weir_ns shortest =
        left != WEIR_FOREVER && inbox_is_frozen(child->owner) ? WEIR_MS(100) : 1;
    child_remind(child,
                 clock_min(due, left == WEIR_FOREVER
                                    ? left
                                    : clock_add(clock_now(), left > shortest ? left : shortest)));
}

/* ---- The leader ---- */

void child_note_exit(struct child *child)
{
    os_close(&child->execution.fds[WATCH_EXIT]);
    if (!child->execution.exited_at)
        child->execution.exited_at = clock_now();
}

/* WNOWAIT leaves the zombie, which keeps the pid ours. */
bool child_check_leader(struct child *child)
{
    struct tree *tree = &child->execution.tree;
    siginfo_t info = {0};
    if (!tree->is_reaped && waitid(P_PID, (id_t)tree->leader, &info, WEXITED | WNOHANG | WNOWAIT))
        tree->is_reaped = errno == ECHILD;
    return tree->is_reaped || info.si_pid != 0;
}

/* ---- Stopping ---- */

static bool must_stop(const struct child *child)
{
    return job_is_cancelled(child->body.job) || child->execution.wants_terminal ||
           time_left(child) == 0;
}

static weir_ns end_of_grace(const struct child *child)
{
    const bool is_patient = child->execution.interrupt && !job_is_hurried(child->body.job);
    return clock_add(child->execution.signalled_at,
                     is_patient ? child->cmd.interrupt_grace_ns : child->cmd.grace_ns);
}

static void escalate(struct child *child, struct snapshot *snapshot, enum child_state to, int sig)
{
    child_move(child, to);
    child->execution.signalled_at = clock_now();
    tree_signal(&child->execution.tree, snapshot, sig);
    if (sig != SIGKILL) /* a stopped process would not act on it */
        tree_signal(&child->execution.tree, snapshot, SIGCONT);
}

static void begin_stop(struct child *child, struct snapshot *snapshot)
{
    const int interrupt = child->execution.interrupt = load_relaxed(child->owner->interrupt);
    child->execution.was_stopped = true;
    if (interrupt != 0 && interrupt != SIGTERM)
        escalate(child, snapshot, CHILD_INTERRUPTED, interrupt);
    else
        escalate(child, snapshot, CHILD_TERMINATED, SIGTERM);
}

/* Returns true when the tree is gone. */
static bool advance_stop(struct child *child, struct snapshot *snapshot)
{
    struct execution *execution = &child->execution;
    const enum child_state state = child_state(child);
    const bool is_sure = snapshot->is_settled || state == CHILD_KILLED;
    if (tree_signal(&execution->tree, snapshot, 0) == 0 && execution->exited_at && is_sure)
        return true;

    if (state < CHILD_INTERRUPTED) {
        /* Signal a parent before we know its children, and they may no longer be traced. */
        if (!snapshot->is_complete && ++execution->poor_snapshots < POOR_SNAPSHOTS) {
            child_remind(child, clock_now() + WEIR_MS(2));
            return false;
        }
        begin_stop(child, snapshot);
    } else if (state == CHILD_INTERRUPTED) {
        /* A shell's background jobs ignore SIGINT. One that catches it may be saving its state,
         * and SIGTERM would cut that short. */
        if (clock_passed(end_of_grace(child)) ||
            (execution->exited_at &&
             tree_ignores(&execution->tree, snapshot, execution->interrupt)))
            escalate(child, snapshot, CHILD_TERMINATED, SIGTERM);
    } else if (state == CHILD_KILLED) {
        tree_signal(&execution->tree, snapshot, SIGKILL);
    } else if (clock_passed(end_of_grace(child))) {
        escalate(child, snapshot, CHILD_KILLED, SIGKILL);
    }
    child_remind(child, child_state(child) == CHILD_KILLED
                            ? next_look(execution->signalled_at, WEIR_SEC(1))
                            : clock_min(next_look(execution->signalled_at, WEIR_MS(256)),
                                        end_of_grace(child)));
    return false;
}

/* ---- Beginning and ending ---- */

void child_release(struct child *child)
{
    struct execution *execution = &child->execution;
    os_death_pipe_close(&execution->death_pipe);
    for (enum watch watch = 0; watch < WATCH_COUNT; watch++)
        os_close(&execution->fds[watch]);
    tree_forget(&execution->tree);
}

void child_adopt(struct child *child)
{
    struct processes *owner = child->owner;
    struct execution *execution = &child->execution;
    child_move(child, CHILD_RUNNING);
    list_append(&owner->reaper.children, &child->link);
    if (owner->reaper.next_terminal_check == WEIR_FOREVER)
        owner->reaper.next_terminal_check = execution->started_at + TERMINAL_CHECK;
    output_watch(child);
    if (execution->fds[WATCH_EXIT] >= 0 &&
        os_poller_add(&owner->poller, execution->fds[WATCH_EXIT], execution->key + WATCH_EXIT) < 0)
        os_close(&execution->fds[WATCH_EXIT]);
    /* A cancel that came while it was being spawned found nothing to stop. */
    remind_by(child, job_is_cancelled(child->body.job) ? 0
                     : execution->fds[WATCH_EXIT] < 0  ? next_look(execution->started_at, 0)
                                                       : WEIR_FOREVER);
}

/* The child may be gone after this. */
static void reap(struct child *child)
{
    struct execution *execution = &child->execution;
    const enum verdict verdict = execution->verdict = outcome_reap(child);
    if (verdict == VERDICT_PENDING) { /* a tracer sees the exit first, and has yet to pass it on */
        child_remind(child, next_look(execution->exited_at, WEIR_MS(64)));
        return;
    }
    child_remind(child, WEIR_FOREVER);
    list_remove(&child->owner->reaper.children, &child->link);
    child_release(child); /* first, so that the next child finds its slot and descriptors free */
    inbox_free_number(child);
    inbox_note_reaped(child);
    if (!output_hand_over(child)) {
        child_move(child, CHILD_IDLE);
        job_finish(child->body.job, verdict);
    }
}

/* Closing an armed death pipe would signal what the job has left running in its group. */
static void finish(struct child *child)
{
    output_read_last(child);
    os_death_pipe_aim(&child->execution.death_pipe, 0, false);
    child_move(child, CHILD_REAPING);
    reap(child);
}

/* Returns true if it needs a snapshot. */
static bool drain(struct child *child, struct snapshot *snapshot)
{
    const weir_ns exited_at = child->execution.exited_at;
    if (child_state(child) == CHILD_RUNNING)
        child_move(child, CHILD_DRAINING);
    if (!clock_passed(exited_at + OUTPUT_PATIENCE))
        remind_by(child, exited_at + OUTPUT_PATIENCE);
    else if (!snapshot)
        return true;
    else if (tree_may_write(&child->execution.tree, snapshot))
        remind_by(child, next_look(exited_at, WEIR_SEC(1)) + OUTPUT_PATIENCE);
    else
        finish(child);
    return false;
}

bool child_step(struct child *child, struct snapshot *snapshot)
{
    struct execution *execution = &child->execution;
    if (child_state(child) == CHILD_REAPING) {
        reap(child);
        return false;
    }
    const bool is_polled = !execution->exited_at && execution->fds[WATCH_EXIT] < 0;
    if ((is_polled || snapshot) && child_check_leader(child))
        child_note_exit(child);
    output_resume(child);

    if (child_state(child) >= CHILD_INTERRUPTED || must_stop(child)) {
        if (snapshot && advance_stop(child, snapshot))
            finish(child);
        return !snapshot;
    }
    if (!execution->exited_at)
        remind_by(child, is_polled ? next_look(execution->started_at, WEIR_MS(64)) : WEIR_FOREVER);
    else if (output_is_open(child))
        return drain(child, snapshot);
    else
        finish(child);
    return false;
}
