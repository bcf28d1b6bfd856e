/* weir_reduce.
 *
 * The result must have the same bits whoever runs what. So the ranges depend on the arguments
 * alone, never on timing or on the workers. A loop folds each into a partial result of its own, and
 * the caller merges those in order. */
#include "pool/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 64, /* no two partials share a cache line */
    SMALL_LOOP = 1 << 20,
    FEW_RANGES = 32,    /* by default for a small loop, where each range's overhead tells ... */
    MANY_RANGES = 128,  /* ... and for a large one */
    MOST_RANGES = 4096, /* with a grain */
    FEWEST_RANGES = 8,
    MEMORY = 8 << 20 /* for all partials, unless that leaves too few */
};

struct reduction {
    struct reducer reducer;
    const void *identity;
    size_t n, length; /* of each range but the last */
    char *partials;
    size_t stride;
};

static size_t divide_up(size_t a, size_t b)
{
    return a / b + (a % b > 0);
}

static size_t range_length(size_t n, size_t grain, size_t stride)
{
    const size_t wanted = grain ? MOST_RANGES : n < SMALL_LOOP ? FEW_RANGES : MANY_RANGES;
    const size_t fit = MEMORY / stride > FEWEST_RANGES ? MEMORY / stride : FEWEST_RANGES;
    grain += grain == 0;
    const size_t units = divide_up(n, grain), each = divide_up(units, wanted < fit ? wanted : fit);
    return each < units ? each * grain : n;
}

static void fold_ranges(size_t first, size_t last, void *arg)
{
    const struct reduction *r = arg;
    for (size_t i = first; i < last; i++) {
        const size_t begin = i * r->length, left = r->n - begin;
        r->reducer.fold(begin, begin + (left < r->length ? left : r->length),
                        memcpy(r->partials + i * r->stride, r->identity, r->reducer.size),
                        r->reducer.arg);
    }
}

struct call {
    struct pool *pool;
    struct reduction *reduction;
    size_t ranges;
};

/* The merges are inside too, like any other code that the pool calls. */
static void fold_and_merge(void *arg)
{
    const struct call *call = arg;
    struct reduction *r = call->reduction;
    loop_one_by_one(call->pool, call->ranges, fold_ranges, r);
    for (size_t i = 1; i < call->ranges; i++)
        r->reducer.merge(r->partials, r->partials + i * r->stride, r->reducer.arg);
}

int pool_reduce(struct pool *pool, size_t n, size_t grain, void *result, struct reducer reducer)
{
    _Alignas(ALIGNMENT) char room[FEW_RANGES * ALIGNMENT];
    const size_t stride = divide_up(reducer.size, ALIGNMENT) * ALIGNMENT;
    const size_t length = range_length(n, grain, stride), ranges = n > 0 ? divide_up(n, length) : 0;
    if (ranges > SIZE_MAX / stride)
        return -ENOMEM;
    char *partials =
        ranges * stride <= sizeof room ? room : aligned_alloc(ALIGNMENT, ranges * stride);
    if (!partials)
        return -ENOMEM;
    struct reduction reduction = {reducer, result, n, length, partials, stride};
    const int rc =
        pool_call(pool, (struct task){fold_and_merge, &(struct call){pool, &reduction, ranges}});
    if (rc == 0 && ranges > 0)
        memcpy(result, partials, reducer.size);
    if (partials != room)
        free(partials);
    return rc;
}
