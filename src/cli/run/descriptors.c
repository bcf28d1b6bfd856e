/* Enough descriptors for -j. The usual soft limit of 1,024 would stop at about 200 jobs. */
#include "cli/common/path.h"
#include "cli/run/internal.h"

#include <inttypes.h>
#include <sys/resource.h>

enum { FOR_EACH_JOB = 5, FOR_OURSELVES = 64 };

static uint64_t jobs_within(uint64_t limit)
{
    return limit > FOR_OURSELVES + FOR_EACH_JOB ? (limit - FOR_OURSELVES) / FOR_EACH_JOB : 1;
}

bool descriptors_reserve(size_t jobs, struct strings *launcher, struct problem *problem)
{
    struct rlimit files, processes;
    getrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_NPROC, &processes);

    /* Programs that use select() rely on the soft limit, and posix_spawn cannot set one for the
     * child. So prlimit(1) puts it back, on the way to the job's own program. */
    const uint64_t soft = files.rlim_cur;
    if (jobs > jobs_within(soft) && soft < files.rlim_max && program_error("prlimit") == 0 &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0) {
        char option[48];
        snprintf(option, sizeof option, "--nofile=%" PRIu64 ":", soft);
        strings_add(launcher, "prlimit");
        strings_add(launcher, option);
        strings_add(launcher, "--");
        files.rlim_cur = files.rlim_max;
    }
    if (jobs > jobs_within(files.rlim_cur))
        return problem_set(problem,
                           "only about %" PRIu64
                           " jobs can run at once, because each takes %d open files "
                           "of the %" PRIu64 " that ulimit -n allows",
                           jobs_within(files.rlim_cur), FOR_EACH_JOB, (uint64_t)files.rlim_cur);
    return jobs < processes.rlim_cur ||
           problem_set(problem,
                       "fewer than %zu jobs may run at once, because ulimit -u allows %" PRIu64
                       " processes",
                       jobs, (uint64_t)processes.rlim_cur);
}
