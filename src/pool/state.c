/* The state of each worker, and what follows from it: who is to be woken, and whether the pool is
 * drained. All under pool->lock. */
#include "pool/internal.h"

static size_t searchers(const struct pool *pool)
{
    return pool->in_state[WORKER_STARTING] + pool->in_state[WORKER_SEARCHING];
}

size_t state_awake(const struct pool *pool)
{
    return searchers(pool) + pool->in_state[WORKER_BUSY];
}

/* A thread that is starting counts, because its start hook may submit. */
size_t state_busy(const struct pool *pool)
{
    return pool->in_state[WORKER_STARTING] + pool->in_state[WORKER_BUSY] +
           pool->in_state[WORKER_BLOCKED];
}

static bool wants_spare(const struct pool *pool)
{
    return state_awake(pool) < load_relaxed(pool->workers);
}

static bool wants_new_thread(const struct pool *pool)
{
    return !pool->is_stopping && (pool->filled < load_relaxed(pool->workers) ||
                                  (wants_spare(pool) && pool->in_state[WORKER_VACANT] > 0));
}

struct worker *state_sleeper(const struct pool *pool)
{
    struct link *link = pool->sleepers.first;
    if (!link && wants_spare(pool))
        link = pool->spare_sleepers.first;
    return link ? container_of(link, struct worker, sleeper) : NULL;
}

/* Each is stored only if it has changed, because a store takes the line from every reader. */
void state_publish(struct pool *pool)
{
    assert_held(&pool->lock);
    const size_t wake_above =
        state_sleeper(pool) || wants_new_thread(pool) ? searchers(pool) : SIZE_MAX;
    if (wake_above != load_relaxed(pool->wake_above))
        atomic_store(&pool->wake_above, wake_above);

    const bool has_surplus =
        state_awake(pool) > load_relaxed(pool->workers) || pool->sleepers.first;
    if (has_surplus != load_relaxed(pool->has_surplus))
        store_relaxed(pool->has_surplus, has_surplus);

    const unsigned alerts = (pool->ready.first ? ALERT_READY : 0U) |
                            (pool->urgent.first ? ALERT_URGENT : 0U) |
                            (pool->is_paused ? ALERT_PAUSED : 0U) | pool->room_wanted;
    if (alerts != load_relaxed(pool->alerts))
        atomic_store(&pool->alerts, alerts);
}

static bool is_in_use(const struct worker *worker)
{
    return worker && (load_relaxed(worker->state) != WORKER_VACANT || worker->has_leftovers);
}

/* So that a crowd of spares costs nothing once it has gone. */
static void trim_span(struct pool *pool)
{
    size_t span = load_relaxed(pool->span);
    while (span > load_relaxed(pool->workers) + 1 && !is_in_use(worker_at(pool, span - 1)))
        span--;
    if (span != load_relaxed(pool->span))
        store_release(pool->span, span);
}

void state_move(struct worker *worker, enum worker_state to)
{
    struct pool *pool = worker->pool;
    const enum worker_state from = load_relaxed(worker->state);
    struct list *sleepers = is_spare(worker) ? &pool->spare_sleepers : &pool->sleepers;
    if (from == WORKER_ASLEEP)
        list_remove(sleepers, &worker->sleeper);
    if (to == WORKER_ASLEEP)
        list_prepend(sleepers, &worker->sleeper);
    if (from == WORKER_VACANT) {
        pool->filled += !is_spare(worker);
        if (worker->index >= load_relaxed(pool->span))
            store_release(pool->span, worker->index + 1);
    }
    pool->in_state[from]--;
    pool->in_state[to]++;
    store_relaxed(worker->state, to);
    if (to == WORKER_VACANT) {
        pool->filled -= !is_spare(worker);
        trim_span(pool);
    }
    state_publish(pool);
}

static struct worker *worker_new(struct pool *pool, size_t index)
{
    struct worker *worker = os_new_aligned(struct worker, sizeof *worker + pool->setup.local_size);
    if (!worker)
        return NULL;
    OS_ATOMIC(worker->state);
    OS_ATOMIC(worker->run);
    worker->data.local = (struct job_local *)(worker + 1);
    worker->pool = pool;
    worker->index = index;
    forks_init(&worker->forks);
    deque_init(&worker->deque);
    os_parker_init(&worker->parker);
    OS_PUBLISH(&pool->table[index]);
    store_release(pool->table[index], worker);
    if (index >= load_relaxed(pool->index_limit))
        store_release(pool->index_limit, index + 1);
    return worker;
}

/* The lowest, so that indexes stay small. */
struct worker *state_vacancy(struct pool *pool, size_t from)
{
    assert_held(&pool->lock);
    if (pool->filled == load_relaxed(pool->workers) && from < pool->filled)
        from = pool->filled;
    for (size_t index = from; index < pool->setup.opts.max_threads; index++) {
        struct worker *worker = worker_at(pool, index);
        if (!worker)
            return worker_new(pool, index);
        if (load_relaxed(worker->state) == WORKER_VACANT)
            return worker;
    }
    return NULL;
}

/* It counts as a searcher from now on, so the next task does not wake a second thread. */
void state_rouse(struct worker *worker, struct wakeups *wakeups)
{
    const bool is_new = load_relaxed(worker->state) == WORKER_VACANT;
    state_move(worker, is_new ? WORKER_STARTING : WORKER_SEARCHING);
    worker->is_woken_for_ready = load_relaxed(worker->pool->ready_count) > 0;
    worker->next_woken = wakeups->first;
    wakeups->first = worker;
}

void state_rouse_one(struct pool *pool, struct wakeups *wakeups)
{
    struct worker *worker = state_sleeper(pool);
    if (!worker && wants_new_thread(pool))
        worker = state_vacancy(pool, 0);
    if (worker)
        state_rouse(worker, wakeups);
}

void state_wake_producer(struct pool *pool)
{
    pool->room_wanted = 0;
    state_publish(pool);
    if (pool->producers.first)
        pthread_cond_signal(&container_of(pool->producers.first, struct producer, link)->wake);
}

/* A pause, a spare's stepping down and a guest's return can each leave tasks behind. Listing those
 * workers spares state_check_drained a look at all the others. */
void state_note_leftovers(struct worker *worker)
{
    struct pool *pool = worker->pool;
    const bool has_leftovers = own_tasks(worker) > 0;
    if (has_leftovers && !worker->has_leftovers)
        list_append(&pool->leftovers, &worker->leftover);
    if (!has_leftovers && worker->has_leftovers)
        list_remove(&pool->leftovers, &worker->leftover);
    worker->has_leftovers = has_leftovers;
}

/* With no worker busy and no guest inside, no task is on its way between two queues. */
void state_check_drained(struct pool *pool, struct wakeups *wakeups)
{
    assert_held(&pool->lock);
    if (state_busy(pool) > 0 || pool->pending > 0)
        return;
    list_each (it, &pool->leftovers)
        state_note_leftovers(container_of(it, struct worker, leftover));
    trim_span(pool);
    if (pool->visitors == 0 || pool->leftovers.first || load_relaxed(pool->ready_count) > 0 ||
        ring_length(&pool->ring) > 0)
        return;
    pool->drains++;
    pthread_cond_broadcast(&pool->quiet);
    if (pool->is_finishing)
        state_stop(pool, wakeups);
}

void state_stop(struct pool *pool, struct wakeups *wakeups)
{
    pool->is_stopping = true;
    list_each (it, &pool->sleepers)
        state_rouse(container_of(it, struct worker, sleeper), wakeups);
    list_each (it, &pool->spare_sleepers)
        state_rouse(container_of(it, struct worker, sleeper), wakeups);
}
