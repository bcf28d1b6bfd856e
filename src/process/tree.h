/* A child's tree: its session, their descendants, and those that an earlier look found there. */
#ifndef WEIR_PROCESS_TREE_H
#define WEIR_PROCESS_TREE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct survey_entry {
    pid_t pid, parent, group, session;
    unsigned long long born;
    unsigned long long ignored; /* a bit for each of the first 31 signals */
    bool alive;                 /* not a zombie */
    bool marked;
    struct survey_entry *first_child, *next_sibling, *next_marked;
};

/* One reading of /proc, which serves any number of trees. */
struct survey {
    struct survey_entry *entries; /* by pid */
    size_t count;
    bool complete;
    bool settled; /* complete, and nobody can have been missed by forking and exiting meanwhile */
};

void survey_take(struct survey *survey);
void survey_free(struct survey *survey);
struct survey_entry *survey_find(const struct survey *survey, pid_t pid);

struct tree_member {
    pid_t pid;
    unsigned long long born; /* tells it from a later process with the same pid */
};

struct tree {
    pid_t leader;
    bool own_session;
    bool exited;
    bool reaped; /* by someone else, so the pid may no longer be the leader's */
    /* Once its parent has died, a process that left the session can only be remembered. */
    struct tree_member *known;
    size_t known_count;
};

/* Sends `sig`, unless it is 0. Returns how many of the survey's live members are ours to signal. */
size_t tree_signal(struct tree *tree, struct survey *survey, int sig);
bool tree_ignores(const struct tree *tree, struct survey *survey, int sig); /* all that live do */
bool tree_session_lives(const struct tree *tree, const struct survey *survey);
void tree_forget(struct tree *tree);

#endif
