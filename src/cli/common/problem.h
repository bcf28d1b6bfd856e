/* Going wrong: a problem to report later, or the end of the command. */
#ifndef WEIR_CLI_COMMON_PROBLEM_H
#define WEIR_CLI_COMMON_PROBLEM_H

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>

enum { EXIT_JOB_FAILED = 1, EXIT_TROUBLE = 2 };

/* Why something went wrong, for whoever can best report it. */
struct problem {
    char text[768];
};
/* Always returns false. */
bool problem_set(struct problem *problem, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Only while no job runs. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void show_and_exit(const char *text);
#define VERSION_LINE "weir " PACKAGE_VERSION "\n"
/* Flushes standard output, and dies if any of it was lost. */
void finish_stdout(void);

/* Out of memory ends the command. Its jobs are then killed, as for any death. */
_Noreturn void die_of_memory(void);
#define must(allocation)                                                                           \
    __extension__({                                                                                \
        __typeof__(allocation) allocated = (allocation);                                           \
        if (!allocated)                                                                            \
            die_of_memory();                                                                       \
        allocated;                                                                                 \
    })

#endif
