/* weir_reduce.
 *
 * The result must have the same bits whoever runs what. So the ranges, and the order of the merges,
 * are a binary tree that depends on the count and the grain alone. Each fork is one of its nodes.
 */
#include "pool/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { ON_STACK = 128, ALIGNMENT = 64, FEWEST_RANGES = 32, MOST_RANGES = 512 };

struct reduction {
    struct pool *pool;
    struct reducer reducer;
    const void *identity;
    size_t grain;
    atomic_bool lacks_memory;
};

struct node {
    struct reduction *reduction;
    size_t begin, ranges, end;
    void *partial;
};

/* A partial result that starts as the identity. */
struct partial {
    _Alignas(ALIGNMENT) char room[ON_STACK];
    char *bytes; /* NULL if memory ran out */
};

static void partial_init(struct partial *partial, struct reduction *reduction)
{
    const size_t size = reduction->reducer.size;
    partial->bytes = size <= ON_STACK
                         ? partial->room
                         : aligned_alloc(ALIGNMENT, (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
    if (partial->bytes)
        memcpy(partial->bytes, reduction->identity, size);
    else
        store_relaxed(reduction->lacks_memory, true);
}

static void partial_free(struct partial *partial)
{
    if (partial->bytes != partial->room)
        free(partial->bytes);
}

static void reduce_node(void *arg)
{
    const struct node *node = arg;
    struct reduction *reduction = node->reduction;
    const struct reducer *reducer = &reduction->reducer;
    if (node->ranges == 1) {
        reducer->fold(node->begin, node->end, node->partial, reducer->arg);
        return;
    }
    struct partial other;
    partial_init(&other, reduction);
    if (!other.bytes)
        return;
    const size_t half = node->ranges / 2, middle = node->begin + half * reduction->grain;
    struct node left = {reduction, node->begin, half, middle, node->partial};
    struct node right = {reduction, middle, node->ranges - half, node->end, other.bytes};
    pool_fork_join(reduction->pool, reduce_node, &left, reduce_node, &right);
    reducer->merge(node->partial, other.bytes, reducer->arg);
    partial_free(&other);
}

/* Enough ranges to balance a small loop of slow items, and more for a loop that can afford them. */
static size_t default_grain(size_t n)
{
    size_t ranges = FEWEST_RANGES;
    for (size_t items = n / 16384; items > 0 && ranges < MOST_RANGES; items /= 8)
        ranges *= 2;
    return n / ranges + (n % ranges > 0);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

int pool_reduce(struct pool *pool, size_t n, size_t grain, void *result, struct reducer reducer)
{
    grain = grain ? grain : default_grain(n);
    struct reduction reduction = {pool, reducer, result, grain, false};
    OS_ATOMIC(reduction.lacks_memory);
    struct partial total;
    partial_init(&total, &reduction);
    if (!total.bytes)
        return -ENOMEM;
    struct node root = {&reduction, 0, n > 0 ? (n - 1) / grain + 1 : 0, n, total.bytes};
    int rc = pool_call(pool, (struct task){n > 0 ? reduce_node : do_nothing, &root});
    if (rc == 0 && load_relaxed(reduction.lacks_memory))
        rc = -ENOMEM;
    if (rc == 0)
        memcpy(result, total.bytes, reducer.size);
    partial_free(&total);
    return rc;
}
