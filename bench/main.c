#include "bench.h"

#include <errno.h>
#include <error.h>
#include <getopt.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct settings settings = {.tree = "/usr/include"};

static const char usage[] =
    "Usage: weir-bench [OPTION]... [FILTER]...\n"
    "Measure weir beside its peers. Only trials whose name begins with a FILTER run.\n"
    "\n"
    "  -w, --workers N    use N workers in every trial\n"
    "  -p, --producers N  use N producers in every trial that has any\n"
    "  -r, --rounds N     interleaved rounds of each trial (default 7)\n"
    "  -q, --quick        less work and 3 rounds: under 30 seconds in all\n"
    "      --tree DIR     real files to hash (default /usr/include)\n"
    "      --json         one JSON object for each entry, a line each\n"
    "  -l, --list         name the trials and run none\n"
    "  -h, --help\n"
    "\n"
    "WEIR_BENCH_POSTGRES=URL adds the PostgreSQL trials, which make and drop a schema there.\n"
    "The exit status is 1 if any work was lost or repeated; a missed target is only reported.\n";

static size_t number(const char *text, unsigned long most)
{
    char *end;
    const unsigned long value = strtoul(text, &end, 10);
    if (*end || value < 1 || value > most)
        error(2, 0, "'%s' is not a number from 1 to %lu", text, most);
    return value;
}

static void read_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"workers", 1, 0, 'w'}, {"producers", 1, 0, 'p'}, {"rounds", 1, 0, 'r'},
        {"quick", 0, 0, 'q'},   {"tree", 1, 0, 't'},      {"json", 0, 0, 'j'},
        {"list", 0, 0, 'l'},    {"help", 0, 0, 'h'},      {0}};
    for (int option; (option = getopt_long(argc, argv, "w:p:r:qlh", options, NULL)) != -1;) {
        if (option == 'w')
            settings.workers = number(optarg, 1024);
        else if (option == 'p')
            settings.producers = number(optarg, 1024);
        else if (option == 'r')
            settings.rounds = (int)number(optarg, MAX_ROUNDS);
        else if (option == 't' && !(settings.tree = realpath(optarg, NULL)))
            error(2, errno, "%s", optarg);
        else if (option == 'h')
            exit(fputs(usage, stdout) < 0);
        else if (option == '?')
            error(2, 0, "try --help");
        settings.quick |= option == 'q';
        settings.json |= option == 'j';
        settings.list |= option == 'l';
    }
    settings.filters = argv + optind;
    if (!settings.rounds)
        settings.rounds = settings.quick ? 3 : 7;
}

/* The weir that we measure is the one installed or built beside us. */
static void prefer_own_directory(void)
{
    char *self = realpath("/proc/self/exe", NULL), *path;
    require(self &&
            asprintf(&path, "%s:%s", dirname(self), getenv("PATH") ? getenv("PATH") : "") > 0);
    setenv("PATH", path, 1);
    free(path);
    free(self);
}

int main(int argc, char **argv)
{
    read_options(argc, argv);
    prefer_own_directory();
    size_t count;
    struct trial *trials = plan_trials(&count);
    if (count == 0)
        error(2, 0, "no trial matches; --list names them");
    if (settings.list) {
        for (size_t i = 0; i < count; i++)
            puts(trials[i].name);
        return 0;
    }

    burn_calibrate();
    bool sound = true;
    for (size_t i = 0; i < count; i++) {
        if (measure_trial(&trials[i], i, count))
            report_trial(&trials[i]);
        else
            sound = false;
    }
    report_summary();
    return !sound;
}
