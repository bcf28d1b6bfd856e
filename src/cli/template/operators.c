/* GNU parallel joins the command's words and gives them to a shell, so people write '&&' and '>' as
 * words of their own. With no shell, `rm {} '&&' touch keep` would remove keep. */
#include "cli/common/path.h"
#include "cli/template/habits.h"

#include <unistd.h>

/* Alone, or quoted together with its operand: '> {}.out', '| wc', '{}>{}.out', 'x;'. */
static bool is_operator(const char *word)
{
    const char *sign = word + (*word == *HOLE ? 1 : strspn(word, "0123456789"));
    const size_t len = strlen(word);
    char first[8];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(word, " "), word);
    if (is_one_of(first, "&& || | |& ; & &> &>> < << <<<") || strcmp(sign, "<" HOLE) == 0 ||
        (*sign == '<' && access(sign + 1, F_OK) == 0))
        return true;
    if (*sign == '>') /* but not >=1.0, nor a size such as {}> */
        return sign[1] != '=' && !strchr(sign, '<') && (sign[1] || *word != *HOLE);
    return len > 1 && strchr(word, ';') == word + len - 1 && !strpbrk(word, " &=");
}

/* As in $(basename {}) or $OUT/{}, which would become the name of a file. */
static bool is_expansion(const char *word, bool only_prints)
{
    const char *hole = strchr(word, *HOLE), *open = strstr(word, "$("), *tick = strchr(word, '`');
    if (hole &&
        ((open && open < hole && strchr(hole, ')')) || (tick && tick < hole && strchr(hole, '`'))))
        return true;
    if (only_prints)
        return false;
    for (const char *at = word; (at = strchr(at, '$')); at++) {
        const char *start = at + 1 + (at[1] == '{' || at[1] == '(');
        char name[128];
        snprintf(name, sizeof name, "%.*s", (int)name_length(start), start);
        if (at[1] == '(' ? program_error(name) == 0 : getenv(name) != NULL)
            return true;
    }
    return strncmp(word, "~/", 2) == 0;
}

/* Whether the program is known to want such a word as text, or it follows an option as a separator
 * does. After a value, even grep has had its pattern: `grep x {} '>' out`. */
static bool is_text(struct arguments arguments, const struct invocation *invocation, size_t index,
                    bool follows_value)
{
    const char *word = argument(arguments, index), *name = invocation->name;
    if (is_one_of(name, "expr test [") || (strcmp(name, "find") == 0 && strcmp(word, ";") == 0))
        return true;
    if (is_one_of(name, "grep egrep fgrep zgrep rg ag tr printf envsubst") && !follows_value)
        return true;
    const char *before = argument(arguments, index - 1);
    if (*before != '-')
        return false;
    return is_one_of(name, "cut paste join sort column awk gawk mawk nl split")
               ? is_one_of(before, "-d -t -s -o -F --delimiter --delimiters --field-separator")
               : is_one_of(word, "| ;") && program_error(argument(arguments, index + 1)) != 0;
}

bool suits_no_shell(struct arguments arguments, const struct invocation *invocation,
                    struct problem *problem)
{
    bool follows_value = false;
    const size_t end = invocation->script ? invocation->script : arguments.count;
    for (size_t i = 1; i < arguments.count; i++) {
        const char *word = argument(arguments, i);
        const bool is_suspect =
            is_operator(word) ||
            (i < end && is_expansion(word, strcmp(invocation->name, "echo") == 0));
        if (is_suspect && invocation->uses[i].role == ROLE_DATA &&
            !is_text(arguments, invocation, i, follows_value)) {
            struct buffer shown = {0};
            for (; *word; word++)
                text_append(&shown, *word == *HOLE ? "{}" : (const char[]){*word, '\0'});
            problem_set(problem,
                        "'%.200s' is shell syntax, but no shell reads this command; add --shell or "
                        "--bash, or -q if %s is to get it as an argument",
                        shown.data, invocation->name);
            buffer_free(&shown);
            return false;
        }
        follows_value |= strchr(word, *HOLE) != NULL;
    }
    return true;
}
