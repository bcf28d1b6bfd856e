#include "ledger/lockfile.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { SILENCE_SECONDS = 30, PLACE_SIZE = 256 };

/* Each user holds a read lock on one byte. It is an OFD lock, and independent of the flock. */
static bool mark_use(const struct lockfile *file, short type)
{
    return fcntl(file->fd, F_OFD_SETLK, &(struct flock){.l_type = type, .l_len = 1}) == 0;
}

static bool others_use(const struct lockfile *file)
{
    struct flock probe = {.l_type = F_WRLCK, .l_len = 1};
    return fcntl(file->fd, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

void lockfile_open(struct lockfile *file, struct store *store)
{
    *file = (struct lockfile){.fd = -1, .is_readers = store->setup->read_only};
    if (asprintf(&file->path, "%s-lock", store->path) < 0) {
        file->path = NULL;
        store_fail(store, -ENOMEM, "out of memory");
        return;
    }
    file->fd = open(file->path, (file->is_readers ? O_RDONLY : O_RDWR | O_CREAT) | O_CLOEXEC, 0666);
    if (file->fd < 0 && !file->is_readers)
        store_fail(store, -errno, "%s: %s", file->path, strerror(errno));
}

void lockfile_lock(struct lockfile *file, struct store *store)
{
    while (file->fd >= 0 && flock(file->fd, file->is_readers ? LOCK_SH : LOCK_EX) != 0) {
        if (errno != EINTR) {
            store_fail(store, -errno, "cannot lock %s: %s; on a shared file system, use PostgreSQL",
                       file->path, strerror(errno));
            return;
        }
    }
}

void lockfile_unlock(struct lockfile *file)
{
    if (file->fd >= 0)
        flock(file->fd, LOCK_UN);
}

void lockfile_enter(struct lockfile *file, struct store *store)
{
    char place[PLACE_SIZE] = "";
    struct stat status;
    if (store->error || file->fd < 0)
        return;
    if (pread(file->fd, place, sizeof place - 1, 0) < 0 || fstat(file->fd, &status) != 0) {
        store_fail(store, -errno, "%s: %s", file->path, strerror(errno));
        return;
    }
    const bool ours = strcmp(place, store->setup->machine) == 0;
    const time_t silence = time(NULL) - status.st_mtime;
    if (!ours && *place && (file->entered || silence < SILENCE_SECONDS || others_use(file))) {
        file->entered = false;
        store_fail(store, -EBUSY,
                   "this SQLite ledger is in use on another machine or container (%.*s), or was in "
                   "the last %d seconds; machines can only share a PostgreSQL ledger",
                   (int)strcspn(place, " "), place, SILENCE_SECONDS);
        return;
    }
    if (file->is_readers)
        return;
    if (!ours || silence > 1) {
        const size_t len = strlen(store->setup->machine) + 1;
        if (pwrite(file->fd, store->setup->machine, len, 0) != (ssize_t)len ||
            (!ours && fsync(file->fd)))
            store_fail(store, -errno, "%s: %s", file->path, strerror(errno));
    }
    if (!file->entered)
        mark_use(file, F_RDLCK);
    file->entered = true;
}

bool lockfile_names_user(const struct lockfile *file)
{
    struct stat status;
    return file->fd >= 0 && fstat(file->fd, &status) == 0 && status.st_size > 0;
}

bool lockfile_is_last(const struct lockfile *file)
{
    return file->entered && !others_use(file);
}

void lockfile_close(struct lockfile *file, enum lockfile_end how)
{
    if (how != LOCKFILE_LEAVE &&
        (how == LOCKFILE_REMOVE ? unlink(file->path) : ftruncate(file->fd, 0)))
        file->entered = false; /* then the next machine only has to wait */
    if (file->fd >= 0) {
        /* A spawn in flight holds a copy of the descriptor, so closing would not be enough. */
        mark_use(file, F_UNLCK);
        lockfile_unlock(file);
        close(file->fd);
    }
    free(file->path);
    *file = (struct lockfile){.fd = -1};
}
