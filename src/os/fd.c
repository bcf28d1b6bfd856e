#include "os/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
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
