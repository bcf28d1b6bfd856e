#include "os/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

int os_thread_start(pthread_t *thread, size_t stack_size, void *(*main)(void *), void *arg)
{
    /* Blocking a fault's signal would kill the process without running the host's handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    sigset_t blocked, saved;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);

    pthread_attr_t attr;
    pthread_attr_init(&attr);
    int rc = pthread_attr_setstacksize(&attr, stack_size);
    if (rc == 0) {
        pthread_sigmask(SIG_SETMASK, &blocked, &saved);
        rc = pthread_create(thread, &attr, main, arg);
        pthread_sigmask(SIG_SETMASK, &saved, NULL);
    }
    pthread_attr_destroy(&attr);
    return -rc;
}

void os_thread_name(const char *prefix, const char *suffix)
{
    enum { KERNEL_LIMIT = 15 };
    char name[64];
    snprintf(name, sizeof name, "%.*s-%s", KERNEL_LIMIT - 1 - (int)strlen(suffix), prefix, suffix);
    prctl(PR_SET_NAME, name);
}

int os_fork_guard_init(struct os_fork_guard *guard)
{
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return -errno;
    guard->page = page;
    *page = 1;
    return madvise(page, 1, MADV_WIPEONFORK) == 0 ? 0 : -ENOSYS;
}

void os_fork_guard_free(struct os_fork_guard *guard)
{
    if (guard->page)
        munmap((char *)guard->page, 1);
}
