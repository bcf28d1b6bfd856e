/* A claim as a job in the pool. Our callbacks wrap the user's, to see it start and end. */
#include "base/opts.h"
#include "ledger/work.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* ---- On workers ---- */

static bool may_start(struct claim *claim, weir_job *job)
{
    pthread_mutex_t *lock = &claim->work->ledger->lock;
    pthread_mutex_lock(lock);
    const bool go = claim_begin(claim);
    pthread_mutex_unlock(lock);
    if (!go)
        weir_job_cancel(job);
    return go;
}

static int call(weir_job *self, void *arg)
{
    struct claim *claim = arg;
    if (!may_start(claim, self))
        return -ECANCELED;
    const int code = claim->fn(self, claim->arg);
    if (code != 0) { /* it may be called again, and holds no slot until then */
        pthread_mutex_lock(&claim->work->ledger->lock);
        claim_set_demand(claim, DEMAND_PARKED);
        pthread_mutex_unlock(&claim->work->ledger->lock);
    }
    return code;
}

/* Returns how many bytes it dropped from the front. */
static size_t keep_last(struct buffer *text, size_t most)
{
    const size_t excess = text->len > most ? text->len - most : 0;
    if (excess > 0)
        memmove(text->data, text->data + excess, text->len = most);
    return excess;
}

static size_t add_to_tail(struct buffer *text, const char *data, size_t len, size_t most)
{
    const size_t skip = len > most ? len - most : 0;
    buffer_add(text, data + skip, len - skip);
    return skip + (text->len > 2 * most ? keep_last(text, most) : 0);
}

int weir_claim_set_output(weir_claim *public, const void *data, size_t len)
{
    if (!public || (!data && len > 0))
        return -EINVAL;
    struct claim *claim = container_of(public, struct claim, public);
    buffer_free(&claim->output);
    claim->outcome.dropped =
        len > 0 ? add_to_tail(&claim->output, data, len, WEIR_LEDGER_MAX_OUTPUT) : 0;
    return claim->output.failed ? -ENOMEM : 0;
}

int weir_claim_fail(weir_claim *public, const char *cause)
{
    if (!public || !cause)
        return -EINVAL;
    struct claim *claim = container_of(public, struct claim, public);
    snprintf(claim->cause, sizeof claim->cause, "%s", cause);
    claim->is_failed_by_user = true;
    return 0;
}

static void on_launch(weir_job *job, const weir_launch *launch, void *ctx)
{
    struct claim *claim = ctx;
    weir_claim_set_output(&claim->public, NULL, 0);
    buffer_free(&claim->err);
    if (may_start(claim, job) && claim->on_launch)
        claim->on_launch(job, launch, claim->ctx);
}

static void forward_to_stderr(const char *data, size_t len)
{
    for (ssize_t done; len > 0 && (done = write(STDERR_FILENO, data, len)) > 0; len -= (size_t)done)
        data += done;
}

static void on_output(weir_job *job, const weir_output *output, void *ctx)
{
    struct claim *claim = ctx;
    if (output->stream == STDOUT_FILENO)
        claim->outcome.dropped +=
            add_to_tail(&claim->output, output->data, output->len, WEIR_LEDGER_MAX_OUTPUT);
    else
        add_to_tail(&claim->err, output->data, output->len, WEIR_LEDGER_MAX_STDERR);
    if (claim->on_output)
        claim->on_output(job, output, claim->ctx);
    else if (output->stream == STDERR_FILENO && claim->forwards_stderr)
        forward_to_stderr(output->data, output->len);
}

/* Only for a job that has started. */
static void note_result(struct claim *claim, weir_result result)
{
    const uint64_t dropped =
        claim->outcome.dropped + keep_last(&claim->output, WEIR_LEDGER_MAX_OUTPUT);
    keep_last(&claim->err, WEIR_LEDGER_MAX_STDERR);
    if (claim->output.failed && result.state == WEIR_SUCCEEDED)
        result = (weir_result){.state = WEIR_FAILED, .error = ENOMEM, .cause = WEIR_CAUSE_OUTPUT};
    if (!claim->is_failed_by_user)
        weir_result_str(&result, claim->cause, sizeof claim->cause);
    const weir_ns now = clock_now();
    claim->outcome =
        (struct outcome){.state = claim->is_failed_by_user         ? WEIR_LEDGER_FAILED
                                  : result.state == WEIR_SUCCEEDED ? WEIR_LEDGER_SUCCEEDED
                                  : result.state == WEIR_CANCELLED ? WEIR_LEDGER_CUT_SHORT
                                                                   : WEIR_LEDGER_FAILED,
                         .code = result.code,
                         .signal = result.signal,
                         .ended_at = now,
                         .wall = now - claim->started_at,
                         .cpu = result.cpu_ns,
                         .peak = result.peak_bytes,
                         .dropped = dropped,
                         .cause = claim->cause,
                         .output = claim->output.data,
                         .err = claim->err.data,
                         .output_len = claim->output.len,
                         .err_len = claim->err.len};
    claim->may_be_interrupted = result.state == WEIR_FAILED && !claim->is_failed_by_user;
    /* If we are killed while it is held, then whatever ended it was meant for us too. */
    if (!claim_is_like_interrupt(claim))
        journal_note_end(claim->work->journal, claim->slot, &claim->outcome);
}

static void done(weir_job *job, void *ctx)
{
    struct claim *claim = ctx;
    struct work *work = claim->work;
    const weir_result *result = weir_job_result(job);
    if (claim->done)
        claim->done(job, claim->ctx);
    if (claim->started_at && result->attempts > 0) /* only this job's own callbacks write that */
        note_result(claim, *result);

    pthread_mutex_lock(&work->ledger->lock);
    if (claim->outcome.state == WEIR_LEDGER_CUT_SHORT && claim->abandoned)
        claim->outcome.cause = claim->abandoned;
    /* A cancelled pool or group refuses the next start anyway, but there might not be one soon. */
    if (result->state == WEIR_CANCELLED && !claim->abandoned && claim->stage != CLAIM_STARTED)
        work->halted = true;
    claim_end(claim);
    pthread_mutex_unlock(&work->ledger->lock);
}

/* ---- On the caller's thread ---- */

static int wrap_opts(struct claim *claim, weir_job_opts *opts, const weir_job_opts *user_opts,
                     void *arg)
{
    const int rc = claim->job ? -EALREADY : opts_read(opts, user_opts);
    if (rc < 0)
        return rc;
    claim->done = opts->done;
    claim->ctx = opts->ctx ? opts->ctx : arg;
    opts->size = sizeof *opts;
    opts->done = done;
    opts->ctx = claim;
    if (opts->delay_ns || opts->after) { /* its wait is no sign that we have claimed too much */
        pthread_mutex_lock(&claim->work->ledger->lock);
        claim_set_demand(claim, DEMAND_RUNNING);
        pthread_mutex_unlock(&claim->work->ledger->lock);
    }
    return 0;
}

static int adopt(struct claim *claim, weir_job *job, int rc)
{
    pthread_mutex_lock(&claim->work->ledger->lock);
    claim->job = job;
    if (job && claim->abandoned)
        weir_job_cancel(job);
    pthread_mutex_unlock(&claim->work->ledger->lock);
    return rc;
}

int weir_claim_start(weir_claim *public, weir_job_fn *fn, void *arg, const weir_job_opts *user_opts)
{
    if (!public || !fn)
        return -EINVAL;
    struct claim *claim = container_of(public, struct claim, public);
    weir_job_opts opts;
    weir_job *job;
    int rc = wrap_opts(claim, &opts, user_opts, arg);
    if (rc < 0)
        return rc;
    claim->fn = fn;
    claim->arg = arg;
    rc = weir_start(claim->work->pool, call, claim, &opts, &job);
    return adopt(claim, job, rc);
}

/* Someone else may run the job next, so this run must be over before our lease is. */
static void fit_grace_to_lease(struct work *work, weir_command *cmd)
{
    const weir_ns lease = work->ledger->opts.lease_ns;
    const weir_ns wanted = cmd->grace_ns ? cmd->grace_ns : WEIR_SEC(2),
                  longest = lease / (cmd->grace_ns ? 6 : 15);
    if (!cmd->interrupt_grace_ns) /* an interrupted runner still renews its lease */
        cmd->interrupt_grace_ns = wanted;
    cmd->grace_ns = wanted < longest ? wanted : longest;
    pthread_mutex_lock(&work->ledger->lock);
    if (cmd->grace_ns > work->longest_grace)
        work->longest_grace = cmd->grace_ns;
    pthread_mutex_unlock(&work->ledger->lock);
}

static void wrap_command(struct claim *claim, weir_command *cmd)
{
    weir_ledger *ledger = claim->work->ledger;
    claim->on_launch = cmd->on_launch;
    claim->on_output = cmd->on_output;
    claim->forwards_stderr = !cmd->capture;
    claim->may_park = cmd->again_code != 0;
    if (cmd->inherit_fds)
        liveness_bequeath(&ledger->liveness);
    else if (!cmd->input && !cmd->stdin_fd && ledger->liveness.children_fd >= 0)
        cmd->stdin_fd = WEIR_FD(ledger->liveness.children_fd);
    cmd->size = sizeof *cmd;
    cmd->on_launch = on_launch;
    cmd->on_output = on_output;
    cmd->death_signal = cmd->death_signal == SIGSTOP ? SIGSTOP : SIGKILL;
    if (ledger->store->driver->is_remote)
        fit_grace_to_lease(claim->work, cmd);
}

int weir_claim_spawn(weir_claim *public, const weir_command *user_cmd,
                     const weir_job_opts *user_opts)
{
    if (!public || !user_cmd)
        return -EINVAL;
    struct claim *claim = container_of(public, struct claim, public);
    weir_command cmd;
    weir_job_opts opts;
    int rc = opts_read(&cmd, user_cmd);
    if (rc < 0 || (rc = wrap_opts(claim, &opts, user_opts, NULL)) < 0)
        return rc;
    wrap_command(claim, &cmd);

    char key[64];
    snprintf(key, sizeof key, "WEIR_JOB_KEY=%s", public->key);
    const char *const ours[] = {"PGPASSWORD", key};
    const bool hide_password = claim->work->ledger->store->driver->is_remote;
    struct buffer env = {0};
    buffer_add(&env, ours + !hide_password, (1U + hide_password) * sizeof *ours);
    for (char *const *var = cmd.env; var && *var; var++)
        buffer_add(&env, var, sizeof *var);
    buffer_add(&env, &(char *){NULL}, sizeof(char *));
    cmd.env = buffer_items(&env, char *);

    weir_job *job = NULL;
    rc = env.failed ? -ENOMEM : weir_spawn(claim->work->pool, &cmd, &opts, &job);
    buffer_free(&env);
    return adopt(claim, job, rc);
}
