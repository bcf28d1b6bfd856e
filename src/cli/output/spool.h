/* Output that has to wait: in memory while it is small, and then on disk.
 * All spools share a few scratch files, so ten thousand waiting jobs need no more descriptors. */
#ifndef WEIR_CLI_SPOOL_H
#define WEIR_CLI_SPOOL_H

#include "cli/common/cli.h"

#include <pthread.h>

/* More than one, because writers to the same file wait for each other. */
enum { SPOOL_FILES = 4 };

struct spool_file {
    int fd; /* 0 until it is opened; or the error that opening it gave */
    uint32_t blocks;
    struct buffer free_blocks;
    size_t users;
};

struct spool_disk {
    pthread_mutex_t lock; /* guards the rest; a leaf */
    struct spool_file files[SPOOL_FILES];
    size_t memory; /* that the spools hold */
};

/* One thread at a time uses a spool. Its first bytes are in `head`, and the rest in `blocks`. */
struct spool {
    struct buffer head, blocks;
    struct spool_file *file;
    uint64_t size;
};

enum { SPOOL_CHUNK = 128 * 1024 };

struct spool_reader {
    const struct spool *spool;
    uint64_t at, end;
    int error;
    const char *data; /* the piece that spool_read has just read */
    size_t len;
    char scratch[SPOOL_CHUNK];
};

void spool_disk_open(struct spool_disk *disk);
void spool_disk_close(struct spool_disk *disk);
int spool_append(struct spool_disk *disk, struct spool *spool, const char *data, size_t len);
void spool_clear(struct spool_disk *disk, struct spool *spool);
void spool_begin(struct spool_reader *reader, const struct spool *spool, uint64_t from,
                 uint64_t to);
bool spool_read(struct spool_reader *reader); /* false at the end, or with reader->error set */

#endif
