/* Filling a template in: to run it, or to show it. */
#include "cli/template/internal.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/stat.h>

/* A variable's name counts towards the limit on its length, so a longer value takes two. */
enum { LONGEST_VARIABLE = MAX_LINE - 32 };

struct filler {
    const struct command_template *template;
    const struct job_values *job;
    struct expansion *out;
    bool spells_out; /* values are written into a script, and not passed in variables */
    bool may_vanish;
    struct buffer word, value;
};

static void end_word(struct filler *f)
{
    if (f->word.len > 0 || !f->may_vanish || strings_len(&f->out->argv) == 0)
        strings_push(&f->out->argv, f->word.data, f->word.len);
    f->may_vanish = false;
    buffer_clear(&f->word);
}

static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

/* Leaves in f->value the text that the program is to get. */
static void prepare(struct filler *f, const struct placeholder *placeholder, const char *value,
                    bool starts_word)
{
    const struct span span = placeholder_modify(placeholder, value);
    buffer_clear(&f->value);
    if (placeholder->is_for_echo)
        text_escape(&f->value, span.data, span.len, "\\");
    else
        text_add(&f->value, span.data, span.len);

    /* As an option, the file -ovictim would have sort overwrite victim. */
    const bool is_shielded = placeholder->follows_dashes && span.len > 1;
    if (starts_word && *f->value.data == '-' && !is_shielded &&
        (exists(value) || exists(f->value.data))) {
        text_append(&f->value, "./");
        memmove(f->value.data + 2, f->value.data, f->value.len - 2);
        memcpy(f->value.data, "./", 2);
    }
}

/* Returns the number of the variable that holds the value. */
static size_t variable_for(struct strings *env, struct span value)
{
    const size_t count = strings_len(env);
    for (size_t i = 0; i < count && i < 16; i++) {
        const char *held = strchr(strings_at(env, i), '=') + 1;
        if (strncmp(held, value.data, value.len) == 0 && held[value.len] == '\0')
            return i + 1;
    }
    struct buffer assignment = {0};
    text_printf(&assignment, "WEIR_%zu=%.*s", count + 1, (int)value.len, value.data);
    strings_push(env, assignment.data, assignment.len);
    buffer_free(&assignment);
    return count + 1;
}

/* The ? makes the shell stop if something has dropped the variable. */
static void add_variable(struct filler *f, enum quoting quoting)
{
    text_append(&f->word, quoting == QUOTING_BARE ? "\"" : quoting == QUOTING_SINGLE ? "'\"" : "");
    size_t at = 0;
    do {
        const size_t left = f->value.len - at,
                     len = left < LONGEST_VARIABLE ? left : LONGEST_VARIABLE;
        text_printf(&f->word, "${WEIR_%zu?}",
                    variable_for(&f->out->env, (struct span){f->value.data + at, len}));
        at += len;
    } while (at < f->value.len);
    text_append(&f->word, quoting == QUOTING_BARE ? "\"" : quoting == QUOTING_SINGLE ? "\"'" : "");
}

static bool ends_in_variable(const struct buffer *word)
{
    size_t len = word->len;
    while (len > 0 && (isalnum((unsigned char)word->data[len - 1]) || word->data[len - 1] == '_'))
        len--;
    return len > 0 && word->data[len - 1] == '$';
}

/* Even a plain value needs quotes where it would join what is around it: $x{} or {}>file. */
static void spell_out(struct filler *f, const struct placeholder *placeholder)
{
    const char *value = f->value.data;
    const char next = f->template->script.text.data[placeholder->at + placeholder->len];
    if (placeholder->quoting == QUOTING_SINGLE) {
        text_in_single_quotes(&f->word, value, f->value.len);
    } else if (placeholder->quoting == QUOTING_DOUBLE) {
        text_append(&f->word, ends_in_variable(&f->word) ? "\"\"" : "");
        text_escape(&f->word, value, f->value.len, "$`\"\\");
    } else if (ends_in_variable(&f->word) || (next && strchr("<>=}", next)) ||
               strpbrk(value, ",=")) {
        text_append(&f->word, "'");
        text_in_single_quotes(&f->word, value, f->value.len);
        text_append(&f->word, "'");
    } else {
        text_quote(&f->word, value);
    }
}

/* Several values become several words, as with "$@". */
static void add_values(struct filler *f, const struct placeholder *placeholder)
{
    size_t first;
    const size_t end = placeholder_range(placeholder, &f->job->values, &first);
    /* In the short last job of -n, a word that is only a missing value is no word. */
    if (first >= strings_len(&f->job->values) && placeholder->quoting <= QUOTING_BARE) {
        f->may_vanish = true;
        return;
    }
    for (size_t i = first; i < end; i++) {
        if (i > first && placeholder->quoting == QUOTING_NONE)
            end_word(f);
        else if (i > first)
            text_append(&f->word, " ");
        const bool starts_word = i > first ? placeholder->quoting <= QUOTING_BARE
                                 : placeholder->quoting == QUOTING_NONE
                                     ? f->word.len == 0
                                     : placeholder->may_be_option;
        prepare(f, placeholder, placeholder_value(&f->job->values, i), starts_word);
        if (placeholder->quoting == QUOTING_NONE)
            text_add(&f->word, f->value.data, f->value.len);
        else if (f->spells_out)
            spell_out(f, placeholder);
        else
            add_variable(f, placeholder->quoting);
    }
}

/* Copies the command's text, where a NUL ends each word. */
static void add_text(struct filler *f, size_t start, size_t end)
{
    const char *text = f->template->script.text.data;
    while (start < end) {
        const size_t len = strnlen(text + start, end - start);
        text_add(&f->word, text + start, len);
        if ((start += len + 1) <= end)
            end_word(f);
    }
}

static void fill(struct filler *f)
{
    const struct command_template *template = f->template;
    const struct strings *values = &f->job->values;
    size_t at = 0;
    array_each (const struct placeholder, placeholder, &template->script.placeholders) {
        if (!placeholder->is_live)
            continue;
        add_text(f, at, placeholder->at);
        at = placeholder->at + placeholder->len;
        if (placeholder->kind == PLACEHOLDER_VALUE)
            add_values(f, placeholder);
        else if (placeholder->kind == PLACEHOLDER_NUMBER)
            text_printf(&f->word, "%" PRIu64, f->job->number);
        else
            text_append(&f->word, f->job->slot);
    }
    add_text(f, at, template->words_end);
    if (template->lines_are_commands) {
        /* The space keeps the shell from taking a line such as -x for an option. */
        text_append(&f->word,
                    strings_len(values) && strchr("-+", *strings_at(values, 0)) ? " " : "");
        strings_join(values, &f->word);
        end_word(f);
    }
    buffer_free(&f->word);
    buffer_free(&f->value);
}

void template_expand(const struct command_template *template, const struct job_values *job,
                     struct expansion *out)
{
    fill(&(struct filler){.template = template, .job = job, .out = out});
}

void expansion_free(struct expansion *expansion)
{
    strings_free(&expansion->argv);
    strings_free(&expansion->env);
}

/* ---- Showing ---- */

static bool has_control(const char *word)
{
    while (*word && !iscntrl((unsigned char)*word))
        word++;
    return *word != '\0';
}

static void show_word(struct buffer *text, const char *word, bool on_one_line)
{
    if (on_one_line && has_control(word)) {
        text_append(text, "$'");
        for (; *word; word++)
            if (iscntrl((unsigned char)*word))
                text_printf(text,
                            *word == '\n'   ? "\\n"
                            : *word == '\t' ? "\\t"
                                            : "\\%03o",
                            (unsigned)*word);
            else
                text_escape(text, word, 1, "\\'");
        text_append(text, "'");
    } else if (strchr(word, '\'') && !strpbrk(word, "\"$`\\!")) {
        text_printf(text, "\"%s\"", word);
    } else {
        text_quote(text, word);
    }
}

void template_show(const struct command_template *template, const struct job_values *job,
                   bool on_one_line, struct buffer *text)
{
    struct expansion shown = {0};
    fill(&(struct filler){.template = template, .job = job, .out = &shown, .spells_out = true});
    for (size_t i = 0; i < strings_len(&shown.argv); i++) {
        const char *word = strings_at(&shown.argv, i);
        text_append(text, i > 0 ? " " : strchr(word, '=') ? "''" : ""); /* not an assignment */
        show_word(text, word, on_one_line);
    }
    expansion_free(&shown);
}

/* ---- Checking ---- */

static bool passes(const struct guard *guard, const struct placeholder *placeholder,
                   const struct strings *values, struct problem *problem)
{
    size_t i;
    for (const size_t end = placeholder_range(placeholder, values, &i); i < end; i++) {
        const char *value = placeholder_value(values, i);
        if (guard_allows(guard, placeholder_modify(placeholder, value)))
            continue;
        struct buffer shown = {0};
        show_word(&shown, value, true);
        problem_set(problem, "the value %.200s would be syntax %s; %s, or add --trust-values",
                    shown.data, guard->language->place, guard->language->safe_form);
        buffer_free(&shown);
        return false;
    }
    return true;
}

bool template_allows(const struct command_template *template, const struct strings *values,
                     struct problem *problem)
{
    array_each (const struct guard, guard, &template->guards)
        array_each (const struct placeholder, placeholder, &template->script.placeholders)
            if (!template->spec->trusts_values && placeholder->is_live &&
                placeholder->kind == PLACEHOLDER_VALUE &&
                (!guard->placeholder || guard->placeholder == placeholder) &&
                !passes(guard, placeholder, values, problem))
                return false;
    return true;
}

bool template_fits(const struct command_template *template, const struct strings *values,
                   size_t first, struct command_size *size)
{
    /* Each string also takes a NUL and a pointer. The references are as in "${WEIR_100000?}". */
    enum { OVERHEAD = 1 + sizeof(char *) + sizeof "./", REFERENCE = 20, NAME = 12 };
    if (first == 0)
        *size = (struct command_size){template->words_end * sizeof(char *), template->words_end};
    for (size_t i = first; i < strings_len(values); i++) {
        const size_t len = strlen(strings_at(values, i));
        size->script += template->lines_are_commands ? len + 1 : 0;
        array_each (const struct placeholder, placeholder, &template->script.placeholders) {
            if (placeholder->position != 0) /* {2} needs the job that was asked for */
                return true;
            if (!placeholder->is_live || placeholder->kind != PLACEHOLDER_VALUE)
                continue;
            /* A script hands the value on to a program, which inherits the variable too. */
            const bool in_script = placeholder->quoting != QUOTING_NONE;
            size->total += in_script ? 2 * (len + OVERHEAD) + NAME + REFERENCE : len + OVERHEAD;
            size->script += !in_script                             ? 0
                            : placeholder->quoting == QUOTING_BARE ? REFERENCE
                                                                   : REFERENCE + len;
        }
    }
    return size->total <= template->room && size->script <= MAX_LINE;
}
