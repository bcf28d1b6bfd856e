#include "cli/options/flags.h"

#include "cli/common/text.h"

#include <getopt.h>

enum { NONE = no_argument, VALUE = required_argument, OPTIONAL = optional_argument };

struct flag {
    const char *names; /* without their dashes; one letter is a short flag */
    int value;
    enum flag_id id;
    const char *instead; /* for FLAG_REFUSED */
};

/* clang-format off */
#define REFUSED(names, instead) {names, OPTIONAL, FLAG_REFUSED, instead}

static const struct flag of_xargs[] = {
    {"0 null", NONE, FLAG_NULL, NULL},
    {"a arg-file argfile", VALUE, FLAG_ARG_FILE, NULL},
    {"d delimiter", VALUE, FLAG_DELIMITER, NULL},
    {"I", VALUE, FLAG_REPLACE, NULL},
    {"i replace", OPTIONAL, FLAG_REPLACE_OPTIONAL, NULL},
    {"n max-args maxargs", VALUE, FLAG_MAX_ARGS, NULL},
    {"P max-procs maxprocs", VALUE, FLAG_JOBS, NULL},
    {"process-slot-var processslotvar", VALUE, FLAG_SLOT_VARIABLE, NULL},
    {"r no-run-if-empty norunifempty", NONE, FLAG_NO_EFFECT, NULL},
    {"t verbose", NONE, FLAG_VERBOSE, NULL},
    {"h help", NONE, FLAG_HELP, NULL},
    {"V version", NONE, FLAG_VERSION, NULL},
    REFUSED("E e eof", "cut the input first, as in sed '/^END$/,$d' | weir run ..."),
    REFUSED("L l max-lines maxlines", "-n N gives a job N lines, each as one argument; to split a line into several, use --table, or --shell 'v={}; cmd $v'"),
    REFUSED("o open-tty tty", "jobs have no terminal; for a program that needs one, use a loop in the shell"),
    REFUSED("p interactive", "check the commands with --dry-run, then run them"),
    REFUSED("s max-chars maxchars x exit show-limits showlimits max-line-length-allowed", "use -n N; a job gets fewer than N values if they would not fit"),
};

static const struct flag others[] = {
    {"table", VALUE, FLAG_TABLE, NULL},
    {"N max-replace-args maxreplaceargs", VALUE, FLAG_MAX_REPLACE_ARGS, NULL},
    {"link xapply", NONE, FLAG_LINK, NULL},
    {"columns", VALUE, FLAG_COLUMNS, NULL},
    {"all-rows", NONE, FLAG_ALL_ROWS, NULL},
    {"shell", NONE, FLAG_SHELL, NULL},
    {"bash", NONE, FLAG_BASH, NULL},
    {"q quote", NONE, FLAG_QUOTE, NULL},
    {"literal", NONE, FLAG_LITERAL, NULL},
    {"trust-values", NONE, FLAG_TRUST_VALUES, NULL},
    {"j jobs", VALUE, FLAG_JOBS, NULL},
    {"timeout", VALUE, FLAG_TIMEOUT, NULL},
    {"grace", VALUE, FLAG_GRACE, NULL},
    {"retries", VALUE, FLAG_RETRIES, NULL},
    {"delay", VALUE, FLAG_DELAY, NULL},
    {"halt halt-on-error haltonerror", VALUE, FLAG_HALT, NULL},
    {"again-on", VALUE, FLAG_AGAIN_ON, NULL},
    {"dry-run dryrun dr", NONE, FLAG_DRY_RUN, NULL},
    {"k keep-order keeporder", NONE, FLAG_KEEP_ORDER, NULL},
    {"no-keep-order nokeeporder nok no-k", NONE, FLAG_ANY_ORDER, NULL},
    {"line-buffer line-buffered linebuffer linebuffered lb", NONE, FLAG_LINE_BUFFER, NULL},
    {"u ungroup", NONE, FLAG_UNGROUP, NULL},
    {"group", NONE, FLAG_GROUP, NULL},
    {"tag", NONE, FLAG_TAG, NULL},
    {"json", NONE, FLAG_JSON, NULL},
    {"results result res", VALUE, FLAG_RESULTS, NULL},
    {"joblog jl", VALUE, FLAG_JOBLOG, NULL},
    {"tmpdir tempdir", VALUE, FLAG_TMPDIR, NULL},
    {"ledger", VALUE, FLAG_LEDGER, NULL},
    {"resume", NONE, FLAG_RESUME, NULL},
    {"resume-failed resumefailed", NONE, FLAG_RESUME_FAILED, NULL},
    {"rerun", NONE, FLAG_RERUN, NULL},
    {"same-jobs", NONE, FLAG_SAME_JOBS, NULL},
    {"new-jobs", NONE, FLAG_NEW_JOBS, NULL},
    {"lease", VALUE, FLAG_LEASE, NULL},
    /* A terminal gets a bar anyway, and jobs get the whole environment. */
    {"bar eta progress will-cite willcite no-notice nonotice nn gnu plain silent", NONE, FLAG_NO_EFFECT, NULL},
    {"env", VALUE, FLAG_NO_EFFECT, NULL},
    REFUSED("C colsep col-sep csv header", "use --table FILE (- for standard input), which finds the separator, takes the first row as a header, and has {1} and {name}"),
    REFUSED("skip-first-line skipfirstline", "use --table FILE if that line is a header, or tail -n +2 | weir run ..."),
    REFUSED("X m xargs", "use -n N, such as -n1000; a job gets fewer than N values if they would not fit"),
    REFUSED("pipe spreadstdin pipepart pipe-part block block-size blocksize block-timeout recstart recend regexp remove-rec-sep rrs round-robin roundrobin round cat fifo tee shard bin group-by groupby", "cut the input into files with split(1), and run a job for each"),
    REFUSED("plus rpl parens", "edit the value in the shell, as in --bash 'v={}; cmd \"${v%%.*}\"'"),
    REFUSED("extensionreplace er basenamereplace bnr dirnamereplace dnr basenameextensionreplace bner seqreplace slotreplace", "write {.}, {/}, {//}, {/.}, {#} and {%} as they are; only {} has a flag, -I"),
    REFUSED("arg-sep argsep arg-file-sep argfilesep", "to have ::: as a value, put the values in a file and use -a FILE"),
    REFUSED("tagstring tag-string ctag ctagstring ctag-string", "use --tag, or --json for a program to read"),
    REFUSED("v", "use -t, which prints each command on stderr, or --tag"),
    REFUSED("color colour color-failed cf latest-line ll tmux tmuxpane tmux-pane", "use --tag --line-buffer to follow the jobs"),
    REFUSED("files output-as-files outputasfiles", "use --results DIR"),
    REFUSED("compress compress-program decompress-program", "use --tmpdir DIR to give waiting output more room"),
    REFUSED("workdir work-dir wd", "use env -C DIR COMMAND, or --shell 'cd DIR && COMMAND'"),
    REFUSED("nice", "use nice -n N COMMAND as the command"),
    REFUSED("load limit memfree memsuspend noswap", "lower -j, or space the starts with --delay"),
    REFUSED("termseq term-seq", "use --grace TIME, the wait between SIGTERM and SIGKILL"),
    REFUSED("shuf", "shuffle the input, as in shuf FILE | weir run ..."),
    REFUSED("trim filter", "edit the input first, with sed or grep"),
    REFUSED("total-jobs totaljobs total", "give the list as a file, with -a FILE, and the bar has its total"),
    REFUSED("retry-failed retryfailed", "run with --ledger FILE, and repeat the command with --resume-failed"),
    REFUSED("sql sqlmaster sql-master sqlworker sql-worker sqlandworker sql-and-worker", "run the same command everywhere, with --ledger FILE or --ledger postgresql://..."),
    REFUSED("S sshlogin sshloginfile slf ssh sshdelay ssh-delay M controlmaster onall nonall filter-hosts hostgroups hgrp transfer transferfile tf return cleanup trc basefile bf rsync-opts", "start weir run --ledger postgresql://... on each machine, or make ssh the command"),
    REFUSED("semaphore semaphorename semaphoretimeout id st fg bg wait", "print the commands, one a line, into weir run --shell"),
    REFUSED("shebang shebang-wrap hashbang embed", "call weir run from a shell script"),
    REFUSED("template tmpl", "make each job's file in the script, as with --shell 'sed ... > job.{#}'"),
    REFUSED("J profile record-env session", "put the options in a shell alias or function"),
    REFUSED("shellquote shell-quote", "use printf %q in bash; --dry-run shows commands quoted"),
    REFUSED("number-of-cpus number-of-cores number-of-threads number-of-sockets use-cores-instead-of-threads use-cpus-instead-of-cores use-sockets-instead-of-threads", "use nproc, and -j N or -j N%"),
    REFUSED("citation bibtex", "use it freely: weir asks for no citation"),
};
/* clang-format on */

enum {
    XARGS_FLAGS = sizeof of_xargs / sizeof *of_xargs,
    FLAGS = XARGS_FLAGS + sizeof others / sizeof *others
};

static const struct flag *flag_at(size_t index)
{
    return index < XARGS_FLAGS ? &of_xargs[index] : &others[index - XARGS_FLAGS];
}

/* FLAGS if there is none. */
static size_t find_flag(const char *name, size_t len)
{
    char copy[40];
    snprintf(copy, sizeof copy, "%.*s", (int)len, name);
    size_t index = 0;
    while (index < FLAGS && !is_one_of(copy, flag_at(index)->names))
        index++;
    return index;
}

/* What getopt_long is given. A long flag comes back as FIRST_LONG and its index. */
enum { FIRST_LONG = 256, MOST_NAMES = 320 };
static struct {
    char letters[160], names[MOST_NAMES * 16];
    struct option options[MOST_NAMES];
} syntax;

static void make_syntax(void)
{
    char *letter = stpcpy(syntax.letters, "+:"), *text = syntax.names;
    struct option *option = syntax.options;
    for (size_t index = 0; index < FLAGS; index++) {
        const struct flag *flag = flag_at(index);
        char *rest = text;
        text = stpcpy(text, flag->names) + 1;
        for (const char *name; (name = strsep(&rest, " "));)
            if (name[1])
                *option++ = (struct option){name, flag->value, NULL, FIRST_LONG + (int)index};
            else
                letter = stpcpy(stpcpy(letter, name), flag->value == NONE    ? ""
                                                      : flag->value == VALUE ? ":"
                                                                             : "::");
    }
}

static _Noreturn void refuse_unknown(const char *word)
{
    char name[40];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 2, "="), word + 2);
    const char *nearest = NULL;
    size_t least = strlen(name) < 5 ? 2 : 3; /* edits, which is one too many */
    for (const struct option *option = syntax.options; option->name; option++) {
        const size_t edits = strncmp(option->name, name, strlen(name)) == 0
                                 ? 1
                                 : spelling_distance(name, option->name);
        if (edits < least) {
            least = edits;
            nearest = option->name;
        }
    }
    if (find_flag(name, strlen(name)) < FLAGS && name[1])
        die("--%s takes no value", name);
    if (nearest)
        die("unrecognized option '%s'; did you mean --%s?", word, nearest);
    die("unrecognized option '%s'; 'weir run --help' lists the options", word);
}

enum flag_id flags_next(int argc, char **argv, bool *suits_xargs)
{
    if (!*syntax.letters)
        make_syntax();
    const char *word = optind < argc ? argv[optind] : "";
    const size_t len = strcspn(word, "=");
    if (*word == '-' && len > 3 && find_flag(word + 1, len - 1) < FLAGS) /* not -t -a g */
        die("unrecognized option '%s'; did you mean -%.*s?", word, (int)len, word);

    const int found = getopt_long(argc, argv, syntax.letters, syntax.options, NULL);
    if (found == -1)
        return FLAG_END;
    if (found == ':')
        die("%s needs a value", word);
    if (found == '?' && word[1] == '-')
        refuse_unknown(word);
    if (found == '?')
        die("unrecognized option '-%c'; 'weir run --help' lists the options", optopt);
    const char letter[] = {'-', (char)found, '\0'};
    const size_t index =
        found >= FIRST_LONG ? (size_t)(found - FIRST_LONG) : find_flag(letter + 1, 1);
    if (flag_at(index)->id == FLAG_REFUSED)
        die("weir has no %.*s; instead, %s", (int)len, found >= FIRST_LONG ? word : letter,
            flag_at(index)->instead);
    *suits_xargs &= index < XARGS_FLAGS;
    return flag_at(index)->id;
}

bool looks_like_flag(const char *word)
{
    if (*word == '-' && word[1] && strchr("jP", word[1]))
        return word[2 + strspn(word + 2, "0123456789+%")] == '\0';
    const size_t len = strcspn(word, "=");
    const size_t index =
        strncmp(word, "--", 2) == 0 && len > 3 ? find_flag(word + 2, len - 2) : FLAGS;
    return strcmp(word, "-k") == 0 || (index < FLAGS && flag_at(index)->id != FLAG_REFUSED);
}
