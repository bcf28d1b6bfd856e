#include "ledger/dbfile.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define APPLICATION_ID "2003134834" /* "weir" */

/* Offsets in SQLite's header. */
enum { WRITE_VERSION = 18, USER_VERSION_END = 63, HEADER_SIZE = 100, WAL_VERSION = 2 };

bool dbfile_check(struct dbfile *file, int rc)
{
    struct store *store = file->store;
    const char *name = store->setup->where;
    const int system = sqlite3_system_errno(file->db);
    switch (rc & 0xff) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE: return true;
    case SQLITE_NOTADB:
        store_fail(store, -EBADMSG, "%s is not a weir ledger, nor any SQLite database", name);
        break;
    case SQLITE_CORRUPT: store_fail(store, -EBADMSG, "%s is damaged or truncated", name); break;
    case SQLITE_READONLY:
        store_fail(store, -EROFS, "%s, or its directory, is read-only", name);
        break;
    case SQLITE_FULL: store_fail(store, -ENOSPC, "%s: the disk is full", name); break;
    case SQLITE_CONSTRAINT: store_fail(store, STORE_LOST, STORE_LOST_MESSAGE); break;
    case SQLITE_BUSY:
        store_fail(store, STORE_TRY_AGAIN, "%s is locked by another program", name);
        break;
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
        store_fail(store, system ? -system : -EIO, "%s: %s", name,
                   system ? strerror(system) : sqlite3_errstr(rc));
        break;
    default:
        store_fail(store, rc == SQLITE_NOMEM ? -ENOMEM : -EIO, "%s: %s", name,
                   sqlite3_errmsg(file->db));
    }
    return false;
}

int64_t dbfile_execute(struct dbfile *file, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    if (file->store->error ||
        !dbfile_check(file, sqlite3_prepare_v2(file->db, sql, -1, &statement, NULL)))
        return 0;
    const int rc = sqlite3_step(statement);
    const int64_t value =
        dbfile_check(file, rc) && rc == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return value;
}

/* ---- The files beside it ---- */

static const char *side_path(const struct dbfile *file, const char *suffix, char *path)
{
    snprintf(path, PATH_MAX, "%s%s", file->path, suffix);
    return path;
}

/* 0 if there is no such file. */
static ino_t inode_of(const struct dbfile *file, const char *suffix)
{
    char path[PATH_MAX];
    struct stat status;
    return stat(side_path(file, suffix, path), &status) == 0 ? status.st_ino : 0;
}

/* Whoever may write the ledger must be able to write these, whoever made them. */
static void share(const struct dbfile *file, const char *suffix)
{
    char path[PATH_MAX];
    struct stat ledger;
    if (stat(file->path, &ledger) == 0 &&
        lchown(side_path(file, suffix, path), geteuid() == 0 ? ledger.st_uid : (uid_t)-1,
               ledger.st_gid) == 0)
        chmod(path, ledger.st_mode & 0666);
}

/* ---- Opening ---- */

static bool connect_as(struct dbfile *file, const char *name, int flags)
{
    if (!dbfile_check(file,
                      name ? sqlite3_open_v2(name, &file->db, flags | SQLITE_OPEN_NOMUTEX, NULL)
                           : SQLITE_NOMEM))
        return false;
    sqlite3_busy_timeout(file->db, 5000); /* for programs that do not know of the lock file */
    return true;
}

/* Through SQLite's own descriptor: closing one of ours would drop this process's locks. */
static void read_header(const struct dbfile *file, unsigned char *header)
{
    sqlite3_file *raw = NULL;
    memset(header, 0, HEADER_SIZE);
    sqlite3_file_control(file->db, "main", SQLITE_FCNTL_FILE_POINTER, &raw);
    if (raw && raw->pMethods)
        raw->pMethods->xRead(raw, header, HEADER_SIZE, 0);
    if (memcmp(header, "SQLite format 3", 16) != 0)
        memset(header, 0, HEADER_SIZE);
}

/* Returns whether the file is ours, or empty. The header's user version says that it was in use. If
 * so, its last commits were in the log, and a runner that crashed would have left the lock file. */
static bool check_contents(struct dbfile *file, const unsigned char *header, bool is_alone)
{
    struct store *store = file->store;
    const bool is_ours = dbfile_execute(file, "SELECT application_id = " APPLICATION_ID
                                              " FROM pragma_application_id");
    const bool is_empty =
        !is_ours && dbfile_execute(file, "SELECT count(*) FROM sqlite_master") == 0;
    if (!is_ours && !is_empty)
        store_fail(store, -EBADMSG, "%s is not a weir ledger: it is another program's database",
                   store->setup->where);
    else if (is_alone &&
             (is_ours ? header[USER_VERSION_END] : header[WRITE_VERSION] == WAL_VERSION))
        store_fail(store, -EBADMSG,
                   "%s was copied or moved while in use, and lacks the results that are in its "
                   "-wal file; bring "
                   "that too, or if you know that it is whole, run PRAGMA user_version = 0 on it "
                   "with sqlite3",
                   store->setup->where);
    return is_ours;
}

void dbfile_open(struct dbfile *file, struct store *store)
{
    const struct store_setup *setup = store->setup;
    *file = (struct dbfile){.store = store, .lockfile.fd = -1};
    /* SQLite would make it 0644, whatever the umask says of the group. */
    const int fd =
        setup->read_only ? -1 : open(setup->where, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd >= 0)
        close(fd);
    const int error = fd < 0 && !setup->read_only && errno != EEXIST ? errno : 0;
    /* An absolute path also keeps SQLite from taking :memory: or file:x as anything else. */
    if (!(store->path = file->path = realpath(setup->where, NULL))) {
        store_fail(store, error ? -error : -errno, "%s: %s", setup->where,
                   strerror(error ? error : errno));
        return;
    }
    if (setup->read_only || !connect_as(file, file->path, SQLITE_OPEN_READWRITE) ||
        (sqlite3_db_readonly(file->db, "main") && !dbfile_check(file, SQLITE_READONLY)))
        return;

    unsigned char header[HEADER_SIZE];
    lockfile_open(&file->lockfile, store);
    lockfile_lock(&file->lockfile, store);
    const bool is_alone = !inode_of(file, "-wal") && !lockfile_names_user(&file->lockfile);
    lockfile_enter(&file->lockfile, store);
    read_header(file, header);
    const bool is_ours = check_contents(file, header, is_alone);
    file->is_refused = store->error == -EBADMSG;
    file->inode = inode_of(file, "");
    dbfile_execute(file, "PRAGMA synchronous = FULL");
    dbfile_execute(file, "PRAGMA wal_autocheckpoint = 4000");
    if (!is_ours)
        dbfile_execute(file, "PRAGMA application_id = " APPLICATION_ID);
    if (!store->error)
        share(file, "-lock");
    lockfile_unlock(&file->lockfile);
}

void dbfile_start_writing(struct dbfile *file)
{
    lockfile_lock(&file->lockfile, file->store);
    if (dbfile_execute(file, "PRAGMA user_version") == 0) {
        dbfile_execute(file, "PRAGMA user_version = 1");
        dbfile_execute(file,
                       "PRAGMA wal_checkpoint(FULL)"); /* the mark must be in the file itself */
    }
    dbfile_execute(file, "PRAGMA journal_mode = WAL");
    dbfile_execute(file, "SELECT count(*) FROM sqlite_master"); /* which opens the log */
    share(file, "-wal");
    share(file, "-shm");
    file->log_inode = inode_of(file, "-wal");
    file->is_writing = true;
    lockfile_unlock(&file->lockfile);
}

static bool has_moved(const struct dbfile *file)
{
    return inode_of(file, "") != file->inode ||
           (file->log_inode && inode_of(file, "-wal") != file->log_inode);
}

void dbfile_check_place(struct dbfile *file)
{
    if (has_moved(file))
        store_fail(file->store, STORE_LOST,
                   "%s or its -wal file was moved or removed during the run",
                   file->store->setup->where);
}

/* ---- A reader's visit ---- */

static char *uri_of(const char *path, const char *options)
{
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, "file:");
    for (; *path; path++)
        sqlite3_str_appendf(uri, strchr("%?#", *path) ? "%%%02x" : "%c", *path);
    sqlite3_str_appendf(uri, "?%s", options);
    return sqlite3_str_finish(uri);
}

void dbfile_visit(struct dbfile *file)
{
    struct store *store = file->store;
    lockfile_open(&file->lockfile, store);
    /* With no log, we keep a runner from starting one under us. */
    if (!inode_of(file, "-wal"))
        lockfile_lock(&file->lockfile, store);
    lockfile_enter(&file->lockfile, store);
    const bool has_log = inode_of(file, "-wal"), has_index = inode_of(file, "-shm");
    /* Only a writer can roll back what a runner left when it was killed on its way in or out. */
    if (store->error ||
        !connect_as(file, file->path,
                    inode_of(file, "-journal") ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY))
        return;

    /* SQLite would make whichever of the two is missing, under the reader's name. */
    unsigned char header[HEADER_SIZE];
    read_header(file, header);
    if (header[WRITE_VERSION] == WAL_VERSION && !(has_log && has_index)) {
        char *uri = uri_of(file->path, has_log ? "vfs=unix-none" : "immutable=1");
        sqlite3_close(file->db);
        file->db = NULL;
        if (connect_as(file, uri, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI))
            sqlite3_db_config(file->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        sqlite3_free(uri);
        dbfile_execute(file, "PRAGMA locking_mode = EXCLUSIVE"); /* keeps the index in memory */
    }
    if (!file->inode)
        check_contents(file, header, !has_log && !lockfile_names_user(&file->lockfile));
    file->inode = inode_of(file, "");
}

void dbfile_leave(struct dbfile *file)
{
    sqlite3_close(file->db);
    file->db = NULL;
    lockfile_close(&file->lockfile, LOCKFILE_LEAVE);
}

/* ---- Closing ---- */

/* Returns whether the file alone is whole now. Leaving the log's mode needs every other connection
 * gone, and a reader's lasts for one transaction. If one stays, a checkpoint does as well. */
static bool fold_log_in(struct dbfile *file, bool is_in_place)
{
    if (sqlite3_exec(file->db, "PRAGMA user_version = 0", NULL, NULL, NULL) != SQLITE_OK)
        return false;
    for (int tries = 0; is_in_place && tries < 50; tries++, usleep(10000))
        if (sqlite3_exec(file->db, "PRAGMA journal_mode = DELETE", NULL, NULL, NULL) == SQLITE_OK)
            return true;
    return sqlite3_wal_checkpoint_v2(file->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ==
           SQLITE_OK;
}

/* Closing may checkpoint, so it is under the lock, and not done to a file that is not ours to use.
 */
void dbfile_close(struct dbfile *file)
{
    lockfile_lock(&file->lockfile, file->store);
    const bool is_last = lockfile_is_last(&file->lockfile),
               is_in_place = file->path && !has_moved(file);
    bool is_whole = true;
    if (file->db && is_last && !file->is_refused) {
        file->store->error = 0;
        is_whole = (!file->is_writing && !dbfile_execute(file, "PRAGMA user_version")) ||
                   fold_log_in(file, is_in_place);
    }
    if (file->db && !(file->lockfile.entered && (is_in_place || !file->inode)))
        sqlite3_db_config(file->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(file->db);
    lockfile_close(&file->lockfile, !is_last || !is_whole ? LOCKFILE_LEAVE
                                    : file->is_refused    ? LOCKFILE_REMOVE
                                                          : LOCKFILE_EMPTY);
    free(file->path);
}
