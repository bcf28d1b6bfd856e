/* OpenMP tasks and loops. The team has a thread for each worker and each producer. */
#include "bench.h"

#include <string.h>

static int team;

static void open_openmp(const struct trial *trial)
{
    team = (int)(trial->workers + trial->producers);
#pragma omp parallel num_threads(team)
    __asm__ volatile(""); /* starts the threads */
}

static void produce_all(const struct trial *trial, weir_task_fn *fn)
{
    const size_t producers = trial->producers, each = trial->count / producers;
#pragma omp parallel for num_threads(team) schedule(static, 1)
    for (size_t producer = 0; producer < producers; producer++) {
        for (size_t i = producer * each; i < (producer + 1) * each; i++) {
#pragma omp task firstprivate(i)
            fn((void *)i);
        }
    }
}

/* In blocks, so that the body is called as seldom as a loop written in place would need. */
static void parallel_for(size_t n, weir_range_fn *fn, bool uneven)
{
    if (uneven) {
        const size_t block = n / (256 * (size_t)team) + 1;
#pragma omp parallel for num_threads(team) schedule(dynamic)
        for (size_t begin = 0; begin < n; begin += block)
            fn(begin, begin + block < n ? begin + block : n, NULL);
    } else {
        const size_t block = (n - 1) / (size_t)team + 1;
#pragma omp parallel for num_threads(team) schedule(static)
        for (size_t begin = 0; begin < n; begin += block)
            fn(begin, begin + block < n ? begin + block : n, NULL);
    }
}

static void fork_join(weir_task_fn *a, void *a_arg, weir_task_fn *b, void *b_arg)
{
#pragma omp task
    b(b_arg);
    a(a_arg);
#pragma omp taskwait
}

#include "recursions.h"

static void recurse(enum recursion which, void *arg)
{
#pragma omp parallel num_threads(team)
#pragma omp single
    recursions[which](arg);
}

/* What a reduction clause turns into: private sums for each thread, merged at the end. */
static void reduce(struct reduction *r, uint64_t *sums)
{
    const size_t n = r->n, block = (n - 1) / ((size_t)team * (r->uneven ? 256 : 1)) + 1;
#pragma omp parallel num_threads(team)
    {
        uint64_t own[MOST_SUMS];
        memset(own, 0, r->count * sizeof *own);
        if (r->uneven) { /* NOLINT(bugprone-branch-clone): the schedules differ */
#pragma omp for schedule(dynamic) nowait
            for (size_t begin = 0; begin < n; begin += block)
                r->fold(begin, begin + block < n ? begin + block : n, own, NULL);
        } else {
#pragma omp for schedule(static) nowait
            for (size_t begin = 0; begin < n; begin += block)
                r->fold(begin, begin + block < n ? begin + block : n, own, NULL);
        }
#pragma omp critical
        r->merge(sums, own, &r->count);
    }
}

static const struct peer peer = {.name = "OpenMP",
                                 .open = open_openmp,
                                 .produce_all = produce_all,
                                 .parallel_for = parallel_for,
                                 .recurse = recurse,
                                 .reduce = reduce};
PEER(peer)
