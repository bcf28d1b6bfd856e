#include "spawning.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

weir_pool *pool;

void open_pool(void)
{
    pool = pool_with(.workers = 2, .processes = 8);
}

void close_pool(void)
{
    expect(weir_pool_destroy(pool) >= 0);
}

void replace_pool(const weir_pool_opts *opts)
{
    close_pool();
    pool = make_pool(opts);
}

/* A seccomp filter, as old container runtimes have. Spelled out, as musl lacks the headers. */
void refuse_system_call(unsigned number, unsigned error)
{
    enum { LOAD = 0x20, JUMP_IF = 0x15, RETURN = 0x06, ERRNO = 0x50000, ALLOW = 0x7fff0000 };
    const struct instruction {
        uint16_t code;
        uint8_t if_true, if_false;
        uint32_t operand;
    } filter[] = {{LOAD, 0, 0, 0},
                  {JUMP_IF, 0, 1, number},
                  {RETURN, 0, 0, ERRNO | error},
                  {RETURN, 0, 0, ALLOW}};
    const struct {
        unsigned short length;
        const struct instruction *filter;
    } program = {4, filter};
    expect_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    expect_ok(prctl(PR_SET_SECCOMP, 2, &program));
}

static void refuse_pidfds(void)
{
    refuse_system_call(SYS_pidfd_open, EPERM);
    expect(syscall(SYS_pidfd_open, getpid(), 0) == -1 && errno == EPERM);
}

void add_on_both_paths(Suite *suite, void (*add)(TCase *tests))
{
    for (int refused = 0; refused <= !under_valgrind; refused++) { /* Valgrind refuses by itself */
        TCase *tests = add_case(suite, refused ? "fallback" : "pidfd");
        if (refused)
            tcase_add_checked_fixture(tests, refuse_pidfds, NULL);
        tcase_add_checked_fixture(tests, open_pool, close_pool);
        add(tests);
    }
}

weir_job *spawn_with(const weir_command *cmd, const weir_job_opts *opts)
{
    weir_job *job;
    expect_ok(weir_spawn(pool, cmd, opts, &job));
    return job;
}

void expect_outcome(weir_job *job, const char *text)
{
    char got[200];
    const weir_result result = finish(job);
    weir_result_str(&result, got, sizeof got);
    ck_assert_str_eq(got, text);
}

void expect_output(weir_job *job, const char *text)
{
    expect(weir_job_wait(job, WEIR_FOREVER) >= 0);
    ck_assert_str_eq(weir_job_result(job)->out, text);
    expect_outcome(job, "succeeded");
}

struct lifeline lifeline_open(void)
{
    int ends[2];
    expect_ok(pipe2(ends, O_CLOEXEC));
    return (struct lifeline){ends[0], ends[1]};
}

long lifeline_read(const struct lifeline *lifeline)
{
    long number = 0;
    for (char c;;) {
        expect_eq(read(lifeline->ours, &c, 1), 1);
        if (c == '\n')
            return number;
        number = number * 10 + c - '0';
    }
}

bool lifeline_is_cut(struct lifeline *lifeline, int timeout_ms)
{
    if (lifeline->theirs >= 0)
        close(lifeline->theirs);
    lifeline->theirs = -1;
    return poll(&(struct pollfd){lifeline->ours, 0, 0}, 1, timeout_ms) == 1;
}

char process_state(long pid)
{
    char path[64], state = '-';
    snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    FILE *file = fopen(path, "re");
    if (file) {
        expect(fscanf(file, "%*d (%*[^)]) %c", &state) <= 1);
        fclose(file);
    }
    return state;
}
