/* Parallel loops and reductions: tiny to long, even and skewed, and with a set-up for each range.
 */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum shape { EVEN, SKEWED, SETUP_10US, SETUP_100US };

static unsigned *visits;
static size_t items;
static enum shape shape;

/* Skewed, the first eighth of the items holds nearly all the work. */
static void do_extra_work(size_t begin, size_t end)
{
    for (size_t i = begin; shape == SKEWED && i < end; i++)
        burn(i < items / 8 ? 10000 : 50);
    if (shape >= SETUP_10US)
        burn(shape == SETUP_10US ? 10000 : 100000);
}

static void visit(size_t begin, size_t end, void *unused)
{
    (void)unused;
    do_extra_work(begin, end);
    for (size_t i = begin; i < end; i++)
        visits[i]++;
}

static void add_up(size_t begin, size_t end, void *sum, void *unused)
{
    (void)unused;
    do_extra_work(begin, end);
    uint64_t total = 0;
    for (size_t i = begin; i < end; i++)
        total += visits[i];
    *(uint64_t *)sum += total;
}

static void count_bytes(size_t begin, size_t end, void *bins, void *unused)
{
    (void)unused;
    for (size_t i = begin; i < end; i++)
        ((uint64_t *)bins)[visits[i] % MOST_SUMS]++;
}

static void merge(void *left, const void *right, void *count)
{
    for (size_t i = 0; i < *(const size_t *)count; i++)
        ((uint64_t *)left)[i] += ((const uint64_t *)right)[i];
}

/* Repeats the call for about as long as the trial says, and returns microseconds for each. */
static double time_calls(const struct trial *trial, const struct peer *peer,
                         void (*call)(const struct peer *), unsigned *calls)
{
    shape = (enum shape)trial->variant;
    peer->open(trial);
    call(peer); /* takes the page faults */
    const double start = seconds_now(), span = settings.quick ? 0.002 : 0.05;
    double elapsed;
    *calls = 0;
    do {
        for (const unsigned end = *calls + *calls / 4 + 1; *calls < end; ++*calls)
            call(peer);
    } while ((elapsed = seconds_now() - start) < span);
    return elapsed / *calls * 1e6;
}

static void loop_once(const struct peer *peer)
{
    peer->parallel_for(items, visit, shape == SKEWED);
}

static double time_loop(const struct trial *trial, const struct peer *peer)
{
    unsigned calls;
    require((visits = calloc(items = trial->count, sizeof *visits)));
    const double figure = time_calls(trial, peer, loop_once, &calls);
    for (size_t i = 0; i < items; i++)
        require(visits[i] == calls + 1);
    return figure;
}

static struct reduction reduction;
static uint64_t expected[MOST_SUMS];

static void reduce_once(const struct peer *peer)
{
    uint64_t sums[MOST_SUMS];
    memset(sums, 0, reduction.count * sizeof *sums);
    peer->reduce(&reduction, sums);
    require(memcmp(sums, expected, reduction.count * sizeof *sums) == 0);
}

static double time_fold(const struct trial *trial, const struct peer *peer, weir_fold_fn *fold,
                        size_t count)
{
    require((visits = calloc(items = trial->count, sizeof *visits)));
    for (size_t i = 0; i < items; i++)
        visits[i] = (unsigned)(i * 2654435761U >> 12);
    fold(0, items, expected, NULL);
    reduction = (struct reduction){items, count, fold, merge, trial->variant == SKEWED};
    return time_calls(trial, peer, reduce_once, &(unsigned){0});
}

static double time_sum(const struct trial *trial, const struct peer *peer)
{
    return time_fold(trial, peer, add_up, 1);
}

static double time_histogram(const struct trial *trial, const struct peer *peer)
{
    return time_fold(trial, peer, count_bytes, MOST_SUMS);
}

static void add(const char *kind, const char *name, size_t count, enum shape variant,
                measure_fn *measure)
{
    char title[64];
    snprintf(title, sizeof title, "%s/%s", kind, name);
    const struct trial trial = {.unit = "µs",
                                .lower_is_better = true,
                                .workers = 2,
                                .count = count > 100000 ? scaled(count) : count,
                                .variant = variant,
                                .rounds = 5,
                                .targets = {{0.97}}};
    trial_enter_peers(trial_add(title, &trial), "weir oneTBB OpenMP pthreadpool", measure);
}

static void plan(void)
{
    for (int reduces = 0; reduces < 2; reduces++) {
        const char *kind = reduces ? "reduce" : "for";
        measure_fn *measure = reduces ? time_sum : time_loop;
        add(kind, "1000-tiny", 1000, EVEN, measure);
        add(kind, "100000-even", 100000, EVEN, measure);
        add(kind, "10-million-even", 10000000, EVEN, measure);
        add(kind, "skewed", settings.quick ? 1000 : 10000, SKEWED, measure);
        add(kind, "100000-setup-10us", 100000, SETUP_10US, measure);
        add(kind, "10-million-setup-100us", 10000000, SETUP_100US, measure);
    }
    add("real", "histogram", 10000000, EVEN, time_histogram);
}
SCENARIO(5, plan)
