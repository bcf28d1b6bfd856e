#include "os/cpu.h"

#include "os/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void os_affinity_get(struct os_affinity *affinity)
{
    *affinity = (struct os_affinity){.count = 1};
    if (sched_getaffinity(0, sizeof affinity->sets, affinity->sets) == 0)
        affinity->count = (size_t)CPU_COUNT_S(sizeof affinity->sets, affinity->sets);
}

void os_affinity_set(const struct os_affinity *affinity)
{
    sched_setaffinity(0, sizeof affinity->sets, affinity->sets);
}

/* Reads up to two numbers. A missing one, or a word such as "max", comes out as 0. */
static void read_numbers(const char *dir, const char *name, long long numbers[2])
{
    char path[PATH_MAX + 32], text[64], *end;
    snprintf(path, sizeof path, "%s/%s", dir, name);
    os_read_file(AT_FDCWD, path, text, sizeof text);
    numbers[0] = strtoll(text, &end, 10);
    numbers[1] = strtoll(end, NULL, 10);
}

static size_t apply_quota(const char *dir, bool v2, size_t cpus)
{
    long long quota[2], period[2] = {0, 0};
    read_numbers(dir, v2 ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (v2)
        period[0] = quota[1];
    else if (quota[0] > 0)
        read_numbers(dir, "cpu.cfs_period_us", period);
    if (quota[0] <= 0 || period[0] <= 0)
        return cpus;
    const uint64_t allowed = (uint64_t)((quota[0] - 1) / period[0]) + 1;
    return allowed < cpus ? (size_t)allowed : cpus;
}

/* Walks up to the mount point. A container often sees the host's path with only its own cgroup
 * mounted; the deeper directories are then missing, and the top one holds its quota. */
static size_t apply_ancestors(const char *root, const char *controllers, const char *cgroup,
                              size_t cpus)
{
    char dir[PATH_MAX];
    const int top = snprintf(dir, sizeof dir, "%s/sys/fs/cgroup/%s", root, controllers);
    if (top < 0 || (size_t)top + strlen(cgroup) >= sizeof dir)
        return cpus;
    memcpy(dir + top, cgroup, strlen(cgroup) + 1);
    for (;;) {
        cpus = apply_quota(dir, *controllers == '\0', cpus);
        char *slash = strrchr(dir + top, '/');
        if (!slash)
            return cpus;
        *slash = '\0';
    }
}

static bool lists_cpu(const char *controllers)
{
    char padded[128];
    snprintf(padded, sizeof padded, ",%s,", controllers);
    return strstr(padded, ",cpu,") != NULL;
}

size_t os_cpu_count(const char *root, size_t affinity)
{
    char path[PATH_MAX], text[8192], *rest = text;
    snprintf(path, sizeof path, "%s/proc/self/cgroup", root);
    os_read_file(AT_FDCWD, path, text, sizeof text);

    size_t cpus = affinity ? affinity : 1;
    for (char *line; (line = strsep(&rest, "\n"));) { /* ID:CONTROLLERS:PATH */
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (*controllers == '\0' || lists_cpu(controllers)))
            cpus = apply_ancestors(root, controllers, strcmp(line, "/") == 0 ? "" : line, cpus);
    }
    return cpus;
}
