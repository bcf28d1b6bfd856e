/* pthreadpool's tiled loop. It steals tiles, so there are many for each thread. */
#include "bench.h"

#include <pthreadpool.h>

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

static const struct peer peer = {
    .name = "pthreadpool", .open = open_pthreadpool, .parallel_for = parallel_for};
PEER(peer)
