/* Starting programs: what they inherit, what comes back, and running short. */
#include "spawning.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <termios.h>

START_TEST(outcomes_are_told_apart)
{
    write_file("plain", "#!/bin/sh\n", 0644);
    expect_outcome(spawn(SH("exit 0")), "succeeded");
    expect_outcome(spawn(SH("exit 127")), "exit 127");
    expect_outcome(spawn(SH("kill -USR1 $$")), "killed by SIGUSR1");
    expect_outcome(spawn(SH("kill -40 $$")), "killed by signal 40");
    expect_outcome(spawn(.argv = WEIR_ARGV("no-such-program")),
                   "could not start: No such file or directory");
    expect_outcome(spawn(.argv = WEIR_ARGV("./plain")), "could not start: Permission denied");
    expect_outcome(spawn(.argv = WEIR_ARGV("plain"), .env = WEIR_ARGV("PATH=/nowhere:.")),
                   "could not start: Permission denied");
    expect_outcome(spawn(SH(":"), .cwd = "plain"),
                   "could not start: working directory: Not a directory");
    expect_outcome(spawn(SH(":"), .stdout_fd = 555), "could not start: Bad file descriptor");
    const weir_result result = finish(spawn(.argv = WEIR_ARGV("")));
    expect(result.state == WEIR_FAILED && result.error == ENOENT && result.code == -1);
}

/* Valgrind's posix_spawn does not pass on why exec failed. */
START_TEST(exec_failures_carry_their_cause)
{
    static char huge[200000];
    write_file("bare", "echo hello \"$@\"\n", 0755);
    expect_output(spawn(.argv = WEIR_ARGV("./bare", "a", "b"), .capture = true), "hello a b\n");
    expect_ok(truncate("bare", 100)); /* with NULs in it, it is no script */
    expect_outcome(spawn(.argv = WEIR_ARGV("./bare")), "could not start: Exec format error");
    memset(huge, 'x', sizeof huge - 1);
    expect_outcome(
        spawn_with(WEIR_COMMAND(.argv = WEIR_ARGV("true", huge)), WEIR_JOB_OPTS(.attempts = 3)),
        "could not start: Argument list too long");
}

START_TEST(bad_commands_are_refused)
{
    const weir_command *const bad[] = {NULL,
                                       WEIR_COMMAND(.argv = NULL),
                                       WEIR_COMMAND(.argv = (char *[]){NULL}),
                                       WEIR_COMMAND(SH(":"), .input_len = 1),
                                       WEIR_COMMAND(SH(":"), .input = "", .stdin_fd = 3),
                                       WEIR_COMMAND(SH(":"), .stdout_fd = -1),
                                       WEIR_COMMAND(SH(":"), .env = WEIR_ARGV("=x")),
                                       WEIR_COMMAND(SH(":"), .slot_token = ""),
                                       WEIR_COMMAND(SH(":"), .again_code = 256),
                                       WEIR_COMMAND(SH(":"), .grace_ns = -1)};
    for (size_t i = 0; i < 10; i++)
        expect_eq(weir_spawn(pool, bad[i], NULL, NULL), -EINVAL);
    expect_eq(weir_spawn(pool, WEIR_COMMAND(SH(":")), WEIR_JOB_OPTS(.delay_ns = -1), NULL),
              -EINVAL);
}

START_TEST(the_environment_is_the_one_at_the_call)
{
    expect_ok(weir_pool_pause(pool));
    setenv("KEPT", "early", 1);
    setenv("CHANGED", "host", 1);
    setenv("DROPPED", "host", 1);
    char script[] = "echo $KEPT $CHANGED ${DROPPED-unset} $ADDED";
    weir_job *first = spawn(SH(script), .capture = true,
                            .env = WEIR_ARGV("CHANGED=x", "CHANGED=own", "DROPPED", "ADDED=new"));
    setenv("KEPT", "late", 1);
    weir_job *second = spawn(SH(script), .capture = true);
    memset(script, 0, sizeof script);
    expect_ok(weir_pool_resume(pool));
    expect_output(first, "early own unset new\n");
    expect_output(second, "late host host\n");
}

START_TEST(programs_are_found_as_the_child_would)
{
    expect_ok(mkdir("dir", 0700));
    expect_ok(mkdir("dir/bin", 0700));
    write_file("dir/bin/tool", "#!/bin/sh\necho ${PWD##*/}\n", 0755);
    expect_output(spawn(.argv = WEIR_ARGV("bin/tool"), .cwd = "dir", .capture = true), "dir\n");
    expect_output(spawn(.argv = WEIR_ARGV("tool"), .cwd = "dir", .capture = true,
                        .env = WEIR_ARGV("PATH=/nowhere:bin")),
                  "dir\n");
    expect_outcome(spawn(.argv = WEIR_ARGV("true"), .env = WEIR_ARGV("PATH")), "succeeded");
    write_file("dir/bin/plain", "#!/bin/sh\n", 0644);
    expect_outcome(spawn(.argv = WEIR_ARGV("plain"), .cwd = "dir", .env = WEIR_ARGV("PATH=bin")),
                   "could not start: Permission denied");
}

START_TEST(children_start_with_clean_signals)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    expect_outcome(spawn(SH("kill -PIPE $$")), "killed by SIGPIPE");
    expect_outcome(spawn(SH("kill -INT $$")), "killed by SIGINT");
    expect_output(spawn(.argv = WEIR_ARGV("grep", "SigBlk", "/proc/self/status"), .capture = true),
                  "SigBlk:\t0000000000000000\n");
}

/* Runs the checks in a host that has a terminal of its own, on which a line has been typed. */
static void with_terminal(void (*check)(void))
{
    const pid_t host = fork();
    if (host == 0) {
        const int terminal = posix_openpt(O_RDWR);
        expect(setsid() > 0 && unlockpt(terminal) == 0);
        expect_eq(dup2(open(ptsname(terminal), O_RDWR), STDIN_FILENO), STDIN_FILENO);
        expect_eq(write(terminal, "one\ntwo\n", 8), 8);
        pool = make_pool(NULL);
        check();
        execlp("true", "true", NULL);
    }
    int status;
    expect(waitpid(host, &status, 0) == host && status == 0);
}

static void write_and_read_the_terminal(void)
{
    static const char refusal[] = "tried to read or set up the terminal, which it does not share";
    expect_outcome(spawn(SH("echo hello > /dev/tty")), "succeeded");
    expect_outcome(spawn(SH("cat /dev/tty")), refusal);
    expect_outcome(spawn(SH("stty -echo < /dev/tty")), refusal);
    expect_output(spawn(SH("head -n 1 /dev/tty"), .share_terminal = true, .capture = true),
                  "one\n");
    expect_output(spawn(SH("head -n 1"), .stdin_fd = WEIR_FD(0), .capture = true), "two\n");

    struct termios settings;
    expect_ok(tcgetattr(STDIN_FILENO, &settings));
    settings.c_lflag |= TOSTOP;
    expect_ok(tcsetattr(STDIN_FILENO, TCSANOW, &settings));
    expect_outcome(spawn(SH("echo hello > /dev/tty")), "succeeded");
    settings.c_lflag &= ~(tcflag_t)TOSTOP;
    expect_ok(tcsetattr(STDIN_FILENO, TCSANOW, &settings));

    struct utsname system;
    char *minor;
    expect_ok(uname(&system));
    const long major = strtol(system.release, &minor, 10);
    if (major * 100 + strtol(minor + 1, NULL, 10) >= 517) /* /proc then says what stopped it */
        expect_outcome(spawn(SH("timeout 600 cat /dev/tty; :")), refusal);
}

START_TEST(a_child_may_write_to_the_terminal_and_never_hangs_reading_it)
{
    with_terminal(write_and_read_the_terminal);
}

/* With autogroups, each session gets an equal share of the CPU, whatever its nice value. */
START_TEST(a_child_leads_a_group_in_the_hosts_session)
{
    char expected[32];
    snprintf(expected, sizeof expected, "0 %d\n", getsid(0));
    expect_output(spawn(SH("set -- $(cat /proc/$$/stat); echo $(($5 - $$)) $6"), .capture = true),
                  expected);
}

static void *spawn_short_ones(void *unused)
{
    for (size_t i = 0; i < scaled(40); i++)
        expect_output(spawn(SH("ls /proc/$$/fd"), .capture = true, .input = "x", .input_len = 1),
                      "0\n1\n2\n");
    return unused;
}

START_TEST(short_jobs_pass_long_ones_and_see_three_descriptors)
{
    pthread_t threads[4];
    expect(open("/dev/null", O_RDONLY) > 2); /* left open across exec, as hosts do */
    for (int i = 0; i < 4; i++) {
        weir_job_release(spawn(.argv = WEIR_ARGV("sleep", "60"), .capture = true));
        threads[i] = thread_of(spawn_short_ones, NULL);
    }
    for (int i = 0; i < 4; i++)
        join(threads[i]);
    expect_ok(weir_pool_cancel(pool));
}

START_TEST(inherited_descriptors_are_the_hosts_own)
{
    const int kept = open("log", O_WRONLY | O_CREAT, 0600);
    expect(dup2(kept, 9) == 9 && close(kept) == 0 && open("log", O_RDONLY | O_CLOEXEC) > 2);
    weir_job *other = spawn(.argv = WEIR_ARGV("sleep", "60"), .capture = true);
    eventually(stats_of(pool).processes == 1);
    expect_output(spawn(SH("echo hi >&9; cat log; ls -l /proc/$$/fd | grep -c -e /log -e eventfd"),
                        .capture = true, .inherit_fds = true),
                  "hi\n1\n");
    expect_ok(weir_job_cancel(other));
    expect_outcome(other, "cancelled");
}

START_TEST(a_child_costs_no_thread)
{
    const size_t count = instrumented ? 20 : 300;
    replace_pool(WEIR_POOL_OPTS(.workers = 1, .processes = count, .idle_ns = 1));
    struct lifeline input = lifeline_open();
    expect_outcome(spawn(SH(":")), "succeeded");
    const long threads = status_field("Threads");
    for (size_t i = 0; i < count + 5; i++)
        weir_job_release(spawn(.argv = WEIR_ARGV("cat"), .stdin_fd = input.ours));
    eventually(stats_of(pool).processes == count);
    expect_eq(finish(make_job(pool, fail_job, NULL, NULL)).code, 7);
    /* It may fall, because a joined thread of the last pool is still counted for a moment. */
    expect(status_field("Threads") <= threads && stats_of(pool).waiting == 5);
    close(input.theirs);
    expect_eq(weir_pool_drain(pool, WEIR_FOREVER), 1);
}

START_TEST(a_child_outlives_the_thread_that_spawned_it)
{
    static struct barrier barrier; /* a worker may still be leaving it when the test returns */
    struct lifeline input = lifeline_open();
    replace_pool(WEIR_POOL_OPTS(.workers = 1));
    occupy(pool, &barrier, 1);
    expect_ok(weir_pool_resize(pool, 2));
    weir_job *job = spawn(.argv = WEIR_ARGV("cat"), .stdin_fd = input.ours);
    eventually(stats_of(pool).processes == 1);
    const long threads = status_field("Threads");
    expect_ok(weir_pool_resize(pool, 1));
    eventually(status_field("Threads") < threads);
    barrier_open(&barrier, 1);
    close(input.theirs);
    expect_outcome(job, "succeeded");
}

static void note_launch(weir_job *job, const weir_launch *launch, void *slot)
{
    expect(launch->attempt == 1 && weir_job_wait(job, WEIR_FOREVER) == -EDEADLK);
    *(atomic_size_t *)slot = launch->slot;
}

START_TEST(each_child_gets_the_lowest_free_slot)
{
    weir_job *sleepers[3];
    for (size_t i = 0; i < 3; i++) {
        sleepers[i] = spawn(.argv = WEIR_ARGV("sleep", "60"));
        eventually(stats_of(pool).processes == i + 1);
    }
    expect_ok(weir_job_cancel(sleepers[1]));
    expect_outcome(sleepers[1], "cancelled");
    atomic_size_t slot = 0;
    expect_output(
        spawn_with(WEIR_COMMAND(SH("echo $GPU @/@"), .capture = true, .slot_env = "GPU",
                                .slot_token = "@", .slot_base = 10, .on_launch = note_launch),
                   WEIR_JOB_OPTS(.ctx = &slot)),
        "11 11/11\n");
    expect_eq(slot, 11);
    expect_ok(weir_pool_cancel(pool));
    expect_outcome(sleepers[0], "cancelled");
    expect_outcome(sleepers[2], "cancelled");
}

START_TEST(asking_again_frees_the_slot_and_uses_no_attempt)
{
    replace_pool(WEIR_POOL_OPTS(.processes = 1));
    const weir_command *poll = WEIR_COMMAND(SH("echo >> polls; test -e ready || exit 75"),
                                            .again_code = 75, .again_ns = WEIR_MS(1));
    expect_outcome(spawn_with(poll, WEIR_JOB_OPTS(.timeout_ns = WEIR_MS(20))), "timed out");
    unlink("polls");
    weir_job *job = spawn_with(poll, NULL);
    eventually(access("polls", F_OK) == 0);
    expect_outcome(spawn(SH("touch ready")), "succeeded");
    expect_outcome(job, "succeeded");
}

START_TEST(statuses_go_to_their_owners)
{
    pid_t own;
    int status;
    weir_job *other_job;
    weir_pool *other = make_pool(NULL);
    expect_ok(posix_spawnp(&own, "sh", NULL, NULL, WEIR_ARGV("sh", "-c", "exit 5"), environ));
    expect_ok(weir_spawn(other, WEIR_COMMAND(SH("exit 4")), NULL, &other_job));
    expect_outcome(spawn(SH("exit 3")), "exit 3");
    expect_eq(weir_pool_destroy(other), 1);
    expect_outcome(other_job, "exit 4");
    expect(waitpid(own, &status, 0) == own && WEXITSTATUS(status) == 5);
}

START_TEST(a_lost_status_is_not_success)
{
    signal(SIGCHLD, SIG_IGN);
    for (int i = 0; i < 5; i++)
        expect_outcome(spawn(SH("exit 0"), .capture = i % 2),
                       "exit status lost: SIGCHLD is ignored, or the host reaped the child");
    expect_outcome(
        spawn_with(WEIR_COMMAND(SH("sleep 60 & wait")), WEIR_JOB_OPTS(.timeout_ns = WEIR_MS(20))),
        "timed out");
}

START_TEST(results_carry_time_and_memory)
{
    weir_result result =
        finish(spawn(SH("exec dd if=/dev/zero of=/dev/null bs=200M count=1"), .capture = true));
    expect(result.code == 0 && result.peak_bytes >= 200 << 20 && result.cpu_ns > 0);
    static char ballast[32 << 20];
    explicit_bzero(ballast,
                   sizeof ballast); /* the host's memory is not to be taken for the child's */
    result = finish(spawn(.argv = WEIR_ARGV("sleep", "0.02")));
    expect(result.wall_ns >= WEIR_MS(20) && result.peak_bytes == 0);
}

static void limit_descriptors(rlim_t count)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = count < files.rlim_max ? count : files.rlim_max;
    expect_ok(setrlimit(RLIMIT_NOFILE, &files));
}

static void run_many(size_t count)
{
    weir_job *jobs[100];
    for (size_t i = 0; i < count; i++)
        jobs[i] = spawn(SH("exec sleep 0.02"), .capture = true);
    for (size_t i = 0; i < count; i++)
        expect_outcome(jobs[i], "succeeded");
}

START_TEST(a_shortage_of_descriptors_fails_no_job)
{
    static const rlim_t limits[] = {24, 64, 1000000};
    replace_pool(WEIR_POOL_OPTS(.workers = 4, .processes = 100));
    limit_descriptors(limits[_i]);
    run_many(_i == 0 ? 20 : 100);
}

START_TEST(a_job_that_can_never_start_fails)
{
    run_many(1);
    limit_descriptors(4);
    weir_job *jobs[] = {spawn(SH(":")), spawn(SH(":")), spawn(SH(":"))};
    for (int i = 0; i < 3; i++)
        expect_eq(finish(jobs[i]).error, EMFILE);
    limit_descriptors(1024);
    weir_job *slow = spawn(.argv = WEIR_ARGV("sleep", "600")); /* the shortage is forgotten */
    run_many(10);
    expect_ok(weir_job_cancel(slow));
    expect_outcome(slow, "cancelled");
}

/* Root is exempt from the limit, and anyone else's count includes their other processes. */
START_TEST(a_shortage_of_pids_fails_no_job)
{
    expect_ok(setuid(2000000000U + (uid_t)getpid()));
    expect_ok(chdir("/"));
    expect_ok(setrlimit(RLIMIT_NPROC, &(struct rlimit){8, 8}));
    run_many(40);
}

/* Under strace or a debugger, the pidfd fires before the tracer has passed the status on. */
START_TEST(a_traced_child_keeps_its_status)
{
    struct lifeline input = lifeline_open(), said = lifeline_open(), hold = lifeline_open();
    weir_job *job =
        spawn(SH("echo $$; read line; exit 3"), .stdin_fd = input.ours, .stdout_fd = said.theirs);
    const long pid = lifeline_read(&said);
    const pid_t tracer = fork();
    if (tracer == 0) {
        char byte;
        close(hold.theirs);
        const bool allowed = ptrace(PTRACE_SEIZE, (pid_t)pid, NULL, NULL) == 0;
        _exit(write(said.theirs, allowed ? "1\n" : "0\n", 2) < 0 || read(hold.ours, &byte, 1) < 0);
    }
    const bool traced = lifeline_read(&said);
    expect_eq(write(input.theirs, "\n", 1), 1);
    if (traced) {
        eventually(process_state(pid) == 'Z');
        expect_eq(weir_job_wait(job, WEIR_MS(50)), -ETIMEDOUT);
    }
    close(hold.theirs);
    expect_outcome(job, "exit 3");
    expect_eq(waitpid(tracer, NULL, 0), tracer);
}

static void add(TCase *tests)
{
    tcase_add_test(tests, outcomes_are_told_apart);
    tcase_add_test(tests, bad_commands_are_refused);
    tcase_add_test(tests, the_environment_is_the_one_at_the_call);
    tcase_add_test(tests, programs_are_found_as_the_child_would);
    tcase_add_test(tests, children_start_with_clean_signals);
    tcase_add_test(tests, a_child_leads_a_group_in_the_hosts_session);
    tcase_add_test(tests, inherited_descriptors_are_the_hosts_own);
    tcase_add_test(tests, short_jobs_pass_long_ones_and_see_three_descriptors);
    tcase_add_test(tests, a_child_costs_no_thread);
    tcase_add_test(tests, a_child_outlives_the_thread_that_spawned_it);
    tcase_add_test(tests, each_child_gets_the_lowest_free_slot);
    tcase_add_test(tests, asking_again_frees_the_slot_and_uses_no_attempt);
    tcase_add_test(tests, statuses_go_to_their_owners);
    if (under_valgrind) /* it has its own ideas of exec, SIGCHLD and limits */
        return;
    tcase_add_test(tests, exec_failures_carry_their_cause);
    tcase_add_test(tests, a_lost_status_is_not_success);
    tcase_add_loop_test(tests, a_shortage_of_descriptors_fails_no_job, 0, 3);
    if (instrumented) /* the sanitizers need descriptors, threads and memory of their own */
        return;
    tcase_add_test(tests, a_child_may_write_to_the_terminal_and_never_hangs_reading_it);
    tcase_add_test(tests, results_carry_time_and_memory);
    tcase_add_test(tests, a_traced_child_keeps_its_status);
    tcase_add_test(tests, a_job_that_can_never_start_fails);
    if (getuid() == 0)
        tcase_add_test(tests, a_shortage_of_pids_fails_no_job);
}

void add_tests(Suite *suite)
{
    add_on_both_paths(suite, add);
}
