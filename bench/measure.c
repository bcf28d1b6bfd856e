/* Running a trial: interleaved rounds, each measurement in a fresh process and directory. */
#include "bench.h"

#include <error.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void use_one_cpu(void)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET((size_t)sched_getcpu(), &set);
    require(sched_setaffinity(0, sizeof set, &set) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static bool measure_once(const struct trial *trial, const struct entry *entry, double *figure)
{
    char scratch[4096];
    const char *tmp = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/weir-bench.XXXXXX", tmp ? tmp : "/tmp");
    int ends[2], status;
    require(mkdtemp(scratch) && pipe(ends) == 0);
    fflush(NULL);
    const pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0) {
        require(chdir(scratch) == 0);
        if (trial->one_cpu)
            use_one_cpu();
        *figure =
            entry->measure(trial, entry->peer ? entry->peer : &(struct peer){.name = entry->name});
        _exit(write(ends[1], figure, sizeof *figure) != sizeof *figure);
    }
    close(ends[1]);
    const bool sound = waitpid(pid, &status, 0) == pid && status == 0 &&
                       read(ends[0], figure, sizeof *figure) == sizeof *figure;
    close(ends[0]);
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return sound;
}

static void summarise(struct entry *entry, size_t rounds)
{
    double *figures = entry->figures;
    sort_figures(figures, rounds);
    entry->median = (figures[(rounds - 1) / 2] + figures[rounds / 2]) / 2;
    const double middle_half = figures[rounds - 1 - rounds / 4] - figures[rounds / 4];
    entry->spread = entry->median > 0 ? middle_half / entry->median : 0;
}

bool measure_trial(struct trial *trial, size_t index, size_t count)
{
    const size_t rounds = (size_t)trial->rounds, entries = trial->entry_count;
    for (size_t step = 0; step < rounds * entries; step++) {
        const size_t round = step / entries;
        struct entry *entry = &trial->entries[(step + round) % entries]; /* none is always first */
        report_progress(trial, ((double)index + (double)step / (double)(rounds * entries)) /
                                   (double)count);
        if (!measure_once(trial, entry, &entry->figures[round])) {
            error(0, 0, "%s: %s failed", trial->name, entry->name);
            return false;
        }
    }
    for (size_t i = 0; i < entries; i++)
        summarise(&trial->entries[i], rounds);
    return true;
}
