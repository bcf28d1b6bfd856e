#include "cli/template/placeholder.h"

#include <ctype.h>

/* ---- Finding them ---- */

static enum modifier take_modifier(const char *inside, size_t *len)
{
    static const struct {
        const char *suffix;
        enum modifier modifier;
    } forms[] = {
        {"/.", BASENAME_NO_EXTENSION}, {"//", DIRNAME}, {"/", BASENAME}, {".", NO_EXTENSION}};
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        const size_t suffix = strlen(forms[i].suffix);
        if (*len >= suffix && memcmp(inside + *len - suffix, forms[i].suffix, suffix) == 0) {
            *len -= suffix;
            return forms[i].modifier;
        }
    }
    return AS_IS;
}

/* Anything that could be a column's name counts, so that a typing error is caught. The exceptions
 * are what awk programs, brace expansion and JSON put in braces. */
bool is_column_name(const char *name, size_t len)
{
    static const char *const awk[] = {"print",   "printf", "next",  "nextfile", "exit",
                                      "getline", "delete", "break", "continue", "return"};
    const size_t first = strcspn(name, " }(");
    for (size_t i = 0; i < sizeof awk / sizeof *awk; i++)
        if (strlen(awk[i]) == first && strncmp(name, awk[i], first) == 0)
            return false;
    if (memmem(name, len, "..", 2) || memmem(name, len, "--", 2) || name[len - 1] == ' ')
        return false;
    for (size_t i = 0; i < len; i++)
        if (!isalnum((unsigned char)name[i]) && !(name[i] & 0x80) &&
            !strchr(i ? "_-. " : "_", name[i]))
            return false;
    return true;
}

/* What --plus adds, and a few rarer spellings. Braces with a space or a quote in them are code. */
static bool is_unsupported(const char *inside, size_t len, bool has_table)
{
    char form[64];
    if (len == 0 || len >= sizeof form)
        return false;
    snprintf(form, sizeof form, "%.*s", (int)len, inside);
    const char *rest = form + (*form == '-');
    const size_t digits = strspn(rest, "0123456789");
    rest += digits ? digits : has_table ? name_length(rest) : 0;
    if (digits && *rest == ' ' && is_one_of(rest + 1, ". / // /."))
        return true;
    if (strpbrk(form, " \t\n\"'$;") || (has_table && rest > form && *rest == ':'))
        return false;
    if (*rest == ':')
        return rest[1] == '-' || (rest[1] && !rest[1 + strspn(rest + 1, "0123456789:")]);
    return is_one_of(rest, ".. ... +/ +. +.. +... ^ ^^") || (*rest && strchr("/#%^", *rest)) ||
           is_one_of(form, "0 0. 0/ 0// 0/. choose_k uniq seq-1 slot-1 sshlogin hgrp agrp");
}

/* {= perl =} and {2= perl =}, which may hold braces themselves. */
static size_t perl_length(const char *at)
{
    const char *start = at + 1 + strspn(at + 1, "-0123456789");
    const char *end = *start == '=' ? strstr(start + 1, "=}") : NULL;
    return end ? (size_t)(end + 2 - at) : 0;
}

/* [0-9]{3} is no placeholder unless there are three values. Nor is a{1} for xargs. */
static bool is_repeat_count(const struct template_spec *spec, const char *word, const char *at,
                            const struct placeholder *found, size_t values)
{
    if (spec->replace && spec->may_be_xargs && values <= 1)
        return found->modifier == AS_IS;
    const bool is_unfilled = (size_t)labs(found->position) > values;
    return at > word && (is_unfilled || (spec->may_be_xargs && values == 1)) &&
           (strchr(is_unfilled ? "])." : "])", at[-1]) || (at > word + 1 && at[-2] == '\\'));
}

/* Returns its length, or 0 if no placeholder begins at `at`. */
static size_t match(const struct template_spec *spec, const char *word, const char *at,
                    size_t values, struct placeholder *found)
{
    const char *replace = spec->replace ? spec->replace : "{}";
    const bool is_variable = *at == '{' && at > word && at[-1] == '$';
    if (strncmp(at, replace, strlen(replace)) == 0 && (spec->replace || !is_variable)) {
        found->is_replace_text = true;
        return strlen(replace);
    }
    if (*at != '{' || is_variable || spec->is_literal)
        return 0;
    if (perl_length(at)) {
        found->kind = PLACEHOLDER_UNSUPPORTED;
        return perl_length(at);
    }
    const char *inside = at + 1;
    const size_t whole = strcspn(inside, "{}");
    if (inside[whole] != '}' || whole == 0)
        return 0;
    if (whole == 1 && (*inside == '#' || *inside == '%')) {
        found->kind = *inside == '#' ? PLACEHOLDER_NUMBER : PLACEHOLDER_SLOT;
        return 3;
    }

    size_t len = whole;
    found->modifier = take_modifier(inside, &len);
    const size_t sign = *inside == '-', digits = strspn(inside + sign, "0123456789");
    if (digits > 0 && digits < 7 && sign + digits == len &&
        (found->position = strtol(inside, NULL, 10)))
        return is_repeat_count(spec, word, at, found, values) ? 0 : whole + 2;
    if (len == 0 || (spec->has_table && digits < len && inside[len - 1] != '.' &&
                     is_column_name(inside, len))) {
        found->name_len = len;
        return whole + 2;
    }
    found->kind = PLACEHOLDER_UNSUPPORTED;
    const bool is_ours = !spec->replace || !spec->may_be_xargs || values > 1 || *inside != '0';
    return is_ours && is_unsupported(inside, whole, spec->has_table) ? whole + 2 : 0;
}

void placeholders_find(const struct template_spec *spec, const char *word, size_t offset,
                       size_t values, struct buffer *found)
{
    for (const char *at = word; *at;) {
        struct placeholder placeholder = {.at = offset + (size_t)(at - word)};
        placeholder.len = match(spec, word, at, values, &placeholder);
        if (placeholder.len > 0)
            array_push(found, placeholder);
        at += placeholder.len > 0 ? placeholder.len : 1;
    }
}

/* ---- What they stand for ---- */

size_t placeholder_range(const struct placeholder *placeholder, const struct strings *values,
                         size_t *first)
{
    const size_t count = strings_len(values), distance = (size_t)labs(placeholder->position);
    *first = placeholder->position == 0  ? 0
             : distance > count          ? count /* the last job of -n may be short */
             : placeholder->position < 0 ? count - distance
                                         : distance - 1;
    return placeholder->position ? *first + 1 : count;
}

const char *placeholder_value(const struct strings *values, size_t index)
{
    return index < strings_len(values) ? strings_at(values, index) : "";
}

static struct span basename_of(struct span path)
{
    const char *slash = memrchr(path.data, '/', path.len);
    return slash ? (struct span){slash + 1, path.len - (size_t)(slash + 1 - path.data)} : path;
}

/* The dots that a name begins with are not an extension. */
static struct span without_extension(struct span path)
{
    const struct span name = basename_of(path);
    const size_t dots = strspn(name.data, ".");
    const char *dot = memrchr(name.data + dots, '.', name.len - dots);
    return dot ? (struct span){path.data, (size_t)(dot - path.data)} : path;
}

static size_t without_slashes(struct span path, size_t len)
{
    while (len > 1 && path.data[len - 1] == '/')
        len--;
    return len;
}

static struct span dirname_of(struct span path)
{
    const char *slash = memrchr(path.data, '/', without_slashes(path, path.len));
    return slash ? (struct span){path.data, without_slashes(path, (size_t)(slash + 1 - path.data))}
                 : (struct span){".", 1};
}

struct span placeholder_modify(const struct placeholder *placeholder, const char *value)
{
    const enum modifier modifier = placeholder->modifier;
    struct span span = {value, strlen(value)};
    if (modifier == DIRNAME)
        return dirname_of(span);
    if (modifier == BASENAME || modifier == BASENAME_NO_EXTENSION)
        span = basename_of(span);
    return modifier == NO_EXTENSION || modifier == BASENAME_NO_EXTENSION ? without_extension(span)
                                                                         : span;
}
