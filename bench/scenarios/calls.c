/* Every other public call, a few at a time and ten times as many, so that growth shows. */
#include "bench.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static weir_pool *pool;
static size_t count;

static void mark(void *index)
{
    marks[(size_t)index]++;
}

static int mark_job(weir_job *self, void *index)
{
    (void)self;
    mark(index);
    return 0;
}

static int mark_on_second_call(weir_job *self, void *index)
{
    return (marks[(size_t)index] ^= 2) & 2 ? weir_again(self, 0) : mark_job(self, index);
}

static int mark_on_second_attempt(weir_job *self, void *index)
{
    return (marks[(size_t)index] ^= 2) & 2 ? 1 : mark_job(self, index);
}

static void ignore(weir_job *job, void *unused)
{
    (void)job, (void)unused;
}

static void submit_all(void *unused)
{
    (void)unused;
    for (size_t i = 0; i < count; i++)
        require(weir_submit_timed(pool, mark, (void *)i, WEIR_SEC(60)) == 0);
}

static void timed(void)
{
    submit_all(NULL);
}

static void inside(void)
{
    require(weir_submit(pool, submit_all, NULL) == 0);
}

static void batch(void)
{
    void *args[100];
    for (size_t i = 0; i < count; i++) {
        args[i % 100] = (void *)i;
        require(i % 100 < 99 || weir_submit_batch(pool, mark, args, 100) == 100);
    }
}

static void start_all(weir_job_fn *fn, const weir_job_opts *opts)
{
    for (size_t i = 0; i < count; i++)
        require(weir_start(pool, fn, (void *)i, opts, NULL) == 0);
}

static void in_group(const weir_group_opts *opts, weir_done_fn *done)
{
    weir_group *group;
    require(weir_group_create(&group, pool, opts) == 0);
    start_all(mark_job, WEIR_JOB_OPTS(.group = group, .done = done));
    for (weir_job *job; opts->collect && weir_group_next(group, WEIR_FOREVER, &job) == 0;)
        weir_job_release(job);
    require(weir_group_destroy(group) == 0);
}

static void chain(void)
{
    weir_job *last = NULL, *next;
    for (size_t i = 0; i < count; i++, last = next) {
        require(weir_start(pool, mark_job, (void *)i, WEIR_JOB_OPTS(.after = last), &next) == 0);
        weir_job_release(last);
    }
    weir_job_release(last);
}

static void control(const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(name, "stats") == 0)
            require(weir_pool_stats(pool, &(weir_stats)WEIR_STATS_INIT) == 0);
        else if (strcmp(name, "pause, resume") == 0)
            require(weir_pool_pause(pool) == 0 && weir_pool_resume(pool) == 0);
        else
            require(weir_pool_resize(pool, 1 + i % 2) == 0);
        mark((void *)i);
    }
}

static void perform(const char *name)
{
#define IS(text) (strcmp(name, text) == 0)
    if (IS("timed submit") || IS("inside submit") || IS("batch submit") || IS("after"))
        (IS("after") ? chain : *name == 't' ? timed : *name == 'i' ? inside : batch)();
    else if (IS("start") || IS("done") || IS("urgent") || IS("timeout") || IS("delay"))
        start_all(mark_job,
                  WEIR_JOB_OPTS(.done = IS("done") ? ignore : NULL, .urgent = IS("urgent"),
                                .timeout_ns = IS("timeout") ? WEIR_SEC(60) : 0,
                                .delay_ns = IS("delay")));
    else if (IS("again") || IS("retry"))
        start_all(IS("again") ? mark_on_second_call : mark_on_second_attempt,
                  WEIR_JOB_OPTS(.attempts = 2));
    else if (IS("group") || IS("limit 1") || IS("collect") || IS("ordered"))
        in_group(WEIR_GROUP_OPTS(.limit = IS("limit 1"), .collect = IS("collect"),
                                 .ordered = IS("ordered")),
                 IS("ordered") ? ignore : NULL);
    else
        control(name);
}

static double time_calls(const struct trial *trial, const struct peer *call)
{
    count = trial->count / 100 * 100;
    marks_open(count);
    pool = open_pool(trial);
    const double start = seconds_now();
    perform(call->name);
    require(weir_pool_drain(pool, WEIR_FOREVER) == 0);
    const double elapsed = seconds_now() - start;
    marks_check(count);
    return elapsed / (double)count * 1e9;
}

static void add(const char *name, size_t calls)
{
    static const char *const names[] = {
        "timed submit", "batch submit", "inside submit", "start", "done",          "urgent",
        "timeout",      "delay",        "again",         "retry", "after",         "group",
        "limit 1",      "collect",      "ordered",       "stats", "pause, resume", "resize"};
    const struct trial shape = {.unit = "ns each",
                                .lower_is_better = true,
                                .workers = 2,
                                .count = scaled(calls) + 100,
                                .rounds = 5,
                                .is_survey = true};
    struct trial *trial = trial_add(name, &shape);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        trial_enter(trial, names[i], time_calls);
}

static void plan(void)
{
    add("calls/30000", 30000);
    add("calls/300000", 300000);
}
SCENARIO(6, plan)
