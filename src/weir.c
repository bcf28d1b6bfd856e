/* The public pool: checks arguments, puts the parts together, and shuts them down in order. */
#include "base/opts.h"
#include "os/thread.h"
#include "process/process.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>

enum {
    DEFAULT_CAPACITY = 8192,
    DEFAULT_MAX_JOBS = 65536,
    DEFAULT_MAX_THREADS = 256,
    DEFAULT_STACK = 8 << 20,
    SMALLEST_STACK = 128 << 10 /* a smaller stack_size is raised to this */
};

struct weir_pool {
    struct pool *pool;
    unsigned fork_generation;
    struct sched *sched;
    struct processes *processes;
};

static inline int check(const weir_pool *pool, bool arguments_are_valid)
{
    if (unlikely(!pool || !arguments_are_valid))
        return -EINVAL;
    return unlikely(pool->fork_generation != os_fork_generation) ? -ECHILD : 0;
}

static int read_pool_opts(weir_pool_opts *opts, const weir_pool_opts *user_opts, size_t affinity)
{
    const int rc = opts_read(opts, user_opts);
    if (rc < 0)
        return rc;
    if (opts->reserved)
        return -E2BIG;
    if (opts->workers > WEIR_MAX_WORKERS || opts->capacity > WEIR_MAX_CAPACITY ||
        opts->idle_ns < 0 || opts->max_threads > WEIR_MAX_THREADS ||
        (opts->max_threads && opts->max_threads < opts->workers))
        return -EINVAL;
    if (!opts->workers) {
        const size_t cpus = os_cpu_count("", affinity);
        const size_t most = opts->max_threads && opts->max_threads < WEIR_MAX_WORKERS
                                ? opts->max_threads
                                : WEIR_MAX_WORKERS;
        opts->workers = cpus < most ? cpus : most;
    }
    if (!opts->max_threads)
        opts->max_threads =
            2 * opts->workers > DEFAULT_MAX_THREADS ? 2 * opts->workers : DEFAULT_MAX_THREADS;
    if (!opts->capacity)
        opts->capacity = DEFAULT_CAPACITY;
    if (!opts->max_jobs)
        opts->max_jobs = DEFAULT_MAX_JOBS;
    if (opts->stack_size < SMALLEST_STACK)
        opts->stack_size = opts->stack_size ? SMALLEST_STACK : DEFAULT_STACK;
    if (!opts->idle_ns)
        opts->idle_ns = WEIR_FOREVER;
    if (!opts->name)
        opts->name = "weir";
    return 0;
}

static int drain(weir_pool *pool, weir_ns timeout)
{
    pool_visit(pool->pool);
    int rc = pool_drain(pool->pool, clock_deadline(timeout));
    if (rc == 0) {
        weir_stats stats = WEIR_STATS_INIT;
        sched_stats(pool->sched, &stats);
        const uint64_t unsuccessful = stats.failed + stats.timed_out + stats.cancelled;
        rc = unsuccessful < INT_MAX ? (int)unsuccessful : INT_MAX;
    }
    pool_leave(pool->pool);
    return rc;
}

/* Workers go first, because their stop hooks may still call into the other parts. */
static int shut_down(weir_pool *pool)
{
    sched_close(pool->sched);
    pool_finish(pool->pool);
    const int rc = drain(pool, WEIR_FOREVER);
    pool_join(pool->pool);
    if (pool->processes)
        processes_destroy(pool->processes);
    sched_destroy(pool->sched);
    free(pool);
    return rc;
}

int weir_pool_create(weir_pool **out, const weir_pool_opts *user_opts)
{
    weir_pool_opts opts;
    struct os_affinity affinity;
    if (!out)
        return -EINVAL;
    *out = NULL;
    os_affinity_get(&affinity);
    int rc = read_pool_opts(&opts, user_opts, affinity.count);
    if (rc < 0)
        return rc;
    weir_pool *pool = calloc(1, sizeof *pool);
    rc = pool ? sched_create(&pool->sched, &opts, &affinity) : -ENOMEM;
    if (rc < 0) {
        free(pool);
        return rc;
    }
    pool->pool = sched_pool(pool->sched);
    pool->fork_generation = os_fork_generation;
    rc = processes_create(&pool->processes, pool->sched);
    *out = pool; /* before the workers start, for their hooks */
    if (rc == 0)
        rc = pool_start(pool->pool);
    if (rc < 0) {
        shut_down(pool);
        *out = NULL;
    }
    return rc;
}

int weir_pool_drain(weir_pool *pool, weir_ns timeout)
{
    const int rc = check(pool, timeout >= 0);
    return rc < 0 ? rc : pool_worker(pool->pool) ? -EDEADLK : drain(pool, timeout);
}

int weir_pool_destroy(weir_pool *pool)
{
    const int rc = check(pool, true);
    return rc < 0 ? rc : pool_worker(pool->pool) ? -EDEADLK : shut_down(pool);
}

int weir_pool_close(weir_pool *pool)
{
    const int rc = check(pool, true);
    if (rc == 0)
        sched_close(pool->sched);
    return rc;
}

int weir_pool_cancel(weir_pool *pool)
{
    const int rc = check(pool, true);
    if (rc == 0)
        sched_cancel(pool->sched);
    return rc;
}

int weir_pool_interrupt(weir_pool *pool, int sig)
{
    const int rc = check(pool, sig >= 0 && sig < NSIG);
    if (rc == 0) {
        const int saved = errno; /* it belongs to the code that the handler interrupted */
        processes_note_interrupt(pool->processes, sig);
        sched_interrupt(pool->sched);
        processes_wake(pool->processes);
        errno = saved;
    }
    return rc;
}

int weir_pool_signal(weir_pool *pool, int sig)
{
    const int rc = check(pool, sig > 0 && sig < NSIG);
    if (rc == 0)
        processes_signal(pool->processes, sig);
    return rc;
}

int weir_pool_pause(weir_pool *pool)
{
    const int rc = check(pool, true);
    return rc < 0 ? rc : sched_set_paused(pool->sched, true);
}

int weir_pool_resume(weir_pool *pool)
{
    const int rc = check(pool, true);
    return rc < 0 ? rc : sched_set_paused(pool->sched, false);
}

int weir_pool_resize(weir_pool *pool, size_t workers)
{
    const int rc = check(pool, workers > 0 && workers <= WEIR_MAX_WORKERS);
    if (rc < 0)
        return rc;
    return workers > pool_setup(pool->pool)->opts.max_threads ? -EINVAL
                                                              : pool_resize(pool->pool, workers);
}

int weir_pool_stats(weir_pool *pool, weir_stats *out)
{
    const int rc = check(pool, out && out->size >= sizeof out->size && out->size <= OPTS_MAX_SIZE);
    if (rc < 0)
        return rc;
    weir_stats stats = {.size = out->size, .processes = processes_count(pool->processes)};
    pool_stats(pool->pool, &stats);
    sched_stats(pool->sched, &stats);
    opts_write(out, &stats);
    return 0;
}

int weir_worker_index(const weir_pool *pool)
{
    const int rc = check(pool, true);
    const struct worker *worker = rc < 0 ? NULL : pool_worker(pool->pool);
    return worker ? (int)worker_index(worker) : rc < 0 ? rc : -ESRCH;
}

int weir_submit(weir_pool *pool, weir_task_fn *fn, void *arg)
{
    const int rc = check(pool, fn);
    return rc < 0 ? rc : pool_submit(pool->pool, (struct task){fn, arg}, WEIR_FOREVER);
}

int weir_submit_timed(weir_pool *pool, weir_task_fn *fn, void *arg, weir_ns timeout)
{
    const int rc = check(pool, fn && timeout >= 0);
    return rc < 0 ? rc : pool_submit(pool->pool, (struct task){fn, arg}, timeout);
}

ptrdiff_t weir_submit_batch(weir_pool *pool, weir_task_fn *fn, void *const args[], size_t n)
{
    const int rc = check(pool, fn && (args || n == 0) && n <= PTRDIFF_MAX);
    return rc < 0 ? rc : pool_submit_batch(pool->pool, fn, args, n);
}

int weir_for(weir_pool *pool, size_t n, weir_range_fn *fn, void *arg)
{
    const int rc = check(pool, fn);
    return rc < 0 ? rc : pool_for(pool->pool, n, 1, fn, arg);
}

int weir_for_with(weir_pool *pool, size_t n, weir_range_fn *fn, void *arg,
                  const weir_loop_opts *user_opts)
{
    weir_loop_opts opts;
    int rc = check(pool, fn);
    if (rc < 0 || (rc = opts_read(&opts, user_opts)) < 0)
        return rc;
    return pool_for(pool->pool, n, opts.grain ? opts.grain : 1, fn, arg);
}

int weir_reduce(weir_pool *pool, size_t n, void *result, size_t result_size, weir_fold_fn *fold,
                weir_merge_fn *merge, void *arg, const weir_loop_opts *user_opts)
{
    weir_loop_opts opts;
    int rc = check(pool, result && result_size > 0 && result_size <= PTRDIFF_MAX && fold && merge);
    if (rc < 0 || (rc = opts_read(&opts, user_opts)) < 0)
        return rc;
    return pool_reduce(pool->pool, n, opts.grain, result,
                       (struct reducer){fold, merge, arg, result_size});
}

int weir_fork_join(weir_pool *pool, weir_task_fn *a, void *a_arg, weir_task_fn *b, void *b_arg)
{
    const int rc = check(pool, a && b);
    return rc < 0 ? rc : pool_fork_join(pool->pool, a, a_arg, b, b_arg);
}

int weir_start(weir_pool *pool, weir_job_fn *fn, void *arg, const weir_job_opts *opts,
               weir_job **job)
{
    if (job)
        *job = NULL;
    const int rc = check(pool, fn);
    return rc < 0 ? rc : job_accept_function(pool->sched, fn, arg, opts, job);
}

int weir_spawn(weir_pool *pool, const weir_command *cmd, const weir_job_opts *opts, weir_job **job)
{
    if (job)
        *job = NULL;
    const int rc = check(pool, cmd);
    return rc < 0 ? rc : processes_spawn(pool->processes, cmd, opts, job);
}

int weir_group_create(weir_group **group, weir_pool *pool, const weir_group_opts *opts)
{
    if (group)
        *group = NULL;
    const int rc = check(pool, group);
    return rc < 0 ? rc : group_create(group, pool->sched, opts);
}
