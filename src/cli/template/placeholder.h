/* {}, {2/.}, {name} and their kin: finding one, and the text that it stands for. */
#ifndef WEIR_CLI_TEMPLATE_PLACEHOLDER_H
#define WEIR_CLI_TEMPLATE_PLACEHOLDER_H

#include "cli/template/template.h"

enum placeholder_kind {
    PLACEHOLDER_VALUE,
    PLACEHOLDER_NUMBER,
    PLACEHOLDER_SLOT,
    PLACEHOLDER_UNSUPPORTED /* one of GNU parallel's that we lack */
};
enum modifier { AS_IS, NO_EXTENSION, BASENAME, DIRNAME, BASENAME_NO_EXTENSION };
enum quoting { QUOTING_NONE /* not in a script */, QUOTING_BARE, QUOTING_SINGLE, QUOTING_DOUBLE };

struct placeholder {
    size_t at, len; /* in the command's text */
    enum placeholder_kind kind;
    long position;   /* from 1, or from -1 at the end; 0: every value */
    size_t name_len; /* of the column that it names, after the brace */
    enum modifier modifier;
    bool is_replace_text; /* {} or the text of -I */

    /* From where it stands. */
    bool is_live; /* not in a comment or behind a backslash */
    enum quoting quoting;
    bool may_be_option;  /* it begins a word */
    bool follows_dashes; /* ... that comes after -- */
    bool is_for_echo;    /* of a shell whose echo reads backslashes */
};

/* Appends what `word` has, which begins at `offset`. Each job has `values` values. */
void placeholders_find(const struct template_spec *spec, const char *word, size_t offset,
                       size_t values, struct buffer *found);
bool is_column_name(const char *name, size_t len);

struct span {
    const char *data;
    size_t len;
};

/* It stands for the values from *first up to the one returned. One that is missing is empty. */
size_t placeholder_range(const struct placeholder *placeholder, const struct strings *values,
                         size_t *first);
const char *placeholder_value(const struct strings *values, size_t index);
struct span placeholder_modify(const struct placeholder *placeholder, const char *value);

#endif
