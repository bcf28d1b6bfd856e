/* A word is tainted if it holds a value's placeholder, or a variable that a tainted word may have
 * been put into. We ignore the order of commands and the scope of variables, which can only make a
 * guard needless. */
#include "cli/template/hazards.h"

#include "cli/common/path.h"
#include "cli/template/programs.h"

#include <ctype.h>

static const struct language
    evaluated = {"in text that the shell runs", SYNTAX_SHELL, "$`",
                 "let the inner text name the variable: eval 'cmd \"$v\"'"},
    subscript = {"in the shell's arithmetic or as a variable's name", SYNTAX_SUBSCRIPT, "",
                 "use expr or [ ] for numbers, and a fixed name for variables"};

static const struct language format = {"in the format of printf", SYNTAX_FORMAT, "%\\",
                                       "pass it as an argument: printf '%s\\n' {}"};

/* These print what they are given, so a value comes out of them. */
static const char printers[] = "echo printf yes ls find basename dirname realpath";

/* One command of the script. */
struct step {
    const struct command *command;
    struct arguments arguments;
    struct invocation invocation;
};

struct flow {
    struct script *script;
    struct buffer *guards;
    struct buffer steps;
    struct strings variables; /* tainted ones; @ stands for $1, $2 and so on */
    struct strings files;     /* that the script writes, without their directories */
    struct strings functions;
};

static const char *operand(const struct step *step, size_t index)
{
    return argument(step->arguments, step->invocation.program + index);
}

static bool runs(const struct step *step, const char *names)
{
    return is_one_of(step->invocation.name, names);
}

static bool has_option(const struct step *step, const char *letters)
{
    for (size_t i = 1; *operand(step, i) == '-'; i++)
        if (strpbrk(operand(step, i), letters))
            return true;
    return false;
}

static struct step step_of(const struct command *command)
{
    struct step step = {.command = command, .arguments = command_arguments(command)};
    step.invocation = invocation_of(step.arguments);
    return step;
}

static void step_free(struct step *step)
{
    free(step->arguments.words);
    free(step->invocation.uses);
}

/* ---- Code inside the code ---- */

static bool is_inner_code(const struct step *step, size_t index)
{
    return (index > step->invocation.program && runs(step, "eval trap alias")) ||
           (index > 0 && index == step->invocation.script);
}

static void parse_inner_code(struct flow *flow)
{
    struct script *script = flow->script;
    for (size_t i = 0; i < buffer_count(&script->commands, struct command); i++) {
        const struct command command =
            buffer_items(&script->commands, struct command)[i]; /* it may move */
        struct step step = step_of(&command);
        for (size_t at = 0; at < step.arguments.count; at++)
            if (is_inner_code(&step, at) && !step.arguments.words[at]->is_parsed)
                script_parse(script, script_add_text(script, argument(step.arguments, at)));
        const char *body = exported_function(operand(&step, 0));
        if (command.is_function && step.arguments.count > 0) {
            strings_add(&flow->functions, argument(step.arguments, step.arguments.count - 1));
        } else if (body && !strings_have(&flow->functions, operand(&step, 0))) {
            strings_add(&flow->functions, operand(&step, 0));
            script_parse(script, script_add_text(script, body));
        }
        step_free(&step);
    }
}

/* ---- Where values go ---- */

/* printf %q quotes for a shell, which is the way to hand it a value. */
static bool is_quoted_for_shell(const struct flow *flow, size_t at)
{
    array_each (const struct step, step, &flow->steps)
        for (size_t i = 2; runs(step, "printf") && i < step->arguments.count; i++)
            if (range_holds(step->arguments.words[i]->range, at) &&
                strstr(operand(step, 1), "%q") && !strstr(operand(step, 1), "%s"))
                return true;
    return false;
}

static bool is_tainted_variable(const struct flow *flow, struct range name)
{
    const char *text = flow->script->text.data + name.start;
    char copy[128];
    snprintf(copy, sizeof copy, "%.*s", (int)(name.end - name.start), text);
    if (strncmp(text + (name.end - name.start), "@Q", 2) == 0 || text[-1] == '#')
        return false; /* quoted, or only its length */
    return strcmp(copy, "_") == 0 || (text[-1] == '!' && strings_len(&flow->variables) > 0) ||
           strings_have(&flow->variables,
                        isdigit((unsigned char)*copy) || *copy == '*' ? "@" : copy);
}

static bool holds_value(const struct flow *flow, struct range range)
{
    array_each (const struct placeholder, it, &flow->script->placeholders)
        if (it->is_live && it->kind == PLACEHOLDER_VALUE && range_holds(range, it->at) &&
            !is_quoted_for_shell(flow, it->at))
            return true;
    return false;
}

static bool is_tainted(const struct flow *flow, struct range range)
{
    array_each (const struct token, token, &flow->script->tokens)
        if (token->kind == TOKEN_VARIABLE && range_holds(range, token->range.start) &&
            is_tainted_variable(flow, token->range) &&
            !is_quoted_for_shell(flow, token->range.start))
            return true;
    return holds_value(flow, range);
}

static bool has_tainted(const struct flow *flow, const struct step *step, enum word_kind kind)
{
    array_each (const struct word, word, &step->command->words)
        if (word->kind == kind && !word->is_parsed && is_tainted(flow, word->range))
            return true;
    return false;
}

/* sed prints what its script holds, but not the names of its files. */
static bool is_printed(const struct step *step, const struct word *word)
{
    for (size_t i = 0; runs(step, "sed awk gawk perl") && i < step->arguments.count; i++)
        if (step->arguments.words[i] == word && step->invocation.uses[i].role == ROLE_CODE)
            return true;
    return word->kind == WORD_INPUT || (word->kind == WORD_ARGUMENT && runs(step, printers));
}

static bool prints_value(const struct flow *flow, const struct step *step)
{
    array_each (const struct word, word, &step->command->words)
        if (is_printed(step, word) && is_tainted(flow, word->range))
            return true;
    return false;
}

static const char *file_name(const struct word *word)
{
    const char *slash = strrchr(word->text.data, '/');
    return slash ? slash + 1 : word->text.data;
}

static void add_once(struct strings *set, const char *name, size_t len)
{
    char *copy = must(strndup(name, len));
    if (len > 0 && !strings_have(set, copy))
        strings_add(set, copy);
    free(copy);
}

static void taint(struct flow *flow, const char *name)
{
    add_once(&flow->variables, name, *name == '@' ? 1 : name_length(name));
}

static void spread(struct flow *flow, const struct step *step, bool any_is_printed)
{
    const bool gets_value = has_tainted(flow, step, WORD_ARGUMENT);
    const bool reads =
        runs(step, "read mapfile readarray getopts") && (any_is_printed || gets_value);
    array_each (const struct word, word, &step->command->words) {
        const char *text = word->text.data;
        const bool assigns = word->kind == WORD_ASSIGNMENT || text[name_length(text)] == '=';
        if (reads || (assigns && !word->is_parsed && is_tainted(flow, word->range)))
            taint(flow, text);
        if (any_is_printed && (*word->redirection == '>' || runs(step, "tee")))
            add_once(&flow->files, file_name(word), strlen(file_name(word)));
    }
    if (reads)
        taint(flow, runs(step, "read") ? "REPLY" : runs(step, "getopts") ? "OPTARG" : "MAPFILE");
    if (runs(step, "for select") && (gets_value || strings_have(&flow->variables, "@")))
        taint(flow, operand(step, 1));
    if (gets_value && runs(step, "printf") && strcmp(operand(step, 1), "-v") == 0)
        taint(flow, operand(step, 2));
    if (gets_value && runs(step, "[[ cd pushd"))
        taint(flow, runs(step, "[[") ? "BASH_REMATCH" : "PWD");
    if (gets_value && (runs(step, "set") || step->invocation.script ||
                       strings_have(&flow->functions, operand(step, 0))))
        taint(flow, "@");
}

static void follow_values(struct flow *flow)
{
    for (size_t before = SIZE_MAX;
         before != strings_len(&flow->variables) + strings_len(&flow->files);) {
        before = strings_len(&flow->variables) + strings_len(&flow->files);
        bool any_is_printed = false;
        array_each (const struct step, step, &flow->steps)
            any_is_printed |= prints_value(flow, step);
        array_each (const struct step, step, &flow->steps)
            spread(flow, step, any_is_printed);
    }
}

/* ---- Places that run text ---- */

static void guard_word(struct flow *flow, const struct word *word, const struct language *language)
{
    const char *at = word->text.data;
    array_each (const struct range, hole, &word->holes) {
        at = strchr(at, *HOLE);
        struct guard guard = guard_at(language, word->text.data, (size_t)(at++ - word->text.data));
        guard.placeholder = script_placeholder_at(flow->script, hole->start);
        if (is_tainted(flow, *hole))
            array_push(flow->guards, guard);
    }
}

/* Guards all that the commands in the range print. */
static void guard_printed(struct flow *flow, struct range range, const struct language *language)
{
    array_each (const struct step, step, &flow->steps) /* it may be printed by any function */
        if (range_holds(range, step->command->upstream.end) &&
            strings_have(&flow->functions, operand(step, 0)))
            range = (struct range){0, SIZE_MAX};
    array_each (const struct step, step, &flow->steps)
        array_each (const struct word, word, &step->command->words)
            if (range_holds(range, step->command->upstream.end) && is_printed(step, word))
                guard_word(flow, word, language);
}

static bool names_written_file(const struct flow *flow, const struct step *step)
{
    array_each (const struct word, word, &step->command->words)
        if (*word->redirection != '>' && strings_have(&flow->files, file_name(word)))
            return true;
    return false;
}

static void check_input(struct flow *flow, const struct step *step)
{
    const struct language *input = step->invocation.input;
    const bool runs_file =
        runs(step, ". source sh bash dash sbatch qsub") && !step->invocation.script;
    if (input)
        guard_printed(flow, step->command->upstream, input);
    array_each (const struct word, word, &step->command->words) {
        if (input && word->kind == WORD_INPUT)
            guard_word(flow, word, input);
        if (runs_file) /* source <(echo ...) */
            guard_printed(flow, word->range, &evaluated);
    }
    if ((input || runs_file ||
         (strchr(operand(step, 0), '/') && strings_have(&flow->files, step->invocation.name))) &&
        names_written_file(flow, step))
        guard_printed(flow, (struct range){0, SIZE_MAX}, input ? input : &evaluated);
}

static void check_code(struct flow *flow, const struct step *step)
{
    for (size_t i = 0; i < step->arguments.count; i++) {
        const struct word *word = step->arguments.words[i];
        const struct use use = step->invocation.uses[i];
        const bool is_evaluated = i > step->invocation.program && runs(step, "eval trap alias let");
        if (runs(step, "printf") && i == step->invocation.program + 1 && word->text.len > 1)
            guard_word(flow, word, &format);
        if (strchr(word->unquoted.data, '{') &&
            (strstr(word->unquoted.data, ".." HOLE "}") ||
             strstr(word->unquoted.data, "{" HOLE "..")) &&
            holds_value(flow, word->range))
            flow->script->refusal =
                "in a {1..n} range, which cannot take a variable; use $(seq 1 {})";
        if (word->is_parsed || (!is_evaluated && use.role == ROLE_DATA))
            continue;
        if (is_evaluated && holds_value(flow, word->range))
            flow->script->refusal =
                "after eval, trap or let, which would run it; put it in a variable "
                "first, as in v={}; trap 'rm \"$v\"' EXIT";
        else if (use.role == ROLE_SCRIPT && holds_value(flow, word->range))
            flow->script->refusal =
                "in the script of another shell, which would run it; pass it as an "
                "argument, as in sh -c 'echo \"$1\"' sh {}";
        else if (use.language == &foreign_shell_code && holds_value(flow, word->range))
            flow->script->refusal =
                "in a fish or csh script, where it cannot be quoted safely; pass it "
                "as an argument after the script";
        else if (!runs(step, "let"))
            guard_word(flow, word, is_evaluated ? &evaluated : use.language);
    }
}

/* ---- Places that expand a subscript: given x[$(cmd)] as a number or a name, bash runs cmd ---- */

static bool is_comparison(const char *word)
{
    return is_one_of(word, "-eq -ne -lt -le -gt -ge");
}

static bool compares_numbers(const struct step *step)
{
    for (size_t i = 1; runs(step, "[[") && i < step->arguments.count; i++)
        if (is_comparison(operand(step, i)))
            return true;
    return false;
}

static bool has_name(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (isalpha((unsigned char)text[i]) || strchr("_$`" HOLE, text[i]))
            return true;
    return false;
}

static bool token_evaluates(const struct flow *flow, const struct token *token)
{
    const char *text = flow->script->text.data + token->range.start;
    const size_t len = token->range.end - token->range.start;
    if (token->kind != TOKEN_BRACES || len == 0)
        return token->kind == TOKEN_ARITHMETIC && has_name(text, len);
    const char *rest = text + 1, *end = text + len;
    while (rest < end && (isalnum((unsigned char)*rest) || *rest == '_'))
        rest++;
    const bool has_index =
        rest < end && (*rest == '[' || (*rest == ':' && !strchr("-=?+", rest[1])));
    return *text == '!' || memmem(text, len, "@P", 2) ||
           (has_index && has_name(rest, (size_t)(end - rest)));
}

/* Whether it may evaluate any variable at all. */
static bool step_evaluates(const struct step *step)
{
    array_each (const struct word, word, &step->command->words) {
        const char *bracket = strchr(word->text.data, '[');
        if (bracket && (word->kind == WORD_ASSIGNMENT || runs(step, "unset read printf")) &&
            (bracket == word->text.data + name_length(word->text.data) ||
             strstr(word->text.data, "=(")) &&
            has_name(bracket, strcspn(bracket, "]")))
            return true;
    }
    return runs(step, "let") || compares_numbers(step) ||
           (runs(step, "declare typeset local readonly export") && has_option(step, "inaA"));
}

/* Whether this word of it is taken as a number or a name. */
static bool word_is_evaluated(const struct step *step, const struct word *word, const char *before)
{
    const char *text = word->text.data;
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)name_length(text), text);
    if (word->kind == WORD_TARGET)
        return is_one_of(word->redirection, ">& <&");
    if (word->kind == WORD_ASSIGNMENT || text[name_length(text)] == '=')
        if (is_one_of(name, "RANDOM SRANDOM SECONDS OPTIND HISTCMD PS4 BASH_ENV ENV"))
            return true;
    if (word->kind != WORD_ARGUMENT)
        return word->kind == WORD_ASSIGNMENT &&
               (step_evaluates(step) || runs(step, "declare typeset"));
    if (runs(step, "printf")) /* as the format, it could be -vNAME */
        return strcmp(before, "-v") == 0 ||
               (strcmp(before, "printf") == 0 && *text != '%' && strchr("-" HOLE, *text));
    if (runs(step, "test [ [["))
        return is_one_of(before, "-v -R " HOLE) || compares_numbers(step);
    return runs(step, "read unset mapfile readarray getopts wait compgen let declare typeset local "
                      "readonly export");
}

static bool evaluates_value(struct flow *flow, const struct step *step)
{
    bool evaluates = strings_len(&flow->variables) > 0 && step_evaluates(step);
    const char *before = "";
    const struct word *end = buffer_items(&step->command->words, struct word) +
                             buffer_count(&step->command->words, struct word);
    array_each (const struct word, word, &step->command->words) {
        evaluates |= word_is_evaluated(step, word, before) && is_tainted(flow, word->range);
        const bool is_compared =
            is_comparison(before) || (word + 1 < end && is_comparison(word[1].text.data));
        if (runs(step, "[[") && is_compared && word->holes.len > 0 &&
            script_placeholder_at(flow->script, buffer_items(&word->holes, struct range)->start))
            flow->script->refusal = "in a numeric [[ ]] test, which evaluates it; use [ ] instead";
        before = word->text.data;
    }
    return evaluates;
}

static void check_subscripts(struct flow *flow)
{
    /* Arithmetic follows a variable that names another, so any tainted one could be reached. */
    const bool any_is_tainted = strings_len(&flow->variables) + strings_len(&flow->files) > 0;
    bool evaluates = false;
    array_each (const struct token, token, &flow->script->tokens)
        evaluates |=
            token_evaluates(flow, token) && (any_is_tainted || holds_value(flow, token->range) ||
                                             memchr(flow->script->text.data + token->range.start,
                                                    '_', token->range.end - token->range.start));
    /* The first is the job's own command, which no shell reads. */
    array_each (const struct step, step, &flow->steps)
        evaluates |= step != buffer_items(&flow->steps, struct step) && evaluates_value(flow, step);
    const struct guard guard = {.language = &subscript};
    if (evaluates)
        array_push(flow->guards, guard);
}

void hazards_find(struct script *script, struct buffer *guards)
{
    struct flow flow = {.script = script, .guards = guards};
    parse_inner_code(&flow);
    array_each (const struct command, command, &script->commands) {
        const struct step step = step_of(command);
        array_push(&flow.steps, step);
    }
    follow_values(&flow);
    array_each (const struct step, step, &flow.steps) {
        check_code(&flow, step);
        check_input(&flow, step);
    }
    check_subscripts(&flow);

    array_each (struct step, step, &flow.steps)
        step_free(step);
    buffer_free(&flow.steps);
    strings_free(&flow.variables);
    strings_free(&flow.files);
    strings_free(&flow.functions);
}
