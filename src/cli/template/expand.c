/* Filling a template in. */
#include "cli/template/template.h"

#include <inttypes.h>

struct span {
    const char *data;
    size_t len;
};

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

static struct span modify(const char *value, enum modifier modifier)
{
    struct span span = {value, strlen(value)};
    if (modifier == DIRNAME)
        return dirname_of(span);
    if (modifier == BASENAME || modifier == BASENAME_NO_EXTENSION)
        span = basename_of(span);
    return modifier == NO_EXTENSION || modifier == BASENAME_NO_EXTENSION ? without_extension(span)
                                                                         : span;
}

static void end_word(struct expansion *out, struct buffer *word)
{
    strings_push(&out->argv, word->data, word->len);
    buffer_clear(word);
}

/* Returns the number of the variable that holds the value. */
static size_t variable_for(struct expansion *out, struct span value)
{
    const size_t count = strings_len(&out->env);
    for (size_t i = 0; i < count && i < 16; i++) {
        const char *held = strchr(strings_at(&out->env, i), '=') + 1;
        if (strncmp(held, value.data, value.len) == 0 && held[value.len] == '\0')
            return i + 1;
    }
    struct buffer assignment = {0};
    text_printf(&assignment, "WEIR_%zu=%.*s", count + 1, (int)value.len, value.data);
    strings_push(&out->env, assignment.data, assignment.len);
    buffer_free(&assignment);
    return count + 1;
}

/* The ? makes the shell stop if something such as sudo has dropped the variable. */
static void add_value(struct expansion *out, struct buffer *word, struct span value,
                      enum quoting quoting)
{
    if (quoting == QUOTING_NONE)
        text_add(word, value.data, value.len);
    else
        text_printf(word,
                    quoting == QUOTING_BARE     ? "\"${WEIR_%zu?}\""
                    : quoting == QUOTING_SINGLE ? "'\"${WEIR_%zu?}\"'"
                                                : "${WEIR_%zu?}",
                    variable_for(out, value));
}

/* Several values become several words, as with "$@". */
static void add_values(struct expansion *out, struct buffer *word, const struct piece *piece,
                       const struct strings *values)
{
    const long count = (long)strings_len(values);
    const long wanted = piece->position < 0 ? count + piece->position : piece->position - 1;
    const long first = piece->position ? wanted : 0, end = piece->position ? wanted + 1 : count;
    for (long i = first; i < end; i++) {
        if (i > first && piece->quoting == QUOTING_NONE)
            end_word(out, word);
        else if (i > first)
            text_append(word, " ");
        const char *value =
            i >= 0 && i < count ? strings_at(values, (size_t)i) : ""; /* a short -n */
        add_value(out, word, modify(value, piece->modifier), piece->quoting);
    }
}

void template_expand(const struct command_template *template, const struct strings *values,
                     uint64_t number, const char *slot, struct expansion *out)
{
    struct buffer word = {0};
    *out = (struct expansion){0};
    for (size_t i = 0; i < buffer_count(&template->pieces, struct piece); i++) {
        const struct piece *piece = &buffer_items(&template->pieces, struct piece)[i];
        if (piece->kind == PIECE_TEXT)
            text_add(&word, piece->text, piece->len);
        else if (piece->kind == PIECE_VALUES)
            add_values(out, &word, piece, values);
        else if (piece->kind == PIECE_NUMBER)
            text_printf(&word, "%" PRIu64, number);
        else if (piece->kind == PIECE_SLOT)
            text_append(&word, slot);
        else
            end_word(out, &word);
    }
    if (template->lines_are_commands) {
        /* The space keeps the shell from taking a line such as -x for an option. */
        text_append(&word, strings_len(values) && strchr("-+", *strings_at(values, 0)) ? " " : "");
        for (size_t i = 0; i < strings_len(values); i++)
            text_printf(&word, "%s%s", i ? " " : "", strings_at(values, i));
        end_word(out, &word);
    }
    buffer_free(&word);
}

void expansion_show(const struct expansion *expansion, struct buffer *text)
{
    for (size_t i = 0; i < strings_len(&expansion->env); i++) {
        text_printf(text, "WEIR_%zu=", i + 1);
        text_quote(text, strchr(strings_at(&expansion->env, i), '=') + 1);
        text_append(text, " ");
    }
    for (size_t i = 0; i < strings_len(&expansion->argv); i++) {
        const char *word = strings_at(&expansion->argv, i);
        text_append(text, i > 0 ? " " : strchr(word, '=') ? "''" : ""); /* not an assignment */
        text_quote(text, word);
    }
}

void expansion_free(struct expansion *expansion)
{
    strings_free(&expansion->argv);
    strings_free(&expansion->env);
}
