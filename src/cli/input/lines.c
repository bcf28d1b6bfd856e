#include "cli/input/lines.h"

#include "base/temp.h"

#include <inttypes.h>
#include <poll.h>

enum { CAPACITY = 2 * (MAX_LINE + 8) };

static bool copy_to_scratch(struct lines *lines, struct problem *problem)
{
    const int copy = temp_open();
    int rc = copy;
    ssize_t len = 0;
    for (uint64_t at = 0; rc >= 0 && (len = read(lines->fd, lines->data, CAPACITY)) > 0;
         at += (uint64_t)len)
        rc = temp_write(copy, lines->data, (size_t)len, at);
    if (len < 0)
        return problem_set(problem, "%s: %s", lines->name, strerror(errno));
    if (rc < 0)
        return problem_set(problem, "cannot keep %s in %s: %s", lines->name, temp_directory(),
                           strerror(-rc));
    close(lines->fd);
    lines->fd = copy;
    lines->origin = 0;
    fstat(copy, &lines->opened);
    return true;
}

bool lines_open(struct lines *lines, const char *path, enum line_style style, char delimiter,
                bool replayable, struct problem *problem)
{
    const bool is_stdin = strcmp(path, "-") == 0;
    *lines = (struct lines){.name = is_stdin ? "standard input" : path,
                            .style = style,
                            .delimiter = delimiter,
                            .stop_fd = -1,
                            .data = must(malloc(CAPACITY + 1))};
    lines->fd =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : open(path, O_RDONLY | O_CLOEXEC);
    if (lines->fd < 0 || fstat(lines->fd, &lines->opened) != 0)
        return problem_set(problem, "%s: %s", lines->name, strerror(errno));
    lines->origin = S_ISREG(lines->opened.st_mode) ? lseek(lines->fd, 0, SEEK_CUR) : -1;
    return lines->origin >= 0 || !replayable || copy_to_scratch(lines, problem);
}

void lines_rewind(struct lines *lines)
{
    lines->number = lines->start = 0;
    lines->after_cr = false;
    if (!lines->is_whole) {
        lseek(lines->fd, lines->origin, SEEK_SET);
        lines->end = 0;
        lines->at_end = false;
    }
}

void lines_close(struct lines *lines)
{
    if (lines->fd >= 0)
        close(lines->fd);
    free(lines->data);
}

bool is_blank(const char *text, size_t len)
{
    while (len > 0 && (text[len - 1] == ' ' || text[len - 1] == '\t'))
        len--;
    return len == 0;
}

static bool has_changed(const struct lines *lines)
{
    const struct stat *then = &lines->opened;
    struct stat now;
    return fstat(lines->fd, &now) != 0 || now.st_size != then->st_size ||
           now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

static bool fill(struct lines *lines, struct problem *problem)
{
    memmove(lines->data, lines->data + lines->start, lines->end -= lines->start);
    lines->start = 0;
    struct pollfd fds[] = {{lines->fd, POLLIN, 0}, {lines->stop_fd, POLLIN, 0}};
    if (lines->origin < 0 && poll(fds, 2, -1) > 0 && fds[1].revents) {
        lines->end = 0; /* half a line is not a value */
        lines->at_end = true;
        return true;
    }
    const ssize_t len = read(lines->fd, lines->data + lines->end, CAPACITY - lines->end);
    if (len < 0 && errno != EINTR && errno != EAGAIN)
        return problem_set(problem, "%s: %s", lines->name, strerror(errno));
    /* Otherwise a value could be half from the old text and half from the new. */
    if (lines->origin >= 0 && has_changed(lines))
        return problem_set(problem,
                           "%s changed while it was being read; leave it alone during a run, or "
                           "give weir a copy",
                           lines->name);
    lines->is_whole = lines->origin >= 0 && lines->number == 0 && lines->end == 0 && len > 0 &&
                      len == lines->opened.st_size - lines->origin;
    lines->end += len > 0 ? (size_t)len : 0;
    lines->at_end = len == 0 || lines->is_whole;
    return true;
}

static char *find_end(struct lines *lines)
{
    if (lines->after_cr && lines->start < lines->end) {
        lines->start += lines->data[lines->start] == '\n';
        lines->after_cr = false;
    }
    char *from = lines->data + lines->start, *limit = lines->data + lines->end;
    if (lines->style != LINES_TABLE)
        return memchr(from, lines->delimiter, (size_t)(limit - from));
    while (from < limit && *from != '\n' && *from != '\r')
        from++;
    return from < limit ? from : NULL;
}

static enum read_outcome refuse(const struct lines *lines, struct problem *problem, const char *why)
{
    problem_set(problem, "%s, line %" PRIu64 ": %s", lines->name, lines->number, why);
    return READ_FAILED;
}

static enum read_outcome clean_up(const struct lines *lines, char **line, size_t *len,
                                  struct problem *problem)
{
    if (*len >= 3 && memcmp(*line, "\xef\xbb\xbf", 3) == 0) { /* on any line: files get joined */
        *line += 3;
        *len -= 3;
    }
    while (*len > 0 && (*line)[*len - 1] == '\r')
        --*len;
    if (lines->number == 1 && *len >= 2 &&
        (memcmp(*line, "\xff\xfe", 2) == 0 || memcmp(*line, "\xfe\xff", 2) == 0))
        return refuse(lines, problem,
                      "this is UTF-16; save it as UTF-8, or use iconv -f UTF-16 -t UTF-8");
    if (memchr(*line, '\0', *len))
        return refuse(
            lines, problem,
            lines->style == LINES_TABLE
                ? "a NUL byte; save the table as CSV in UTF-8, not as UTF-16 or a workbook"
                : "a NUL byte; use -0 for a NUL-separated list, or save UTF-16 as UTF-8");
    if (memchr(*line, '\r', *len))
        return refuse(lines, problem,
                      "a carriage return inside the line; if it ends lines use tr '\\r' '\\n', and "
                      "if it is part of a value use -0");
    return READ_ONE;
}

enum read_outcome lines_next(struct lines *lines, const char **out, size_t *len,
                             struct problem *problem)
{
    char *end;
    while (!(end = find_end(lines)) && !lines->at_end && lines->end - lines->start <= MAX_LINE + 4)
        if (!fill(lines, problem))
            return READ_FAILED;
    if (!end && lines->start == lines->end)
        return READ_END;

    char *line = lines->data + lines->start;
    *len = end ? (size_t)(end - line) : lines->end - lines->start;
    lines->start += *len + (end != NULL);
    lines->after_cr = end && *end == '\r';
    lines->number++;
    if (lines->style != LINES_EXACT && clean_up(lines, &line, len, problem) == READ_FAILED)
        return READ_FAILED;
    if (lines->style == LINES_EXACT && lines->delimiter && memchr(line, '\0', *len))
        return refuse(lines, problem, "a NUL byte; use -0 for a NUL-separated list");
    if (*len > MAX_LINE || (!end && !lines->at_end))
        return refuse(lines, problem, "longer than the limit of 131071 bytes");
    *out = line;
    return READ_ONE;
}
