/* pthreadpool's tiled loop. It steals tiles, so there are many for each thread. */
#include "bench.h"

#include <pthreadpool.h>
#include <stdlib.h>
#include <string.h>

static pthreadpool_t pool;
static weir_range_fn *body;

static void open_pthreadpool(const struct trial *trial)
{
    require((pool = pthreadpool_create(trial->workers)));
}

static void run_tile(void *unused, size_t begin, size_t len)
{
    body(begin, begin + len, unused);
}

static void parallel_for(size_t n, weir_range_fn *fn, bool uneven)
{
    const size_t tiles = pthreadpool_get_threads_count(pool) * (uneven ? 256 : 4);
    body = fn;
    pthreadpool_parallelize_1d_tile_1d(pool, run_tile, NULL, n, (n - 1) / tiles + 1, 0);
}

/* It has no reduction, so each tile folds into sums of its own, on their own cache line. */
static uint64_t *tile_sums;
static size_t tile_len, stride;

static void fold_tile(void *arg, size_t begin, size_t len)
{
    const struct reduction *r = arg;
    uint64_t *sums = memset(&tile_sums[begin / tile_len * stride], 0, r->count * sizeof *sums);
    r->fold(begin, begin + len, sums, NULL);
}

static void reduce(struct reduction *r, uint64_t *sums)
{
    const size_t tiles = pthreadpool_get_threads_count(pool) * (r->uneven ? 256 : 4);
    tile_len = (r->n - 1) / tiles + 1;
    stride = r->count + 8;
    require(tile_sums || (tile_sums = calloc(tiles * stride, sizeof *sums)));
    pthreadpool_parallelize_1d_tile_1d(pool, fold_tile, r, r->n, tile_len, 0);
    for (size_t tile = 0; tile * tile_len < r->n; tile++)
        r->merge(sums, &tile_sums[tile * stride], &r->count);
}

static const struct peer peer = {.name = "pthreadpool",
                                 .open = open_pthreadpool,
                                 .parallel_for = parallel_for,
                                 .reduce = reduce};
PEER(peer)
