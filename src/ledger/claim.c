/* A claim as a job in the pool. Our callbacks wrap the user's, to see it start and end. */
#include "base/opts.h"
#include "ledger/work.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int claim_new(struct claim **out, struct work *work, int64_t id, int64_t token)
{
    struct claim *claim = *out = malloc(sizeof *claim);
    if (!claim)
        return -ENOMEM;
    *claim = (struct claim){.work = work, .id = id, .token = token, .claimed_at = clock_now()};
    const int rc = local_list_read(&work->ledger->local_list, id, &claim->entry, &claim->content);
    if (rc < 0) {
        claim_free(claim);
        return rc;
    }
    const char *command = claim->content.data;
    const size_t skip = strlen(command) + 1;
    claim->public = (weir_claim){claim->entry.key, command, command + skip,
                                 claim->content.len - skip, claim->entry.index};
    return 0;
}

void claim_free(struct claim *claim)
{
    weir_job_release(claim->job);
    buffer_free(&claim->content);
    buffer_free(&claim->output);
    free(claim);
}

void claim_end(struct claim *claim)
{
    struct work *work = claim->work;
    const bool first = !work->ended.first;
    if (first)
        work->ended_since = clock_now();
    list_remove(&work->live, &claim->link);
    list_append(&work->ended, &claim->link);
    work->active--;
    work->unreported++;
    if (first || work->active == 0 || work->active + 1 == work->opts.at_once + work->ahead / 2)
        pthread_cond_broadcast(&work->ledger->changed);
}

void claim_abandon(struct claim *claim, bool if_started)
{
    if (claim->stage == CLAIM_STARTED && !if_started)
        return;
    if (claim->stage == CLAIM_WAITING)
        claim->stage = CLAIM_REVOKED;
    claim->abandoned = true;
    if (claim->job)
        weir_job_cancel(claim->job);
}

void claims_abandon(struct work *work, bool if_started)
{
    list_each (it, &work->fresh)
        claim_abandon(claim_of(it), if_started);
    list_each (it, &work->live)
        claim_abandon(claim_of(it), if_started);
}

/* ---- On workers ---- */

/* Decided under the lock, so a job is either handed back or run, and never both. */
static bool may_start(struct claim *claim, weir_job *job)
{
    pthread_mutex_t *lock = &claim->work->ledger->lock;
    pthread_mutex_lock(lock);
    /* After a freeze, workers wake before the database thread has learnt whether others took our
     * claims. */
    if (claim->work->ledger->store->driver->is_remote && clock_passed(claim->work->safe_until))
        claim_abandon(claim, false);
    if (claim->stage == CLAIM_WAITING) {
        claim->stage = CLAIM_STARTED;
        claim->started_at = clock_now();
    }
    const bool go = !claim->abandoned;
    pthread_mutex_unlock(lock);
    if (!go)
        weir_job_cancel(job);
    return go;
}

static int call(weir_job *self, void *arg)
{
    struct claim *claim = arg;
    return may_start(claim, self) ? claim->fn(self, claim->arg) : -ECANCELED;
}

static void trim_output(struct claim *claim)
{
    struct buffer *output = &claim->output;
    if (output->len <= WEIR_LEDGER_MAX_OUTPUT)
        return;
    const size_t excess = output->len - WEIR_LEDGER_MAX_OUTPUT;
    memmove(output->data, output->data + excess, WEIR_LEDGER_MAX_OUTPUT);
    output->len = WEIR_LEDGER_MAX_OUTPUT;
    claim->dropped += excess;
}

static void keep_output(struct claim *claim, const char *data, size_t len)
{
    const size_t skip = len > WEIR_LEDGER_MAX_OUTPUT ? len - WEIR_LEDGER_MAX_OUTPUT : 0;
    claim->dropped += skip;
    buffer_add(&claim->output, data + skip, len - skip);
    if (claim->output.len > (size_t)2 * WEIR_LEDGER_MAX_OUTPUT)
        trim_output(claim);
}

int weir_claim_set_output(weir_claim *public, const void *data, size_t len)
{
    if (!public || (!data && len > 0))
        return -EINVAL;
    struct claim *claim = container_of(public, struct claim, public);
    buffer_free(&claim->output);
    claim->dropped = 0;
    if (len > 0)
        keep_output(claim, data, len);
    return claim->output.failed ? -ENOMEM : 0;
}

static void on_launch(weir_job *job, const weir_launch *launch, void *ctx)
{
    struct claim *claim = ctx;
    weir_claim_set_output(&claim->public, NULL, 0);
    if (may_start(claim, job) && claim->on_launch)
        claim->on_launch(job, launch, claim->ctx);
}

static void on_output(weir_job *job, const weir_output *output, void *ctx)
{
    struct claim *claim = ctx;
    if (output->stream == STDOUT_FILENO)
        keep_output(claim, output->data, output->len);
    if (claim->on_output)
        claim->on_output(job, output, claim->ctx);
}

static void note_result(struct claim *claim, weir_result result)
{
    trim_output(claim);
    if (claim->output.failed && result.state == WEIR_SUCCEEDED)
        result = (weir_result){.state = WEIR_FAILED, .error = ENOMEM, .cause = WEIR_CAUSE_OUTPUT};
    claim->outcome = result.state == WEIR_SUCCEEDED   ? WEIR_LEDGER_SUCCEEDED
                     : result.state == WEIR_CANCELLED ? WEIR_LEDGER_CUT_SHORT
                                                      : WEIR_LEDGER_FAILED;
    claim->code = result.code;
    claim->signal = result.signal;
    weir_result_str(&result, claim->cause, sizeof claim->cause);
}

static void done(weir_job *job, void *ctx)
{
    struct claim *claim = ctx;
    struct work *work = claim->work;
    const weir_result *result = weir_job_result(job);
    if (claim->done)
        claim->done(job, claim->ctx);
    note_result(claim, *result);

    pthread_mutex_lock(&work->ledger->lock);
    if (claim->stage != CLAIM_STARTED || result->attempts == 0) {
        claim->outcome = WEIR_LEDGER_PENDING;
    } else {
        claim->wall = clock_now() - claim->started_at;
        work->typical += (claim->wall - work->typical) / 4;
    }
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

static void wrap_command(struct claim *claim, weir_command *cmd)
{
    const weir_ledger *ledger = claim->work->ledger;
    claim->on_launch = cmd->on_launch;
    claim->on_output = cmd->on_output;
    if (!cmd->on_output && !cmd->capture && !cmd->stderr_fd)
        cmd->stderr_fd = STDERR_FILENO;
    if (!cmd->input && !cmd->stdin_fd)
        cmd->stdin_fd = WEIR_FD(ledger->liveness.children_fd);
    cmd->size = sizeof *cmd;
    cmd->on_launch = on_launch;
    cmd->on_output = on_output;
    /* Someone else may run the job next, so this run must be over by then. */
    cmd->death_signal = cmd->death_signal == SIGSTOP ? SIGSTOP : SIGKILL;
    if (!cmd->interrupt_grace_ns) /* an interrupted runner still renews its lease */
        cmd->interrupt_grace_ns = cmd->grace_ns ? cmd->grace_ns : WEIR_SEC(2);
    const weir_ns longest_grace = ledger->opts.lease_ns / 6;
    if (ledger->store->driver->is_remote &&
        (cmd->grace_ns ? cmd->grace_ns : WEIR_SEC(2)) > longest_grace)
        cmd->grace_ns = longest_grace;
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
