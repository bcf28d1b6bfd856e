/* What a pool costs: to create and destroy, in memory, and while it is idle. */
#include "bench.h"

#include <stdatomic.h>

static atomic_size_t ran;

static void count(void *unused)
{
    (void)unused;
    atomic_fetch_add_explicit(&ran, 1, memory_order_relaxed);
}

static double life_cycle(const struct trial *trial, const struct peer *peer)
{
    const double start = seconds_now();
    for (size_t i = 0; i < trial->count; i++) {
        peer->open(trial);
        peer->produce(count, 0, 1);
        peer->close();
    }
    require(ran == trial->count);
    return (seconds_now() - start) / (double)trial->count * 1e6;
}

static double peak_memory(const struct trial *trial, const struct peer *peer)
{
    peer->open(trial);
    peer->produce(count, 0, trial->count);
    peer->close();
    require(ran == trial->count);
    return status_field("VmHWM") / 1024;
}

static double idle_cpu(const struct trial *trial, const struct peer *peer)
{
    const double window = settings.quick ? 0.02 : 0.25;
    peer->open(trial);
    peer->produce(count, 0, trial->count);
    peer->finish();
    sleep_seconds(0.01);
    const double before = cpu_seconds();
    sleep_seconds(window);
    return (cpu_seconds() - before) / window * 100;
}

static void plan(void)
{
    struct trial shape = {.unit = "µs",
                          .lower_is_better = true,
                          .workers = 2,
                          .count = scaled(1000),
                          .targets = {{1, "textbook"}}};
    trial_enter_peers(trial_add("pool/create-destroy", &shape), "weir textbook GLib", life_cycle);
    shape.targets[0].ratio = 0;
    shape.unit = "MiB";
    shape.count = scaled(10000000);
    shape.ceiling = 8;
    shape.rounds = 3;
    trial_enter_peers(trial_add("pool/peak-memory", &shape), "weir", peak_memory);
    shape.unit = "% of a CPU";
    shape.count = 100000;
    shape.ceiling = 0.1;
    trial_enter_peers(trial_add("pool/idle", &shape), "weir", idle_cpu);
}
SCENARIO(3, plan)
