/* Signalling a tree. Every signal that the library sends goes through send_signal below.
 *
 * The leader stays an unreaped zombie until its job is over, which keeps its number, and so that
 * of its group and session, from being given to anyone else. */
#include "process/tree.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static int send_signal(pid_t pid, bool whole_group, int sig)
{
    if (pid <= 1 || pid == getpid() || (whole_group && pid == getpgrp()))
        return -EPERM;
    return kill(whole_group ? -pid : pid, sig) == 0 ? 0 : -errno;
}

/* A session keeps its number while it has members. So if the leader was reaped and a process has
 * that pid again, the session had emptied, and any that we see now is a stranger's. */
static bool owns_session(const struct tree *tree, const struct survey *survey)
{
    return tree->own_session && tree->leader > 1 &&
           (!tree->reaped || (survey->complete && !survey_find(survey, tree->leader)));
}

/* With no session to hold it, a dead leader's pid can be reaped and reused between two looks. */
static bool owns_leader(const struct tree *tree)
{
    return !tree->reaped && (tree->own_session || !tree->exited);
}

struct marks {
    struct survey_entry *first, **end;
    size_t count;
};

static void mark(struct marks *marks, struct survey_entry *entry)
{
    if (!entry || entry->marked)
        return;
    entry->marked = true;
    entry->next_marked = NULL;
    *marks->end = entry;
    marks->end = &entry->next_marked;
    marks->count++;
}

static void mark_members(const struct tree *tree, struct survey *survey, struct marks *marks)
{
    if (owns_leader(tree))
        mark(marks, survey_find(survey, tree->leader));
    if (owns_session(tree, survey))
        for (size_t i = 0; i < survey->count; i++)
            if (survey->entries[i].session == tree->leader)
                mark(marks, &survey->entries[i]);
    for (size_t i = 0; i < tree->known_count; i++) {
        struct survey_entry *entry = survey_find(survey, tree->known[i].pid);
        if (entry && entry->born == tree->known[i].born)
            mark(marks, entry);
    }
    for (const struct survey_entry *entry = marks->first; entry; entry = entry->next_marked)
        for (struct survey_entry *child = entry->first_child; child; child = child->next_sibling)
            mark(marks, child);
}

static void remember(struct tree *tree, const struct marks *marks)
{
    struct tree_member *known = reallocarray(tree->known, marks->count + 1, sizeof *known);
    if (!known)
        return; /* the old list is still true */
    tree->known = known;
    tree->known_count = 0;
    for (const struct survey_entry *entry = marks->first; entry; entry = entry->next_marked)
        known[tree->known_count++] = (struct tree_member){entry->pid, entry->born};
}

size_t tree_signal(struct tree *tree, struct survey *survey, int sig)
{
    struct marks marks = {.end = &marks.first};
    mark_members(tree, survey, &marks);
    if (survey->complete)
        remember(tree, &marks);

    /* Signalling the group also reaches processes born since the survey. */
    const bool sent = owns_leader(tree) && send_signal(tree->leader, tree->own_session, sig) == 0;
    size_t alive = 0;
    for (struct survey_entry *entry = marks.first; entry; entry = entry->next_marked) {
        const bool reached =
            sent && (tree->own_session ? entry->group : entry->pid) == tree->leader;
        if (entry->alive) {
            const int rc = send_signal(entry->pid, false, reached ? 0 : sig);
            alive += rc == 0 || rc == -ESRCH; /* gone since the survey, it may have left a child */
        }
        entry->marked = false;
    }
    return alive;
}

bool tree_ignores(const struct tree *tree, struct survey *survey, int sig)
{
    struct marks marks = {.end = &marks.first};
    mark_members(tree, survey, &marks);
    bool all_ignore = true;
    for (struct survey_entry *entry = marks.first; entry; entry = entry->next_marked) {
        all_ignore &= !entry->alive || (entry->ignored >> (sig - 1) & 1);
        entry->marked = false;
    }
    return all_ignore;
}

bool tree_session_lives(const struct tree *tree, const struct survey *survey)
{
    if (owns_session(tree, survey))
        for (size_t i = 0; i < survey->count; i++)
            if (survey->entries[i].session == tree->leader && survey->entries[i].alive)
                return true;
    return !survey->settled;
}

void tree_forget(struct tree *tree)
{
    free(tree->known);
    tree->known = NULL;
    tree->known_count = 0;
}
