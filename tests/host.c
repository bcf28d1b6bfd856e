/* Being a good guest: hosts that fork, profile, close descriptors or run in odd sandboxes. */
#include "os/proc.h"
#include "spawning.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

static struct barrier barrier;
static atomic_size_t counter;

/* It counts against every thread's stack in this program. */
static _Thread_local volatile char ballast[1 << 20];

static int use_stack(weir_job *self, void *unused)
{
    volatile char local[100 << 10];
    for (size_t i = sizeof local; i > 0; i -= 1024)
        local[i - 1] = ballast[i];
    (void)self, (void)unused;
    return local[1023];
}

START_TEST(thread_local_data_takes_nothing_from_a_stack)
{
    pool = pool_with(.stack_size = 128 << 10);
    expect_eq(finish(start_with(pool, use_stack, NULL, .delay_ns = 1)).state, WEIR_SUCCEEDED);
    expect_output(spawn(SH("echo hi"), .capture = true), "hi\n");
    expect_ok(weir_pool_destroy(pool));
}

START_TEST(a_sandbox_may_refuse_newer_system_calls)
{
    enum { FACCESSAT2 = 439 };
    refuse_system_call(SYS_madvise, EINVAL);
    refuse_system_call(FACCESSAT2, EPERM);
    pool = make_pool(NULL);
    write_file("plain", "#!/bin/sh\n", 0644);
    expect_outcome(spawn(.argv = WEIR_ARGV("true")), "succeeded");
    expect_outcome(spawn(.argv = WEIR_ARGV("./plain")), "could not start: Permission denied");
    const pid_t copy = fork();
    if (copy == 0)
        _exit(weir_submit(pool, count_task, &counter) != -ECHILD);
    int status;
    expect(waitpid(copy, &status, 0) == copy && status == 0);
    expect_eq(weir_pool_destroy(pool), 1);
}

static _Thread_local volatile sig_atomic_t is_sampled;

static void on_sample(int sig)
{
    is_sampled = sig;
}

static void burn_until_sampled(void *unused)
{
    (void)unused;
    while (!is_sampled) {
    }
}

START_TEST(a_profiler_samples_workers)
{
    signal(SIGPROF, on_sample);
    pool = pool_with(.workers = 1);
    expect_ok(setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL));
    expect_ok(weir_submit(pool, burn_until_sampled, NULL));
    expect_ok(weir_pool_destroy(pool));
}

/* The file is also deleted in one case, so that the next may well get its inode too. */
START_TEST(output_never_goes_to_a_file_that_took_over_the_descriptor)
{
    pool = pool_with(.processes = 1);
    struct lifeline hold = lifeline_open();
    weir_job *first = spawn(.argv = WEIR_ARGV("cat"), .stdin_fd = hold.ours);
    eventually(stats_of(pool).processes == 1);
    const int fd = open("meant", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    weir_job *job = spawn(SH("echo text"), .stdout_fd = fd);
    expect(close(fd) == 0 && (_i == 0 || unlink("meant") == 0));
    expect_eq(open("other", O_WRONLY | O_CREAT | O_CLOEXEC, 0600), fd);
    close(hold.theirs);
    expect_outcome(first, "succeeded");
    expect_outcome(job, "could not start: Bad file descriptor");
    struct stat status;
    expect(fstat(fd, &status) == 0 && status.st_size == 0);
    expect_eq(weir_pool_destroy(pool), 1);
}

START_TEST(the_host_keeps_its_lock_on_a_childs_output_file)
{
    pool = make_pool(NULL);
    const int fd = open("log", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    expect_ok(lockf(fd, F_LOCK, 0));
    expect_outcome(spawn(SH("echo text"), .stdout_fd = fd), "succeeded");
    struct flock probe = {.l_type = F_WRLCK};
    expect(fcntl(fd, F_OFD_GETLK, &probe) == 0 && probe.l_type == F_WRLCK);
    expect_ok(weir_pool_destroy(pool));
}

START_TEST(a_copy_of_the_host_does_not_hold_a_childs_input_open)
{
    static char input[1 << 20];
    pool = make_pool(NULL);
    expect_ok(mkfifo("go", 0600));
    weir_job *job =
        spawn(SH("cat go; wc -c"), .input = input, .input_len = sizeof input, .capture = true);
    eventually(stats_of(pool).processes == 1);
    struct lifeline hold = lifeline_open();
    const pid_t copy = fork();
    if (copy == 0)
        _exit(close(hold.theirs) != 0 || read(hold.ours, input, 1) != 0);
    close(open("go", O_WRONLY | O_CLOEXEC));
    expect_output(job, "1048576\n");
    close(hold.theirs);
    expect_eq(waitpid(copy, NULL, 0), copy);
    expect_ok(weir_pool_destroy(pool));
}

START_TEST(memory_follows_what_is_queued_and_not_the_capacity)
{
    const long before = status_field("VmHWM");
    pool = pool_with(.workers = 1, .capacity = WEIR_MAX_CAPACITY);
    for (size_t i = 1; i <= 2000000; i++) {
        expect_ok(weir_submit(pool, count_task, &counter));
        while (i - counter > 1000)
            sched_yield();
    }
    expect(status_field("VmHWM") - before < 4096);

    occupy(pool, &barrier, 1);
    for (size_t i = 0; i < 2000000; i++)
        expect_ok(weir_submit_timed(pool, count_task, &counter, 0));
    barrier_open(&barrier, 1);
    eventually(counter == 4000000 && status_field("VmRSS") - before < 8192);
    expect_ok(weir_pool_destroy(pool));
}

/* We cannot make the kernel reuse a pid on cue. A stale start time is what that would look like. */
START_TEST(a_process_that_has_taken_over_a_pid_is_not_signalled)
{
    if (_i)
        refuse_system_call(SYS_pidfd_open, EPERM);
    struct lifeline hold = lifeline_open();
    const pid_t stranger = fork();
    if (stranger == 0)
        _exit(close(hold.theirs) != 0 || read(hold.ours, &(char){0}, 1) != 0);
    struct snapshot snapshot;
    snapshot_take(&snapshot);
    struct process former = *snapshot_find(&snapshot, stranger);
    former.born--;
    expect_eq(process_signal(&former, SIGKILL), -ESRCH);
    expect_ok(process_signal(snapshot_find(&snapshot, stranger), SIGUSR1));
    int status;
    expect(waitpid(stranger, &status, 0) == stranger && WTERMSIG(status) == SIGUSR1);
    snapshot_free(&snapshot);
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "host");
    tcase_add_loop_test(tests, output_never_goes_to_a_file_that_took_over_the_descriptor, 0, 2);
    if (instrumented) /* the checkers have their own ideas of stacks, signals, forks and memory */
        return;
    tcase_add_test(tests, thread_local_data_takes_nothing_from_a_stack);
    tcase_add_test(tests, a_sandbox_may_refuse_newer_system_calls);
    tcase_add_test(tests, a_profiler_samples_workers);
    tcase_add_test(tests, the_host_keeps_its_lock_on_a_childs_output_file);
    tcase_add_test(tests, a_copy_of_the_host_does_not_hold_a_childs_input_open);
    tcase_add_test(tests, memory_follows_what_is_queued_and_not_the_capacity);
    tcase_add_loop_test(tests, a_process_that_has_taken_over_a_pid_is_not_signalled, 0, 2);
}
