/* How many CPUs this process may use. */
#ifndef WEIR_OS_CPU_H
#define WEIR_OS_CPU_H

#include <sched.h>
#include <stddef.h>

struct os_affinity {
    cpu_set_t sets[8]; /* 8,192 CPUs, the most that Linux supports */
    size_t count;
};

void os_affinity_get(struct os_affinity *affinity); /* of the calling thread */
void os_affinity_set(const struct os_affinity *affinity);
/* The smaller of `affinity` and the tightest cgroup quota, rounded up; at least 1.
 * `root` is put before every path, and is "" outside the tests. */
size_t os_cpu_count(const char *root, size_t affinity);

#endif
