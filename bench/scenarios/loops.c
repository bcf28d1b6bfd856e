/* Parallel loops: tiny, long and even, and skewed. */
#include "bench.h"

#include <stdlib.h>
#include <string.h>

static unsigned *visits;
static size_t items;

static void even(size_t begin, size_t end, void *unused)
{
    (void)unused;
    for (size_t i = begin; i < end; i++)
        visits[i]++;
}

/* The first eighth of the items holds nearly all the work. */
static void skewed(size_t begin, size_t end, void *unused)
{
    (void)unused;
    for (size_t i = begin; i < end; i++) {
        burn(i < items / 8 ? 10000 : 50);
        visits[i]++;
    }
}

static double time_loop(const struct trial *trial, const struct peer *peer, bool uneven)
{
    weir_range_fn *body = uneven ? skewed : even;
    items = trial->count;
    require((visits = calloc(items, sizeof *visits)));
    peer->open(trial);
    peer->parallel_for(items, body, uneven); /* takes the page faults */
    const double start = seconds_now();
    for (long i = 0; i < trial->variant; i++)
        peer->parallel_for(items, body, uneven);
    const double elapsed = seconds_now() - start;
    for (size_t i = 0; i < items; i++)
        require(visits[i] == (unsigned)trial->variant + 1);
    return elapsed / (double)trial->variant * 1e6;
}

static double even_loop(const struct trial *trial, const struct peer *peer)
{
    return time_loop(trial, peer, false);
}

static double skewed_loop(const struct trial *trial, const struct peer *peer)
{
    return time_loop(trial, peer, true);
}

static void add(const char *name, size_t count, size_t repeats, double openmp, measure_fn *measure)
{
    const double others = openmp > 0 ? 1 : 0;
    const struct trial shape = {
        .unit = "µs",
        .lower_is_better = true,
        .workers = 2,
        .count = count,
        .variant = (long)scaled(repeats),
        .targets = {{others, "oneTBB"}, {others, "pthreadpool"}, {openmp, "OpenMP"}}};
    trial_enter_peers(trial_add(name, &shape), "weir oneTBB OpenMP pthreadpool", measure);
}

static void plan(void)
{
    add("for/1000-tiny", 1000, 50000, 1 / 1.5, even_loop);
    add("for/100000-even", 100000, 3000, 0, even_loop);
    add("for/10-million-even", 10000000, 40, 0.95, even_loop);
    add("for/skewed", 10000, 20, 0.95, skewed_loop);
}
SCENARIO(5, plan)
