/* An intrusive min-heap of times. It is a pairing heap, so adding never allocates and cannot fail.
 * All zeroes is an empty heap, and a node that is in none. */
#ifndef WEIR_BASE_HEAP_H
#define WEIR_BASE_HEAP_H

#include <stddef.h>
#include <weir.h>

struct heap_node {
    weir_ns due;
    struct heap_node *child, *next;
    struct heap_node **from; /* the pointer that leads here; NULL outside a heap */
};

struct heap {
    struct heap_node *first;
};

static inline void heap_attach(struct heap_node **from, struct heap_node *node)
{
    *from = node;
    if (node)
        node->from = from;
}

/* Makes one tree of two. On a tie, `a` stays on top. */
static inline struct heap_node *heap_meld(struct heap_node *a, struct heap_node *b)
{
    if (!a || !b)
        return a ? a : b;
    struct heap_node *top = b->due < a->due ? b : a, *under = top == a ? b : a;
    heap_attach(&under->next, top->child);
    heap_attach(&top->child, under);
    return top;
}

/* Makes one tree of a row of siblings: in pairs, and then the pairs from last to first. */
static inline struct heap_node *heap_meld_row(struct heap_node *row)
{
    struct heap_node *pairs = NULL, *tree = NULL;
    while (row) {
        struct heap_node *a = row, *b = a->next;
        row = b ? b->next : NULL;
        a = heap_meld(a, b);
        a->next = pairs;
        pairs = a;
    }
    for (struct heap_node *next; pairs; pairs = next) {
        next = pairs->next;
        tree = heap_meld(pairs, tree);
    }
    return tree;
}

/* Does nothing to a node that is in no heap. */
static inline void heap_remove(struct heap_node *node)
{
    if (!node->from)
        return;
    /* Its children are due no sooner than it was, so they can take its place. */
    struct heap_node *heir = heap_meld_row(node->child);
    if (heir)
        heap_attach(&heir->next, node->next);
    heap_attach(node->from, heir ? heir : node->next);
    node->from = NULL;
}

/* Adds the node, or moves it. WEIR_FOREVER takes it out. */
static inline void heap_set(struct heap *heap, struct heap_node *node, weir_ns due)
{
    heap_remove(node);
    if (due == WEIR_FOREVER)
        return;
    *node = (struct heap_node){.due = due};
    heap_attach(&heap->first, heap_meld(heap->first, node));
}

static inline weir_ns heap_next_due(const struct heap *heap)
{
    return heap->first ? heap->first->due : WEIR_FOREVER;
}

/* Removes and returns the first node if it is due, and otherwise gives NULL. */
static inline struct heap_node *heap_pop_due(struct heap *heap, weir_ns now)
{
    struct heap_node *node = heap_next_due(heap) <= now ? heap->first : NULL;
    if (node)
        heap_remove(node);
    return node;
}

#endif
