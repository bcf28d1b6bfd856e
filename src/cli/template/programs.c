#include "cli/template/programs.h"

#include <ctype.h>
#include <strings.h>

const struct language shell_code = {"in a command for another shell", SYNTAX_SHELL, "$`",
                                    "pass it as an argument: sh -c 'cmd \"$1\"' sh {}"};
const struct language foreign_shell_code = {"in a fish or csh script", SYNTAX_SHELL, "$`!",
                                            "pass it as an argument after the script"};
static const struct language
    remote = {"in a remote command", SYNTAX_SHELL, "$`",
              "send it as input: --shell 'printf %s {} | ssh HOST xargs -0 cmd'"},
    queued = {"in a command that a shell will read", SYNTAX_SHELL, "$`",
              "pass it in the environment: env V={} PROGRAM 'cmd \"$V\"'"},
    host = {"as a host's name", SYNTAX_HOST, "", "correct the name"},
    python = {"in Python code", SYNTAX_QUOTES, "{}",
              "pass it as an argument: python3 -c 'import sys; print(sys.argv[1])' {}"},
    awk = {"in an awk program", SYNTAX_REGEX, "",
           "pass it in the environment: env V={} awk 'BEGIN { print ENVIRON[\"V\"] }'"},
    awk_variable = {"in awk -v, which reads backslashes", SYNTAX_FORMAT, "\\",
                    "pass it in the environment: env V={} awk 'BEGIN { print ENVIRON[\"V\"] }'"},
    perl = {"in Perl code", SYNTAX_PERL, "$@{",
            "pass it as an argument: perl -e 'print $ARGV[0]' -- {}"},
    perl_file = {"as a file for perl -n or -p", SYNTAX_PERL_FILE, "",
                 "let the shell open it: --shell 'perl -ne ... < {}'"},
    ruby = {"in Ruby code", SYNTAX_PERL, "#",
            "pass it as an argument: ruby -e 'puts ARGV[0]' -- {}"},
    sed = {"in a sed script", SYNTAX_SED, "&",
           "use a program that takes a variable: env V={} perl -pe 's/old/$ENV{V}/'"},
    javascript = {"in JavaScript code", SYNTAX_REGEX, "",
                  "pass it as an argument: node -e 'console.log(process.argv[1])' -- {}"},
    sql = {"in SQL", SYNTAX_QUOTES, "", "pass it as a parameter, as with psql -v name={}"},
    other = {"in a program's code", SYNTAX_QUOTES, "$[{`",
             "pass it as an argument, or in the environment: env V={} PROGRAM ..."};

/* Options are listed as words: "-c --command". One that is in no list takes no value. */

static const struct wrapper {
    const char *names, *value_options;
    size_t operands;         /* of its own, before the command */
    const char *clears_with; /* options with which the command loses our environment; "*": always */
} wrappers[] = {
    {"env", "-u -C --unset --chdir", 0, "- -i --ignore-environment"},
    {"nohup setsid command builtin busybox chronic valgrind eatmydata unbuffer", "", 0, ""},
    {"exec", "-a", 0, "-c"},
    {"nice", "-n --adjustment", 0, ""},
    {"ionice", "-c -n --class --classdata", 0, ""},
    {"time", "-f -o --format --output", 0, ""},
    {"timeout", "-k -s --kill-after --signal", 1, ""},
    {"stdbuf", "-i -o -e --input --output --error", 0, ""},
    {"taskset chrt chroot", "", 1, ""},
    {"numactl", "-C -N -m -i -p --physcpubind --cpunodebind --membind --interleave", 0, ""},
    {"flock", "-w -E --wait --timeout --conflict-exit-code", 1, ""},
    {"prlimit unshare nsenter", "-t -w -S -G --target --wd", 0, ""},
    {"setpriv", "--reuid --regid --groups --inh-caps --bounding-set", 0, "--reset-env"},
    {"strace ltrace", "-e -o -s -u -E", 0, ""},
    {"sshpass", "-p -f -d -P", 0, ""},
    {"xargs", "-a -d -E -I -L -n -P -s", 0, ""},
    {"sudo doas pkexec", "-u -g -C -D -h -p -R -T --user --group", 0, "*"},
};

/* They run a command with our environment, but have too many options for us to find where it is. */
static const char launchers[] = "srun mpirun mpiexec conda mamba micromamba uv poetry pipenv pixi "
                                "apptainer singularity perf xvfb-run find";

static const char shells[] = "sh bash dash ash zsh ksh ksh93 mksh posh yash";

enum operands {
    OPERANDS_DATA,      /* the first is a file of code, and ends the options */
    OPERANDS_ANYWHERE,  /* they are data, and options may follow */
    OPERANDS_FIRST,     /* the first is code, unless an option has given that */
    OPERANDS_BUT_FIRST, /* a host or a database, and then code */
    OPERANDS_ALL
};

static const struct interpreter {
    const char *names;
    const struct language *language;
    const char *code_options, *value_options;
    enum operands operands;
} interpreters[] = {
    {"python pypy ipython", &python, "-c", "-W -X", OPERANDS_DATA},
    {"perl", &perl, "-e -E", "-I -M -m", OPERANDS_DATA},
    {"ruby", &ruby, "-e", "-I -r -C", OPERANDS_DATA},
    {"node nodejs bun", &javascript, "-e -p --eval --print", "-r --require", OPERANDS_DATA},
    {"awk gawk mawk nawk", &awk, "-e --source", "-F -v -f -i --file", OPERANDS_FIRST},
    {"sed gsed", &sed, "-e --expression", "-f -l --file", OPERANDS_FIRST},
    {"php", &other, "-r", "-d", OPERANDS_DATA},
    {"Rscript R julia lua luajit gnuplot", &other, "-e -E --eval", "", OPERANDS_ANYWHERE},
    {"octave emacs mongosh", &other, "--eval", "", OPERANDS_ANYWHERE},
    {"expect vim nvim ex pwsh", &other, "-c --cmd -Command", "", OPERANDS_ANYWHERE},
    {"gdb matlab", &other, "-ex -batch -r", "", OPERANDS_ANYWHERE},
    {"psql duckdb", &sql, "-c --command", "-d -h -p -U -v -f", OPERANDS_ANYWHERE},
    {"mysql mariadb", &sql, "-e --execute", "-u -h -P -D", OPERANDS_ANYWHERE},
    {"sqlite", &sql, "-cmd", "-separator -init -nullvalue", OPERANDS_BUT_FIRST},
    {"fish csh tcsh", &foreign_shell_code, "-c --command", "", OPERANDS_DATA},
    {"ssh rsh autossh", &remote, "-o",
     "-b -B -c -D -e -E -F -i -I -J -l -L -m -O -p -Q -R -S -w -W", OPERANDS_BUT_FIRST},
    {"pdsh clush", &remote, "", "-w -x -g -l -f", OPERANDS_ALL},
    {"sbatch", &queued, "--wrap", "", OPERANDS_ANYWHERE},
    {"nix-shell vagrant gcloud npx", &queued, "-c --run --command", "", OPERANDS_ANYWHERE},
    {"at batch qsub", &queued, "", "", OPERANDS_ANYWHERE},
    {"sg", &queued, "-c", "", OPERANDS_BUT_FIRST},
    {"watch bsub hyperfine tmux adb parallel", &queued, "", "-n -q -o -e -J -s -t", OPERANDS_ALL},
};

struct reader {
    struct arguments arguments;
    struct invocation *found;
    bool keeps_environment;
    bool is_guess; /* what we take for a program could be an argument of one that we do not know */
};

static const char *base_name(const char *word)
{
    const char *slash = strrchr(word, '/');
    return slash ? slash + 1 : word;
}

/* ./script and ./time are the user's own programs. */
static bool is_system_tool(const char *word, const char *names)
{
    return is_one_of(base_name(word), names) &&
           (!strchr(word, '/') || (*word == '/' && strstr(word, "bin/")));
}

static bool is_option(const char *word)
{
    return *word == '-' && word[1] && word[1] != *HOLE;
}

/* Whether the word holds one of the options, alone, among other letters, or with its value. */
enum option_match { OPTION_ABSENT, OPTION_VALUE_FOLLOWS, OPTION_WITH_VALUE };

static enum option_match match_option(const char *word, const char *options, const char *stoppers)
{
    char name[32];
    const size_t len = strcspn(word, "=");
    snprintf(name, sizeof name, "%.*s", (int)len, word);
    if (is_one_of(name, options))
        return word[len] ? OPTION_WITH_VALUE : OPTION_VALUE_FOLLOWS;
    for (const char *letter = word + 1; word[1] != '-' && isalnum((unsigned char)*letter);
         letter++) {
        const char alone[] = {'-', *letter, '\0'};
        if (is_one_of(alone, options))
            return letter[1] ? OPTION_WITH_VALUE : OPTION_VALUE_FOLLOWS;
        if (is_one_of(alone, stoppers)) /* the rest of the word is that option's value */
            break;
    }
    return OPTION_ABSENT;
}

/* In `grep bash -c ./{}` and `gcc -o sh -c src/{}`, it is a file's name. */
static bool looks_like_code(const char *word)
{
    return strpbrk(word, " \t\n;|&<>()$\"'") != NULL;
}

static bool mark(struct reader *r, size_t index, enum role role, const struct language *language)
{
    if (index >= r->arguments.count ||
        (r->is_guess && !looks_like_code(argument(r->arguments, index))))
        return false;
    r->found->uses[index] = (struct use){role, language};
    return true;
}

static bool mark_script(struct reader *r, size_t index)
{
    if (!mark(r, index, r->keeps_environment ? ROLE_SCRIPT : ROLE_CODE, &shell_code))
        return false;
    r->found->script = index;
    return true;
}

/* ---- Each of these takes the index of a program's name, and is true if it found code. ---- */

static bool read_shell(struct reader *r, size_t i)
{
    bool has_script = false, reads_input = false;
    for (const char *word; *(word = argument(r->arguments, ++i)) &&
                           (is_option(word) || *word == '+') && !looks_like_code(word);) {
        const bool is_long = word[1] == '-';
        has_script |= !is_long && strchr(word, 'c');
        reads_input |= !is_long && strchr(word, 's');
        i += is_long ? is_one_of(word, "--rcfile --init-file") : strpbrk(word, "oO") != NULL;
    }
    if (!has_script && !r->is_guess &&
        (reads_input || i >= r->arguments.count ||
         is_one_of(argument(r->arguments, i), "- /dev/stdin")))
        r->found->input = &shell_code;
    return has_script && mark_script(r, i);
}

/* su, runuser and script take -c anywhere before --. */
static bool read_su(struct reader *r, size_t i, size_t *command)
{
    size_t script = 0;
    for (i++; i < r->arguments.count && !*command; i++) {
        const char *word = argument(r->arguments, i);
        r->keeps_environment &= !is_one_of(word, "- -l --login -lc");
        if (strcmp(word, "--") == 0)
            *command = i + 1;
        else if (is_option(word) &&
                 match_option(word, "-c --command", "-s -g -u") == OPTION_WITH_VALUE)
            return mark(r, i, ROLE_CODE, &shell_code);
        else if (is_option(word) && match_option(word, "-c --command", "-s -g -u"))
            script = ++i;
    }
    return script && mark_script(r, script);
}

static bool any_holds(struct arguments arguments, const char *text)
{
    for (size_t i = 0; i < arguments.count; i++)
        if (strstr(argument(arguments, i), text))
            return true;
    return false;
}

static bool read_operand(struct reader *r, const struct interpreter *program, size_t i,
                         size_t earlier_operands, bool has_code)
{
    if (program->language == &remote && program->operands == OPERANDS_BUT_FIRST &&
        earlier_operands == 0)
        mark(r, i, ROLE_CODE, &host);
    return (program->operands == OPERANDS_ALL ||
            (program->operands == OPERANDS_BUT_FIRST && earlier_operands > 0) ||
            (program->operands == OPERANDS_FIRST && earlier_operands == 0 && !has_code)) &&
           mark(r, i, ROLE_CODE, program->language);
}

static bool read_interpreter(struct reader *r, const struct interpreter *program, size_t i)
{
    const bool is_perl = program->language == &perl;
    bool found = false, has_code = false, in_options = true, opens_files = false;
    size_t operands = 0;
    for (i++; i < r->arguments.count; i++) {
        const char *word = argument(r->arguments, i);
        enum option_match match;
        if (!in_options || !is_option(word)) {
            found |= read_operand(r, program, i, operands++, has_code);
            if (opens_files)
                mark(r, i, ROLE_CODE, &perl_file);
            in_options &= program->operands == OPERANDS_ANYWHERE ||
                          program->operands == OPERANDS_FIRST ||
                          (program->operands == OPERANDS_BUT_FIRST && operands == 1);
            continue;
        }
        opens_files |= is_perl && match_option(word, "-n -p -a", "-e -E -i -I -M -m");
        if ((match = match_option(word, program->code_options,
                                  is_perl || program->language == &sed ? "-i -I -M -m -f"
                                                                       : program->value_options))) {
            i += match == OPTION_VALUE_FOLLOWS;
            found |= mark(r, i, ROLE_CODE, program->language);
            opens_files |= is_perl && strstr(argument(r->arguments, i), "<>");
            has_code = program->language != &remote;
            in_options = program->language != &python;
        } else if (strcmp(word, "--") == 0) {
            in_options = false;
        } else if (match_option(word, program->value_options, "") == OPTION_VALUE_FOLLOWS) {
            has_code |= is_one_of(word, "-f --file");
            if (program->language == &awk && strcmp(word, "-v") == 0)
                mark(r, i + 1, ROLE_CODE,
                     any_holds(r->arguments, "system(") ? &queued : &awk_variable);
            i++;
        }
    }
    const bool has_script = program->operands == OPERANDS_DATA && operands > 0 &&
                            strcmp(argument(r->arguments, i - operands), "-") != 0;
    if (!found && !has_code && !has_script && !r->is_guess && program->operands != OPERANDS_FIRST)
        r->found->input = program->language;
    return found;
}

/* python3.11 and sqlite3 go by their first letters. */
static const struct interpreter *find_interpreter(const char *word)
{
    char name[32];
    size_t len = (size_t)snprintf(name, sizeof name, "%.30s", base_name(word));
    while (len > 0 && strchr("0123456789.", name[len - 1]))
        name[--len] = '\0';
    for (size_t i = 0; i < sizeof interpreters / sizeof *interpreters; i++)
        if (is_one_of(name, interpreters[i].names))
            return &interpreters[i];
    return NULL;
}

static bool read_program(struct reader *r, size_t i)
{
    const char *word = argument(r->arguments, i);
    const struct interpreter *interpreter = find_interpreter(word);
    /* Unless it is an option's value, as in rsync -e ssh, that word is nearly always the program.
     */
    r->is_guess &= strcmp(word, "ssh") != 0 || *argument(r->arguments, i - 1) == '-';
    /* A name such as `at` or `watch` is more likely an argument than a program. */
    if (interpreter && !(r->is_guess && interpreter->operands == OPERANDS_ALL))
        return read_interpreter(r, interpreter, i);
    if (strcmp(word, HOLE) == 0 && !r->is_guess &&
        is_one_of(argument(r->arguments, i + 1), "-c -e") &&
        looks_like_code(argument(r->arguments, i + 2))) /* $SHELL -c, $PYTHON -c */
        return mark(r, i + 2, ROLE_CODE, &shell_code);
    return is_one_of(base_name(word), shells) && read_shell(r, i);
}

/* ---- Finding the program ---- */

/* Returns where the wrapped command starts, or the count of the arguments. */
static size_t skip_wrapper(struct reader *r, const struct wrapper *wrapper, size_t i)
{
    const bool is_env = strcmp(wrapper->names, "env") == 0,
               is_flock = strcmp(wrapper->names, "flock") == 0;
    r->keeps_environment &= strcmp(wrapper->clears_with, "*") != 0;
    size_t operands = 0;
    for (i++; i < r->arguments.count; i++) {
        const char *word = argument(r->arguments, i);
        r->keeps_environment &= !is_one_of(word, wrapper->clears_with);
        if (is_flock && operands == 1 && is_one_of(word, "-c --command")) {
            mark_script(r, i + 1);
            return r->arguments.count;
        }
        if (is_env && is_option(word) && match_option(word, "-S --split-string", "-u -C")) {
            mark(r, i + (match_option(word, "-S --split-string", "") == OPTION_VALUE_FOLLOWS),
                 ROLE_CODE, &queued);
            return r->arguments.count;
        }
        if (*word == '-')
            i += match_option(word, wrapper->value_options, "") == OPTION_VALUE_FOLLOWS;
        else if (word[name_length(word)] != '=' && operands++ == wrapper->operands)
            break;
    }
    return i;
}

static const struct wrapper *find_wrapper(const char *word)
{
    for (size_t i = 0; i < sizeof wrappers / sizeof *wrappers; i++)
        if (is_system_tool(word, wrappers[i].names))
            return &wrappers[i];
    return NULL;
}

static size_t find_program(struct reader *r)
{
    size_t i = 0;
    for (;;) {
        const struct wrapper *wrapper = find_wrapper(argument(r->arguments, i));
        size_t command = 0;
        if (wrapper)
            command = skip_wrapper(r, wrapper, i);
        else if (is_system_tool(argument(r->arguments, i), "su runuser script") &&
                 read_su(r, i, &command))
            command = r->arguments.count;
        if (!command)
            return i;
        i = command;
    }
}

/* As in `ssh host bash -s`, `docker run -i image sh` and `xargs -I@ sh -c 'cmd @'`. */
static bool hands_input_to_shell(struct arguments arguments)
{
    bool replaces = false;
    for (size_t i = 1; i < arguments.count; i++) {
        const char *word = argument(arguments, i), *next = argument(arguments, i + 1);
        replaces |= strcmp(argument(arguments, 0), "xargs") == 0 && strncasecmp(word, "-I", 2) == 0;
        if (strcmp(word, "bash -s") == 0 ||
            (is_one_of(base_name(word), shells) && (!*next || strcmp(next, "-s") == 0 || replaces)))
            return true;
    }
    return false;
}

struct invocation invocation_of(struct arguments arguments)
{
    struct invocation found = {.uses = must(calloc(arguments.count + 1, sizeof(struct use)))};
    struct reader r = {.arguments = arguments, .found = &found, .keeps_environment = true};
    found.program = find_program(&r);
    const char *program = argument(arguments, found.program);
    found.name = base_name(program);
    if (is_one_of(found.name, "echo printf grep"))
        return found;
    const bool has_code = read_program(&r, found.program);
    if (!found.input && hands_input_to_shell(arguments))
        found.input = &shell_code;
    if (has_code)
        return found;

    /* It may run a command that is among its arguments, as docker does. */
    r.is_guess = true;
    r.keeps_environment &= is_system_tool(program, launchers);
    for (size_t i = found.program + 1; i < arguments.count && !read_program(&r, i); i++)
        r.keeps_environment &=
            !is_one_of(argument(arguments, i), "-i -e --cleanenv --containall sudo docker");
    return found;
}
