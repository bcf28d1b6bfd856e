/* Descriptors. Those that the library keeps are close-on-exec, and above 2 even in a host that
 * has closed its standard streams, where a stray printf would otherwise land in them. */
#ifndef WEIR_OS_FD_H
#define WEIR_OS_FD_H

#include <sys/types.h>

/* Takes what an open-like call returned, with errno intact. Gives a descriptor or -errno. */
int os_fd_keep(int fd);
int os_pipe(int ends[2]);
void os_close(int *fd); /* if it is open; leaves -1 */

int os_event_open(void);
void os_event_raise(int fd); /* async-signal-safe */
void os_event_clear(int fd);

/* Reads a small file in one go. The text is NUL-terminated, and empty on failure. */
ssize_t os_read_file(int dir, const char *path, char *text, size_t size);

#endif
