/* The process kind as the scheduler and the pool's owner see it: start, stop, signal. */
#include "process/process.h"

#include "os/cpu.h"
#include "os/fd.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

/* ---- The kind ---- */

static void forget_output(struct job_body *body)
{
    for (int i = 0; i < 2; i++) {
        free(body->captured[i]);
        body->captured[i] = NULL;
    }
}

static void reset_result(weir_job *job)
{
    const char *none = job->body->cmd.capture ? "" : NULL;
    weir_result *result = &job->result;
    forget_output(job->body);
    result->code = -1;
    result->signal = result->error = 0;
    result->cause = WEIR_CAUSE_NONE;
    result->out = result->err = none;
    result->out_len = result->err_len = 0;
    result->wall_ns = result->cpu_ns = 0;
    result->peak_bytes = 0;
}

static void announce(const struct child *child, struct seat *seat)
{
    const weir_launch launch = {.slot = child->cmd->slot_base + child->slot,
                                .attempt = child->attempt};
    struct frame frame = {.job = child->job};
    frame_enter(seat, &frame);
    child->cmd->on_launch(child->job, &launch, child->job->ctx);
    frame_leave(seat);
}

/* Counted from before the spawn until the reaper has the child, so no signal can miss it.
 * -ECANCELED means that this is not the moment. */
static int spawn_counted(struct child *child, weir_cause *cause)
{
    struct processes *owner = child->owner;
    os_lock(&owner->lock);
    while (owner->signalling)
        os_cond_wait(&owner->calm, &owner->lock, WEIR_FOREVER);
    const bool go = !owner->frozen && !job_is_cancelled(child->job);
    owner->spawning += go;
    os_unlock(&owner->lock);
    if (!go)
        return -ECANCELED;

    const int rc = spawn_child(child, cause);
    os_lock(&owner->lock);
    if (rc == 0)
        reaper_adopt(child);
    if (--owner->spawning == 0 && owner->signalling)
        pthread_cond_broadcast(&owner->calm);
    os_unlock(&owner->lock);
    return rc;
}

static enum job_verdict verdict_for(int error)
{
    if (error == EMFILE || error == ENFILE || error == EAGAIN || error == ENOMEM)
        return VERDICT_SHORTAGE;
    return error == ECANCELED ? VERDICT_NOT_NOW
           : error == E2BIG   ? VERDICT_HOPELESS
                              : VERDICT_FAILURE;
}

static void start(weir_job *job, struct seat *seat)
{
    weir_cause cause = WEIR_CAUSE_START;
    seat->yields = true;
    reset_result(job);
    struct child *child = child_new(job);
    int rc = child ? child_take_slot(child) : -ENOMEM;
    if (rc == 0 && child->cmd->on_launch)
        announce(child, seat);
    if (rc == 0 && (rc = spawn_counted(child, &cause)) == 0)
        return; /* the job is the reaper's now, and may be gone */
    if (child)
        child_free(child);
    job->result.error = -rc;
    job->result.cause = cause;
    job_settle(job, seat, verdict_for(-rc), 0);
}

static void stop(weir_job *job)
{
    struct processes *owner = job->body->owner;
    os_lock(&owner->lock);
    if (job->body->child)
        child_poke(job->body->child);
    os_unlock(&owner->lock);
}

static void body_free(struct job_body *body)
{
    forget_output(body);
    environment_unref(body->environment);
    free(body);
}

static void destroy(weir_job *job)
{
    body_free(job->body);
}

/* ---- For the pool's owner ---- */

int processes_create(struct processes **out, struct sched *sched, size_t limit)
{
    struct processes *owner = malloc(sizeof *owner);
    if (!owner)
        return -ENOMEM;
    *owner = (struct processes){.sched = sched, .bell = -1, .epoll = -1, .spare_fds = {-1, -1}};
    OS_ATOMIC(owner->bell);
    OS_ATOMIC(owner->lacks_pidfd);
    OS_ATOMIC(owner->has_limit);
    atomic_init(&owner->has_limit, limit > 0);
    gate_init(&owner->gate, limit, 0);
    sched->detached_kind = (struct job_kind){start, stop, destroy, &owner->gate};
    pthread_mutex_init(&owner->lock, NULL);
    clock_cond_init(&owner->calm);
    *out = owner;
    return 0;
}

int processes_spawn(struct processes *owner, const weir_command *cmd, const weir_job_opts *opts,
                    weir_job **handle)
{
    struct job_body *body;
    int rc = command_copy(&body, cmd);
    if (rc < 0)
        return rc;
    body->owner = owner;
    if (!atomic_load(&owner->has_limit)) { /* reading the quotas is half the cost of a new pool */
        sched_set_limit(owner->sched, &owner->gate, os_cpu_count("", owner->sched->pool->affinity));
        atomic_store(&owner->has_limit, true);
    }
    os_lock(&owner->lock);
    body->environment = environment_share(&owner->environment);
    rc = !body->environment ? -ENOMEM : owner->stopping ? -ESHUTDOWN : reaper_start(owner);
    os_unlock(&owner->lock);

    const struct job_spec spec = {.kind = &owner->sched->detached_kind,
                                  .body = body,
                                  .no_output = body->cmd.capture ? "" : NULL,
                                  .needs_timer = body->cmd.again_code != 0};
    if (rc == 0)
        rc = job_accept(owner->sched, &spec, opts, handle);
    if (rc < 0)
        body_free(body);
    return rc;
}

void processes_signal(struct processes *owner, int sig)
{
    /* The kernel discards the terminal's stop signals for a group that leads its own session. */
    const bool stops = sig == SIGSTOP || sig == SIGTSTP || sig == SIGTTIN || sig == SIGTTOU;
    os_lock(&owner->lock);
    while (owner->signalling)
        os_cond_wait(&owner->calm, &owner->lock, WEIR_FOREVER);
    owner->signalling = true;
    while (owner->spawning > 0)
        os_cond_wait(&owner->calm, &owner->lock, WEIR_FOREVER);
    const bool frozen = owner->frozen = stops || (owner->frozen && sig != SIGCONT);
    os_unlock(&owner->lock);

    struct survey survey;
    sched_freeze(owner->sched, &owner->gate, frozen);
    os_lock(&owner->lock);
    reaper_survey(owner, &survey);
    list_each (it, &owner->children) {
        struct child *child = container_of(it, struct child, link);
        if (child->stop == STOP_OVER)
            continue; /* its tree is gone, and the numbers may be a stranger's by now */
        tend_check_leader(child);
        tree_signal(&child->tree, &survey, stops ? SIGSTOP : sig);
    }
    owner->signalling = false;
    pthread_cond_broadcast(&owner->calm);
    os_unlock(&owner->lock);
    survey_free(&survey);
}

void processes_wake(struct processes *owner)
{
    const int bell = atomic_load(&owner->bell);
    if (bell >= 0)
        os_event_raise(bell);
}

size_t processes_count(struct processes *owner)
{
    os_lock(&owner->lock);
    const size_t count = owner->child_count;
    os_unlock(&owner->lock);
    return count;
}

void processes_destroy(struct processes *owner)
{
    reaper_stop(owner);
    environment_unref(owner->environment);
    free(owner->slots);
    pthread_cond_destroy(&owner->calm);
    pthread_mutex_destroy(&owner->lock);
    free(owner);
}
