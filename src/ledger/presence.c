#include "ledger/presence.h"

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

int presence_open(struct presence *presence)
{
    presence->own_fd = presence->children_fd = -1;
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
        gethostname(presence->host, sizeof presence->host) != 0)
        return -errno;
    presence->runner = (int64_t)(random >> 3 | 1);
    snprintf(presence->place, sizeof presence->place, "%s %s %jx:%jx", presence->host, boot,
             (uintmax_t)null.st_dev, (uintmax_t)null.st_ino);
    const int held = hold(&presence->own_fd, presence->runner, false);
    return held < 0 ? held : hold(&presence->children_fd, presence->runner, true);
}

void presence_close(struct presence *presence)
{
    if (presence->own_fd >= 0)
        close(presence->own_fd);
    if (presence->children_fd >= 0)
        close(presence->children_fd);
}

static bool is_held(const struct presence *presence, int64_t runner, bool children)
{
    struct flock byte = byte_of(runner, children, F_WRLCK);
    return fcntl(presence->own_fd, F_OFD_GETLK, &byte) != 0 || byte.l_type != F_UNLCK;
}

enum vitals presence_of(const struct presence *presence, int64_t runner)
{
    if (runner == presence->runner || is_held(presence, runner, false))
        return VITALS_ALIVE;
    return is_held(presence, runner, true) ? VITALS_CHILDREN_REMAIN : VITALS_DEAD;
}
