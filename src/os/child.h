/* The parts of starting and watching a child that are Linux's own. Failures are -errno. */
#ifndef WEIR_OS_CHILD_H
#define WEIR_OS_CHILD_H

#include <spawn.h>
#include <stdbool.h>
#include <sys/types.h>

int os_pidfd_open(pid_t pid);
int os_pidfd_signal(int pidfd, int sig);
/* Has the child close every descriptor above 2. Returns a positive errno, as its siblings do. */
int os_spawn_close_rest(posix_spawn_file_actions_t *actions);

/* A pipe that only the host holds. When the host dies, however it dies, the kernel closes one end
 * and signals the owner of the other. Either may go first, so both are set up. */
struct os_death_pipe {
    int ends[2];
};
#define OS_NO_DEATH_PIPE ((struct os_death_pipe){{-1, -1}})

int os_death_pipe_open(struct os_death_pipe *pipe, int sig);
void os_death_pipe_aim(const struct os_death_pipe *pipe, pid_t pid,
                       bool whole_group);             /* 0: nobody */
void os_death_pipe_close(struct os_death_pipe *pipe); /* when it is aimed at nobody */

#endif
