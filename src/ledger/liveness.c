#include "ledger/liveness.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* Not TMPDIR, which differs between the runners of one machine. */
static const char *const directories[] = {"/dev/shm", "/tmp"};
enum { DIRECTORIES = sizeof directories / sizeof *directories, HIGH_FD = 100 };

static struct flock byte_of(int64_t runner, bool children, short type)
{
    return (struct flock){.l_type = type, .l_start = 2 * runner + children, .l_len = 1};
}

static void name_place(const struct liveness *liveness, const struct stat *file, char *place)
{
    snprintf(place, PLACE_SIZE, "%s %s %jx:%jx", liveness->host, liveness->boot,
             (uintmax_t)file->st_dev, (uintmax_t)file->st_ino);
}

int liveness_open(struct liveness *liveness)
{
    *liveness = (struct liveness){.own_fd = -1, .children_fd = -1, .heirloom_fd = -1};
    uint64_t random;
    struct stat null;
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    const int rc = fd >= 0 && read(fd, liveness->boot, 36) > 0 ? 0 : -errno;
    if (fd >= 0)
        close(fd);
    if (rc < 0)
        return rc;
    if (getrandom(&random, sizeof random, 0) < 0 || stat("/dev/null", &null) != 0 ||
        gethostname(liveness->host, sizeof liveness->host) != 0)
        return -errno;
    liveness->runner = (int64_t)(random >> 3 | 1);
    name_place(liveness, &null, liveness->machine);
    snprintf(liveness->place, PLACE_SIZE, "%s alone", liveness->host);
    return 0;
}

/* Any user may have made it, so it must be a plain, empty file: children get it as their input. */
static int open_shared(const char *directory, bool creates, struct stat *status)
{
    char path[64];
    snprintf(path, sizeof path, "%s/weir-runners", directory);
    const int made = creates ? open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444) : -1;
    if (made >= 0) {
        fchmod(made, 0444);
        close(made);
    }
    const int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && (fstat(fd, status) != 0 || !S_ISREG(status->st_mode) || status->st_size > 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

static bool hold(int fd, int64_t runner, bool children)
{
    struct flock byte = byte_of(runner, children, F_RDLCK);
    return fd >= 0 && fcntl(fd, F_OFD_SETLK, &byte) == 0;
}

void liveness_announce(struct liveness *liveness)
{
    for (size_t i = 0; !liveness->directory && i < DIRECTORIES; i++) {
        struct stat own, children;
        liveness->own_fd = open_shared(directories[i], true, &own);
        liveness->children_fd = open_shared(directories[i], false, &children);
        if (!hold(liveness->own_fd, liveness->runner, false) ||
            !hold(liveness->children_fd, liveness->runner, true) || own.st_ino != children.st_ino) {
            liveness_close(liveness);
            continue;
        }
        flock(liveness->own_fd, LOCK_SH | LOCK_NB);        /* which keeps systemd-tmpfiles off it */
        lseek(liveness->children_fd, INT32_MAX, SEEK_SET); /* past whatever its owner may write */
        name_place(liveness, &own, liveness->place);
        liveness->directory = directories[i];
    }
}

void liveness_bequeath(struct liveness *liveness)
{
    if (liveness->heirloom_fd < 0 &&
        liveness->children_fd >= 0) /* clear of a script's own numbers */
        liveness->heirloom_fd = fcntl(liveness->children_fd, F_DUPFD, HIGH_FD);
    if (liveness->heirloom_fd < 0 && liveness->children_fd >= 0)
        liveness->heirloom_fd = fcntl(liveness->children_fd, F_DUPFD, 10);
}

void liveness_close(struct liveness *liveness)
{
    int *const fds[] = {&liveness->own_fd, &liveness->children_fd, &liveness->heirloom_fd};
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++) {
        if (*fds[i] >= 0)
            close(*fds[i]);
        *fds[i] = -1;
    }
}

static bool is_held(int fd, int64_t runner, bool children)
{
    struct flock byte = byte_of(runner, children, F_WRLCK);
    return fcntl(fd, F_OFD_GETLK, &byte) != 0 || byte.l_type != F_UNLCK;
}

bool liveness_of(const struct liveness *liveness, int64_t runner, const char *place,
                 enum vitals *vitals, const char **directory)
{
    /* A runner of format 1 has its locks on /dev/null. */
    int fd = strcmp(place, liveness->machine) == 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    *directory = NULL;
    for (size_t i = 0; fd < 0 && i < DIRECTORIES; i++) {
        struct stat status;
        char here[PLACE_SIZE];
        if ((fd = open_shared(directories[i], false, &status)) < 0)
            continue;
        name_place(liveness, &status, here);
        *directory = directories[i];
        if (strcmp(here, place) != 0) {
            close(fd);
            fd = -1;
        }
    }
    if (fd < 0)
        return false;
    *vitals = is_held(fd, runner, false)  ? VITALS_ALIVE
              : is_held(fd, runner, true) ? VITALS_CHILDREN_REMAIN
                                          : VITALS_DEAD;
    close(fd);
    return true;
}
