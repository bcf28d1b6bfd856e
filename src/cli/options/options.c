#include "cli/options/options.h"

#include "cli/common/number.h"
#include "cli/options/flags.h"

#include <getopt.h>
#include <strings.h>
#include <unistd.h>

enum { MOST_PER_JOB = 100000 };

/* ---- Values of flags ---- */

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

/* Slurm need not bind a job to the CPUs that it was given. 0 outside it. */
static size_t allocated_cpus(void)
{
    const char *text = getenv("SLURM_CPUS_PER_TASK");
    size_t cpus;
    return (text || (text = getenv("SLURM_CPUS_ON_NODE"))) && parse_count(text, MOST_JOBS, &cpus)
               ? cpus
               : 0;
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
    return allocated_cpus() && allocated_cpus() < stats.workers ? allocated_cpus() : stats.workers;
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
    const size_t wanted = is_share        ? (cpus * number + 99) / 100
                          : *text == '+'  ? cpus + number
                          : number < cpus ? cpus - number
                                          : 0;
    return wanted ? wanted : 1;
}

static void parse_halt(struct control_options *options, const char *text)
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
        die("--halt takes now,fail=N or soon,fail=N or never, not '%s'; for success=N, "
            "turn the exit status round, as in --halt now,fail=1 --shell '! COMMAND'",
            text);
}

static void parse_again(struct control_options *options, char *text)
{
    const char *code = strsep(&text, ",");
    if (!(options->again_code = (int)count("--again-on", code, 255)))
        die("--again-on cannot take 0, which means success");
    if (text && !(options->again_interval = duration("--again-on", text)))
        options->again_interval = 1;
}

/* One character, or an escape as in C. */
static char delimiter(const char *text)
{
    static const char letters[] = "abfnrtv\\", meanings[] = "\a\b\f\n\r\t\v\\";
    if (*text && !text[1])
        return *text;
    if (*text == '\\' && !text[2] && strchr(letters, text[1]))
        return meanings[strchr(letters, text[1]) - letters];
    char *end = NULL;
    const char *digits = *text == '\\' ? text + 1 + (text[1] == 'x') : NULL;
    const unsigned long code = digits ? strtoul(digits, &end, text[1] == 'x' ? 16 : 8) : 0;
    if (!digits || end == digits || *end || code > 255)
        die("-d takes one character, or an escape such as '\\n', not '%s'", text);
    return (char)code;
}

static bool any_holds(char *const *words, const char *text)
{
    while (*words && !strstr(*words, text))
        words++;
    return *words != NULL;
}

/* With no =TEXT, xargs means {}, and GNU parallel takes the next word. */
static const char *optional_replace(char **argv)
{
    const char *next = argv[optind];
    if (optarg || !next || *next == '-' || !any_holds(argv + optind + 1, next))
        return optarg ? optarg : "{}";
    if (strcmp(next, "{}") != 0 && any_holds(argv + optind + 1, "{}"))
        die("'%s' could be the text to replace, or the command; write -I TEXT", next);
    return argv[optind++];
}

static const char *results_directory(const char *path)
{
    const char *dot = strrchr(path, '.');
    if (strchr(path, '{') && strchr(path, '}'))
        die("--results takes a directory, with no placeholder; to name each job's file, use "
            "--shell "
            "'COMMAND > out/{}'");
    if (strcmp(path, "-") == 0 ||
        (dot && (strcasecmp(dot, ".csv") == 0 || strcasecmp(dot, ".tsv") == 0 ||
                 strcasecmp(dot, ".json") == 0)))
        die("--results takes a directory; for a table use --json, or --ledger FILE and then weir "
            "results FILE; for a directory of that name write %s/",
            path);
    return path;
}

/* ---- Sources ---- */

static void add_source(struct options *o, enum source_kind kind, bool paired, char *const *words,
                       size_t count)
{
    const struct source_spec source = {kind, paired, words, count};
    array_push(&o->input.sources, source);
    if (kind == SOURCE_WORDS || strcmp(*words, "-") != 0)
        return;
    if (o->reads_stdin)
        die("standard input can be only one of the sources");
    o->reads_stdin = true;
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

/* `weir run rm ::: a b --dry-run` would remove a and b. In `::: --fast --verbose` all are values.
 */
static void check_values(char *const *values, size_t count)
{
    bool follows_plain = false;
    for (size_t i = 0; i < count; i++) {
        const bool is_misplaced =
            follows_plain ? looks_like_flag(values[i]) : is_one_of(values[i], "--dry-run --dryrun");
        if (is_misplaced && access(values[i], F_OK) != 0)
            die("'%s' stands among the values, where the command would get it; put options before "
                "the "
                "command, or if it is a value give the values on standard input",
                values[i]);
        follows_plain |= *values[i] && (*values[i] != '-' || !values[i][1]);
    }
}

static void parse_sources(struct options *o, char *const *words)
{
    static char *const standard_input[] = {"-"};
    while (*words) {
        const char *separator = *words++;
        const bool paired = strchr(separator, '+'), are_files = separator[3] == ':';
        const size_t count = count_until_separator(words);
        if (are_files && count == 0)
            die("%s needs a file", separator);
        check_values(words, count);
        for (size_t i = 0; are_files && i < count; i++)
            add_source(o, SOURCE_FILE, paired, words + i, 1);
        if (!are_files)
            add_source(o, SOURCE_WORDS, paired, words, count);
        words += count;
    }
    if (o->input.sources.len == 0)
        add_source(o, SOURCE_FILE, false, standard_input, 1);
}

static void set_elsewhere(struct options *o, weir_elsewhere answer)
{
    if (o->ledger.elsewhere != WEIR_ASK && o->ledger.elsewhere != answer)
        die("give --same-jobs or --new-jobs, not both");
    o->ledger.elsewhere = answer;
}

/* ---- The whole ---- */

static void take_flag(struct options *o, enum flag_id flag, char **argv)
{
    struct control_options *control = &o->control;
    switch (flag) {
    case FLAG_TABLE:
        if (o->command.has_table)
            die("there can be only one --table");
        o->command.has_table = true;
        /* fall through */
    case FLAG_ARG_FILE:
        argv[optind - 1] = optarg; /* somewhere for the source to point at */
        add_source(o, flag == FLAG_TABLE ? SOURCE_TABLE : SOURCE_FILE, false, &argv[optind - 1], 1);
        break;
    case FLAG_MAX_ARGS:
    case FLAG_MAX_REPLACE_ARGS:
        o->rows_per_job = count("-n", optarg, MOST_PER_JOB);
        o->drops_values = o->rows_per_job == 0;
        o->rows_per_job += o->drops_values;
        o->command.repeats_words = flag == FLAG_MAX_REPLACE_ARGS && o->rows_per_job > 1;
        break;
    case FLAG_NULL:
    case FLAG_DELIMITER:
        o->input.has_delimiter = true;
        o->input.delimiter = (char)(flag == FLAG_NULL ? '\0' : delimiter(optarg));
        break;
    case FLAG_RETRIES:
        if (!(control->attempts = (unsigned)count("--retries", optarg, INT32_MAX)))
            die("--retries counts every try, and to GNU parallel 0 means for ever; use 1 for no "
                "retry, or a large number");
        break;
    case FLAG_GRACE:
        control->grace = duration("--grace", optarg);
        control->grace += control->grace == 0;
        break;
    case FLAG_TMPDIR:
        if (setenv("TMPDIR", optarg, 1) != 0)
            die_of_memory();
        break;
    case FLAG_LINK: o->input.links = true; break;
    case FLAG_ALL_ROWS: o->input.all_rows = true; break;
    case FLAG_REPLACE: o->command.replace = optarg; break;
    case FLAG_REPLACE_OPTIONAL: o->command.replace = optional_replace(argv); break;
    case FLAG_SHELL:
        o->command.shell = o->command.shell == SHELL_BASH ? SHELL_BASH : SHELL_SH;
        break;
    case FLAG_BASH: o->command.shell = SHELL_BASH; break;
    case FLAG_QUOTE: o->command.quotes_operators = true; break;
    case FLAG_LITERAL: o->command.is_literal = true; break;
    case FLAG_TRUST_VALUES: o->command.trusts_values = true; break;
    case FLAG_SLOT_VARIABLE: control->slot_variable = optarg; break;
    case FLAG_JOBS: control->jobs = jobs(optarg); break;
    case FLAG_TIMEOUT: control->timeout = duration("--timeout", optarg); break;
    case FLAG_DELAY: control->delay = duration("--delay", optarg); break;
    case FLAG_HALT: parse_halt(control, optarg); break;
    case FLAG_AGAIN_ON: parse_again(control, optarg); break;
    case FLAG_DRY_RUN: o->dry_run = true; break;
    case FLAG_VERBOSE: o->verbose = true; break;
    case FLAG_KEEP_ORDER: o->output.keep_order = true; break;
    case FLAG_ANY_ORDER: o->output.keep_order = false; break;
    case FLAG_LINE_BUFFER: o->output.mode = OUTPUT_LINES; break;
    case FLAG_UNGROUP: o->output.mode = OUTPUT_UNGROUPED; break;
    case FLAG_GROUP: o->output.mode = OUTPUT_GROUPED; break;
    case FLAG_TAG: o->output.tag = true; break;
    case FLAG_JSON: o->json = true; break;
    case FLAG_RESULTS: o->results = results_directory(optarg); break;
    case FLAG_JOBLOG: o->joblog = optarg; break;
    case FLAG_LEDGER: o->ledger.location = optarg; break;
    case FLAG_RESUME: o->ledger.resume = true; break;
    case FLAG_RESUME_FAILED: o->ledger.resume_failed = true; break;
    case FLAG_RERUN: o->ledger.rerun = true; break;
    case FLAG_SAME_JOBS: set_elsewhere(o, WEIR_SAME_JOBS); break;
    case FLAG_NEW_JOBS: set_elsewhere(o, WEIR_NEW_JOBS); break;
    case FLAG_COLUMNS: o->columns = optarg; break;
    case FLAG_LEASE: o->ledger.lease = duration("--lease", optarg); break;
    case FLAG_HELP: show_and_exit(run_help);
    case FLAG_VERSION: show_and_exit(VERSION_LINE);
    case FLAG_END:
    case FLAG_REFUSED:
    case FLAG_NO_EFFECT: break;
    }
}

static void check_combination(const struct options *o)
{
    const char *variable = o->control.slot_variable;
    if (o->command.word_count == 0 && o->command.shell == SHELL_NONE)
        die("no command; to run each line as a command, add --shell, and to print each one use "
            "echo");
    if (o->command.replace && !*o->command.replace)
        die("-I needs some text to replace");
    if (o->command.quotes_operators && o->command.shell != SHELL_NONE)
        die("-q keeps a shell from reading the command, so it does not go with --shell or --bash");
    if (variable && (!*variable || strchr(variable, '=')))
        die("--process-slot-var takes the name of a variable, not '%s'", variable);
    if (o->command.has_table && o->rows_per_job > 1)
        die("-n does not go with --table, where each row is one job");
    if ((o->ledger.resume || o->ledger.resume_failed || o->ledger.lease) && !o->ledger.location)
        die("--resume, --resume-failed and --lease need --ledger FILE, which takes the place of "
            "GNU "
            "parallel's --joblog for this");
    if ((o->ledger.rerun || o->ledger.elsewhere) && !o->ledger.location)
        die("--rerun, --same-jobs and --new-jobs need --ledger");
    if (o->columns && !o->command.has_table)
        die("--columns names columns of a --table");
    if (o->json && (o->output.tag || o->output.mode != OUTPUT_GROUPED))
        die("--json carries each job's output whole, so it does not go with --tag, -u or "
            "--line-buffer");
}

void options_parse(struct options *o, int argc, char **argv)
{
    *o = (struct options){.rows_per_job = 1};
    bool suits_xargs = true;
    for (enum flag_id flag; (flag = flags_next(argc, argv, &suits_xargs)) != FLAG_END;)
        take_flag(o, flag, argv);
    struct template_spec *command = &o->command;
    command->words = argv + optind;
    command->word_count = count_until_separator(command->words);
    parse_sources(o, command->words + command->word_count);
    check_combination(o);

    /* xargs has one source, and no ::: */
    command->may_be_xargs = !command->words[command->word_count] && !command->has_table &&
                            o->input.sources.len == sizeof(struct source_spec);
    o->control.halts_as_xargs = suits_xargs && command->may_be_xargs && optind > 1;
    command->appends = !o->drops_values && !command->replace;
    if (command->word_count == 0 && command->shell == SHELL_SH)
        o->input.check = template_check_line;
    if (o->output.mode == OUTPUT_UNGROUPED && (o->output.tag || o->output.keep_order))
        o->output.mode = OUTPUT_LINES; /* the nearest thing that can honour them */
    o->ledger.grace = o->control.grace;
    if (!o->control.jobs && allocated_cpus())
        o->control.jobs = cpu_count();
}
