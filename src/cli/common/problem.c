#include "cli/common/problem.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

bool problem_set(struct problem *problem, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(problem->text, sizeof problem->text, format, args);
    va_end(args);
    return false;
}

void die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fflush(stdout);
    fputs("weir: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    _exit(EXIT_TROUBLE); /* the pool's threads may be running */
}

void finish_stdout(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the output: %s", strerror(errno));
}

void show_and_exit(const char *text)
{
    fputs(text, stdout);
    finish_stdout();
    _exit(0);
}

void die_of_memory(void)
{
    die("out of memory");
}
