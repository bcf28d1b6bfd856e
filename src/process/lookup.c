/* Finding the program, as `cd DIR && PROGRAM` would with the child's PATH.
 *
 * posix_spawnp would search the host's PATH, and under Valgrind a failed posix_spawn looks like a
 * child that exited 127. Checking first also tells a bad directory from a missing program. */
#include "process/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int check(const char *path, mode_t type, int wrong_type)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return -errno;
    if ((status.st_mode & S_IFMT) != type)
        return -wrong_type;
    /* Old container runtimes refuse the system call behind AT_EACCESS. */
    if (faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0 || (errno == EPERM && !access(path, X_OK)))
        return 0;
    return -errno;
}

int lookup_directory(const char *cwd)
{
    return cwd ? check(cwd, S_IFDIR, ENOTDIR) : 0;
}

/* `path` as the host must spell it. NULL if that does not fit in the buffer's PATH_MAX bytes. */
static const char *from_here(const char *path, const char *cwd, char *buffer)
{
    if (!cwd || *path == '/')
        return path;
    return snprintf(buffer, PATH_MAX, "%s/%s", cwd, path) < PATH_MAX ? buffer : NULL;
}

static bool exists(const char *path, const char *cwd)
{
    char buffer[PATH_MAX];
    const char *file = from_here(path, cwd, buffer);
    return file && access(file, F_OK) == 0;
}

/* `path` is what the child will use, after it has changed directory. */
static int try_path(const char *dir, int dir_len, const char *name, const char *cwd, char *path)
{
    char buffer[PATH_MAX];
    if (snprintf(path, PATH_MAX, "%.*s%s%s", dir_len, dir, dir_len ? "/" : "", name) >= PATH_MAX)
        return -ENAMETOOLONG;
    const char *file = from_here(path, cwd, buffer);
    return file ? check(file, S_IFREG, EACCES) : -ENAMETOOLONG;
}

int lookup_program(const char *name, const char *search, const char *cwd, char *path)
{
    if (*name == '\0' || strchr(name, '/'))
        return *name ? try_path("", 0, name, cwd, path) : -ENOENT;
    int outcome = -ENOENT;
    for (const char *dir = search ? search : "/usr/local/bin:/usr/bin:/bin";; dir++) {
        const size_t len = strcspn(dir, ":");
        const int rc = try_path(dir, (int)len, name, cwd, path);
        if (rc == 0)
            return 0;
        if (rc == -EACCES && exists(path, cwd)) /* the file's fault, not the directory's */
            outcome = rc;
        dir += len;
        if (*dir == '\0')
            return outcome;
    }
}

/* A program for another machine must not be read as a script, where any > in it would make a file.
 */
bool lookup_is_text(const char *path, const char *cwd)
{
    char buffer[PATH_MAX], start[128];
    const char *file = from_here(path, cwd, buffer);
    const ssize_t len = file ? os_read_file(AT_FDCWD, file, start, sizeof start) : -1;
    return len >= 0 && strlen(start) == (size_t)len;
}
