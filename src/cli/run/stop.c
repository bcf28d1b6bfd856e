/* Holding a run back, and the ways in which it stops early. */
#include "cli/run/internal.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct stop {
    int fd;
    atomic_uint reasons;
    pthread_mutex_t lock; /* guards the rest; taken before the printer's and the ledger's */
    bool claims_are_paused;
    bool has_trouble;
    struct problem trouble;
};

struct stop *stop_new(void)
{
    struct stop *stop = must(malloc(sizeof *stop));
    *stop = (struct stop){.fd = eventfd(0, EFD_CLOEXEC), .lock = PTHREAD_MUTEX_INITIALIZER};
    if (stop->fd < 0)
        die("cannot start: %s", strerror(errno));
    return stop;
}

int stop_fd(const struct stop *stop)
{
    return stop->fd;
}

void stop_free(struct stop *stop)
{
    close(stop->fd);
    free(stop);
}

void run_stop(struct run *run, enum stop_reason reason)
{
    atomic_fetch_or(&run->stop->reasons, reason);
    eventfd_write(run->stop->fd, 1);
    if (run->runner)
        (reason == STOP_SIGNAL ? weir_ledger_interrupt
                               : weir_ledger_stop)(runner_ledger(run->runner));
    else
        queue_stop(run->queue);
}

unsigned run_stop_reasons(struct run *run)
{
    return atomic_load(&run->stop->reasons);
}

/* It is reported last, where it cannot be lost among the output. */
void run_note_trouble(struct run *run, const struct problem *problem)
{
    struct stop *stop = run->stop;
    pthread_mutex_lock(&stop->lock);
    if (!stop->has_trouble)
        stop->trouble = *problem;
    stop->has_trouble = true;
    pthread_mutex_unlock(&stop->lock);
}

const char *run_trouble(struct run *run)
{
    pthread_mutex_lock(&run->stop->lock);
    const char *text = run->stop->has_trouble ? run->stop->trouble.text : NULL;
    pthread_mutex_unlock(&run->stop->lock);
    return text;
}

void run_abort(struct run *run, const struct problem *problem)
{
    run_note_trouble(run, problem);
    run_stop(run, STOP_TROUBLE);
    weir_pool_cancel(run->pool);
}

void run_reader_left(struct run *run)
{
    run_stop(run, STOP_READER_LEFT);
    weir_pool_cancel(run->pool);
}

void run_heed_printer(struct run *run)
{
    if (!run->runner) {
        queue_advance(run->queue);
        return;
    }
    /* Under the lock, or a late "full" could undo a "has room". */
    struct stop *stop = run->stop;
    pthread_mutex_lock(&stop->lock);
    const bool is_full = printer_is_full(run->printer);
    if (is_full != stop->claims_are_paused)
        weir_ledger_pause(runner_ledger(run->runner), is_full);
    stop->claims_are_paused = is_full;
    pthread_mutex_unlock(&stop->lock);
}
