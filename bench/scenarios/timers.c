/* Jobs that wait without a thread: how close to the ideal time, and what a parked job costs. */
#include "bench.h"

#include <stdlib.h>

static weir_ns tick;

static double percent_over(double start, int ideal_ticks)
{
    return ((seconds_now() - start) * 1e9 / (double)(tick * ideal_ticks) - 1) * 100;
}

static int count_down(weir_job *self, void *arg)
{
    int *left = arg;
    return (*left)-- > 0 ? weir_again(self, tick) : 0;
}

/* Nine jobs that wait one to nine ticks, on one worker. */
static double gather(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    int left[9];
    weir_pool *pool = open_pool(trial);
    const double start = seconds_now();
    for (int i = 0; i < 9; i++) {
        left[i] = i + 1;
        require(weir_start(pool, count_down, &left[i], NULL, NULL) == 0);
    }
    require(weir_pool_destroy(pool) == 0);
    return percent_over(start, 9);
}

static int poll_bill(weir_job *self, void *polls)
{
    return ++*(unsigned char *)polls < 3 ? weir_again(self, 5 * tick) : 0;
}

static int settle_bill(weir_job *self, void *polls)
{
    (void)self;
    return ++*(unsigned char *)polls < 4;
}

/* Each bill waits 10 ticks, is polled three times 5 ticks apart, and is then approved and paid. */
static double payout(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    weir_pool *pool = open_pool(trial);
    weir_group *api;
    marks_open(trial->count);
    require(weir_group_create(&api, pool, WEIR_GROUP_OPTS(.limit = 5)) == 0);
    const double start = seconds_now();
    for (unsigned char *bill = marks; bill < marks + trial->count; bill++) {
        weir_job *poll, *approve;
        require(
            weir_start(pool, poll_bill, bill,
                       WEIR_JOB_OPTS(.group = api, .delay_ns = 10 * tick, .timeout_ns = 99 * tick),
                       &poll) == 0);
        require(weir_start(pool, settle_bill, bill, WEIR_JOB_OPTS(.group = api, .after = poll),
                           &approve) == 0);
        require(weir_start(pool, settle_bill, bill, WEIR_JOB_OPTS(.group = api, .after = approve),
                           NULL) == 0);
        weir_job_release(poll);
        weir_job_release(approve);
    }
    require(weir_group_destroy(api) == 0);
    const double figure = percent_over(start, 20);
    for (size_t i = 0; i < trial->count; i++)
        require(marks[i] == 5);
    return figure;
}

enum { BYTES, TIME };

static double park(const struct trial *trial, size_t count)
{
    weir_pool *pool;
    weir_job **jobs = malloc(count * sizeof(weir_job *));
    require(jobs && weir_pool_create(&pool, WEIR_POOL_OPTS(.max_jobs = count)) == 0);
    for (size_t i = 0; i < count; i++)
        ((weir_job *volatile *)jobs)[i] = NULL; /* the handles are the caller's memory */
    const double before = status_field("VmRSS"), start = seconds_now();
    for (size_t i = 0; i < count; i++) {
        const weir_ns delay = WEIR_SEC(3600 + i * 2654435761U % 3600);
        require(weir_start(pool, count_down, NULL, WEIR_JOB_OPTS(.delay_ns = delay), &jobs[i]) ==
                0);
    }
    const double bytes = (status_field("VmRSS") - before) * 1024;
    for (size_t i = 0; i < count; i++) {
        weir_job_cancel(jobs[i]);
        weir_job_release(jobs[i]);
    }
    require(weir_pool_destroy(pool) == (int)count);
    free(jobs);
    return (trial->variant == BYTES ? bytes : (seconds_now() - start) * 1e9) / (double)count;
}

static double park_many(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    return park(trial, trial->count);
}

static double park_few(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    return park(trial, trial->count / 10);
}

static void plan(void)
{
    tick = settings.quick ? WEIR_MS(4) : WEIR_MS(50);
    struct trial shape = {.unit = "% over the ideal",
                          .lower_is_better = true,
                          .workers = 1,
                          .rounds = 3,
                          .ceiling = 5};
    trial_enter(trial_add("timers/gather", &shape), "weir", gather);
    shape.workers = 0;
    shape.count = 100;
    trial_enter(trial_add("timers/payout-100", &shape), "weir", payout);
    shape.count = scaled(10000);
    trial_enter(trial_add("timers/payout-10000", &shape), "weir", payout);

    shape.unit = "bytes each";
    shape.count = scaled(1000000);
    shape.ceiling = 320;
    trial_enter(trial_add("timers/million-parked/memory", &shape), "weir", park_many);
    shape.unit = "ns to start and cancel each";
    shape.variant = TIME;
    shape.ceiling = 0;
    shape.rounds = 0;
    shape.targets[0].ratio = 5.0 / 6; /* log n grows by that much */
    struct trial *trial = trial_add("timers/million-parked/time", &shape);
    trial_enter(trial, "weir", park_many);
    trial_enter(trial, "a tenth as many", park_few);
}
SCENARIO(7, plan)
