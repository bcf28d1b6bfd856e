/* What must go on while workers are blocked, and what waiting must not exceed. */
#include "spawning.h"

#include <fcntl.h>
#include <sys/resource.h>

static struct barrier barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_group *group;
static struct gauge gauge;
static atomic_size_t counter;

static void count_done(weir_job *job, void *unused)
{
    (void)job, (void)unused;
    counter++;
}

static void ignore_launch(weir_job *job, const weir_launch *launch, void *unused)
{
    (void)job, (void)launch, (void)unused;
}

/* ---- Waiting while every other thread wants the waiter's mutex ---- */

enum way { CHILD, CHILD_WITH_CALLBACKS, LIMITED_JOB, OWN_GROUP, CHAIN, ORDERED, NEXT, WAYS };
static enum way way;
static weir_ns timeout;

static weir_job *spawn_echo(bool has_callbacks, weir_group *in)
{
    return spawn_with(WEIR_COMMAND(.argv = WEIR_ARGV("echo"), .capture = true,
                                   .on_output = has_callbacks ? ignore_output : NULL,
                                   .on_launch = has_callbacks ? ignore_launch : NULL),
                      WEIR_JOB_OPTS(.group = in, .done = has_callbacks ? count_done : NULL));
}

static void await(weir_job *job)
{
    expect_ok(weir_job_wait(job, timeout));
    weir_job_release(job);
}

static void await_own_group(void)
{
    weir_job *last = NULL;
    weir_group *own = group_with(pool, .ordered = way == ORDERED, .collect = way == NEXT);
    for (int i = 0; i < 4; i++) {
        weir_job_release(last);
        last = i == 1
                   ? spawn_echo(true, own)
                   : start_with(pool, count_job, &counter, .group = own, .delay_ns = i ? 0 : 1000);
    }
    if (way == ORDERED)
        expect_ok(weir_job_wait(last, timeout));
    weir_job_release(last);
    for (int i = 0; way == NEXT && i < 4; i++) {
        expect_ok(weir_group_next(own, timeout, &last));
        weir_job_release(last);
    }
    expect_ok(weir_group_wait(own, timeout));
    expect_ok(weir_group_destroy(own));
}

static int wait_with_mutex(weir_job *self, void *unused)
{
    (void)self, (void)unused;
    pthread_mutex_lock(&mutex);
    if (way == CHILD || way == CHILD_WITH_CALLBACKS) {
        await(spawn_echo(way == CHILD_WITH_CALLBACKS, NULL));
    } else if (way == LIMITED_JOB) {
        weir_job_release(spawn_echo(true, group));
        weir_job_release(start_with(pool, count_job, &counter, .group = group));
        await(start_with(pool, count_job, &counter, .group = group));
    } else if (way == CHAIN) {
        weir_job *last = spawn_echo(true, NULL);
        for (size_t i = 0; i < scaled(20000); i++) {
            weir_job *next = start_with(pool, count_job, &counter, .after = last);
            weir_job_release(last);
            last = next;
        }
        await(last);
    } else {
        await_own_group();
    }
    pthread_mutex_unlock(&mutex);
    return 0;
}

/* With and without a thread to spare, and with and without a timeout. */
START_TEST(a_waiter_needs_no_other_thread)
{
    way = (enum way)(_i / 4);
    timeout = _i & 1 ? WEIR_SEC(600) : WEIR_FOREVER;
    replace_pool(WEIR_POOL_OPTS(.workers = 2, .processes = 2, .max_threads = _i & 2 ? 2 : 0));
    group = group_with(pool, .limit = 1);
    expect_ok(weir_pool_pause(pool));
    for (int i = 0; i < 4; i++)
        weir_job_release(make_job(pool, wait_with_mutex, NULL, NULL));
    for (int i = 0; i < 6; i++)
        weir_job_release(spawn_echo(way != CHILD, NULL));
    expect_ok(weir_pool_resume(pool));
    expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    expect_ok(weir_group_destroy(group));
}

/* ---- Children while every worker is blocked ---- */

START_TEST(children_start_drain_and_time_out_with_no_worker)
{
    weir_job *jobs[6];
    replace_pool(WEIR_POOL_OPTS(.workers = 2, .processes = 1));
    occupy(pool, &barrier, 2);
    for (int i = 0; i < 6; i++) /* each has callbacks waiting when the next is to start */
        jobs[i] =
            spawn_with(WEIR_COMMAND(SH("head -c 200000 /dev/zero"), .on_output = ignore_output),
                       WEIR_JOB_OPTS(.done = count_done));
    weir_job *large = spawn(SH("head -c 3000000 /dev/zero"), .capture = true);
    expect_ok(weir_job_wait(large, WEIR_FOREVER));
    expect_eq(finish(large).out_len, 3000000);
    expect_outcome(spawn_with(WEIR_COMMAND(SH("exec sleep 60")),
                              WEIR_JOB_OPTS(.timeout_ns = WEIR_MS(10), .attempts = 2)),
                   "timed out after 2 attempts");
    weir_job *chatty =
        spawn_with(WEIR_COMMAND(SH("echo; exec sleep 600"), .on_output = ignore_output),
                   WEIR_JOB_OPTS(.timeout_ns = WEIR_MS(100)));
    expect_outcome(spawn(SH(":")), "succeeded"); /* which needs the one slot */
    expect_eq(counter, 0);
    barrier_open(&barrier, 2);
    expect_outcome(chatty, "timed out");
    for (int i = 0; i < 6; i++)
        expect_outcome(jobs[i], "succeeded");
}

static int talk_to_helper(weir_job *self, void *unused)
{
    (void)self, (void)unused;
    struct lifeline said = lifeline_open();
    weir_job *helper = spawn(SH("echo 7"), .stdout_fd = said.theirs);
    const long answer = lifeline_read(&said);
    return finish(helper).code != 0 || answer != 7;
}

START_TEST(the_only_worker_may_talk_to_a_helper)
{
    replace_pool(WEIR_POOL_OPTS(.workers = 1));
    expect_eq(finish(make_job(pool, talk_to_helper, NULL, NULL)).state, WEIR_SUCCEEDED);
}

static void count_bytes(weir_job *job, const weir_output *output, void *unused)
{
    (void)job, (void)unused;
    counter += output->len;
}

START_TEST(time_stalled_by_the_host_does_not_count)
{
    const weir_ns limit = instrumented ? WEIR_SEC(3) : WEIR_SEC(1);
    struct lifeline go = lifeline_open();
    weir_job *jobs[] = {spawn_with(WEIR_COMMAND(SH("read go; head -c 5000000 /dev/zero"),
                                                .stdin_fd = go.ours, .on_output = count_bytes),
                                   WEIR_JOB_OPTS(.timeout_ns = limit)),
                        spawn_with(WEIR_COMMAND(SH("read go; echo; exit 3"), .stdin_fd = go.ours,
                                                .on_output = count_bytes),
                                   WEIR_JOB_OPTS(.timeout_ns = limit))};
    eventually(stats_of(pool).processes == 2);
    occupy(pool, &barrier, 2);
    close(go.theirs);
    expect_eq(weir_job_wait(jobs[0], limit + limit / 4), -ETIMEDOUT);
    barrier_open(&barrier, 2);
    expect_outcome(jobs[0], "succeeded");
    expect_outcome(jobs[1], "exit 3");
    expect_eq(counter, 5000001);
}

static struct lifeline hold;

static void spawn_from_callback(void)
{
    group = group_with(pool, .limit = 1);
    for (int i = 0; i < 2; i++) { /* the second is in line for the group's slot, behind the first */
        weir_job *job = spawn_with(WEIR_COMMAND(SH(":")), WEIR_JOB_OPTS(.group = group));
        expect_eq(weir_job_wait(job, WEIR_FOREVER), -EDEADLK);
        weir_job_release(job);
    }
    close(hold.theirs);
}

static void spawn_on_output(weir_job *job, const weir_output *output, void *unused)
{
    (void)job, (void)output, (void)unused;
    spawn_from_callback();
}

static void spawn_on_launch(weir_job *job, const weir_launch *launch, void *unused)
{
    (void)job, (void)launch, (void)unused;
    spawn_from_callback();
}

START_TEST(a_callback_that_waits_for_its_own_childs_slot_is_refused)
{
    hold = lifeline_open();
    replace_pool(WEIR_POOL_OPTS(.processes = 1));
    expect_outcome(spawn(SH("echo; cat"), .stdin_fd = hold.ours, .capture = true,
                         .on_output = _i ? spawn_on_output : NULL,
                         .on_launch = _i ? NULL : spawn_on_launch),
                   "succeeded");
    expect_ok(weir_group_destroy(group));
}

/* ---- Circles across threads ---- */

static weir_job *pair[2];

static int wait_for_the_other(weir_job *self, void *other)
{
    (void)self;
    barrier_task(&barrier);
    const int rc = weir_job_wait(*(weir_job **)other, WEIR_FOREVER);
    counter += rc == -EDEADLK;
    return 0;
}

START_TEST(one_of_two_that_wait_for_each_other_is_refused)
{
    barrier_init(&barrier);
    for (int i = 0; i < 2; i++)
        pair[i] = make_job(pool, wait_for_the_other, &pair[!i], NULL);
    barrier_await(&barrier, 2);
    barrier_open(&barrier, 2);
    expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    expect_eq(counter, 1);
    for (int i = 0; i < 2; i++)
        weir_job_release(pair[i]);
}

static weir_job *outer;

static int wait_for_outer(weir_job *self, void *unused)
{
    (void)self, (void)unused;
    counter += weir_job_wait(outer, WEIR_FOREVER) == -EDEADLK;
    return 0;
}

static int run_until_told(weir_job *self, void *unused)
{
    (void)unused;
    counter++;
    barrier_open(&barrier, 1);
    eventually(weir_job_should_stop(self));
    return 0;
}

/* It gives up on a job that it has lent its slot to, once that has started. */
static int lend_and_time_out(weir_job *self, void *waits_back)
{
    outer = self;
    weir_job *borrower =
        start_with(pool, waits_back ? wait_for_outer : run_until_told, NULL, .group = group);
    while (counter == 0)
        weir_job_wait(borrower, WEIR_MS(20));
    expect_ok(weir_job_cancel(borrower));
    weir_job_release(borrower);
    return 0;
}

START_TEST(a_lender_whose_wait_times_out_gets_a_slot_back)
{
    group = group_with(pool, .limit = _i ? 1 : 2);
    barrier_init(&barrier);
    if (!_i) /* this one ends while the borrower runs on */
        weir_job_release(start_with(pool, barrier_job, &barrier, .group = group));
    finish(start_with(pool, lend_and_time_out, _i ? &counter : NULL, .group = group));
    expect_ok(weir_group_destroy(group));
}

static int want_mutex(weir_job *self, void *unused)
{
    (void)self, (void)unused;
    return pthread_mutex_lock(&mutex) || pthread_mutex_unlock(&mutex);
}

static int wait_behind_one_that_is_stuck(weir_job *self, void *unused)
{
    (void)self;
    pthread_mutex_lock(&mutex);
    weir_job_release(start_with(pool, want_mutex, unused, .group = group));
    weir_job_release(start_with(pool, count_job, &counter, .group = group));
    finish(start_with(pool, count_job, &counter, .group = group));
    return pthread_mutex_unlock(&mutex);
}

START_TEST(a_waiter_gets_past_a_job_in_line_that_wants_its_mutex)
{
    replace_pool(WEIR_POOL_OPTS(.workers = 1));
    group = group_with(pool, .limit = 2);
    finish(make_job(pool, wait_behind_one_that_is_stuck, NULL, NULL));
    expect_ok(weir_group_destroy(group));
}

/* ---- Threads ---- */

static int take_a_while(weir_job *self, void *unused)
{
    (void)self, (void)unused;
    gauge_enter(&gauge);
    usleep(2000);
    gauge_leave(&gauge);
    return 0;
}

static int collect_one_by_one(weir_job *self, void *unused)
{
    (void)self;
    weir_group *own = group_with(pool, .collect = true);
    for (int i = 0; i < 100; i++)
        weir_job_release(start_with(pool, take_a_while, unused, .group = own));
    for (weir_job *job; weir_group_next(own, WEIR_FOREVER, &job) == 0;)
        weir_job_release(job);
    return weir_group_destroy(own);
}

/* Beside the workers there may be a proxy, and a stand-in that has yet to step down. */
START_TEST(a_loop_of_waits_does_not_multiply_the_workers)
{
    finish(make_job(pool, collect_one_by_one, NULL, NULL));
    expect(gauge.peak <= 4);
}

static size_t max_threads;

static int spawn_and_wait(weir_job *self, void *unused)
{
    (void)self, (void)unused;
    expect((size_t)weir_worker_index(pool) < max_threads);
    gauge_enter(&gauge);
    const int code = finish(spawn(.argv = WEIR_ARGV("true"))).code;
    gauge_leave(&gauge);
    return code;
}

START_TEST(many_waiters_stay_within_max_threads)
{
    if (_i && !instrumented && getuid() == 0) { /* root is exempt from the limit */
        expect(setuid(2000000000U + (uid_t)getpid()) == 0 && chdir("/") == 0);
        expect_ok(setrlimit(RLIMIT_NPROC, &(struct rlimit){512, 512}));
    }
    replace_pool(WEIR_POOL_OPTS(.workers = 2, .max_threads = _i ? 0 : 5, .stack_size = 1 << 18));
    max_threads = stats_of(pool).max_threads;
    expect_eq(max_threads, _i ? 256 : 5);
    for (size_t i = 0; i < scaled(_i ? 1000 : 200); i++)
        weir_job_release(make_job(pool, spawn_and_wait, NULL, NULL));
    expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    expect(stats_of(pool).threads <= max_threads && (size_t)gauge.peak <= max_threads);
    eventually(instrumented || status_field("Threads") <= 3 + 17); /* we, two workers, the reaper */
}

static void note_index(size_t begin, size_t end, void *unused)
{
    (void)unused;
    expect((size_t)weir_worker_index(pool) < max_threads);
    counter += end - begin;
    sched_yield();
}

static void *loop_often(void *unused)
{
    for (size_t i = 0; i < scaled(100); i++)
        expect_ok(weir_for(pool, 10, note_index, NULL));
    return unused;
}

START_TEST(callers_of_a_loop_stay_within_max_threads)
{
    pthread_t threads[6];
    max_threads = 2 + (size_t)_i;
    replace_pool(WEIR_POOL_OPTS(.workers = 2, .max_threads = max_threads));
    for (int i = 0; i < 6; i++)
        threads[i] = thread_of(loop_often, NULL);
    for (int i = 0; i < 6; i++)
        join(threads[i]);
    expect_eq(counter, 60 * scaled(100));
    expect_eq(weir_pool_resize(pool, max_threads + 1), -EINVAL);
    expect_ok(weir_pool_resize(pool, max_threads));
    expect_eq(
        weir_pool_create(&(weir_pool *){NULL}, WEIR_POOL_OPTS(.workers = 3, .max_threads = 2)),
        -EINVAL);
}

static int descend(weir_job *self, void *unused)
{
    (void)self;
    weir_job *deeper = counter ? NULL : make_job(pool, descend, unused, NULL);
    const int rc = deeper ? weir_job_wait(deeper, WEIR_FOREVER) : 0;
    counter += rc == -EAGAIN;
    weir_job_release(deeper);
    return rc != 0 && rc != -EAGAIN;
}

START_TEST(recursion_past_every_stack_is_refused)
{
    replace_pool(WEIR_POOL_OPTS(.workers = 1, .max_threads = 3, .stack_size = 1));
    finish(make_job(pool, descend, NULL, NULL));
    expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    expect(counter >= 1);
}

/* ---- Limits ---- */

static int wait_in_limit(weir_job *self, void *spawns)
{
    (void)self;
    gauge_enter(&gauge);
    finish(spawns ? spawn(.argv = WEIR_ARGV("true"))
                  : start_with(pool, count_job, &counter, .delay_ns = WEIR_MS(1)));
    gauge_leave(&gauge);
    return 0;
}

START_TEST(a_job_that_waits_keeps_its_slot)
{
    group = group_with(pool, .limit = 2);
    for (size_t i = 0; i < scaled(50) + 10; i++)
        weir_job_release(start_with(pool, wait_in_limit, i % 2 ? &counter : NULL, .group = group));
    expect_ok(weir_group_destroy(group));
    expect(gauge.peak <= 2);
}

static pthread_barrier_t meeting;

static int enter_and_leave(weir_job *self, void *unused)
{
    (void)unused;
    gauge_enter(&gauge);
    sched_yield();
    gauge_leave(&gauge);
    return count_job(self, &counter);
}

static void wait_in_range(size_t begin, size_t end, void *unused)
{
    pthread_barrier_wait(&meeting); /* so that one range is on another thread */
    for (size_t i = begin; i < end; i++)
        finish(start_with(pool, enter_and_leave, unused, .group = group));
    expect_eq(weir_group_wait(group, WEIR_FOREVER), -EDEADLK);
}

static int loop_in_limit(weir_job *self, void *unused)
{
    (void)self;
    return weir_for(pool, 2, wait_in_range, unused);
}

START_TEST(a_range_may_wait_in_its_own_jobs_group)
{
    pthread_barrier_init(&meeting, NULL, 2);
    group = group_with(pool, .limit = 1);
    for (int i = 0; i < 10; i++)
        finish(start_with(pool, loop_in_limit, NULL, .group = group));
    expect_ok(weir_group_destroy(group));
    expect(counter == 20 && gauge.peak == 1);
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "starve");
    tcase_add_checked_fixture(tests, open_pool, close_pool);
    tcase_add_loop_test(tests, a_waiter_needs_no_other_thread, 0, 4 * WAYS);
    tcase_add_test(tests, children_start_drain_and_time_out_with_no_worker);
    tcase_add_test(tests, the_only_worker_may_talk_to_a_helper);
    tcase_add_test(tests, time_stalled_by_the_host_does_not_count);
    tcase_add_loop_test(tests, a_callback_that_waits_for_its_own_childs_slot_is_refused, 0, 2);
    tcase_add_test(tests, one_of_two_that_wait_for_each_other_is_refused);
    tcase_add_loop_test(tests, a_lender_whose_wait_times_out_gets_a_slot_back, 0, 2);
    tcase_add_test(tests, a_waiter_gets_past_a_job_in_line_that_wants_its_mutex);
    tcase_add_test(tests, a_loop_of_waits_does_not_multiply_the_workers);
    tcase_add_loop_test(tests, many_waiters_stay_within_max_threads, 0, 2);
    tcase_add_loop_test(tests, callers_of_a_loop_stay_within_max_threads, 0, 2);
    tcase_add_test(tests, recursion_past_every_stack_is_refused);
    tcase_add_test(tests, a_job_that_waits_keeps_its_slot);
    tcase_add_test(tests, a_range_may_wait_in_its_own_jobs_group);
}
