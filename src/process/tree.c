/* The leader stays an unreaped zombie until its job is over, which keeps its number, and so that of
 * its group, from being given to anyone else. */
#include "process/tree.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define each_member(member, members)                                                               \
    for (struct process * (member) = (members).first; (member); (member) = (member)->next_listed)

struct members {
    struct process *first, *last;
    size_t count;
};

static void add(struct members *members, struct process *process)
{
    if (!process || process->is_listed)
        return;
    process->is_listed = true;
    process->next_listed = NULL;
    *(members->last ? &members->last->next_listed : &members->first) = process;
    members->last = process;
    members->count++;
}

/* A group keeps its number while it has members. So if the leader was reaped and a process has that
 * pid again, the group had emptied, and any that we see now is a stranger's. */
static bool owns_group(const struct tree *tree, const struct snapshot *snapshot)
{
    return tree->has_own_group && tree->leader > 1 &&
           (!tree->is_reaped || (snapshot->is_complete && !snapshot_find(snapshot, tree->leader)));
}

/* Reading a mark costs system calls. Only an orphan needs it: a process that is younger than the
 * leader, and whose parent is not. */
static bool is_marked_orphan(const struct tree *tree, struct process *process, uint64_t since)
{
    return process->is_alive && process->born >= since && process->parent_born <= since &&
           process_has_mark(process, tree->mark);
}

static struct members find_members(const struct tree *tree, struct snapshot *snapshot)
{
    struct members members = {0};
    struct process *leader = tree->is_reaped ? NULL : snapshot_find(snapshot, tree->leader);
    const bool has_group = owns_group(tree, snapshot);
    add(&members, leader);
    for (size_t i = 0; i < snapshot->count; i++) {
        struct process *process = &snapshot->processes[i];
        if ((has_group && process->group == tree->leader) ||
            (process != leader && (leader ? is_marked_orphan(tree, process, leader->born)
                                          : process_has_mark(process, tree->mark))))
            add(&members, process);
    }
    for (size_t i = 0; i < tree->known_count; i++) {
        struct process *process = snapshot_find(snapshot, tree->known[i].pid);
        if (process && process->born == tree->known[i].born)
            add(&members, process);
    }
    each_member (member, members)
        for (struct process *child = member->first_child; child; child = child->next_sibling)
            add(&members, child);
    each_member (member, members)
        member->is_listed = false;
    return members;
}

static void remember(struct tree *tree, struct members members)
{
    struct tree_member *known = reallocarray(tree->known, members.count + 1, sizeof *known);
    if (!known)
        return; /* the old list is still true */
    tree->known = known;
    tree->known_count = 0;
    each_member (member, members)
        known[tree->known_count++] = (struct tree_member){member->pid, member->born};
}

size_t tree_signal(struct tree *tree, struct snapshot *snapshot, int sig)
{
    const struct members members = find_members(tree, snapshot);
    if (snapshot->is_complete)
        remember(tree, members);

    /* Signalling the group also reaches processes born since the snapshot. */
    const bool is_sent =
        !tree->is_reaped &&
        (tree->has_own_group ? os_signal_group : os_signal_child)(tree->leader, sig) == 0;
    size_t alive = 0;
    each_member (member, members) {
        const bool is_reached =
            is_sent && (tree->has_own_group ? member->group : member->pid) == tree->leader;
        const int rc = member->is_alive ? process_signal(member, is_reached ? 0 : sig) : -EPERM;
        alive += rc == 0 || rc == -ESRCH; /* gone since the snapshot, it may have left a child */
    }
    return alive;
}

bool tree_ignores(const struct tree *tree, struct snapshot *snapshot, int sig)
{
    each_member (member, find_members(tree, snapshot))
        if (member->is_alive && !(member->ignored >> (sig - 1) & 1))
            return false;
    return true;
}

bool tree_may_write(const struct tree *tree, struct snapshot *snapshot)
{
    const pid_t session = getsid(0);
    each_member (member, find_members(tree, snapshot))
        if (member->is_alive && member->session == session)
            return true;
    return !snapshot->is_settled;
}

bool tree_wants_terminal(const struct tree *tree, struct snapshot *snapshot)
{
    const pid_t session = getsid(0); /* a job may have a terminal of its own, as under script(1) */
    each_member (member, find_members(tree, snapshot))
        if (is_stopped_for_terminal(member) && member->session == session)
            return true;
    return false;
}

void tree_forget(struct tree *tree)
{
    free(tree->known);
    tree->known = NULL;
    tree->known_count = 0;
}
