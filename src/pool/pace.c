#include "pool/pace.h"

#define SHORTEST_RANGE MICROSECONDS(16) /* against this, claiming and timing one cost nothing */
#define COSTLY_SETUP 250                /* ns; less is only a call and the clock */

enum {
    PROBE = 4,   /* the length of the second range */
    SETUPS = 64, /* a range lasts this many times its set-up */
    GROWTH = 64, /* the most from one range to the next */
    TRUSTED_USES = 255
};

static size_t index_of(weir_range_fn *fn, const struct pace_memory *memory)
{
    return (uintptr_t)fn / 16 * 2654435761U / 64 % (sizeof memory->loops / sizeof *memory->loops);
}

struct pace pace_begin(struct pace_memory *memory, weir_range_fn *fn, size_t balanced)
{
    const size_t i = index_of(fn, memory);
    if (memory->loops[i].fn != fn || memory->loops[i].uses_left == 0)
        return (struct pace){.length = 1, .balanced = balanced};
    struct pace pace = memory->loops[i].pace;
    pace.balanced = balanced;
    pace.length = pace.is_costly || pace.length < balanced ? pace.length : balanced;
    pace.is_too_fast &= pace.length == balanced;
    pace.first = -1;
    return pace;
}

void pace_end(const struct pace *pace, struct pace_memory *memory, weir_range_fn *fn)
{
    const size_t i = index_of(fn, memory);
    if (pace->is_costly || pace->is_too_fast) {
        const unsigned uses_left = memory->loops[i].uses_left;
        memory->loops[i].uses_left = pace->first > 0 ? TRUSTED_USES : uses_left - (uses_left > 0);
        memory->loops[i].fn = fn;
        memory->loops[i].pace = *pace;
    } else if (memory->loops[i].fn == fn) {
        memory->loops[i].uses_left = 0;
    }
}

static void estimate_setup(struct pace *pace, size_t length, weir_ns took)
{
    pace->setup = clock_min(pace->setup, took);
    if (pace->first > 0 && length > 1 && took > pace->first) {
        const uint64_t per_item = (uint64_t)(took - pace->first) / (length - 1);
        pace->setup =
            clock_min(pace->setup, pace->first - clock_min(pace->first, (weir_ns)per_item));
    }
    pace->is_costly = pace->setup >= COSTLY_SETUP &&
                      (pace->is_costly || (length >= PROBE && pace->setup > took / 2));
}

void pace_note(struct pace *pace, size_t length, weir_ns took)
{
    took += took == 0;
    if (pace->first == 0) {
        pace->first = pace->setup = took;
        /* Of few items, the next several may be most of the work. */
        pace->length = pace->balanced > PROBE ? PROBE : pace->balanced > 1 ? 2 : 1;
        return;
    }
    estimate_setup(pace, length, took);
    const weir_ns wanted = SHORTEST_RANGE + SETUPS * pace->setup, work = took - pace->setup + 1;
    /* In sixteenths, so that it can shrink too. */
    const size_t factor = (size_t)clock_min(16 * wanted / work, 16 * GROWTH);
    const size_t next = length < SIZE_MAX / (16 * GROWTH) ? length * factor / 16 + 1 : length;
    if (next > pace->length || length >= pace->length || factor < 16) /* else a lane ran out */
        pace->length = pace->is_costly || next < pace->balanced ? next : pace->balanced;
    pace->is_too_fast = took < MICROSECONDS(1) && pace->length == pace->balanced;
}
