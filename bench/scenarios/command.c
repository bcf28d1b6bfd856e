/* weir run, beside xargs and GNU parallel, and each of its flags beside none. */
#include "bench.h"

#include <stdio.h>
#include <string.h>

/* Each is followed by the number of jobs at once. */
static const char *tool(const struct peer *entry)
{
    if (strcmp(entry->name, "xargs") == 0)
        return "xargs -n1 -P";
    if (strcmp(entry->name, "GNU parallel") == 0)
        return "PARALLEL_HOME=. PARALLEL_SHELL=/bin/sh parallel --will-cite -j";
    return strcmp(entry->name, "weir --ledger") == 0 ? "weir run --ledger ledger.db -j"
                                                     : "weir run -j";
}

static double no_op(const struct trial *trial, const struct peer *entry)
{
    const size_t count = *entry->name == 'G' ? trial->count / 4 + 1 : trial->count;
    time_shell("seq %zu > list", count);
    return (double)count / time_shell("%s%zu /bin/true < list", tool(entry), trial->workers);
}

static double one_job(const struct trial *trial, const struct peer *entry)
{
    const size_t runs = *entry->name == 'G' ? trial->count / 10 + 1 : trial->count;
    time_shell("echo 1 > list; %s2 /bin/true < list", tool(entry)); /* lets it fill its caches */
    return time_shell("for i in $(seq %zu); do %s2 /bin/true < list || exit; done", runs,
                      tool(entry)) /
           (double)runs * 1e3;
}

static double large_output(const struct trial *trial, const struct peer *entry)
{
    const size_t jobs = (size_t)trial->variant, bytes = trial->count / jobs * jobs;
    time_shell("head -c %zu /dev/urandom > data; yes data | head -n %zu > list", bytes / jobs,
               jobs);
    return (double)bytes / 1e6 /
           time_shell("test $(%s%zu cat < list | wc -c) = %zu", tool(entry), trial->workers, bytes);
}

static double memory(const struct trial *trial, const struct peer *entry)
{
    char script[256];
    if (strcmp(entry->name, "weir") ==
        0) /* real jobs, until one fails, with the rest behind them */
        snprintf(script, sizeof script,
                 "seq %zu | weir run --halt now,fail=1 test %zu != 2>err; test $? = 1",
                 trial->count, trial->count / 2000);
    else if (strcmp(entry->name, "lines, dry run") == 0)
        snprintf(script, sizeof script, "seq %zu | weir run --dry-run echo >/dev/null",
                 trial->count);
    else
        snprintf(script, sizeof script,
                 "seq %zu > a; weir run --dry-run echo ::: $(seq 10) :::: a >/dev/null",
                 trial->count / 10);
    return peak_of_shell(script);
}

static double with_flag(const struct trial *trial, const struct peer *flag)
{
    time_shell("seq %zu > list; (echo n; cat list) > table", trial->count);
    const double jobs = (double)trial->count / (strcmp(flag->name, "-n2") == 0 ? 2 : 1);
    return jobs / time_shell("weir run -j%zu %s /bin/echo < list > /dev/null", trial->workers,
                             *flag->name == '-' ? flag->name : "");
}

static double read_input(const struct trial *trial, const struct peer *flag)
{
    time_shell("seq %zu > list; (echo a,b,c; sed 's/.*/&,0.1,\"x y\"/' list) > table; tr '\\n' "
               "'\\0' < list > nul",
               trial->count);
    return (double)trial->count / 1e3 /
           time_shell("weir run --dry-run %s echo > /dev/null", flag->name);
}

static struct trial *add(const char *name, struct trial shape, measure_fn *measure)
{
    struct trial *trial = trial_add(name, &shape);
    trial_enter(trial, "weir", measure);
    if (have_program("parallel"))
        trial_enter(trial, "GNU parallel", measure);
    return trial;
}

static void add_survey(const char *name, struct trial shape, const char *const *flags,
                       measure_fn *measure)
{
    shape.is_survey = true;
    struct trial *trial = trial_add(name, &shape);
    for (; *flags; flags++)
        trial_enter(trial, *flags, measure);
}

static void plan(void)
{
    if (!have_program("weir"))
        return;
    struct trial shape = {.unit = "jobs/s",
                          .count = scaled(2000),
                          .rounds = 5,
                          .targets = {{1.25, "xargs"}, {7, "GNU parallel"}}};
    for (shape.workers = 2; shape.workers <= 8; shape.workers *= 4)
        trial_enter(add("command/no-op/%w", shape, no_op), "xargs", no_op);
    shape = (struct trial){.unit = "ms",
                           .lower_is_better = true,
                           .count = scaled(50),
                           .rounds = 5,
                           .targets = {{1 / 1.6, "xargs"}, {10, "GNU parallel"}}};
    trial_enter(add("command/one-job", shape, one_job), "xargs", one_job);
    shape = (struct trial){.unit = "MB/s",
                           .workers = 2,
                           .count = scaled(1 << 30),
                           .variant = 8,
                           .rounds = 5,
                           .targets = {{1.5}}};
    add("command/large-output", shape, large_output);

    shape = (struct trial){.unit = "MiB",
                           .lower_is_better = true,
                           .count = scaled(10000000),
                           .rounds = 1,
                           .ceiling = 32};
    add_survey("command/10-million/memory", shape,
               (const char *const[]){"weir", "lines, dry run", "product, dry run", NULL}, memory);
    shape = (struct trial){.unit = "jobs/s", .workers = 2, .count = scaled(600), .rounds = 3};
    add_survey("command/flags", shape,
               (const char *const[]){"none", "-k", "-u", "--line-buffer", "--tag", "--json",
                                     "--joblog log", "--results out", "--table table", "-n2",
                                     "--shell", "--timeout 1m", "--retries 3", "--delay 0.001ms",
                                     "--halt now,fail=1", "--again-on 75", NULL},
               with_flag);
    shape = (struct trial){.unit = "thousand rows/s", .count = scaled(100000), .rounds = 3};
    const char *const *sources =
        (const char *const[]){"-a list", "-0a nul", "--table table", "--shell -a list", NULL};
    add_survey("command/reading/100000", shape, sources, read_input);
    shape.count *= 10;
    add_survey("command/reading/1000000", shape, sources, read_input);
#if WITH_SQLITE
    shape =
        (struct trial){.unit = "jobs/s", .workers = 2, .count = scaled(3000), .targets = {{0.9}}};
    struct trial *trial = trial_add("ledger/command/no-op", &shape);
    trial_enter(trial, "weir --ledger", no_op);
    trial_enter(trial, "no ledger", no_op);
#endif
}
SCENARIO(11, plan)
