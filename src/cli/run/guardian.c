#include "cli/run/guardian.h"

#include "base/clock.h"
#include "cli/run/sweep.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct guardian {
    pid_t pid;    /* 0 if there is none */
    int lifeline; /* our end of a pipe, whose closing wakes it */
    struct roll *roll;
    size_t roll_size;
    struct buffer mark; /* the variable, up to the job's number */
};

/* A child in mid-spawn still has our end of the pipe, so the read ends only once each has become
 * its job's program, and has the job's environment. */
static _Noreturn void guard(int lifeline, const struct roll *roll, char **argv)
{
    prctl(PR_SET_NAME, "job-guardian");
    memset(program_invocation_name, 0, strlen(program_invocation_name));
    for (; *argv; argv++)
        memset(*argv, 0, strlen(*argv));
    char byte;
    while (read(lifeline, &byte, 1) < 0 && errno == EINTR) {
    }
    if (!atomic_load(&roll->is_dismissed))
        sweep(roll);
    _exit(0);
}

static void fork_guardian(struct guardian *guardian, char **argv)
{
    int ends[2];
    sigset_t all, saved;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &saved);
    if (pipe2(ends, O_CLOEXEC) != 0 || (guardian->pid = fork()) < 0)
        die("cannot start: %s", strerror(errno));
    if (guardian->pid == 0) {
        close(ends[1]);
        guard(ends[0], guardian->roll, argv);
    }
    sigprocmask(SIG_SETMASK, &saved, NULL);
    setpgid(guardian->pid,
            guardian->pid); /* from this side, so that it is done before any job starts */
    close(ends[0]);
    guardian->lifeline = ends[1];
}

struct guardian *guardian_start(size_t slots, char **argv)
{
    struct guardian *guardian = must(calloc(1, sizeof *guardian));
    guardian->roll_size = sizeof(struct roll) + slots * sizeof *guardian->roll->jobs;
    struct roll *roll = guardian->roll =
        mmap(NULL, guardian->roll_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (roll == MAP_FAILED || getrandom(&roll->run, sizeof roll->run, 0) < 0)
        die("cannot start: %s", strerror(errno));
    roll->run = roll->run >> 2 | UINT64_C(1) << 61; /* far from any limit that someone has meant */
    roll->slots = slots;

    /* A run inside a job of another run keeps that one's mark too. */
    const char *outer = getenv(MARK_VARIABLE);
    text_printf(&guardian->mark, MARK_VARIABLE "=%s%s" MARK_FORMAT, outer ? outer : "",
                outer ? " " : "", roll->run);
    if (getpid() != 1 && sweep_is_possible()) { /* with process 1, the kernel ends them all */
        struct rlimit locks;
        fork_guardian(guardian, argv);
        getrlimit(RLIMIT_LOCKS, &locks);
        setrlimit(RLIMIT_LOCKS, &(struct rlimit){roll->run, locks.rlim_max});
    }
    return guardian;
}

int guardian_death_signal(const struct guardian *guardian)
{
    return guardian->pid > 0 ? SIGSTOP : SIGKILL;
}

void guardian_mark(const struct guardian *guardian, uint64_t job, struct strings *env)
{
    struct buffer variable = {0};
    text_printf(&variable, "%s%" PRIu64, guardian->mark.data, job);
    strings_push(env, variable.data, variable.len);
    buffer_free(&variable);
}

void guardian_note_start(struct guardian *guardian, size_t slot, uint64_t job, uint64_t mark)
{
    atomic_store(&guardian->roll->jobs[slot].mark, mark);
    atomic_store(&guardian->roll->jobs[slot].number, job);
}

void guardian_note_end(struct guardian *guardian, size_t slot, uint64_t job)
{
    atomic_store(&guardian->roll->last_end, clock_read(CLOCK_BOOTTIME));
    atomic_compare_exchange_strong(&guardian->roll->jobs[slot].number, &job,
                                   0); /* the next may have it */
}

void guardian_dismiss(struct guardian *guardian)
{
    atomic_store(&guardian->roll->is_dismissed, true);
    if (guardian->pid > 0)
        close(guardian->lifeline);
}

void guardian_free(struct guardian *guardian)
{
    if (guardian->pid > 0) /* a container's process 1 may reap nothing */
        waitpid(guardian->pid, NULL, 0);
    munmap(guardian->roll, guardian->roll_size);
    buffer_free(&guardian->mark);
    free(guardian);
}
