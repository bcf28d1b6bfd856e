/* Turning a child that is over into its job's result. */
#include "process/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

void outcome_reset(struct child *child)
{
    weir_result *result = job_result(child->body.job);
    for (int i = 0; i < 2; i++) {
        free(child->captured[i]);
        child->captured[i] = NULL;
    }
    result->code = -1;
    result->signal = result->error = 0;
    result->cause = WEIR_CAUSE_NONE;
    result->out = result->err = child->body.no_output;
    result->out_len = result->err_len = 0;
    result->wall_ns = result->cpu_ns = 0;
    result->peak_bytes = 0;
}

static weir_ns timeval_ns(struct timeval time)
{
    return WEIR_SEC(time.tv_sec) + MICROSECONDS(time.tv_usec);
}

static void note_error(weir_result *result, int error, weir_cause cause)
{
    if (error && !result->error) {
        result->error = error;
        result->cause = cause;
    }
}

static bool take_status(const struct execution *execution, weir_result *result)
{
    int status;
    struct rusage usage;
    const pid_t pid =
        execution->tree.is_reaped ? -1 : wait4(execution->tree.leader, &status, WNOHANG, &usage);
    if (pid == 0)
        return false;
    result->wall_ns = execution->exited_at - execution->started_at;
    if (pid < 0) {
        note_error(result, ECHILD, WEIR_CAUSE_STATUS);
        return true;
    }
    if (WIFEXITED(status))
        result->code = WEXITSTATUS(status);
    else
        result->signal = WTERMSIG(status);
    result->cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
    /* The child's figure starts from the host's, so up to there it says nothing. The kernel's
     * counters are approximate, hence the margin. */
    if (usage.ru_maxrss > execution->host_peak_kib + 1024)
        result->peak_bytes = (uint64_t)usage.ru_maxrss * 1024;
    return true;
}

static void hand_over(const struct stream *stream, char **owner, const char **text, size_t *len)
{
    if (stream->kept) {
        *text = *owner = stream->kept;
        *len = stream->kept_len;
    }
}

static enum verdict judge(const struct child *child, const weir_result *result)
{
    if (child->execution.wants_terminal)
        return VERDICT_HOPELESS;
    if (child->execution.was_stopped) /* even if it exited 0; the scheduler knows of a cancel */
        return VERDICT_TIMED_OUT;
    if (result->error || result->signal)
        return VERDICT_FAILURE;
    if (result->code == 0)
        return VERDICT_SUCCESS;
    return result->code == child->cmd.again_code ? VERDICT_AGAIN : VERDICT_FAILURE;
}

enum verdict outcome_reap(struct child *child)
{
    const struct execution *execution = &child->execution;
    weir_result *result = job_result(child->body.job);
    if (!take_status(execution, result))
        return VERDICT_PENDING;
    note_error(result, execution->wants_terminal ? ENOTTY : 0, WEIR_CAUSE_TERMINAL);
    note_error(result, execution->output_error, WEIR_CAUSE_OUTPUT);
    hand_over(&execution->streams[WATCH_STDOUT], &child->captured[0], &result->out,
              &result->out_len);
    hand_over(&execution->streams[WATCH_STDERR], &child->captured[1], &result->err,
              &result->err_len);
    return judge(child, result);
}
