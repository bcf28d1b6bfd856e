#include "cli/template/shell.h"

enum { ARITHMETIC = 'a', EXPANSION = 'e', DOLLAR_QUOTE = 'q', BRACKET = 'b' };

static bool is_one_of(const char *word, const char *list)
{
    const size_t len = strlen(word);
    for (const char *at = list; len > 0 && (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ' ') && (at[len] == ' ' || at[len] == '\0'))
            return true;
    return false;
}

/* ---- Finding sh -c ---- */

bool finder_expects_script(const struct script_finder *finder)
{
    return finder->saw_c && finder->state != FINDER_OPTION_VALUE;
}

/* ./script is the user's own program. */
static bool is_system_tool(const char *word, const char *name, const char *tools)
{
    return is_one_of(name, tools) && (name == word || (*word == '/' && strstr(word, "bin/")));
}

bool finder_take(struct script_finder *finder, const char *word)
{
    const bool is_option = (*word == '-' || *word == '+') && word[1] && !strpbrk(word, " \t\n{");
    const char *slash = strrchr(word, '/'), *name = slash ? slash + 1 : word;
    if (finder->state == FINDER_OPTION_VALUE ||
        (finder->state == FINDER_WRAPPER && strcmp(word, "--") == 0 && !finder->saw_c)) {
        finder->state = FINDER_OPTIONS;
    } else if (finder->state != FINDER_IDLE && is_option) {
        const bool is_long = word[1] == '-';
        finder->saw_c |= is_long ? strcmp(word, "--command") == 0 : strchr(word, 'c') != NULL;
        finder->awaits_value = is_long ? is_one_of(word, "--wait --timeout --conflict-exit-code")
                                       : strchr("wE", word[strlen(word) - 1]) != NULL;
        if (finder->state == FINDER_OPTIONS &&
            (is_long ? is_one_of(word, "--rcfile --init-file") : strpbrk(word, "oO") != NULL))
            finder->state = FINDER_OPTION_VALUE;
    } else if (finder->saw_c) {
        finder->state = FINDER_IDLE;
        finder->saw_c = false;
        return true;
    } else if (is_one_of(name, "sh bash dash ash zsh ksh ksh93 mksh posh yash fish csh tcsh")) {
        finder->foreign = is_one_of(name, "fish csh tcsh");
        if (finder->state != FINDER_WRAPPER) /* su -s /bin/sh USER -c */
            finder->state = FINDER_OPTIONS;
    } else if (is_system_tool(word, name, "su runuser script")) {
        *finder = (struct script_finder){.state = FINDER_WRAPPER};
    } else if (is_system_tool(word, name, "flock")) {
        *finder = (struct script_finder){.state = FINDER_LOCK_FILE};
    } else if (finder->state == FINDER_LOCK_FILE) {
        if (!finder->awaits_value)
            finder->state = FINDER_OPTIONS;
        finder->awaits_value = false;
    } else if (finder->state == FINDER_OPTIONS) {
        finder->state = FINDER_IDLE; /* sh FILE */
    }
    return false;
}

/* ---- Scanning ---- */

static struct shell_level *top(struct shell *shell)
{
    return &shell->levels[shell->depth];
}

static bool holds_commands(const struct shell_level *level)
{
    return level->opener == '\0' || level->opener == '(';
}

static struct shell_level *command_level(struct shell *shell)
{
    struct shell_level *level = top(shell);
    while (!holds_commands(level))
        level--;
    return level;
}

static size_t enter(struct shell *shell, char opener, size_t len)
{
    if (shell->depth + 1 < SHELL_DEPTH)
        shell->levels[++shell->depth] = (struct shell_level){.opener = opener};
    else
        shell->too_deep = true;
    return len;
}

static size_t leave(struct shell *shell, size_t len)
{
    shell->depth -= shell->depth > 0;
    return len;
}

/* Only the end of a long word matters, as in /usr/local/bin/bash. */
static size_t add_to_word(struct shell *shell, const char *text, size_t len)
{
    struct shell_level *level = command_level(shell);
    if (level->word_len == sizeof level->word - 1)
        memmove(level->word, level->word + 1, --level->word_len);
    level->word[level->word_len++] = text[len - 1];
    level->word[level->word_len] = '\0';
    return len;
}

static void check_comparison(struct shell *shell, const struct shell_level *level)
{
    if (level->compares && level->has_value)
        shell->refusal = "in a numeric [[ ]] test, which evaluates it; use [ ] instead";
}

static void end_word(struct shell *shell)
{
    struct shell_level *level = top(shell);
    if (level->word_len == 0)
        return;
    finder_take(&level->finder, level->word);
    level->evaluates |= is_one_of(level->word, "eval trap let") && !level->has_command;
    if (!level->has_command) {
        level->open_cases += strcmp(level->word, "case") == 0;
        level->open_cases -= strcmp(level->word, "esac") == 0 && level->open_cases > 0;
    }
    level->has_command |=
        !is_one_of(level->word, "if then else elif while until do time ! command builtin") &&
        !strchr(level->word, '=');
    level->has_command &= strcmp(level->word, "{") != 0; /* also in: function f { */
    level->in_test =
        strcmp(level->word, "[[") == 0 || (level->in_test && strcmp(level->word, "]]") != 0);
    level->compares |= level->in_test && is_one_of(level->word, "-eq -ne -lt -le -gt -ge -v");
    check_comparison(shell, level);
    level->word_len = 0;
}

static size_t scan_expansion(struct shell *shell, const char *s)
{
    if (*s == '`')
        return top(shell)->opener == '`' ? leave(shell, 1) : enter(shell, '`', 1);
    if (*s == '\\' && s[1] == '\n')
        return 2;
    if (*s == '\\')
        return add_to_word(shell, s, s[1] ? 2 : 1);
    if (*s != '$')
        return 0;
    if (s[1] == '$')
        return add_to_word(shell, s, 2);
    add_to_word(shell, s, 1);
    if (s[1] == '(' && s[2] == '(') {
        enter(shell, ARITHMETIC, 0);
        return enter(shell, ARITHMETIC, 3);
    }
    if (s[1] == '\'' && top(shell)->opener != '"')
        return enter(shell, DOLLAR_QUOTE, 2);
    return s[1] == '('   ? enter(shell, '(', 2)
           : s[1] == '{' ? enter(shell, EXPANSION, 2)
           : s[1] == '[' ? enter(shell, BRACKET, 2)
                         : 1;
}

static size_t scan_command(struct shell *shell, const char *s)
{
    struct shell_level *level = top(shell);
    if (*s == '#' && level->word_len == 0) {
        shell->in_comment = true;
        return 1;
    }
    if (!strchr(" \t\n;&|()<>", *s))
        return add_to_word(shell, s, 1);
    end_word(shell);
    if (*s == '(' && s[1] == '(') {
        enter(shell, ARITHMETIC, 0);
        return enter(shell, ARITHMETIC, 2);
    }
    if (*s == '(') {
        level->has_command = false; /* a command may follow f() or a (pattern) */
        return enter(shell, '(', 1);
    }
    if (*s == ')' && level->open_cases == 0)
        return leave(shell, 1);
    if (strncmp(s, "<<<", 3) == 0 || ((*s == '>' || *s == '<') && s[1] == '&'))
        return s[1] == '&' ? 2 : 3;
    shell->heredoc_pending |= *s == '<' && s[1] == '<';
    shell->after_heredoc |= *s == '\n' && shell->heredoc_pending;
    if (strchr("\n;&|)", *s) && !level->in_test)
        *level = (struct shell_level){.opener = level->opener, .open_cases = level->open_cases};
    return 1;
}

size_t shell_scan(struct shell *shell, const char *s)
{
    const char opener = top(shell)->opener;
    if (shell->in_comment && *s != '\n')
        return 1;
    shell->in_comment = false;
    if (opener == '\'' || opener == DOLLAR_QUOTE)
        return *s == '\'' ? leave(shell, 1)
                          : add_to_word(shell, s, opener != '\'' && *s == '\\' && s[1] ? 2 : 1);

    const size_t len = scan_expansion(shell, s);
    if (len > 0)
        return len;
    if (*s == '"')
        return opener == '"' ? leave(shell, 1) : enter(shell, '"', 1);
    if (opener == '"')
        return add_to_word(shell, s, 1);
    if (*s == '\'')
        return enter(shell, '\'', 1);
    if (holds_commands(top(shell)))
        return scan_command(shell, s);
    if ((opener == ARITHMETIC && *s == '(') || (opener == BRACKET && *s == '['))
        return enter(shell, opener, 1);
    const bool closes = (opener == ARITHMETIC && *s == ')') || (opener == EXPANSION && *s == '}') ||
                        (opener == BRACKET && *s == ']');
    return closes ? leave(shell, 1) : 1;
}

enum quoting shell_quoting(const struct shell *shell)
{
    const char opener = shell->levels[shell->depth].opener;
    return shell->in_comment ? QUOTING_COMMENT
           : opener == '\''  ? QUOTING_SINGLE
           : opener == '"'   ? QUOTING_DOUBLE
                             : QUOTING_BARE;
}

static const char *refusal_at(const struct shell_level *level)
{
    if (level->opener == ARITHMETIC || level->opener == BRACKET)
        return "in arithmetic, which evaluates it; use expr, as in $(expr {} + 1)";
    if (level->opener == '`')
        return "between backticks; use $(...) instead";
    if (level->opener == EXPANSION || level->opener == DOLLAR_QUOTE)
        return "inside ${...} or $'...'; put it in a variable first, as in v={}";
    if (level->evaluates)
        return "after eval, trap or let, which would run it; put it in a variable first, as in "
               "v={}; trap 'rm \"$v\"' EXIT";
    if (finder_expects_script(&level->finder))
        return "in the script of another shell, which would run it; pass it as an argument, as in "
               "sh -c 'echo \"$1\"' sh {}";
    return NULL;
}

void shell_note_value(struct shell *shell)
{
    for (size_t i = 0; i <= shell->depth; i++) {
        shell->levels[i].has_value = true;
        check_comparison(shell, &shell->levels[i]);
        if (refusal_at(&shell->levels[i]))
            shell->refusal = refusal_at(&shell->levels[i]);
    }
    if (shell->after_heredoc)
        shell->refusal = "in or after a here-document; put it in a variable first, as in v={}";
    if (shell->too_deep)
        shell->refusal = "too deep in brackets and quotes; put it in a variable first, as in v={}";
    add_to_word(shell, "_", 1);
}

bool shell_takes_arguments(const struct shell *shell)
{
    const struct shell_level *level = &shell->levels[0];
    return shell->depth == 0 && !shell->in_comment && level->has_command;
}
