/* The reaper: one thread that waits for every child, and never for any one of them. */
#include "os/fd.h"
#include "process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>

enum { EVENTS = 64 };

static void enlist(struct child *child)
{
    struct processes *owner = child->owner;
    list_append(&owner->children, &child->link);
    owner->child_count++;
    child->job->body->child = child;
}

void reaper_adopt(struct child *child)
{
    enlist(child);
    if (child->channels[CHANNEL_IN].fd >= 0)
        channel_feed(&child->channels[CHANNEL_IN]);
    for (enum channel_id id = CHANNEL_IN; id < CHANNEL_COUNT; id++) {
        const int rc = channel_watch(&child->channels[id]);
        if (rc < 0)
            channel_close(&child->channels[id]);
        if (rc < 0 && id != CHANNEL_EXIT)
            *(id == CHANNEL_IN ? &child->input_error : &child->output_error) = -rc;
    }
    /* A stop that came while we were spawning found no child to poke. */
    if (child->channels[CHANNEL_EXIT].fd < 0 || (job_word(child->job) & JOB_STOP))
        child_poke(child);
}

static void on_event(struct processes *owner, const struct epoll_event *event)
{
    struct channel *channel = event->data.ptr;
    if (!channel) {
        os_event_clear(load_relaxed(owner->bell));
        return;
    }
    struct child *child = channel->child;
    if (channel->id == CHANNEL_EXIT)
        tend_note_exit(child);
    else if (channel->id != CHANNEL_IN)
        channel_on_output(channel, event->events & EPOLLIN);
    else if (channel->fd >= 0)
        channel_feed(channel);
    if (channel->id == CHANNEL_EXIT || (child->exited_at && !channels_have_output(child)))
        child_remind(child, 0);
}

/* Tends the children that are due, or with a survey those that asked for it. Moves those that are
 * over to `over`. Returns whether any wants a survey. */
static bool do_chores(struct processes *owner, struct survey *survey, struct list *over)
{
    const weir_ns now = clock_now();
    bool wanted = false;
    list_each (it, &owner->chores) {
        struct child *child = container_of(it, struct child, chore);
        if (survey ? !child->wants_survey : child->due > now)
            continue;
        if (tend(child, survey)) {
            list_remove(&owner->children, &child->link);
            list_append(over, &child->link);
            owner->child_count--;
            child->job->body->child = NULL;
        }
        wanted |= child->wants_survey;
    }
    return wanted;
}

static weir_ns next_chore(const struct processes *owner)
{
    weir_ns next = WEIR_FOREVER;
    list_each (it, &owner->chores) {
        const struct child *child = container_of(it, struct child, chore);
        if (child->due < next)
            next = child->due;
    }
    return next;
}

static void hold_spare_fds(struct processes *owner)
{
    for (int i = 0; i < 2; i++)
        if (owner->epoll >= 0 && owner->spare_fds[i] < 0)
            owner->spare_fds[i] = fcntl(load_relaxed(owner->bell), F_DUPFD_CLOEXEC, 3);
}

static void drop_spare_fds(struct processes *owner)
{
    for (int i = 0; i < 2; i++)
        os_close(&owner->spare_fds[i]);
}

/* A signal must find the whole tree even when the children have used up every descriptor. */
void reaper_survey(struct processes *owner, struct survey *survey)
{
    drop_spare_fds(owner);
    os_unlock(&owner->lock);
    survey_take(survey);
    os_lock(&owner->lock);
    hold_spare_fds(owner);
}

static void do_survey_chores(struct processes *owner, struct list *over)
{
    struct survey survey;
    reaper_survey(owner, &survey);
    do_chores(owner, &survey, over);
    survey_free(&survey);
}

/* A tracer such as strace sees the exit first, and the pidfd does not wait for it. So poll. */
static void await_status(struct child *child)
{
    os_lock(&child->owner->lock);
    enlist(child);
    child->exited_at = 0;
    child->stop = STOP_OVER;
    child_poke(child);
    os_unlock(&child->owner->lock);
}

static void *reaper_main(void *arg)
{
    struct processes *owner = arg;
    os_thread_name(owner->sched->pool->name, "reaper");
    weir_ns next = WEIR_FOREVER;
    for (bool stopping = false; !stopping;) {
        sched_heed_interrupt(owner->sched);
        struct epoll_event events[EVENTS];
        const int count = epoll_wait(owner->epoll, events, EVENTS, clock_poll_ms(next));

        struct list over = {0};
        os_lock(&owner->lock);
        for (int i = 0; i < count; i++)
            on_event(owner, &events[i]);
        if (do_chores(owner, NULL, &over))
            do_survey_chores(owner, &over);
        next = next_chore(owner);
        stopping = owner->stopping;
        os_unlock(&owner->lock);

        list_each (it, &over) {
            struct child *child = container_of(it, struct child, link);
            if (!outcome_settle(child))
                await_status(child);
        }
    }
    return NULL;
}

int reaper_start(struct processes *owner)
{
    if (owner->epoll >= 0)
        return 0;
    /* The bell stays open after a failure, because a signal handler may be about to ring it. */
    int rc = load_relaxed(owner->bell) >= 0 ? load_relaxed(owner->bell) : os_event_open();
    if (rc < 0)
        return rc;
    const int bell = rc;
    atomic_store(&owner->bell, bell);
    rc = owner->epoll = os_fd_keep(epoll_create1(EPOLL_CLOEXEC));
    if (rc >= 0 &&
        epoll_ctl(owner->epoll, EPOLL_CTL_ADD, bell, &(struct epoll_event){EPOLLIN, {0}}))
        rc = -errno;
    if (rc >= 0) {
        hold_spare_fds(owner);
        rc = os_thread_start(&owner->reaper, OS_SERVICE_STACK, reaper_main, owner);
    }
    if (rc < 0) {
        drop_spare_fds(owner);
        os_close(&owner->epoll);
    }
    return rc;
}

void reaper_stop(struct processes *owner)
{
    int bell = load_relaxed(owner->bell);
    if (owner->epoll >= 0) {
        os_lock(&owner->lock);
        owner->stopping = true;
        os_unlock(&owner->lock);
        os_event_raise(bell);
        pthread_join(owner->reaper, NULL);
    }
    drop_spare_fds(owner);
    os_close(&owner->epoll);
    os_close(&bell);
}
