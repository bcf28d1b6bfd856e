/* Tasks, the ring, and the pool's life. */
#include "support.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

static weir_pool *pool;
static struct barrier barrier;
static atomic_size_t counter;
static unsigned char *marks;
static size_t each;

static void mark(void *index)
{
    marks[(size_t)index]++;
}

static void *produce(void *producer)
{
    for (size_t i = 0; i < each; i++)
        expect_ok(weir_submit(pool, mark, (void *)((size_t)producer * each + i)));
    return NULL;
}

START_TEST(each_task_runs_once)
{
    static const size_t shapes[][3] = {{1, 1, 1},  {1, 2, 0},  {4, 4, 3},
                                       {8, 1, 16}, {1, 16, 0}, {4, 4, 0}};
    const size_t producers = shapes[_i][0], capacity = shapes[_i][2];
    pthread_t threads[8];
    each = scaled(capacity ? 20000 : 400000);
    marks = calloc(producers, each);
    pool = pool_with(.workers = shapes[_i][1], .capacity = capacity);
    for (size_t i = 0; i < producers; i++)
        threads[i] = thread_of(produce, (void *)i);
    for (size_t i = 0; i < producers; i++)
        join(threads[i]);
    expect_ok(weir_pool_destroy(pool));
    for (size_t i = 0; i < producers * each; i++)
        expect_eq(marks[i], 1);
    free(marks);
}

START_TEST(bad_arguments_are_refused)
{
    expect_eq(weir_pool_create(NULL, NULL), -EINVAL);
    expect_eq(weir_pool_create(&pool, WEIR_POOL_OPTS(.workers = WEIR_MAX_WORKERS + 1)), -EINVAL);
    expect_eq(weir_pool_create(&pool, WEIR_POOL_OPTS(.capacity = SIZE_MAX)), -EINVAL);
    expect_eq(weir_pool_create(&pool, WEIR_POOL_OPTS(.idle_ns = -1)), -EINVAL);
    expect_eq(weir_pool_create(&pool, &(weir_pool_opts){0}), -EINVAL);
    expect(pool == NULL);
    expect_eq(weir_submit(NULL, count_task, NULL), -EINVAL);
    expect_eq(weir_pool_destroy(NULL), -EINVAL);
    pool = make_pool(NULL);
    expect_eq(weir_submit(pool, NULL, NULL), -EINVAL);
    expect_eq(weir_submit_timed(pool, count_task, NULL, -1), -EINVAL);
    expect_eq(weir_submit_batch(pool, count_task, NULL, 1), -EINVAL);
    expect_eq(weir_pool_drain(pool, -1), -EINVAL);
    expect_eq(weir_pool_resize(pool, 0), -EINVAL);
    expect_eq(weir_pool_signal(pool, 0), -EINVAL);
    expect_eq(weir_pool_interrupt(pool, -1), -EINVAL);
    expect_eq(weir_pool_stats(pool, &(weir_stats){0}), -EINVAL);
    expect_eq(weir_for(pool, 1, NULL, NULL), -EINVAL);
    expect_eq(weir_worker_index(pool), -ESRCH);
    expect_ok(weir_pool_destroy(pool));
}

START_TEST(options_may_be_older_or_newer)
{
    struct {
        weir_pool_opts known;
        size_t unknown;
    } newer = {{.size = sizeof newer, .workers = 3}, 1};
    expect_eq(weir_pool_create(&pool, &newer.known), -E2BIG);
    newer.unknown = 0;
    expect_ok(weir_pool_destroy(make_pool(&newer.known)));

    newer.known.size = offsetof(weir_pool_opts, capacity);
    newer.known.idle_ns = -1;
    pool = make_pool(&newer.known);
    weir_stats older = {.size = offsetof(weir_stats, queued), .queued = 99};
    expect_ok(weir_pool_stats(pool, &older));
    expect(older.workers == 3 && older.queued == 99);
    expect_ok(weir_pool_destroy(pool));
}

START_TEST(the_ring_holds_exactly_its_capacity)
{
    pool = pool_with(.workers = 1, .capacity = 5);
    occupy(pool, &barrier, 1);
    for (int i = 0; i < 5; i++)
        expect_ok(weir_submit_timed(pool, count_task, &counter, 0));
    expect_eq(weir_submit_timed(pool, count_task, &counter, 0), -ETIMEDOUT);
    const weir_ns start = clock_now();
    expect_eq(weir_submit_timed(pool, count_task, &counter, WEIR_MS(5)), -ETIMEDOUT);
    expect(clock_now() - start >= WEIR_MS(5));
    expect_eq(weir_pool_drain(pool, WEIR_MS(1)), -ETIMEDOUT);
    expect(stats_of(pool).queued == 5 && stats_of(pool).running == 1);
    barrier_open(&barrier, 1);
    expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    expect(counter == 5 && stats_of(pool).queued == 0 && stats_of(pool).running == 0);
    expect_ok(weir_pool_destroy(pool));
}

static void *submit_one(void *unused)
{
    (void)unused;
    return (void *)(long)weir_submit(pool, count_task, &counter);
}

START_TEST(a_blocked_producer_takes_a_single_free_slot)
{
    pool = pool_with(.workers = 1, .capacity = 8);
    occupy(pool, &barrier, 1);
    for (int i = 0; i < 8; i++)
        expect_ok(weir_submit(pool, barrier_task, &barrier));
    const pthread_t producer = thread_of(submit_one, NULL);
    expect_eq(weir_pool_drain(pool, WEIR_MS(10)), -ETIMEDOUT);
    barrier_open(&barrier, 1);
    expect_ok(join(producer));
    barrier_open(&barrier, 8);
    expect_ok(weir_pool_destroy(pool));
}

static void *submit_until_refused(void *unused)
{
    long accepted = 0;
    while (submit_one(unused) == NULL)
        accepted++;
    expect_eq((long)submit_one(unused), -ESHUTDOWN);
    return (void *)accepted;
}

START_TEST(close_turns_blocked_producers_away)
{
    pthread_t producers[4];
    pool = pool_with(.workers = 1, .capacity = 2);
    occupy(pool, &barrier, 1);
    for (int i = 0; i < 4; i++)
        producers[i] = thread_of(submit_until_refused, NULL);
    eventually(stats_of(pool).queued == 2);
    expect_ok(weir_pool_close(pool));
    long accepted = 0;
    for (int i = 0; i < 4; i++)
        accepted += join(producers[i]);
    barrier_open(&barrier, 1);
    expect_ok(weir_pool_destroy(pool));
    expect(accepted == 2 && counter == 2);
}

static void *submit_hundred(void *unused)
{
    (void)unused;
    void *args[100];
    for (int i = 0; i < 100; i++)
        args[i] = &counter;
    return (void *)weir_submit_batch(pool, count_task, args, 100);
}

static void batch_from_inside(void *unused)
{
    expect_eq((long)submit_hundred(unused), 100);
}

START_TEST(a_batch_says_how_many_it_took)
{
    pool = pool_with(.workers = 1, .capacity = 7);
    expect_eq((long)submit_hundred(NULL), 100);
    expect_ok(weir_submit_batch(pool, count_task, NULL, 0));
    expect_ok(weir_submit(pool, batch_from_inside, NULL));
    expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    occupy(pool, &barrier, 1);
    const pthread_t producer = thread_of(submit_hundred, NULL);
    eventually(stats_of(pool).queued == 7);
    expect_ok(weir_pool_close(pool));
    expect_eq(join(producer), 7);
    expect_eq((long)submit_hundred(NULL), -ESHUTDOWN);
    barrier_open(&barrier, 1);
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, 207);
}

static void branch(void *depth)
{
    counter++;
    for (int i = 0; depth && i < 2; i++)
        expect_ok(weir_submit(pool, branch, (void *)((size_t)depth - 1)));
}

START_TEST(submitting_from_inside_spills_over_even_after_close)
{
    const size_t depth = instrumented ? 13 : 21;
    const long before = status_field("VmHWM");
    pool = pool_with(.workers = (size_t)_i, .capacity = 1);
    expect_ok(weir_pool_pause(pool));
    expect_ok(weir_submit(pool, branch, (void *)depth));
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, (2U << depth) - 1);
    expect(instrumented || status_field("VmHWM") - before < 16384);
}

static void fill_from_inside(void *count)
{
    for (long i = 0; i < (long)count; i++)
        expect_ok(weir_submit(pool, barrier_task, &barrier));
    barrier_task(&barrier);
}

/* The tasks only finish if all of them run at once, whichever way they came in. */
START_TEST(no_work_waits_while_a_worker_sleeps)
{
    enum { WORKERS = 6 };
    void *args[WORKERS];
    pool = pool_with(.workers = WORKERS);
    barrier_init(&barrier);
    for (size_t round = 0; round < scaled(3000) + 8; round++) {
        for (size_t i = 0; round % 4 == 3 && i < scaled(2000); i++)
            expect_ok(weir_submit(pool, count_task, &counter)); /* a flood, so that runs are long */
        for (int i = 0; i < WORKERS; i++) {
            args[i] = &barrier;
            if (round % 4 == 0 || round % 4 == 3)
                expect_ok(weir_submit(pool, barrier_task, &barrier));
        }
        if (round % 4 == 1)
            expect_eq(weir_submit_batch(pool, barrier_task, args, WORKERS), WORKERS);
        if (round % 4 == 2)
            expect_ok(weir_submit(pool, fill_from_inside, (void *)(WORKERS - 1)));
        barrier_await(&barrier, WORKERS);
        barrier_open(&barrier, WORKERS);
        if (round % 3 == 0)
            expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    }
    expect_ok(weir_pool_destroy(pool));
}

/* Leaves the only free worker with a long run, in which one task blocks it. */
static void queue_run_behind_a_barrier(size_t after)
{
    barrier_init(&barrier);
    expect_ok(weir_pool_pause(pool));
    for (size_t i = 0; i < 300 + after; i++)
        expect_ok(weir_submit_timed(pool, i == 299 ? barrier_task : count_task,
                                    i == 299 ? (void *)&barrier : &counter, 0));
    expect_ok(weir_pool_resume(pool));
    barrier_await(&barrier, 1);
}

START_TEST(tasks_in_a_run_count_against_the_capacity)
{
    pool = pool_with(.workers = 1, .capacity = 1000);
    queue_run_behind_a_barrier(700);
    size_t room = 0;
    while (weir_submit_timed(pool, count_task, &counter, 0) == 0)
        room++;
    expect(room == 300 && stats_of(pool).queued == 1000);
    barrier_open(&barrier, 1);
    expect_ok(weir_pool_destroy(pool));
}

static atomic_size_t others;

START_TEST(no_task_is_stuck_behind_a_slow_one_while_the_ring_stays_busy)
{
    pool = pool_with(.workers = 2);
    queue_run_behind_a_barrier(700);
    while (counter < 999)
        expect_ok(weir_submit(pool, count_task, &others));
    barrier_open(&barrier, 1);
    expect_ok(weir_pool_destroy(pool));
}

/* With two workers, a task can be passed by others while it is on its way to the CPU. But no worker
 * may hold any back, so all but one of those before it have started. */
static void start_in_order(void *index)
{
    expect(++counter + 1 >= (size_t)index + 1);
    for (const weir_ns end = clock_now() + MICROSECONDS(10); clock_now() < end;) {
    }
}

START_TEST(longer_tasks_start_in_order_of_arrival)
{
    pool = pool_with(.workers = 2);
    for (size_t i = 0; i < scaled(10000); i++)
        expect_ok(weir_submit(pool, start_in_order, (void *)i));
    expect_ok(weir_pool_destroy(pool));
}

static atomic_bool keep_going = true;

static void resubmit(void *unused)
{
    if (keep_going)
        expect_ok(weir_submit(pool, resubmit, unused));
}

static void stop_going(void *unused)
{
    (void)unused;
    keep_going = false;
}

START_TEST(a_task_that_resubmits_itself_starves_nobody)
{
    pool = pool_with(.workers = 1);
    expect_ok(weir_submit(pool, resubmit, NULL));
    expect_ok(weir_submit(pool, stop_going, NULL));
    expect_ok(weir_pool_destroy(pool));
}

static void misuse_from_inside(void *unused)
{
    (void)unused;
    expect_eq(weir_pool_drain(pool, WEIR_FOREVER), -EDEADLK);
    expect_eq(weir_pool_destroy(pool), -EDEADLK);
    weir_pool *other = pool_with(.workers = 1);
    expect_ok(weir_submit(other, count_task, &counter));
    expect_ok(weir_pool_destroy(other));
}

START_TEST(two_pools_are_independent)
{
    pool = pool_with(.workers = 2);
    expect_ok(weir_submit(pool, misuse_from_inside, NULL));
    expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    expect_ok(weir_submit(pool, count_task, &counter));
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, 2);
}

START_TEST(many_life_cycles_lose_nothing)
{
    const size_t cycles = under_valgrind ? 20 : scaled(100000);
    for (size_t i = 0; i < cycles; i++) {
        alarm(90); /* a hang is one cycle that never ends; all of them may be slow under load */
        pool = pool_with(.workers = 1 + i % 2, .processes = 1, .capacity = 4);
        expect_ok(weir_submit(pool, count_task, &counter));
        if (i % 3)
            expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
        expect_ok(weir_pool_destroy(pool));
        expect_eq(counter, i + 1);
    }
}

START_TEST(pausing_under_load_loses_nothing)
{
    pool = pool_with(.workers = 3, .capacity = 64);
    const pthread_t producer = thread_of(submit_until_refused, NULL);
    for (size_t i = 0; i < scaled(10000); i++) {
        expect_ok(weir_pool_pause(pool));
        expect_ok(weir_pool_resume(pool));
        if (i % 100 == 0)
            for (const size_t seen = counter; counter == seen;)
                usleep(10);
    }
    expect_ok(weir_pool_pause(pool));
    expect_ok(weir_pool_close(pool));
    expect_eq(weir_pool_pause(pool), -ESHUTDOWN);
    const long accepted = join(producer);
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, accepted);
}

START_TEST(a_paused_pool_starts_nothing)
{
    pool = pool_with(.workers = 2);
    expect_ok(weir_pool_pause(pool));
    expect_ok(weir_submit(pool, count_task, &counter));
    expect_ok(weir_start(pool, count_job, &counter, WEIR_JOB_OPTS(.urgent = true), NULL));
    expect_ok(weir_start(pool, count_job, &counter, WEIR_JOB_OPTS(.delay_ns = 1), NULL));
    expect_eq(weir_pool_drain(pool, WEIR_MS(20)), -ETIMEDOUT);
    expect_eq(counter, 0);
    expect_ok(weir_pool_resume(pool));
    expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    expect_eq(counter, 3);
    expect_ok(weir_pool_destroy(pool));
}

static struct gauge gauge;

static void overlap(void *most_index)
{
    gauge_enter(&gauge);
    expect(weir_worker_index(pool) >= 0 && weir_worker_index(pool) <= (long)most_index);
    sched_yield();
    gauge_leave(&gauge);
}

START_TEST(resize_grows_and_shrinks)
{
    pool = pool_with(.workers = 1);
    expect_ok(weir_pool_resize(pool, 6));
    occupy(pool, &barrier, 6);
    const long threads = status_field("Threads");
    expect_ok(weir_pool_resize(pool, 2));
    barrier_open(&barrier, 6);
    expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    for (int i = 0; i < 200; i++)
        expect_ok(weir_submit(pool, overlap, (void *)1));
    eventually(status_field("Threads") == threads - 4);
    expect_eq(stats_of(pool).workers, 2);
    expect_ok(weir_pool_destroy(pool));
    expect(gauge.peak <= 2);
}

static atomic_int started, stopped;

static void on_start(int index, void *ctx)
{
    char name[16], wanted[16];
    prctl(PR_GET_NAME, name);
    snprintf(wanted, sizeof wanted, "a-long-prefix-%d", index);
    expect(ctx == &started && index < 4 && strcmp(name, wanted) == 0);
    expect_eq(weir_worker_index(pool), index);

    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    expect(sigismember(&mask, SIGINT) && sigismember(&mask, SIGPIPE));
    expect(!sigismember(&mask, SIGSEGV));
    pthread_attr_t attr;
    size_t stack;
    pthread_getattr_np(pthread_self(), &attr);
    pthread_attr_getstacksize(&attr, &stack);
    pthread_attr_destroy(&attr);
    expect(stack >= 3 << 20 && stack < 7 << 20);
    started++;
}

static void on_stop(int index, void *ctx)
{
    (void)index, (void)ctx;
    expect_eq(weir_submit(pool, count_task, &counter), -ESHUTDOWN);
    stopped++;
}

START_TEST(idle_workers_retire_and_come_back)
{
    expect_ok(weir_pool_create(
        &pool, WEIR_POOL_OPTS(.workers = 4, .idle_ns = WEIR_MS(1), .stack_size = 3 << 20,
                              .name = "a-long-prefix-for-threads", .worker_start = on_start,
                              .worker_stop = on_stop, .worker_ctx = &started)));
    for (size_t round = 0; round < scaled(50) + 1; round++) {
        eventually(stats_of(pool).workers == 1);
        occupy(pool, &barrier, 4);
        barrier_open(&barrier, 4);
        expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    }
    expect_ok(weir_pool_destroy(pool));
    expect(started >= 7 && started == stopped);
}

static void *drain(void *unused)
{
    (void)unused;
    expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    return (void *)(size_t)counter;
}

START_TEST(eight_threads_drain_together)
{
    pthread_t threads[8];
    pool = pool_with(.workers = 1);
    occupy(pool, &barrier, 1);
    expect_ok(weir_submit(pool, count_task, &counter));
    for (int i = 0; i < 8; i++)
        threads[i] = thread_of(drain, NULL);
    expect_eq(weir_pool_drain(pool, WEIR_MS(10)), -ETIMEDOUT);
    barrier_open(&barrier, 1);
    for (int i = 0; i < 8; i++)
        expect_eq(join(threads[i]), 1);
    expect_ok(weir_pool_destroy(pool));
}

static void *submit_barrier(void *unused)
{
    (void)unused;
    return (void *)(long)weir_submit(pool, barrier_task, &barrier);
}

/* The window is tiny, but ThreadSanitizer sees a wake-up that is not ordered before the free. */
START_TEST(destroy_waits_for_a_producer_that_is_waking_a_worker)
{
    barrier_init(&barrier);
    for (int round = 0; round < 10; round++) {
        pool = pool_with(.workers = 1);
        expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
        const pthread_t producer = thread_of(submit_barrier, NULL);
        barrier_await(&barrier, 1);
        barrier_open(&barrier, 1);
        expect_ok(weir_pool_destroy(pool));
        expect_ok(join(producer));
    }
}

static void *destroy(void *unused)
{
    (void)unused;
    return (void *)(long)weir_pool_destroy(pool);
}

START_TEST(destroy_turns_a_blocked_batch_away)
{
    pool = pool_with(.workers = 1, .capacity = 7);
    occupy(pool, &barrier, 1);
    const pthread_t producer = thread_of(submit_hundred, NULL);
    eventually(stats_of(pool).queued == 7);
    const pthread_t destroyer = thread_of(destroy, NULL);
    expect_eq(join(producer), 7);
    barrier_open(&barrier, 1);
    expect_ok(join(destroyer));
    expect_eq(counter, 7);
}

static struct barrier hook_barrier;
static weir_job *awaited;

static void wait_in_first_stop_hook(int index, void *ctx)
{
    (void)index, (void)ctx;
    if (stopped++ > 0)
        return;
    barrier_task(&hook_barrier);
    expect_ok(weir_job_wait(awaited, WEIR_FOREVER));
}

static int submit_from_job(weir_job *self, void *unused)
{
    (void)self, (void)unused;
    return weir_submit(pool, count_task, &counter);
}

/* A worker that is leaving cannot submit, and drain does not wait for it. */
START_TEST(a_stop_hook_runs_no_job_on_its_own_stack)
{
    barrier_init(&hook_barrier);
    pool = pool_with(.workers = 2, .worker_stop = wait_in_first_stop_hook);
    expect_ok(weir_pool_resize(pool, 1));
    barrier_await(&hook_barrier, 1);
    occupy(pool, &barrier, 1);
    awaited = make_job(pool, submit_from_job, NULL, NULL);
    barrier_open(&hook_barrier, 1);
    expect_eq(weir_job_wait(awaited, WEIR_MS(50)), -ETIMEDOUT);
    barrier_open(&barrier, 1);
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, 1);
    weir_job_release(awaited);
}

static void count_range(size_t begin, size_t end, void *unused)
{
    (void)unused;
    counter += end - begin;
}

static void loop_in_hook(int index, void *ctx)
{
    (void)index, (void)ctx;
    expect_ok(weir_for(pool, 10, count_range, NULL));
}

START_TEST(a_pool_that_cannot_start_runs_no_hook)
{
    const size_t stack = 256 << 20;
    struct rlimit limit;
    expect_ok(getrlimit(RLIMIT_AS, &limit));
    limit.rlim_cur = (rlim_t)status_field("VmSize") * 1024 + stack * 5 / 2;
    expect_ok(setrlimit(RLIMIT_AS, &limit));
    const int rc = weir_pool_create(&pool, WEIR_POOL_OPTS(.workers = 4, .stack_size = stack,
                                                          .worker_start = loop_in_hook,
                                                          .worker_stop = loop_in_hook));
    expect(rc < 0 && pool == NULL && counter == 0);
}

static bool is_quiet(void)
{
    const long switches = context_switches();
    const weir_ns cpu = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    usleep(150000);
    return context_switches() - switches <= 1 &&
           clock_read(CLOCK_PROCESS_CPUTIME_ID) - cpu < WEIR_MS(2);
}

START_TEST(nothing_wakes_while_there_is_nothing_to_do)
{
    pool = pool_with(.workers = 4, .capacity = 1);
    expect_ok(weir_submit(pool, count_task, &counter));
    eventually(is_quiet());
    expect_eq(status_field("Threads"), 5); /* no timer, no reaper */
    expect_ok(weir_start(pool, fail_job, NULL, WEIR_JOB_OPTS(.delay_ns = WEIR_SEC(3600)), NULL));
    expect_ok(weir_pool_pause(pool));
    const pthread_t producer = thread_of(submit_until_refused, NULL);
    eventually(is_quiet());
    expect_ok(weir_pool_cancel(pool));
    join(producer);
    expect_eq(weir_pool_destroy(pool), 1);
}

START_TEST(a_fast_producer_needs_flat_memory)
{
    pool = pool_with(.workers = 2);
    const long before = status_field("VmHWM");
    for (size_t i = 0; i < 10000000; i++)
        expect_ok(weir_submit(pool, count_task, &counter));
    expect_ok(weir_pool_destroy(pool));
    expect(counter == 10000000 && status_field("VmHWM") - before < 2048);
}

START_TEST(calls_fail_in_a_forked_child)
{
    pool = pool_with(.workers = 2);
    weir_group *group = group_with(pool, .collect = true);
    barrier_init(&barrier);
    weir_job *job = start_with(pool, barrier_job, &barrier, .group = group);
    const pthread_t producer = thread_of(submit_until_refused, NULL);
    const pid_t pid = fork();
    if (pid == 0) {
        const int codes[] = {weir_submit(pool, count_task, NULL),
                             weir_start(pool, fail_job, NULL, NULL, NULL),
                             weir_pool_drain(pool, WEIR_FOREVER),
                             weir_job_wait(job, WEIR_FOREVER),
                             weir_job_cancel(job),
                             weir_group_fd(group),
                             weir_group_destroy(group),
                             weir_pool_destroy(pool)};
        weir_job_release(job);
        for (size_t i = 0; i < sizeof codes / sizeof *codes; i++)
            if (codes[i] != -ECHILD)
                _exit(1);
        execlp("true", "true", NULL);
        _exit(2);
    }
    int status;
    expect(waitpid(pid, &status, 0) == pid && status == 0);
    barrier_open(&barrier, 1);
    expect_eq(finish(job).state, WEIR_SUCCEEDED);
    expect_ok(weir_pool_close(pool));
    join(producer);
    expect_ok(weir_group_destroy(group));
    expect_ok(weir_pool_destroy(pool));
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "pool");
    tcase_add_loop_test(tests, each_task_runs_once, 0, 6);
    tcase_add_test(tests, bad_arguments_are_refused);
    tcase_add_test(tests, options_may_be_older_or_newer);
    tcase_add_test(tests, the_ring_holds_exactly_its_capacity);
    tcase_add_test(tests, a_blocked_producer_takes_a_single_free_slot);
    tcase_add_test(tests, close_turns_blocked_producers_away);
    tcase_add_test(tests, a_batch_says_how_many_it_took);
    tcase_add_loop_test(tests, submitting_from_inside_spills_over_even_after_close, 1, 4);
    tcase_add_test(tests, no_work_waits_while_a_worker_sleeps);
    tcase_add_test(tests, tasks_in_a_run_count_against_the_capacity);
    tcase_add_test(tests, no_task_is_stuck_behind_a_slow_one_while_the_ring_stays_busy);
    tcase_add_test(tests, longer_tasks_start_in_order_of_arrival);
    tcase_add_test(tests, a_task_that_resubmits_itself_starves_nobody);
    tcase_add_test(tests, two_pools_are_independent);
    tcase_add_test(tests, pausing_under_load_loses_nothing);
    tcase_add_test(tests, a_paused_pool_starts_nothing);
    tcase_add_test(tests, resize_grows_and_shrinks);
    tcase_add_test(tests, idle_workers_retire_and_come_back);
    tcase_add_test(tests, eight_threads_drain_together);
    if (!under_valgrind) /* Helgrind takes the end of an unlock for a race with the destroy */
        tcase_add_test(tests, destroy_waits_for_a_producer_that_is_waking_a_worker);
    tcase_add_test(tests, destroy_turns_a_blocked_batch_away);
    tcase_add_test(tests, a_stop_hook_runs_no_job_on_its_own_stack);
    tcase_add_test(tests, calls_fail_in_a_forked_child);
    TCase *cycles = add_case(suite, "cycles");
    tcase_set_timeout(cycles, 3600);
    tcase_add_test(cycles, many_life_cycles_lose_nothing);
    if (!instrumented) { /* the checkers have threads and memory of their own */
        tcase_add_test(tests, a_pool_that_cannot_start_runs_no_hook);
        tcase_add_test(tests, nothing_wakes_while_there_is_nothing_to_do);
        tcase_add_test(tests, a_fast_producer_needs_flat_memory);
    }
}
