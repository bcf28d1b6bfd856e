/* The parts of starting and watching a child that differ between systems. */
#ifndef WEIR_OS_CHILD_H
#define WEIR_OS_CHILD_H

#include <spawn.h>
#include <sys/types.h>

int os_pidfd_open(pid_t pid); /* a descriptor or -errno */
/* Has the child close every descriptor above 2. Returns a positive errno, as its siblings do. */
int os_spawn_close_rest(posix_spawn_file_actions_t *actions);

#endif
