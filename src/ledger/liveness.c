#include "ledger/liveness.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static struct flock byte_of(int64_t runner, bool children, short type)
{
    return (struct flock){.l_type = type, .l_start = 2 * runner + children, .l_len = 1};
}

static int hold(int *fd, int64_t runner, bool children)
{
    struct flock byte = byte_of(runner, children, F_RDLCK);
    *fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return *fd >= 0 && fcntl(*fd, F_OFD_SETLK, &byte) == 0 ? 0 : -errno;
}

int liveness_open(struct liveness *liveness)
{
    liveness->own_fd = liveness->children_fd = -1;
    uint64_t random;
    char boot[40] = "";
    struct stat null;
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    const int rc = fd >= 0 && read(fd, boot, 36) > 0 ? 0 : -errno;
    if (fd >= 0)
        close(fd);
    if (rc < 0)
        return rc;
    if (getrandom(&random, sizeof random, 0) < 0 || stat("/dev/null", &null) != 0 ||
        gethostname(liveness->host, sizeof liveness->host) != 0)
        return -errno;
    liveness->runner = (int64_t)(random >> 3 | 1);
    snprintf(liveness->place, sizeof liveness->place, "%s %s %jx:%jx", liveness->host, boot,
             (uintmax_t)null.st_dev, (uintmax_t)null.st_ino);
    const int held = hold(&liveness->own_fd, liveness->runner, false);
    return held < 0 ? held : hold(&liveness->children_fd, liveness->runner, true);
}

void liveness_close(struct liveness *liveness)
{
    if (liveness->own_fd >= 0)
        close(liveness->own_fd);
    if (liveness->children_fd >= 0)
        close(liveness->children_fd);
}

static bool is_held(const struct liveness *liveness, int64_t runner, bool children)
{
    struct flock byte = byte_of(runner, children, F_WRLCK);
    return fcntl(liveness->own_fd, F_OFD_GETLK, &byte) != 0 || byte.l_type != F_UNLCK;
}

enum vitals liveness_of(const struct liveness *liveness, int64_t runner)
{
    if (runner == liveness->runner || is_held(liveness, runner, false))
        return VITALS_ALIVE;
    return is_held(liveness, runner, true) ? VITALS_CHILDREN_REMAIN : VITALS_DEAD;
}
