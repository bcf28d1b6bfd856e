/* Choosing the length of a loop's ranges from how long they take.
 *
 * A range cannot be split once it runs, so short ones balance best. But each costs something to set
 * up, such as a private histogram, and that should stay a small part of it. We take a range's time
 * to be that set-up plus so much an item, and tell the two apart by trying different lengths. */
#ifndef WEIR_POOL_PACE_H
#define WEIR_POOL_PACE_H

#include "base/clock.h"

struct pace {
    size_t length;   /* of the next range */
    size_t balanced; /* the longest that is sure to balance well */
    weir_ns
        first; /* how long a range of one item took; 0 until then, and -1 if it was remembered */
    weir_ns setup;    /* the estimate */
    bool is_costly;   /* the set-up outweighed several items, which justifies longer ranges */
    bool is_too_fast; /* ranges are over so soon that timing them would cost as much */
};

/* Finding out takes several ranges. That tells if their set-up is costly, or the whole loop is
 * tiny, so each worker remembers a few such loops. */
struct pace_memory {
    struct {
        weir_range_fn *fn;
        struct pace pace;
        unsigned uses_left;
    } loops[8];
};

struct pace pace_begin(struct pace_memory *memory, weir_range_fn *fn, size_t balanced);
void pace_note(struct pace *pace, size_t length, weir_ns took);
void pace_end(const struct pace *pace, struct pace_memory *memory, weir_range_fn *fn);

#endif
