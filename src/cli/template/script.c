#include "cli/template/script.h"

#include <ctype.h>

enum { MOST_DEPTH = 64 };

/* A here-document whose text begins after the present line. */
struct here_document {
    struct buffer marker;
    bool expands, strips_tabs;
    size_t operator_at;
};

struct parser {
    struct script *script;
    const char *text;
    size_t at, depth;
    const char *refusal; /* for a value at this point */
    struct buffer here_documents;
};

/* One list of commands: the script, or the inside of brackets or backticks. */
struct list_state {
    struct command command;
    size_t pipeline_start;
    struct buffer outer_pipelines; /* a size_t for each if, loop, case and { that is open */
    size_t open_cases;
    bool in_pattern, in_test;
};

static void parse_list(struct parser *p, char closer);
static bool parse_expansion(struct parser *p, struct word *word, bool in_quotes);

static char peek(const struct parser *p, size_t ahead)
{
    return p->text[p->at + ahead];
}

static bool sees(const struct parser *p, const char *text)
{
    return strncmp(p->text + p->at, text, strlen(text)) == 0;
}

static void add_token(struct parser *p, enum token_kind kind, size_t start, size_t end)
{
    const struct token token = {kind, {start, end}};
    array_push(&p->script->tokens, token);
}

static void take_operator(struct parser *p, size_t len)
{
    add_token(p, TOKEN_OPERATOR, p->at, p->at + len);
    p->at += len;
}

/* ---- Words ---- */

static struct word word_new(enum word_kind kind, size_t start)
{
    struct word word = {.kind = kind, .range = {start, start}};
    text_append(&word.text, "");
    text_append(&word.unquoted, "");
    return word;
}

static void word_free(struct word *word)
{
    buffer_free(&word->text);
    buffer_free(&word->unquoted);
    buffer_free(&word->holes);
}

static void add_character(struct word *word, char c, bool is_quoted)
{
    text_add(&word->text, c == *HOLE ? "?" : &c, 1);
    text_add(&word->unquoted, is_quoted ? "_" : &c, 1);
}

static void add_hole(struct word *word, size_t start, size_t end)
{
    const struct range range = {start, end};
    text_append(&word->text, HOLE);
    text_append(&word->unquoted, HOLE);
    array_push(&word->holes, range);
}

static int by_position(const void *at, const void *placeholder)
{
    const size_t a = *(const size_t *)at, b = ((const struct placeholder *)placeholder)->at;
    return (a > b) - (a < b);
}

struct placeholder *script_placeholder_at(const struct script *script, size_t at)
{
    const size_t count = buffer_count(&script->placeholders, struct placeholder);
    return count ? bsearch(&at, script->placeholders.data, count, sizeof(struct placeholder),
                           by_position)
                 : NULL;
}

static bool take_placeholder(struct parser *p, struct word *word, enum quoting quoting)
{
    struct placeholder *placeholder = script_placeholder_at(p->script, p->at);
    if (!placeholder)
        return false;
    placeholder->is_live = true;
    placeholder->quoting = quoting;
    /* v={} counts, because of what comes next: sort "$v". */
    const size_t name = word->kind == WORD_ASSIGNMENT ? name_length(word->text.data) + 1 : 0;
    placeholder->may_be_option = word->text.len == name && word->kind <= WORD_ASSIGNMENT;
    p->at += placeholder->len;
    if (placeholder->kind != PLACEHOLDER_VALUE) {
        add_character(word, '1', true);
        return true;
    }
    add_hole(word, placeholder->at, p->at);
    if (p->refusal)
        p->script->refusal = p->refusal;
    return true;
}

static void parse_single_quotes(struct parser *p, struct word *word, bool has_escapes)
{
    for (p->at++; peek(p, 0) && peek(p, 0) != '\'';) {
        if (take_placeholder(p, word, QUOTING_SINGLE))
            continue;
        p->at += has_escapes && peek(p, 0) == '\\' && peek(p, 1);
        add_character(word, p->text[p->at++], true);
    }
    p->at += peek(p, 0) != '\0';
}

/* As between double quotes, up to `closer` or the position `end`. */
static void parse_quoted(struct parser *p, struct word *word, char closer, size_t end)
{
    while (peek(p, 0) && peek(p, 0) != closer && p->at < end) {
        if (take_placeholder(p, word, QUOTING_DOUBLE) || parse_expansion(p, word, true))
            continue;
        p->at += peek(p, 0) == '\\' && peek(p, 1) && strchr("$`\"\\\n", peek(p, 1));
        add_character(word, p->text[p->at++], true);
    }
}

/* One unquoted character, or all of what it opens. */
static void parse_part(struct parser *p, struct word *word)
{
    if (take_placeholder(p, word, QUOTING_BARE) || parse_expansion(p, word, false))
        return;
    if (peek(p, 0) == '\'') {
        parse_single_quotes(p, word, false);
    } else if (peek(p, 0) == '"') {
        p->at++;
        parse_quoted(p, word, '"', SIZE_MAX);
        p->at += peek(p, 0) != '\0';
    } else if (peek(p, 0) == '\\' && peek(p, 1)) {
        if (peek(p, 1) != '\n')
            add_character(word, peek(p, 1), true);
        p->at += 2;
    } else {
        add_character(word, p->text[p->at++], false);
    }
}

/* ---- Expansions ---- */

/* Returns the refusal that was in force outside, for leave(). */
static const char *enter(struct parser *p, const char *refusal)
{
    const char *outer = p->refusal;
    p->refusal = refusal ? refusal : outer;
    if (++p->depth > MOST_DEPTH) { /* the rest goes unread, so nothing in it may be a value */
        if (p->script->placeholders.len > 0)
            p->script->refusal = "too deep in brackets and quotes; put the script in a file";
        p->at += strlen(p->text + p->at);
    }
    return outer;
}

static void leave(struct parser *p, const char *outer)
{
    p->refusal = outer;
    p->depth--;
}

static const char in_braces[] = "inside ${...} or $'...'; put it in a variable first, as in v={}";

/* From just inside `count` opening brackets to just past those that close them. */
static void parse_brackets(struct parser *p, enum token_kind kind, const char *pair, size_t count,
                           bool in_quotes)
{
    const char *outer =
        enter(p, kind == TOKEN_BRACES
                     ? in_braces
                     : "in arithmetic, which evaluates it; use expr, as in $(expr {} + 1)");
    const size_t start = p->at;
    struct word inside = word_new(WORD_PATTERN, start);
    for (size_t open = count; peek(p, 0) && open > 0;) {
        const bool is_plain = !script_placeholder_at(p->script, p->at);
        open += is_plain && peek(p, 0) == pair[0] && kind != TOKEN_BRACES;
        open -= is_plain && peek(p, 0) == pair[1];
        if (is_plain && in_quotes && peek(p, 0) == '\'')
            p->at++;
        else
            parse_part(p, &inside);
    }
    add_token(p, kind, start, p->at - start > count ? p->at - count : start);
    word_free(&inside);
    leave(p, outer);
}

static void parse_inner_list(struct parser *p, char closer, const char *refusal)
{
    const char *outer = enter(p, refusal);
    parse_list(p, closer);
    leave(p, outer);
}

static size_t parameter_length(const char *text)
{
    const size_t name = name_length(text);
    return name ? name : *text && strchr("0123456789@*#?$!-", *text);
}

static bool parse_expansion(struct parser *p, struct word *word, bool in_quotes)
{
    const size_t start = p->at;
    if (sees(p, "`")) {
        p->at++;
        parse_inner_list(p, '`', "between backticks; use $(...) instead");
    } else if (sees(p, "$((")) {
        p->at += 3;
        parse_brackets(p, TOKEN_ARITHMETIC, "()", 2, false);
    } else if (sees(p, "$[")) {
        take_operator(p, 2);
        parse_brackets(p, TOKEN_ARITHMETIC, "[]", 1, false);
    } else if (sees(p, "$(") || (!in_quotes && (sees(p, "<(") || sees(p, ">(")))) {
        const char *outer = p->refusal; /* in $(( $(wc -l < {}) / 4 )), it is only a file's name */
        p->refusal = NULL;
        take_operator(p, 2);
        parse_inner_list(p, ')', NULL);
        p->refusal = outer;
    } else if (sees(p, "${")) {
        p->at += 2;
        const size_t name = p->at + (strchr("#!", peek(p, 0)) && peek(p, 0) && peek(p, 1) != '}');
        add_token(p, TOKEN_VARIABLE, name, name + parameter_length(p->text + name));
        parse_brackets(p, TOKEN_BRACES, "{}", 1, in_quotes);
    } else if (!in_quotes && (sees(p, "$'") || sees(p, "$\""))) {
        add_token(p, TOKEN_OPERATOR, start, start + 2);
        if (p->text[++p->at] == '\'') {
            const char *outer = enter(p, in_braces);
            if (peek(p, 0))
                parse_single_quotes(p, word, true);
            leave(p, outer);
        }
        return true;
    } else if (sees(p, "$") && script_placeholder_at(p->script, start + 1)) {
        p->script->refusal =
            "right after a $, as it would in \"$@\" with -I@; choose other text for -I";
        return false;
    } else if (sees(p, "$") && parameter_length(p->text + start + 1)) {
        p->at += 1 + parameter_length(p->text + start + 1);
        add_token(p, TOKEN_VARIABLE, start + 1, p->at);
    } else {
        return false;
    }
    add_hole(word, start, p->at);
    return true;
}

/* ---- Commands ---- */

static bool ends_word(const struct parser *p, char closer)
{
    return !peek(p, 0) ||
           (!script_placeholder_at(p->script, p->at) && !sees(p, "<(") && !sees(p, ">(") &&
            (peek(p, 0) == closer || strchr(" \t\n;&|()<>", peek(p, 0))));
}

static struct word parse_word(struct parser *p, enum word_kind kind, char closer)
{
    struct word word = word_new(kind, p->at);
    while (!ends_word(p, closer))
        parse_part(p, &word);
    /* An array, or a pattern such as !(a|b). */
    if (peek(p, 0) == '(' && word.text.len > 0 &&
        strchr("=!@+*?", word.unquoted.data[word.text.len - 1])) {
        p->at++;
        add_token(p, TOKEN_OPERATOR, p->at - 2, p->at);
        for (add_character(&word, '(', false); peek(p, 0) && peek(p, 0) != ')';)
            parse_part(p, &word);
        while (peek(p, 0) == ')' ? word.unquoted.data[word.text.len - 1] != ')'
                                 : !ends_word(p, closer))
            parse_part(p, &word);
    }
    word.range.end = p->at;
    return word;
}

static size_t count_arguments(const struct command *command)
{
    size_t count = 0;
    array_each (const struct word, word, &command->words)
        count += word->kind == WORD_ARGUMENT;
    return count;
}

static bool is_named(const struct command *command, const char *names)
{
    const struct word *first = buffer_items(&command->words, struct word);
    return command->words.len > 0 && first->kind == WORD_ARGUMENT &&
           is_one_of(first->unquoted.data, names);
}

static void end_command(struct parser *p, struct list_state *list)
{
    if (list->command.words.len > 0) {
        const size_t start = buffer_items(&list->command.words, struct word)->range.start;
        list->command.upstream = (struct range){list->pipeline_start, start};
        array_push(&p->script->commands, list->command);
    }
    list->command = (struct command){0};
}

/* A compound command is one stage of its pipeline, as in: for x in a b; do echo $x; done | sh. */
static void open_compound(struct list_state *list)
{
    array_push(&list->outer_pipelines, list->pipeline_start);
}

static void close_compound(struct list_state *list)
{
    struct buffer *outer = &list->outer_pipelines;
    if (outer->len > 0)
        memcpy(&list->pipeline_start, outer->data + (outer->len -= sizeof(size_t)), sizeof(size_t));
}

/* At the start of a command. True if the word is only grammar, and so not the command's name. */
static bool take_keyword(struct list_state *list, const char *word)
{
    if (is_one_of(word, "if while until for select case {"))
        open_compound(list);
    if (is_one_of(word, "fi done esac }"))
        close_compound(list);
    list->open_cases += strcmp(word, "case") == 0;
    list->open_cases -= strcmp(word, "esac") == 0 && list->open_cases > 0;
    list->in_pattern &= strcmp(word, "esac") != 0;
    return is_one_of(word, "if then else elif fi while until do done esac { } !");
}

static bool is_assignment(const char *text)
{
    const size_t name = name_length(text);
    const char *bracket = text[name] == '[' ? strpbrk(text, "] \n") : NULL;
    const char *rest = bracket && *bracket == ']' ? bracket + 1 : text + name;
    return name > 0 && rest[*rest == '+'] == '=';
}

static void take_word(struct parser *p, struct list_state *list, char closer)
{
    struct command *command = &list->command;
    const size_t arguments = count_arguments(command);
    const bool assigns =
        is_assignment(p->text + p->at) &&
        (arguments == 0 || is_named(command, "export local readonly declare typeset"));
    struct word word = parse_word(p,
                                  list->in_pattern ? WORD_PATTERN
                                  : assigns        ? WORD_ASSIGNMENT
                                                   : WORD_ARGUMENT,
                                  closer);
    const char *bare = word.unquoted.data;
    if (strcmp(bare, "{") == 0 && is_named(command, "function time coproc")) {
        command->is_function = is_named(command, "function");
        end_command(p, list);
    }
    if (strcmp(bare, "do") == 0 && arguments <= 2 && is_named(command, "for"))
        end_command(p, list);
    if (command->words.len == 0 && (!list->in_pattern || strcmp(bare, "esac") == 0) &&
        take_keyword(list, bare)) {
        word_free(&word);
        return;
    }
    list->in_test =
        (arguments == 0 && strcmp(bare, "[[") == 0) || (list->in_test && strcmp(bare, "]]") != 0);
    const bool opens_patterns =
        arguments == 2 && strcmp(bare, "in") == 0 && is_named(command, "case");
    array_push(&command->words, word);
    if (opens_patterns) {
        end_command(p, list);
        list->in_pattern = true;
    }
}

/* Returns the length of the redirection operator here, with any descriptor before it, or 0. */
static size_t redirection_length(const struct parser *p)
{
    static const char *const operators[] = {"&>>", "<<<", "<<-", "&>", "<<", "<&",
                                            "<>",  ">>",  ">&",  ">|", "<",  ">"};
    const char *at = p->text + p->at;
    const size_t digits = strspn(at, "0123456789");
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
        const size_t len = strlen(operators[i]);
        if (strncmp(at + digits, operators[i], len) == 0 && (!digits || *operators[i] != '&'))
            return len == 1 && at[digits + 1] == '(' ? 0 : digits + len;
    }
    return 0;
}

static void take_redirection(struct parser *p, struct list_state *list, size_t len, char closer)
{
    char name[4];
    const size_t start = p->at, digits = strspn(p->text + start, "0123456789");
    snprintf(name, sizeof name, "%.*s", (int)(len - digits), p->text + start + digits);
    take_operator(p, len);
    p->at += strspn(p->text + p->at, " \t");
    struct word word = parse_word(p, strcmp(name, "<<<") == 0 ? WORD_INPUT : WORD_TARGET, closer);
    memcpy(word.redirection, name, sizeof name);
    if (is_one_of(name, "<< <<-")) {
        struct here_document document = {.expands =
                                             word.range.end - word.range.start == word.text.len,
                                         .strips_tabs = name[2] == '-',
                                         .operator_at = word.range.start};
        text_append(&document.marker, word.text.data);
        array_push(&p->here_documents, document);
    }
    array_push(&list->command.words, word);
}

/* Returns where the line with the marker starts, or the text ends. */
static size_t find_marker(const struct parser *p, const struct here_document *document)
{
    const char *line = p->text + p->at;
    while (*line) {
        const char *text = line + (document->strips_tabs ? strspn(line, "\t") : 0);
        const size_t len = strcspn(text, "\n");
        if (len == document->marker.len && memcmp(text, document->marker.data, len) == 0)
            break;
        line = text + len + (text[len] != '\0');
    }
    return (size_t)(line - p->text);
}

/* The text takes the place of the marker, in the command that has that. */
static void take_here_document(struct parser *p, const struct here_document *document)
{
    const size_t end = find_marker(p, document);
    const char *outer = enter(p, "in a here-document; put it in a variable first, as in v={}");
    struct word text = word_new(WORD_INPUT, p->at);
    if (document->expands)
        parse_quoted(p, &text, '\0', end);
    while (p->at < end)
        p->at += !take_placeholder(p, &text, QUOTING_SINGLE);
    leave(p, outer);
    text.range.end = p->at;
    p->at += strcspn(p->text + p->at, "\n");
    p->at += peek(p, 0) != '\0';

    array_each (struct command, command, &p->script->commands) {
        array_each (struct word, word, &command->words) {
            if (word->kind == WORD_TARGET && word->range.start == document->operator_at) {
                word_free(word);
                *word = text;
                return;
            }
        }
    }
    word_free(&text);
}

static void take_here_documents(struct parser *p)
{
    struct buffer documents = p->here_documents;
    p->here_documents = (struct buffer){0};
    array_each (struct here_document, document, &documents) {
        take_here_document(p, document);
        buffer_free(&document->marker);
    }
    buffer_free(&documents);
}

static void take_separator(struct parser *p, struct list_state *list)
{
    const size_t start = p->at;
    const bool ends_line = sees(p, "\n"), ends_item = sees(p, ";;") || sees(p, ";&");
    const bool pipes = sees(p, "|") && !sees(p, "||");
    const bool is_long = ends_item || sees(p, "&&") || sees(p, "||") || sees(p, "|&");
    const bool continues =
        ends_line && list->command.words.len == 0 && start > 0 && p->text[start - 1] == '|';
    take_operator(p, sees(p, ";;&") ? 3 : is_long ? 2 : 1);
    end_command(p, list);
    list->in_pattern |= ends_item && list->open_cases > 0;
    if (ends_line)
        take_here_documents(p);
    if (!pipes && !continues)
        list->pipeline_start = p->at;
}

static void take_open_bracket(struct parser *p, struct list_state *list)
{
    const size_t close = p->at + 1 + strspn(p->text + p->at + 1, " \t");
    if (list->in_pattern) {
        p->at++;
    } else if (sees(p, "((")) {
        take_operator(p, 2);
        parse_brackets(p, TOKEN_ARITHMETIC, "()", 2, false);
    } else if (p->text[close] == ')') {
        list->command.is_function = true;
        end_command(p, list);
        p->at = close + 1;
    } else {
        end_command(p, list);
        p->at++;
        parse_inner_list(p, ')', NULL);
    }
}

static void parse_list(struct parser *p, char closer)
{
    struct list_state list = {.pipeline_start = p->at};
    for (char c; (c = peek(p, 0));) {
        const bool is_word = !ends_word(p, closer);
        size_t len;
        if (c == ' ' || c == '\t' || sees(p, "\\\n") || (list.in_test && !is_word && c != closer) ||
            (list.in_test && c == ')')) {
            p->at += c == '\\' ? 2 : 1;
        } else if (c == ')' && (list.in_pattern || c != closer)) {
            end_command(p, &list);
            list.in_pattern = false;
            p->at++;
        } else if (c == closer) {
            p->at++;
            break;
        } else if (c == '#' && !script_placeholder_at(p->script, p->at)) {
            p->at += strcspn(p->text + p->at, closer == '`' ? "\n`" : "\n");
        } else if (!list.in_test && !script_placeholder_at(p->script, p->at) &&
                   (len = redirection_length(p))) {
            take_redirection(p, &list, len, closer);
        } else if (is_word) {
            take_word(p, &list, closer);
        } else if (c == '(') {
            take_open_bracket(p, &list);
        } else {
            take_separator(p, &list);
        }
    }
    end_command(p, &list);
    buffer_free(&list.outer_pipelines);
}

/* ---- The whole ---- */

size_t script_add_text(struct script *script, const char *text)
{
    const size_t start = script->text.len;
    text_add(&script->text, text, strlen(text) + 1);
    return start;
}

void script_parse(struct script *script, size_t start)
{
    struct parser p = {.script = script, .text = script->text.data, .at = start};
    parse_list(&p, '\0');
    take_here_documents(&p);
}

void script_add_argv(struct script *script, size_t start, size_t end)
{
    struct parser p = {.script = script, .text = script->text.data};
    struct command command = {0};
    for (p.at = start; p.at < end; p.at++) {
        struct word word = word_new(WORD_ARGUMENT, p.at);
        while (peek(&p, 0))
            if (!take_placeholder(&p, &word, QUOTING_NONE))
                add_character(&word, p.text[p.at++], true);
        word.range.end = p.at;
        array_push(&command.words, word);
    }
    array_push(&script->commands, command);
}

struct arguments command_arguments(const struct command *command)
{
    struct arguments arguments = {must(calloc(count_arguments(command) + 1, sizeof(struct word *))),
                                  0};
    array_each (struct word, word, &command->words)
        if (word->kind == WORD_ARGUMENT)
            arguments.words[arguments.count++] = word;
    return arguments;
}

void script_free(struct script *script)
{
    array_each (struct command, command, &script->commands) {
        array_each (struct word, word, &command->words)
            word_free(word);
        buffer_free(&command->words);
    }
    buffer_free(&script->text);
    buffer_free(&script->placeholders);
    buffer_free(&script->commands);
    buffer_free(&script->tokens);
}
