/* The recursive workloads. A peer defines fork_join and then includes this, so that each gets the
 * same code around a direct call of its own. */
#ifndef WEIR_BENCH_RECURSIONS_H
#define WEIR_BENCH_RECURSIONS_H

#include "bench.h"

static void fibonacci_node(void *arg)
{
    struct node *node = (struct node *)arg;
    if (node->seed < 2) {
        node->result = node->seed;
        return;
    }
    struct node a = {node->seed - 1, 0}, b = {node->seed - 2, 0};
    fork_join(fibonacci_node, &a, fibonacci_node, &b);
    node->result = a.result + b.result;
}

/* Counts the leaves of a lopsided tree. The seed's low bits are how many lie below, and a hash of
 * it says how they split, mostly far from evenly. */
static void search_node(void *arg)
{
    struct node *node = (struct node *)arg;
    const uint64_t size = node->seed & 0xffffffff, hash = node->seed * 0x9e3779b97f4a7c15U;
    if (size == 1) {
        node->result = 1;
        return;
    }
    const uint64_t draw = hash >> 56, few = 1 + ((size - 1) * draw * draw >> 17);
    const uint64_t first = hash >> 55 & 1 ? few : size - few;
    struct node a = {hash << 8 >> 32 << 32 | first, 0}, b = {hash >> 32 << 32 | (size - first), 0};
    fork_join(search_node, &a, search_node, &b);
    node->result = a.result + b.result;
}

static void sort_slice(void *arg)
{
    struct slice low, high;
    if (sort_or_split((const struct slice *)arg, &low, &high))
        fork_join(sort_slice, &low, sort_slice, &high);
}

static void walk_directories(void *arg)
{
    struct walk *walk = (struct walk *)arg;
    if (walk->count > 1) {
        const size_t half = walk->count / 2;
        struct walk a = {walk->paths, half, 0}, b = {walk->paths + half, walk->count - half, 0};
        fork_join(walk_directories, &a, walk_directories, &b);
        walk->bytes = a.bytes + b.bytes;
    } else if (walk->count == 1) {
        struct walk below = {0, 0, 0};
        const uint64_t bytes = list_directory(walk->paths[0], &below);
        walk_directories(&below);
        walk->bytes = bytes + below.bytes;
        free_listing(&below);
    }
}

static weir_task_fn *const recursions[] = {fibonacci_node, search_node, sort_slice,
                                           walk_directories};

#endif
