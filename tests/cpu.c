/* The default worker count, against files laid out as the kernel's are. */
#include "os/cpu.h"
#include "support.h"

#include <sched.h>
#include <sys/stat.h>

static void put(const char *path, const char *text)
{
    char dir[256];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(dir, sizeof dir, "%.*s", (int)(slash - path), path);
        mkdir(dir, 0700);
    }
    write_file(path, text, 0600);
}

static const struct {
    const char *own, *parent; /* microseconds of every 100,000; NULL: no limit */
    size_t cpus;
} quotas[] = {{"25000", NULL, 1},  {"250000", NULL, 3},
              {NULL, NULL, 16},    {"800000", "200000", 2},
              {NULL, "400000", 4}, {"6400000", NULL, 16},
              {"junk", "0", 16},   {"9223372036854775807", NULL, 16}};

static void put_v2(const char *path, const char *quota)
{
    char text[64];
    snprintf(text, sizeof text, "%s 100000\n", quota ? quota : "max");
    put(path, text);
}

START_TEST(version_2_quotas)
{
    put("proc/self/cgroup", "0::/a/b\n");
    put_v2("sys/fs/cgroup/a/b/cpu.max", quotas[_i].own);
    put_v2("sys/fs/cgroup/a/cpu.max", quotas[_i].parent);
    expect_eq(os_cpu_count(".", 16), quotas[_i].cpus);
}

START_TEST(version_1_quotas)
{
    put("proc/self/cgroup", "4:cpuset:/x\n3:cpu,cpuacct:/a/b\n0::/\n");
    put("sys/fs/cgroup/cpuset/x/cpu.cfs_quota_us", "1\n");
    put("sys/fs/cgroup/cpuset/x/cpu.cfs_period_us", "1\n");
    put("sys/fs/cgroup/cpu,cpuacct/a/b/cpu.cfs_quota_us", quotas[_i].own ? quotas[_i].own : "-1");
    put("sys/fs/cgroup/cpu,cpuacct/a/b/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us",
        quotas[_i].parent ? quotas[_i].parent : "-1");
    put("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_period_us", "100000\n");
    expect_eq(os_cpu_count(".", 16), quotas[_i].cpus);
}

START_TEST(a_container_sees_only_its_own_cgroup)
{
    expect_eq(os_cpu_count(".", 16), 16);
    put("proc/self/cgroup", "0::/docker/0123abcd\n");
    put_v2("sys/fs/cgroup/cpu.max", "150000");
    expect_eq(os_cpu_count(".", 16), 2);
}

START_TEST(affinity_limits_the_default)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    expect_ok(sched_setaffinity(0, sizeof one, &one));
    weir_pool *pool = make_pool(NULL);
    expect_eq(stats_of(pool).workers, 1);
    expect_ok(weir_pool_destroy(pool));
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "cpu");
    tcase_add_loop_test(tests, version_2_quotas, 0, sizeof quotas / sizeof *quotas);
    tcase_add_loop_test(tests, version_1_quotas, 0, sizeof quotas / sizeof *quotas);
    tcase_add_test(tests, a_container_sees_only_its_own_cgroup);
    tcase_add_test(tests, affinity_limits_the_default);
}
