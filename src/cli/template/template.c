/* From the command's words to a template: find the placeholders and the scripts, and refuse what
 * would not do what it seems to. */
#include "cli/common/path.h"
#include "cli/template/habits.h"
#include "cli/template/hazards.h"
#include "cli/template/internal.h"

#include <ctype.h>
#include <paths.h>
#include <strings.h>
#include <unistd.h>

struct builder {
    struct command_template *template;
    const struct template_spec *spec;
    const struct strings *names;
    size_t values; /* that each job has; 0 until that is known */
    struct problem *problem;
};

/* ---- The words ---- */

static void add_fixed(struct builder *b, const char *word)
{
    script_add_text(&b->template->script, word);
}

static void add_word(struct builder *b, const char *word)
{
    struct script *script = &b->template->script;
    placeholders_find(b->spec, word, script_add_text(script, word), b->values,
                      &script->placeholders);
}

static void add_script(struct builder *b, bool appends)
{
    struct buffer script = {0};
    const char first = *b->spec->words[0];
    if (first == '-' || first == '+') /* or the shell would take the script for options */
        text_append(&script, " ");
    for (size_t i = 0; i < b->spec->word_count; i++)
        text_printf(&script, "%s%s", i ? " " : "", b->spec->words[i]);
    while (script.len > 0 && isspace((unsigned char)script.data[script.len - 1]))
        script.data[--script.len] = '\0';
    text_append(&script, appends ? " {}" : "");
    add_word(b, script.data);
    buffer_free(&script);
}

/* Returns where the words that the user wrote begin. */
static size_t add_words(struct builder *b, bool appends)
{
    const struct template_spec *spec = b->spec;
    if (spec->shell != SHELL_NONE) {
        add_fixed(b, spec->shell == SHELL_SH ? _PATH_BSHELL : "bash");
        if (spec->shell == SHELL_BASH) {
            add_fixed(b, "-o");
            add_fixed(b, "pipefail");
        }
        add_fixed(b, "-c");
        if (spec->word_count > 0)
            add_script(b, appends);
        return 0;
    }
    if (exported_function(spec->words[0])) {
        add_fixed(b, "bash");
        add_fixed(b, "-c");
        add_fixed(b, "\"$0\" \"$@\"");
    }
    const size_t start = b->template->script.text.len;
    for (size_t i = 0; i < spec->word_count; i++)
        add_word(b, spec->words[i]);
    if (appends)
        add_word(b, "{}");
    return start;
}

/* ---- The placeholders ---- */

static bool check_placeholder(struct builder *b, const struct placeholder *placeholder)
{
    const char *text = b->template->script.text.data + placeholder->at;
    const int len = placeholder->len < 200 ? (int)placeholder->len : 200;
    if (placeholder->kind == PLACEHOLDER_UNSUPPORTED)
        return problem_set(
            b->problem,
            "%.*s is a placeholder of GNU parallel that weir lacks; edit the value in "
            "the shell, as in --bash 'v={}; cmd \"${v%%%%.*}\"', or add --literal if it "
            "is text",
            len, text);
    /* With one value, {1} says nothing that the text of -I does not, and may well be a pattern's.
     */
    const bool is_needless = b->values == 1 && placeholder->name_len == 0 &&
                             placeholder->position && placeholder->modifier == AS_IS;
    if (b->spec->replace && !placeholder->is_replace_text && (b->spec->may_be_xargs || is_needless))
        return problem_set(
            b->problem,
            "with -I, xargs leaves %.*s alone and GNU parallel replaces it; add --literal "
            "to leave it, or use {} and no -I to have it replaced",
            len, text);
    return !b->names || (size_t)labs(placeholder->position) <= b->values ||
           problem_set(
               b->problem,
               "%.*s is in the command, but each job has %zu value%s; add --literal if it is text",
               len, text, b->values, b->values == 1 ? "" : "s");
}

static bool has_use(const struct command_template *template, size_t index)
{
    array_each (const size_t, use, &template->uses)
        if (*use == index)
            return true;
    return false;
}

static void bind(struct builder *b, struct placeholder *placeholder)
{
    struct command_template *template = b->template;
    const size_t width = b->names ? strings_len(b->names) : 0;
    if (placeholder->name_len > 0) {
        strings_push(&template->columns, template->script.text.data + placeholder->at + 1,
                     placeholder->name_len);
        const char *name = strings_at(&template->columns, strings_len(&template->columns) - 1);
        for (size_t at = width; at > 0; at--)
            if (same_column(strings_at(b->names, at - 1), name))
                placeholder->position = (long)at;
    }
    if (placeholder->position < 0 &&
        b->values == width) /* with one row for each job, it is fixed */
        placeholder->position += (long)width + 1;
    const long position = placeholder->position;
    const size_t index = position > 0 ? (size_t)position - 1 : b->values - (size_t)-position;
    for (size_t i = 0; placeholder->kind == PLACEHOLDER_VALUE && i < width; i++)
        template->is_used[i] |= position == 0 || index % width == i;
    if (placeholder->name_len > 0 && position > 0 && !has_use(template, index))
        array_push(&template->uses, index);
}

/* Columns that go by name come in the command's order, and the rest in the row's. */
static void add_other_uses(struct command_template *template)
{
    for (size_t index = 0; index < template->width; index++)
        if (template->is_used[index] && !has_use(template, index))
            array_push(&template->uses, index);
}

/* {Price (USD)} and {next} look like code, so they were left as text. */
static bool check_unmatched(const struct builder *b)
{
    for (size_t column = 0; b->names && !b->spec->is_literal && column < strings_len(b->names);
         column++) {
        const char *name = strings_at(b->names, column);
        const size_t len = strlen(name);
        if (is_column_name(name, len))
            continue;
        for (size_t i = 0; i < b->spec->word_count; i++) {
            const char *word = b->spec->words[i];
            for (const char *at = word; (at = strchr(at, '{')); at++)
                if (strncasecmp(at + 1, name, len) == 0 && at[len + 1] == '}' &&
                    (at == word || at[-1] != '$'))
                    return problem_set(b->problem,
                                       "%.*s cannot be told from code; write {%zu} for that "
                                       "column, or put a space after the { if it is code",
                                       (int)len + 2, at, column + 1);
        }
    }
    return true;
}

static bool check_whole_words(const struct builder *b)
{
    const struct script *script = &b->template->script;
    array_each (const struct command, command, &script->commands) {
        array_each (const struct word, word, &command->words) {
            array_each (const struct range, hole, &word->holes) {
                const struct placeholder *placeholder = script_placeholder_at(script, hole->start);
                if (placeholder && placeholder->position == 0 && !word->is_parsed &&
                    word->text.len > 1)
                    return problem_set(b->problem,
                                       "with -N, GNU parallel repeats a word such as x{}y for each "
                                       "value; write x{1}y x{2}y, or use -n");
            }
        }
    }
    return true;
}

/* ---- The script ---- */

static bool is_dash(const char *shell)
{
    char target[64] = "";
    return strcmp(shell, "dash") == 0 ||
           (strcmp(shell, "sh") == 0 && readlink(_PATH_BSHELL, target, sizeof target - 1) > 0 &&
            strstr(target, "dash"));
}

/* What a placeholder's neighbours say about it. */
static void note_places(const struct script *script, bool echo_reads_backslashes)
{
    array_each (const struct command, command, &script->commands) {
        const struct arguments arguments = command_arguments(command);
        for (size_t i = 1; i < arguments.count; i++) {
            array_each (const struct range, hole, &arguments.words[i]->holes) {
                struct placeholder *placeholder = script_placeholder_at(script, hole->start);
                if (!placeholder || arguments.words[i]->is_parsed)
                    continue;
                placeholder->follows_dashes = strcmp(argument(arguments, i - 1), "--") == 0;
                placeholder->is_for_echo = echo_reads_backslashes &&
                                           placeholder->quoting != QUOTING_NONE &&
                                           strcmp(argument(arguments, 0), "echo") == 0;
            }
        }
        free(arguments.words);
    }
}

static bool names_parallel_variable(const struct script *script, struct problem *problem)
{
    const bool has_seq = memmem(script->text.data, script->text.len, "$PARALLEL_SEQ", 13);
    return (has_seq || memmem(script->text.data, script->text.len, "$PARALLEL_JOBSLOT", 17)) &&
           !problem_set(problem, "weir does not set %s",
                        has_seq ? "PARALLEL_SEQ; write {#}" : "PARALLEL_JOBSLOT; write {%}");
}

static bool parse_script(struct builder *b, struct word *word)
{
    struct script *script = &b->template->script;
    if (strcmp(word->text.data, HOLE) == 0)
        return problem_set(b->problem,
                           "a value would be the script; to run each line as a command, "
                           "use --shell with no command");
    word->is_parsed = true;
    array_each (struct placeholder, placeholder, &script->placeholders)
        placeholder->is_live &= !range_holds(word->range, placeholder->at);
    script_parse(script, word->range.start);
    return b->spec->shell != SHELL_SH || suits_sh(script, b->problem);
}

/* A script's first command has to be found, unless the script is ready for it to fail. */
static const char *first_program(const struct script *script, size_t start)
{
    array_each (const struct token, token, &script->tokens)
        if (token->kind == TOKEN_OPERATOR &&
            strncmp(script->text.data + token->range.start, "||", 2) == 0)
            return NULL;
    array_each (const struct command, command, &script->commands) {
        const struct word *word = buffer_items(&command->words, struct word);
        const char *name = word->unquoted.data;
        if (word->range.start == start && word->kind == WORD_ARGUMENT && !command->is_function &&
            strcmp(name, word->text.data) == 0 && !strpbrk(name, HOLE "~*?[{") &&
            !exported_function(name) && !getenv("BASH_ENV") &&
            !is_one_of(
                name, ". : alias bg break builtin case cd command compgen coproc declare echo eval "
                      "exec exit "
                      "export false for function getopts hash help jobs kill let local mapfile "
                      "popd printf "
                      "pushd pwd read readarray readonly return select set shift shopt source test "
                      "time times trap true type typeset ulimit umask unalias unset wait"))
            return word->text.data;
    }
    return NULL;
}

static bool read_command(struct builder *b, size_t start)
{
    struct command_template *template = b->template;
    struct script *script = &template->script;
    script_add_argv(script, start, template->words_end);
    const struct arguments arguments =
        command_arguments(buffer_items(&script->commands, struct command));
    const struct invocation invocation = invocation_of(arguments);
    const bool checks_words =
        b->spec->shell == SHELL_NONE && !b->spec->quotes_operators && !b->spec->is_literal;
    bool is_sound = !checks_words || suits_no_shell(arguments, &invocation, b->problem);

    /* env may be about to change PATH. */
    const size_t program =
        invocation.program < arguments.count && strcmp(argument(arguments, 0), "env") != 0 &&
                is_one_of(argument(arguments, 0), "nice nohup timeout time setsid stdbuf ionice") &&
                !strchr(argument(arguments, invocation.program - 1), '=')
            ? invocation.program
            : 0;
    const struct word *name = arguments.words[program];
    template->program = start == 0 &&
                                !memchr(script->text.data + name->range.start, '{',
                                        name->range.end - name->range.start) &&
                                name->holes.len == 0
                            ? name->text.data
                            : NULL;

    if (is_sound && invocation.uses[invocation.script].role == ROLE_SCRIPT) {
        struct word *word = arguments.words[invocation.script];
        is_sound = parse_script(b, word);
        if (b->spec->shell != SHELL_NONE && program_error(template->program) == 0)
            template->program = first_program(script, word->range.start);
    }
    note_places(script, invocation.script && is_dash(invocation.name));
    free(arguments.words);
    free(invocation.uses);
    return is_sound;
}

/* ---- The whole ---- */

/* Leaves the environment 128 KiB, so that runners with different ones make the same jobs. */
static size_t room_for_arguments(void)
{
    enum { MOST = 2 << 20, ENVIRONMENT = 128 << 10, SPARE = 8 << 10 };
    size_t taken = SPARE;
    for (char *const *variable = environ; *variable; variable++)
        taken += strlen(*variable) + 1 + sizeof *variable;
    const size_t limit = (size_t)sysconf(_SC_ARG_MAX) < MOST ? (size_t)sysconf(_SC_ARG_MAX) : MOST;
    taken = taken < ENVIRONMENT && limit > 4 * ENVIRONMENT ? ENVIRONMENT : taken;
    return limit > taken ? limit - taken : 0;
}

static bool build(struct builder *b, bool appends)
{
    struct command_template *template = b->template = must(calloc(1, sizeof *template));
    struct script *script = &template->script;
    template->spec = b->spec;
    template->is_used = must(calloc(b->values + 1, sizeof(bool)));
    template->width = b->names ? strings_len(b->names) : 0;
    template->room = room_for_arguments();
    template->lines_are_commands = b->spec->word_count == 0;
    const size_t start = add_words(b, appends);
    template->words_end = script->text.len;
    if (template->lines_are_commands) {
        memset(template->is_used, true, b->values);
        return true;
    }
    if (!read_command(b, start) || !check_unmatched(b) ||
        (b->spec->repeats_words && !check_whole_words(b)) ||
        (!b->spec->is_literal && names_parallel_variable(script, b->problem)))
        return false;
    array_each (struct placeholder, placeholder, &script->placeholders) {
        if (placeholder->is_live && !check_placeholder(b, placeholder))
            return false;
        if (placeholder->is_live)
            bind(b, placeholder);
    }
    hazards_find(script, &template->guards);
    return !script->refusal || problem_set(b->problem, "a placeholder stands %s", script->refusal);
}

static bool has_placeholder(const struct command_template *template)
{
    array_each (const struct placeholder, placeholder, &template->script.placeholders)
        if (placeholder->is_live)
            return true;
    return template->lines_are_commands;
}

/* Whether the {} that we put at the end of the script is an argument, and not a command. */
static bool ends_in_argument(const struct command_template *template)
{
    array_each (const struct command, command, &template->script.commands) {
        bool has_name = false;
        array_each (const struct word, word, &command->words) {
            if (word->range.start == template->words_end - sizeof "{}")
                return word->holes.len > 0 && (has_name || word->kind != WORD_ARGUMENT);
            has_name |= word->kind == WORD_ARGUMENT;
        }
    }
    return false;
}

struct command_template *template_new(const struct template_spec *spec, const struct strings *names,
                                      size_t rows_per_job, struct problem *problem)
{
    struct builder b = {NULL, spec, names, names ? strings_len(names) * rows_per_job : 0, problem};
    bool is_sound = build(&b, false);
    if (is_sound && spec->appends && !has_placeholder(b.template) &&
        (names || spec->shell == SHELL_NONE)) {
        template_free(b.template);
        is_sound = build(&b, true);
        if (spec->shell != SHELL_NONE && !(is_sound && ends_in_argument(b.template)))
            is_sound =
                problem_set(problem, "the script has no placeholder, and values cannot safely "
                                     "follow it; put {} where they belong");
    }
    if (is_sound)
        add_other_uses(b.template);
    else
        template_free(b.template);
    return is_sound ? b.template : NULL;
}

void template_free(struct command_template *template)
{
    script_free(&template->script);
    buffer_free(&template->guards);
    strings_free(&template->columns);
    free(template->is_used);
    buffer_free(&template->uses);
    free(template);
}

const struct strings *template_columns(const struct command_template *template)
{
    return &template->columns;
}

const bool *template_used(const struct command_template *template)
{
    return template->is_used;
}

const struct buffer *template_uses(const struct command_template *template)
{
    return &template->uses;
}

static size_t count_kept(const bool *is_kept, size_t end)
{
    size_t count = 0;
    while (end > 0)
        count += is_kept[--end];
    return count;
}

void template_narrow(struct command_template *template, const bool *is_kept)
{
    array_each (struct placeholder, placeholder, &template->script.placeholders)
        if (placeholder->is_live && placeholder->position > 0)
            placeholder->position = (long)count_kept(is_kept, (size_t)placeholder->position);
    array_each (size_t, use, &template->uses)
        *use = count_kept(is_kept, *use);
}

bool template_has_positions(const struct command_template *template)
{
    array_each (const struct placeholder, placeholder, &template->script.placeholders)
        if (placeholder->is_live && placeholder->position != 0)
            return true;
    return false;
}

bool template_uses_slot(const struct command_template *template)
{
    array_each (const struct placeholder, placeholder, &template->script.placeholders)
        if (placeholder->is_live && placeholder->kind == PLACEHOLDER_SLOT)
            return true;
    return false;
}

const char *template_program(const struct command_template *template)
{
    return template->program;
}

bool template_check_line(const char *line, struct problem *problem)
{
    struct script script = {0};
    script_parse(&script, script_add_text(&script, line));
    const bool suits = suits_sh(&script, problem);
    script_free(&script);
    return suits;
}
