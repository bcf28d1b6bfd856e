/* Finding the program, as `cd DIR && PROGRAM` would with the child's PATH.
 *
 * posix_spawnp would search the host's PATH, and under Valgrind a failed posix_spawn looks like a
 * child that exited 127. Checking first also tells a bad directory from a missing program. */
#include "process/process.h"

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
    return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0 ? 0 : -errno;
}

int lookup_directory(const char *cwd)
{
    return cwd ? check(cwd, S_IFDIR, ENOTDIR) : 0;
}

/* `path` is what the child will use, after it has changed directory. */
static int try_path(const char *dir, int dir_len, const char *name, const char *cwd, char *path)
{
    char from_here[PATH_MAX];
    if (snprintf(path, PATH_MAX, "%.*s%s%s", dir_len, dir, dir_len ? "/" : "", name) >= PATH_MAX)
        return -ENAMETOOLONG;
    if (!cwd || *path == '/')
        return check(path, S_IFREG, EACCES);
    if (snprintf(from_here, sizeof from_here, "%s/%s", cwd, path) >= PATH_MAX)
        return -ENAMETOOLONG;
    return check(from_here, S_IFREG, EACCES);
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
        if (rc == -EACCES && access(path, F_OK) == 0) /* the file's fault, not the directory's */
            outcome = rc;
        dir += len;
        if (*dir == '\0')
            return outcome;
    }
}
