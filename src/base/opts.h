/* Options structs start with their size and only grow at the end. */
#ifndef WEIR_BASE_OPTS_H
#define WEIR_BASE_OPTS_H

#include <errno.h>
#include <stdbool.h>
#include <string.h>

enum { OPTS_MAX_SIZE = 4096 };

static inline bool all_zero(const char *bytes, size_t len)
{
    int any = 0;
    for (size_t i = 0; i < len; i++)
        any |= bytes[i];
    return any == 0;
}

static inline int opts_copy(char *ours, size_t our_size, const size_t *theirs)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return 0;
    const size_t size = *theirs;
    if (size == our_size) {
        memcpy(ours, theirs, our_size); /* a constant size, which the compiler inlines */
        return 0;
    }
    if (size < sizeof size)
        return -EINVAL;
    if (size > OPTS_MAX_SIZE ||
        (size > our_size && !all_zero((const char *)theirs + our_size, size - our_size)))
        return -E2BIG;
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return 0;
}

/* Fills *ours from the caller's struct, which may be NULL, older or newer than ours. */
#define opts_read(ours, theirs)                                                                    \
    opts_copy((char *)(ours), sizeof *(ours), (theirs) ? &(theirs)->size : NULL)

static inline void opts_fill(char *theirs, size_t their_size, const char *ours, size_t our_size)
{
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, their_size < our_size ? their_size : our_size);
}

/* The other way, for results. Both structs hold the caller's size. */
#define opts_write(theirs, ours)                                                                   \
    opts_fill((char *)(theirs), (ours)->size, (const char *)(ours), sizeof *(ours))

#endif
