/* Children that want the terminal.
 *
 * A child is in a background process group of the host's session. It may write to the terminal. If
 * it reads it, or changes its settings, the kernel stops it and tells nobody but its parent, which
 * a pidfd does not pass on. So while there are children and a terminal, we look now and then. */
#include "process/internal.h"

#include <signal.h>
#include <sys/wait.h>

/* A look at the leaders, or at a snapshot, is followed by a pause this many times as long. */
enum { REST = 1000 };
#define LONGEST_REST WEIR_SEC(30)

static bool is_leader_stopped_for_terminal(const struct tree *tree)
{
    siginfo_t info = {0};
    return !tree->is_reaped &&
           waitid(P_PID, (id_t)tree->leader, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid != 0 && (info.si_status == SIGTTIN || info.si_status == SIGTTOU);
}

static bool has_any_stopped(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->count; i++)
        if (is_stopped_for_terminal(&snapshot->processes[i]))
            return true;
    return false;
}

/* The kernel stops the whole group, so the leader usually shows it. Only a snapshot shows a
 * descendant in a group of its own, as under timeout(1). */
weir_ns terminal_check(struct processes *owner, struct snapshot *snapshot)
{
    const weir_ns start = clock_read(CLOCK_THREAD_CPUTIME_ID);
    if (!owner->reaper.children.first || !os_has_terminal())
        return WEIR_FOREVER;
    const bool searches = snapshot && has_any_stopped(snapshot);
    list_each (it, &owner->reaper.children) {
        struct child *child = child_at(it);
        struct tree *tree = &child->execution.tree;
        if (child_state(child) > CHILD_DRAINING || !tree->has_own_group)
            continue;
        if (is_leader_stopped_for_terminal(tree) ||
            (searches && tree_wants_terminal(tree, snapshot))) {
            child->execution.wants_terminal = true;
            child_remind(child, 0);
        }
    }
    return terminal_rest(start);
}

weir_ns terminal_rest(weir_ns cpu_at_start)
{
    const weir_ns rest = (clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_at_start) * REST;
    return clock_now() + (rest < TERMINAL_CHECK ? TERMINAL_CHECK
                          : rest < LONGEST_REST ? rest
                                                : LONGEST_REST);
}
