#include "ledger/local_list.h"

#include "base/temp.h"

/* A claim needs no more of a range than this, and looking further would cost on a long list. */
enum { LONGEST_RANGE = 1 << 16 };

static uint64_t word_at(const struct id_set *set, int64_t id)
{
    const uint64_t index = (uint64_t)id / 64;
    return index < buffer_count(&set->words, uint64_t) ? buffer_items(&set->words, uint64_t)[index]
                                                       : 0;
}

bool id_set_has(const struct id_set *set, int64_t id)
{
    return word_at(set, id) >> id % 64 & 1;
}

bool id_set_add(struct id_set *set, int64_t id)
{
    const size_t index = (size_t)(id / 64);
    while (!set->words.failed && buffer_count(&set->words, uint64_t) <= index)
        buffer_add(&set->words, &(uint64_t){0}, sizeof(uint64_t));
    if (set->words.failed)
        return false;
    buffer_items(&set->words, uint64_t)[index] |= UINT64_C(1) << id % 64;
    set->count++;
    return true;
}

static uint64_t word_without(const struct id_set *set, const struct id_set *except, int64_t id)
{
    return word_at(set, id) & ~word_at(except, id);
}

bool id_set_range(const struct id_set *set, const struct id_set *except, int64_t from,
                  struct id_range *range)
{
    const int64_t end = (int64_t)buffer_count(&set->words, uint64_t) * 64;
    int64_t id = from;
    while (id < end && (!id_set_has(set, id) || id_set_has(except, id)))
        id += word_without(set, except, id) ? 1 : 64 - id % 64;
    range->first = id;
    while (id < end && id - range->first < LONGEST_RANGE && id_set_has(set, id) &&
           !id_set_has(except, id))
        id += ~word_without(set, except, id) ? 1 : 64 - id % 64;
    range->last = id - 1;
    return range->first < end;
}

static int write_out(int *fd, struct buffer *buffer, uint64_t offset)
{
    if (buffer->failed)
        return -ENOMEM;
    if (*fd < 0 && (*fd = temp_open()) < 0)
        return *fd;
    const int rc = temp_write(*fd, buffer->data, buffer->len, offset);
    buffer_clear(buffer);
    return rc;
}

static int write_places(struct local_list *local_list)
{
    return write_out(&local_list->places_fd, &local_list->places,
                     (uint64_t)local_list->first_place * 8);
}

int local_list_append(struct local_list *local_list, int64_t id, const struct list_entry *entry,
                      const char *content)
{
    const bool follows =
        id == local_list->first_place + (int64_t)buffer_count(&local_list->places, uint64_t);
    const int rc = follows ? 0 : write_places(local_list);
    if (!follows)
        local_list->first_place = id;
    buffer_add(&local_list->places, &local_list->size, sizeof local_list->size);
    buffer_add(&local_list->entries, entry, sizeof *entry);
    buffer_add(&local_list->entries, content, entry->len);
    local_list->size += sizeof *entry + entry->len;
    return rc;
}

int local_list_flush(struct local_list *local_list)
{
    const int rc = write_places(local_list);
    return rc < 0 ? rc
                  : write_out(&local_list->entries_fd, &local_list->entries,
                              local_list->size - local_list->entries.len);
}

int local_list_read(const struct local_list *local_list, int64_t id, struct list_entry *entry,
                    struct buffer *content)
{
    uint64_t offset;
    int rc = temp_read(local_list->places_fd, (char *)&offset, sizeof offset, (uint64_t)id * 8);
    if (rc == 0)
        rc = temp_read(local_list->entries_fd, (char *)entry, sizeof *entry, offset);
    if (rc == 0 && !buffer_extend(content, entry->len))
        rc = -ENOMEM;
    return rc < 0 ? rc
                  : temp_read(local_list->entries_fd, content->data, entry->len,
                              offset + sizeof *entry);
}

void local_list_free(struct local_list *local_list)
{
    if (local_list->entries_fd >= 0)
        close(local_list->entries_fd);
    if (local_list->places_fd >= 0)
        close(local_list->places_fd);
    buffer_free(&local_list->entries);
    buffer_free(&local_list->places);
}
