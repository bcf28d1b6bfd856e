#include "cli/ledger/identity.h"

#include "cli/common/json.h"

#include <ctype.h>

struct identity {
    struct job_shape shape;
    struct buffer command;

    /* For rows of format 1, which have every column that their table had then. */
    struct strings old_names, names, values;
    struct command_template
        *old_template; /* for old_names; NULL if the command does not fit them */
    struct buffer old_command;
    char *text;
    bool saw_batches;
};

/* {Run Name} and {run_name} are one column, and so must be one command. */
static void fold_columns(char *command, const struct strings *columns)
{
    for (char *at = command; strings_len(columns) > 0 && (at = strchr(at, '{')); at++) {
        for (size_t i = 0; i < strings_len(columns) && (at == command || at[-1] != '$'); i++) {
            const size_t len = strlen(strings_at(columns, i));
            char *name = must(strndup(at + 1, len));
            const bool is_it = same_column(name, strings_at(columns, i)) && strlen(name) == len &&
                               at[1 + len + strspn(at + 1 + len, "/.")] == '}';
            for (char *c = at + 1; is_it && c <= at + len; c++)
                *c = (char)(*c == ' ' || *c == '-' ? '_' : tolower((unsigned char)*c));
            free(name);
        }
    }
}

static void describe(const struct template_spec *spec, struct buffer *text)
{
    /* A word with brackets would be quoted, so these cannot be mistaken for the command's. */
    text_append(text, spec->shell == SHELL_SH     ? "(shell)"
                      : spec->shell == SHELL_BASH ? "(bash)"
                                                  : "");
    text_append(text, spec->is_literal ? "(literal)" : "");
    if (spec->replace) {
        text_append(text, "(-I ");
        text_quote(text, spec->replace);
        text_append(text, ")");
    }
    for (size_t i = 0; i < spec->word_count; i++) {
        text_append(text, text->len ? " " : "");
        text_quote(text, spec->words[i]);
    }
}

struct identity *identity_new(const struct job_shape *shape)
{
    struct identity *identity = must(calloc(1, sizeof *identity));
    identity->shape = *shape;
    describe(shape->spec, &identity->command);
    fold_columns(identity->command.data, template_columns(shape->template));
    return identity;
}

const char *identity_command(const struct identity *identity)
{
    return identity->command.data;
}

static char *config_of(const struct strings *names, const struct strings *values)
{
    json_t *inputs = json_inputs(names, values);
    char *config = json_line(inputs);
    json_decref(inputs);
    return config;
}

/* For free(). For a plain list it is the config, as it was in format 1. */
static char *identify(const struct command_template *template, const struct strings *values,
                      size_t width)
{
    static const struct strings numbers;
    if (strings_len(values) != width) /* from -n, where every value counts */
        return config_of(&numbers, values);
    struct strings used = {0};
    array_each (const size_t, index, template_uses(template))
        strings_add(&used, strings_at(values, *index));
    char *text = config_of(&numbers, &used);
    strings_free(&used);
    return text;
}

int identity_add(const struct identity *identity, weir_ledger *ledger, const struct strings *values)
{
    const struct job_shape *shape = &identity->shape;
    const size_t width = strings_len(shape->names);
    const bool is_plain =
        !shape->spec->has_table && buffer_count(template_uses(shape->template), size_t) == width;
    char *config = config_of(shape->names, values),
         *text = is_plain ? NULL : identify(shape->template, values, width);
    const int rc = weir_ledger_add_as(ledger, text ? text : config, config, strlen(config));
    free(config);
    free(text);
    return rc;
}

static bool are_same(const struct strings *a, const struct strings *b)
{
    return a->text.len == b->text.len &&
           (a->text.len == 0 || memcmp(a->text.data, b->text.data, a->text.len) == 0);
}

const char *identity_of_row(struct identity *identity, const weir_ledger_row *row)
{
    const struct job_shape *shape = &identity->shape;
    buffer_clear(&identity->old_command);
    text_append(&identity->old_command, row->command);
    fold_columns(identity->old_command.data, template_columns(shape->template));
    if (strcmp(identity->old_command.data, identity->command.data) != 0)
        return NULL;
    values_of_config(row->config, row->config_len, &identity->names, &identity->values);

    const struct command_template *template = shape->template;
    size_t width = strings_len(shape->names);
    if (shape->spec->has_table && (width = strings_len(&identity->names)) > 0) {
        struct problem problem;
        if (!are_same(&identity->names, &identity->old_names)) {
            if (identity->old_template)
                template_free(identity->old_template);
            strings_truncate(&identity->old_names, 0);
            strings_append_all(&identity->old_names, &identity->names);
            identity->old_template = template_new(shape->spec, &identity->old_names, 1, &problem);
        }
        if (!(template = identity->old_template))
            return NULL;
    }
    identity->saw_batches |= strings_len(&identity->values) > width;
    free(identity->text);
    return identity->text = identify(template, &identity->values, width ? width : SIZE_MAX);
}

bool identity_saw_batches(const struct identity *identity)
{
    return identity->saw_batches;
}

void identity_free(struct identity *identity)
{
    if (identity->old_template)
        template_free(identity->old_template);
    strings_free(&identity->old_names);
    strings_free(&identity->names);
    strings_free(&identity->values);
    buffer_free(&identity->command);
    buffer_free(&identity->old_command);
    free(identity->text);
    free(identity);
}

void values_of_config(const char *config, size_t len, struct strings *names, struct strings *values)
{
    json_t *inputs = json_load_object(config, len, false), *member;
    struct buffer value = {0};
    const char *name;
    if (names)
        strings_truncate(names, 0);
    strings_truncate(values, 0);
    json_object_foreach (inputs, name, member) {
        json_exact_read(member, &value);
        strings_push(values, value.data, value.len);
        if (names)
            strings_add(names, name);
    }
    buffer_free(&value);
    json_decref(inputs);
}
