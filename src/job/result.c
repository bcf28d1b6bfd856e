/* A result in words. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <weir.h>

static const char *signal_name(int sig)
{
#define NAMED(name) [name] = #name
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT),   NAMED(SIGILL),  NAMED(SIGTRAP),
        NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),    NAMED(SIGKILL), NAMED(SIGUSR1),
        NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE),   NAMED(SIGALRM), NAMED(SIGTERM),
        NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGVTALRM), NAMED(SIGPROF), NAMED(SIGIO),
        NAMED(SIGPWR),  NAMED(SIGSYS)};
    return sig > 0 && (size_t)sig < sizeof names / sizeof *names ? names[sig] : NULL;
}

static void describe_error(const weir_result *result, char *text, size_t size)
{
    if (result->cause == WEIR_CAUSE_STATUS)
        snprintf(text, size, "exit status lost: SIGCHLD is ignored, or the host reaped the child");
    else if (result->cause == WEIR_CAUSE_OUTPUT && result->error == EFBIG)
        snprintf(text, size, "output cut off at the capture limit");
    else if (result->cause == WEIR_CAUSE_OUTPUT || result->cause == WEIR_CAUSE_INPUT)
        snprintf(text, size, "%s cut off: %s",
                 result->cause == WEIR_CAUSE_INPUT ? "input" : "output", strerror(result->error));
    else if (result->cause == WEIR_CAUSE_TERMINAL)
        snprintf(text, size, "tried to read or set up the terminal, which it does not share");
    else if (result->cause == WEIR_CAUSE_DIRECTORY)
        snprintf(text, size, "could not start: working directory: %s", strerror(result->error));
    else
        snprintf(text, size, "could not start: %s", strerror(result->error));
}

static void describe(const weir_result *result, char *text, size_t size)
{
    if (result->state == WEIR_SUCCEEDED)
        snprintf(text, size, "succeeded");
    else if (result->state == WEIR_CANCELLED)
        snprintf(text, size, "cancelled");
    else if (result->state == WEIR_TIMED_OUT)
        snprintf(text, size, "timed out");
    else if (result->error)
        describe_error(result, text, size);
    else if (signal_name(result->signal))
        snprintf(text, size, "killed by %s", signal_name(result->signal));
    else if (result->signal)
        snprintf(text, size, "killed by signal %d", result->signal);
    else
        snprintf(text, size, "exit %d", result->code);
}

int weir_result_str(const weir_result *result, char *buf, size_t len)
{
    if (!result || (!buf && len > 0))
        return -EINVAL;
    char text[160];
    describe(result, text, sizeof text);
    return result->attempts > 1 ? snprintf(buf, len, "%s after %u attempts", text, result->attempts)
                                : snprintf(buf, len, "%s", text);
}
