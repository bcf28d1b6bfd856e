/* Fails the Nth allocation, thread, spawn, pipe, write or database call of a typical run, for every
 * N: once, and from then on. Whatever was accepted must end once, success must be real, and nothing
 * may leak. faults.sh supplies the PostgreSQL cluster. */
#include "inject.h"
#include "support.h"

#include <sys/wait.h>
#include <weir-ledger.h>

static weir_pool *pool;
static atomic_size_t accepted, ended;

static void note(int rc)
{
    expect(rc == 0 || rc == -ENOMEM || rc == -EAGAIN || rc == -EMFILE || rc == -ENOSPC);
    accepted += rc == 0;
}

static void count_done(weir_job *job, void *unused)
{
    (void)job, (void)unused;
    ended++;
}

static void add_range(size_t begin, size_t end, void *total)
{
    *(atomic_size_t *)total += end - begin;
}

static void add_length(size_t begin, size_t end, void *sum, void *unused)
{
    (void)unused;
    *(size_t *)sum += end - begin;
}

static void add_first(void *left, const void *right, void *unused)
{
    add_length(0, *(const size_t *)right, left, unused);
}

static int poll_once(weir_job *self, void *asked)
{
    return atomic_exchange((atomic_bool *)asked, true) ? 0 : weir_again(self, 1000);
}

static int wait_inside(weir_job *self, void *unused)
{
    (void)self;
    weir_job *child;
    note(weir_submit(pool, count_task, &ended));
    note(weir_start(pool, fail_job, unused, WEIR_JOB_OPTS(.done = count_done), &child));
    const int rc = child ? weir_job_wait(child, WEIR_SEC(600)) : 1;
    expect(rc == 1 || rc == -EAGAIN || rc == -ENOMEM);
    weir_job_release(child);
    return 0;
}

static void run_functions(void)
{
    atomic_size_t total = 0;
    atomic_bool asked = false;
    weir_group *group = NULL;
    note(weir_submit(pool, count_task, &ended));
    const int rc = weir_for(pool, 100, add_range, &total);
    expect_eq(total, rc == 0 ? 100 : 0);
    size_t sums[100] = {0};
    const int reduced =
        weir_reduce(pool, 100, sums, sizeof sums, add_length, add_first, NULL, NULL);
    expect_eq(sums[0], reduced == 0 ? 100 : 0);
    note(weir_fork_join(pool, count_task, &ended, count_task, &total));
    if (weir_group_create(&group, pool, WEIR_GROUP_OPTS(.limit = 1, .collect = true)) == 0)
        expect(weir_group_fd(group) >= 0 || errno == EMFILE);
    note(weir_start(pool, poll_once, &asked, WEIR_JOB_OPTS(.group = group, .done = count_done),
                    NULL));
    note(weir_start(pool, wait_inside, NULL, WEIR_JOB_OPTS(.done = count_done), NULL));
    note(weir_start(pool, fail_job, NULL,
                    WEIR_JOB_OPTS(.attempts = 2, .backoff_ns = 1, .done = count_done), NULL));
    weir_pool_resize(pool, 3);
    expect(weir_pool_drain(pool, WEIR_FOREVER) >= 0 && (!group || weir_group_destroy(group) >= 0));
}

static void check_echo(weir_job *job, void *unused)
{
    const weir_result *result = weir_job_result(job);
    expect(result->state == WEIR_SUCCEEDED ? strcmp(result->out, "in\n") == 0 : result->error != 0);
    count_done(job, unused);
}

static void run_processes(void)
{
    for (int i = 0; i < 2; i++)
        note(weir_spawn(pool,
                        WEIR_COMMAND(.argv = WEIR_ARGV("cat"), .input = "in\n", .input_len = 3,
                                     .capture = true, .on_output = i ? ignore_output : NULL,
                                     .slot_env = "SLOT"),
                        WEIR_JOB_OPTS(.done = check_echo), NULL));
    note(weir_spawn(pool, WEIR_COMMAND(.argv = WEIR_ARGV("sleep", "60"), .grace_ns = WEIR_MS(10)),
                    WEIR_JOB_OPTS(.timeout_ns = WEIR_MS(2), .done = count_done), NULL));
}

static void use_pool(void (*run)(void))
{
    accepted = ended = 0;
    if (weir_pool_create(
            &pool, WEIR_POOL_OPTS(.workers = run == run_functions ? 1 : 2, .processes = 2)) == 0) {
        run();
        expect(weir_pool_destroy(pool) >= 0);
    }
    expect_eq(ended, accepted);
}

/* A scenario returns what inject_end said. */
static void sweep(bool (*scenario)(void), bool lasting)
{
    const int descriptors = open_descriptors();
    long call = 0;
    for (int misses = 0; misses < 3;) { /* the count varies between runs */
        inject_at(++call, lasting);
        misses += !scenario();
        expect(open_descriptors() == descriptors && waitpid(-1, NULL, WNOHANG) < 0);
    }
    expect(call > 12);
    fprintf(stderr, "%ld faults in %s\n", call - 3, tcase_name());
}

static bool functions(void)
{
    use_pool(run_functions);
    return inject_end();
}

static bool processes(void)
{
    use_pool(run_processes);
    return inject_end();
}

START_TEST(the_library_survives)
{
    sweep(_i / 2 ? processes : functions, _i % 2);
}

START_TEST(plain_work_allocates_nothing)
{
    pool = pool_with(.workers = 2);
    const long before = inject_allocations();
    for (size_t i = 0; i < scaled(1000000); i++)
        expect_ok(weir_submit(pool, count_task, &ended));
    expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    expect_eq(inject_allocations(), before);
    expect_ok(weir_pool_destroy(pool));
}

/* ---- The ledger ---- */

static char where[256], command[32];
static atomic_int runs[3], stored[3];

static int perform(weir_job *self, void *arg)
{
    (void)self;
    weir_claim *claim = arg;
    runs[claim->index]++;
    return weir_claim_set_output(claim, "x", 1);
}

static int start(weir_claim *claim, void *unused)
{
    (void)unused;
    return weir_claim_start(claim, perform, claim, NULL);
}

static void report(const weir_claim *claim, weir_job *job, bool is_stored, void *unused)
{
    (void)unused;
    stored[claim->index] += is_stored && weir_job_result(job)->state == WEIR_SUCCEEDED;
}

static int work(bool resume)
{
    weir_ledger *ledger;
    int rc = weir_ledger_open(&ledger, where, WEIR_LEDGER_OPTS(.patience_ns = WEIR_MS(50)));
    for (int i = 0; rc == 0 && i < 3; i++)
        rc = weir_ledger_add(ledger, command, i ? "a" : "b", 1);
    if (rc == 0)
        rc = weir_ledger_work(ledger, pool, start,
                              WEIR_WORK_OPTS(.report = report, .resume_failed = resume));
    weir_ledger_close(ledger);
    return rc;
}

static bool ledger(void)
{
    static long call;
    snprintf(command, sizeof command, "job %d %ld", getpid(), ++call);
    if (!strchr(where, ':'))
        snprintf(where, sizeof where, "%ld.db", call);
    for (int i = 0; i < 3; i++)
        runs[i] = stored[i] = 0;
    const int rc = work(false);
    const bool fired = inject_end();
    int stored_before[3];
    for (int i = 0; i < 3; i++)
        expect(runs[i] <= 1 && ((stored_before[i] = stored[i]) == 1 || rc != 0));
    expect_ok(work(true));
    for (int i = 0; i < 3; i++)
        expect(runs[i] >= 1 && (!stored_before[i] || runs[i] == 1));
    return fired;
}

START_TEST(the_ledger_survives)
{
    if (_i / 2)
        snprintf(where, sizeof where, "postgresql://weir@/postgres?host=%s",
                 getenv("WEIR_TEST_POSTGRES"));
    pool = pool_with(.workers = 1);
    sweep(ledger, _i % 2);
    expect(weir_pool_destroy(pool) >= 0);
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "faults");
    tcase_add_loop_test(tests, the_library_survives, 0, 4);
    tcase_add_test(tests, plain_work_allocates_nothing);
    tcase_add_loop_test(tests, the_ledger_survives, WITH_SQLITE ? 0 : 2,
                        getenv("WEIR_TEST_POSTGRES") ? 4 : 2);
}
