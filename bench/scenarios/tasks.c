/* Streams of tasks, one submission each: empty ones, and ones that take a given time. */
#include "bench.h"

#define ALL_POOLS "weir textbook GLib libuv oneTBB OpenMP"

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

static double stream(const struct trial *trial, const struct peer *peer)
{
    const size_t count = trial->count / trial->producers * trial->producers;
    pool = peer;
    task = trial->variant == 0 ? empty : trial->variant == MIXED ? mixed : sized;
    task_ns = (unsigned)trial->variant;
    marks_open(count);
    peer->open(trial);
    const double start = seconds_now();
    if (peer->produce_all)
        peer->produce_all(trial, task);
    else
        run_threads(trial->producers, produce, trial);
    if (peer->finish)
        peer->finish();
    const double elapsed = seconds_now() - start;
    marks_check(count);
    return (double)count / elapsed / (trial->variant ? 1e3 : 1e6);
}

static void add(const char *name, const char *peers, struct trial shape)
{
    shape.unit = shape.variant ? "thousand tasks/s" : "million tasks/s";
    shape.count = scaled(shape.count) + 1024;
    trial_enter_peers(trial_add(name, &shape), peers, stream);
}

static void add_empty(size_t producers, size_t workers, double target)
{
    add("tasks/empty/%pp-%ww", ALL_POOLS,
        (struct trial){.producers = producers,
                       .workers = workers,
                       .count = workers > 8 ? 100000 : 1000000,
                       .targets = {{target}}});
}

static void add_sized(const char *name, long ns, size_t count)
{
    add(name, ALL_POOLS,
        (struct trial){
            .producers = 1, .workers = 2, .variant = ns, .count = count, .targets = {{0.95}}});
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
        add_empty(shapes[i][0], shapes[i][1], 4);
    add_empty(1, 64, 0);
    add_empty(32, 2, 0);
    add("tasks/empty/one-cpu", ALL_POOLS,
        (struct trial){.producers = 1, .workers = 2, .count = 1000000, .one_cpu = true});
    for (size_t i = 0; i < 4; i++)
        add_small_ring("tasks/ring16/%pp-%ww", 16, shapes[i][0], shapes[i][1]);
    add_small_ring("tasks/ring1/%pp-%ww", 1, 1, 2);
    add_sized("tasks/sized/1us", 1000, 300000);
    add_sized("tasks/sized/10us", 10000, 30000);
    add_sized("tasks/sized/100us", 100000, 3000);
    add_sized("tasks/sized/mixed", MIXED, 60000);
}
SCENARIO(1, plan)
