/* One job at a time: results, timers, retries, dependencies and cancelling. */
#include "support.h"

#define HOUR WEIR_SEC(3600)

static weir_pool *pool;
static struct barrier barrier;
static atomic_size_t counter;

static const char *describe(weir_result result)
{
    static char text[128];
    expect(weir_result_str(&result, text, sizeof text) > 0);
    return text;
}

static int echo(weir_job *self, void *arg)
{
    expect(weir_job_result(self) == NULL && !weir_job_should_stop(self));
    weir_job_set_value(self, arg);
    return 0;
}

START_TEST(handles_carry_results_and_outlive_the_pool)
{
    pool = make_pool(NULL);
    weir_job *good = make_job(pool, echo, &counter, NULL);
    weir_job *bad = start_with(pool, fail_job, &counter, .ctx = &pool);
    expect_eq(weir_pool_destroy(pool), 1);
    expect(weir_job_ctx(good) == &counter && weir_job_ctx(bad) == &pool);
    expect_ok(weir_job_cancel(good));
    const weir_result result = finish(good);
    expect(result.state == WEIR_SUCCEEDED && result.value == &counter && result.attempts == 1);
    expect_eq(weir_result_str(weir_job_result(bad), NULL, 0), 6);
    ck_assert_str_eq(describe(finish(bad)), "exit 7");
}

START_TEST(bad_options_accept_nothing)
{
    pool = make_pool(NULL);
    weir_pool *other = make_pool(NULL);
    weir_group *foreign = make_group(other, NULL);
    weir_job *stranger = make_job(other, echo, NULL, NULL), *job = stranger;
    const weir_job_opts *const bad[] = {
        WEIR_JOB_OPTS(.delay_ns = -1),    WEIR_JOB_OPTS(.timeout_ns = INT64_MIN),
        WEIR_JOB_OPTS(.backoff_ns = -1),  WEIR_JOB_OPTS(.group = foreign),
        WEIR_JOB_OPTS(.after = stranger), &(weir_job_opts){0}};
    for (size_t i = 0; i < 6; i++)
        expect(weir_start(pool, count_job, &counter, bad[i], &job) == -EINVAL && !job);
    expect_eq(weir_start(pool, echo, NULL, WEIR_JOB_OPTS(.reserved1 = 1), NULL), -E2BIG);
    expect_eq(weir_start(pool, NULL, NULL, NULL, NULL), -EINVAL);
    expect_eq(weir_job_wait(stranger, -1), -EINVAL);
    expect(weir_job_wait(NULL, 0) == -EINVAL && weir_job_cancel(NULL) == -EINVAL);
    finish(stranger);
    expect_ok(weir_group_destroy(foreign));
    expect_ok(weir_pool_destroy(other));
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, 0);
}

static void slow_done(weir_job *job, void *ctx)
{
    expect(weir_job_result(job) && weir_worker_index(pool) >= 0);
    expect_eq(weir_job_wait(job, WEIR_FOREVER), -EDEADLK);
    barrier_task(ctx);
}

START_TEST(done_returns_before_anything_is_released)
{
    pool = pool_with(.workers = 2, .max_jobs = 2);
    barrier_init(&barrier);
    weir_job *job = start_with(pool, echo, &barrier, .done = slow_done);
    weir_job *next = start_with(pool, count_job, &counter, .after = job);
    barrier_await(&barrier, 1);
    expect_eq(weir_job_wait(job, WEIR_MS(5)), -ETIMEDOUT);
    expect_eq(weir_pool_drain(pool, 0), -ETIMEDOUT);
    expect_eq(weir_start(pool, echo, NULL, WEIR_JOB_OPTS(.nowait = true), NULL), -EAGAIN);
    expect_eq(counter, 0);
    barrier_open(&barrier, 1);
    finish(job);
    expect_eq(finish(next).state, WEIR_SUCCEEDED);
    expect_ok(weir_pool_destroy(pool));
}

static int start_many_inside(weir_job *self, void *unused)
{
    (void)self;
    for (int i = 0; i < 200; i++)
        expect_ok(weir_start(pool, count_job, &counter, NULL, unused));
    return barrier_job(self, &barrier);
}

static void *start_one(void *unused)
{
    return (void *)(long)weir_start(pool, count_job, &counter, NULL, unused);
}

START_TEST(max_jobs_blocks_outside_and_not_inside)
{
    pool = pool_with(.workers = 1, .max_jobs = 201);
    barrier_init(&barrier);
    expect_ok(weir_start(pool, start_many_inside, NULL, NULL, NULL));
    barrier_await(&barrier, 1);
    expect_eq(stats_of(pool).jobs, 201);
    expect_eq(weir_start(pool, echo, NULL, WEIR_JOB_OPTS(.nowait = true), NULL), -EAGAIN);
    const pthread_t producer = thread_of(start_one, NULL);
    expect_eq(weir_pool_drain(pool, WEIR_MS(5)), -ETIMEDOUT);
    if (_i)
        expect_ok(weir_pool_close(pool));
    else
        barrier_open(&barrier, 1);
    expect_eq(join(producer), _i ? -ESHUTDOWN : 0);
    barrier_open(&barrier, 1);
    expect_ok(weir_pool_destroy(pool));
    expect_eq(counter, _i ? 200 : 201);
}

static char order[16];

static int note(weir_job *self, void *letter)
{
    (void)self;
    order[counter++] = *(const char *)letter;
    return 0;
}

START_TEST(urgent_jobs_pass_a_full_ring)
{
    pool = pool_with(.workers = 1, .capacity = 2);
    occupy(pool, &barrier, 1);
    expect_ok(weir_start(pool, note, "a", NULL, NULL));
    expect_ok(weir_start(pool, note, "b", NULL, NULL));
    expect_eq(weir_start(pool, note, "c", WEIR_JOB_OPTS(.nowait = true), NULL), -EAGAIN);
    expect_ok(weir_start(pool, note, "X", WEIR_JOB_OPTS(.urgent = true), NULL));
    expect_ok(weir_start(pool, note, "Y", WEIR_JOB_OPTS(.urgent = true), NULL));
    barrier_open(&barrier, 1);
    expect_ok(weir_pool_destroy(pool));
    ck_assert_str_eq(order, "XYab");
}

static int check_due(weir_job *self, void *due)
{
    expect(clock_now() >= *(weir_ns *)due);
    return count_job(self, &counter);
}

START_TEST(no_timer_fires_early_or_is_lost)
{
    static weir_ns due[2000];
    uint64_t random = test_seed();
    pool = pool_with(.workers = 2);
    weir_job *distant = start_with(pool, fail_job, NULL, .delay_ns = WEIR_FOREVER);
    for (int i = 0; i < 2000; i++) {
        const weir_ns delay = (weir_ns)next_random(&random) % WEIR_MS(20);
        due[i] = clock_now() + delay;
        expect_ok(weir_start(pool, check_due, &due[i], WEIR_JOB_OPTS(.delay_ns = delay), NULL));
    }
    eventually(counter == 2000);
    expect(weir_job_wait(distant, 0) == -ETIMEDOUT && stats_of(pool).waiting == 1);
    expect_ok(weir_job_cancel(distant));
    expect_eq(finish(distant).attempts, 0);
    expect_eq(weir_pool_destroy(pool), 1);
}

static int poll_for_ever(weir_job *self, void *delay)
{
    counter++;
    return weir_again(self, *(weir_ns *)delay);
}

START_TEST(extreme_times_saturate)
{
    pool = pool_with(.workers = 1);
    weir_job *patient = start_with(pool, echo, NULL, .timeout_ns = WEIR_FOREVER - 1);
    expect_ok(weir_job_wait(patient, WEIR_FOREVER - 1));
    weir_job_release(patient);
    expect_eq(finish(make_job(pool, poll_for_ever, &(weir_ns){-1}, NULL)).code, -EINVAL);
    weir_job *parked = make_job(pool, poll_for_ever, &(weir_ns){WEIR_FOREVER - 1}, NULL);
    weir_job *retry = start_with(pool, fail_job, NULL, .attempts = 9, .backoff_ns = WEIR_FOREVER);
    eventually(stats_of(pool).waiting == 2);
    expect_eq(weir_pool_drain(pool, WEIR_MS(5)), -ETIMEDOUT);
    expect_ok(weir_pool_cancel(pool));
    expect(finish(parked).state == WEIR_CANCELLED && finish(retry).attempts == 1 && counter == 2);
    expect_eq(weir_pool_destroy(pool), 3);
}

START_TEST(a_parked_job_times_out_without_another_call)
{
    pool = pool_with(.workers = 1);
    const weir_ns start = clock_now();
    const weir_result result = finish(
        start_with(pool, poll_for_ever, &(weir_ns){HOUR}, .timeout_ns = WEIR_MS(5), .attempts = 3));
    expect(counter == 3 && clock_now() - start >= WEIR_MS(15));
    ck_assert_str_eq(describe(result), "timed out after 3 attempts");
    for (weir_ns delay = 0; delay < 2; delay++)
        expect_eq(finish(start_with(pool, poll_for_ever, &delay, .timeout_ns = WEIR_MS(5))).state,
                  WEIR_TIMED_OUT);
    expect_eq(weir_pool_destroy(pool), 3);
}

static int run_until_told(weir_job *self, void *code)
{
    counter++;
    eventually(weir_job_should_stop(self));
    return (int)(long)code;
}

START_TEST(returning_zero_is_success_whatever_fired)
{
    pool = pool_with(.workers = 1);
    weir_result result =
        finish(start_with(pool, run_until_told, 0, .timeout_ns = 1, .attempts = 5));
    expect(result.state == WEIR_SUCCEEDED && result.attempts == 1);
    result = finish(start_with(pool, run_until_told, (void *)1, .timeout_ns = 1));
    expect(result.state == WEIR_TIMED_OUT && result.code == 1);
    for (long code = 0; code < 2; code++) {
        counter = 0;
        weir_job *job = start_with(pool, run_until_told, (void *)code, .attempts = 5);
        eventually(counter == 1);
        expect_ok(weir_job_cancel(job));
        result = finish(job);
        expect(result.state == (code ? WEIR_CANCELLED : WEIR_SUCCEEDED) && result.attempts == 1);
    }
    expect_eq(weir_pool_destroy(pool), 2);
}

static weir_ns times[16];

static int succeed_tenth_time(weir_job *self, void *unused)
{
    (void)self, (void)unused;
    times[counter] = clock_now();
    return ++counter < 10;
}

START_TEST(backoff_doubles_up_to_its_cap)
{
    const weir_ns first = MICROSECONDS(200);
    pool = pool_with(.workers = 2);
    const weir_result result =
        finish(start_with(pool, succeed_tenth_time, NULL, .attempts = 99, .backoff_ns = first));
    expect(result.state == WEIR_SUCCEEDED && result.attempts == 10 && result.code == 0);
    for (int i = 0; i < 9; i++)
        expect(times[i + 1] - times[i] >= first << (i < 6 ? i : 6));
    /* Without the cap, this would take centuries. */
    expect_eq(finish(start_with(pool, fail_job, NULL, .attempts = 70, .backoff_ns = 1)).attempts,
              70);
    expect_eq(weir_pool_destroy(pool), 1);
}

START_TEST(a_long_chain_runs_or_is_cancelled_in_turn)
{
    const size_t length = scaled(200000);
    pool = pool_with(.workers = 2, .max_jobs = SIZE_MAX, .stack_size = 1);
    expect_ok(weir_pool_pause(pool));
    weir_job *first = make_job(pool, _i ? fail_job : echo, NULL, NULL), *last = first;
    for (size_t i = 0; i < length; i++) {
        weir_job *next = start_with(pool, count_job, &counter, .after = last);
        if (last != first)
            weir_job_release(last);
        last = next;
    }
    expect_ok(weir_pool_resume(pool));
    const weir_state state = _i ? WEIR_CANCELLED : WEIR_SUCCEEDED;
    expect(finish(last).state == state && counter == (_i ? 0 : length));
    expect_eq(finish(start_with(pool, echo, NULL, .after = first, .delay_ns = 1)).state, state);
    weir_job_release(first);
    expect_eq(weir_pool_destroy(pool), _i ? length + 2 : 0);
}

static void *wait_for(void *job)
{
    expect_eq(weir_job_wait(job, WEIR_FOREVER), 1);
    return (void *)weir_job_result(job)->state;
}

static void count_done(weir_job *job, void *unused)
{
    (void)job, (void)unused;
    expect(weir_worker_index(pool) >= 0);
    counter++;
}

enum { BEFORE_THE_WAIT, DURING_IT, BY_THE_POOL, BY_INTERRUPT };

START_TEST(every_waiter_hears_of_a_cancel)
{
    pthread_t waiters[8];
    pool = pool_with(.workers = 1);
    occupy(pool, &barrier, 1);
    weir_job *jobs[] = {start_with(pool, fail_job, NULL, .done = count_done),
                        start_with(pool, fail_job, NULL, .done = count_done, .delay_ns = HOUR)};
    for (int i = 0; _i == BEFORE_THE_WAIT && i < 2; i++)
        expect_ok(weir_job_cancel(jobs[i]));
    for (int i = 0; i < 8; i++)
        waiters[i] = thread_of(wait_for, jobs[i % 2]);
    expect_eq(weir_job_wait(jobs[0], WEIR_MS(5)), -ETIMEDOUT);
    for (int i = 0; _i == DURING_IT && i < 2; i++)
        expect_ok(weir_job_cancel(jobs[i]));
    if (_i >= BY_THE_POOL) {
        expect_ok(_i == BY_THE_POOL ? weir_pool_cancel(pool) : weir_pool_interrupt(pool, SIGINT));
        expect_eq((long)start_one(NULL), -ESHUTDOWN);
    }
    expect_eq(counter, 0);
    barrier_open(&barrier, 1);
    expect_eq(weir_pool_destroy(pool), 2);
    for (int i = 0; i < 8; i++)
        expect_eq(join(waiters[i]), WEIR_CANCELLED);
    expect_eq(counter, 2);
    weir_job_release(jobs[0]);
    weir_job_release(jobs[1]);
}

static void *cancel(void *job)
{
    return (void *)(long)weir_job_cancel(job);
}

START_TEST(a_cancel_that_races_with_destroy_loses_no_callback)
{
    for (size_t round = 1; round <= scaled(2000); round++) {
        pool = pool_with(.workers = 1);
        weir_job *job = start_with(pool, fail_job, NULL, .done = count_done);
        const pthread_t canceller = thread_of(cancel, job);
        expect_eq(weir_pool_destroy(pool), 1);
        expect_eq(counter, round);
        expect_ok(join(canceller));
        weir_job_release(job);
    }
}

static void start_after_cancel(void *unused)
{
    expect_eq((long)start_one(unused), -ECANCELED);
    expect_eq(weir_start(pool, echo, NULL, WEIR_JOB_OPTS(.urgent = true), NULL), -ECANCELED);
    counter++;
}

START_TEST(cancelling_works_on_a_paused_pool_and_spares_tasks)
{
    pool = pool_with(.workers = 1);
    expect_ok(weir_pool_pause(pool));
    weir_job *first = make_job(pool, fail_job, NULL, NULL);
    weir_job *second = make_job(pool, fail_job, NULL, NULL);
    expect_ok(weir_submit(pool, start_after_cancel, NULL));
    expect_ok(weir_job_cancel(first));
    ck_assert_str_eq(describe(finish(first)), "cancelled");
    expect_ok(weir_pool_interrupt(pool, 0));
    expect_eq(finish(second).state, WEIR_CANCELLED);
    expect_eq(weir_pool_destroy(pool), 2);
    expect_eq(counter, 1);
}

START_TEST(cancelled_timers_are_freed_at_once)
{
    const size_t count = scaled(1000000);
    pool = pool_with(.workers = 1, .max_jobs = 4096);
    const long before = status_field("VmHWM");
    for (size_t i = 0; i < count; i++) {
        weir_job *job = start_with(pool, fail_job, NULL, .delay_ns = HOUR);
        expect_ok(weir_job_cancel(job));
        weir_job_release(job);
    }
    expect_eq(weir_pool_drain(pool, WEIR_FOREVER), count);
    expect_eq(stats_of(pool).cancelled, count);
    expect(instrumented || status_field("VmHWM") - before < 8192);
    expect_eq(weir_pool_destroy(pool), count);
}

START_TEST(parked_polls_hold_no_worker)
{
    weir_ns delay = HOUR;
    pool = pool_with(.workers = 1);
    for (int i = 0; i < 100; i++)
        expect_ok(weir_start(pool, poll_for_ever, &delay, NULL, NULL));
    expect_eq(finish(make_job(pool, echo, NULL, NULL)).state, WEIR_SUCCEEDED);
    const weir_stats stats = stats_of(pool);
    expect(stats.waiting == 100 && stats.jobs == 100 && stats.threads == 1 && stats.succeeded == 1);
    expect_ok(weir_pool_cancel(pool));
    expect_eq(weir_pool_destroy(pool), 100);
}

static int poll_until_counted(weir_job *self, void *unused)
{
    (void)unused;
    return counter ? 0 : weir_again(self, 0);
}

START_TEST(an_urgent_poll_does_not_starve_the_queue)
{
    pool = pool_with(.workers = 1);
    weir_job *job = start_with(pool, poll_until_counted, NULL, .urgent = true);
    expect_ok(weir_submit(pool, count_task, &counter));
    finish(job);
    expect_ok(weir_pool_destroy(pool));
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "job");
    tcase_add_test(tests, handles_carry_results_and_outlive_the_pool);
    tcase_add_test(tests, bad_options_accept_nothing);
    tcase_add_test(tests, done_returns_before_anything_is_released);
    tcase_add_loop_test(tests, max_jobs_blocks_outside_and_not_inside, 0, 2);
    tcase_add_test(tests, urgent_jobs_pass_a_full_ring);
    tcase_add_test(tests, no_timer_fires_early_or_is_lost);
    tcase_add_test(tests, extreme_times_saturate);
    tcase_add_test(tests, a_parked_job_times_out_without_another_call);
    tcase_add_test(tests, returning_zero_is_success_whatever_fired);
    tcase_add_test(tests, backoff_doubles_up_to_its_cap);
    tcase_add_loop_test(tests, a_long_chain_runs_or_is_cancelled_in_turn, 0, 2);
    tcase_add_loop_test(tests, every_waiter_hears_of_a_cancel, 0, 4);
    tcase_add_test(tests, cancelling_works_on_a_paused_pool_and_spares_tasks);
    tcase_add_test(tests, a_cancel_that_races_with_destroy_loses_no_callback);
    tcase_add_test(tests, cancelled_timers_are_freed_at_once);
    tcase_add_test(tests, parked_polls_hold_no_worker);
    tcase_add_test(tests, an_urgent_poll_does_not_starve_the_queue);
}
