#include "cli/output/spool.h"

#include "base/temp.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

enum { MEMORY_EACH = 1 << 20, MEMORY_IN_ALL = 4 << 20 };

/* A spool's blocks double in size, from 4 KiB to 1 MiB, so it takes at most twice what it holds.
 * They are reused, which is much faster than having the kernel find new pages for each. */
enum { SMALLEST_BLOCK = 4096, BLOCK_SIZES = 9 };

struct block {
    int fd;
    unsigned order; /* its size is SMALLEST_BLOCK << order */
    uint64_t offset;
};

/* Writers to the same file wait for each other, so there are several lanes, with files of their
 * own. */
enum { LANES = 4 };

struct lane {
    struct buffer files; /* of int. New blocks come from the end of the last. */
    uint64_t end;
    struct buffer free_blocks[BLOCK_SIZES];
    size_t users;
};

struct spool_store {
    uint64_t longest_file; /* ulimit -f */
    pthread_mutex_t lock;  /* guards the rest; a leaf */
    struct lane lanes[LANES];
    size_t memory; /* that the spools hold */
};

static size_t size_of(unsigned order)
{
    return (size_t)SMALLEST_BLOCK << order;
}

static int add_file(struct lane *lane)
{
    const int fd = temp_open();
    if (fd < 0)
        return fd;
    array_push(&lane->files, fd);
    lane->end = 0;
    return 0;
}

struct spool_store *spool_store_open(void)
{
    struct spool_store *store = must(malloc(sizeof *store));
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    *store =
        (struct spool_store){.longest_file = limit.rlim_cur, .lock = PTHREAD_MUTEX_INITIALIZER};
    add_file(store->lanes); /* now, because later the children may have every descriptor */
    return store;
}

uint64_t spool_store_space(const struct spool_store *store)
{
    const struct buffer *files = &store->lanes->files;
    struct statvfs disk;
    return files->len > 0 && fstatvfs(*buffer_items(files, int), &disk) == 0 && disk.f_blocks > 0
               ? (uint64_t)disk.f_bavail * disk.f_frsize
               : UINT64_MAX;
}

void spool_store_close(struct spool_store *store)
{
    for (struct lane *lane = store->lanes; lane < store->lanes + LANES; lane++) {
        array_each (const int, fd, &lane->files)
            close(*fd);
        buffer_free(&lane->files);
        for (size_t order = 0; order < BLOCK_SIZES; order++)
            buffer_free(&lane->free_blocks[order]);
    }
    free(store);
}

static bool take_memory(struct spool_store *store, const struct spool *spool, size_t len)
{
    if (spool->blocks.len > 0 || spool->head.len + len > MEMORY_EACH)
        return false;
    pthread_mutex_lock(&store->lock);
    const bool fits = store->memory + len <= MEMORY_IN_ALL;
    store->memory += fits ? len : 0;
    pthread_mutex_unlock(&store->lock);
    return fits;
}

static struct lane *least_used(struct spool_store *store)
{
    struct lane *best = store->lanes;
    for (struct lane *lane = best + 1; best->users && lane < store->lanes + LANES; lane++)
        if (lane->users < best->users && (lane->files.len > 0 || add_file(lane) == 0))
            best = lane;
    best->users++;
    return best;
}

/* Under the lock. */
static int find_block(struct spool_store *store, struct lane *lane, struct block *block)
{
    struct buffer *unused = &lane->free_blocks[block->order];
    if (unused->len > 0) {
        memcpy(block, unused->data + (unused->len -= sizeof *block), sizeof *block);
        return 0;
    }
    const bool is_full =
        lane->files.len == 0 || lane->end + size_of(block->order) > store->longest_file;
    const int rc = is_full ? add_file(lane) : 0;
    if (rc == 0) {
        block->fd = buffer_items(&lane->files, int)[buffer_count(&lane->files, int) - 1];
        block->offset = lane->end;
        lane->end += size_of(block->order);
    }
    return rc;
}

static int add_block(struct spool_store *store, struct spool *spool)
{
    struct block block = {0};
    while (block.order + 1 < BLOCK_SIZES && size_of(block.order + 1) <= spool->size &&
           size_of(block.order + 1) <= store->longest_file)
        block.order++;
    pthread_mutex_lock(&store->lock);
    spool->lane = spool->lane ? spool->lane : least_used(store);
    const int rc = find_block(store, spool->lane, &block);
    pthread_mutex_unlock(&store->lock);
    if (rc == 0) {
        array_push(&spool->blocks, block);
        spool->room = size_of(block.order);
    }
    return rc;
}

int spool_append(struct spool_store *store, struct spool *spool, const char *data, size_t len)
{
    if (len > 0 && take_memory(store, spool, len)) {
        text_add(&spool->head, data, len);
        spool->size += len;
        return 0;
    }
    while (len > 0) {
        int rc = spool->room > 0 ? 0 : add_block(store, spool);
        if (rc < 0)
            return rc;
        const struct block *last = buffer_items(&spool->blocks, struct block) +
                                   buffer_count(&spool->blocks, struct block) - 1;
        const size_t part = len < spool->room ? len : (size_t)spool->room;
        if ((rc = temp_write(last->fd, data, part,
                             last->offset + size_of(last->order) - spool->room)) < 0)
            return rc;
        spool->size += part;
        spool->room -= part;
        data += part;
        len -= part;
    }
    return 0;
}

void spool_clear(struct spool_store *store, struct spool *spool)
{
    if (spool->head.len > 0 || spool->lane) {
        pthread_mutex_lock(&store->lock);
        store->memory -= spool->head.len;
        if (spool->lane) {
            array_each (const struct block, block, &spool->blocks)
                array_push(&spool->lane->free_blocks[block->order], *block);
            spool->lane->users--;
        }
        pthread_mutex_unlock(&store->lock);
    }
    buffer_free(&spool->head);
    buffer_free(&spool->blocks);
    *spool = (struct spool){0};
}

void spool_begin(struct spool_reader *reader, const struct spool *spool)
{
    reader->spool = spool;
    reader->at = reader->block = reader->within = 0;
    reader->error = 0;
}

bool spool_read(struct spool_reader *reader)
{
    const struct spool *spool = reader->spool;
    const uint64_t left = spool->size - reader->at;
    if (left == 0)
        return false;
    reader->len = left < SPOOL_CHUNK ? (size_t)left : SPOOL_CHUNK;
    if (reader->at < spool->head.len) {
        const size_t in_head = spool->head.len - (size_t)reader->at;
        reader->data = spool->head.data + reader->at;
        reader->len = reader->len < in_head ? reader->len : in_head;
    } else {
        const struct block *block = buffer_items(&spool->blocks, struct block) + reader->block;
        const size_t in_block = size_of(block->order) - reader->within;
        reader->data = reader->scratch;
        reader->len = reader->len < in_block ? reader->len : in_block;
        reader->error =
            temp_read(block->fd, reader->scratch, reader->len, block->offset + reader->within);
        reader->within = reader->len < in_block ? reader->within + reader->len : 0;
        reader->block += reader->len == in_block;
    }
    reader->at += reader->len;
    return reader->error == 0;
}
