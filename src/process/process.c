/* Programs as a kind of job: what the scheduler and the pool's owner ask of this layer. */
#include "process/internal.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

/* ---- The kind ---- */

static struct child *child_of(const struct job_body *body)
{
    return container_of(body, struct child, body);
}

/* A reaper thread looks at the queue at the end of its turn, and needs no bell. */
static bool start(struct job_body *body)
{
    struct child *child = child_of(body);
    child->execution = (struct execution){.number = job_coming_attempt(body->job),
                                          .slot = NO_SLOT,
                                          .fds = {-1, -1, -1},
                                          .tree.mark = os_mark_new(),
                                          .death_pipe = OS_NO_DEATH_PIPE};
    if (child->cmd.on_launch) {
        child_move(child, CHILD_ANNOUNCING);
        return true;
    }
    if (inbox_add_pending(child) && !reaper_is_this_thread(child->owner))
        os_poller_ring(&child->owner->poller);
    return false;
}

static void stop(struct job_body *body)
{
    inbox_poke(child_of(body));
}

static enum verdict announce(struct child *child)
{
    struct processes *owner = child->owner;
    weir_job *job = child->body.job;
    const int rc = job_is_cancelled(job) ? -ECANCELED : inbox_take_number(child);
    if (rc == 0) {
        const weir_launch launch = {.slot = child->cmd.slot_base + child->execution.slot,
                                    .attempt = child->execution.number,
                                    .mark = child->execution.tree.mark};
        child->cmd.on_launch(job, &launch, weir_job_ctx(job));
    } else {
        child_move(child, CHILD_IDLE);
        if (!job_begin(job))
            return VERDICT_NOT_STARTED;
        outcome_reset(child);
        job_result(job)->error = -rc;
        job_result(job)->cause = WEIR_CAUSE_START;
        return VERDICT_FAILURE;
    }
    if (inbox_add_pending(child))
        os_poller_ring(&owner->poller);
    if (job_is_cancelled(job)) /* the cancel found it ANNOUNCING, and may have left it at that */
        inbox_poke(child);
    return VERDICT_PENDING;
}

static enum verdict call_back(struct job_body *body)
{
    struct child *child = child_of(body);
    return child_state(child) == CHILD_ANNOUNCING ? announce(child) : output_deliver(child);
}

static weir_ns now(const struct job_body *body)
{
    return inbox_now(child_of(body)->owner);
}

static void destroy(struct job_body *body)
{
    struct child *child = child_of(body);
    free(child->captured[0]);
    free(child->captured[1]);
    environment_unref(child->environment);
    free(child);
}

static const struct job_kind kind = {start, stop, call_back, now, destroy};

/* ---- For the pool's owner ---- */

int processes_create(struct processes **out, struct sched *sched)
{
    struct processes *owner = malloc(sizeof *owner);
    if (!owner)
        return -ENOMEM;
    *owner = (struct processes){.sched = sched,
                                .inbox.ceiling = SIZE_MAX,
                                .reaper = {.wakes_at = WEIR_FOREVER,
                                           .next_terminal_check = WEIR_FOREVER,
                                           .spare_fds = {-1, -1}}};
    OS_ATOMIC(owner->is_started);
    OS_ATOMIC(owner->lacks_pidfd);
    OS_ATOMIC(owner->interrupt);
    os_poller_init(&owner->poller);
    os_lock_init(&owner->inbox.lock, RANK_INBOX);
    os_lock_init(&owner->reaper.lock, RANK_REAPER);
    clock_cond_init(&owner->inbox.signalled);
    *out = owner;
    return 0;
}

int processes_spawn(struct processes *owner, const weir_command *cmd, const weir_job_opts *opts,
                    weir_job **handle)
{
    struct child *child;
    int rc = command_copy(&child, cmd);
    if (rc < 0)
        return rc;
    child->owner = owner;
    child->body = (struct job_body){.kind = &kind,
                                    .again_ns = child->cmd.again_code ? child->cmd.again_ns : 0,
                                    .no_output = child->cmd.capture ? "" : NULL};
    os_lock(&owner->inbox.lock);
    child->environment = environment_share(&owner->inbox.environment);
    os_unlock(&owner->inbox.lock);
    rc = child->environment ? reaper_start(owner) : -ENOMEM;
    if (rc == 0)
        rc = job_accept_detached(owner->sched, &child->body, opts, handle);
    if (rc < 0)
        destroy(&child->body);
    return rc;
}

/* SIGSTOP stands for every stop signal, because a child cannot catch it and run on. */
void processes_signal(struct processes *owner, int sig)
{
    const bool stops = sig == SIGSTOP || sig == SIGTSTP || sig == SIGTTIN || sig == SIGTTOU;
    inbox_request_signal(owner, stops ? SIGSTOP : sig);
}

void processes_note_interrupt(struct processes *owner, int sig)
{
    atomic_compare_exchange_strong(&owner->interrupt, &(int){0}, sig);
}

void processes_wake(struct processes *owner)
{
    os_poller_ring(&owner->poller);
}

size_t processes_count(struct processes *owner)
{
    os_lock(&owner->inbox.lock);
    const size_t count = owner->inbox.live;
    os_unlock(&owner->inbox.lock);
    return count;
}

void processes_destroy(struct processes *owner)
{
    reaper_stop(owner);
    environment_unref(owner->inbox.environment);
    free(owner->inbox.slots);
    pthread_cond_destroy(&owner->inbox.signalled);
    os_lock_free(&owner->inbox.lock);
    os_lock_free(&owner->reaper.lock);
    free(owner);
}
