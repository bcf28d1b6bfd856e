/* The file beside a SQLite ledger. It does two things that SQLite does not.
 *
 * It puts writers in a queue. Before SQLite 3.51.3, a checkpoint that races another process's write
 * can lose a committed row, so every write and checkpoint happens under this lock.
 *
 * It keeps a second machine out, which would corrupt the write-ahead log just by opening it. Locks
 * cannot be trusted to cross machines, so the file also names its users' place, and they touch it
 * as they go. */
#ifndef WEIR_LEDGER_LOCKFILE_H
#define WEIR_LEDGER_LOCKFILE_H

#include "ledger/store.h"

struct lockfile {
    char *path;
    int fd; /* -1 for a reader if there is none */
    bool is_readers, entered;
};

/* These report through store_fail. A reader creates and writes nothing, and its lock is shared. */
void lockfile_open(struct lockfile *file, struct store *store);
void lockfile_lock(struct lockfile *file, struct store *store);
void lockfile_enter(struct lockfile *file,
                    struct store *store); /* before each use of the database */
void lockfile_unlock(struct lockfile *file);

/* These under the lock. */
bool lockfile_names_user(
    const struct lockfile *file); /* one is at work, or did not leave in order */
bool lockfile_is_last(const struct lockfile *file);
enum lockfile_end {
    LOCKFILE_LEAVE,
    LOCKFILE_EMPTY, /* which lets another machine in at once */
    LOCKFILE_REMOVE
};
void lockfile_close(struct lockfile *file, enum lockfile_end how);

#endif
