/* weir itself, with default options. */
#include "bench.h"

#include <stdatomic.h>
#include <stdlib.h>

static weir_pool *pool;

static void open_weir(const struct trial *trial)
{
    pool = open_pool(trial);
}

static void close_weir(void)
{
    require(weir_pool_destroy(pool) == 0);
}

static void produce(weir_task_fn *fn, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        require(weir_submit(pool, fn, (void *)i) == 0);
}

static void finish(void)
{
    require(weir_pool_drain(pool, WEIR_FOREVER) == 0);
}

static value_fn *gathered;

static int compute(weir_job *self, void *index)
{
    weir_job_set_value(self, (void *)gathered((size_t)index));
    return 0;
}

static long await_value(weir_job *job)
{
    require(weir_job_wait(job, WEIR_FOREVER) == 0);
    const long value = (long)weir_job_result(job)->value;
    weir_job_release(job);
    return value;
}

static void gather(value_fn *fn, size_t count, long *results)
{
    static weir_job **jobs;
    if (!jobs) {
        require((jobs = calloc(count, sizeof(weir_job *))));
        gathered = fn;
    }
    for (size_t i = 0; i < count; i++)
        require(weir_start(pool, compute, (void *)i, NULL, &jobs[i]) == 0);
    for (size_t i = 0; i < count; i++)
        results[i] = await_value(jobs[i]);
}

static int fibonacci_job(weir_job *self, void *n);

static long fibonacci_inside(long n)
{
    if (n < 2)
        return n;
    weir_job *job;
    require(weir_start(pool, fibonacci_job, (void *)(n - 1), NULL, &job) == 0);
    const long second = fibonacci_inside(n - 2);
    return await_value(job) + second;
}

static int fibonacci_job(weir_job *self, void *n)
{
    weir_job_set_value(self, (void *)fibonacci_inside((long)n));
    return 0;
}

static long fibonacci(long n)
{
    weir_job *job;
    require(weir_start(pool, fibonacci_job, (void *)n, NULL, &job) == 0);
    return await_value(job);
}

static void parallel_for(size_t n, weir_range_fn *fn, bool uneven)
{
    (void)uneven;
    require(weir_for(pool, n, fn, NULL) == 0);
}

static void fork_join(weir_task_fn *a, void *a_arg, weir_task_fn *b, void *b_arg)
{
    weir_fork_join(pool, a, a_arg, b, b_arg); /* the scenarios check the result */
}

#include "recursions.h"

static void recurse(enum recursion which, void *arg)
{
    recursions[which](arg);
}

static void reduce(struct reduction *r, uint64_t *sums)
{
    require(weir_reduce(pool, r->n, sums, r->count * sizeof *sums, r->fold, r->merge, &r->count,
                        NULL) == 0);
}

static void count_output(weir_job *job, void *bytes)
{
    atomic_fetch_add((atomic_size_t *)bytes, weir_job_result(job)->out_len);
}

static size_t capture(const struct trial *trial, char *const *argv)
{
    atomic_size_t bytes = 0;
    require(weir_pool_create(&pool, WEIR_POOL_OPTS(.processes = trial->workers)) == 0);
    for (size_t i = 0; i < trial->count; i++)
        require(weir_spawn(pool, WEIR_COMMAND(.argv = argv, .capture = true),
                           WEIR_JOB_OPTS(.done = count_output, .ctx = &bytes), NULL) == 0);
    close_weir();
    return bytes;
}

static const struct peer peer = {.name = "weir",
                                 .open = open_weir,
                                 .close = close_weir,
                                 .produce = produce,
                                 .finish = finish,
                                 .gather = gather,
                                 .fibonacci = fibonacci,
                                 .parallel_for = parallel_for,
                                 .capture = capture,
                                 .recurse = recurse,
                                 .reduce = reduce};
PEER(peer)
