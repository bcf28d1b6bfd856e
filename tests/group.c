/* Groups. */
#include "support.h"

#include <poll.h>

static weir_pool *pool;
static weir_group *group;
static struct barrier barrier;
static struct gauge gauge;
static atomic_size_t counter;

static void add(weir_job_fn *fn, void *arg)
{
    expect_ok(weir_start(pool, fn, arg, WEIR_JOB_OPTS(.group = group), NULL));
}

static void tear_down(int unsuccessful)
{
    expect_eq(weir_group_destroy(group), unsuccessful);
    expect_eq(weir_pool_destroy(pool), unsuccessful);
}

static void *wait_for_group(void *unused)
{
    (void)unused;
    expect_eq(weir_group_wait(group, WEIR_FOREVER), 1);
    return (void *)(size_t)counter;
}

START_TEST(eight_threads_wait_together)
{
    pthread_t threads[8];
    pool = pool_with(.workers = 1);
    group = make_group(pool, NULL);
    expect_ok(weir_group_wait(group, 0));
    occupy(pool, &barrier, 1);
    add(fail_job, NULL);
    add(count_job, &counter);
    for (int i = 0; i < 8; i++)
        threads[i] = thread_of(wait_for_group, NULL);
    expect_eq(weir_group_wait(group, WEIR_MS(10)), -ETIMEDOUT);
    barrier_open(&barrier, 1);
    for (int i = 0; i < 8; i++)
        expect_eq(join(threads[i]), 1);
    tear_down(1);
}

START_TEST(a_limit_is_reached_and_holds_no_worker)
{
    pool = pool_with(.workers = 4);
    group = group_with(pool, .limit = 3);
    barrier_init(&barrier);
    for (int i = 0; i < 20; i++)
        add(barrier_job, &barrier);
    barrier_await(&barrier, 3);
    finish(make_job(pool, count_job, &counter, NULL));
    expect(stats_of(pool).waiting == 17 && sem_trywait(&barrier.arrived) != 0);
    barrier_open(&barrier, 20);
    tear_down(0);
}

static int in_turn(weir_job *self, void *index)
{
    (void)self;
    gauge_enter(&gauge);
    expect_eq(counter++, (size_t)index);
    gauge_leave(&gauge);
    return 0;
}

START_TEST(a_limit_of_one_keeps_the_order)
{
    pool = pool_with(.workers = 4);
    group = group_with(pool, .limit = 1);
    barrier_init(&barrier);
    add(barrier_job, &barrier);
    for (size_t i = 1; i < scaled(20000); i++)
        add(in_turn, (void *)i);
    expect_ok(weir_start(pool, in_turn, 0, WEIR_JOB_OPTS(.group = group, .urgent = true), NULL));
    barrier_open(&barrier, 1);
    tear_down(0);
    expect(gauge.peak == 1 && counter == scaled(20000));
}

static weir_ns earliest;

static int keep_distance(weir_job *self, void *unused)
{
    (void)self, (void)unused;
    expect(clock_now() >= earliest + (weir_ns)counter++ * WEIR_MS(2));
    return 0;
}

START_TEST(starts_keep_their_interval_after_a_hold_up)
{
    weir_job *jobs[20];
    pool = pool_with(.workers = 2);
    group = group_with(pool, .interval_ns = WEIR_MS(2));
    occupy(pool, &barrier, 2);
    for (int i = 0; i < 20; i++)
        jobs[i] = start_with(pool, keep_distance, NULL, .group = group);
    expect_eq(weir_group_wait(group, WEIR_MS(20)), -ETIMEDOUT);
    expect_ok(weir_job_cancel(jobs[0]));
    expect_ok(weir_job_cancel(jobs[1]));
    earliest = clock_now();
    barrier_open(&barrier, 2);
    for (int i = 0; i < 20; i++)
        finish(jobs[i]);
    tear_down(2);
}

static int hold_and_report(weir_job *self, void *unused)
{
    (void)unused;
    barrier_task(&barrier);
    return weir_job_should_stop(self);
}

START_TEST(failures_halt_the_rest)
{
    const bool let_finish = _i;
    pool = pool_with(.workers = 2);
    group = group_with(pool, .limit = 2, .max_failures = 2, .let_finish = let_finish);
    barrier_init(&barrier);
    weir_job *running = start_with(pool, hold_and_report, NULL, .group = group);
    barrier_await(&barrier, 1);
    expect_ok(weir_pool_pause(pool));
    add(fail_job, NULL);
    add(count_job, &counter);
    add(fail_job, NULL);
    weir_job *queued = start_with(pool, count_job, &counter, .group = group);
    expect_ok(weir_pool_resume(pool));
    expect(finish(queued).state == WEIR_CANCELLED && counter == 1);
    expect_eq(weir_start(pool, fail_job, NULL, WEIR_JOB_OPTS(.group = group), NULL), -ECANCELED);
    barrier_open(&barrier, 1);
    expect_eq(finish(running).state, let_finish ? WEIR_SUCCEEDED : WEIR_CANCELLED);
    tear_down(let_finish ? 3 : 4);
}

START_TEST(cancelling_a_group_leaves_the_rest)
{
    pool = pool_with(.workers = 1);
    group = group_with(pool, .limit = 1);
    occupy(pool, &barrier, 1);
    add(count_job, &counter);
    add(count_job, &counter);
    weir_job *delayed = start_with(pool, fail_job, NULL, .group = group, .delay_ns = WEIR_FOREVER);
    weir_job *outsider = make_job(pool, count_job, &counter, NULL);
    expect_ok(weir_group_cancel(group));
    barrier_open(&barrier, 1);
    expect(finish(delayed).state == WEIR_CANCELLED && finish(outsider).state == WEIR_SUCCEEDED);
    tear_down(3);
    expect_eq(counter, 1);
}

START_TEST(uncollected_results_block_nothing_and_outlive_the_pool)
{
    weir_job *job;
    pool = pool_with(.workers = 2, .capacity = 2, .max_jobs = 2);
    group = group_with(pool, .collect = true);
    expect_eq(weir_group_next(group, WEIR_FOREVER, &job), -ENOENT);
    for (int i = 0; i < 100; i++)
        add(count_job, &counter);
    expect_ok(weir_pool_destroy(pool));
    for (int i = 0; i < 60; i++) {
        expect_ok(weir_group_next(group, 0, &job));
        expect_eq(finish(job).state, WEIR_SUCCEEDED);
    }
    expect_ok(weir_group_destroy(group));
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

START_TEST(the_descriptor_is_readable_exactly_while_there_is_a_job)
{
    weir_job *job;
    pool = pool_with(.workers = 1);
    group = group_with(pool, .collect = true);
    add(count_job, &counter);
    expect_ok(weir_group_wait(group, WEIR_FOREVER));
    const int fd = weir_group_fd(group);
    expect(fd > 2 && fd == weir_group_fd(group));
    barrier_init(&barrier);
    add(barrier_job, &barrier);
    for (int i = 0; i < 2; i++) {
        expect(is_readable(fd, -1));
        expect_ok(weir_group_next(group, 0, &job));
        weir_job_release(job);
        expect(!is_readable(fd, 0));
        expect_eq(weir_group_next(group, 0, &job), i ? -ENOENT : -ETIMEDOUT);
        barrier_open(&barrier, 1);
    }
    tear_down(0);
}

static int scramble(weir_job *self, void *index)
{
    (void)self;
    return (size_t)index % 7 == 3;
}

static void deliver_in_turn(weir_job *job, void *index)
{
    in_turn(job, index);
}

START_TEST(ordered_delivery_holds_no_worker)
{
    const size_t count = scaled(7000) / 7 * 7;
    pool = pool_with(.workers = 3);
    group = group_with(pool, .ordered = true, .collect = true);
    weir_job *first = start_with(pool, scramble, NULL, .group = group, .delay_ns = WEIR_FOREVER);
    for (size_t i = 0; i < count; i++)
        expect_ok(weir_start(pool, scramble, (void *)i,
                             WEIR_JOB_OPTS(.group = group, .delay_ns = (weir_ns)(i * 7919 % 50000),
                                           .done = deliver_in_turn),
                             NULL));
    eventually(stats_of(pool).running == 0 && stats_of(pool).waiting == count + 1);
    expect_eq(counter, 0);
    expect_ok(weir_job_cancel(first));
    weir_job_release(first);
    weir_job *job;
    for (size_t i = 0; weir_group_next(group, WEIR_FOREVER, &job) == 0; i++) {
        expect_eq((size_t)weir_job_ctx(job), i ? i - 1 : 0);
        weir_job_release(job);
    }
    expect(counter == count && gauge.peak == 1);
    tear_down((int)count / 7 + 1);
}

START_TEST(bad_group_arguments_are_refused)
{
    weir_job *job;
    pool = make_pool(NULL);
    expect_eq(weir_group_create(&group, pool, WEIR_GROUP_OPTS(.interval_ns = -1)), -EINVAL);
    expect_eq(weir_group_create(&group, pool, WEIR_GROUP_OPTS(.reserved = {1})), -E2BIG);
    expect_eq(weir_group_create(NULL, pool, NULL), -EINVAL);
    expect(weir_group_wait(NULL, 0) == -EINVAL && weir_group_cancel(NULL) == -EINVAL);
    group = make_group(pool, NULL);
    expect(weir_group_next(group, 0, &job) == -EINVAL && weir_group_fd(group) == -EINVAL);
    expect_eq(weir_group_wait(group, -1), -EINVAL);
    tear_down(0);
}

static void hold_launch(weir_job *job, const weir_launch *launch, void *unused)
{
    (void)job, (void)launch, (void)unused;
    barrier_task(&barrier);
}

START_TEST(a_spawn_that_is_put_off_does_not_outlast_a_halt)
{
    weir_job *job;
    pool = pool_with(.workers = 2);
    group = group_with(pool, .max_failures = 1, .let_finish = true);
    barrier_init(&barrier);
    expect_ok(weir_spawn(pool, WEIR_COMMAND(.argv = WEIR_ARGV("true"), .on_launch = hold_launch),
                         WEIR_JOB_OPTS(.group = group), &job));
    barrier_await(&barrier, 1);
    finish(start_with(pool, fail_job, NULL, .group = group));
    expect_ok(weir_pool_signal(pool, SIGSTOP)); /* there is no child yet; this holds the spawn */
    barrier_open(&barrier, 1);
    const weir_result result = finish(job);
    expect(result.state == WEIR_CANCELLED && result.attempts == 0);
    tear_down(2);
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "group");
    tcase_add_test(tests, eight_threads_wait_together);
    tcase_add_test(tests, a_limit_is_reached_and_holds_no_worker);
    tcase_add_test(tests, a_limit_of_one_keeps_the_order);
    tcase_add_test(tests, starts_keep_their_interval_after_a_hold_up);
    tcase_add_loop_test(tests, failures_halt_the_rest, 0, 2);
    tcase_add_test(tests, cancelling_a_group_leaves_the_rest);
    tcase_add_test(tests, uncollected_results_block_nothing_and_outlive_the_pool);
    tcase_add_test(tests, the_descriptor_is_readable_exactly_while_there_is_a_job);
    tcase_add_test(tests, ordered_delivery_holds_no_worker);
    tcase_add_test(tests, bad_group_arguments_are_refused);
    tcase_add_test(tests, a_spawn_that_is_put_off_does_not_outlast_a_halt);
}
