/* Where a value cannot be kept out of code, its job runs only if the value is plain text there. */
#ifndef WEIR_CLI_TEMPLATE_GUARD_H
#define WEIR_CLI_TEMPLATE_GUARD_H

#include "cli/template/placeholder.h"

enum syntax {
    SYNTAX_SHELL,
    SYNTAX_QUOTES, /* strings in quotes, as in Python and SQL */
    SYNTAX_REGEX,  /* ... and /patterns/, as in awk */
    SYNTAX_PERL,   /* ... and s/a/b/, and calls without brackets */
    SYNTAX_SED,
    SYNTAX_FORMAT,    /* text in which only the characters that interpolate are read */
    SYNTAX_HOST,      /* an operand that, as an option, could name a command */
    SYNTAX_PERL_FILE, /* a name that perl -n opens, where | starts a command */
    SYNTAX_SUBSCRIPT  /* a shell's arithmetic or name, which expands a[$(...)] */
};

struct language {
    const char *place; /* "in Python code" */
    enum syntax syntax;
    const char *interpolates; /* the characters that are code even inside a string */
    const char *safe_form;
};

struct guard {
    const struct language *language;
    const struct placeholder *placeholder; /* NULL: any of them */
    char closer;       /* of the string or pattern that it stands in; 0 if there is none */
    bool is_run_again; /* the code may run that string as a command */
};

/* For a value at `offset` of `code`. */
struct guard guard_at(const struct language *language, const char *code, size_t offset);
bool guard_allows(const struct guard *guard, struct span value);

#endif
