/* Between bytes and Jansson's values. */
#ifndef WEIR_CLI_COMMON_JSON_H
#define WEIR_CLI_COMMON_JSON_H

#include "base/clock.h"
#include "cli/common/text.h"

#include <jansson.h>
#include <locale.h>

/* For reading: bytes that are not UTF-8 become U+FFFD. */
json_t *json_text(const char *data, size_t len);
/* For getting back exactly: a string, or if it is not UTF-8 an array of its bytes. */
json_t *json_exact(const char *value);
void json_exact_read(const json_t *json, struct buffer *value);

/* A job's values by name. Those past the names, from -n, go by their number. */
json_t *json_inputs(const struct strings *names, const struct strings *values);

/* Dies if memory has run out. The object takes the value over. */
void json_put(json_t *object, const char *key, json_t *value);
/* Compact, with no more digits than it takes to read each number back. For free(). */
char *json_line(const json_t *json);
/* As a cell shows it: a string as it is, null as nothing, and the rest as JSON. */
void json_show(const json_t *json, struct buffer *text);
/* NULL if the text is not one JSON object. With `as_written`, its numbers are kept as text that
 * only json_line and json_show can read, and may be NaN or Infinity. */
json_t *json_load_object(const char *text, size_t len, bool as_written);
/* Makes this thread read text as UTF-8. Returns what to give back to uselocale. */
locale_t use_utf8(void);
json_t *json_seconds(int64_t ns); /* to the microsecond */
json_t *json_time(int64_t ns);    /* ISO 8601, in UTC */

#endif
