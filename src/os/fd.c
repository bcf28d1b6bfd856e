#include "os/fd.h"

#include "base/temp.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

int os_fd_keep(int fd)
{
    if (fd < 0)
        return -errno;
    if (fd > STDERR_FILENO)
        return fd;
    const int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int rc = moved < 0 ? -errno : moved;
    close(fd);
    return rc;
}

int os_pipe(int ends[2])
{
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -errno;
    ends[0] = os_fd_keep(ends[0]);
    ends[1] = os_fd_keep(ends[1]);
    const int rc = ends[0] < 0 ? ends[0] : ends[1] < 0 ? ends[1] : 0;
    if (rc < 0) {
        os_close(&ends[0]);
        os_close(&ends[1]);
    }
    return rc;
}

void os_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

int os_event_open(void)
{
    return os_fd_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

void os_event_raise(int fd)
{
    eventfd_write(fd, 1);
}

void os_event_clear(int fd)
{
    eventfd_t count;
    eventfd_read(fd, &count);
}

int os_memory_file(const char *data, size_t len)
{
    int fd = os_fd_keep(memfd_create("input", MFD_CLOEXEC));
    const int rc = fd < 0 ? fd : temp_write(fd, data, len, 0);
    if (rc < 0)
        os_close(&fd);
    return rc < 0 ? rc : fd;
}

#define GET_GENERATION _IOR('v', 1, long) /* FS_IOC_GETVERSION, from a header that musl lacks */

struct os_file_id os_file_id(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return (struct os_file_id){.access = -1};
    struct os_file_id id = {status.st_dev, status.st_ino, 0, S_ISREG(status.st_mode),
                            fcntl(fd, F_GETFL) & O_ACCMODE};
    if (id.is_regular)
        syscall(SYS_ioctl, fd, GET_GENERATION, &id.generation); /* each libc types it differently */
    return id;
}

bool os_is_same_file(int fd, const struct os_file_id *id)
{
    const struct os_file_id now = os_file_id(fd);
    return now.access >= 0 && now.access == id->access && now.device == id->device &&
           now.inode == id->inode && now.generation == id->generation;
}

static int open_terminal(void)
{
    return open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

bool os_has_terminal(void)
{
    int fd = open_terminal();
    const bool may_have = fd >= 0 || errno == EMFILE || errno == ENFILE;
    os_close(&fd);
    return may_have;
}

bool os_terminal_stops_writers(void)
{
    struct termios settings;
    int fd = open_terminal();
    const bool stops = fd >= 0 && tcgetattr(fd, &settings) == 0 && (settings.c_lflag & TOSTOP);
    os_close(&fd);
    return stops;
}

ssize_t os_read_file(int dir, const char *path, char *text, size_t size)
{
    text[0] = '\0';
    const int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    ssize_t len = read(fd, text, size - 1);
    if (len < 0)
        len = -errno;
    else
        text[len] = '\0';
    close(fd);
    return len;
}
