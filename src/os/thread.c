#include "os/thread.h"

#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

unsigned os_fork_generation;

static void count_fork(void)
{
    os_fork_generation++;
}

static int add_thread_locals(struct dl_phdr_info *object, size_t info_size, void *total)
{
    (void)info_size;
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)total += object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
    return 0;
}

/* glibc takes the thread-local data of the program and its libraries out of each thread's stack. */
static size_t thread_local_size;

__attribute__((constructor)) static void prepare(void)
{
    pthread_atfork(NULL, NULL, count_fork);
    dl_iterate_phdr(add_thread_locals, &thread_local_size);
}

int os_thread_start(pthread_t *thread, size_t stack_size, void *(*main)(void *), void *arg)
{
    /* Blocking a fault's signal would kill the process without running the host's handler, and
     * blocking SIGPROF would hide the thread from a profiler. The creator's mask decides those. */
    static const int left_alone[] = {SIGSEGV, SIGBUS, SIGFPE,  SIGILL,
                                     SIGTRAP, SIGSYS, SIGABRT, SIGPROF};
    sigset_t blocked, saved;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof left_alone / sizeof *left_alone; i++)
        sigdelset(&blocked, left_alone[i]);

    pthread_attr_t attr;
    pthread_attr_init(&attr);
    const size_t size = stack_size + thread_local_size;
    int rc = pthread_attr_setstacksize(&attr, size < stack_size ? stack_size : size);
    if (rc == 0) {
        pthread_sigmask(SIG_BLOCK, &blocked, &saved);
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
