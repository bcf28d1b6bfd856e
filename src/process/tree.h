/* A child's tree: the process that we spawned, its process group, whatever bears its mark, those
 * that an earlier look found, and the descendants of all these. */
#ifndef WEIR_PROCESS_TREE_H
#define WEIR_PROCESS_TREE_H

#include "os/proc.h"

#include <signal.h>

struct tree_member {
    pid_t pid;
    uint64_t born;
};

struct tree {
    pid_t leader;
    uint64_t mark;
    bool has_own_group;
    bool is_reaped; /* by someone else, so the pid may no longer be the leader's */
    /* Once its parent has died, a process that has shed group and marks can only be remembered. */
    struct tree_member *known;
    size_t known_count;
};

/* Sends `sig`, unless it is 0. Returns how many live members are ours to signal. */
size_t tree_signal(struct tree *tree, struct snapshot *snapshot, int sig);
bool tree_ignores(const struct tree *tree, struct snapshot *snapshot, int sig); /* all that live */
/* Whether a member lives that is no daemon, which is to say, is still in the host's session. */
bool tree_may_write(const struct tree *tree, struct snapshot *snapshot);
bool tree_wants_terminal(const struct tree *tree, struct snapshot *snapshot);
void tree_forget(struct tree *tree);

static inline bool is_stopped_for_terminal(const struct process *process)
{
    return process->stopped_by == SIGTTIN || process->stopped_by == SIGTTOU;
}

#endif
