#include "os/child.h"

#include "os/fd.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int os_pidfd_open(pid_t pid)
{
#ifdef SYS_pidfd_open
    return os_fd_keep((int)syscall(SYS_pidfd_open, pid, 0));
#else
    (void)pid;
    return -ENOSYS;
#endif
}

int os_pidfd_signal(int pidfd, int sig)
{
#ifdef SYS_pidfd_send_signal
    return syscall(SYS_pidfd_send_signal, pidfd, sig, NULL, 0) == 0 ? 0 : -errno;
#else
    (void)pidfd, (void)sig;
    return -ENOSYS;
#endif
}

int os_death_pipe_open(struct os_death_pipe *pipe, int sig)
{
    const int rc = os_pipe(pipe->ends);
    for (int i = 0; rc == 0 && i < 2; i++)
        if (fcntl(pipe->ends[i], F_SETSIG, sig) != 0 || fcntl(pipe->ends[i], F_SETFL, O_ASYNC) != 0)
            return -errno;
    if (rc == 0) /* it carries no data, and a user's pipes share a budget */
        fcntl(pipe->ends[0], F_SETPIPE_SZ, 1);
    return rc;
}

/* Closing is no way to disarm it: a spawn in flight holds copies, and may close them last. */
void os_death_pipe_aim(const struct os_death_pipe *pipe, pid_t pid, bool whole_group)
{
    const struct f_owner_ex owner = {whole_group ? F_OWNER_PGRP : F_OWNER_PID, pid};
    for (int i = 0; i < 2; i++)
        fcntl(pipe->ends[i], F_SETOWN_EX, &owner);
}

void os_death_pipe_close(struct os_death_pipe *pipe)
{
    os_close(&pipe->ends[0]);
    os_close(&pipe->ends[1]);
}

#ifdef HAVE_POSIX_SPAWN_FILE_ACTIONS_ADDCLOSEFROM_NP

int os_spawn_close_rest(posix_spawn_file_actions_t *actions)
{
    return posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1);
}

#else

/* Ours are close-on-exec already, so this is about those that the host has left open. */
int os_spawn_close_rest(posix_spawn_file_actions_t *actions)
{
    DIR *dir = opendir("/proc/self/fd");
    if (!dir)
        return errno == ENOENT ? 0 : errno;
    int rc = 0;
    for (const struct dirent *entry; rc == 0 && (entry = readdir(dir));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            rc = posix_spawn_file_actions_addclose(actions, fd);
    }
    closedir(dir);
    return rc;
}

#endif
