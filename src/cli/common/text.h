/* Building text, and lists of strings. Running out of memory ends the command. */
#ifndef WEIR_CLI_COMMON_TEXT_H
#define WEIR_CLI_COMMON_TEXT_H

#include "base/buffer.h"
#include "cli/common/problem.h"

/* Linux refuses a longer argument. */
enum { MAX_LINE = 131071 };

void text_add(struct buffer *text, const char *data, size_t len);
void text_append(struct buffer *text, const char *string);
void text_printf(struct buffer *text, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Puts a backslash before each byte that is in `special`. */
void text_escape(struct buffer *text, const char *data, size_t len, const char *special);
void text_in_single_quotes(struct buffer *text, const char *data, size_t len); /* already open */
void text_quote(struct buffer *text, const char *word);       /* as a shell would need it */
void text_printable(struct buffer *text, const char *string); /* one short line, for a terminal */
void text_duration(struct buffer *text, double seconds);      /* 1h05m, 42s */

/* A buffer as an array: appends one item. */
#define array_push(buffer, item) text_add(buffer, (const char *)&(item), sizeof(item))

bool is_one_of(const char *word, const char *list); /* of words, with a space between each two */
/* Letter case, a leading #, and the difference between spaces, _ and -, do not count. */
bool same_column(const char *a, const char *b);
size_t name_length(const char *text); /* of the variable's name that it begins with */
size_t spelling_distance(const char *a, const char *b); /* in letters added, lost or swapped */

/* Strings that are kept in one buffer. */
struct strings {
    struct buffer text;
    struct buffer starts; /* of size_t */
};
void strings_push(struct strings *strings, const char *data, size_t len);
bool strings_have(const struct strings *strings, const char *string);
void strings_join(const struct strings *strings, struct buffer *text); /* with spaces */
void strings_append_all(struct strings *strings, const struct strings *more);
void strings_truncate(struct strings *strings, size_t count);
char **strings_array(const struct strings *strings); /* NULL-terminated, for free() */
void strings_free(struct strings *strings);

static inline size_t strings_len(const struct strings *strings)
{
    return buffer_count(&strings->starts, size_t);
}

static inline const char *strings_at(const struct strings *strings, size_t index)
{
    return strings->text.data + buffer_items(&strings->starts, size_t)[index];
}

static inline void strings_add(struct strings *strings, const char *string)
{
    strings_push(strings, string, strlen(string));
}

#endif
