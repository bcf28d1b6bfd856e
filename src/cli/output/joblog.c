#include "cli/output/joblog.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

struct joblog {
    const char *path;
    int fd;
    bool has_reader, needs_header;
    struct printer *printer;
};

/* The file is open for appending, so lines from several threads do not mix. */
static bool add_line(struct joblog *log, const char *line, size_t len, struct problem *problem)
{
    if (log->has_reader) {
        printer_send(log->printer, log->fd, line, len);
        return true;
    }
    for (ssize_t done; len > 0; line += done, len -= (size_t)done)
        if ((done = write(log->fd, line, len)) < 0)
            return problem_set(problem, "%s: %s", log->path, strerror(errno));
    return true;
}

struct joblog *joblog_open(const char *path)
{
    const bool appends = *path == '+';
    struct joblog *log = must(malloc(sizeof *log));
    log->path = path + appends;
    log->fd = is_one_of(log->path, "- /dev/stdout") ? STDOUT_FILENO
              : strcmp(log->path, "/dev/stderr") == 0
                  ? STDERR_FILENO
                  : open(log->path,
                         O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (appends ? 0 : O_TRUNC), 0666);
    struct stat status;
    if (log->fd < 0 || fstat(log->fd, &status) != 0)
        die("%s: %s", log->path, strerror(errno));
    log->has_reader = log->fd <= STDERR_FILENO || !S_ISREG(status.st_mode);
    log->needs_header = !appends || status.st_size == 0;
    return log;
}

void joblog_begin(struct joblog *log, struct printer *printer)
{
    static const char header[] =
        "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n";
    struct problem problem;
    log->printer = printer;
    if (log->needs_header && !add_line(log, header, sizeof header - 1, &problem))
        die("%s", problem.text);
}

/* What GNU parallel logs, which is what a shell would have returned. */
static int exit_value(const weir_result *result)
{
    if (result->state == WEIR_TIMED_OUT || result->state == WEIR_CANCELLED)
        return -1;
    if (result->cause == WEIR_CAUSE_START)
        return result->error == ENOENT ? 127 : 126;
    return result->error ? -1 : result->signal ? 0 : result->code;
}

bool joblog_add(struct joblog *log, const struct report *report, struct problem *problem)
{
    struct buffer line = {0};
    text_printf(&line, "%" PRIu64 "\t:\t%.3f\t%10.3f\t0\t%" PRIu64 "\t%d\t%d\t%s\n", report->number,
                (double)report->started / 1e9, (double)report->result.wall_ns / 1e9, report->bytes,
                exit_value(&report->result), report->result.signal, report->command);
    for (size_t i = 0; i + 1 < line.len; i++)
        if (line.data[i] == '\n')
            line.data[i] = '\0';
    const bool is_added = add_line(log, line.data, line.len, problem);
    buffer_free(&line);
    return is_added;
}

void joblog_close(struct joblog *log)
{
    if (log->fd > STDERR_FILENO && close(log->fd) != 0)
        die("%s: %s", log->path, strerror(errno));
    free(log);
}
