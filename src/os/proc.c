#include "os/proc.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "os/atomic.h"
#include "os/child.h"
#include "os/fd.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MOST_LISTINGS = 8 };

/* Field numbers of proc_pid_stat(5). */
enum { PARENT = 4, GROUP, SESSION, THREADS = 20, START_TIME = 22, IGNORED = 33, EXIT_CODE = 52 };

/* ---- Reading ---- */

static int read_process(pid_t pid, struct process *process)
{
    char path[32], text[1280];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    const ssize_t len = os_read_file(AT_FDCWD, path, text, sizeof text);
    if (len < 0)
        return (int)len;
    char *at = strrchr(text, ')'); /* the name may hold anything, brackets too */
    if (!at || strlen(at) < 4)
        return -ESRCH;
    const char state = at[2];
    at += 3;
    unsigned long long fields[EXIT_CODE + 1];
    for (int i = PARENT; i <= EXIT_CODE; i++)
        fields[i] = strtoull(at, &at, 10);
    *process = (struct process){.pid = pid,
                                .parent = (pid_t)fields[PARENT],
                                .group = (pid_t)fields[GROUP],
                                .session = (pid_t)fields[SESSION],
                                .born = fields[START_TIME],
                                .ignored = fields[IGNORED],
                                .stopped_by = state == 'T' ? (int)fields[EXIT_CODE] : 0,
                                .is_alive = (state != 'Z' && state != 'X') || fields[THREADS] > 1};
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
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

struct process *snapshot_find(const struct snapshot *snapshot, pid_t pid)
{
    const struct process key = {.pid = pid};
    return snapshot->count ? bsearch(&key, snapshot->processes, snapshot->count, sizeof key, by_pid)
                           : NULL;
}

/* Adds the processes that the snapshot lacks. One that has died since it was listed may have left a
 * child that the listing missed, and then the snapshot is not settled. */
static void read_new_processes(struct snapshot *snapshot, DIR *proc)
{
    size_t count = snapshot->count, capacity = count;
    bool all_alive = true;
    rewinddir(proc);
    for (const struct dirent *name; snapshot->is_complete && (name = readdir(proc));) {
        const pid_t pid = (pid_t)strtol(name->d_name, NULL, 10);
        if (pid <= 1 || snapshot_find(snapshot, pid))
            continue;
        if (count == capacity) {
            capacity = capacity ? capacity * 2 : 256;
            struct process *more = reallocarray(snapshot->processes, capacity, sizeof *more);
            if (!more) {
                snapshot->is_complete = false;
                break;
            }
            snapshot->processes = more;
        }
        const int rc = read_process(pid, &snapshot->processes[count]);
        if (rc == -EMFILE || rc == -ENFILE || rc == -ENOMEM)
            snapshot->is_complete = false;
        if (rc == -ENOENT || rc == -ESRCH || (rc == 0 && !snapshot->processes[count].is_alive))
            all_alive = false;
        count += rc == 0;
    }
    snapshot->count = count;
    snapshot->is_settled = snapshot->is_complete && all_alive;
    if (count > 0)
        qsort(snapshot->processes, count, sizeof *snapshot->processes, by_pid);
}

void snapshot_take(struct snapshot *snapshot)
{
    *snapshot = (struct snapshot){0};
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    snapshot->is_complete = is_our_namespace(dirfd(proc));
    for (int i = 0; i < MOST_LISTINGS && snapshot->is_complete && !snapshot->is_settled; i++)
        read_new_processes(snapshot, proc);
    closedir(proc);
    for (size_t i = 0; i < snapshot->count; i++) {
        struct process *process = &snapshot->processes[i];
        struct process *parent = snapshot_find(snapshot, process->parent);
        if (parent && parent->born <= process->born) { /* or else its pid has been reused */
            process->next_sibling = parent->first_child;
            parent->first_child = process;
            process->parent_born = parent->born;
        }
    }
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->processes);
}

/* ---- Signalling ---- */

int os_signal_child(pid_t unreaped, int sig)
{
    if (unreaped <= 1 || unreaped == getpid())
        return -EPERM;
    return kill(unreaped, sig) == 0 ? 0 : -errno;
}

int os_signal_group(pid_t unreaped_leader, int sig)
{
    if (unreaped_leader <= 1 || unreaped_leader == getpgrp())
        return -EPERM;
    return kill(-unreaped_leader, sig) == 0 ? 0 : -errno;
}

/* A pidfd stays with one process. So if the pid is still that of the same process after the pidfd
 * was opened, the signal cannot go to another. Without pidfds, microseconds of doubt remain. */
int process_signal(const struct process *process, int sig)
{
    if (sig == 0 || process->pid <= 1 || process->pid == getpid())
        return os_signal_child(process->pid, 0);
    struct process now;
    int pidfd = os_pidfd_open(process->pid), rc = read_process(process->pid, &now);
    if (rc == -ENOENT || (rc == 0 && now.born != process->born))
        rc = -ESRCH;
    const bool is_same = rc == 0;
    if (is_same && pidfd >= 0)
        rc = os_pidfd_signal(pidfd, sig);
    if (is_same && rc != -ESRCH && (pidfd < 0 || rc < 0))
        rc = os_signal_child(process->pid, sig);
    os_close(&pidfd);
    return is_same || rc == -ESRCH ? rc : 0; /* if we could not tell, it may be alive */
}

/* ---- Marks ---- */

#define LOWEST_MARK (UINT64_C(1) << 62)

/* The host's pid and the time keep it apart from the marks of other hosts. */
uint64_t os_mark_new(void)
{
    enum { TIME_BITS = 40 };
    static _Atomic uint64_t last;
    OS_ATOMIC(last);
    uint64_t seen = load_relaxed(last), next;
    do {
        const uint64_t now = (uint64_t)clock_now() / 1000;
        next = now > seen ? now : seen + 1;
    } while (!atomic_compare_exchange_weak(&last, &seen, next));
    return LOWEST_MARK | (uint64_t)getpid() << TIME_BITS |
           (next & ((UINT64_C(1) << TIME_BITS) - 1));
}

/* A limit that someone has meant is left alone. */
void os_mark_child(pid_t unreaped, uint64_t mark)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_RSS, &limit) == 0 && limit.rlim_cur >= LOWEST_MARK)
        prlimit(unreaped, RLIMIT_RSS, &(struct rlimit){mark, limit.rlim_max}, NULL);
}

static void read_environment_marks(struct process *process)
{
    const size_t most = sizeof process->marks / sizeof *process->marks;
    char path[32], piece[4096], *marks = NULL;
    struct buffer text = {0};
    snprintf(path, sizeof path, "/proc/%d/environ", process->pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    for (ssize_t len; fd >= 0 && (len = read(fd, piece, sizeof piece)) > 0;)
        buffer_add(&text, piece, (size_t)len);
    os_close(&fd);
    for (size_t at = 0; !marks && at < text.len; at += strlen(text.data + at) + 1)
        if (strncmp(text.data + at, OS_MARK_VARIABLE "=", sizeof OS_MARK_VARIABLE) == 0)
            marks = text.data + at + sizeof OS_MARK_VARIABLE;
    for (uint64_t mark;
         marks && process->mark_count < most && (mark = strtoull(marks, &marks, 10));)
        process->marks[process->mark_count++] = mark;
    buffer_free(&text);
}

bool process_has_mark(struct process *process, uint64_t mark)
{
    if (!process->has_marks_read) {
        struct rlimit limit;
        process->has_marks_read = true;
        if (prlimit(process->pid, RLIMIT_RSS, NULL, &limit) == 0)
            process->marks[process->mark_count++] = limit.rlim_cur;
        read_environment_marks(process);
    }
    for (size_t i = 0; i < process->mark_count; i++)
        if (process->marks[i] == mark)
            return true;
    return false;
}
