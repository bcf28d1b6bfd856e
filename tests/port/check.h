/* The part of Check's interface that the library's suites use, for musl and 32-bit builds, where
 * the distribution has no Check. */
#ifndef WEIR_TESTS_PORT_CHECK_H
#define WEIR_TESTS_PORT_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    const char *name;
    unsigned timeout;
    int fixture_count, test_count;
    void (*setups[4])(void), (*teardowns[4])(void);
    struct {
        const char *name;
        void (*run)(int);
        int first, end;
    } tests[64];
} TCase;

typedef struct {
    TCase *cases[8];
    int case_count, ran, failed;
} Suite, SRunner;

#define START_TEST(name) static void name(int _i __attribute__((unused)))
#define ck_abort_msg(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), _exit(1))
#define ck_assert_msg(condition, ...) ((condition) ? (void)0 : ck_abort_msg(__VA_ARGS__))
#define ck_assert_str_eq(a, b) port_compare(a, b, __LINE__)
#define suite_create(name) ((Suite *)calloc(1, sizeof(Suite)))
#define suite_add_tcase(suite, tests) ((suite)->cases[(suite)->case_count++] = (tests))
#define tcase_set_timeout(tests, seconds) ((tests)->timeout = (seconds))
#define tcase_add_test(tests, test) port_add(tests, #test, test, 0, 1)
#define tcase_add_loop_test(tests, test, first, end) port_add(tests, #test, test, first, end)
#define tcase_name() "a test"
#define srunner_create(suite) (suite)
#define srunner_set_fork_status(runner, status) ((void)0)
#define srunner_run_all(runner, verbosity) port_run_all(runner)
#define srunner_ntests_run(runner) ((runner)->ran)
#define srunner_ntests_failed(runner) ((runner)->failed)
#define srunner_free(runner) free(runner)

static inline void port_compare(const char *got, const char *wanted, int line)
{
    ck_assert_msg(strcmp(got, wanted) == 0, "line %d: '%s', not '%s'", line, got, wanted);
}

static inline TCase *tcase_create(const char *name)
{
    TCase *tests = calloc(1, sizeof *tests);
    tests->name = name;
    return tests;
}

static inline void tcase_add_checked_fixture(TCase *tests, void (*setup)(void),
                                             void (*teardown)(void))
{
    tests->setups[tests->fixture_count] = setup;
    tests->teardowns[tests->fixture_count++] = teardown;
}

static inline void port_add(TCase *tests, const char *name, void (*run)(int), int first, int end)
{
    tests->tests[tests->test_count].name = name;
    tests->tests[tests->test_count].run = run;
    tests->tests[tests->test_count].first = first;
    tests->tests[tests->test_count++].end = end;
}

static inline int port_run(const TCase *tests, int test, int iteration)
{
    int status;
    const pid_t pid = fork();
    if (pid != 0)
        return pid > 0 && waitpid(pid, &status, 0) == pid ? status : -1;
    alarm(tests->timeout);
    for (int i = 0; i < tests->fixture_count; i++)
        tests->setups[i]();
    tests->tests[test].run(iteration);
    for (int i = tests->fixture_count; i-- > 0;)
        if (tests->teardowns[i])
            tests->teardowns[i]();
    _exit(0);
}

static inline void port_run_all(Suite *suite)
{
    for (TCase **tests = suite->cases; tests < suite->cases + suite->case_count; tests++) {
        for (int test = 0; test < (*tests)->test_count; test++) {
            for (int i = (*tests)->tests[test].first; i < (*tests)->tests[test].end;
                 i++, suite->ran++) {
                const int status = port_run(*tests, test, i);
                suite->failed += status != 0;
                if (status != 0)
                    fprintf(stderr, "FAILED: %s:%s:%d\n", (*tests)->name,
                            (*tests)->tests[test].name, i);
            }
        }
    }
    printf("%d passed, %d failed\n", suite->ran - suite->failed, suite->failed);
}

#endif
