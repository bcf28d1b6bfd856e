#include "cli/common/text.h"

#include <ctype.h>
#include <stdarg.h>

void text_add(struct buffer *text, const char *data, size_t len)
{
    buffer_add(text, data, len);
    if (text->failed)
        die_of_memory();
}

void text_append(struct buffer *text, const char *string)
{
    text_add(text, string, strlen(string));
}

void text_printf(struct buffer *text, const char *format, ...)
{
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    const size_t len = (size_t)vsnprintf(NULL, 0, format, args);
    vsnprintf(must(buffer_extend(text, len)), len + 1, format, again);
    va_end(again);
    va_end(args);
}

void text_escape(struct buffer *text, const char *data, size_t len, const char *special)
{
    text_append(text, "");
    for (size_t i = 0; i < len; i++) {
        text_add(text, "\\", strchr(special, data[i]) != NULL);
        text_add(text, data + i, 1);
    }
}

void text_in_single_quotes(struct buffer *text, const char *data, size_t len)
{
    for (const char *quote; (quote = memchr(data, '\'', len)); data = quote + 1) {
        text_add(text, data, (size_t)(quote - data));
        text_append(text, "'\\''");
        len -= (size_t)(quote + 1 - data);
    }
    text_add(text, data, len);
}

void text_quote(struct buffer *text, const char *word)
{
    const char *end = word;
    while (isalnum((unsigned char)*end) || (*end && strchr("_-+./:,@%=", *end)))
        end++;
    if (*word && !*end) {
        text_add(text, word, (size_t)(end - word));
        return;
    }
    text_append(text, "'");
    text_in_single_quotes(text, word, strlen(word));
    text_append(text, "'");
}

void text_printable(struct buffer *text, const char *string)
{
    enum { LONGEST = 300 };
    size_t i = 0;
    for (; string[i] && (i < LONGEST || (string[i] & 0xc0) == 0x80); i++)
        text_add(text, (unsigned char)string[i] < ' ' || string[i] == 0x7f ? "?" : &string[i], 1);
    text_append(text, string[i] ? "..." : "");
}

void text_duration(struct buffer *text, double seconds)
{
    const long long whole = seconds < 0      ? 0
                            : seconds < 1e12 ? (long long)(seconds + 0.5)
                                             : (long long)1e12;
    if (whole < 60)
        text_printf(text, "%llds", whole);
    else if (whole < 3600)
        text_printf(text, "%lldm%02llds", whole / 60, whole % 60);
    else
        text_printf(text, "%lldh%02lldm", whole / 3600, whole / 60 % 60);
}

void strings_push(struct strings *strings, const char *data, size_t len)
{
    memcpy(must(buffer_extend(&strings->starts, sizeof(size_t))), &strings->text.len,
           sizeof(size_t));
    char *copy = must(buffer_extend(&strings->text, len + 1));
    if (len > 0)
        memcpy(copy, data, len);
    copy[len] = '\0';
}

bool strings_have(const struct strings *strings, const char *string)
{
    for (size_t i = 0; i < strings_len(strings); i++)
        if (strcmp(strings_at(strings, i), string) == 0)
            return true;
    return false;
}

void strings_join(const struct strings *strings, struct buffer *text)
{
    text_append(text, "");
    for (size_t i = 0; i < strings_len(strings); i++) {
        text_add(text, " ", i > 0);
        text_append(text, strings_at(strings, i));
    }
}

void strings_append_all(struct strings *strings, const struct strings *more)
{
    array_each (const size_t, start, &more->starts) {
        const size_t moved = strings->text.len + *start;
        memcpy(must(buffer_extend(&strings->starts, sizeof moved)), &moved, sizeof moved);
    }
    text_add(&strings->text, more->text.data, more->text.len);
}

void strings_truncate(struct strings *strings, size_t count)
{
    if (count >= strings_len(strings))
        return;
    strings->text.len = buffer_items(&strings->starts, size_t)[count];
    strings->starts.len = count * sizeof(size_t);
}

char **strings_array(const struct strings *strings)
{
    char **array = must(calloc(strings_len(strings) + 1, sizeof *array));
    for (size_t i = 0; i < strings_len(strings); i++)
        array[i] = (char *)strings_at(strings, i);
    return array;
}

void strings_free(struct strings *strings)
{
    buffer_free(&strings->text);
    buffer_free(&strings->starts);
}

bool is_one_of(const char *word, const char *list)
{
    const size_t len = strlen(word);
    for (const char *at = list; len > 0 && !strchr(word, ' ') && (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ' ') && (at[len] == ' ' || at[len] == '\0'))
            return true;
    return false;
}

size_t name_length(const char *text)
{
    size_t len = 0;
    while (text[len] == '_' || (len ? isalnum : isalpha)((unsigned char)text[len]))
        len++;
    return len;
}

size_t spelling_distance(const char *a, const char *b)
{
    enum { LONGEST = 40 };
    const size_t rows = strnlen(a, LONGEST), columns = strnlen(b, LONGEST);
    size_t edits[LONGEST + 1][LONGEST + 1]; /* between the first i of a and the first j of b */
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i && j ? edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]) : i + j;
            if (i && edits[i - 1][j] + 1 < best)
                best = edits[i - 1][j] + 1;
            if (j && edits[i][j - 1] + 1 < best)
                best = edits[i][j - 1] + 1;
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] &&
                edits[i - 2][j - 2] + 1 < best)
                best = edits[i - 2][j - 2] + 1;
            edits[i][j] = best;
        }
    }
    return edits[rows][columns];
}

static int fold(char c)
{
    return c == ' ' || c == '-' ? '_' : tolower((unsigned char)c);
}

bool same_column(const char *a, const char *b)
{
    a += *a == '#' ? strspn(a, "# ") : 0;
    b += *b == '#' ? strspn(b, "# ") : 0;
    while (*a && fold(*a) == fold(*b))
        a++, b++;
    return fold(*a) == fold(*b);
}
