/* libFuzzer on the parsers that are our own. WEIR_FUZZ names one. Beyond not crashing, each has a
 * property to keep. */
#include "cli/common/number.h"
#include "cli/input/input.h"
#include "cli/template/template.h"
#include "os/cpu.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void put(const char *path, const char *data, size_t size)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    const ssize_t written = write(fd, data, size);
    assert(written == (ssize_t)size);
    close(fd);
}

/* A value never appears in a script. */
static void fuzz_command(char *text, size_t size, bool shell)
{
    static const char secret[] = "\2secret\3";
    char *words[16] = {text};
    size_t count = 1;
    for (size_t i = 0; i < size && count < 16; i++)
        if (text[i] == '\0')
            words[count++] = text + i + 1;
    const struct template_spec spec = {.words = words,
                                       .word_count = count,
                                       .shell = !shell     ? SHELL_NONE
                                                : size % 7 ? SHELL_BASH
                                                           : SHELL_SH,
                                       .replace = size % 5 ? NULL : "@",
                                       .has_table = size % 2,
                                       .appends = size % 5};
    struct strings names = {0};
    struct job_values job = {.number = 7, .slot = "1"};
    struct problem problem;
    strings_add(&names, "a");
    strings_add(&names, "2");
    strings_add(&job.values, secret);
    strings_add(&job.values, text);
    struct command_template *template = template_new(&spec, &names, 1 + size % 3, &problem);
    if (template) {
        struct expansion expansion = {0};
        struct buffer line = {0};
        template_allows(template, &job.values, &problem);
        template_expand(template, &job, &expansion);
        template_show(template, &job, size % 2, &line);
        const char *script = strings_at(&expansion.argv, strings_len(&expansion.argv) - 1);
        assert(!shell || memchr(text, '\2', size) || !strchr(script, '\2'));
        expansion_free(&expansion);
        buffer_free(&line);
        template_free(template);
    }
    strings_free(&names);
    strings_free(&job.values);
}

/* Counting agrees with reading, and every job gets a value for each name. */
static void fuzz_input(const char *text, size_t size, enum source_kind kind)
{
    put("input", text, size);
    const struct source_spec source = {
        .kind = kind, .words = (char *const[]){"input"}, .word_count = 1};
    struct input_spec spec = {.has_delimiter = size % 3 == 0};
    struct strings wanted = {0}, values = {0};
    struct problem problem;
    uint64_t jobs;
    array_push(&spec.sources, source);
    if (size % 2)
        strings_add(&wanted, "a");
    struct input *input = input_open(&spec, &wanted, &problem);
    if (input && input_count(input, &jobs, &problem)) {
        for (; input_next(input, &values, &problem) == READ_ONE; jobs--) {
            assert(strings_len(&values) == strings_len(input_names(input)));
            strings_truncate(&values, 0);
        }
        assert(jobs == 0);
    }
    if (input)
        input_close(input);
    buffer_free(&spec.sources);
    strings_free(&wanted);
    strings_free(&values);
}

static void fuzz_cgroup(const char *text, size_t size)
{
    static const char *const dirs[] = {"proc",   "proc/self",     "sys",
                                       "sys/fs", "sys/fs/cgroup", "sys/fs/cgroup/cpu"};
    static const char *const files[] = {"proc/self/cgroup", "sys/fs/cgroup/cpu.max",
                                        "sys/fs/cgroup/cpu/cpu.cfs_quota_us",
                                        "sys/fs/cgroup/cpu/cpu.cfs_period_us"};
    for (size_t i = 0; i < sizeof dirs / sizeof *dirs; i++)
        mkdir(dirs[i], 0700);
    const char *part = text;
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        put(files[i], part, strlen(part));
        part += strlen(part) + (part + strlen(part) < text + size);
    }
    const size_t cpus = os_cpu_count(".", 64);
    assert(cpus >= 1 && cpus <= 64);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *parser = getenv("WEIR_FUZZ");
    char *text = calloc(size + 1, 1);
    assert(parser && text);
    memcpy(text, data, size);
    weir_ns duration = 0;
    if (strcmp(parser, "template") == 0 || strcmp(parser, "shell") == 0)
        fuzz_command(text, size, *parser == 's');
    else if (strcmp(parser, "list") == 0 || strcmp(parser, "table") == 0)
        fuzz_input(text, size, *parser == 'l' ? SOURCE_FILE : SOURCE_TABLE);
    else if (strcmp(parser, "cgroup") == 0)
        fuzz_cgroup(text, size);
    else
        parse_duration(text, &duration);
    assert(duration >= 0);
    free(text);
    return 0;
}
