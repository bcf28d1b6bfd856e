/* The reaper's threads: each waits for an event, takes its turn as the reaper, and then spawns the
 * next child itself if there is one. So no other thread has to wake between an exit and the start
 * that it makes room for. At least one is always left to keep watch. */
#include "os/thread.h"
#include "process/internal.h"

#include <fcntl.h>

/* These start together, while pids are not yet short: one to keep watch, and two so that a slow
 * exec holds up no other. More start if all are spawning and there are CPUs for them. */
enum { FIRST_THREADS = 3 };

/* ---- A turn as the reaper. Under reaper.lock. ---- */

static void hold_spare_fds(struct processes *owner)
{
    for (int i = 0; i < 2; i++)
        if (owner->reaper.spare_fds[i] < 0)
            owner->reaper.spare_fds[i] = fcntl(owner->poller.timer, F_DUPFD_CLOEXEC, 3);
}

static void drop_spare_fds(struct reaper *reaper)
{
    for (int i = 0; i < 2; i++)
        os_close(&reaper->spare_fds[i]);
}

/* A signal must find the whole tree even when the children have used up every descriptor. */
static void open_snapshot(struct processes *owner, struct snapshot *snapshot)
{
    drop_spare_fds(&owner->reaper);
    snapshot_take(snapshot);
}

static void close_snapshot(struct processes *owner, struct snapshot *snapshot)
{
    snapshot_free(snapshot);
    hold_spare_fds(owner);
}

static void on_event(struct processes *owner, const struct os_event *event)
{
    struct child *child = inbox_find(owner, event->key);
    const enum watch watch = (uint32_t)event->key % WATCH_COUNT;
    if (!child || child->execution.fds[watch] < 0)
        return;
    if (watch == WATCH_EXIT)
        child_note_exit(child);
    else
        output_on_event(child, watch, event->has_hung_up);
    if (child->execution.exited_at && (watch == WATCH_EXIT || !output_is_open(child)))
        child_remind(child, 0);
}

static void read_pokes(struct processes *owner)
{
    for (struct child *child; (child = inbox_take_poked(owner));) {
        weir_job *job = child->body.job;
        if (is_adopted(child_state(child))) {
            child_remind(child, 0);
        } else if (job_is_cancelled(job) && inbox_take_pending(child)) {
            inbox_free_number(child);
            job_finish(job, VERDICT_NOT_STARTED);
        }
        weir_job_release(job);
    }
}

static void send_signals(struct processes *owner)
{
    for (struct signal_request *request; (request = inbox_next_signal(owner));) {
        struct snapshot snapshot;
        open_snapshot(owner, &snapshot);
        list_each (it, &owner->reaper.children) {
            struct child *child = child_at(it);
            if (child_state(child) == CHILD_REAPING)
                continue;
            child_check_leader(child);
            tree_signal(&child->execution.tree, &snapshot, request->sig);
        }
        close_snapshot(owner, &snapshot);
        inbox_signal_done(owner, request);
    }
}

static void check_terminal(struct processes *owner, weir_ns now)
{
    struct reaper *reaper = &owner->reaper;
    if (now < reaper->next_terminal_check)
        return;
    reaper->next_terminal_check = terminal_check(owner, NULL);
    if (reaper->next_terminal_check != WEIR_FOREVER && now >= reaper->next_terminal_snapshot) {
        const weir_ns cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
        struct snapshot snapshot;
        open_snapshot(owner, &snapshot);
        terminal_check(owner, &snapshot);
        close_snapshot(owner, &snapshot);
        reaper->next_terminal_snapshot = terminal_rest(cpu);
    }
}

/* Those that need a snapshot share one. */
static void step_due_children(struct processes *owner, weir_ns now)
{
    struct list wanting = {0};
    for (struct heap_node *node; (node = heap_pop_due(&owner->reaper.timers, now));) {
        struct child *child = container_of(node, struct child, execution.timer);
        if (child_step(child, NULL))
            list_append(&wanting, &child->snapshot_link);
    }
    if (!wanting.first)
        return;
    struct snapshot snapshot;
    open_snapshot(owner, &snapshot);
    list_each (it, &wanting)
        child_step(container_of(it, struct child, snapshot_link), &snapshot);
    close_snapshot(owner, &snapshot);
}

static void take_turn(struct processes *owner, const struct os_event *events, size_t count)
{
    struct reaper *reaper = &owner->reaper;
    const weir_ns now = clock_now();
    if (now >= reaper->wakes_at)
        reaper->wakes_at = WEIR_FOREVER;
    for (size_t i = 0; i < count; i++)
        on_event(owner, &events[i]);
    read_pokes(owner);
    send_signals(owner);
    check_terminal(owner, now);
    step_due_children(owner, now);

    const weir_ns due = heap_next_due(&reaper->timers);
    const weir_ns next = due < reaper->next_terminal_check ? due : reaper->next_terminal_check;
    if (next < reaper->wakes_at)
        os_poller_set_time(&owner->poller, reaper->wakes_at = next);
}

/* ---- The threads ---- */

static void *reaper_main(void *arg);

static int add_thread(struct processes *owner)
{
    struct reaper *reaper = &owner->reaper;
    const int rc = os_thread_start(&reaper->threads[reaper->thread_count], OS_SERVICE_STACK,
                                   reaper_main, owner);
    reaper->thread_count += rc == 0;
    return rc;
}

/* Under reaper.lock. A thread that is alone, because no other could be started, does both jobs. */
static struct child *next_to_spawn(struct processes *owner)
{
    struct reaper *reaper = &owner->reaper;
    if (reaper->spawning_threads + 1 == reaper->thread_count && reaper->spawning_threads > 0 &&
        (reaper->thread_count == reaper->most_threads || !inbox_can_spawn(owner) ||
         add_thread(owner) < 0))
        return NULL;
    struct child *child = inbox_begin_spawn(owner);
    reaper->spawning_threads += child != NULL;
    if (child && inbox_can_spawn(owner))
        os_poller_ring(&owner->poller);
    return child;
}

static void *reaper_main(void *arg)
{
    struct processes *owner = arg;
    struct reaper *reaper = &owner->reaper;
    const struct pool_setup *setup = pool_setup(sched_pool(owner->sched));
    os_thread_name(setup->opts.name, "reaper");
    os_affinity_set(&setup->affinity); /* children inherit it, and our creator may be pinned */
    reaper_of_this_thread = owner;

    bool has_spawned = false;
    struct child *started = NULL;
    for (bool is_stopping = false; !is_stopping;) {
        struct os_event events[OS_MOST_EVENTS];
        /* Before the wait too, for an interrupt that came before there was a bell to ring. */
        sched_heed_interrupt(owner->sched);
        const size_t count = has_spawned ? 0 : os_poller_wait(&owner->poller, events);
        sched_heed_interrupt(owner->sched);

        os_lock(&reaper->lock);
        reaper->spawning_threads -= has_spawned;
        if (started) {
            child_adopt(started);
            inbox_end_spawn(started, SPAWN_STARTED);
        }
        take_turn(owner, events, count);
        struct child *child = next_to_spawn(owner);
        is_stopping = reaper->is_stopping;
        os_unlock(&reaper->lock);
        has_spawned = child != NULL;
        started = child && launch_child(child) ? child : NULL;
    }
    os_poller_ring(&owner->poller); /* for the next thread */
    return NULL;
}

static int start_locked(struct processes *owner)
{
    const struct pool_setup *setup = pool_setup(sched_pool(owner->sched));
    const size_t cpus = os_cpu_count("", setup->affinity.count);
    int rc = owner->poller.epoll >= 0 ? 0 : os_poller_open(&owner->poller);
    if (rc < 0)
        return rc;
    sched_set_slots(owner->sched, setup->opts.processes ? setup->opts.processes : cpus);
    owner->reaper.most_threads = cpus < FIRST_THREADS         ? FIRST_THREADS
                                 : cpus < MOST_REAPER_THREADS ? cpus + 1
                                                              : MOST_REAPER_THREADS;
    hold_spare_fds(owner);
    while (rc == 0 && owner->reaper.thread_count < FIRST_THREADS)
        rc = add_thread(owner);
    return owner->reaper.thread_count > 0 ? 0 : rc;
}

int reaper_start(struct processes *owner)
{
    if (load_acquire(owner->is_started)) {
        OS_OBSERVE(&owner->is_started);
        return 0;
    }
    os_lock(&owner->reaper.lock);
    const int rc = load_relaxed(owner->is_started) ? 0 : start_locked(owner);
    OS_PUBLISH(&owner->is_started);
    store_release(owner->is_started, rc == 0);
    os_unlock(&owner->reaper.lock);
    return rc;
}

void reaper_stop(struct processes *owner)
{
    struct reaper *reaper = &owner->reaper;
    os_lock(&reaper->lock);
    reaper->is_stopping = true;
    os_unlock(&reaper->lock);
    os_poller_ring(&owner->poller);
    for (size_t i = 0; i < reaper->thread_count; i++)
        pthread_join(reaper->threads[i], NULL);
    read_pokes(owner); /* for their references */
    drop_spare_fds(reaper);
    os_poller_close(&owner->poller);
}
