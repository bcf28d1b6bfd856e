/* The pool's threads: starting, waking and ending them, and how many there are to be. */
#include "os/thread.h"
#include "pool/internal.h"

#include <errno.h>
#include <stdio.h>

OS_THREAD_LOCAL struct worker *current_worker;

/* ---- A thread's life ---- */

/* No hook may use a pool that then fails to start. */
static bool may_run_hooks(struct pool *pool)
{
    const weir_pool_opts *opts = &pool->setup.opts;
    if (!opts->worker_start && !opts->worker_stop)
        return false;
    pthread_mutex_lock(&pool->hook_gate);
    const bool has_failed = pool->has_failed;
    pthread_mutex_unlock(&pool->hook_gate);
    return !has_failed;
}

/* The last thread with this index may still be in its thread-local destructors. */
static void begin(struct worker *self)
{
    struct pool *pool = self->pool;
    const bool has_predecessor = self->is_joinable;
    const pthread_t predecessor = self->thread;
    char index[24];
    snprintf(index, sizeof index, "%zu", self->index);
    os_thread_name(pool->name, index);
    self->outer = NULL;
    self->is_guest = self->is_leaving = false;
    current_worker = self;

    os_lock(&pool->lock);
    self->thread = pthread_self();
    self->is_joinable = true;
    state_move(self, WORKER_BUSY);
    os_unlock(&pool->lock);
    if (has_predecessor) {
        pool_wake_if_needed(pool);
        pthread_join(predecessor, NULL);
    }
}

static void *thread_main(void *arg)
{
    struct worker *self = arg;
    struct pool *pool = self->pool;
    const weir_pool_opts *opts = &pool->setup.opts;
    self->stack_start = (uintptr_t)__builtin_frame_address(0);
    begin(self);
    const bool has_hooks = may_run_hooks(pool);
    if (self->handed.fn || (has_hooks && opts->worker_start))
        pool_wake_if_needed(pool); /* it was counted as a searcher, and is not going to search */
    if (has_hooks && opts->worker_start)
        opts->worker_start((int)self->index, opts->worker_ctx);

    worker_work(self);

    self->is_leaving = true;
    if (has_hooks && opts->worker_stop)
        opts->worker_stop((int)self->index, opts->worker_ctx);
    current_worker = NULL;
    os_lock(&pool->lock);
    state_move(self, WORKER_VACANT);
    const bool is_stopping = pool->is_stopping;
    os_unlock(&pool->lock);
    if (!is_stopping) /* a task may have come while no thread could take this index */
        pool_wake_if_needed(pool);
    return NULL;
}

static int start_thread(struct worker *worker)
{
    struct pool *pool = worker->pool;
    pthread_t thread;
    assert_none_held_from(RANK_SCHED);
    const int rc = os_thread_start(&thread, pool->setup.opts.stack_size, thread_main, worker);
    if (rc == 0)
        return 0;

    /* Others have been relying on it to search, so a sleeper must. Without one, a thread that is
     * awake gets to the work later. */
    struct wakeups wakeups = {0};
    os_lock(&pool->lock);
    worker->handed.fn = NULL;
    state_move(worker, WORKER_VACANT);
    if (state_sleeper(pool))
        state_rouse_one(pool, &wakeups);
    state_check_drained(pool, &wakeups);
    os_unlock(&pool->lock);
    pool_wake(wakeups);
    return rc;
}

/* A chosen worker waits for this call, so the pool lasts until the last of them is woken. */
void pool_wake(struct wakeups wakeups)
{
    for (struct worker *worker = wakeups.first, *next; worker; worker = next) {
        next = worker->next_woken;
        if (load_relaxed(worker->state) == WORKER_STARTING)
            start_thread(worker);
        else
            os_unpark(&worker->parker);
    }
}

void pool_wake_if_needed(struct pool *pool)
{
    struct wakeups wakeups = {0};
    idle_rouse_for_work(pool, 1, &wakeups);
    pool_wake(wakeups);
}

/* ---- How many ---- */

/* Under the lock. A sleeper that turns from regular to spare, or back, is woken to learn of it. */
static void set_workers(struct pool *pool, size_t workers, struct wakeups *wakeups)
{
    const size_t before = load_relaxed(pool->workers);
    const size_t low = workers < before ? workers : before, high = workers + before - low;
    for (size_t index = low; index < high; index++) {
        struct worker *worker = worker_at(pool, index);
        const enum worker_state state = worker ? load_relaxed(worker->state) : WORKER_VACANT;
        if (state == WORKER_ASLEEP)
            state_rouse(worker, wakeups);
        if (state != WORKER_VACANT)
            pool->filled = workers > before ? pool->filled + 1 : pool->filled - 1;
    }
    store_relaxed(pool->workers, workers);
    state_publish(pool);
}

int pool_resize(struct pool *pool, size_t workers)
{
    struct wakeups wakeups = {0};
    os_lock(&pool->lock);
    const size_t before = load_relaxed(pool->workers);
    set_workers(pool, workers, &wakeups);
    int rc = 0;
    for (size_t from = 0; rc == 0 && pool->filled < load_relaxed(pool->workers);) {
        struct worker *worker = pool->is_stopping ? NULL : state_vacancy(pool, from);
        if (!worker)
            rc = pool->is_stopping ? -ESHUTDOWN : from < workers ? -ENOMEM : 0;
        if (!worker || worker->index >= workers)
            break;
        from = worker->index + 1;
        state_move(worker, WORKER_STARTING);
        os_unlock(&pool->lock);
        rc = start_thread(worker);
        os_lock(&pool->lock);
    }
    if (rc < 0 && before > 0)
        set_workers(pool, before, &wakeups);
    os_unlock(&pool->lock);
    pool_wake(wakeups);
    pool_wake_if_needed(pool);
    return rc;
}

/* ---- Waiting inside ---- */

/* A guest was never counted as awake, so nobody stands in for one. */
static void move_if(struct worker *worker, enum worker_state from, enum worker_state to)
{
    os_lock(&worker->pool->lock);
    if (load_relaxed(worker->state) == from)
        state_move(worker, to);
    os_unlock(&worker->pool->lock);
}

void pool_block(struct worker *worker)
{
    move_if(worker, WORKER_BUSY, WORKER_BLOCKED);
}

/* The thread goes on at once, although its stand-in may still be busy: that task might be waiting
 * for a mutex that this one holds. */
void pool_unblock(struct worker *worker)
{
    move_if(worker, WORKER_BLOCKED, WORKER_BUSY);
}

enum hand_over pool_hand_over(struct pool *pool, struct task task)
{
    os_lock(&pool->lock);
    struct link *sleeper = pool->sleepers.first ? pool->sleepers.first : pool->spare_sleepers.first;
    const bool is_someone_free = pool->in_state[WORKER_SEARCHING] > 0;
    struct worker *worker =
        sleeper ? container_of(sleeper, struct worker, sleeper) : state_vacancy(pool, 0);
    if (worker) {
        worker->handed = task;
        state_move(worker, sleeper ? WORKER_BUSY : WORKER_STARTING);
    }
    os_unlock(&pool->lock);
    if (sleeper)
        os_unpark(&worker->parker);
    if (sleeper || (worker && start_thread(worker) == 0))
        return HAND_OVER_DONE;
    return is_someone_free ? HAND_OVER_LATER : HAND_OVER_NEVER;
}

/* ---- Who is inside ---- */

struct worker *pool_worker(const struct pool *pool)
{
    return worker_in(pool);
}

struct worker *pool_current_worker(void)
{
    return current_worker;
}

size_t pool_index_limit(const struct pool *pool)
{
    return load_acquire(pool->index_limit);
}

struct worker *pool_worker_at(const struct pool *pool, size_t index)
{
    return worker_at(pool, index);
}

size_t worker_index(const struct worker *worker)
{
    return worker->index;
}

bool worker_is_leaving(const struct worker *self)
{
    return self->is_leaving;
}

void worker_skip_search(struct worker *self)
{
    self->spin_pays = false;
}

enum stack_room worker_stack_room(const struct worker *self)
{
    const size_t size = self->pool->setup.opts.stack_size;
    const size_t used = self->stack_start - (uintptr_t)__builtin_frame_address(0);
    if (self->is_guest || self->is_leaving)
        return used < size / 8 ? STACK_TIGHT : STACK_FULL;
    return used < size / 2 ? STACK_AMPLE : used < size / 4 * 3 ? STACK_TIGHT : STACK_FULL;
}
