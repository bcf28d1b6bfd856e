/* This handle's own list: which rows of the ledger are on it, and what it said they are.
 *
 * What runs comes from here and never from the database, which others can write to. Memory holds a
 * bit for each row; the jobs themselves are in two scratch files. */
#ifndef WEIR_LEDGER_LOCAL_LIST_H
#define WEIR_LEDGER_LOCAL_LIST_H

#include "base/buffer.h"
#include "ledger/key.h"

/* In the file, the command, a NUL and the config follow. */
struct list_entry {
    uint64_t index;
    uint32_t len;
    char key[KEY_SIZE], unused[3];
};

struct id_set {
    struct buffer words;
    uint64_t count;
};

struct id_range {
    int64_t first, last;
};

bool id_set_has(const struct id_set *set, int64_t id);
bool id_set_add(struct id_set *set, int64_t id); /* false: out of memory */
/* The first unbroken range of ids from `from` on that are not in `except`. False if none. */
bool id_set_range(const struct id_set *set, const struct id_set *except, int64_t from,
                  struct id_range *range);

struct local_list {
    int entries_fd, places_fd; /* places_fd has each id's offset in entries_fd */
    uint64_t size;
    struct buffer entries, places; /* not yet written */
    int64_t first_place;           /* the id that `places` begins with */
};

/* One thread at a time appends. An entry can be read, by any thread, once it has been flushed. */
int local_list_append(struct local_list *local_list, int64_t id, const struct list_entry *entry,
                      const char *content);
int local_list_flush(struct local_list *local_list);
int local_list_read(const struct local_list *local_list, int64_t id, struct list_entry *entry,
                    struct buffer *content);
void local_list_free(struct local_list *local_list);

#endif
