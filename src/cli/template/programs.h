/* What well-known programs do with their arguments: which run another command, and which take code.
 *
 * We rewrite a word only if we are sure that it is a script. Where it only may be code, as after a
 * program that we do not know, the word is left alone and its values get a guard. */
#ifndef WEIR_CLI_TEMPLATE_PROGRAMS_H
#define WEIR_CLI_TEMPLATE_PROGRAMS_H

#include "cli/template/guard.h"
#include "cli/template/script.h"

enum role {
    ROLE_DATA,
    ROLE_SCRIPT, /* for a POSIX shell that has our environment */
    ROLE_CODE
};

struct use {
    enum role role;
    const struct language *language; /* unless it is data */
};

struct invocation {
    struct use *uses; /* one for each argument; for free() */
    size_t program;   /* the argument that names it, after env, nice, timeout and their like */
    const char *name; /* without its directory */
    size_t script;    /* the argument that a POSIX shell runs; 0 if there is none */
    const struct language *input; /* if the program runs its standard input */
};

struct invocation invocation_of(struct arguments arguments);

extern const struct language shell_code, foreign_shell_code;

#endif
