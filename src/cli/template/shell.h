/* Just enough of the shell's grammar to know how a placeholder is quoted.
 *
 * Values are never pasted into a script: a placeholder becomes a reference to a variable. So a
 * mistake here can only misquote a value. What can run one is a construct that evaluates text a
 * second time, and those are refused. */
#ifndef WEIR_CLI_SHELL_H
#define WEIR_CLI_SHELL_H

#include "cli/common/cli.h"

enum quoting { QUOTING_NONE, QUOTING_BARE, QUOTING_SINGLE, QUOTING_DOUBLE, QUOTING_COMMENT };

/* Follows the words of one command, to find the one that is a script: sh -c SCRIPT. */
struct script_finder {
    enum {
        FINDER_IDLE,
        FINDER_OPTIONS,
        FINDER_OPTION_VALUE,
        FINDER_WRAPPER,  /* su and the like, which take -c anywhere before -- */
        FINDER_LOCK_FILE /* flock, which takes -c only straight after its file */
    } state;
    bool saw_c;
    bool awaits_value; /* of an option of flock */
    bool foreign;      /* not a POSIX shell */
};
bool finder_expects_script(const struct script_finder *finder);
bool finder_take(struct script_finder *finder, const char *word); /* whether it is the script */

enum { SHELL_DEPTH = 64 };

struct shell_level {
    char opener; /* one of ( ' " ` and the letters in shell.c */
    struct script_finder finder;
    bool has_command, evaluates, compares, has_value, in_test;
    size_t open_cases; /* in these, a ) ends a pattern */
    char word[32];
    size_t word_len;
};

struct shell {
    struct shell_level levels[SHELL_DEPTH];
    size_t depth;
    bool heredoc_pending, after_heredoc, in_comment, too_deep;
    const char *refusal; /* set once a value stands where it would be evaluated */
};

/* Takes the next piece of script, and returns its length: at least 1. */
size_t shell_scan(struct shell *shell, const char *script);
enum quoting shell_quoting(const struct shell *shell);
void shell_note_value(struct shell *shell); /* a placeholder stands here */
/* After a space: whether words here would be arguments, rather than a command. */
bool shell_takes_arguments(const struct shell *shell);

#endif
