#include "cli/common/json.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <wchar.h>

/* Jansson would turn 18446744073709551557 into a double and refuse NaN. So each bare number goes in
 * as a string that begins with this mark, and comes out as it was written. */
#define NUMBER_MARK "\\u0000\\u0001"

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

locale_t use_utf8(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    return uselocale(utf8);
}

json_t *json_text(const char *data, size_t len)
{
    json_t *json = json_stringn(data, len);
    if (json)
        return json;

    const locale_t before = use_utf8();
    struct buffer text = {0};
    text_append(&text, "");
    for (size_t at = 0; at < len;) {
        wchar_t c;
        const size_t size = mbrtowc(&c, data + at, len - at, &(mbstate_t){0});
        const bool valid = size <= 4 && c <= 0x10ffff;
        const size_t taken = valid && size > 0 ? size : 1;
        text_add(&text, valid ? data + at : "\xef\xbf\xbd", valid ? taken : 3);
        at += taken;
    }
    uselocale(before);
    json = must(json_stringn(text.data, text.len));
    buffer_free(&text);
    return json;
}

json_t *json_exact(const char *value)
{
    json_t *text = json_text(value, strlen(value));
    if (strcmp(json_string_value(text), value) == 0)
        return text;
    json_decref(text);
    json_t *bytes = must(json_array());
    for (; *value; value++)
        if (json_array_append_new(bytes, json_integer((unsigned char)*value)) != 0)
            die_of_memory();
    return bytes;
}

void json_exact_read(const json_t *json, struct buffer *value)
{
    buffer_clear(value);
    text_append(value, json_is_string(json) ? json_string_value(json) : "");
    for (size_t i = 0; i < json_array_size(json); i++)
        text_add(value, &(char){(char)json_integer_value(json_array_get(json, i))}, 1);
}

void json_put(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        die_of_memory();
}

json_t *json_inputs(const struct strings *names, const struct strings *values)
{
    json_t *inputs = must(json_object());
    for (size_t i = 0; i < strings_len(values); i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i + 1);
        const char *name = i < strings_len(names) ? strings_at(names, i) : number;
        json_t *key = json_text(name, strlen(name));
        const bool taken = json_object_get(inputs, json_string_value(key));
        json_put(inputs, taken ? number : json_string_value(key),
                 json_exact(strings_at(values, i)));
        json_decref(key);
    }
    return inputs;
}

static int digits_needed(const json_t *json)
{
    int digits = 15;
    char text[32];
    while (json_is_real(json) && digits < 17 &&
           snprintf(text, sizeof text, "%.*g", digits, json_real_value(json)) > 0 &&
           strtod(text, NULL) != json_real_value(json))
        digits++;
    const char *key;
    size_t index;
    json_t *member;
    json_object_foreach ((json_t *)json, key, member) {
        const int needed = digits_needed(member);
        digits = needed > digits ? needed : digits;
    }
    json_array_foreach (json, index, member) {
        const int needed = digits_needed(member);
        digits = needed > digits ? needed : digits;
    }
    return digits;
}

/* NaN and Infinity are not JSON, so they stay strings. */
char *json_line(const json_t *json)
{
    char *line = must(json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY |
                                           JSON_REAL_PRECISION((size_t)digits_needed(json))));
    char *to = strstr(line, "\"" NUMBER_MARK);
    for (const char *from = to; from && (*to = *from);) {
        const char *number = from + sizeof NUMBER_MARK;
        if (strncmp(from, "\"" NUMBER_MARK, sizeof NUMBER_MARK) != 0 ||
            (from > line && from[-1] == '\\')) {
            from++, to++;
            continue;
        }
        const size_t len = strcspn(number, "\""), quoted = strspn(number, "-+.eE0123456789") < len;
        to = (char *)memmove(to + quoted, number, len + quoted) + len + quoted;
        from = number + len + 1;
    }
    return line;
}

/* As a number that is already written, because printing a double is ten times the work. */
json_t *json_seconds(int64_t ns)
{
    char text[32] = "\0\1";
    const long long microseconds = ns > 0 ? ns / 1000 : 0;
    size_t len = 2 + (size_t)sprintf(text + 2, "%lld.%06lld", microseconds / 1000000,
                                     microseconds % 1000000);
    while (text[len - 1] == '0' && text[len - 2] != '.')
        len--;
    return must(json_stringn_nocheck(text, len));
}

void json_show(const json_t *json, struct buffer *text)
{
    buffer_clear(text);
    const size_t mark =
        json_string_length(json) > 2 && memcmp(json_string_value(json), "\0\1", 2) == 0 ? 2 : 0;
    text_add(text, json_is_string(json) ? json_string_value(json) + mark : "",
             json_string_length(json) - mark);
    if (json_is_integer(json)) {
        text_printf(text, "%" JSON_INTEGER_FORMAT, json_integer_value(json));
    } else if (json && !json_is_string(json) && !json_is_null(json)) {
        char *line = json_line(json);
        text_append(text, line);
        free(line);
    }
}

static void mark_numbers(const char *at, const char *end, struct buffer *text)
{
    while (at < end) {
        const char *start = at++;
        if (*start == '"') {
            for (; at < end && *at++ != '"';)
                at += at[-1] == '\\' && at < end;
        } else if (*start && strchr("-0123456789NI", *start)) {
            while (at < end &&
                   (isalnum((unsigned char)*at) || *at == '.' || *at == '+' || *at == '-'))
                at++;
            char *number = must(strndup(start, (size_t)(at - start))), *rest;
            strtod(number, &rest);
            text_printf(text, *rest ? "%s" : "\"" NUMBER_MARK "%s\"", number);
            free(number);
            continue;
        }
        text_add(text, start, (size_t)(at - start));
    }
}

json_t *json_load_object(const char *text, size_t len, bool as_written)
{
    struct buffer marked = {0};
    json_t *clean = as_written ? json_text(text, len) : NULL;
    if (clean)
        mark_numbers(json_string_value(clean), json_string_value(clean) + json_string_length(clean),
                     &marked);
    errno = 0;
    json_t *json =
        json_loadb(clean ? marked.data : text, clean ? marked.len : len, JSON_ALLOW_NUL, NULL);
    if (!json && errno == ENOMEM)
        die_of_memory();
    json_decref(clean);
    buffer_free(&marked);
    if (json_is_object(json))
        return json;
    json_decref(json);
    return NULL;
}

json_t *json_time(int64_t ns)
{
    char text[32];
    struct tm parts;
    const time_t seconds = (time_t)(ns / WEIR_SEC(1));
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &parts));
    return must(json_string(text));
}
