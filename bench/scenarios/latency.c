/* A pool that has gone to sleep: how soon a task starts, and how soon a burst is over. */
#include "bench.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { BURST = 200 };

static sem_t finished;
static atomic_size_t remaining;
static double last_start;

static void task(void *index)
{
    marks[(size_t)index]++;
    if (atomic_fetch_sub(&remaining, 1) == 1) {
        last_start = seconds_now();
        sem_post(&finished);
    }
}

static double percentile(const struct trial *trial, const struct peer *peer, size_t burst)
{
    const size_t samples = trial->count / burst;
    double *times = calloc(samples, sizeof *times);
    require(times && sem_init(&finished, 0, 0) == 0);
    marks_open(trial->count);
    peer->open(trial);
    for (size_t i = 0; i < samples; i++) {
        sleep_seconds(500e-6); /* ten times as long as any of them spins */
        remaining = burst;
        const double start = seconds_now();
        peer->produce(task, i * burst, burst);
        sem_wait(&finished);
        times[i] = (last_start - start) * 1e6;
    }
    marks_check(samples * burst);
    sort_figures(times, samples);
    const double figure = times[samples * (size_t)trial->variant / 100];
    free(times);
    return figure;
}

static double single(const struct trial *trial, const struct peer *peer)
{
    return percentile(trial, peer, 1);
}

static double bursts(const struct trial *trial, const struct peer *peer)
{
    return percentile(trial, peer, BURST);
}

static void plan(void)
{
    struct trial shape = {.unit = "µs",
                          .lower_is_better = true,
                          .workers = 2,
                          .count = scaled(1000),
                          .variant = 50,
                          .targets = {{1}}};
    trial_enter_peers(trial_add("latency/median", &shape), "weir GLib libuv", single);
    shape.variant = 99;
    trial_enter_peers(trial_add("latency/p99", &shape), "weir GLib libuv", single);
    shape.variant = 50;
    shape.count = scaled(300) * BURST;
    shape.targets[0].against = "textbook";
    trial_enter_peers(trial_add("latency/burst-of-200", &shape), "weir textbook GLib libuv",
                      bursts);
}
SCENARIO(2, plan)
