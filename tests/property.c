/* Seeded random mixes of every call, from several threads. Each accepted job must end once, and
 * limits and order must hold. Jobs also wait inside, under a mutex that others want, for limited
 * groups, children and callbacks. WEIR_SOAK=N repeats a mix N times over, as the soak test. */
#include "support.h"

#include <sched.h>

enum { THREADS = 4, LIMIT = 2, HANDLES = 8 };

struct actor {
    uint64_t random;
    weir_group *ordered;
    size_t next_in, next_out; /* of the ordered group */
    weir_job *handles[HANDLES];
};

struct work {
    struct actor *actor;
    uint64_t random;
    size_t turn;
    bool limited, ordered;
    atomic_bool running;
};

static weir_pool *pool;
static weir_group *limited;
static struct gauge gauge;
static atomic_size_t accepted, ended, tasks_accepted, tasks_run, children, nested;
static size_t steps, tasks_per_step = 1, child_odds, max_threads;

/* ---- Waiting inside. What a holder of the mutex waits for never wants it, as that would be a true
 * circle. So such work has a limited group of its own. ---- */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_group *inner;
static struct gauge inner_gauge;

static void wait_for_something(uint64_t random, unsigned depth);

static int act_in_inner(weir_job *self, void *arg)
{
    (void)self;
    gauge_enter(&inner_gauge);
    sched_yield();
    gauge_leave(&inner_gauge);
    wait_for_something((size_t)arg / 4, (size_t)arg % 4);
    return 0;
}

static void ignore_launch(weir_job *job, const weir_launch *launch, void *unused)
{
    (void)job, (void)unused;
    expect(launch->slot < 3);
}

static void ignore_done(weir_job *job, void *unused)
{
    (void)job, (void)unused;
}

static weir_job *start_nested(uint64_t *random, unsigned depth, weir_group *group, weir_job *after)
{
    const uint64_t draw = next_random(random);
    const weir_job_opts *opts =
        WEIR_JOB_OPTS(.group = group, .after = after, .delay_ns = draw % 7 == 0 ? 20000 : 0,
                      .done = draw % 3 == 0 ? ignore_done : NULL);
    weir_job *job;
    const int rc =
        draw / 32 % 24 == 0
            ? weir_spawn(pool,
                         WEIR_COMMAND(.argv = WEIR_ARGV("echo"), .on_output = ignore_output,
                                      .on_launch = draw & 1 ? ignore_launch : NULL),
                         opts, &job)
        : group == inner
            ? weir_start(pool, act_in_inner, (void *)(size_t)(draw * 4 + depth), opts, &job)
            : weir_start(pool, fail_job, NULL, opts, &job);
    expect(rc == 0 || rc == -ECANCELED);
    nested += rc == 0;
    return job;
}

static void wait_for_something(uint64_t random, unsigned depth)
{
    if (depth == 0)
        return;
    const uint64_t way = next_random(&random) % 4, draw = next_random(&random);
    const weir_ns timeout = draw % 4 ? WEIR_FOREVER : draw % 8 ? WEIR_SEC(600) : 30000;
    weir_group *own =
        way == 3 ? group_with(pool, .ordered = draw & 8, .limit = draw & 16 ? 1 : 0) : NULL;
    weir_job *first = start_nested(&random, depth - 1, way == 1 || way == 2 ? inner : own, NULL);
    weir_job *second = way >= 2 ? start_nested(&random, depth - 1, own, own ? NULL : first) : NULL;
    const int rc = own     ? weir_group_wait(own, timeout)
                   : first ? weir_job_wait(second ? second : first, timeout)
                           : 0;
    expect(rc >= 0 || (rc == -ETIMEDOUT && timeout == 30000));
    expect(!own || weir_group_destroy(own) >= 0);
    weir_job_release(first);
    weir_job_release(second);
}

static void wait_under_mutex(uint64_t random)
{
    pthread_mutex_lock(&mutex);
    wait_for_something(random, 3);
    pthread_mutex_unlock(&mutex);
}

/* ---- The mix ---- */

static int act(weir_job *self, void *arg)
{
    struct work *work = arg;
    expect(!atomic_exchange(&work->running, true));
    if (work->limited)
        gauge_enter(&gauge);
    const uint64_t draw = next_random(&work->random) % 32;
    weir_job *child;
    if (draw == 0 &&
        weir_start(pool, fail_job, NULL, WEIR_JOB_OPTS(.group = work->random & 64 ? NULL : limited),
                   &child) == 0) {
        nested++;
        if (work->limited) /* it may lend its slot to that job, and so to those ahead of it */
            gauge_leave(&gauge);
        finish(child);
        if (work->limited)
            gauge_enter(&gauge);
    }
    if (draw == 1 || draw == 2) /* it keeps its slot through these */
        wait_under_mutex(work->random);
    if (draw == 3)
        wait_for_something(work->random, 3);
    if (work->limited)
        gauge_leave(&gauge);
    work->running = false;
    return draw > 27 ? weir_again(self, (weir_ns)(draw % 2) * 20000) : draw > 23;
}

static void done(weir_job *job, void *ctx)
{
    struct work *work = ctx;
    expect(weir_job_result(job) && !work->running);
    if (work->random % 64 == 0)
        wait_under_mutex(work->random);
    if (work->ordered)
        expect_eq(work->turn, work->actor->next_out++);
    free(work); /* a second call, or a later run, is then a use after free */
    ended++;
}

static void on_output(weir_job *job, const weir_output *output, void *ctx)
{
    const struct work *work = ctx;
    expect(!weir_job_result(job) && !work->running && output->len == 1);
}

static bool one_in(struct actor *actor, uint64_t odds)
{
    return next_random(&actor->random) % odds == 0;
}

static void start(struct actor *actor, weir_job **handle)
{
    struct work *work = malloc(sizeof *work);
    *work =
        (struct work){actor, next_random(&actor->random), actor->next_in, one_in(actor, 3), 0, 0};
    const bool ordered = work->ordered = !work->limited && one_in(actor, 3);
    weir_job *previous = *handle;
    const weir_job_opts *opts =
        WEIR_JOB_OPTS(.group = work->limited ? limited
                               : ordered     ? actor->ordered
                                             : NULL,
                      .after = one_in(actor, 8) ? previous : NULL,
                      .delay_ns = one_in(actor, 16) ? 50000 : 0,
                      .timeout_ns = one_in(actor, 4) ? (weir_ns)(work->random % 1000000) : 0,
                      .attempts = 1U + one_in(actor, 4), .backoff_ns = one_in(actor, 2) ? 1000 : 0,
                      .urgent = one_in(actor, 16), .nowait = one_in(actor, 4), .done = done,
                      .ctx = work);
    const bool spawns = one_in(actor, child_odds);
    const int rc =
        spawns ? weir_spawn(pool,
                            WEIR_COMMAND(.argv = WEIR_ARGV("echo"), .capture = one_in(actor, 2),
                                         .on_output = one_in(actor, 2) ? on_output : NULL),
                            opts, handle)
               : weir_start(pool, act, work, opts, handle);
    weir_job_release(previous);
    if (rc == 0) {
        accepted++;
        children += spawns;
        actor->next_in += ordered;
    } else {
        expect(rc == -EAGAIN || rc == -ESHUTDOWN || rc == -ECANCELED);
        free(work);
    }
}

static void step(struct actor *actor)
{
    weir_job **handle = &actor->handles[next_random(&actor->random) % HANDLES];
    const uint64_t draw = next_random(&actor->random) % 200;
    if (draw < 140) {
        start(actor, handle);
    } else if (draw < 160) {
        size_t taken = 0;
        for (size_t i = 0; i < tasks_per_step; i++)
            taken += weir_submit(pool, count_task, &tasks_run) == 0;
        tasks_accepted += taken;
    } else if (draw < 180 && *handle) {
        expect_ok(weir_job_cancel(*handle));
    } else if (draw < 197 && *handle) {
        const int rc = weir_job_wait(*handle, draw % 4 ? 1000 : WEIR_FOREVER);
        expect(rc == -ETIMEDOUT || rc == (weir_job_result(*handle)->state != WEIR_SUCCEEDED));
    } else if (draw == 198) {
        weir_pool_pause(pool);
        sched_yield();
        expect_ok(weir_pool_resume(pool));
    } else if (draw == 199) {
        const size_t most = max_threads ? max_threads : 6;
        expect_ok(weir_pool_resize(pool, 1 + (size_t)next_random(&actor->random) % most));
    }
}

/* A hang is a minute in which no actor takes a step. */
static void bark(int sig)
{
    static const char message[] = "The pool hangs.\n";
    (void)sig;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

static void feed_watchdog(void)
{
    static atomic_uint calls;
    if (calls++ % 64 == 0)
        alarm(60);
}

static void *play(void *seed)
{
    struct actor actor = {.random = (size_t)seed, .ordered = group_with(pool, .ordered = true)};
    for (size_t i = 0; i < steps; i++) {
        feed_watchdog();
        step(&actor);
    }
    if (!getenv("WEIR_SOAK") && one_in(&actor, 4))
        expect_ok(one_in(&actor, 2) ? weir_pool_close(pool) : weir_pool_cancel(pool));
    expect(weir_group_destroy(actor.ordered) >= 0);
    expect_eq(actor.next_out, actor.next_in);
    for (int i = 0; i < HANDLES; i++)
        weir_job_release(actor.handles[i]);
    return NULL;
}

static void play_round(uint64_t *random)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = thread_of(play, (void *)(size_t)next_random(random));
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    expect(weir_pool_drain(pool, WEIR_FOREVER) >= 0);
    const weir_stats stats = stats_of(pool);
    expect(ended == accepted && tasks_run == tasks_accepted && gauge.peak <= LIMIT);
    expect(inner_gauge.peak <= 1 && stats.threads <= stats.max_threads);
    expect_eq(stats.succeeded + stats.failed + stats.timed_out + stats.cancelled, ended + nested);
    expect_eq(stats.jobs + stats.waiting + stats.queued + stats.processes + stats.running, 0);
}

static void open_pool(size_t capacity, size_t max_jobs)
{
    expect(freopen("/dev/null", "w", stdout));
    pool = pool_with(.workers = 3, .capacity = capacity, .max_jobs = max_jobs, .processes = 3,
                     .max_threads = max_threads);
    inner = group_with(pool, .limit = 1);
    signal(SIGALRM, bark);
    limited = group_with(pool, .limit = LIMIT);
}

static void close_pool(void)
{
    expect(weir_group_destroy(inner) >= 0);
    expect(weir_group_destroy(limited) >= 0 && weir_pool_destroy(pool) >= 0);
}

START_TEST(random_mixes_keep_the_promises)
{
    uint64_t random = test_seed() * 1000 + (uint64_t)_i;
    steps = scaled(8000) + 100;
    child_odds = 200;
    max_threads = _i % 4 < 2 ? 0 : (size_t)_i % 4 + 1;
    open_pool(_i % 2 ? 2 : 0, _i % 3 ? 0 : 16);
    play_round(&random);
    expect(ended > 0);
    close_pool();
}

/* A round is about 10 million tasks, 110,000 jobs and 2,200 children. */
START_TEST(memory_and_descriptors_stay_flat)
{
    const char *soak = getenv("WEIR_SOAK");
    const long rounds = soak ? strtol(soak, NULL, 10) : 3;
    uint64_t random = test_seed();
    long memory = 0, descriptors = 0;
    steps = soak ? 42000 : 2000;
    tasks_per_step = 620;
    child_odds = 40;
    open_pool(0, 1024);
    for (long round = 0; round < rounds; round++) {
        play_round(&random);
        if (round == 0) {
            memory = status_field("VmRSS");
            descriptors = open_descriptors();
        }
        expect(status_field("VmRSS") - memory < 8192 && open_descriptors() == descriptors);
    }
    fprintf(stderr, "%zu tasks, %zu jobs, %zu of them processes; %ld KiB, then %ld KiB\n",
            (size_t)tasks_run, (size_t)ended, (size_t)children, memory, status_field("VmRSS"));
    close_pool();
}

void add_tests(Suite *suite)
{
    tcase_add_loop_test(add_case(suite, "mixes"), random_mixes_keep_the_promises, 0,
                        under_valgrind ? 3 : 12);
    if (!instrumented) {
        TCase *soak = add_case(suite, "soak");
        if (getenv("WEIR_SOAK"))
            tcase_set_timeout(soak, 7200);
        tcase_add_test(soak, memory_and_descriptors_stay_flat);
    }
}
