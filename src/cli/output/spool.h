/* Output that has to wait: in memory while it is small, and then on disk.
 * All spools share a few scratch files, so ten thousand waiting jobs need no more descriptors. */
#ifndef WEIR_CLI_OUTPUT_SPOOL_H
#define WEIR_CLI_OUTPUT_SPOOL_H

#include "cli/common/text.h"

#include <stdint.h>

struct spool_store;

struct spool_store *spool_store_open(void);
uint64_t spool_store_space(const struct spool_store *store); /* that its disk had free */
void spool_store_close(struct spool_store *store);

/* One thread at a time uses a spool. All zeroes is empty. */
struct spool {
    struct buffer head; /* its first bytes */
    struct buffer blocks;
    struct lane *lane;
    uint64_t size, room; /* room: what is left of the last block */
};

int spool_append(struct spool_store *store, struct spool *spool, const char *data, size_t len);
void spool_clear(struct spool_store *store, struct spool *spool);

enum { SPOOL_CHUNK = 128 * 1024 };

struct spool_reader {
    const struct spool *spool;
    uint64_t at;
    size_t block, within;
    int error;
    const char *data; /* the piece that spool_read has just read */
    size_t len;
    char scratch[SPOOL_CHUNK];
};

void spool_begin(struct spool_reader *reader, const struct spool *spool);
bool spool_read(struct spool_reader *reader); /* false at the end, or with reader->error set */

#endif
