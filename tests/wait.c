/* Waiting from inside the pool. */
#include "support.h"

static weir_pool *pool;
static weir_group *group;
static struct gauge gauge;
static atomic_size_t counter;
static weir_ns timeout = WEIR_FOREVER;

static long await_value(weir_job *job)
{
    expect_ok(weir_job_wait(job, timeout));
    return (long)finish(job).value;
}

static int fibonacci(weir_job *self, void *arg)
{
    long n = (long)arg;
    gauge_enter(&gauge);
    if (n >= 2) {
        weir_job *first = start_with(pool, fibonacci, (void *)(n - 1), .group = group);
        weir_job *second = start_with(pool, fibonacci, (void *)(n - 2), .group = group);
        gauge_leave(&gauge);
        n = await_value(first);
        n += await_value(second);
        gauge_enter(&gauge);
    }
    gauge_leave(&gauge);
    weir_job_set_value(self, (void *)n);
    return 0;
}

static long run_fibonacci(long n)
{
    return (long)finish(start_with(pool, fibonacci, (void *)n, .group = group)).value;
}

START_TEST(recursion_needs_only_a_ring_of_one)
{
    pool = pool_with(.workers = (size_t)_i, .capacity = 1, .max_jobs = 1);
    const long before = status_field("VmHWM");
    expect_eq(run_fibonacci(instrumented ? 15 : 27), instrumented ? 610 : 196418);
    expect(_i > 1 || stats_of(pool).threads == 1);
    expect(instrumented || status_field("VmHWM") - before < 4096);
    expect_ok(weir_pool_destroy(pool));
}

START_TEST(timed_waits_use_spare_threads)
{
    timeout = WEIR_SEC(600);
    pool = pool_with(.workers = 1, .capacity = 1, .stack_size = 1 << 20);
    expect_eq(run_fibonacci(7), 13);
    const long threads = status_field("Threads");
    expect(stats_of(pool).threads > 1);
    eventually(status_field("Threads") < threads || threads <= 3); /* the spares retire */
    expect_ok(weir_pool_destroy(pool));
}

START_TEST(a_waiter_lends_out_its_group_slot)
{
    pool = pool_with(.workers = (size_t)_i);
    group = group_with(pool, .limit = (size_t)_i);
    expect_eq(run_fibonacci(instrumented ? 9 : 14), instrumented ? 34 : 377);
    timeout = WEIR_SEC(600);
    expect_eq(run_fibonacci(5), 5);
    expect(gauge.peak <= _i);
    expect_ok(weir_group_destroy(group));
    expect_ok(weir_pool_destroy(pool));
}

static int fan_out(weir_job *self, void *depth)
{
    weir_group *own = make_group(pool, NULL);
    for (int i = 0; depth && i < 3; i++)
        expect_ok(weir_start(pool, fan_out, (void *)((long)depth - 1), WEIR_JOB_OPTS(.group = own),
                             NULL));
    expect_ok(weir_group_destroy(own));
    return count_job(self, &counter);
}

START_TEST(nested_groups_need_no_spare)
{
    pool = pool_with(.workers = 1);
    finish(make_job(pool, fan_out, (void *)6, NULL));
    expect(counter == 1093 && stats_of(pool).threads == 1);
    expect_ok(weir_pool_destroy(pool));
}

static int descend(weir_job *self, void *depth)
{
    if (depth)
        finish(make_job(pool, descend, (void *)((size_t)depth - 1), NULL));
    return count_job(self, &counter);
}

START_TEST(a_deep_chain_does_not_overflow_the_stack)
{
    const size_t depth = scaled(100000);
    pool = pool_with(.workers = 1, .stack_size = 2 << 20);
    finish(make_job(pool, descend, (void *)depth, NULL));
    expect_eq(counter, depth + 1);
    expect_ok(weir_pool_destroy(pool));
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void want_mutex(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    counter++;
}

static int wait_with_mutex(weir_job *self, void *unused)
{
    (void)self;
    pthread_mutex_lock(&mutex);
    expect_ok(weir_submit(pool, want_mutex, unused));
    weir_job *child = make_job(pool, count_job, &counter, NULL);
    expect_ok(weir_submit(pool, want_mutex, unused));
    finish(child);
    pthread_mutex_unlock(&mutex);
    return 0;
}

START_TEST(a_waiter_runs_nothing_unrelated)
{
    pool = pool_with(.workers = (size_t)_i);
    for (size_t i = 0; i < scaled(500); i++) {
        finish(make_job(pool, wait_with_mutex, NULL, NULL));
        expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    }
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, 3 * scaled(500));
}

static void ignore(weir_job *job, void *unused)
{
    (void)job, (void)unused;
}

static int wait_with_mutex_for_slow_ones(weir_job *self, void *unused)
{
    (void)self;
    weir_job *process;
    pthread_mutex_lock(&mutex);
    expect_ok(weir_submit(pool, want_mutex, unused));
    finish(start_with(pool, count_job, &counter, .delay_ns = WEIR_MS(200)));
    expect_ok(weir_spawn(pool, WEIR_COMMAND(.argv = WEIR_ARGV("sleep", "0.2")),
                         WEIR_JOB_OPTS(.done = ignore), &process));
    finish(process);
    pthread_mutex_unlock(&mutex);
    return 0;
}

START_TEST(a_waiter_does_not_depend_on_its_stand_in)
{
    pool = pool_with(.workers = 1);
    finish(make_job(pool, wait_with_mutex_for_slow_ones, NULL, NULL));
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, 2);
}

static int wait_for_parent(weir_job *self, void *parent)
{
    (void)self;
    expect_eq(weir_job_wait(parent, WEIR_FOREVER), -EDEADLK);
    return 0;
}

static int wait_in_circles(weir_job *self, void *unused)
{
    expect_eq(weir_job_wait(self, WEIR_FOREVER), -EDEADLK);
    expect_eq(weir_group_wait(group, WEIR_FOREVER), -EDEADLK);
    expect_eq(weir_group_destroy(group), -EDEADLK);
    finish(make_job(pool, wait_for_parent, self, NULL));
    weir_job *later[] = {start_with(pool, count_job, &counter, .after = self),
                         start_with(pool, count_job, &counter, .group = group)};
    for (int i = 0; i < 2; i++) {
        expect_eq(weir_job_wait(later[i], WEIR_FOREVER), -EDEADLK);
        weir_job_release(later[i]);
    }
    return unused != NULL;
}

START_TEST(waits_that_cannot_end_are_refused)
{
    pool = pool_with(.workers = 1);
    group = group_with(pool, .ordered = true);
    finish(start_with(pool, wait_in_circles, NULL, .group = group));
    expect_ok(weir_group_destroy(group));
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, 2);
}

static int wait_for_timer(weir_job *self, void *unused)
{
    (void)self;
    weir_job *distant = start_with(pool, fail_job, unused, .delay_ns = WEIR_FOREVER);
    expect_eq(weir_job_wait(distant, 0), -ETIMEDOUT);
    expect_eq(weir_job_wait(distant, WEIR_MS(1)), -ETIMEDOUT);
    expect_ok(weir_job_cancel(distant));
    return finish(distant).state != WEIR_CANCELLED;
}

static void wait_in_range(size_t begin, size_t end, void *unused)
{
    for (size_t i = begin; i < end; i++)
        expect_eq(finish(make_job(pool, wait_for_timer, unused, NULL)).state, WEIR_SUCCEEDED);
}

START_TEST(ranges_may_wait_too)
{
    pool = pool_with(.workers = 2);
    expect_ok(weir_for(pool, 10, wait_in_range, NULL));
    expect_eq(weir_pool_destroy(pool), 10);
}

static void wait_for_another(weir_job *job, void *unused)
{
    (void)job, (void)unused;
    weir_job *another = start_with(pool, count_job, &counter, .group = group);
    expect_ok(weir_job_wait(another, timeout));
    weir_job_release(another);
}

static int wait_for_callback(weir_job *self, void *unused)
{
    (void)self, (void)unused;
    finish(start_with(pool, count_job, &counter, .group = group, .done = wait_for_another));
    return 0;
}

START_TEST(a_callback_on_a_waiters_stack_may_use_its_slot)
{
    timeout = _i ? WEIR_SEC(600) : WEIR_FOREVER;
    pool = pool_with(.workers = 1);
    group = group_with(pool, .limit = 1);
    finish(start_with(pool, wait_for_callback, NULL, .group = group));
    expect_ok(weir_group_destroy(group));
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, 2);
}

START_TEST(a_waiter_that_does_not_sleep_keeps_its_slot)
{
    pool = pool_with(.workers = 1);
    group = group_with(pool, .limit = 1);
    expect_ok(weir_pool_pause(pool));
    for (int i = 0; i < 2; i++)
        weir_job_release(start_with(pool, wait_with_mutex, NULL, .group = group));
    expect_ok(weir_pool_resume(pool));
    expect_ok(weir_group_destroy(group));
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, 6);
}

static weir_group *limited[3];

/* Each level is in a random group, or in none, and waits in a random way. */
static int mingle(weir_job *self, void *arg)
{
    static struct gauge gauges[4];
    (void)self;
    uint64_t random = (size_t)arg;
    const size_t own = (size_t)arg % 4, depth = (size_t)arg / 4 % 8;
    for (int i = 0; i < 3; i++) {
        gauge_enter(&gauges[own]);
        sched_yield();
        expect(own == 3 || (size_t)gauges[own].now <= own / 2 + 1);
        gauge_leave(&gauges[own]);
        if (depth == 0 || i == 2)
            break;
        const size_t dice = next_random(&random) % 65536, next = dice % 4;
        weir_job *child = start_with(pool, mingle, (void *)(dice * 32 + (depth - 1) * 4 + next),
                                     .group = next < 3 ? limited[next] : NULL);
        expect_ok(weir_job_wait(child, dice / 4 % 4 ? WEIR_FOREVER : WEIR_SEC(600)));
        weir_job_release(child);
    }
    return 0;
}

START_TEST(limits_hold_through_waits_across_groups)
{
    pool = pool_with(.workers = 3);
    for (size_t i = 0; i < 3; i++)
        limited[i] = group_with(pool, .limit = i / 2 + 1);
    for (size_t i = 0; i < scaled(200); i++) {
        weir_job_release(
            make_job(pool, mingle, (void *)(((size_t)test_seed() + i) * 32 + 4 * 4 + 3), NULL));
        if (i % 4 == 3)
            expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    }
    expect_ok(weir_pool_destroy(pool));
    for (size_t i = 0; i < 3; i++)
        expect_ok(weir_group_destroy(limited[i]));
}

enum { TIMED, CHAINED, TIMED_GROUP, LIMITED_GROUP, CANCELLED_GROUP, WAYS };

static int wait_asleep(weir_job *self, void *arg)
{
    (void)self;
    const long way = (long)arg;
    if (way == TIMED || way == CHAINED) {
        weir_job *first = make_job(pool, count_job, &counter, NULL);
        if (way == CHAINED)
            finish(start_with(pool, count_job, &counter, .after = first));
        expect_ok(weir_job_wait(first, WEIR_SEC(600)));
        weir_job_release(first);
        return 0;
    }
    weir_group *own = group_with(pool, .limit = way == LIMITED_GROUP ? 2 : 0);
    for (int i = 0; i < 6; i++)
        weir_job_release(start_with(pool, count_job, &counter, .group = own));
    if (way == TIMED_GROUP)
        expect_ok(weir_group_wait(own, WEIR_SEC(600)));
    if (way == CANCELLED_GROUP)
        expect_ok(weir_group_cancel(own));
    return weir_group_destroy(own) < 0;
}

START_TEST(a_backlog_of_waiters_does_not_get_a_thread_each)
{
    pool = pool_with(.workers = 1, .stack_size = 1 << 20);
    expect_ok(weir_pool_pause(pool));
    for (size_t i = 0; i < scaled(1000); i++)
        expect_ok(weir_start(pool, wait_asleep, (void *)(long)_i, NULL, NULL));
    expect_ok(weir_pool_resume(pool));
    expect(weir_pool_drain(pool, WEIR_FOREVER) >= 0);
    expect(stats_of(pool).threads < 100);
    expect_eq(stats_of(pool).failed, 0);
    weir_pool_destroy(pool);
}

static int run_until_told(weir_job *self, void *unused)
{
    (void)unused;
    eventually(weir_job_should_stop(self));
    return 1;
}

static int race(weir_job *self, void *unused)
{
    (void)self;
    weir_job *winner;
    weir_group *own = group_with(pool, .collect = true);
    weir_job_release(start_with(pool, run_until_told, unused, .group = own));
    weir_job_release(start_with(pool, run_until_told, unused, .group = own));
    weir_job_release(start_with(pool, count_job, &counter, .group = own));
    expect_ok(weir_group_next(own, WEIR_FOREVER, &winner));
    expect_eq(finish(winner).state, WEIR_SUCCEEDED);
    expect_ok(weir_group_cancel(own));
    return weir_group_destroy(own) != 2;
}

START_TEST(the_first_to_end_is_not_held_up_by_a_slow_one)
{
    pool = pool_with(.workers = 3);
    for (int i = 0; i < 20; i++)
        expect_eq(finish(make_job(pool, race, NULL, NULL)).state, WEIR_SUCCEEDED);
    expect_eq(weir_pool_destroy(pool), 40);
}

static int gather(weir_job *self, void *depth)
{
    weir_group *own = group_with(pool, .collect = true);
    for (int i = 0; depth && i < 3; i++)
        weir_job_release(start_with(pool, gather, (void *)((long)depth - 1), .group = own));
    for (weir_job *job; weir_group_next(own, WEIR_FOREVER, &job) == 0;)
        weir_job_release(job);
    expect_ok(weir_group_destroy(own));
    return count_job(self, &counter);
}

START_TEST(collecting_recursively_needs_few_spares)
{
    pool = pool_with(.workers = 1, .stack_size = 1 << 20);
    finish(make_job(pool, gather, (void *)(instrumented ? 4L : 8L), NULL));
    expect_eq(counter, instrumented ? 121 : 9841);
    expect(stats_of(pool).threads < 100);
    expect_ok(weir_pool_destroy(pool));
}

static int wait_for_own_chain(weir_job *self, void *unused)
{
    (void)unused;
    weir_job *next = start_with(pool, count_job, &counter, .after = self);
    weir_job *last = start_with(pool, count_job, &counter, .after = next);
    expect_eq(weir_job_wait(last, WEIR_FOREVER), -EDEADLK);
    weir_job_release(next);
    weir_job_release(last);
    return 0;
}

START_TEST(waiting_for_a_distant_dependant_is_refused)
{
    pool = pool_with(.workers = 1);
    finish(make_job(pool, wait_for_own_chain, NULL, NULL));
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, 2);
}

static int fan_out_timed(weir_job *self, void *depth)
{
    weir_group *own = make_group(pool, NULL);
    for (int i = 0; depth && i < 4; i++)
        weir_job_release(start_with(pool, fan_out_timed, (void *)((long)depth - 1), .group = own));
    expect_ok(weir_group_wait(own, WEIR_SEC(600)));
    expect_ok(weir_group_destroy(own));
    return count_job(self, &counter);
}

START_TEST(timed_group_waits_recurse_depth_first)
{
    pool = pool_with(.workers = 1, .stack_size = 1 << 20);
    finish(make_job(pool, fan_out_timed, (void *)(instrumented ? 3L : 6L), NULL));
    expect_eq(counter, instrumented ? 85 : 5461);
    expect(stats_of(pool).threads < 300); /* 1,365 of the jobs wait */
    expect_ok(weir_pool_destroy(pool));
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "wait");
    tcase_add_loop_test(tests, recursion_needs_only_a_ring_of_one, 1, 4);
    tcase_add_test(tests, timed_waits_use_spare_threads);
    tcase_add_loop_test(tests, a_waiter_lends_out_its_group_slot, 1, 3);
    tcase_add_test(tests, nested_groups_need_no_spare);
    tcase_add_test(tests, a_deep_chain_does_not_overflow_the_stack);
    tcase_add_loop_test(tests, a_waiter_runs_nothing_unrelated, 1, 3);
    tcase_add_test(tests, waits_that_cannot_end_are_refused);
    tcase_add_test(tests, ranges_may_wait_too);
    tcase_add_test(tests, a_waiter_does_not_depend_on_its_stand_in);
    tcase_add_loop_test(tests, a_callback_on_a_waiters_stack_may_use_its_slot, 0, 2);
    tcase_add_test(tests, a_waiter_that_does_not_sleep_keeps_its_slot);
    tcase_add_test(tests, limits_hold_through_waits_across_groups);
    tcase_add_loop_test(tests, a_backlog_of_waiters_does_not_get_a_thread_each, 0, WAYS);
    tcase_add_test(tests, the_first_to_end_is_not_held_up_by_a_slow_one);
    tcase_add_test(tests, collecting_recursively_needs_few_spares);
    tcase_add_test(tests, waiting_for_a_distant_dependant_is_refused);
    tcase_add_test(tests, timed_group_waits_recurse_depth_first);
}
