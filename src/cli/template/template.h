/* The command as the user wrote it, and what it becomes for one job.
 *
 * A value stays text, in one of three ways. As an argument, it is passed as it is. In the script of
 * a shell that we can see, it travels in a variable. In any other code it is pasted, and then a
 * guard fails the job if the value would be syntax there. */
#ifndef WEIR_CLI_TEMPLATE_TEMPLATE_H
#define WEIR_CLI_TEMPLATE_TEMPLATE_H

#include "cli/common/text.h"

#include <stdint.h>

enum shell { SHELL_NONE, SHELL_SH, SHELL_BASH };

struct template_spec {
    char *const *words;
    size_t word_count;
    enum shell shell;
    const char *replace; /* -I, or NULL */
    bool has_table;
    bool appends;          /* values follow a command that has no placeholder */
    bool may_be_xargs;     /* the whole command line would suit xargs, which knows only -I */
    bool repeats_words;    /* -N, with which GNU parallel writes x{}y once for each value */
    bool quotes_operators; /* -q */
    bool is_literal;       /* --literal */
    bool trusts_values;
};

struct command_template;

/* `names` are those of a row's values. Before the input has been opened they are NULL, and the
 * template is then good only for template_columns. NULL on failure. The spec is borrowed. */
struct command_template *template_new(const struct template_spec *spec, const struct strings *names,
                                      size_t rows_per_job, struct problem *problem);
void template_free(struct command_template *template);

const struct strings *template_columns(const struct command_template *template); /* by name */
const bool *template_used(const struct command_template *template); /* a flag for each name */
/* The same as an array of indexes, in an order that editing a table's columns does not change. */
const struct buffer *template_uses(const struct command_template *template);
/* From now on a row has only the values that are flagged, which include all that it uses. */
void template_narrow(struct command_template *template, const bool *is_kept);
bool template_has_positions(const struct command_template *template); /* {1} or {name} */
bool template_uses_slot(const struct command_template *template);
/* The program that every job must find, or NULL if we cannot tell. */
const char *template_program(const struct command_template *template);

/* For a line that is itself a script for /bin/sh. */
bool template_check_line(const char *line, struct problem *problem);

/* ---- For one job ---- */

struct job_values {
    struct strings values;
    uint64_t number;
    const char *slot;
};

struct expansion {
    struct strings argv, env;
};

/* How much of Linux's two limits a command takes: on all of its strings, and on any one. */
struct command_size {
    size_t total, script;
};
/* Adds the share of the values from `first` on. False if they do not fit beside those before. */
bool template_fits(const struct command_template *template, const struct strings *values,
                   size_t first, struct command_size *size);

/* False if a value would be syntax where it is pasted. */
bool template_allows(const struct command_template *template, const struct strings *values,
                     struct problem *problem);
/* Appends to `out`. */
void template_expand(const struct command_template *template, const struct job_values *job,
                     struct expansion *out);
void expansion_free(struct expansion *expansion);
/* Appends a line for a shell that does what the job does. With `on_one_line`, control characters
 * are written as escapes. */
void template_show(const struct command_template *template, const struct job_values *job,
                   bool on_one_line, struct buffer *text);

#endif
