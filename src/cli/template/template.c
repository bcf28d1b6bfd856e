/* Finding the placeholders in a command. */
#include "cli/template/template.h"

#include "cli/input/table.h"

#include <ctype.h>
#include <strings.h>

struct parser {
    struct command_template *template;
    const struct template_spec *spec;
    struct problem *problem;
    struct shell shell;
};

static void add_piece(struct parser *p, struct piece piece)
{
    struct buffer *pieces = &p->template->pieces;
    struct piece *last = pieces->len ? (struct piece *)(pieces->data + pieces->len) - 1 : NULL;
    if (piece.kind == PIECE_TEXT && last && last->kind == PIECE_TEXT &&
        last->text + last->len == piece.text)
        last->len += piece.len;
    else
        text_add(pieces, (const char *)&piece, sizeof piece);
}

static void add_text(struct parser *p, const char *text, size_t len)
{
    add_piece(p, (struct piece){.kind = PIECE_TEXT, .text = text, .len = len});
}

static void end_word(struct parser *p)
{
    add_piece(p, (struct piece){.kind = PIECE_END_OF_WORD});
}

/* ---- One placeholder ---- */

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
static bool is_column_name(const char *name, size_t len)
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

/* Returns its length, or 0 if no placeholder begins at `at`. */
static size_t match(const struct parser *p, const char *word, const char *at, struct piece *piece)
{
    const char *replace = p->spec->replace;
    *piece = (struct piece){.kind = PIECE_VALUES};
    if (replace && strncmp(at, replace, strlen(replace)) == 0)
        return strlen(replace);
    if (*at != '{' || (at > word && at[-1] == '$'))
        return 0;
    const char *inside = at + 1;
    const size_t whole = strcspn(inside, "{}");
    size_t len = whole;
    if (inside[len] != '}' || (len == 0 && replace))
        return 0;
    if (len == 1 && (*inside == '#' || *inside == '%')) {
        piece->kind = *inside == '#' ? PIECE_NUMBER : PIECE_SLOT;
        return 3;
    }

    piece->modifier = take_modifier(inside, &len);
    const size_t sign = *inside == '-', digits = strspn(inside + sign, "0123456789");
    if (len > 0 && sign + digits == len && digits > 0) {
        piece->position = digits < 7 ? strtol(inside, NULL, 10) : 0;
        /* Kept for template_bind: [0-9]{3} is no placeholder unless there are three values. */
        piece->text = at;
        piece->len = whole + 2;
        piece->may_be_regex =
            at > word && (strchr("]).", at[-1]) || (at > word + 1 && at[-2] == '\\'));
        return piece->position ? whole + 2 : 0;
    }
    if (len > 0 && !(p->spec->has_table && is_column_name(inside, len)))
        return 0;
    piece->text = inside;
    piece->len = len;
    return whole + 2;
}

static void add_placeholder(struct parser *p, struct piece piece)
{
    if (piece.kind == PIECE_VALUES && piece.position == 0 && piece.len > 0)
        strings_push(&p->template->columns, piece.text, piece.len);
    add_piece(p, piece);
}

/* ---- Words and scripts ---- */

static void parse_word(struct parser *p, const char *word)
{
    size_t len;
    for (const char *at = word; *at; at += len) {
        struct piece piece;
        if ((len = match(p, word, at, &piece)))
            add_placeholder(p, piece);
        else
            add_text(p, at, len = 1);
    }
}

static bool refuse_as_command(const struct parser *p)
{
    return problem_set(p->problem,
                       "a value would be the script; to run each line as a command, use "
                       "--shell with no command");
}

static bool parse_script(struct parser *p, const char *script, bool foreign)
{
    struct shell *shell = &p->shell;
    memset(shell, 0, sizeof *shell);
    size_t len;
    for (const char *at = script; *at; at += len) {
        struct piece piece;
        if (shell_quoting(shell) == QUOTING_COMMENT || !(len = match(p, script, at, &piece))) {
            add_text(p, at, len = shell_scan(shell, at));
            continue;
        }
        if (piece.kind == PIECE_VALUES && len == strlen(script))
            return refuse_as_command(p);
        if (piece.kind == PIECE_VALUES && foreign)
            return problem_set(p->problem, "values cannot be put safely into a fish or csh script; "
                                           "pass them as arguments after it");
        if (piece.kind == PIECE_VALUES)
            shell_note_value(shell);
        piece.quoting = shell_quoting(shell);
        add_placeholder(p, piece);
    }
    shell_scan(shell, " ");
    return !shell->refusal || problem_set(p->problem, "a placeholder stands %s", shell->refusal);
}

static bool has_placeholder(const struct command_template *template)
{
    for (size_t i = 0; i < buffer_count(&template->pieces, struct piece); i++) {
        const struct piece *piece = &buffer_items(&template->pieces, struct piece)[i];
        if (piece->kind != PIECE_TEXT && piece->kind != PIECE_END_OF_WORD)
            return true;
    }
    return false;
}

static bool parse_shell(struct parser *p)
{
    struct command_template *template = p->template;
    template->lines_are_commands = p->spec->word_count == 0;
    for (size_t i = 0; i < p->spec->word_count; i++)
        text_printf(&template->script, "%s%s", i ? " " : "", p->spec->words[i]);
    while (template->script.len > 0 &&
           isspace((unsigned char)template->script.data[template->script.len - 1]))
        template->script.data[--template->script.len] = '\0';
    add_text(p, "/bin/sh", 7);
    end_word(p);
    add_text(p, "-c", 2);
    end_word(p);
    if (template->lines_are_commands)
        return true;
    if (!parse_script(p, template->script.data, false))
        return false;
    end_word(p);
    shell_note_value(&p->shell);
    template->cannot_append = p->shell.refusal || !shell_takes_arguments(&p->shell);
    return true;
}

bool template_parse(struct command_template *template, const struct template_spec *spec,
                    struct problem *problem)
{
    *template = (struct command_template){.spec = *spec};
    struct parser p = {.template = template, .spec = spec, .problem = problem};
    if (spec->shell)
        return parse_shell(&p);
    struct script_finder finder = {0};
    for (size_t i = 0; i < spec->word_count; i++) {
        if (!finder_take(&finder, spec->words[i]))
            parse_word(&p, spec->words[i]);
        else if (!parse_script(&p, spec->words[i], finder.foreign))
            return false;
        end_word(&p);
    }
    return !finder_expects_script(&finder) || refuse_as_command(&p);
}

/* ---- Binding ---- */

static bool append_values(struct command_template *template, struct problem *problem)
{
    struct parser p = {.template = template};
    if (template->cannot_append)
        return problem_set(problem,
                           "the script has no placeholder, and values cannot safely follow "
                           "it; put {} where they belong");
    if (template->spec.shell) {
        template->pieces.len -= sizeof(struct piece); /* the script's word goes on */
        add_text(&p, " ", 1);
    }
    add_piece(&p, (struct piece){.kind = PIECE_VALUES,
                                 .quoting = template->spec.shell ? QUOTING_BARE : QUOTING_NONE});
    end_word(&p);
    return true;
}

/* {Price (USD)} and {next} look like code, so they were left as text. */
static bool check_unmatched(const struct command_template *template, const struct strings *names,
                            struct problem *problem)
{
    for (size_t column = 0; column < strings_len(names); column++) {
        const char *name = strings_at(names, column);
        const size_t len = strlen(name);
        if (is_column_name(name, len))
            continue;
        for (size_t i = 0; i < template->spec.word_count; i++) {
            const char *word = template->spec.words[i];
            for (const char *at = word; (at = strchr(at, '{')); at++)
                if (strncasecmp(at + 1, name, len) == 0 && at[len + 1] == '}' &&
                    (at == word || at[-1] != '$'))
                    return problem_set(problem,
                                       "%.*s cannot be told from code; write {%zu} for that "
                                       "column, or put a space after the { if it is code",
                                       (int)len + 2, at, column + 1);
        }
    }
    return true;
}

bool template_bind(struct command_template *template, const struct strings *names,
                   size_t rows_per_job, struct problem *problem)
{
    const size_t values = strings_len(names) * rows_per_job;
    size_t column = 0;
    if (!check_unmatched(template, names, problem))
        return false;
    for (size_t i = 0; i < buffer_count(&template->pieces, struct piece); i++) {
        struct piece *piece = &buffer_items(&template->pieces, struct piece)[i];
        if (piece->kind != PIECE_VALUES)
            continue;
        if (piece->position == 0 && piece->len > 0) {
            const char *name = strings_at(&template->columns, column++);
            for (size_t at = strings_len(names); at > 0; at--)
                if (same_column(strings_at(names, at - 1), name))
                    piece->position = (long)at;
        } else if (piece->may_be_regex && (size_t)labs(piece->position) > values) {
            piece->kind = PIECE_TEXT;
        } else if ((size_t)labs(piece->position) > values) {
            return problem_set(problem, "%.*s is in the command, but each job has %zu value%s",
                               (int)piece->len, piece->text, values, values == 1 ? "" : "s");
        }
    }
    return template->lines_are_commands || !template->spec.appends || has_placeholder(template) ||
           append_values(template, problem);
}

void template_free(struct command_template *template)
{
    buffer_free(&template->pieces);
    buffer_free(&template->script);
    strings_free(&template->columns);
}
