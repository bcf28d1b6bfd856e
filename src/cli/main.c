#include "cli/ledger/reading.h"
#include "cli/run/run.h"

#include <fcntl.h>
#include <unistd.h>

static const char help[] = "Usage: weir run [OPTION]... COMMAND... [::: VALUE...]...\n"
                           "       weir status [--watch] [--json] LEDGER\n"
                           "       weir results [OPTION]... LEDGER\n"
                           "\n"
                           "  run      run a command for each input, several at a time\n"
                           "  status   how far the jobs of a ledger have got\n"
                           "  results  a ledger's jobs and their output, as CSV or JSON Lines\n"
                           "\n"
                           "  find . -name '*.log' | weir run -j8 gzip\n"
                           "  weir run --ledger sweep.db ./train --lr {} ::: 0.1 0.01 0.001\n"
                           "  weir results sweep.db > sweep.csv\n"
                           "\n"
                           "Each has its own --help. weir(1) is the full manual.\n";

static _Noreturn void refuse(const char *word)
{
    static const char *const names[] = {"run", "status", "results"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (spelling_distance(word, names[i]) <= (i ? 2 : 1))
            die("the first word must be run, status or results; did you mean 'weir %s'?", names[i]);
    if (*word)
        die("the first word must be run, status or results; to run jobs, write 'weir run %s ...'",
            word);
    die("the first word must be run, status or results; try 'weir --help'");
}

int main(int argc, char **argv)
{
    /* A closed stream's number must not go to one of our own files. Writing to it still fails. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd)
            return EXIT_TROUBLE;

    const char *name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        show_and_exit(help);
    if (strcmp(name, "--version") == 0)
        show_and_exit(VERSION_LINE);
    int (*const subcommand)(int, char **) = strcmp(name, "run") == 0       ? run_main
                                            : strcmp(name, "status") == 0  ? status_main
                                            : strcmp(name, "results") == 0 ? results_main
                                                                           : NULL;
    if (!subcommand)
        refuse(name);
    if (subcommand != run_main)
        argv[1] = "weir"; /* for getopt's messages */
    return subcommand(argc - 1, argv + 1);
}
