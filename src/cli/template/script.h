/* A command line or a shell script, taken apart into simple commands and their words.
 *
 * It is enough of the grammar of sh and bash to know how each placeholder is quoted, and which
 * program gets it. It never rejects a script: that is left to the shell. All positions are offsets
 * into `text`, so that a word holds whatever lies between its start and its end. */
#ifndef WEIR_CLI_TEMPLATE_SCRIPT_H
#define WEIR_CLI_TEMPLATE_SCRIPT_H

#include "cli/template/placeholder.h"

/* In a word's text, this stands for a placeholder or an expansion. */
#define HOLE "\1"

struct range {
    size_t start, end;
};

enum word_kind {
    WORD_ARGUMENT, /* the first of a command is its name */
    WORD_ASSIGNMENT,
    WORD_TARGET, /* of a redirection */
    WORD_INPUT,  /* a here-document or a here-string */
    WORD_PATTERN /* of a case, or an item of an array */
};

struct word {
    enum word_kind kind;
    struct range range;
    struct buffer text;     /* without its quotes */
    struct buffer unquoted; /* the same, with _ for each character that was quoted */
    struct buffer holes;    /* the struct range of each HOLE, in order */
    char redirection[4];    /* the operator before a WORD_TARGET */
    bool is_parsed;         /* it is a script, whose commands are listed too */
};

struct command {
    struct buffer words;
    struct range upstream; /* the part of its pipeline that comes before it */
    bool is_function;      /* it only defines one, named by its last word */
};

enum token_kind {
    TOKEN_OPERATOR,   /* a redirection, a separator, or the start of <( ), $' ', $[ ] and so on */
    TOKEN_VARIABLE,   /* the name after $ or ${ */
    TOKEN_BRACES,     /* the inside of ${ } */
    TOKEN_ARITHMETIC, /* the inside of $(( )), (( )) or $[ ] */
};

struct token {
    enum token_kind kind;
    struct range range;
};

struct script {
    struct buffer text;         /* any number of strings, each with its NUL */
    struct buffer placeholders; /* in order; whoever parses them makes them live */
    struct buffer commands;     /* an inner one comes before the one that holds it */
    struct buffer tokens;
    const char *refusal; /* where a value stands that the shell would evaluate, and the fix */
};

size_t script_add_text(struct script *script, const char *text); /* returns where it starts */
/* Adds the commands of the string that starts there. */
void script_parse(struct script *script, size_t start);
/* Adds one command that no shell reads: the strings from `start` up to `end` are its words. */
void script_add_argv(struct script *script, size_t start, size_t end);
void script_free(struct script *script);

struct placeholder *script_placeholder_at(const struct script *script, size_t at); /* or NULL */

/* A command's WORD_ARGUMENTs. */
struct arguments {
    struct word **words; /* for free() */
    size_t count;
};
struct arguments command_arguments(const struct command *command);

static inline const char *argument(struct arguments arguments, size_t index) /* "" past the end */
{
    return index < arguments.count ? arguments.words[index]->text.data : "";
}

static inline bool range_holds(struct range range, size_t at)
{
    return at >= range.start && at < range.end;
}

#endif
