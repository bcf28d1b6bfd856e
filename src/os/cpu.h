/* How many CPUs this process may use. */
#ifndef WEIR_OS_CPU_H
#define WEIR_OS_CPU_H

#include <stddef.h>

size_t os_cpu_affinity(void);
/* The smaller of `affinity` and the tightest cgroup quota, rounded up; at least 1.
 * `root` is put before every path, and is "" outside the tests. */
size_t os_cpu_count(const char *root, size_t affinity);

#endif
