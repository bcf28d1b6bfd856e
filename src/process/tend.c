/* What the reaper does for one child: notice its exit, stop its tree, and decide when it is over.
 *
 * A child that exits by itself is over when its output has ended, or when nothing in its session is
 * left to write any. One that is stopped is over when its whole tree is gone. */
#include "process/process.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

/* The end of the output nearly always comes with the exit, and then we need no survey. */
#define OUTPUT_PATIENCE WEIR_MS(10)

enum { POOR_SURVEYS = 10 };

/* Looks again after a fraction of the time that it has taken so far. Looks fall on a common grid,
 * so that any number of children share one wake-up and one survey. */
static weir_ns next_look(weir_ns since, weir_ns longest)
{
    const weir_ns now = clock_now(), wanted = (now - since) / 8;
    weir_ns gap = WEIR_MS(1);
    while (gap < wanted && gap < longest)
        gap *= 2;
    return now - now % gap + gap;
}

/* The input stays open, because a helper may still be reading it. */
void tend_note_exit(struct child *child)
{
    channel_close(&child->channels[CHANNEL_EXIT]);
    child->tree.exited = true;
    if (!child->exited_at)
        child->exited_at = clock_now();
}

/* WNOWAIT leaves the zombie, which keeps the pid ours. */
bool tend_check_leader(struct child *child)
{
    siginfo_t info = {0};
    if (!child->tree.reaped &&
        waitid(P_PID, (id_t)child->tree.leader, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
        child->tree.reaped = errno == ECHILD;
    return child->tree.reaped || info.si_pid != 0;
}

static void enter_stage(struct child *child, struct survey *survey, enum stop_stage stage, int sig)
{
    child->stop = stage;
    child->stop_since = clock_now();
    tree_signal(&child->tree, survey, sig);
    tree_signal(&child->tree, survey, SIGCONT); /* a stopped process would not act on it */
}

static weir_ns end_of_grace(const struct child *child)
{
    const weir_command *cmd = child->cmd;
    const bool patient = child->interrupt && !(job_word(child->job) & JOB_HURRIED);
    return clock_add(child->stop_since, patient ? cmd->interrupt_grace_ns : cmd->grace_ns);
}

static void advance_stop(struct child *child, struct survey *survey)
{
    const bool grace_is_over = clock_passed(end_of_grace(child));
    const bool unsure = !survey->settled && child->stop != STOP_KILLED;
    const int interrupt = load_relaxed(child->owner->sched->stop_signal);

    if (tree_signal(&child->tree, survey, 0) == 0 && child->exited_at && !unsure) {
        child->stop = STOP_OVER;
    } else if (child->stop == STOP_NOT_YET) {
        /* Signal a parent before we know its children, and they can no longer be traced. */
        if (!survey->complete && ++child->poor_surveys < POOR_SURVEYS)
            return;
        child->was_stopped = true;
        child->interrupt = interrupt;
        const bool gentler = interrupt != 0 && interrupt != SIGTERM;
        enter_stage(child, survey, gentler ? STOP_INTERRUPTED : STOP_TERMINATED,
                    gentler ? interrupt : SIGTERM);
    } else if (child->stop == STOP_INTERRUPTED) {
        /* A shell's background jobs ignore SIGINT. One that catches it may be saving its state,
         * and SIGTERM would cut that short. */
        if (grace_is_over || (child->exited_at && tree_ignores(&child->tree, survey, interrupt)))
            enter_stage(child, survey, STOP_TERMINATED, SIGTERM);
    } else if (child->stop == STOP_KILLED || grace_is_over) {
        child->stop = STOP_KILLED;
        tree_signal(&child->tree, survey, SIGKILL);
    }
}

static weir_ns next_stop_look(const struct child *child)
{
    if (child->stop == STOP_NOT_YET)
        return clock_now() + WEIR_MS(2);
    const weir_ns grace_ends = end_of_grace(child);
    if (child->stop == STOP_KILLED)
        return next_look(grace_ends, WEIR_SEC(1));
    const weir_ns look = next_look(child->stop_since, WEIR_MS(256));
    return look < grace_ends ? look : grace_ends;
}

static bool remind_at(struct child *child, weir_ns due)
{
    child_remind(child, due);
    return false;
}

static bool ask_for_survey(struct child *child)
{
    child->wants_survey = true;
    return remind_at(child, 0);
}

bool tend(struct child *child, struct survey *survey)
{
    const bool stopping = (job_word(child->job) & JOB_STOP) && child->stop != STOP_OVER;
    const bool polled = !child->exited_at && child->channels[CHANNEL_EXIT].fd < 0;
    if ((polled || survey) && tend_check_leader(child))
        tend_note_exit(child);
    child->wants_survey = false;

    if (stopping) {
        if (!survey)
            return ask_for_survey(child);
        advance_stop(child, survey);
        if (child->stop != STOP_OVER)
            return remind_at(child, next_stop_look(child));
    }
    if (!child->exited_at)
        return remind_at(child, polled ? next_look(child->started_at, WEIR_MS(64)) : WEIR_FOREVER);

    if (child->stop == STOP_OVER) {
        channels_cut_off(child);
    } else if (channels_have_output(child) && child->tree.own_session) {
        if (!clock_passed(child->exited_at + OUTPUT_PATIENCE))
            return remind_at(child, child->exited_at + OUTPUT_PATIENCE);
        if (!survey)
            return ask_for_survey(child);
        if (tree_session_lives(&child->tree, survey))
            return remind_at(child, next_look(child->exited_at - OUTPUT_PATIENCE * 8, WEIR_SEC(1)));
        child->stop = STOP_OVER; /* nothing of ours is left to stop */
        channels_cut_off(child);
    }
    child_remind(child, WEIR_FOREVER);
    return !channels_have_output(child);
}
