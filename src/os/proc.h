/* The process table, as /proc shows it, and signalling what is found there. */
#ifndef WEIR_OS_PROC_H
#define WEIR_OS_PROC_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process {
    pid_t pid, parent, group, session;
    uint64_t born;    /* tells it from a later process with the same pid */
    uint64_t ignored; /* a bit for each of the first 31 signals */
    int stopped_by;   /* a signal, or 0; always 0 before Linux 5.17 */
    bool is_alive;    /* not a zombie */
    struct process *first_child, *next_sibling;

    uint64_t parent_born; /* 0 if its parent is not in the snapshot */

    bool has_marks_read; /* process_has_mark does that when it is first asked */
    size_t mark_count;
    uint64_t marks[8]; /* the innermost, if there are more */

    bool is_listed; /* these two are the caller's, for making lists */
    struct process *next_listed;
};

/* One reading of /proc, which serves any number of trees. */
struct snapshot {
    struct process *processes; /* by pid */
    size_t count;
    bool is_complete;
    bool is_settled; /* and nobody can have been missed by forking and exiting meanwhile */
};

/* Each of these needs two free descriptors. */
void snapshot_take(struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);
struct process *snapshot_find(const struct snapshot *snapshot, pid_t pid);

/* Every signal that the library sends goes through one of these three, and none of them will
 * signal pid 0, 1 or -1, the host, or the host's group. They return 0 or -errno. */
int process_signal(const struct process *process, int sig); /* unless its pid has been reused */
int os_signal_child(pid_t unreaped, int sig);
int os_signal_group(pid_t unreaped_leader, int sig);

/* A mark is a number that a child hands down to its descendants in two ways, since each can be
 * lost.
 *
 * - The variable below, which `env -i` drops. After ours, it lists those of enclosing pools.
 * - A soft RLIMIT_RSS far above any real one. Linux has ignored that limit since 2.4. It can be set
 *   only after the spawn, so a descendant that is born very early lacks it. */
#define OS_MARK_VARIABLE "WEIR_TREE"
uint64_t os_mark_new(void);
void os_mark_child(pid_t unreaped, uint64_t mark);
bool process_has_mark(struct process *process, uint64_t mark);

#endif
