/* A child's input and output. */
#include "spawning.h"

#include <fcntl.h>

enum { MEGABYTE = 1 << 20 };
static char input[MEGABYTE];

START_TEST(a_megabyte_moves_on_each_stream)
{
    for (size_t i = 0; i < sizeof input; i++)
        input[i] = (char)(i * 7 % 251);
    weir_job *job = spawn(.argv = WEIR_ARGV("tee", "/dev/stderr"), .input = input,
                          .input_len = sizeof input, .capture = true);
    expect_ok(weir_job_wait(job, WEIR_FOREVER));
    const weir_result *result = weir_job_result(job);
    expect(result->out_len == MEGABYTE && memcmp(result->out, input, MEGABYTE) == 0);
    expect(result->err_len == MEGABYTE && memcmp(result->err, input, MEGABYTE) == 0);
    expect_eq(result->out[MEGABYTE], '\0');
    weir_job_release(job);
}

START_TEST(a_child_need_not_read_its_input)
{
    expect_outcome(spawn(SH(":"), .input = input, .input_len = sizeof input), "succeeded");
    expect_outcome(spawn(SH("exec <&-; sleep 0.02"), .input = input, .input_len = sizeof input),
                   "succeeded");
    expect_output(spawn(.argv = WEIR_ARGV("cat"), .capture = true), "");
}

START_TEST(output_past_the_limit_is_a_failure)
{
    expect_output(spawn(SH("printf 12345"), .capture = true, .capture_limit = 5), "12345");
    weir_job *job = spawn(SH("seq 200000"), .capture = true, .capture_limit = 5);
    expect_eq(weir_job_wait(job, WEIR_FOREVER), 1);
    const weir_result *result = weir_job_result(job);
    expect(result->code == 0 && result->error == EFBIG && strcmp(result->out, "1\n2\n3") == 0);
    expect_outcome(job, "output cut off at the capture limit");
    if (!instrumented)
        expect_outcome(spawn(.argv = WEIR_ARGV("yes"), .capture = true),
                       "output cut off at the capture limit");
}

START_TEST(descriptors_may_be_swapped_or_zero)
{
    write_file("in", "text\n", 0600);
    expect(freopen("in", "r", stdin) && freopen("out", "w", stdout));
    const int saved = dup(STDERR_FILENO);
    expect_eq(dup2(open("err", O_WRONLY | O_CREAT, 0600), STDERR_FILENO), STDERR_FILENO);
    expect_outcome(
        spawn(SH("cat; echo noise >&2"), .stdin_fd = WEIR_FD(0), .stdout_fd = 2, .stderr_fd = 1),
        "succeeded");
    dup2(saved, STDERR_FILENO);
    expect_output(spawn(SH("cat err out"), .capture = true), "text\nnoise\n");
}

START_TEST(a_host_may_have_closed_its_standard_streams)
{
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    expect_output(spawn(SH("cat"), .input = "in", .input_len = 2, .capture = true), "in");
    expect(fcntl(STDIN_FILENO, F_GETFD) < 0 && fcntl(STDOUT_FILENO, F_GETFD) < 0);
}

static char heard[64];
static size_t bytes[3];
static struct gauge gauge;

static void hear(weir_job *job, const weir_output *output, void *unused)
{
    (void)unused;
    gauge_enter(&gauge);
    expect(weir_worker_index(pool) >= 0 && !weir_job_result(job));
    bytes[output->stream] += output->len;
    if (output->data[0] == 'x')
        snprintf(heard + strlen(heard), 8, "%d.%u ", output->stream, output->attempt);
    gauge_leave(&gauge);
}

START_TEST(a_callback_gets_everything_and_knows_the_attempt)
{
    expect_outcome(spawn(SH("head -c 3000000 /dev/zero >&2 & head -c 5000000 /dev/zero; wait"),
                         .on_output = hear),
                   "succeeded");
    expect(bytes[1] == 5000000 && bytes[2] == 3000000 && gauge.peak == 1);
    weir_job *job =
        spawn_with(WEIR_COMMAND(SH("printf x >&2; exit 1"), .on_output = hear, .capture = true),
                   WEIR_JOB_OPTS(.attempts = 3));
    expect_eq(weir_job_wait(job, WEIR_FOREVER), 1);
    ck_assert_str_eq(weir_job_result(job)->err, "x");
    expect_outcome(job, "exit 1 after 3 attempts");
    ck_assert_str_eq(heard, "2.1 2.2 2.3 ");
}

static void stall(weir_job *job, const weir_output *output, void *barrier)
{
    (void)job;
    if (bytes[1] == 0)
        barrier_task(barrier);
    bytes[1] += output->len;
}

START_TEST(a_slow_callback_stalls_only_its_own_child)
{
    struct barrier barrier;
    barrier_init(&barrier);
    weir_job *slow = spawn_with(WEIR_COMMAND(SH("head -c 3000000 /dev/zero"), .on_output = stall),
                                WEIR_JOB_OPTS(.ctx = &barrier));
    barrier_await(&barrier, 1);
    expect_output(spawn(SH("echo quick"), .capture = true), "quick\n");
    expect_eq(stats_of(pool).processes, 1);
    barrier_open(&barrier, 1);
    expect_outcome(slow, "succeeded");
    expect_eq(bytes[1], 3000000);
}

START_TEST(a_helper_may_finish_writing)
{
    expect_output(spawn(SH("(sleep 0.1; echo late) & echo early"), .capture = true),
                  "early\nlate\n");
    expect_outcome(spawn_with(WEIR_COMMAND(SH("sleep 60 &"), .capture = true),
                              WEIR_JOB_OPTS(.timeout_ns = WEIR_MS(50))),
                   "timed out");
}

START_TEST(a_daemon_does_not_hold_the_job_and_is_left_alone)
{
    struct lifeline hold = lifeline_open(), alive = lifeline_open();
    expect_output(spawn(SH("exec 3<&0; echo started; setsid sh -c 'cat <&3; echo 1 >&2' &"),
                        .stdin_fd = hold.ours, .stderr_fd = alive.theirs, .capture = true,
                        .on_output = _i ? hear : NULL),
                  "started\n");
    close(hold.theirs);
    expect_eq(lifeline_read(&alive), 1);
}

/* Slower than the writer, so the pipe is never empty. */
static void dawdle(weir_job *job, const weir_output *output, void *unused)
{
    (void)job, (void)output, (void)unused;
    usleep(2000);
}

START_TEST(a_slow_callback_does_not_let_jobs_past_a_halt)
{
    replace_pool(WEIR_POOL_OPTS(.processes = 1));
    weir_group *group = group_with(pool, .max_failures = 1);
    expect_ok(weir_pool_pause(pool));
    for (int i = 0; i < 5; i++)
        weir_job_release(
            spawn_with(WEIR_COMMAND(SH("echo >> ran; echo; exit 1"), .on_output = dawdle),
                       WEIR_JOB_OPTS(.group = group)));
    expect_ok(weir_pool_resume(pool));
    expect_eq(weir_group_destroy(group), 5);
    expect_output(spawn(SH("wc -l < ran"), .capture = true), "1\n");
}

START_TEST(a_daemon_that_never_stops_writing_does_not_hold_the_job)
{
    expect_outcome(spawn(SH("setsid timeout 100 yes &"), .on_output = dawdle), "succeeded");
}

START_TEST(helpers_that_come_and_go_are_waited_for)
{
    expect_output(spawn(SH(RELAY "relay 400 'echo last'"), .capture = true), "last\n");
}

START_TEST(a_helper_gets_all_of_the_input)
{
    /* The helper reads only once the child has exited, which closes the FIFO. */
    expect_output(spawn(SH("mkfifo gone; exec 3<&0; (cat gone; wc -c <&3) & exec 4>gone"),
                        .input = input, .input_len = sizeof input, .capture = true),
                  "1048576\n");
}

START_TEST(output_cut_off_by_a_timeout_is_not_success)
{
    struct lifeline hold = lifeline_open();
    expect_outcome(
        spawn_with(WEIR_COMMAND(SH("exec 3<&0; cat <&3 &"), .stdin_fd = hold.ours, .capture = true,
                                .share_terminal = true, .on_output = _i ? hear : NULL),
                   WEIR_JOB_OPTS(.timeout_ns = WEIR_MS(100))),
        "timed out");
    close(hold.theirs);
}

static void add(TCase *tests)
{
    tcase_add_test(tests, a_megabyte_moves_on_each_stream);
    tcase_add_test(tests, a_child_need_not_read_its_input);
    tcase_add_test(tests, output_past_the_limit_is_a_failure);
    tcase_add_test(tests, descriptors_may_be_swapped_or_zero);
    tcase_add_test(tests, a_host_may_have_closed_its_standard_streams);
    tcase_add_test(tests, a_callback_gets_everything_and_knows_the_attempt);
    tcase_add_test(tests, a_slow_callback_stalls_only_its_own_child);
    tcase_add_test(tests, a_helper_may_finish_writing);
    tcase_add_loop_test(tests, a_daemon_does_not_hold_the_job_and_is_left_alone, 0, 2);
    tcase_add_loop_test(tests, output_cut_off_by_a_timeout_is_not_success, 0, 2);
    tcase_add_test(tests, a_helper_gets_all_of_the_input);
    tcase_add_test(tests, helpers_that_come_and_go_are_waited_for);
    tcase_add_test(tests, a_slow_callback_does_not_let_jobs_past_a_halt);
    tcase_add_test(tests, a_daemon_that_never_stops_writing_does_not_hold_the_job);
}

void add_tests(Suite *suite)
{
    add_on_both_paths(suite, add);
}
