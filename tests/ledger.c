/* The ledger library, on each database. ledger-api.sh supplies the PostgreSQL cluster. */
#include "ledger/key.h"
#include "support.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <weir-ledger.h>

enum { MOST_JOBS = 20000 };

static char where[256], database[32];
static weir_pool *pool;
static atomic_int runs[MOST_JOBS], reports[MOST_JOBS];

static void use_sqlite(void)
{
    snprintf(where, sizeof where, "ledger.db");
}

static void use_postgres(void)
{
    const char *dir = getenv("WEIR_TEST_POSTGRES");
    snprintf(database, sizeof database, "test_%d", getpid());
    snprintf(where, sizeof where, "postgresql://weir@/%s?host=%s", database, dir);
    weir_pool *own = make_pool(NULL);
    expect_ok(weir_spawn(
        own, WEIR_COMMAND(.argv = WEIR_ARGV("createdb", "-h", dir, "-U", "weir", database)), NULL,
        NULL));
    expect_ok(weir_pool_destroy(own));
}

static void open_pool(void)
{
    pool = pool_with(.workers = 3);
}

static void close_pool(void)
{
    expect(weir_pool_destroy(pool) >= 0);
}

static weir_ledger *open_with(const char *place, size_t first, size_t step, size_t end)
{
    weir_ledger *ledger;
    const int rc = weir_ledger_open(&ledger, place, NULL);
    ck_assert_msg(rc == 0, "%s", weir_ledger_error(ledger));
    for (size_t i = first; i < end; i += step)
        expect_ok(weir_ledger_add(ledger, "job", &i, sizeof i));
    return ledger;
}

static size_t number_of(const char *config)
{
    size_t number;
    memcpy(&number, config, sizeof number);
    return number;
}

static int perform(weir_job *self, void *arg)
{
    (void)self;
    weir_claim *claim = arg;
    runs[number_of(claim->config)]++;
    return weir_claim_set_output(claim, claim->config, claim->config_len);
}

static int start(weir_claim *claim, void *unused)
{
    (void)unused;
    return weir_claim_start(claim, perform, claim, NULL);
}

static void report(const weir_claim *claim, weir_job *job, bool stored, void *ctx)
{
    expect(ctx == claim && weir_job_result(job));
    reports[number_of(claim->config)] += stored;
}

static void work_and_close(weir_ledger *ledger)
{
    const int rc = weir_ledger_work(ledger, pool, start, WEIR_WORK_OPTS(.report = report));
    ck_assert_msg(rc == 0, "%d: %s", rc, weir_ledger_error(ledger));
    expect_ok(weir_ledger_close(ledger));
}

static int check_row(const weir_ledger_row *row, void *count)
{
    expect(row->state == WEIR_LEDGER_SUCCEEDED && row->runs == 1 && row->pid == getpid());
    expect(row->output_len == sizeof(size_t) && number_of(row->output) == number_of(row->config));
    ++*(size_t *)count;
    return 0;
}

static void expect_each_ran_once(size_t count)
{
    for (size_t i = 0; i < count; i++)
        expect(runs[i] == 1 && reports[i] == 1);
    size_t rows = 0;
    weir_ledger *ledger = open_with(where, 0, 1, 0);
    expect_ok(weir_ledger_each(ledger, 0, check_row, &rows));
    expect_eq(rows, count);
    expect_ok(weir_ledger_close(ledger));
}

static void *run_a_list(void *shape)
{
    static const size_t steps[] = {1, 1, 2, 7};
    work_and_close(open_with(where, 0, steps[(size_t)shape], scaled(MOST_JOBS - 100) + 100));
    return NULL;
}

START_TEST(overlapping_lists_share_their_jobs)
{
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++)
        threads[i] = thread_of(run_a_list, (void *)i);
    for (size_t i = 0; i < 4; i++)
        join(threads[i]);
    expect_each_ran_once(scaled(MOST_JOBS - 100) + 100);
}

START_TEST(repeats_are_counted_across_batches)
{
    const size_t count = scaled(20000) + 100;
    for (int round = 1; round <= 2; round++) {
        weir_ledger *ledger = open_with(where, 0, 1, 0);
        for (size_t i = 0; i < count + (size_t)round; i++)
            expect_ok(weir_ledger_add(ledger, "job", &(size_t){i % 100}, sizeof i));
        work_and_close(ledger);
    }
    for (size_t i = 0; i < 100; i++)
        expect_eq(runs[i], (count + 2 + 99 - i) / 100);
}

static int refuse_the_fifth(weir_claim *claim, void *unused)
{
    return claim->index == 4 ? -EDOM : start(claim, unused);
}

START_TEST(a_failed_start_is_handed_back)
{
    weir_ledger_counts counts = WEIR_LEDGER_COUNTS_INIT;
    weir_ledger *ledger = open_with(where, 0, 1, 50);
    expect_eq(weir_ledger_work(ledger, pool, refuse_the_fifth, WEIR_WORK_OPTS(.report = report)),
              -EDOM);
    expect_ok(weir_ledger_count(ledger, WEIR_WHOLE_LEDGER, &counts));
    expect(counts.pending >= 46 && counts.pending + counts.succeeded == 50 && counts.runners == 0);
    work_and_close(ledger);
    expect_each_ran_once(50);
}

static int give_up(weir_job *self, void *arg)
{
    const weir_claim *claim = arg;
    expect(++runs[claim->index] <= 2);
    if (claim->index % 2 == 0)
        return 0;
    weir_job_cancel(self);
    return -ECANCELED;
}

static int start_giving_up(weir_claim *claim, void *unused)
{
    (void)unused;
    return weir_claim_start(claim, give_up, claim, NULL);
}

START_TEST(a_job_that_cancels_itself_runs_once_for_each_resume)
{
    weir_ledger *ledger = open_with(where, 0, 1, 200);
    for (int round = 1; round <= 2; round++) {
        expect_eq(weir_ledger_work(ledger, pool, start_giving_up, WEIR_WORK_OPTS(.resume = true)),
                  100);
        for (size_t i = 0; i < 200; i++)
            expect_eq(runs[i], i % 2 ? round : 1);
    }
    expect_ok(weir_ledger_close(ledger));
}

static weir_ledger *growing;

static void add_the_next(const weir_claim *claim, weir_job *job, bool stored, void *ctx)
{
    report(claim, job, stored, ctx);
    weir_ledger_counts counts = WEIR_LEDGER_COUNTS_INIT;
    for (int i = 0; i < 20; i++) { /* gives a runner that is leaving time to go */
        expect_ok(weir_ledger_count(growing, WEIR_WHOLE_LEDGER, &counts));
        expect_eq(counts.runners, 1);
    }
    if (claim->index < 9)
        expect_ok(
            weir_ledger_add(growing, "job", &(size_t){(size_t)claim->index + 1}, sizeof(size_t)));
}

START_TEST(a_report_may_add_jobs)
{
    growing = open_with(where, 0, 1, 1);
    expect_ok(weir_ledger_work(growing, pool, start, WEIR_WORK_OPTS(.report = add_the_next)));
    expect_ok(weir_ledger_close(growing));
    expect_each_ran_once(10);
}

static int sweep_and_refuse(weir_claim *claim, void *unused)
{
    (void)claim, (void)unused;
    /* It now looks like a runner on another machine whose lease has run out. */
    char *sql = "UPDATE weir_runner SET place = 'elsewhere', expires = 0";
    weir_pool *own = make_pool(NULL);
    expect_ok(weir_spawn(own,
                         WEIR_COMMAND(.argv = *database ? WEIR_ARGV("psql", "-Xqc", sql, where)
                                                        : WEIR_ARGV("sqlite3", "-cmd",
                                                                    ".timeout 20000", where, sql)),
                         NULL, NULL));
    expect_ok(weir_pool_destroy(own));
    work_and_close(open_with(where, 0, 1, 0));
    return -EDOM;
}

START_TEST(a_job_that_is_handed_back_has_not_crashed)
{
    for (int i = 0; i < 2; i++) {
        weir_ledger *ledger = open_with(where, 0, 1, 1);
        expect_eq(weir_ledger_work(ledger, pool, sweep_and_refuse, NULL), -EDOM);
        expect_ok(weir_ledger_close(ledger));
    }
    work_and_close(open_with(where, 0, 1, 1));
    expect_each_ran_once(1);
}

START_TEST(misuse_is_refused)
{
    weir_ledger *ledger;
    expect_eq(weir_ledger_open(&ledger, NULL, NULL), -EINVAL);
    expect_eq(weir_ledger_add(ledger, "job", "", 0), -EINVAL);
    weir_ledger_close(ledger);
    expect_eq(weir_ledger_open(&ledger, where, WEIR_LEDGER_OPTS(.lease_ns = 1)), -EINVAL);
    weir_ledger_close(ledger);

    ledger = open_with(where, 0, 1, 3);
    expect_eq(weir_ledger_add(ledger, NULL, "", 0), -EINVAL);
    expect_eq(weir_ledger_add(ledger, "job", "", WEIR_LEDGER_MAX_CONFIG), -E2BIG);
    expect_eq(weir_ledger_work(ledger, NULL, start, NULL), -EINVAL);
    expect_eq(weir_ledger_work(ledger, pool, NULL, NULL), -EINVAL);
    expect_ok(weir_ledger_close(ledger));

    weir_ledger_counts counts = WEIR_LEDGER_COUNTS_INIT;
    expect_ok(weir_ledger_open(&ledger, where, WEIR_LEDGER_OPTS(.read_only = true)));
    expect(weir_ledger_add(ledger, "job", "", 0) == -EROFS &&
           weir_ledger_work(ledger, pool, start, NULL) == -EROFS);
    expect(weir_ledger_count(ledger, WEIR_WHOLE_LEDGER, &counts) == 0 && counts.pending == 3);
    expect_ok(weir_ledger_close(ledger));
}

static int spawn_echo(weir_claim *claim, void *unused)
{
    (void)unused;
    return weir_claim_spawn(claim, WEIR_COMMAND(.argv = WEIR_ARGV("printenv", "WEIR_JOB_KEY")),
                            NULL);
}

static int check_key(const weir_ledger_row *row, void *unused)
{
    (void)unused;
    expect(row->output_len == 33 && strncmp(row->output, row->key, 32) == 0);
    return 5;
}

START_TEST(a_command_gets_its_key_and_its_output_is_stored)
{
    weir_ledger *ledger = open_with(where, 0, 1, 2);
    expect_ok(weir_ledger_work(ledger, pool, spawn_echo, NULL));
    expect_eq(weir_ledger_each(ledger, WEIR_LEDGER_ONLY(WEIR_LEDGER_SUCCEEDED), check_key, NULL),
              5);
    expect_ok(weir_ledger_each(ledger, WEIR_LEDGER_ONLY(WEIR_LEDGER_FAILED), check_key, NULL));
    expect_ok(weir_ledger_close(ledger));
}

/* The first two are the published SipHash test vectors. */
START_TEST(keys_never_change)
{
    char key[KEY_SIZE];
    key_hash(key, 0x0706050403020100, 0x0f0e0d0c0b0a0908, "", 0);
    ck_assert_str_eq(key, "a3817f04ba25a8e66df67214c7550293");
    key_hash(key, 0x0706050403020100, 0x0f0e0d0c0b0a0908, "\0", 1);
    ck_assert_str_eq(key, "da87c1d86b99af44347659119b22fc45");
    key_make(key, "train\0{\"rate\": 0.01}", 20, 0);
    ck_assert_str_eq(key, "c8f4eb37e8f0feff7834cf7b16eeaa28");
}

/* ---- A proxy that cuts the connection at a COMMIT ---- */

static atomic_int cuts;
static atomic_bool may_cut;

static struct sockaddr_un socket_in(const char *dir)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/.s.PGSQL.5432", dir);
    return address;
}

/* A third of the cuts lose the COMMIT, a third lose its answer, and a third leave the server with
 * the transaction open, as a network that has gone silent does. */
static void relay(int client, int server, uint64_t *random)
{
    static char data[65536];
    struct pollfd fds[] = {{client, POLLIN, 0}, {server, POLLIN, 0}};
    while (poll(fds, 2, -1) > 0) {
        const int from = fds[0].revents ? 0 : 1;
        const ssize_t len = read(fds[from].fd, data, sizeof data);
        const char *commit =
            len > 0 && from == 0 && may_cut ? memmem(data, (size_t)len, "COMMIT", 6) : NULL;
        const bool cut = commit && next_random(random) % 3 == 0;
        const int kind = cut ? cuts++ % 3 : 1;
        const size_t passed = kind == 1 ? (size_t)len : (size_t)(commit - data);
        if (len <= 0 || send(fds[!from].fd, data, passed, MSG_NOSIGNAL) < 0 || (cut && kind != 2))
            close(server);
        else if (!cut)
            continue;
        break;
    }
    close(client);
}

static void *proxy(void *listener)
{
    uint64_t random = test_seed();
    const struct sockaddr_un target = socket_in(getenv("WEIR_TEST_POSTGRES"));
    for (int client; (client = accept(*(int *)listener, NULL, NULL)) >= 0;) {
        const int server = socket(AF_UNIX, SOCK_STREAM, 0);
        expect_ok(connect(server, (const struct sockaddr *)&target, sizeof target));
        relay(client, server, &random);
    }
    return NULL;
}

START_TEST(a_cut_during_commit_loses_and_repeats_nothing)
{
    char dir[90], url[256];
    expect(getcwd(dir, sizeof dir));
    snprintf(url, sizeof url, "postgresql://weir@/%s?host=%s", database, dir);
    const struct sockaddr_un address = socket_in(dir);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    expect(bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
           listen(listener, 4) == 0);
    const pthread_t thread = thread_of(proxy, &listener);

    size_t count = 0;
    while (cuts < (instrumented ? 12 : 60)) {
        may_cut = false;
        weir_ledger *ledger = open_with(url, 0, 1, count += 50);
        may_cut = true;
        work_and_close(ledger);
    }
    shutdown(listener, SHUT_RDWR);
    join(thread);
    expect_each_ran_once(count);
}

/* While jobs move between pending and running, two reads would now and then count one twice or not
 * at all, and what is left over is taken for succeeded. */
static atomic_bool is_counting;

static int refuse(weir_claim *claim, void *unused)
{
    (void)claim, (void)unused;
    return -EDOM;
}

static void *claim_and_hand_back(void *unused)
{
    (void)unused;
    weir_ledger *ledger = open_with(where, 0, 1, 20);
    for (size_t i = 0; i < scaled(100) + 5; i++)
        expect_eq(weir_ledger_work(ledger, pool, refuse, NULL), -EDOM);
    is_counting = false;
    expect_ok(weir_ledger_close(ledger));
    return NULL;
}

START_TEST(counts_are_one_snapshot)
{
    weir_ledger *ledger = open_with(where, 0, 1, 20);
    is_counting = true;
    const pthread_t thread = thread_of(claim_and_hand_back, NULL);
    do {
        weir_ledger_counts counts = WEIR_LEDGER_COUNTS_INIT;
        expect_ok(weir_ledger_count(ledger, WEIR_OWN_LIST, &counts));
        expect_eq(counts.succeeded, 0);
        expect_eq(counts.pending + counts.running, 20);
    } while (is_counting);
    join(thread);
    expect_ok(weir_ledger_close(ledger));
}

START_TEST(a_rerun_runs_its_own_list_once_more)
{
    work_and_close(open_with(where, 0, 1, 100));
    weir_ledger *ledger = open_with(where, 0, 2, 110);
    expect_ok(weir_ledger_work(ledger, pool, start, WEIR_WORK_OPTS(.rerun = true)));
    expect_ok(weir_ledger_close(ledger));
    for (size_t i = 0; i < 110; i++)
        expect_eq(runs[i], (i < 100) + (i % 2 == 0));
}

static void disown(weir_job *job, void *claim)
{
    (void)job;
    expect_ok(weir_claim_fail(claim, "not good enough"));
}

static int spawn_and_disown(weir_claim *claim, void *unused)
{
    (void)unused;
    return weir_claim_spawn(
        claim, WEIR_COMMAND(.argv = WEIR_ARGV("sh", "-c", "echo why >&2"), .capture = true),
        WEIR_JOB_OPTS(.done = disown, .ctx = claim));
}

static int check_disowned(const weir_ledger_row *row, void *count)
{
    ck_assert_str_eq(row->cause, "not good enough");
    ck_assert_str_eq(row->err, "why\n");
    expect(row->id > 1 && row->cpu_ns > 0 && row->is_listed);
    ++*(size_t *)count;
    return 0;
}

START_TEST(a_job_can_be_failed_for_a_cause_of_the_callers)
{
    size_t rows = 0;
    weir_ledger *ledger = open_with(where, 0, 1, 3);
    expect_eq(weir_ledger_work(ledger, pool, spawn_and_disown, NULL), 3);
    expect_ok(weir_ledger_each_with(
        ledger, WEIR_WALK_OPTS(.states = WEIR_LEDGER_ONLY(WEIR_LEDGER_FAILED), .after = 1),
        check_disowned, &rows));
    expect_eq(rows, 2);
    expect_ok(weir_ledger_close(ledger));
}

START_TEST(an_identity_outlasts_changes_to_the_config)
{
    for (size_t round = 0; round < 2; round++) {
        weir_ledger *ledger = open_with(where, 0, 1, 0);
        expect_ok(weir_ledger_begin_list(ledger, WEIR_LIST_OPTS(.command = "job")));
        expect_ok(weir_ledger_add_as(ledger, "the same", &round, sizeof round));
        work_and_close(ledger);
    }
    expect(runs[0] == 1 && runs[1] == 0);
}

static TCase *add_for(Suite *suite, const char *name, void (*use)(void))
{
    TCase *tests = add_case(suite, name);
    tcase_add_checked_fixture(tests, use, NULL);
    tcase_add_checked_fixture(tests, open_pool, close_pool);
    tcase_add_test(tests, overlapping_lists_share_their_jobs);
    tcase_add_test(tests, repeats_are_counted_across_batches);
    tcase_add_test(tests, a_failed_start_is_handed_back);
    tcase_add_test(tests, a_job_that_cancels_itself_runs_once_for_each_resume);
    tcase_add_test(tests, a_report_may_add_jobs);
    tcase_add_test(tests, a_job_that_is_handed_back_has_not_crashed);
    tcase_add_test(tests, counts_are_one_snapshot);
    tcase_add_test(tests, a_rerun_runs_its_own_list_once_more);
    tcase_add_test(tests, a_job_can_be_failed_for_a_cause_of_the_callers);
    tcase_add_test(tests, an_identity_outlasts_changes_to_the_config);
    tcase_add_test(tests, misuse_is_refused);
    tcase_add_test(tests, a_command_gets_its_key_and_its_output_is_stored);
    return tests;
}

void add_tests(Suite *suite)
{
    tcase_add_test(add_case(suite, "key"), keys_never_change);
    if (WITH_SQLITE)
        add_for(suite, "sqlite", use_sqlite);
    if (getenv("WEIR_TEST_POSTGRES"))
        tcase_add_test(add_for(suite, "postgres", use_postgres),
                       a_cut_during_commit_loses_and_repeats_nothing);
}
