/* A SQLite ledger as files on a disk.
 *
 * While runners use it, it has a write-ahead log. The last to leave folds the log in and goes back
 * to SQLite's plain mode, so a ledger at rest is one whole file that any program can read without
 * making others. For that to work, a reader of ours is connected only during a transaction. */
#ifndef WEIR_LEDGER_DBFILE_H
#define WEIR_LEDGER_DBFILE_H

#include "ledger/lockfile.h"

#include <sqlite3.h>
#include <sys/stat.h>

struct dbfile {
    struct store *store;
    char *path;
    sqlite3 *db;
    struct lockfile lockfile;
    ino_t inode, log_inode; /* that we are using */
    bool is_refused, is_writing;
};

/* These report through store_fail. */
void dbfile_open(struct dbfile *file, struct store *store); /* connects, unless it is to read */
void dbfile_start_writing(struct dbfile *file);
void dbfile_check_place(struct dbfile *file); /* that a commit would be where others will look */
void dbfile_visit(struct dbfile *file);
void dbfile_leave(struct dbfile *file);
void dbfile_close(struct dbfile *file);

bool dbfile_check(struct dbfile *file, int rc);
int64_t dbfile_execute(struct dbfile *file, const char *sql); /* gives the first value, if any */

#endif
