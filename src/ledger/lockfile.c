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

void lockfile_open(struct lockfile *file, struct store *store, const char *database,
                   const struct store_setup *setup)
{
    file->place = setup->place;
    if (asprintf(&file->path, "%s-lock", database) < 0) {
        file->path = NULL;
        store_fail(store, -ENOMEM, "out of memory");
        return;
    }
    file->fd = open(file->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file->fd < 0 && !(setup->read_only && (errno == EACCES || errno == EROFS)))
        store_fail(store, -errno, "%s: %s", file->path, strerror(errno));
}

void lockfile_lock(struct lockfile *file, struct store *store)
{
    while (file->fd >= 0 && flock(file->fd, LOCK_EX) != 0) {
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
    const bool ours = strcmp(place, file->place) == 0;
    const time_t silence = time(NULL) - status.st_mtime;
    if (!ours && *place && (file->entered || silence < SILENCE_SECONDS || others_use(file))) {
        file->entered = false;
        store_fail(store, -EBUSY,
                   "this SQLite ledger is in use on another machine or container (%.*s), or was in "
                   "the last %d seconds; machines can only share a PostgreSQL ledger",
                   (int)strcspn(place, " "), place, SILENCE_SECONDS);
        return;
    }
    if (!ours || silence > 1) {
        const size_t len = strlen(file->place) + 1;
        if (pwrite(file->fd, file->place, len, 0) != (ssize_t)len || (!ours && fsync(file->fd)))
            store_fail(store, -errno, "%s: %s", file->path, strerror(errno));
    }
    if (!file->entered)
        mark_use(file, F_RDLCK);
    file->entered = true;
}

/* Under the lock. The last to leave lets another machine in at once. */
void lockfile_close(struct lockfile *file, bool remove)
{
    if (file->entered && !others_use(file) &&
        (remove ? unlink(file->path) : ftruncate(file->fd, 0)))
        file->entered = false; /* then it only has to wait */
    if (file->fd >= 0) {
        /* A spawn in flight holds a copy of the descriptor, so closing would not be enough. */
        mark_use(file, F_UNLCK);
        lockfile_unlock(file);
        close(file->fd);
    }
    free(file->path);
}
