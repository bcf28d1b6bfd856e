/* When a run holds back, and the ways in which it stops early. */
#include "cli/run/run.h"

#include <poll.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* How far we get ahead of the output. It lets -k go on past a slow job, and lets the progress bar
 * learn the total of most piped lists. */
enum { WINDOW_JOBS = 8192, WINDOW_BYTES = 2 << 20 };

bool run_is_full(const struct run *run)
{
    return run->held_jobs > 2 * run->at_once &&
           (run->held_jobs >= 2 * run->at_once + WINDOW_JOBS || run->held_bytes > WINDOW_BYTES);
}

void run_stop(struct run *run)
{
    pthread_mutex_lock(&run->lock);
    run->stopping = true;
    pthread_cond_signal(&run->room);
    pthread_mutex_unlock(&run->lock);
    eventfd_write(run->stop_fd, 1);
    if (run->ledger)
        weir_ledger_stop(run->ledger);
}

bool run_is_stopping(struct run *run)
{
    pthread_mutex_lock(&run->lock);
    const bool stopping = run->stopping;
    pthread_mutex_unlock(&run->lock);
    return stopping;
}

/* It is reported last, where it cannot be lost among the output. */
void run_note_trouble(struct run *run, const struct problem *problem)
{
    pthread_mutex_lock(&run->lock);
    if (!run->has_trouble)
        run->trouble = *problem;
    run->has_trouble = true;
    pthread_mutex_unlock(&run->lock);
}

void run_abort(struct run *run, const char *format, ...)
{
    struct problem problem;
    va_list args;
    va_start(args, format);
    vsnprintf(problem.text, sizeof problem.text, format, args);
    va_end(args);
    run_note_trouble(run, &problem);
    run_stop(run);
    weir_pool_cancel(run->pool);
}

void run_reader_left(struct run *run)
{
    pthread_mutex_lock(&run->lock);
    run->reader_left = true;
    pthread_mutex_unlock(&run->lock);
    run_stop(run);
    weir_pool_cancel(run->pool);
}

bool stdout_is_closed(void)
{
    struct pollfd out = {STDOUT_FILENO, 0, 0};
    return poll(&out, 1, 0) > 0 && (out.revents & POLLERR);
}
