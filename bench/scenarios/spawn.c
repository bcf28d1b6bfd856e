/* No-op processes, with every safe default on, beside the ways that people run them today. */
#include "bench.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static char *const no_op[] = {"/bin/true", NULL};

static double rate(size_t count, double start)
{
    return (double)count / (seconds_now() - start);
}

static double with_weir(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    weir_pool *pool;
    const double start = seconds_now();
    require(weir_pool_create(&pool, WEIR_POOL_OPTS(.processes = trial->workers)) == 0);
    for (size_t i = 0; i < trial->count; i++)
        require(weir_spawn(pool, WEIR_COMMAND(.argv = no_op), NULL, NULL) == 0);
    weir_stats stats = WEIR_STATS_INIT;
    require(weir_pool_drain(pool, WEIR_FOREVER) == 0 && weir_pool_stats(pool, &stats) == 0);
    require(stats.succeeded == trial->count && weir_pool_destroy(pool) == 0);
    return rate(trial->count, start);
}

static void spawn_and_wait(const struct trial *trial, size_t thread)
{
    for (size_t i = thread; i < trial->count; i += trial->workers) {
        pid_t pid;
        int status;
        require(posix_spawn(&pid, no_op[0], NULL, NULL, no_op, environ) == 0);
        require(waitpid(pid, &status, 0) == pid && status == 0);
    }
}

static double with_bare_threads(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    const double start = seconds_now();
    run_threads(trial->workers, spawn_and_wait, trial);
    return rate(trial->count, start);
}

static double with_xargs(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    time_shell("seq %zu > list", trial->count);
    return (double)trial->count / time_shell("xargs -P%zu -n1 /bin/true < list", trial->workers);
}

static double with_big_fork_loop(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    const size_t heap = (size_t)1 << (settings.quick ? 27 : 30), count = trial->count / 100 + 2;
    char *memory = malloc(heap);
    require(memory);
    explicit_bzero(memory, heap);
    const double start = seconds_now();
    int status;
    for (size_t i = 0; i < count; i++) {
        if (i >= trial->workers)
            require(wait(&status) > 0 && status == 0);
        const pid_t pid = fork();
        require(pid >= 0);
        if (pid == 0)
            _exit(execv(no_op[0], no_op));
    }
    while (wait(&status) > 0)
        require(status == 0);
    const double figure = rate(count, start);
    free(memory);
    return figure;
}

static double with_capture(const struct trial *trial, const struct peer *peer)
{
    const double start = seconds_now();
    require(peer->capture(trial, WEIR_ARGV("/bin/echo", "hi")) == 3 * trial->count);
    return rate(trial->count, start);
}

static void plan(void)
{
    for (size_t at_once = 2; at_once <= 8; at_once *= 4) {
        const struct trial shape = {.unit = "processes/s",
                                    .workers = at_once,
                                    .count = scaled(2000),
                                    .targets = {{at_once == 2 ? 0.92 : 0.95, "posix_spawn"},
                                                {1.25, "xargs"},
                                                {25, "fork, big heap"}}};
        struct trial *trial = trial_add("spawn/no-op/%w", &shape);
        trial_enter(trial, "weir", with_weir);
        trial_enter(trial, "posix_spawn", with_bare_threads);
        trial_enter(trial, "xargs", with_xargs);
        trial_enter(trial, "fork, big heap", with_big_fork_loop);
    }
    for (size_t at_once = 2; at_once <= 8; at_once *= 4) {
        const struct trial shape = {.unit = "processes/s",
                                    .workers = at_once,
                                    .count = scaled(2000),
                                    .targets = {{1, "GLib-open-fds"}, {1.25, "GLib"}}};
        trial_enter_peers(trial_add("spawn/capture/%w", &shape), "weir GLib GLib-open-fds libuv",
                          with_capture);
    }
}
SCENARIO(8, plan)
