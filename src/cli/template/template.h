/* The command as the user wrote it, and what it becomes for one job. */
#ifndef WEIR_CLI_TEMPLATE_H
#define WEIR_CLI_TEMPLATE_H

#include "cli/template/shell.h"

enum piece_kind { PIECE_TEXT, PIECE_VALUES, PIECE_NUMBER, PIECE_SLOT, PIECE_END_OF_WORD };
enum modifier { AS_IS, NO_EXTENSION, BASENAME, DIRNAME, BASENAME_NO_EXTENSION };

struct piece {
    enum piece_kind kind;
    const char *text; /* or, for {column}, the name */
    size_t len;
    long position; /* from 1, or from -1 at the end; 0: every value */
    enum modifier modifier;
    enum quoting quoting;
    bool may_be_regex;
};

struct template_spec {
    char *const *words;
    size_t word_count;
    const char *replace; /* -I, or NULL */
    bool shell, has_table;
    bool appends; /* values follow a command that has no placeholder */
};

struct command_template {
    struct template_spec spec;
    struct buffer pieces;
    struct buffer script;   /* the words of --shell, joined */
    struct strings columns; /* that it names */
    bool lines_are_commands, cannot_append;
};

bool template_parse(struct command_template *template, const struct template_spec *spec,
                    struct problem *problem);
/* Once the input has said what values there are. */
bool template_bind(struct command_template *template, const struct strings *names,
                   size_t rows_per_job, struct problem *problem);
void template_free(struct command_template *template);

struct expansion {
    struct strings argv, env;
};

void template_expand(const struct command_template *template, const struct strings *values,
                     uint64_t number, const char *slot, struct expansion *out);
void expansion_show(const struct expansion *expansion, struct buffer *text); /* as a shell line */
void expansion_free(struct expansion *expansion);

#endif
