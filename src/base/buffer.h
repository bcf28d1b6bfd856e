/* A growing run of bytes. All zeroes is empty. Running out of memory is remembered, so a caller
 * may append many times and check once. */
#ifndef WEIR_BASE_BUFFER_H
#define WEIR_BASE_BUFFER_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct buffer {
    char *data; /* NUL-terminated, once anything has been appended */
    size_t len, size;
    bool failed;
};

/* Lengthens the buffer and returns the new bytes, or NULL. */
static inline char *buffer_extend(struct buffer *buffer, size_t len)
{
    if (!buffer->failed && buffer->size - buffer->len <= len) {
        const size_t size = buffer->len + (len > buffer->len ? len : buffer->len) + 32;
        char *data = realloc(buffer->data, size);
        buffer->failed = !data;
        if (data) {
            buffer->data = data;
            buffer->size = size;
        }
    }
    if (buffer->failed)
        return NULL;
    buffer->len += len;
    buffer->data[buffer->len] = '\0';
    return buffer->data + buffer->len - len;
}

static inline void buffer_add(struct buffer *buffer, const void *data, size_t len)
{
    char *to = buffer_extend(buffer, len);
    if (to && len > 0)
        memcpy(to, data, len);
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

static inline void buffer_clear(struct buffer *buffer)
{
    buffer->len = 0;
    if (buffer->data)
        buffer->data[0] = '\0';
}

static inline void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

/* A buffer as an array. */
#define buffer_items(buffer, type) ((type *)(void *)(buffer)->data)
#define buffer_count(buffer, type) ((buffer)->len / sizeof(type))
/* Walks such an array, which must not grow meanwhile. */
#define array_each(type, it, buffer)                                                               \
    for (__typeof__(type) *(it) = buffer_items(buffer, type);                                      \
         (it) && (it) < buffer_items(buffer, type) + buffer_count(buffer, type); (it)++)

#endif
