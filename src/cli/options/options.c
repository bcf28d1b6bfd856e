#include "cli/options/options.h"

#include <getopt.h>

enum { MOST_JOBS = 65536, MOST_PER_JOB = 100000 };

static const char help[] =
    "Usage: weir run [OPTION]... COMMAND... [::: VALUE...]... [:::: FILE...]...\n"
    "Run COMMAND once for each value, several at a time. With no other input, values are\n"
    "the lines of standard input. No shell is involved unless you ask for one.\n"
    "\n"
    "  find . -name '*.log' | weir run -j8 gzip\n"
    "  weir run -k ./train --lr {1} --seed {2} ::: 0.1 0.01 ::: 1 2 3\n"
    "  weir run --table configs.csv --timeout 10m --retries 3 ./train --lr {lr}\n"
    "  weir run --shell 'convert {} {.}.png && rm {}' ::: *.jpg\n"
    "\n"
    "Input (several sources give every combination)\n"
    "  ::: VALUE...          values; :::+ pairs them with the source before\n"
    "  :::: FILE...          a source for each file; ::::+ pairs them\n"
    "  -a, --arg-file FILE   the lines of FILE\n"
    "      --table FILE      the rows of a CSV or TSV file with a header\n"
    "  -0, --null            values end with NUL, not with a newline\n"
    "  -n, --max-args N      give each job up to N values\n"
    "\n"
    "Command (with no placeholder, the values are appended)\n"
    "  {}  the value          {.}  without extension   {/}   file name\n"
    "  {//}  directory        {/.} name, no extension  {#}   job number\n"
    "  {%} slot number        {1} {2/.} nth value      {lr}  a table's column\n"
    "  -I, --replace TEXT    use TEXT in place of {}\n"
    "      --shell           COMMAND is a script for sh; with none, each line is one\n"
    "\n"
    "Control\n"
    "  -j, -P, --jobs N      run N at once; also N%, +N, -N of the CPUs (default: the CPUs)\n"
    "      --timeout TIME    stop an attempt, and all that it started, after 90, 10m, 1h30m\n"
    "      --retries N       try a job up to N times in all\n"
    "      --delay TIME      wait this long between starts\n"
    "      --halt WHEN       now,fail=N stops all after N failures; soon,fail=N starts no more\n"
    "      --again-on CODE[,TIME]  this exit code means \"ask again after TIME\" (default 1s)\n"
    "      --dry-run         print the commands and run none\n"
    "\n"
    "Output (by default each job's, whole, when it ends)\n"
    "  -k, --keep-order      in the order of the input\n"
    "      --line-buffer     whole lines, as they come\n"
    "  -u, --ungroup         straight through\n"
    "      --tag             begin each line with the job's values\n"
    "      --json            one JSON record for each job, with its output\n"
    "      --results DIR     also keep stdout and stderr in files under DIR\n"
    "      --joblog FILE     log each job as GNU parallel does; +FILE appends\n"
    "\n"
    "Sharing the work\n"
    "      --ledger PATH|URL  every run with this ledger takes a share; each job runs once\n"
    "      --resume          also run the jobs that were cut short\n"
    "      --resume-failed   ... and those that failed\n"
    "      --lease TIME      a silent runner on another machine is dead after this (30s)\n"
    "\n"
    "Exit status: 0 if every job succeeded, 1 if any did not, 2 for any other trouble.\n";

enum {
    OPT_TABLE = 256,
    OPT_SHELL,
    OPT_TIMEOUT,
    OPT_RETRIES,
    OPT_DELAY,
    OPT_HALT,
    OPT_AGAIN,
    OPT_DRY_RUN,
    OPT_LINES,
    OPT_GROUP,
    OPT_TAG,
    OPT_JSON,
    OPT_RESULTS,
    OPT_JOBLOG,
    OPT_LEDGER,
    OPT_RESUME,
    OPT_RESUME_FAILED,
    OPT_LEASE,
    OPT_VERSION
};

static const struct option long_options[] = {{"arg-file", 1, 0, 'a'},
                                             {"table", 1, 0, OPT_TABLE},
                                             {"null", 0, 0, '0'},
                                             {"max-args", 1, 0, 'n'},
                                             {"replace", 1, 0, 'I'},
                                             {"shell", 0, 0, OPT_SHELL},
                                             {"jobs", 1, 0, 'j'},
                                             {"max-procs", 1, 0, 'j'},
                                             {"timeout", 1, 0, OPT_TIMEOUT},
                                             {"retries", 1, 0, OPT_RETRIES},
                                             {"delay", 1, 0, OPT_DELAY},
                                             {"halt", 1, 0, OPT_HALT},
                                             {"again-on", 1, 0, OPT_AGAIN},
                                             {"dry-run", 0, 0, OPT_DRY_RUN},
                                             {"keep-order", 0, 0, 'k'},
                                             {"line-buffer", 0, 0, OPT_LINES},
                                             {"lb", 0, 0, OPT_LINES},
                                             {"ungroup", 0, 0, 'u'},
                                             {"group", 0, 0, OPT_GROUP},
                                             {"tag", 0, 0, OPT_TAG},
                                             {"json", 0, 0, OPT_JSON},
                                             {"results", 1, 0, OPT_RESULTS},
                                             {"joblog", 1, 0, OPT_JOBLOG},
                                             {"ledger", 1, 0, OPT_LEDGER},
                                             {"resume", 0, 0, OPT_RESUME},
                                             {"resume-failed", 0, 0, OPT_RESUME_FAILED},
                                             {"lease", 1, 0, OPT_LEASE},
                                             {"no-run-if-empty", 0, 0, 'r'},
                                             {"help", 0, 0, 'h'},
                                             {"version", 0, 0, OPT_VERSION},
                                             {0}};

static size_t count(const char *option, const char *text, size_t most)
{
    size_t value;
    if (!parse_count(text, most, &value))
        die("%s takes a number from 0 to %zu, not '%s'", option, most, text);
    return value;
}

static weir_ns duration(const char *option, const char *text)
{
    weir_ns value;
    if (!parse_duration(text, &value))
        die("%s takes a time such as 90, 1.5s, 250ms, 10m or 1h30m, not '%s'", option, text);
    return value;
}

static size_t cpu_count(void)
{
    weir_pool *pool;
    weir_stats stats = WEIR_STATS_INIT;
    const int rc = weir_pool_create(&pool, NULL);
    if (rc < 0)
        die("cannot start: %s", strerror(-rc));
    weir_pool_stats(pool, &stats);
    weir_pool_destroy(pool);
    return stats.workers;
}

static size_t jobs(char *text)
{
    char *percent = strchr(text, '%');
    const bool is_share = percent && !percent[1], is_relative = *text == '+' || *text == '-';
    if (is_share)
        *percent = '\0';
    const size_t number = count("-j", text + is_relative, MOST_JOBS);
    if (!is_share && !is_relative)
        return number ? number : MOST_JOBS;
    const size_t cpus = cpu_count();
    const size_t wanted = is_share        ? cpus * number / 100
                          : *text == '+'  ? cpus + number
                          : number < cpus ? cpus - number
                                          : 0;
    return wanted ? wanted : 1;
}

static void parse_halt(struct options *options, const char *text)
{
    const char *form = strcmp(text, "1") == 0   ? "soon,fail=1"
                       : strcmp(text, "2") == 0 ? "now,fail=1"
                                                : text;
    options->halt_now = strncmp(form, "now,fail=", 9) == 0;
    options->halt_after = 0;
    if (strcmp(form, "never") == 0 || strcmp(form, "0") == 0)
        return;
    if ((!options->halt_now && strncmp(form, "soon,fail=", 10) != 0) ||
        !parse_count(strchr(form, '=') + 1, INT32_MAX, &options->halt_after) ||
        options->halt_after == 0)
        die("--halt takes now,fail=N or soon,fail=N or never, not '%s'", text);
}

static void parse_again(struct options *options, char *text)
{
    const char *code = strsep(&text, ",");
    if (!(options->again_code = (int)count("--again-on", code, 255)))
        die("--again-on cannot take 0, which means success");
    if (text && !(options->again_interval = duration("--again-on", text)))
        options->again_interval = 1;
}

static void add_source(struct input *input, enum source_kind kind, bool linked, char *const *words,
                       size_t count)
{
    input->sources[input->source_count] =
        (struct source){.kind = kind,
                        .linked = linked && input->source_count > 0,
                        .words = words,
                        .word_count = count};
    input->source_count++;
}

/* `argument` is where optarg can stay, for a source to point at. */
static void take_option(struct options *o, int option, char **argument)
{
    switch (option) {
    case OPT_TABLE:
        if (o->command.has_table)
            die("there can be only one --table");
        o->command.has_table = true;
        /* fall through */
    case 'a':
        *argument = optarg;
        add_source(&o->input, option == 'a' ? SOURCE_FILE : SOURCE_TABLE, false, argument, 1);
        break;
    case 'n':
        o->input.rows_per_job = count("-n", optarg, MOST_PER_JOB);
        o->drops_values = o->input.rows_per_job == 0;
        o->input.rows_per_job += o->drops_values;
        break;
    case '0': o->input.nul_separated = true; break;
    case 'I': o->command.replace = optarg; break;
    case OPT_SHELL: o->command.shell = true; break;
    case 'j':
    case 'P': o->jobs = jobs(optarg); break;
    case OPT_TIMEOUT: o->timeout = duration("--timeout", optarg); break;
    case OPT_RETRIES: o->attempts = (unsigned)count("--retries", optarg, INT32_MAX); break;
    case OPT_DELAY: o->delay = duration("--delay", optarg); break;
    case OPT_HALT: parse_halt(o, optarg); break;
    case OPT_AGAIN: parse_again(o, optarg); break;
    case OPT_DRY_RUN: o->dry_run = true; break;
    case 'k': o->keep_order = true; break;
    case OPT_LINES: o->mode = OUTPUT_LINES; break;
    case 'u': o->mode = OUTPUT_UNGROUPED; break;
    case OPT_GROUP: o->mode = OUTPUT_GROUPED; break;
    case OPT_TAG: o->tag = true; break;
    case OPT_JSON: o->json = true; break;
    case OPT_RESULTS: o->results = optarg; break;
    case OPT_JOBLOG: o->joblog = optarg; break;
    case OPT_LEDGER: o->ledger = optarg; break;
    case OPT_RESUME: o->resume = true; break;
    case OPT_RESUME_FAILED: o->resume_failed = true; break;
    case OPT_LEASE: o->lease = duration("--lease", optarg); break;
    case 'r': break; /* empty input never runs anything */
    case 'h': show_and_exit(help);
    case OPT_VERSION: show_and_exit(VERSION_LINE);
    default: die("try 'weir run --help'");
    }
}

static bool is_separator(const char *word)
{
    const size_t colons = strspn(word, ":");
    return (colons == 3 || colons == 4) &&
           (word[colons] == '\0' || strcmp(word + colons, "+") == 0);
}

static size_t count_until_separator(char *const *words)
{
    size_t count = 0;
    while (words[count] && !is_separator(words[count]))
        count++;
    return count;
}

static void parse_sources(struct input *input, char *const *words)
{
    static char *const standard_input[] = {"-"};
    while (*words) {
        const char *separator = *words++;
        const bool linked = strchr(separator, '+'), are_files = separator[3] == ':';
        const size_t count = count_until_separator(words);
        if (are_files && count == 0)
            die("%s needs a file", separator);
        for (size_t i = 0; are_files && i < count; i++)
            add_source(input, SOURCE_FILE, linked, words + i, 1);
        if (!are_files)
            add_source(input, SOURCE_WORDS, linked, words, count);
        words += count;
    }
    if (input->source_count == 0)
        add_source(input, SOURCE_FILE, false, standard_input, 1);
}

static void check_combination(struct options *o)
{
    size_t from_stdin = 0;
    for (size_t i = 0; i < o->input.source_count; i++)
        from_stdin += o->input.sources[i].kind != SOURCE_WORDS &&
                      strcmp(*o->input.sources[i].words, "-") == 0;
    o->reads_stdin = from_stdin > 0;
    if (from_stdin > 1)
        die("standard input can be only one of the sources");
    if (o->command.word_count == 0 && !o->command.shell)
        die("no command; to run each line as a command, add --shell");
    if (o->command.replace && !*o->command.replace)
        die("-I needs some text to replace");
    if (o->command.has_table && o->input.rows_per_job > 1)
        die("-n does not go with --table, where each row is one job");
    if ((o->resume || o->resume_failed || o->lease) && !o->ledger)
        die("--resume, --resume-failed and --lease need --ledger");
    if (o->json && (o->tag || o->mode != OUTPUT_GROUPED))
        die("--json carries each job's output whole, so it does not go with --tag, -u or "
            "--line-buffer");
    if (o->mode == OUTPUT_UNGROUPED && (o->tag || o->keep_order))
        o->mode = OUTPUT_LINES; /* the nearest thing that can honour them */
}

void options_parse(struct options *o, int argc, char **argv)
{
    *o =
        (struct options){.input = {.sources = must(calloc((size_t)argc + 1, sizeof(struct source))),
                                   .rows_per_job = 1}};
    for (int option;
         (option = getopt_long(argc, argv, "+a:0n:I:j:P:kurh", long_options, NULL)) != -1;)
        take_option(o, option, &argv[optind - 1]);
    o->command.words = argv + optind;
    o->command.word_count = count_until_separator(o->command.words);
    o->command.appends = !o->drops_values;
    parse_sources(&o->input, o->command.words + o->command.word_count);
    check_combination(o);
}
