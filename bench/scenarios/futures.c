/* Jobs with results: one at a time, a thousand at a time, and recursively. */
#include "bench.h"

#include <stdlib.h>

static long square(size_t index)
{
    return (long)(index * index) + 1;
}

/* Microseconds for each batch of trial->count, on the given clock. */
static double time_batches(const struct trial *trial, const struct peer *peer, double (*now)(void))
{
    long *results = calloc(trial->count, sizeof *results);
    require(results);
    peer->open(trial);
    const double start = now();
    for (long batch = 0; batch < trial->variant; batch++) {
        peer->gather(square, trial->count, results);
        for (size_t i = 0; i < trial->count; i++) {
            require(results[i] == square(i));
            results[i] = 0;
        }
    }
    const double elapsed = now() - start;
    free(results);
    return elapsed / (double)trial->variant * 1e6;
}

static double wall_time(const struct trial *trial, const struct peer *peer)
{
    return time_batches(trial, peer, seconds_now);
}

static double cpu_time(const struct trial *trial, const struct peer *peer)
{
    return time_batches(trial, peer, cpu_seconds);
}

static double fork_join(const struct trial *trial, const struct peer *peer)
{
    long expected = 0, next = 1;
    for (long i = 0; i < trial->variant; i++) {
        next += expected;
        expected = next - expected;
    }
    peer->open(trial);
    const double start = seconds_now();
    require(peer->fibonacci(trial->variant) == expected);
    return (double)(next - 1) / (seconds_now() - start) / 1e6; /* fib(n + 1) - 1 tasks */
}

static void plan(void)
{
    struct trial shape = {.unit = "µs",
                          .lower_is_better = true,
                          .workers = 2,
                          .count = 1,
                          .variant = (long)scaled(10000)};
    trial_enter_peers(trial_add("jobs/one/cpu", &shape), "weir textbook", cpu_time);
    shape.targets[0].ratio = 10;
    trial_enter_peers(trial_add("jobs/one/wall", &shape), "weir textbook", wall_time);
    shape.count = 1000;
    shape.variant = (long)scaled(300);
    shape.targets[0].ratio = 3;
    trial_enter_peers(trial_add("jobs/gather-1000", &shape), "weir textbook GLib libuv", wall_time);
    shape = (struct trial){.unit = "million tasks/s",
                           .workers = 2,
                           .variant = settings.quick ? 25 : 32,
                           .targets = {{1}}};
    trial_enter_peers(trial_add("jobs/fork-join", &shape), "weir oneTBB", fork_join);
}
SCENARIO(4, plan)
