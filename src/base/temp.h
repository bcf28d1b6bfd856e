/* Scratch files, and reading and writing them whole. */
#ifndef WEIR_BASE_TEMP_H
#define WEIR_BASE_TEMP_H

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static inline const char *temp_directory(void)
{
    const char *dir = getenv("TMPDIR");
    return dir && *dir ? dir : "/tmp";
}

/* A file without a name, or -errno. */
static inline int temp_open(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/weir.XXXXXX", temp_directory());
    const int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    unlink(path);
    return fd;
}

static inline int temp_write(int fd, const char *data, size_t len, uint64_t offset)
{
    for (ssize_t done; len > 0; data += done, len -= (size_t)done, offset += (uint64_t)done)
        if ((done = pwrite(fd, data, len, (off_t)offset)) < 0)
            return -errno;
    return 0;
}

static inline int temp_read(int fd, char *data, size_t len, uint64_t offset)
{
    const ssize_t got = pread(fd, data, len, (off_t)offset);
    return got < 0 ? -errno : (size_t)got == len ? 0 : -EIO;
}

#endif
