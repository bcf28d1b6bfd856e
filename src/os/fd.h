/* Descriptors. Those that the library keeps are close-on-exec, and above 2 even in a host that
 * has closed its standard streams, where a stray printf would otherwise land in them. */
#ifndef WEIR_OS_FD_H
#define WEIR_OS_FD_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Takes what an open-like call returned, with errno intact. Gives a descriptor or -errno. */
int os_fd_keep(int fd);
int os_pipe(int ends[2]);
void os_close(int *fd); /* if it is open; leaves -1 */

int os_event_open(void);
void os_event_raise(int fd); /* async-signal-safe */
void os_event_clear(int fd);

/* A file without a name that holds a copy of the data, to be read from its start. */
int os_memory_file(const char *data, size_t len);

/* What tells an open file from another that has since got its descriptor's number. */
struct os_file_id {
    uint64_t device, inode;
    long generation; /* a deleted file's inode is soon used again */
    bool is_regular;
    int access; /* -1 if the descriptor is closed */
};
struct os_file_id os_file_id(int fd);
bool os_is_same_file(int fd, const struct os_file_id *id);

bool os_has_terminal(void);
bool os_terminal_stops_writers(void); /* in background groups, after `stty tostop` */

/* Reads a small file in one go. The text is NUL-terminated, and empty on failure. */
ssize_t os_read_file(int dir, const char *path, char *text, size_t size);

#endif
