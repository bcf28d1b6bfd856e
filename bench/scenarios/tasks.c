/* Streams of tasks, one submission each: empty ones, and ones that take a given time. */
#include "bench.h"

#include <stdio.h>

#define ALL_POOLS "weir textbook GLib libuv oneTBB OpenMP moodycamel"

enum { MIXED = -1 };

static const struct peer *pool;
static weir_task_fn *task;
static unsigned task_ns;

static void empty(void *index)
{
    marks[(size_t)index]++;
}

static void sized(void *index)
{
    burn(task_ns);
    marks[(size_t)index]++;
}

/* Mostly short, with a long one now and then. */
static void mixed(void *index)
{
    const size_t draw = (size_t)index * 2654435761U % 1000;
    burn(draw < 900 ? 500 : draw < 990 ? 10000 : 300000);
    marks[(size_t)index]++;
}

static void produce(const struct trial *trial, size_t producer)
{
    const size_t each = trial->count / trial->producers;
    pool->produce(task, producer * each, each);
}

static weir_pool *own_pool;
static size_t task_count;

static void prepare(const struct trial *trial)
{
    task_count = trial->count / trial->producers * trial->producers;
    task = trial->variant == 0 ? empty : trial->variant == MIXED ? mixed : sized;
    task_ns = (unsigned)trial->variant;
    marks_open(task_count);
}

static double rate_since(const struct trial *trial, double start)
{
    const double elapsed = seconds_now() - start;
    marks_check(task_count);
    return (double)task_count / elapsed / (trial->variant ? 1e3 : 1e6);
}

static double stream(const struct trial *trial, const struct peer *peer)
{
    prepare(trial);
    pool = peer;
    peer->open(trial);
    const double start = seconds_now();
    if (peer->produce_all)
        peer->produce_all(trial, task);
    else
        run_threads(trial->producers, produce, trial);
    if (peer->finish)
        peer->finish();
    return rate_since(trial, start);
}

static double serial(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    prepare(trial);
    const double start = seconds_now();
    for (size_t i = 0; i < task_count; i++)
        task((void *)i);
    return rate_since(trial, start);
}

static void submit_all(void *unused)
{
    (void)unused;
    for (size_t i = 0; i < task_count; i++)
        require(weir_submit(own_pool, task, (void *)i) == 0);
}

static double from_inside(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    prepare(trial);
    own_pool = open_pool(trial);
    const double start = seconds_now();
    require(weir_submit(own_pool, submit_all, NULL) == 0);
    require(weir_pool_drain(own_pool, WEIR_FOREVER) == 0);
    return rate_since(trial, start);
}

static int task_as_job(weir_job *self, void *index)
{
    (void)self;
    task(index);
    return 0;
}

static double in_group(const struct trial *trial, const struct peer *unused)
{
    (void)unused;
    weir_group *group;
    prepare(trial);
    own_pool = open_pool(trial);
    const double start = seconds_now();
    require(weir_group_create(&group, own_pool, NULL) == 0);
    for (size_t i = 0; i < task_count; i++)
        require(weir_start(own_pool, task_as_job, (void *)i, WEIR_JOB_OPTS(.group = group), NULL) ==
                0);
    require(weir_group_destroy(group) == 0);
    return rate_since(trial, start);
}

static struct trial *add(const char *name, const char *peers, struct trial shape)
{
    shape.unit = shape.variant ? "thousand tasks/s" : "million tasks/s";
    shape.count = scaled(shape.count) + 1024;
    struct trial *trial = trial_add(name, &shape);
    trial_enter_peers(trial, peers, stream);
    return trial;
}

static void add_empty(size_t producers, size_t workers, bool has_targets)
{
    struct trial shape = {
        .producers = producers, .workers = workers, .count = workers > 8 ? 100000 : 1000000};
    static const struct target targets[] = {
        {5, "GLib"}, {5, "libuv"}, {5, "oneTBB"}, {5, "OpenMP"}, {2, "moodycamel"}};
    for (size_t i = 0; has_targets && i < sizeof targets / sizeof *targets; i++)
        shape.targets[i] = targets[i];
    add("tasks/empty/%pp-%ww", ALL_POOLS, shape);
}

/* `speed_up` is the target against a serial loop. */
static void add_sized(const char *size, long ns, double speed_up)
{
    char name[64];
    const size_t count = ns == MIXED ? 40000 : (size_t)(150000000 / (ns + 100));
    struct trial shape = {.producers = 1,
                          .workers = 2,
                          .variant = ns,
                          .count = count,
                          .targets = {{speed_up > 0 ? 1 : 0.97}, {speed_up, "serial"}}};
    if (ns >= 100000) /* the 1,024 that add() puts on top are work enough */
        shape.count = settings.quick ? 0 : count;
    snprintf(name, sizeof name, "tasks/sized/%s", size);
    trial_enter(add(name, ALL_POOLS, shape), "serial", serial);

    shape.targets[0] = (struct target){ns >= 500 ? 1.6 : 0, "serial"};
    shape.targets[1].ratio = 0;
    for (int as_jobs = 0; speed_up > 0 && as_jobs <= (ns >= 500); as_jobs++) {
        snprintf(name, sizeof name, "tasks/%s/%s", as_jobs ? "group" : "inside", size);
        struct trial *trial = add(name, "", shape);
        trial_enter(trial, "weir", as_jobs ? in_group : from_inside);
        trial_enter(trial, "serial", serial);
    }
}

static void add_small_ring(const char *name, size_t capacity, size_t producers, size_t workers)
{
    add(name, "weir textbook",
        (struct trial){.producers = producers,
                       .workers = workers,
                       .capacity = capacity,
                       .count = capacity < 16 ? 20000 : 100000,
                       .targets = {{capacity < 16 ? 0 : 2}}});
}

static void plan(void)
{
    static const size_t shapes[][2] = {{1, 1}, {1, 2}, {1, 8}, {4, 4}};
    for (size_t i = 0; i < 4; i++)
        add_empty(shapes[i][0], shapes[i][1], shapes[i][1] > 1);
    add_empty(1, 64, false);
    add_empty(32, 2, false);
    add("tasks/empty/one-cpu", ALL_POOLS,
        (struct trial){.producers = 1, .workers = 2, .count = 1000000, .one_cpu = true});
    for (size_t i = 0; i < 4; i++)
        add_small_ring("tasks/ring16/%pp-%ww", 16, shapes[i][0], shapes[i][1]);
    add_small_ring("tasks/ring1/%pp-%ww", 1, 1, 2);
    add_sized("80ns", 80, 1.3);
    add_sized("200ns", 200, 1.6);
    add_sized("500ns", 500, 1.75);
    add_sized("2us", 2000, 1.9);
    add_sized("10us", 10000, 0);
    add_sized("100us", 100000, 0);
    add_sized("mixed", MIXED, 0);
}
SCENARIO(1, plan)
