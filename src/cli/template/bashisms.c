/* GNU parallel runs a script with the user's own shell, usually bash. Given the same script, dash
 * often reports nothing: to it, `false &> log && rm x` is a success. */
#include "cli/common/path.h"
#include "cli/template/habits.h"

#include <ctype.h>

/* Each of these returns NULL, or the construct in a few words. */

static bool is_assigned(const struct script *script, const char *name)
{
    array_each (const struct command, command, &script->commands)
        array_each (const struct word, word, &command->words)
            if (word->kind == WORD_ASSIGNMENT && name_length(word->text.data) == strlen(name) &&
                strncmp(word->text.data, name, strlen(name)) == 0)
                return true;
    return getenv(name) != NULL;
}

static const char *in_braces(const char *text)
{
    const char *rest = text + (*text == '#' && text[1]);
    rest += name_length(rest)               ? name_length(rest)
            : isdigit((unsigned char)*rest) ? strspn(rest, "0123456789")
                                            : *rest != '\0';
    if (*text == '!' && text[1])
        return "${!name}";
    if (*rest == ':' && !(rest[1] && strchr("-=?+", rest[1])))
        return "${name:offset}";
    return *rest == '['                    ? "an array"
           : *rest == '/'                  ? "${name/old/new}"
           : *rest && strchr("^,@", *rest) ? "${name^^}, ${name,,} or ${name@}"
                                           : NULL;
}

static const char *in_token(const struct script *script, const struct token *token,
                            const char *text)
{
    if (token->kind == TOKEN_BRACES)
        return in_braces(text);
    if (token->kind == TOKEN_ARITHMETIC)
        return strstr(text, "**") || strstr(text, "++") || strstr(text, "--") ||
                       strstr(text, "10#") || strstr(text, "RANDOM")
                   ? "arithmetic with **, ++, --, 10# or RANDOM"
                   : NULL;
    if (token->kind == TOKEN_VARIABLE)
        return (is_one_of(text,
                          "RANDOM SRANDOM SECONDS EPOCHSECONDS EPOCHREALTIME UID EUID GROUPS "
                          "HOSTNAME OSTYPE HOSTTYPE MACHTYPE PIPESTATUS FUNCNAME BASHPID BASH "
                          "BASH_SOURCE BASH_REMATCH BASH_VERSION REPLY") &&
                !is_assigned(script, text)) ||
                       strcmp(text, "_") == 0
                   ? text
                   : NULL;
    const size_t digits = strspn(text, "0123456789");
    return digits > 1 || is_one_of(text + digits,
                                   "&> &>> |& <<< <( >( (( $' $\" $[ ;& ;;& =( !( @( +( *( ?(")
               ? text
               : NULL;
}

static bool has_brace_expansion(const char *unquoted)
{
    for (const char *open = unquoted; (open = strchr(open, '{')); open++) {
        const size_t len = strcspn(open + 1, "{}");
        if (open[len + 1] && (memchr(open, ',', len + 1) || memmem(open, len + 1, "..", 2)) &&
            strchr(open, '}'))
            return true;
    }
    return false;
}

static const char *in_word(const struct word *word)
{
    const char *text = word->text.data, *unquoted = word->unquoted.data;
    if (word->kind == WORD_ASSIGNMENT)
        return unquoted[name_length(unquoted)] == '['   ? "an array"
               : unquoted[name_length(unquoted)] == '+' ? "+="
                                                        : NULL;
    if (word->kind == WORD_INPUT)
        return NULL;
    if (strcmp(word->redirection, ">&") == 0 && strcmp(text, HOLE) != 0 &&
        text[strspn(text, "0123456789-")])
        return ">& file";
    if (word->kind == WORD_TARGET &&
        (strncmp(text, "/dev/tcp/", 9) == 0 || strncmp(text, "/dev/udp/", 9) == 0))
        return "/dev/tcp";
    return has_brace_expansion(unquoted)                     ? "{a,b} or {1..9}"
           : strstr(unquoted, "[^") && strchr(unquoted, ']') ? "[^...] in a pattern"
                                                             : NULL;
}

static bool has_escape(const char *text)
{
    for (; (text = strchr(text, '\\')); text++)
        if (text[1] && strchr("abcefnrtv\\01234567", text[1]))
            return true;
    return false;
}

static const char *in_argument(const char *name, const char *text, size_t index)
{
    static const struct {
        const char *names, *letters, *construct;
    } options[] = {{"read", "adeinNstu", "read with options other than -r"},
                   {"export", "fn", "export -f or -n"},
                   {"local", "aAinr", "local with options"},
                   {"readonly", "aAf", "readonly with options"},
                   {"exec", "acl", "exec with options"},
                   {"wait", "fnp", "wait -n"},
                   {"type", "aPpt", "type with options"},
                   {"printf", "v", "printf -v"}};
    for (size_t i = 0; index == 1 && *text == '-' && i < sizeof options / sizeof *options; i++)
        if (strcmp(name, options[i].names) == 0 && strpbrk(text, options[i].letters))
            return options[i].construct;
    if (strcmp(name, "echo") == 0 && index == 1 && *text == '-' && strpbrk(text, "eE") &&
        !text[1 + strspn(text + 1, "neE")])
        return "echo -e (printf is the same in both)";
    if (strcmp(name, "echo") == 0 && has_escape(text))
        return "echo with a backslash (printf is the same in both)";
    if (strcmp(name, "printf") == 0 && index == 1 &&
        (strstr(text, "%q") || strstr(text, "\\x") || strstr(text, "\\u") || strstr(text, "%(")))
        return "printf with %q, %( or \\x";
    if (is_one_of(name, "[ test") && strcmp(text, "==") == 0)
        return "== in a test";
    if (is_one_of(name, "[ test") && index == 1 && strcmp(text, "-v") == 0)
        return "[ -v name ]";
    if (is_one_of(name, "trap kill") &&
        (is_one_of(text, "ERR DEBUG RETURN") || strncmp(text + (*text == '-'), "SIG", 3) == 0))
        return "ERR, or a signal's name with SIG";
    return strcmp(name, "set") == 0 && strcmp(text, "pipefail") == 0 ? "pipefail" : NULL;
}

static const char *in_command(const struct command *command)
{
    const struct arguments arguments = command_arguments(command);
    const char *name = argument(arguments, 0), *found = NULL;
    if (is_one_of(name, "[[ function source select declare typeset let shopt pushd popd mapfile "
                        "readarray coproc disown builtin compgen")) {
        free(arguments.words);
        return name;
    }
    if (command->words.len == sizeof(struct word) &&
        strcmp(buffer_items(&command->words, struct word)->redirection, "<") == 0)
        found = "$(<file)";
    else if (!command->is_function && exported_function(name) && program_error(name) != 0)
        found = "an exported function";
    for (size_t i = 1; !found && i < arguments.count; i++)
        found = in_argument(name, argument(arguments, i), i);
    array_each (const struct word, word, &command->words)
        found = found ? found : in_word(word);
    free(arguments.words);
    return found;
}

static bool refuse(struct problem *problem, const char *sign, const char *construct)
{
    return problem_set(
        problem,
        "the script has %s%.80s, which /bin/sh may not read as bash does; use --bash "
        "in place of --shell",
        sign, construct);
}

bool suits_sh(const struct script *script, struct problem *problem)
{
    array_each (const struct token, token, &script->tokens) {
        char *text = must(
            strndup(script->text.data + token->range.start, token->range.end - token->range.start));
        const char *found = in_token(script, token, text);
        const bool suits =
            !found || refuse(problem, token->kind == TOKEN_VARIABLE ? "$" : "", found);
        free(text);
        if (!suits)
            return false;
    }
    array_each (const struct command, command, &script->commands)
        if (in_command(command))
            return refuse(problem, "", in_command(command));
    return true;
}
