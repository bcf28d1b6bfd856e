/* Stopping whole trees: by timeout, by cancel, by signal, and when the host dies. */
#include "spawning.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* Each says 1 once the process that is hardest to reach is in place. */
#define SLEEPER "sh -c 'echo 1; exec sleep 60'"
#define DEAF_SLEEPER "sh -c 'trap \"\" TERM; echo 1; exec sleep 60'"
static const char *const trees[] = {
    SLEEPER " & wait",
    "trap '' TERM; " SLEEPER " & wait",
    "timeout 60 " SLEEPER " & wait",
    "setsid " SLEEPER " & wait",
    "setsid " DEAF_SLEEPER " & wait",
    "(timeout 60 " DEAF_SLEEPER " &); exec sleep 60",
    "trap 'exit 0' TERM; " SLEEPER " & wait",
    "read go; (env -i timeout 60 " DEAF_SLEEPER " &); exec sleep 60",
    "(setsid " SLEEPER " &); exec sleep 60",
    "echo 1; kill -STOP $$",
    RELAY "(trap '' TERM; echo 1; relay 400 'sleep 60') & exec sleep 60",
};

START_TEST(a_cancel_leaves_no_survivor)
{
    struct lifeline lifeline = lifeline_open();
    struct lifeline go = lifeline_open();
    weir_job *job = spawn(SH(trees[_i]), .stdin_fd = go.ours, .stdout_fd = lifeline.theirs,
                          .grace_ns = WEIR_MS(50));
    eventually(stats_of(pool).processes == 1); /* it now has both of its marks */
    close(go.theirs);
    lifeline_read(&lifeline);
    expect_ok(weir_job_cancel(job));
    expect_outcome(job, "cancelled");
    expect(lifeline_is_cut(&lifeline, 0));
}

/* Tries longer timeouts until the tree was standing when one fired. */
START_TEST(a_timeout_leaves_no_survivor)
{
    for (weir_ns timeout = WEIR_MS(40);; timeout *= 2) {
        struct lifeline lifeline = lifeline_open();
        expect_outcome(spawn_with(WEIR_COMMAND(SH(trees[_i]), .stdout_fd = lifeline.theirs,
                                               .grace_ns = WEIR_MS(50)),
                                  WEIR_JOB_OPTS(.timeout_ns = timeout)),
                       "timed out");
        close(lifeline.theirs);
        lifeline.theirs = -1;
        char said;
        if (read(lifeline.ours, &said, 1) == 1) {
            expect(lifeline_is_cut(&lifeline, 0));
            return;
        }
    }
}

START_TEST(the_grace_is_for_cleaning_up)
{
    struct lifeline ready = lifeline_open();
    weir_job *job = spawn(SH("trap 'sleep 0.05; echo tidy; exit' TERM; "
                             "sh -c 'echo 1 >&2; exec sleep 60' & wait"),
                          .stderr_fd = ready.theirs, .capture = true, .grace_ns = WEIR_SEC(3600));
    lifeline_read(&ready);
    expect_ok(weir_job_cancel(job));
    expect_eq(weir_job_wait(job, WEIR_FOREVER), 1);
    ck_assert_str_eq(weir_job_result(job)->out, "tidy\n");
    weir_job_release(job);
}

START_TEST(a_tree_is_found_with_no_descriptor_left)
{
    struct lifeline lifeline = lifeline_open();
    weir_job *job = spawn(SH(trees[3]), .stdout_fd = lifeline.theirs);
    lifeline_read(&lifeline);
    eventually(stats_of(pool).processes == 1);
    expect_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){40, 40}));
    while (dup(lifeline.ours) >= 0) {
    }
    expect_ok(_i ? weir_pool_signal(pool, SIGKILL) : weir_job_cancel(job));
    expect_eq(finish(job).state, _i ? WEIR_FAILED : WEIR_CANCELLED);
    expect(lifeline_is_cut(&lifeline, _i ? 10000 : 0));
    for (int fd = 30; fd < 40; fd++)
        close(fd);
}

START_TEST(sharing_the_terminal_never_signals_the_host)
{
    struct lifeline lifeline = lifeline_open();
    weir_job *job = spawn(SH(trees[0]), .stdout_fd = lifeline.theirs, .share_terminal = true);
    lifeline_read(&lifeline);
    expect_ok(weir_job_cancel(job));
    expect_eq(finish(job).signal, SIGTERM);
    expect(lifeline_is_cut(&lifeline, 0));
}

static void on_signal(int sig)
{
    weir_pool_interrupt(pool, sig); /* NOLINT: it is async-signal-safe */
}

START_TEST(an_interrupt_sends_its_signal_first)
{
    replace_pool(WEIR_POOL_OPTS(.processes = 1));
    struct lifeline lifeline = lifeline_open();
    weir_job *running =
        spawn(SH(trees[0]), .stdout_fd = lifeline.theirs, .grace_ns = WEIR_SEC(3600));
    weir_job *queued = spawn(SH("touch ran"), .capture = true);
    lifeline_read(&lifeline);
    signal(SIGINT, on_signal);
    raise(SIGINT);
    const weir_result result = finish(running);
    expect(result.state == WEIR_CANCELLED && result.signal == SIGINT);
    expect(lifeline_is_cut(&lifeline, 0));
    expect(weir_job_wait(queued, WEIR_FOREVER) == 1 && *weir_job_result(queued)->out == '\0');
    expect(finish(queued).attempts == 0 && access("ran", F_OK) != 0);
}

/* The leader dies at once. Its child catches the signal, and saves for longer than grace_ns. */
START_TEST(an_interrupt_has_a_grace_of_its_own)
{
    struct lifeline ready = lifeline_open();
    weir_job *job = spawn(SH("sh -c 'trap \"sleep 0.2; echo saved; exit\" INT TERM; echo 1 >&2; "
                             "while :; do sleep 0.01; done'; :"),
                          .stderr_fd = ready.theirs, .capture = true, .grace_ns = 1,
                          .interrupt_grace_ns = WEIR_FOREVER);
    lifeline_read(&ready);
    expect_ok(weir_pool_interrupt(pool, _i ? SIGINT : SIGTERM));
    expect_eq(weir_job_wait(job, WEIR_FOREVER), 1);
    ck_assert_str_eq(weir_job_result(job)->out, "saved\n");
    weir_job_release(job);
}

START_TEST(a_cancel_ends_the_grace_of_an_interrupt)
{
    struct lifeline ready = lifeline_open();
    weir_job *job =
        spawn(SH("trap 'echo 2' TERM; echo 1; while :; do sleep 0.01; done"),
              .stdout_fd = ready.theirs, .grace_ns = 1, .interrupt_grace_ns = WEIR_FOREVER);
    lifeline_read(&ready);
    expect_ok(weir_pool_interrupt(pool, SIGTERM));
    expect_eq(lifeline_read(&ready), 2);
    expect_ok(weir_job_cancel(job));
    expect_eq(finish(job).signal, SIGKILL);
}

START_TEST(a_signal_reaches_spawns_in_flight)
{
    for (size_t round = 0; round < scaled(50); round++) {
        for (int i = 0; i < 8; i++)
            weir_job_release(spawn(.argv = WEIR_ARGV("sleep", "60")));
        expect_ok(weir_pool_signal(pool, SIGSTOP));
        expect_ok(weir_pool_signal(pool, SIGKILL));
        /* Whatever had not been spawned is now held back, and all that had is dead. */
        eventually(stats_of(pool).processes == 0 && stats_of(pool).running == 0);
        expect_ok(weir_pool_cancel(pool));
        replace_pool(WEIR_POOL_OPTS(.workers = 4, .processes = 8));
    }
}

/* A script that is open for writing keeps its spawn in flight, trying again. */
START_TEST(a_signal_waits_for_a_slow_spawn)
{
    expect_outcome(spawn(SH(":")), "succeeded");
    write_file("script", "#!/bin/sh\nexec sleep 600\n", 0700);
    const int writer = open("script", O_WRONLY | O_CLOEXEC), descriptors = open_descriptors();
    weir_job *job = spawn(.argv = WEIR_ARGV("./script"));
    eventually(open_descriptors() > descriptors || weir_job_result(job));
    expect_ok(weir_pool_signal(pool, SIGKILL));
    close(writer);
    const weir_result result = finish(job);
    expect(result.signal == SIGKILL || result.error == ETXTBSY);
}

START_TEST(timeouts_stand_still_while_children_are_stopped)
{
    const weir_ns timeout = instrumented ? WEIR_SEC(2) : WEIR_MS(700);
    struct lifeline lifeline = lifeline_open(), input = lifeline_open();
    weir_job *job = spawn_with(
        WEIR_COMMAND(SH("echo $$; exec cat"), .stdin_fd = input.ours, .stdout_fd = lifeline.theirs),
        WEIR_JOB_OPTS(.timeout_ns = timeout));
    const long pid = lifeline_read(&lifeline);
    expect_ok(weir_pool_signal(pool, SIGTSTP));
    eventually(process_state(pid) == 'T');
    weir_job *held = spawn(SH("touch ran"));
    expect_eq(weir_job_wait(job, timeout + WEIR_MS(50)), -ETIMEDOUT);
    expect(process_state(pid) == 'T' && access("ran", F_OK) != 0);
    close(input.theirs);
    expect_ok(weir_pool_signal(pool, SIGCONT));
    expect_outcome(job, "succeeded");
    expect_outcome(held, "succeeded");
}

START_TEST(children_end_when_the_host_is_killed)
{
    struct lifeline lifeline = lifeline_open();
    const pid_t host = fork();
    if (host == 0) {
        pool = make_pool(NULL);
        spawn(SH(trees[_i]), .stdout_fd = lifeline.theirs, .death_signal = _i ? SIGKILL : 0);
        eventually(stats_of(pool).processes == 1);
        expect_eq(write(lifeline.theirs, "1\n", 2), 2);
        pause();
    }
    expect(host > 1);
    lifeline_read(&lifeline);
    lifeline_read(&lifeline);
    expect(kill(host, SIGKILL) == 0 && waitpid(host, NULL, 0) == host);
    expect(lifeline_is_cut(&lifeline, 30000));
}

START_TEST(a_child_that_exits_has_nothing_killed)
{
    struct lifeline hold = lifeline_open(), alive = lifeline_open();
    expect_outcome(spawn(SH("exec 3<&0; (cat <&3; echo 1) &"), .stdin_fd = hold.ours,
                         .stdout_fd = alive.theirs),
                   "succeeded");
    replace_pool(NULL);
    close(hold.theirs);
    close(alive.theirs);
    expect_eq(lifeline_read(&alive), 1);
}

static void add(TCase *tests)
{
    tcase_add_loop_test(tests, a_cancel_leaves_no_survivor, 0, sizeof trees / sizeof *trees);
    tcase_add_loop_test(tests, a_timeout_leaves_no_survivor, 0, 4);
    tcase_add_test(tests, the_grace_is_for_cleaning_up);
    tcase_add_test(tests, sharing_the_terminal_never_signals_the_host);
    tcase_add_test(tests, an_interrupt_sends_its_signal_first);
    tcase_add_loop_test(tests, an_interrupt_has_a_grace_of_its_own, 0, 2);
    tcase_add_test(tests, a_cancel_ends_the_grace_of_an_interrupt);
    tcase_add_test(tests, a_signal_reaches_spawns_in_flight);
    tcase_add_test(tests, timeouts_stand_still_while_children_are_stopped);
    tcase_add_test(tests, a_child_that_exits_has_nothing_killed);
    if (!instrumented) { /* the checkers need descriptors, and dislike threads after a fork */
        tcase_add_loop_test(tests, a_tree_is_found_with_no_descriptor_left, 0, 2);
        tcase_add_test(tests, a_signal_waits_for_a_slow_spawn);
        tcase_add_loop_test(tests, children_end_when_the_host_is_killed, 0, 2);
    }
}

void add_tests(Suite *suite)
{
    add_on_both_paths(suite, add);
}
