/* Reading the process table from /proc. */
#include "os/fd.h"
#include "process/tree.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_LISTINGS = 8 };

/* Field numbers of proc_pid_stat(5). */
enum { PARENT = 4, GROUP = 5, SESSION = 6, THREADS = 20, START_TIME = 22, IGNORED = 33 };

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
    unsigned long long fields[IGNORED + 1];
    for (int i = PARENT; i <= IGNORED; i++)
        fields[i] = strtoull(at, &at, 10);
    *entry = (struct survey_entry){.pid = pid,
                                   .parent = (pid_t)fields[PARENT],
                                   .group = (pid_t)fields[GROUP],
                                   .session = (pid_t)fields[SESSION],
                                   .born = fields[START_TIME],
                                   .ignored = fields[IGNORED],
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

static int by_pid(const void *a, const void *b)
{
    return ((const struct survey_entry *)a)->pid - ((const struct survey_entry *)b)->pid;
}

struct survey_entry *survey_find(const struct survey *survey, pid_t pid)
{
    const struct survey_entry key = {.pid = pid};
    return survey->count ? bsearch(&key, survey->entries, survey->count, sizeof key, by_pid) : NULL;
}

/* Adds the processes that `survey` lacks. One that has died since it was listed may have left a
 * child that the listing missed, and then the survey is not settled. */
static void read_new_entries(struct survey *survey, DIR *proc)
{
    size_t count = survey->count, capacity = count;
    bool all_alive = true;
    rewinddir(proc);
    for (const struct dirent *name; survey->complete && (name = readdir(proc));) {
        const pid_t pid = (pid_t)strtol(name->d_name, NULL, 10);
        if (pid <= 1 || survey_find(survey, pid))
            continue;
        if (count == capacity) {
            capacity = capacity ? capacity * 2 : 256;
            struct survey_entry *more = reallocarray(survey->entries, capacity, sizeof *more);
            if (!more) {
                survey->complete = false;
                break;
            }
            survey->entries = more;
        }
        const int rc = read_entry(dirfd(proc), pid, &survey->entries[count]);
        if (rc == -EMFILE || rc == -ENFILE || rc == -ENOMEM)
            survey->complete = false;
        if (rc == -ENOENT || rc == -ESRCH || (rc == 0 && !survey->entries[count].alive))
            all_alive = false;
        count += rc == 0;
    }
    survey->count = count;
    survey->settled = survey->complete && all_alive;
    if (count > 0)
        qsort(survey->entries, count, sizeof *survey->entries, by_pid);
}

void survey_take(struct survey *survey)
{
    *survey = (struct survey){0};
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    survey->complete = is_our_namespace(dirfd(proc));
    for (int i = 0; i < MOST_LISTINGS && survey->complete && !survey->settled; i++)
        read_new_entries(survey, proc);
    closedir(proc);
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
