/* What template.c makes, for expand.c to fill in. */
#ifndef WEIR_CLI_TEMPLATE_INTERNAL_H
#define WEIR_CLI_TEMPLATE_INTERNAL_H

#include "cli/template/guard.h"
#include "cli/template/script.h"

struct command_template {
    const struct template_spec *spec;
    struct script script; /* its text begins with the command's words */
    size_t words_end;
    struct buffer guards;
    struct strings columns;
    size_t width; /* of a row */
    bool *is_used;
    struct buffer uses;
    const char *program;
    bool lines_are_commands;
    size_t room; /* for the arguments and variables of one job, in bytes */
};

#endif
