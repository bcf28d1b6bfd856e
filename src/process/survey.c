/* Reading the process table from /proc. */
#include "os/fd.h"
#include "process/tree.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Field numbers of proc_pid_stat(5). */
enum { PARENT = 4, GROUP = 5, SESSION = 6, THREADS = 20, START_TIME = 22 };

static int read_entry(int proc, pid_t pid, struct survey_entry *entry)
{
    char path[32], text[1024];
    snprintf(path, sizeof path, "%d/stat", pid);
    const ssize_t len = os_read_file(proc, path, text, sizeof text);
    if (len < 0)
        return (int)len;
    char *at = strrchr(text, ')'); /* the name may hold anything, brackets too */
    if (!at || strlen(at) < 4)
        return -ESRCH;
    const char state = at[2];
    at += 3;
    unsigned long long fields[START_TIME + 1];
    for (int i = PARENT; i <= START_TIME; i++)
        fields[i] = strtoull(at, &at, 10);
    *entry = (struct survey_entry){.pid = pid,
                                   .parent = (pid_t)fields[PARENT],
                                   .group = (pid_t)fields[GROUP],
                                   .session = (pid_t)fields[SESSION],
                                   .born = fields[START_TIME],
                                   .alive = (state != 'Z' && state != 'X') || fields[THREADS] > 1};
    return 0;
}

/* A /proc of another pid namespace would have us signal strangers. */
static bool is_our_namespace(int proc)
{
    char self[16] = "";
    return readlinkat(proc, "self", self, sizeof self - 1) > 0 &&
           strtol(self, NULL, 10) == getpid();
}

static bool read_entries(struct survey *survey, DIR *proc)
{
    size_t capacity = 0;
    for (const struct dirent *name; (name = readdir(proc));) {
        const pid_t pid = (pid_t)strtol(name->d_name, NULL, 10);
        if (pid <= 1)
            continue;
        if (survey->count == capacity) {
            capacity = capacity ? capacity * 2 : 256;
            struct survey_entry *more = reallocarray(survey->entries, capacity, sizeof *more);
            if (!more)
                return false;
            survey->entries = more;
        }
        const int rc = read_entry(dirfd(proc), pid, &survey->entries[survey->count]);
        if (rc == -EMFILE || rc == -ENFILE || rc == -ENOMEM)
            return false;
        survey->count += rc == 0;
    }
    return true;
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct survey_entry *)a)->pid - ((const struct survey_entry *)b)->pid;
}

struct survey_entry *survey_find(const struct survey *survey, pid_t pid)
{
    const struct survey_entry key = {.pid = pid};
    return survey->count ? bsearch(&key, survey->entries, survey->count, sizeof key, by_pid) : NULL;
}

void survey_take(struct survey *survey)
{
    *survey = (struct survey){0};
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    survey->complete = is_our_namespace(dirfd(proc)) && read_entries(survey, proc);
    closedir(proc);
    if (survey->count > 0)
        qsort(survey->entries, survey->count, sizeof *survey->entries, by_pid);
    for (size_t i = 0; i < survey->count; i++) {
        struct survey_entry *entry = &survey->entries[i];
        struct survey_entry *parent = survey_find(survey, entry->parent);
        if (parent && parent->born <= entry->born) { /* or else its pid has been reused */
            entry->next_sibling = parent->first_child;
            parent->first_child = entry;
        }
    }
}

void survey_free(struct survey *survey)
{
    free(survey->entries);
}
