/* What every part of the weir command uses. */
#ifndef WEIR_CLI_H
#define WEIR_CLI_H

#include "base/buffer.h"
#include "base/clock.h"

#include <errno.h>
#include <stdio.h>

enum { EXIT_JOB_FAILED = 1, EXIT_TROUBLE = 2 };

/* Linux refuses a longer argument. */
enum { MAX_LINE = 131071 };

/* The subcommands. */
int run_main(int argc, char **argv);
int status_main(int argc, char **argv);
int results_main(int argc, char **argv);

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

/* Out of memory ends the command. Its children are then signalled as for any death. */
_Noreturn void die_of_memory(void);
#define must(allocation)                                                                           \
    __extension__({                                                                                \
        __typeof__(allocation) allocated = (allocation);                                           \
        if (!allocated)                                                                            \
            die_of_memory();                                                                       \
        allocated;                                                                                 \
    })

void text_add(struct buffer *text, const char *data, size_t len);
void text_append(struct buffer *text, const char *string);
void text_printf(struct buffer *text, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void text_quote(struct buffer *text, const char *word);       /* as a shell would need it */
void text_printable(struct buffer *text, const char *string); /* one short line, for a terminal */
void text_duration(struct buffer *text, double seconds);      /* 1h05m, 42s */

bool parse_duration(const char *text, weir_ns *duration); /* 90, 1.5s, 250ms, 1h30m */
bool parse_count(const char *text, size_t most, size_t *count);

/* Strings that are kept in one buffer. */
struct strings {
    struct buffer text;
    struct buffer starts; /* of size_t */
};
void strings_push(struct strings *strings, const char *data, size_t len);
void strings_append_all(struct strings *strings, const struct strings *more);
void strings_truncate(struct strings *strings, size_t count);
char **strings_array(const struct strings *strings); /* NULL-terminated, for free() */
void strings_free(struct strings *strings);

static inline size_t strings_len(const struct strings *strings)
{
    return buffer_count(&strings->starts, size_t);
}

static inline const char *strings_at(const struct strings *strings, size_t index)
{
    return strings->text.data + buffer_items(&strings->starts, size_t)[index];
}

#endif
