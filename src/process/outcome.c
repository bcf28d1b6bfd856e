/* Turning a child that is over into its job's result. */
#include "process/process.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/wait.h>

static weir_ns timeval_ns(struct timeval time)
{
    return WEIR_SEC(time.tv_sec) + MICROSECONDS(time.tv_usec);
}

static bool reap(const struct child *child, weir_result *result)
{
    int status;
    struct rusage usage;
    const pid_t pid = child->tree.reaped ? -1 : wait4(child->tree.leader, &status, WNOHANG, &usage);
    if (pid == 0)
        return false;
    result->wall_ns = child->exited_at - child->started_at;
    if (pid < 0) {
        result->error = ECHILD;
        result->cause = WEIR_CAUSE_STATUS;
        return true;
    }
    if (WIFEXITED(status))
        result->code = WEXITSTATUS(status);
    else
        result->signal = WTERMSIG(status);
    result->cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
    /* The child's figure starts from the host's, so up to there it says nothing. The kernel's
     * counters are approximate, hence the margin. */
    if (usage.ru_maxrss > child->host_peak_kib + 1024)
        result->peak_bytes = (uint64_t)usage.ru_maxrss * 1024;
    return true;
}

static void hand_over(struct channel *output, char **owner, const char **text, size_t *len)
{
    if (output->kept) {
        *text = *owner = output->kept;
        *len = output->kept_len;
        output->kept = NULL;
    }
}

static enum job_verdict judge(const struct child *child, const weir_result *result)
{
    if (child->was_stopped)
        return VERDICT_STOPPED; /* even if it caught the signal and exited 0 */
    if (result->error || result->signal)
        return VERDICT_FAILURE;
    if (result->code == 0)
        return VERDICT_SUCCESS;
    return result->code == child->cmd->again_code ? VERDICT_AGAIN : VERDICT_FAILURE;
}

bool outcome_settle(struct child *child)
{
    weir_job *job = child->job;
    weir_result *result = &job->result;
    char **captured = job->body->captured;
    if (!reap(child, result))
        return false;
    if ((child->input_error || child->output_error) && !result->error) {
        result->error = child->input_error ? child->input_error : child->output_error;
        result->cause = child->input_error ? WEIR_CAUSE_INPUT : WEIR_CAUSE_OUTPUT;
    }
    hand_over(&child->channels[CHANNEL_OUT], &captured[0], &result->out, &result->out_len);
    hand_over(&child->channels[CHANNEL_ERR], &captured[1], &result->err, &result->err_len);
    const enum job_verdict verdict = judge(child, result);
    child_free(child); /* first, so that the next job finds its slot and descriptors free */
    job_settle(job, NULL, verdict, job->body->cmd.again_ns);
    return true;
}
