/* weir run in a real terminal, under a shell with job control. terminal.sh puts it on the PATH. */
#include "spawning.h"

#include <fcntl.h>
#include <sys/wait.h>

static int terminal;
static pid_t shell;
static char screen[1 << 18];
static size_t shown, seen;

static void type(const char *keys)
{
    expect_eq(write(terminal, keys, strlen(keys)), strlen(keys));
}

/* Returns what follows the text. */
static const char *await_text(const char *text)
{
    const char *found;
    while (!(found = strstr(screen + seen, text))) {
        const ssize_t len = read(terminal, screen + shown, sizeof screen - 1 - shown);
        ck_assert_msg(len > 0, "no '%s' in: %.2000s", text, screen + seen);
        shown += (size_t)len;
    }
    seen = (size_t)(found - screen) + strlen(text);
    return screen + seen;
}

static void open_terminal(void)
{
    terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    expect(terminal >= 0 && unlockpt(terminal) == 0);
    const char *name = ptsname(terminal);
    expect((shell = fork()) >= 0);
    if (shell == 0) {
        setsid();
        const int fd = open(name, O_RDWR | O_CLOEXEC);
        for (int i = 0; i < 3; i++)
            dup2(fd, i);
        execlp("env", "env", "--default-signal", "PS1=", "TERM=xterm", "HISTFILE=", "bash",
               "--norc", "--noediting", "-i", NULL);
        _exit(127);
    }
    type("stty -echo; echo ready$?\n");
    await_text("ready0");
}

static void close_terminal(void)
{
    close(terminal); /* hangs the shell up */
    waitpid(shell, NULL, 0);
}

static long await_pid(const char *file)
{
    char text[32] = "";
    for (; !strchr(text, '\n'); usleep(1000)) {
        const int fd = open(file, O_RDONLY);
        expect(fd < 0 || (read(fd, text, sizeof text - 1) >= 0 && close(fd) == 0));
    }
    return strtol(text, NULL, 10);
}

static bool is_gone(long pid)
{
    return process_state(pid) == '-' || process_state(pid) == 'Z';
}

START_TEST(ctrl_c_stops_everything_and_keeps_the_output)
{
    type("weir run -j2 --shell 'echo from-{}; sleep 60 & echo $! >{}; wait' ::: a b c\n");
    const long first = await_pid("a"), second = await_pid("b");
    type("\3");
    await_text("0 jobs finished, 2 cut short");
    type("echo status $?\n");
    await_text("status 130");
    expect(strstr(screen, "from-a") && strstr(screen, "from-b"));
    expect(is_gone(first) && is_gone(second) && access("c", F_OK) != 0);
}

START_TEST(a_second_ctrl_c_kills)
{
    type("weir run --shell 'trap \"echo 1 >asked\" INT; trap \"touch waited\" TERM; echo $$ >{}; "
         "while :; do sleep 0.01; done' ::: a\n");
    const long pid = await_pid("a");
    type("\3");
    await_pid("asked");
    type("\3");
    await_text("1 cut short");
    expect(is_gone(pid) && access("waited", F_OK) != 0);
}

START_TEST(ctrl_z_stops_the_jobs_and_their_clocks)
{
    type(_i ? "set -- --ledger ledger.db\n" : "\n");
    type("weir run $@ --timeout 2 --shell 'echo $$ >{}; until [ -e go ]; do :; done' ::: a\n");
    const long pid = await_pid("a");
    type("\32");
    await_text("Stopped");
    eventually(process_state(pid) == 'T');
    type("sleep 2.1; touch go; fg; echo status $?\n"); /* the test is that time passes */
    await_text("status ");
    await_text("\n");
    expect(strstr(screen, "status 0"));
}

START_TEST(the_bar_never_mixes_with_output)
{
    type("weir run -j1 --shell 'until [ -e {} ]; do sleep 0.01; done; echo line-{}; [ {} != . ]' "
         "::: . a b");
    type(_i ? " | cat\n" : "\n");
    await_text("job 1 failed"); /* which erases any bar before it */
    await_text("] 1/3");
    await_text("1 failed  ETA ");
    write_file("a", "", 0600);
    await_text("\r\033[Kline-a\r\n");
    await_text("] 2/3");
    write_file("b", "", 0600);
    const size_t before = seen; /* through a pipe, the last two come in either order */
    await_text(_i ? "line-b\r\n" : "\r\033[Kline-b\r\n");
    seen = before;
    await_text("weir: 1 of 3 jobs failed: exit 1 (1)\r\n");
}

START_TEST(a_stopped_terminal_holds_up_no_signal)
{
    type("weir run --shell 'echo $PPID >{}; sleep 60' ::: a\n");
    const long runner = await_pid("a");
    await_text("] 0/1");
    type("\23"); /* Ctrl-S */
    expect(runner > 1);
    for (int sent = 0; sent < 3 && !is_gone(runner); sent++) {
        usleep(300000); /* for the bar to block, and then for the signals to count as separate */
        kill((pid_t)runner, SIGTERM);
    }
    eventually(is_gone(runner));
}

START_TEST(a_stopped_terminal_times_no_job_out)
{
    type("weir run -u --timeout 2 --shell 'echo $$ >{}; until [ -e go ]; do echo; done' ::: a; "
         "echo status $?\n");
    const long pid = await_pid("a");
    type("\23");
    eventually(process_state(pid) == 'T');
    usleep(2100000); /* the test is that time passes */
    write_file("go", "", 0600);
    type("\21"); /* Ctrl-Q */
    await_text("status ");
    await_text("\n");
    expect(strstr(screen, "status 0"));
}

START_TEST(no_bar_while_values_are_typed)
{
    type("weir run sleep; echo status $?\n");
    await_text("reading values from the terminal");
    type("1.3\n\4"); /* the test is that the time for a bar passes */
    await_text("status 0");
    expect(!strstr(screen, "0 failed"));
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "terminal");
    tcase_add_checked_fixture(tests, open_terminal, close_terminal);
    tcase_add_test(tests, ctrl_c_stops_everything_and_keeps_the_output);
    tcase_add_test(tests, a_second_ctrl_c_kills);
    tcase_add_loop_test(tests, ctrl_z_stops_the_jobs_and_their_clocks, 0, 1 + WITH_SQLITE);
    tcase_add_loop_test(tests, the_bar_never_mixes_with_output, 0, 2);
    tcase_add_test(tests, a_stopped_terminal_holds_up_no_signal);
    tcase_add_test(tests, a_stopped_terminal_times_no_job_out);
    tcase_add_test(tests, no_bar_while_values_are_typed);
}
