#include "cli/output/spool.h"

#include "base/temp.h"

/* Blocks are reused, which is much faster than having the kernel find new pages for each. */
enum { BLOCK = 1 << 20, MEMORY_EACH = 1 << 20, MEMORY_IN_ALL = 4 << 20 };

void spool_disk_open(struct spool_disk *disk)
{
    /* The first now, because later the children may have every descriptor. */
    *disk = (struct spool_disk){.lock = PTHREAD_MUTEX_INITIALIZER, .files[0].fd = temp_open()};
}

void spool_disk_close(struct spool_disk *disk)
{
    for (struct spool_file *file = disk->files; file < disk->files + SPOOL_FILES; file++) {
        if (file->fd > 0)
            close(file->fd);
        buffer_free(&file->free_blocks);
    }
}

static bool take_memory(struct spool_disk *disk, const struct spool *spool, size_t len)
{
    if (spool->blocks.len > 0 || spool->head.len + len > MEMORY_EACH)
        return false;
    pthread_mutex_lock(&disk->lock);
    const bool fits = disk->memory + len <= MEMORY_IN_ALL;
    disk->memory += fits ? len : 0;
    pthread_mutex_unlock(&disk->lock);
    return fits;
}

static struct spool_file *least_used(struct spool_disk *disk)
{
    struct spool_file *best = disk->files;
    for (struct spool_file *file = best + 1; best->users && file < disk->files + SPOOL_FILES;
         file++) {
        if (file->fd == 0)
            file->fd = temp_open();
        if (file->fd > 0 && file->users < best->users)
            best = file;
    }
    best->users++;
    return best;
}

static void take_block(struct spool_disk *disk, struct spool *spool)
{
    pthread_mutex_lock(&disk->lock);
    struct spool_file *file = spool->file = spool->file ? spool->file : least_used(disk);
    uint32_t block = file->blocks;
    if (file->free_blocks.len > 0)
        memcpy(&block, file->free_blocks.data + (file->free_blocks.len -= sizeof block),
               sizeof block);
    else
        file->blocks++;
    pthread_mutex_unlock(&disk->lock);
    text_add(&spool->blocks, (const char *)&block, sizeof block);
}

/* Where a byte is in the file. Lowers *len to what is left of its block. */
static uint64_t locate(const struct spool *spool, uint64_t at, size_t *len)
{
    const uint64_t on_disk = at - spool->head.len;
    const size_t within = (size_t)(on_disk % BLOCK);
    *len = *len < BLOCK - within ? *len : BLOCK - within;
    return (uint64_t)buffer_items(&spool->blocks, uint32_t)[on_disk / BLOCK] * BLOCK + within;
}

int spool_append(struct spool_disk *disk, struct spool *spool, const char *data, size_t len)
{
    if (len > 0 && take_memory(disk, spool, len)) {
        text_add(&spool->head, data, len);
        spool->size += len;
        return 0;
    }
    while (len > 0) {
        if (spool->size - spool->head.len ==
            (uint64_t)buffer_count(&spool->blocks, uint32_t) * BLOCK)
            take_block(disk, spool);
        size_t part = len;
        const uint64_t offset = locate(spool, spool->size, &part);
        const int rc =
            spool->file->fd < 0 ? spool->file->fd : temp_write(spool->file->fd, data, part, offset);
        if (rc < 0)
            return rc;
        spool->size += part;
        data += part;
        len -= part;
    }
    return 0;
}

void spool_clear(struct spool_disk *disk, struct spool *spool)
{
    if (spool->head.len > 0 || spool->blocks.len > 0) {
        pthread_mutex_lock(&disk->lock);
        disk->memory -= spool->head.len;
        if (spool->file) {
            text_add(&spool->file->free_blocks, spool->blocks.data, spool->blocks.len);
            spool->file->users--;
        }
        pthread_mutex_unlock(&disk->lock);
    }
    buffer_free(&spool->head);
    buffer_free(&spool->blocks);
    spool->file = NULL;
    spool->size = 0;
}

void spool_begin(struct spool_reader *reader, const struct spool *spool, uint64_t from, uint64_t to)
{
    reader->spool = spool;
    reader->at = from;
    reader->end = to;
    reader->error = 0;
}

bool spool_read(struct spool_reader *reader)
{
    const struct spool *spool = reader->spool;
    if (reader->at >= reader->end)
        return false;
    reader->len =
        reader->end - reader->at < SPOOL_CHUNK ? (size_t)(reader->end - reader->at) : SPOOL_CHUNK;
    if (reader->at < spool->head.len) {
        const size_t left = spool->head.len - (size_t)reader->at;
        reader->data = spool->head.data + reader->at;
        reader->len = reader->len < left ? reader->len : left;
    } else {
        const uint64_t offset = locate(spool, reader->at, &reader->len);
        reader->data = reader->scratch;
        reader->error = temp_read(spool->file->fd, reader->scratch, reader->len, offset);
    }
    reader->at += reader->len;
    return reader->error == 0;
}
