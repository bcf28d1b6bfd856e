/* One child with a great deal of output, and a great many children with none. */
#include "bench.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static void count_bytes(weir_job *job, const weir_output *output, void *total)
{
    (void)job;
    *(size_t *)total += output->len;
}

static const char *producer(const struct trial *trial)
{
    static char script[96];
    snprintf(script, sizeof script, "exec dd if=/dev/zero bs=64K count=%zu status=none",
             trial->count >> 16);
    return script;
}

static double stream_to_callback(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    size_t total = 0;
    weir_pool *pool = open_pool(trial);
    const double start = seconds_now();
    require(weir_spawn(pool,
                       WEIR_COMMAND(.argv = WEIR_ARGV("sh", "-c", producer(trial)),
                                    .on_output = count_bytes),
                       WEIR_JOB_OPTS(.ctx = &total), NULL) == 0);
    require(weir_pool_destroy(pool) == 0 && total == trial->count);
    return (double)total / (seconds_now() - start) / 1e9;
}

static double stream_memory(const struct trial *trial, const struct peer *unused)
{
    stream_to_callback(trial, unused);
    return status_field("VmHWM") / 1024;
}

static double read_loop(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    static char data[65536];
    size_t total = 0;
    const double start = seconds_now();
    FILE *child = popen(producer(trial), "r"); /* NOLINT(cert-env33-c): our own script */
    require(child);
    for (ssize_t len; (len = read(fileno(child), data, sizeof data)) > 0;)
        total += (size_t)len;
    require(pclose(child) == 0 && total == trial->count);
    return (double)total / (seconds_now() - start) / 1e9;
}

enum { START_COST, THREADS, IDLE_CPU };

/* Each child sleeps in a read, until we close the pipe. */
static double sleepers(const struct trial *trial, size_t count)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    int alarm[2];
    weir_pool *pool;
    require(setrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur > 3 * count + 32);
    require(pipe(alarm) == 0 && weir_pool_create(&pool, WEIR_POOL_OPTS(.processes = count)) == 0);

    const double start = seconds_now();
    for (size_t i = 0; i < count; i++)
        require(weir_spawn(pool, WEIR_COMMAND(.argv = WEIR_ARGV("/bin/cat"), .stdin_fd = alarm[0]),
                           NULL, NULL) == 0);
    weir_stats stats = WEIR_STATS_INIT;
    while (weir_pool_stats(pool, &stats) == 0 && stats.processes + stats.failed < count)
        sleep_seconds(1e-3);
    double figure = status_field("Threads");
    if (trial->variant == IDLE_CPU) {
        sleep_seconds(0.02);
        const double before = cpu_seconds();
        sleep_seconds(0.1);
        figure = (cpu_seconds() - before) / 0.1 * 100;
    }
    close(alarm[1]);
    require(weir_pool_destroy(pool) == 0);
    return trial->variant == START_COST ? (seconds_now() - start) / (double)count * 1e6 : figure;
}

static double many_sleepers(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    return sleepers(trial, trial->count);
}

static double few_sleepers(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    return sleepers(trial, trial->count / 10);
}

static void add_sleepers(const char *name, struct trial shape)
{
    shape.lower_is_better = true;
    shape.count = scaled(2000);
    struct trial *trial = trial_add(name, &shape);
    trial_enter(trial, "weir", many_sleepers);
    if (shape.variant != IDLE_CPU)
        trial_enter(trial, "a tenth as many", few_sleepers);
}

static void plan(void)
{
    struct trial shape = {.unit = "GB/s", .count = scaled(1 << 14) << 16, .targets = {{0.9}}};
    struct trial *trial = trial_add("spawn/stream/speed", &shape);
    trial_enter(trial, "weir", stream_to_callback);
    trial_enter(trial, "read loop", read_loop);
    shape = (struct trial){
        .unit = "MiB", .lower_is_better = true, .count = shape.count, .rounds = 1, .ceiling = 8};
    trial_enter(trial_add("spawn/stream/memory", &shape), "weir", stream_memory);

    add_sleepers("spawn/2000-asleep/cost",
                 (struct trial){.unit = "µs each", .variant = START_COST, .targets = {{0.9}}});
    add_sleepers(
        "spawn/2000-asleep/threads",
        (struct trial){.unit = "threads", .variant = THREADS, .rounds = 1, .targets = {{1}}});
    add_sleepers(
        "spawn/2000-asleep/cpu",
        (struct trial){.unit = "% of a CPU", .variant = IDLE_CPU, .rounds = 1, .ceiling = 0.1});
}
SCENARIO(9, plan)
