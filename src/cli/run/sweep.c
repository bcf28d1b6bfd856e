#include "cli/run/sweep.h"

#include "base/clock.h"
#include "cli/common/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_PASSES = 1000, QUIET_PASSES = 3 };

/* A live process that has one of our marks. */
struct process {
    pid_t pid, parent, group;
    weir_ns born;   /* since boot */
    uint64_t job;   /* 0 if its marks do not say */
    ino_t pipes[2]; /* its stdout and stderr; 0 if that is no pipe, or is our own */
    bool is_stopped;
};

static void read_file(int directory, const char *name, struct buffer *text)
{
    char piece[4096];
    const int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    buffer_clear(text);
    text_append(text, "");
    for (ssize_t len; fd >= 0 && (len = read(fd, piece, sizeof piece)) > 0;)
        text_add(text, piece, (size_t)len);
    if (fd >= 0)
        close(fd);
}

static ino_t pipe_at(int directory, const char *name, int own_fd)
{
    struct stat theirs, ours = {0};
    fstat(own_fd, &ours);
    return fstatat(directory, name, &theirs, 0) == 0 && S_ISFIFO(theirs.st_mode) &&
                   theirs.st_ino != ours.st_ino
               ? theirs.st_ino
               : 0;
}

/* False if it is not ours, or is dead. `directory` is its own in /proc. */
static bool read_process(const struct roll *roll, int directory, struct process *process)
{
    char mark[24], state = 'Z';
    struct buffer text = {0};
    const size_t len = (size_t)snprintf(mark, sizeof mark, MARK_FORMAT, roll->run);
    read_file(directory, "environ", &text);
    process->job = 0;
    for (const char *variable = text.data; variable < text.data + text.len;
         variable += strlen(variable) + 1)
        if (strncmp(variable, MARK_VARIABLE "=", sizeof MARK_VARIABLE) == 0 &&
            strstr(variable, mark))
            process->job = strtoull(strstr(variable, mark) + len, NULL, 10);

    struct rlimit locks, tree;
    if (!process->job && prlimit(process->pid, RLIMIT_RSS, NULL, &tree) == 0)
        for (size_t slot = 0; slot < roll->slots; slot++)
            if (tree.rlim_cur != 0 && atomic_load(&roll->jobs[slot].mark) == tree.rlim_cur)
                process->job = atomic_load(&roll->jobs[slot].number);
    if (process->job ||
        (prlimit(process->pid, RLIMIT_LOCKS, NULL, &locks) == 0 && locks.rlim_cur == roll->run)) {
        enum {
            PARENT = 4,
            GROUP = 5,
            THREADS = 20,
            START_TIME = 22
        }; /* fields of proc_pid_stat(5) */
        long long fields[START_TIME + 1] = {0};
        read_file(directory, "stat", &text);
        char *at = strrchr(text.data, ')'); /* the name may hold anything, brackets too */
        if (at && strlen(at) > 3) {
            state = at[2];
            at += 3;
            for (int i = PARENT; i <= START_TIME; i++)
                fields[i] = strtoll(at, &at, 10);
        }
        process->is_stopped = state == 'T';
        state = (char)(fields[THREADS] > 1 ? 'R' : state);
        process->parent = (pid_t)fields[PARENT];
        process->born = fields[START_TIME] * (WEIR_SEC(1) / sysconf(_SC_CLK_TCK));
        process->group = (pid_t)fields[GROUP];
        process->pipes[0] = pipe_at(directory, "fd/1", STDOUT_FILENO);
        process->pipes[1] = pipe_at(directory, "fd/2", STDERR_FILENO);
    }
    buffer_free(&text);
    return state != 'Z' && state != 'X';
}

static int open_process(DIR *proc, pid_t pid)
{
    char name[16];
    snprintf(name, sizeof name, "%d", pid);
    return openat(dirfd(proc), name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

static void list_processes(const struct roll *roll, DIR *proc, struct buffer *ours)
{
    buffer_clear(ours);
    rewinddir(proc);
    for (const struct dirent *entry; (entry = readdir(proc));) {
        struct process process = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};
        const int directory =
            process.pid > 1 && process.pid != getpid() ? open_process(proc, process.pid) : -1;
        if (directory >= 0 && read_process(roll, directory, &process))
            array_push(ours, process);
        if (directory >= 0)
            close(directory);
    }
    if (ours->len > 0)
        qsort(ours->data, buffer_count(ours, struct process), sizeof(struct process), by_pid);
}

static const struct process *find(const struct buffer *ours, pid_t pid)
{
    return bsearch(&(struct process){.pid = pid}, ours->data, buffer_count(ours, struct process),
                   sizeof(struct process), by_pid);
}

static bool is_running(const struct roll *roll, uint64_t job)
{
    for (size_t slot = 0; slot < roll->slots; slot++)
        if (atomic_load(&roll->jobs[slot].number) == job)
            return true;
    return false;
}

static bool shares_output(const struct process *a, const struct process *b)
{
    return (a->pipes[0] && a->pipes[0] == b->pipes[0]) ||
           (a->pipes[1] && a->pipes[1] == b->pipes[1]);
}

/* After `env -i`, a process of an ended job names none, and nor does one that was born before the
 * pool had marked its tree. Such a process goes with its parent or the leader of its group. Failing
 * those, it is a daemon only if nothing ties it to a running job: the run's death stopped most of
 * those, and one that it was still spawning is younger than `recently`. */
static bool is_of_running_job(const struct roll *roll, const struct buffer *ours,
                              const struct process *process, weir_ns recently)
{
    for (size_t steps = buffer_count(ours, struct process); !process->job && steps > 0; steps--) {
        const struct process *elder = find(ours, process->parent);
        if (!elder && (process->group == process->pid || !(elder = find(ours, process->group))))
            break;
        process = elder;
    }
    if (process->job)
        return is_running(roll, process->job);
    if (process->is_stopped || process->born > atomic_load(&roll->last_end) ||
        (process->born > recently && (process->pipes[0] || process->pipes[1])))
        return true;
    array_each (const struct process, other, ours)
        if (other->job && shares_output(process, other) && is_running(roll, other->job))
            return true;
    return false;
}

/* Its pid may have gone to a stranger since the listing. So we read its marks again through a
 * descriptor, which stays with one process, and signal through that where Linux can (5.1). */
static bool kill_process(const struct roll *roll, DIR *proc, struct process process)
{
    const int directory = open_process(proc, process.pid);
    if (directory < 0)
        return true;
    long rc = 0;
    if (read_process(roll, directory, &process)) {
        rc = syscall(SYS_pidfd_send_signal, directory, SIGKILL, NULL, 0);
        if (rc != 0 && errno != ESRCH && process.pid > 1)
            rc = kill(process.pid, SIGKILL);
    }
    const bool may_go = rc == 0 || errno == ESRCH;
    close(directory);
    return may_go;
}

/* A process can fork while we look, so we look until there has been nothing a few times over. */
void sweep(const struct roll *roll)
{
    const weir_ns recently = clock_read(CLOCK_BOOTTIME) - WEIR_MS(50);
    DIR *proc = sweep_is_possible() ? opendir("/proc") : NULL;
    struct buffer ours = {0};
    for (int pass = 0, quiet = 0; proc && pass < MOST_PASSES && quiet < QUIET_PASSES;
         pass++, quiet++) {
        usleep(2000);
        list_processes(roll, proc, &ours);
        array_each (const struct process, process, &ours)
            if (is_of_running_job(roll, &ours, process, recently) &&
                kill_process(roll, proc, *process))
                quiet = -1;
    }
}

/* The numbers in the /proc of another pid namespace are strangers'. */
bool sweep_is_possible(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}
