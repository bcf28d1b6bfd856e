#include "support.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/resource.h>

bool instrumented, under_valgrind;

void fail_at(const char *file, int line, const char *what)
{
    ck_abort_msg("%s:%d: not true: %s", file, line, what);
    abort();
}

void compare_at(const char *file, int line, const char *what, long long got, long long wanted)
{
    if (got != wanted)
        ck_abort_msg("%s:%d: %s is %lld, not %lld", file, line, what, got, wanted);
}

size_t scaled(size_t count)
{
    return under_valgrind ? count / 500 + 1 : instrumented ? count / 25 + 1 : count;
}

weir_pool *make_pool(const weir_pool_opts *opts)
{
    weir_pool *pool;
    expect_ok(weir_pool_create(&pool, opts));
    return pool;
}

weir_group *make_group(weir_pool *pool, const weir_group_opts *opts)
{
    weir_group *group;
    expect_ok(weir_group_create(&group, pool, opts));
    return group;
}

weir_job *make_job(weir_pool *pool, weir_job_fn *fn, void *arg, const weir_job_opts *opts)
{
    weir_job *job;
    expect_ok(weir_start(pool, fn, arg, opts, &job));
    return job;
}

weir_stats stats_of(weir_pool *pool)
{
    weir_stats stats = WEIR_STATS_INIT;
    expect_ok(weir_pool_stats(pool, &stats));
    return stats;
}

weir_result finish(weir_job *job)
{
    const int rc = weir_job_wait(job, WEIR_FOREVER);
    expect(rc >= 0);
    const weir_result result = *weir_job_result(job);
    expect_eq(rc, result.state != WEIR_SUCCEEDED);
    weir_job_release(job);
    return result;
}

void barrier_init(struct barrier *barrier)
{
    sem_init(&barrier->arrived, 0, 0);
    sem_init(&barrier->opened, 0, 0);
}

static void take(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) {
    }
}

void barrier_task(void *arg)
{
    struct barrier *barrier = arg;
    sem_post(&barrier->arrived);
    take(&barrier->opened);
}

int barrier_job(weir_job *self, void *barrier)
{
    (void)self;
    barrier_task(barrier);
    return 0;
}

void barrier_await(struct barrier *barrier, int count)
{
    while (count-- > 0)
        take(&barrier->arrived);
}

void barrier_open(struct barrier *barrier, int count)
{
    while (count-- > 0)
        sem_post(&barrier->opened);
}

void occupy(weir_pool *pool, struct barrier *barrier, int workers)
{
    barrier_init(barrier);
    for (int i = 0; i < workers; i++)
        expect_ok(weir_submit(pool, barrier_task, barrier));
    barrier_await(barrier, workers);
}

void gauge_enter(struct gauge *gauge)
{
    const int now = ++gauge->now;
    for (int peak = gauge->peak; peak < now;)
        if (atomic_compare_exchange_weak(&gauge->peak, &peak, now))
            break;
}

void gauge_leave(struct gauge *gauge)
{
    gauge->now--;
}

void count_task(void *counter)
{
    ++*(atomic_size_t *)counter;
}

int count_job(weir_job *self, void *counter)
{
    (void)self;
    count_task(counter);
    return 0;
}

int fail_job(weir_job *self, void *unused)
{
    (void)self, (void)unused;
    return 7;
}

void ignore_output(weir_job *job, const weir_output *output, void *unused)
{
    (void)job, (void)output, (void)unused;
}

pthread_t thread_of(void *(*fn)(void *), void *arg)
{
    pthread_t thread;
    expect_ok(pthread_create(&thread, NULL, fn, arg));
    return thread;
}

long join(pthread_t thread)
{
    void *value;
    expect_ok(pthread_join(thread, &value));
    return (long)value;
}

long status_field(const char *name)
{
    char text[4096] = "";
    FILE *status = fopen("/proc/self/status", "re");
    expect(status && fread(text, 1, sizeof text - 1, status) > 0);
    fclose(status);
    const char *field = strstr(text, name);
    expect(field);
    return strtol(field + strlen(name) + 1, NULL, 10);
}

long context_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

int open_descriptors(void)
{
    int count = 0;
    DIR *dir = opendir("/proc/self/fd");
    expect(dir);
    while (readdir(dir))
        count++;
    closedir(dir);
    return count;
}

void write_file(const char *path, const char *text, mode_t mode)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    expect(fd >= 0);
    expect_eq(write(fd, text, strlen(text)), strlen(text));
    close(fd);
}

uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

uint64_t test_seed(void)
{
    const char *seed = getenv("WEIR_TEST_SEED");
    return seed ? strtoull(seed, NULL, 10) : 1;
}

static char scratch[] = "/tmp/weir-test.XXXXXX";

static void enter_fresh_directory(void)
{
    char dir[sizeof scratch + 8];
    snprintf(dir, sizeof dir, "%s/XXXXXX", scratch);
    expect(mkdtemp(dir) && chdir(dir) == 0);
}

TCase *add_case(Suite *suite, const char *name)
{
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, under_valgrind ? 240 : 90);
    tcase_add_checked_fixture(tests, enter_fresh_directory, NULL);
    suite_add_tcase(suite, tests);
    return tests;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int main(void)
{
    const char *checker = getenv("WEIR_TEST_CHECKER");
    instrumented = checker && *checker;
    under_valgrind = instrumented && strcmp(checker, "valgrind") == 0;
    if (!mkdtemp(scratch))
        return 99;
    Suite *suite = suite_create(program_invocation_short_name);
    add_tests(suite);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run_all(runner, CK_ENV);
    /* A mistyped CK_RUN_CASE runs nothing, and that must not pass. */
    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return !passed;
}
