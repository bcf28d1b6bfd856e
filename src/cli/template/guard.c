#include "cli/template/guard.h"

#include "cli/template/script.h"

#include <ctype.h>

/* ---- What encloses a value ---- */

/* A string or pattern that is open. s/a/b/ has two parts. */
struct enclosure {
    char closer;
    int parts;
};

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* Outside its patterns, each letter of a sed script is a command. Returns the characters taken. */
static size_t open_in_sed(const char *at, struct enclosure *open)
{
    if ((*at == 's' || *at == 'y') && at[1]) {
        *open = (struct enclosure){at[1], 2};
        return 2;
    }
    if (strchr("/aicrw", *at))
        *open = (struct enclosure){*at == '/' ? '/' : '\n', 1};
    return 1;
}

/* After an operand, a slash divides. */
static bool starts_pattern(const char *code, const char *at)
{
    const char *before = at;
    while (before > code && before[-1] == ' ')
        before--;
    return before == code || !(is_name_character(before[-1]) || strchr(")]\"" HOLE, before[-1])) ||
           (before < at && at[1] != ' ');
}

static size_t open_in_code(enum syntax syntax, const char *code, const char *at,
                           struct enclosure *open)
{
    if (syntax == SYNTAX_SED)
        return open_in_sed(at, open);
    const size_t name = name_length(at);
    if (name > 0) {
        const bool is_operator = syntax == SYNTAX_PERL && name == 1 && strchr("sm", *at) && at[1] &&
                                 strchr("/|#!,:@%~", at[1]) &&
                                 (at == code || !strchr("$@%-", at[-1]));
        if (is_operator)
            *open = (struct enclosure){at[1], *at == 's' ? 2 : 1};
        return name + is_operator;
    }
    if (*at == '"' || *at == '\'' ||
        (*at == '/' && syntax >= SYNTAX_REGEX && starts_pattern(code, at)))
        *open = (struct enclosure){*at, 1};
    if (*at == '#') /* a quote in a comment opens nothing */
        return strcspn(at, "\n");
    return *at == '\\' && at[1] ? 2 : 1;
}

/* Moves past one piece of the code. */
static const char *step(enum syntax syntax, const char *code, const char *at,
                        struct enclosure *open)
{
    if (!open->closer)
        return at + open_in_code(syntax, code, at, open);
    if (*at == '\\' && at[1] && !(syntax == SYNTAX_SHELL && open->closer == '\''))
        return at + 2;
    if (*at == open->closer && --open->parts == 0)
        open->closer = '\0';
    return at + 1;
}

/* Signs that a string may be run, or that our reading of the quotes may be wrong. */
static bool may_run_strings(enum syntax syntax, const char *code)
{
    static const char *const signs[] = {
        "system",     "popen", "exec(",  "exec ", "execS", "eval(", "eval ", "spawn", "shell",
        "subprocess", "`",     "\"\"\"", "'''",   "qx",    "qq",    "%x",    "/*",    " -c ",
        " -e ",       "awk ",  "sed ",   "ssh ",  "| sh",  "|sh",   "bash"};
    for (size_t i = 0; syntax != SYNTAX_SED && i < sizeof signs / sizeof *signs; i++)
        if (strstr(code, signs[i]))
            return true;
    struct enclosure open = {0};
    for (const char *at = code; syntax == SYNTAX_REGEX && *at; at = step(syntax, code, at, &open))
        if (!open.closer && *at == '|' && at[1] != '|' && (at == code || at[-1] != '|'))
            return true; /* print | "command" */
    return (syntax == SYNTAX_SHELL && strstr(code, "$(")) ||
           (syntax == SYNTAX_PERL && strstr(code, "open"));
}

struct guard guard_at(const struct language *language, const char *code, size_t offset)
{
    const enum syntax syntax = language->syntax;
    struct enclosure open = {0};
    const char *at = code;
    while (at < code + offset)
        at = step(syntax, code, at, &open);
    struct guard guard = {.language = language,
                          .closer = (char)(at == code + offset ? open.closer : '\0'),
                          .is_run_again = may_run_strings(syntax, code)};
    while (*at && open.closer)
        at = step(syntax, code, at, &open);
    if (syntax == SYNTAX_SED || syntax == SYNTAX_PERL) /* s/a/b/e runs what it has made */
        guard.is_run_again |= memchr(at, 'e', strspn(at, "egimpsxIM0123456789")) != NULL;
    return guard;
}

/* ---- Whether a value is plain there ---- */

static bool has_only(struct span value, const char *punctuation)
{
    for (size_t i = 0; i < value.len; i++)
        if (!is_name_character(value.data[i]) && !(value.data[i] & 0x80) &&
            !strchr(punctuation, value.data[i]))
            return false;
    return true;
}

static bool has_any(struct span value, const char *characters)
{
    for (size_t i = 0; i < value.len; i++)
        if (strchr(characters, value.data[i]))
            return true;
    return false;
}

static bool has_text(struct span value, const char *text)
{
    return memmem(value.data, value.len, text, strlen(text)) != NULL;
}

static bool is_number(struct span value)
{
    return !has_any(value, "_abcdfghijklmnopqrstuvwxyzABCDFGHIJKLMNOPQRSTUVWXYZ") &&
           has_only(value, "+-.");
}

static const char plain_in_shell[] = "-./+,:=@%^";

static bool allows_bare(enum syntax syntax, struct span value)
{
    if (syntax == SYNTAX_SHELL)
        return has_only(value, plain_in_shell);
    if (syntax == SYNTAX_SED) /* an address */
        return is_number(value) && !has_any(value, "eE");
    return is_number(value) || has_only(value, "-.");
}

static bool allows_enclosed(const struct guard *guard, struct span value)
{
    const char closer[] = {guard->closer, '\\', '\n', '\r', '\0'};
    const bool is_raw = guard->closer == '\'' && guard->language->syntax != SYNTAX_QUOTES;
    return !has_any(value, closer) && (is_raw || !has_any(value, guard->language->interpolates)) &&
           (!guard->is_run_again || has_only(value, plain_in_shell));
}

/* The next value may supply the bracket, and read or echo -e may turn an escape into anything. */
static bool may_expand(struct span value)
{
    return has_any(value, "`\\") || has_text(value, "$(") || has_text(value, "${") ||
           has_text(value, "$[") || has_text(value, "<(") || has_text(value, ">(") ||
           (value.len > 0 && strchr("$<>", value.data[value.len - 1]));
}

bool guard_allows(const struct guard *guard, struct span value)
{
    const enum syntax syntax = guard->language->syntax;
    if (syntax == SYNTAX_HOST)
        return (value.len == 0 || *value.data != '-') && has_only(value, "-.:@%/[],");
    if (syntax == SYNTAX_PERL_FILE)
        return !has_any(value, "|") && strspn(value.data, " \t<>+") == 0;
    if (syntax == SYNTAX_SUBSCRIPT)
        return !may_expand(value);
    if (syntax == SYNTAX_FORMAT)
        return !has_any(value, guard->language->interpolates);
    if (syntax == SYNTAX_PERL && (!guard->closer || guard->is_run_again) && has_text(value, "qx"))
        return false; /* qx.reboot. is a command */
    return guard->closer ? allows_enclosed(guard, value) : allows_bare(syntax, value);
}
