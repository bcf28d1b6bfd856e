/* An intrusive doubly linked list whose head is one pointer, so that all zeroes is empty.
 * first->prev is the last link, and the last link's next is NULL. */
#ifndef WEIR_BASE_LIST_H
#define WEIR_BASE_LIST_H

#include <stddef.h>

struct link {
    struct link *next, *prev;
};

struct list {
    struct link *first;
};

#define container_of(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))

/* The body may remove `it`, and no other link. */
#define list_each(it, list)                                                                        \
    for (struct link * (it) = (list)->first, *it##_next; (it) && (it##_next = (it)->next, 1);      \
         (it) = it##_next)

static inline void list_append(struct list *list, struct link *link)
{
    link->next = NULL;
    if (list->first) {
        link->prev = list->first->prev;
        link->prev->next = link;
    } else {
        list->first = link;
    }
    list->first->prev = link;
}

static inline void list_prepend(struct list *list, struct link *link)
{
    link->next = list->first;
    link->prev = list->first ? list->first->prev : link;
    if (list->first)
        list->first->prev = link;
    list->first = link;
}

static inline void list_remove(struct list *list, struct link *link)
{
    if (link->next)
        link->next->prev = link->prev;
    else
        list->first->prev = link->prev;
    if (link == list->first)
        list->first = link->next;
    else
        link->prev->next = link->next;
}

static inline struct link *list_last(const struct list *list)
{
    return list->first ? list->first->prev : NULL;
}

static inline struct link *list_pop(struct list *list)
{
    struct link *link = list->first;
    if (link)
        list_remove(list, link);
    return link;
}

#endif
