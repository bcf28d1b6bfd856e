/* Messages, and building text. */
#include "cli/common/cli.h"

#include <stdarg.h>
#include <unistd.h>

bool problem_set(struct problem *problem, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(problem->text, sizeof problem->text, format, args);
    va_end(args);
    return false;
}

void die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fflush(stdout);
    fputs("weir: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    _exit(EXIT_TROUBLE); /* the pool's threads may be running */
}

void finish_stdout(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the output: %s", strerror(errno));
}

void show_and_exit(const char *text)
{
    fputs(text, stdout);
    finish_stdout();
    _exit(0);
}

void die_of_memory(void)
{
    die("out of memory");
}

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

void text_quote(struct buffer *text, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:,@%=";
    if (*word && word[strspn(word, plain)] == '\0') {
        text_append(text, word);
        return;
    }
    text_append(text, "'");
    for (const char *quote; (quote = strchr(word, '\'')); word = quote + 1)
        text_printf(text, "%.*s'\\''", (int)(quote - word), word);
    text_printf(text, "%s'", word);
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
    text_add(&strings->starts, (const char *)&strings->text.len, sizeof(size_t));
    text_add(&strings->text, data, len);
    text_add(&strings->text, "", 1);
}

void strings_append_all(struct strings *strings, const struct strings *more)
{
    for (size_t i = 0; i < strings_len(more); i++)
        strings_push(strings, strings_at(more, i), strlen(strings_at(more, i)));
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
