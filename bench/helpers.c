/* Clocks, synthetic work and checks that the scenarios share. */
#include "bench.h"

#include <error.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

void give_up(const char *condition, const char *file, int line)
{
    error(0, 0, "%s:%d: not true: %s", file, line, condition);
    _exit(1);
}

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double seconds_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double cpu_seconds(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void sleep_seconds(double seconds)
{
    usleep((useconds_t)(seconds * 1e6));
}

double status_field(const char *name)
{
    char text[4096] = "";
    FILE *status = fopen("/proc/self/status", "re");
    require(status && fread(text, 1, sizeof text - 1, status) > 0 && strstr(text, name));
    fclose(status);
    return strtod(strstr(text, name) + strlen(name) + 1, NULL);
}

static double steps_per_ns = 1;

/* Arithmetic, not a clock: a task that is preempted must still do all its work. Each call
 * goes on from the last one's result, or the CPU would overlap short ones. */
void burn(unsigned ns)
{
    static _Thread_local uint64_t last;
    uint64_t state = last;
    for (long steps = (long)(ns * steps_per_ns); steps > 0; steps--) {
        state = state * 6364136223846793005U + 1;
        __asm__ volatile("" : "+r"(state));
    }
    last = state;
}

void burn_calibrate(void)
{
    double times[9];
    for (int i = 0; i < 9; i++) {
        const double start = seconds_now();
        burn(1000000);
        times[i] = seconds_now() - start;
    }
    sort_figures(times, 9);
    steps_per_ns = 1e-3 / times[4];
}

static int ascending(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

void sort_figures(double *figures, size_t count)
{
    qsort(figures, count, sizeof *figures, ascending);
}

struct thread {
    pthread_t id;
    void (*fn)(const struct trial *, size_t);
    const struct trial *trial;
    size_t index;
};

static void *thread_main(void *arg)
{
    const struct thread *thread = arg;
    thread->fn(thread->trial, thread->index);
    return NULL;
}

/* The first runs on the calling thread. */
void run_threads(size_t count, void (*fn)(const struct trial *, size_t), const struct trial *trial)
{
    struct thread *threads = calloc(count, sizeof *threads);
    require(threads);
    for (size_t i = 1; i < count; i++) {
        threads[i] = (struct thread){.fn = fn, .trial = trial, .index = i};
        require(pthread_create(&threads[i].id, NULL, thread_main, &threads[i]) == 0);
    }
    fn(trial, 0);
    for (size_t i = 1; i < count; i++)
        pthread_join(threads[i].id, NULL);
    free(threads);
}

weir_pool *open_pool(const struct trial *trial)
{
    weir_pool *pool;
    require(weir_pool_create(&pool, WEIR_POOL_OPTS(.workers = trial->workers,
                                                   .capacity = trial->capacity)) == 0);
    return pool;
}

unsigned char *marks;

void marks_open(size_t count)
{
    marks = malloc(count);
    require(marks);
    explicit_bzero(marks, count); /* takes the page faults now */
}

void marks_check(size_t count)
{
    for (size_t i = 0; i < count; i++)
        require(marks[i] == 1);
}

bool have_program(const char *name)
{
    char path[4096];
    const char *dir = getenv("PATH");
    for (int len; dir && (len = (int)strcspn(dir, ":")); dir += len + (dir[len] == ':')) {
        snprintf(path, sizeof path, "%.*s/%s", len, dir, name);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

double time_shell(const char *format, ...)
{
    char script[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(script, sizeof script, format, args);
    va_end(args);
    const double start = seconds_now();
    require(system(script) == 0); /* NOLINT(cert-env33-c): the scripts are our own */
    return seconds_now() - start;
}

double peak_of_shell(const char *script)
{
    struct rusage usage;
    time_shell("%s", script);
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)usage.ru_maxrss / 1024;
}
