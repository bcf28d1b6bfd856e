#include "inject.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#if WITH_SQLITE
#include <sqlite3.h>
#endif
#if WITH_LIBPQ
#include <libpq-fe.h>
#endif

static atomic_long countdown, allocations;
static atomic_bool is_lasting, leaves_a_file;
static const char *_Atomic failing;

void inject_at(long call, bool lasting)
{
    failing = NULL;
    is_lasting = lasting;
    countdown = call;
}

bool inject_end(void)
{
    countdown = 0;
    return atomic_exchange(&failing, NULL) != NULL;
}

long inject_allocations(void)
{
    return allocations;
}

/* It has to clear up after a run that dies of a fault. */
static void spare_the_guardian(void)
{
    inject_end();
}

__attribute__((constructor)) static void read_environment(void)
{
    char *end, *fault = getenv("WEIR_FAULT");
    if (fault) {
        const long call = strtol(fault, &end, 10);
        inject_at(call, *end == '+');
        leaves_a_file = true;
        pthread_atfork(NULL, NULL, spare_the_guardian);
    }
}

static bool fails(const char *name, int error)
{
    allocations += strstr(name, "alloc") != NULL;
    const bool now = countdown > 0 && --countdown == 0;
    if (now)
        failing = name;
    if (now && leaves_a_file)
        close(creat("fired", 0600));
    const bool fail = now || (is_lasting && failing == name);
    if (fail)
        errno = error;
    return fail;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,bugprone-macro-parentheses): the linker's
 * names */
#define WRAP(type, name, parameters, arguments, error, failure)                                    \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails(#name, error) ? (failure) : __real_##name arguments;                          \
    }

/* clang-format off */
WRAP(void *, malloc, (size_t n), (n), ENOMEM, NULL)
WRAP(void *, calloc, (size_t n, size_t m), (n, m), ENOMEM, NULL)
WRAP(void *, realloc, (void *p, size_t n), (p, n), ENOMEM, NULL)
WRAP(void *, reallocarray, (void *p, size_t n, size_t m), (p, n, m), ENOMEM, NULL)
WRAP(void *, aligned_alloc, (size_t n, size_t m), (n, m), ENOMEM, NULL)
WRAP(int, memfd_create, (const char *n, unsigned f), (n, f), EMFILE, -1)
WRAP(int, timerfd_create, (int c, int f), (c, f), EMFILE, -1)
WRAP(int, pthread_create, (pthread_t *t, const pthread_attr_t *a, void *(*f)(void *), void *p),
     (t, a, f, p), EAGAIN, EAGAIN)
WRAP(int, posix_spawn, (pid_t *p, const char *s, const posix_spawn_file_actions_t *f,
                        const posix_spawnattr_t *a, char *const *v, char *const *e),
     (p, s, f, a, v, e), EAGAIN, EAGAIN)
WRAP(int, pipe2, (int *p, int f), (p, f), EMFILE, -1)
WRAP(int, eventfd, (unsigned n, int f), (n, f), EMFILE, -1)
WRAP(int, epoll_create1, (int f), (f), EMFILE, -1)
WRAP(int, epoll_ctl, (int e, int o, int f, struct epoll_event *v), (e, o, f, v), ENOSPC,
     o == EPOLL_CTL_ADD ? -1 : __real_epoll_ctl(e, o, f, v)) /* the others allocate nothing */
WRAP(ssize_t, write, (int f, const void *p, size_t n), (f, p, n), EIO, -1)
WRAP(ssize_t, pwrite64, (int f, const void *p, size_t n, off_t o), (f, p, n, o), ENOSPC, -1)
#if WITH_SQLITE
WRAP(int, sqlite3_prepare_v2, (sqlite3 *d, const char *s, int n, sqlite3_stmt **p, const char **t),
     (d, s, n, p, t), ENOMEM, SQLITE_NOMEM)
WRAP(int, sqlite3_step, (sqlite3_stmt *s), (s), ENOSPC, SQLITE_FULL)
#endif
#if WITH_LIBPQ
/* The ledger finds these with dlsym, so that is where we step in. */
#define WRAP_FOUND(type, name, parameters, arguments, failure) \
    static type (*real_##name) parameters; \
    static type wrap_##name parameters { return fails(#name, EIO) ? (failure) : real_##name arguments; }
WRAP_FOUND(int, PQsendQuery, (PGconn *c, const char *s), (c, s), 0)
WRAP_FOUND(int, PQsendQueryPrepared, (PGconn *c, const char *s, int n, const char *const *v,
                                      const int *l, const int *f, int r), (c, s, n, v, l, f, r), 0)
WRAP_FOUND(int, PQpipelineSync, (PGconn *c), (c), 0)
WRAP_FOUND(PGresult *, PQgetResult, (PGconn *c), (c), NULL)

void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name)
{
    void *found = __real_dlsym(library, name);
#define STEP_IN(function) \
    if (strcmp(name, #function) == 0) { real_##function = found; return wrap_##function; }
    STEP_IN(PQsendQuery) STEP_IN(PQsendQueryPrepared) STEP_IN(PQpipelineSync) STEP_IN(PQgetResult)
    return found;
}
#endif
/* clang-format on */
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,bugprone-macro-parentheses) */
