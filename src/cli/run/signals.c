/* The thread that takes signals, notices the reader leaving, and keeps the progress bar moving.
 * The children are in sessions of their own, so the terminal's signals reach only us. */
#include "cli/run/run.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define BAR_DELAY WEIR_SEC(1)
#define BAR_TICK WEIR_MS(200)

void raise_unblocked(int sig)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, sig);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(sig);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

static void suspend(struct run *run)
{
    weir_pool_signal(run->pool, SIGSTOP);
    if (pthread_mutex_trylock(&run->output) == 0) {
        output_hide_bar(run);
        pthread_mutex_unlock(&run->output);
    }
    if (run->ledger)
        weir_ledger_suspend(run->ledger);
    raise_unblocked(SIGTSTP); /* returns on fg or bg */
    if (run->ledger)
        weir_ledger_continue(run->ledger);
    weir_pool_signal(run->pool, SIGCONT);
}

/* The first asks the jobs to stop, the second kills them, and the third gives up on the output. */
static void interrupt(struct run *run, int sig, int times)
{
    if (times == 1) {
        pthread_mutex_lock(&run->lock);
        run->signal = sig;
        pthread_mutex_unlock(&run->lock);
        weir_pool_interrupt(run->pool, sig);
        run_stop(run);
    } else {
        weir_pool_signal(run->pool, SIGKILL);
    }
    if (times > 2)
        raise_unblocked(sig);
}

/* Jobs that write for themselves would mix with it, and so would typing. */
static bool shows_bar(const struct run *run)
{
    const char *term = getenv("TERM");
    return run->is_terminal[1] && run->options.mode != OUTPUT_UNGROUPED && !run->reads_terminal &&
           !(term && strcmp(term, "dumb") == 0);
}

static void *monitor_main(void *arg)
{
    struct run *run = arg;
    struct pollfd fds[] = {{run->quit_fd, POLLIN, 0},
                           {run->signal_fd, POLLIN, 0},
                           {run->is_pipe ? STDOUT_FILENO : -1, 0, 0}};
    weir_ns next_draw = shows_bar(run) ? run->began + BAR_DELAY : WEIR_FOREVER;
    weir_ns last_interrupt = 0;
    for (int interrupts = 0; !fds[0].revents;) {
        poll(fds, 3, clock_poll_ms(next_draw));
        struct signalfd_siginfo info;
        if (fds[1].revents && read(run->signal_fd, &info, sizeof info) == sizeof info) {
            /* timeout(1) sends its signal twice, and that is not impatience. */
            if (info.ssi_signo == SIGTSTP)
                suspend(run);
            else if (info.ssi_signo == SIGINT || clock_passed(last_interrupt + WEIR_MS(100)))
                interrupt(run, (int)info.ssi_signo, ++interrupts);
            last_interrupt = interrupts ? clock_now() : 0;
        }
        if (fds[2].revents) {
            fds[2].fd = -1;
            run_reader_left(run);
        }
        if (clock_passed(next_draw)) {
            progress_draw(run);
            next_draw = clock_now() + BAR_TICK;
        }
    }
    return NULL;
}

void monitor_start(struct run *run)
{
    static const int watched[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof watched / sizeof *watched; i++) {
        struct sigaction action;
        if (sigaction(watched[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) /* nohup */
            sigaddset(&set, watched[i]);
    }
    run->watched = set;
    run->signal_fd = signalfd(-1, &set, SFD_CLOEXEC);
    run->quit_fd = eventfd(0, EFD_CLOEXEC);
    run->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (run->signal_fd < 0 || run->quit_fd < 0 || run->stop_fd < 0)
        die("cannot start: %s", strerror(errno));

    /* Ignoring SIGCHLD, as our parent may have, would lose every exit status. Blocking it spares a
     * wake-up for each child. The other two come back as errors from write. */
    signal(SIGCHLD, SIG_DFL);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    const int rc = pthread_create(&run->monitor, NULL, monitor_main, run);
    if (rc != 0)
        die("cannot start: %s", strerror(rc));
}

void monitor_stop(struct run *run)
{
    eventfd_write(run->quit_fd, 1);
    pthread_join(run->monitor, NULL);
    /* No job is left to stop, and the summary or the ledger may yet block. */
    pthread_sigmask(SIG_UNBLOCK, &run->watched, NULL);
}
