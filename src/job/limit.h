/* A limit: a capacity, how much of it is in use, and a line. It knows nothing of who stands in the
 * line, and its owner supplies the lock. */
#ifndef WEIR_JOB_LIMIT_H
#define WEIR_JOB_LIMIT_H

#include "base/list.h"

#include <stdbool.h>

struct limit {
    size_t capacity, used;
    struct list urgent, line; /* first come, first served, and the urgent before the others */
};

static inline struct link *limit_first(const struct limit *limit)
{
    return limit->urgent.first ? limit->urgent.first : limit->line.first;
}

/* For a newcomer. Whoever frees a unit admits the first in line at once, so nobody is passed. */
static inline bool limit_has_room(const struct limit *limit)
{
    return limit->used < limit->capacity;
}

static inline struct list *limit_line(struct limit *limit, bool is_urgent)
{
    return is_urgent ? &limit->urgent : &limit->line;
}

#endif
