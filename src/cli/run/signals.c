/* The main thread: it takes signals, notices the reader leaving, and writes nothing, so no reader
 * can hold it up. The terminal's signals reach only us, and we pass them on to the jobs. */
#include "base/clock.h"
#include "cli/run/internal.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* After a signal, how long a reader may take nothing before its output is dropped. */
#define PATIENCE WEIR_SEC(5)
#define LAST_PATIENCE WEIR_MS(300) /* after a second one, in all */

enum { TICK_MS = 50 };

struct signals {
    sigset_t watched;
    int signal_fd, wake_fd;
    atomic_bool is_finished;

    /* The main thread's. */
    int first, count;
    weir_ns last_at;
    bool jobs_are_stopped;
};

static void raise_unblocked(int sig)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, sig);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(sig);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

void die_by_signal(int sig)
{
    signal(sig, SIG_DFL);
    raise_unblocked(sig);
    _exit(128 + sig); /* as process 1, we cannot be killed from inside */
}

struct signals *signals_block(void)
{
    static const int watched[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};
    struct signals *signals = must(calloc(1, sizeof *signals));
    sigemptyset(&signals->watched);
    for (size_t i = 0; i < sizeof watched / sizeof *watched; i++) {
        struct sigaction action;
        if (sigaction(watched[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) /* nohup */
            sigaddset(&signals->watched, watched[i]);
    }
    sigset_t set = signals->watched;
    if (getpid() == 1)
        sigaddset(&set, SIGCHLD);
    signals->signal_fd = signalfd(-1, &set, SFD_CLOEXEC);
    signals->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (signals->signal_fd < 0 || signals->wake_fd < 0)
        die("cannot start: %s", strerror(errno));

    /* Ignoring SIGCHLD, as our parent may have, would lose every exit status. Blocking it spares a
     * wake-up for each child. The other two come back as errors from write. */
    signal(SIGCHLD, SIG_DFL);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return signals;
}

/* A stop signal also holds the jobs' timeouts. */
static void set_jobs_stopped(struct run *run, bool stopped)
{
    if (stopped != run->signals->jobs_are_stopped)
        weir_pool_signal(run->pool, stopped ? SIGSTOP : SIGCONT);
    run->signals->jobs_are_stopped = stopped;
}

static void suspend(struct run *run)
{
    set_jobs_stopped(run, true);
    printer_hide_bar(run->printer, true);
    if (run->runner)
        weir_ledger_suspend(runner_ledger(run->runner));
    raise_unblocked(SIGTSTP); /* returns on fg or bg */
    if (run->runner)
        weir_ledger_continue(runner_ledger(run->runner));
    printer_hide_bar(run->printer, false);
}

/* The first asks the jobs to stop, the second kills them, and the third ends us at once. */
static void interrupt(struct run *run, int sig)
{
    struct signals *signals = run->signals;
    /* timeout(1) sends its signal twice, and that is not impatience. */
    if (signals->count > 0 && sig != SIGINT && !clock_passed(signals->last_at + WEIR_MS(100)))
        return;
    signals->last_at = clock_now();
    if (++signals->count == 1) {
        signals->first = sig;
        weir_pool_interrupt(run->pool, sig);
        run_stop(run, STOP_SIGNAL);
    } else if (signals->count == 2) {
        weir_pool_signal(run->pool, SIGKILL);
    } else {
        die_by_signal(sig);
    }
}

/* As process 1 we inherit every orphan. The kernel gives them to this thread, whereas the jobs are
 * children of the pool's threads, so __WNOTHREAD cannot take a job's exit status. */
static void reap_orphans(void)
{
    while (waitpid(-1, NULL, WNOHANG | __WNOTHREAD) > 0) {
    }
}

static void take_signal(struct run *run)
{
    struct signalfd_siginfo info;
    if (read(run->signals->signal_fd, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGCHLD)
        reap_orphans();
    else if (info.ssi_signo == SIGTSTP)
        suspend(run);
    else
        interrupt(run, (int)info.ssi_signo);
}

/* Ctrl-S blocks the jobs that write to the terminal themselves, and only looking tells us. */
static bool terminal_is_stopped(int fd)
{
    return fd >= 0 && poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 0) == 0;
}

void signals_serve(struct run *run)
{
    struct signals *signals = run->signals;
    struct stat out;
    const bool is_pipe = fstat(STDOUT_FILENO, &out) == 0 && S_ISFIFO(out.st_mode);
    struct pollfd fds[] = {{signals->wake_fd, POLLIN, 0},
                           {signals->signal_fd, POLLIN, 0},
                           {is_pipe ? STDOUT_FILENO : -1, 0, 0}};
    const bool is_timed = run->options->control.timeout != 0;
    const int terminal = !is_timed || !run->jobs_write_directly ? -1
                         : isatty(STDOUT_FILENO)                ? STDOUT_FILENO
                         : isatty(STDERR_FILENO)                ? STDERR_FILENO
                                                                : -1;
    while (!atomic_load(&signals->is_finished)) {
        if (poll(fds, 3, signals->count > 0 || terminal >= 0 ? TICK_MS : -1) < 0)
            continue;
        if (fds[0].revents)
            eventfd_read(signals->wake_fd, &(eventfd_t){0});
        if (fds[1].revents)
            take_signal(run);
        if (fds[2].revents) {
            fds[2].fd = -1;
            run_reader_left(run);
        }
        if (signals->count > 0)
            printer_hurry(run->printer, signals->count == 1 ? PATIENCE : LAST_PATIENCE,
                          signals->count > 1);
        /* A job that is blocked by our reader must not use up its time. */
        set_jobs_stopped(run,
                         is_timed && !signals->count &&
                             (printer_is_stalling(run->printer) || terminal_is_stopped(terminal)));
    }
}

void signals_heed_stall(struct run *run)
{
    eventfd_write(run->signals->wake_fd, 1);
}

void signals_finish(struct signals *signals)
{
    atomic_store(&signals->is_finished, true);
    eventfd_write(signals->wake_fd, 1);
}

/* No job is left to stop, and closing the ledger may yet block. */
int signals_unblock(struct signals *signals)
{
    pthread_sigmask(SIG_UNBLOCK, &signals->watched, NULL);
    return signals->first;
}

void signals_free(struct signals *signals)
{
    close(signals->signal_fd);
    close(signals->wake_fd);
    free(signals);
}
