#include "cli/output/writer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

enum { BIG_PIPE = 1 << 20 };

void writer_open(struct writer *writer)
{
    struct stat out;
    atomic_init(&writer->patience, WEIR_FOREVER);
    writer->is_pipe = fstat(STDOUT_FILENO, &out) == 0 && S_ISFIFO(out.st_mode);
    writer->is_terminal[0] = isatty(STDOUT_FILENO);
    writer->is_terminal[1] = isatty(STDERR_FILENO);
}

void writer_set_patience(struct writer *writer, weir_ns patience, bool in_all)
{
    if (in_all)
        atomic_store(&writer->patience_is_in_all, true);
    if (patience < atomic_load(&writer->patience))
        atomic_store(&writer->patience, patience);
}

static int *error_of(struct writer *writer, int fd)
{
    return &writer->errors[fd <= STDERR_FILENO ? fd - 1 : 2];
}

static void write_all(struct writer *writer, int fd, const char *data, size_t len)
{
    int *error = error_of(writer, fd);
    for (int unread = -1; len > 0 && !*error;) {
        const ssize_t done = write(fd, data, len);
        if (done < 0 && errno == EAGAIN) /* another program has made it non-blocking */
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
        else if (done < 0 && errno != EINTR)
            *error = errno;
        data += done > 0 ? done : 0;
        len -= done > 0 ? (size_t)done : 0;

        /* A pipe makes room a page at a time, so a slow reader shows only in what it has left. */
        const int unread_before = unread;
        if (len > 0)
            ioctl(fd, FIONREAD, &unread);
        if ((done > 0 || unread != unread_before) && !atomic_load(&writer->patience_is_in_all))
            writer->stuck_since = 0;
        if (len > 0 && !writer->stuck_since)
            writer->stuck_since = clock_now();
        if (len > 0 && !*error &&
            clock_passed(clock_add(writer->stuck_since, atomic_load(&writer->patience))))
            *error = ETIMEDOUT;
    }
    if (*error == ETIMEDOUT) /* the other stream often has the same reader */
        writer_set_patience(writer, 0, true);
}

void writer_write(struct writer *writer, int fd, const char *data, size_t len)
{
    if (len == 0)
        return;
    /* What goes into a pipe may well reach the same terminal, through tee or grep. */
    const bool is_piped = fd == STDOUT_FILENO && writer->is_pipe && writer->is_terminal[1];
    const bool shows = fd > STDERR_FILENO || writer->is_terminal[fd - 1] || is_piped;
    if (shows)
        writer_hide_bar(writer);
    if (shows || fd == STDERR_FILENO)
        writer->mid_line = data[len - 1] != '\n';
    write_all(writer, fd, data, len);
    if (is_piped)
        writer->piped_at = clock_now();
}

void writer_say(struct writer *writer, const char *message)
{
    struct buffer line = {0};
    text_printf(&line, "%sweir: %s\n", writer->mid_line ? "\n" : "", message);
    writer_write(writer, STDERR_FILENO, line.data, line.len);
    buffer_free(&line);
}

/* A carriage return ends a line too, as in a job's own progress bar, unless a newline follows. */
static void write_tagged(struct writer *writer, int fd, const char *tag, bool *mid_line)
{
    struct buffer text = {0};
    const char *data = writer->reader.data, *end = data + writer->reader.len;
    while (data < end) {
        const char *next = data;
        while (next < end && *next != '\n' &&
               (*next != '\r' || (next + 1 < end && next[1] == '\n')))
            next++;
        const bool ends_line = next < end;
        text_append(&text, *mid_line ? "" : tag);
        text_add(&text, data, (size_t)(next + ends_line - data));
        data = next + ends_line;
        /* A CR at the end of a piece of a longer spool may be half of a CRLF. */
        *mid_line = !ends_line || (*next == '\r' && data == end &&
                                   writer->reader.at < writer->reader.spool->size);
        if (data == end || text.len > SPOOL_CHUNK) {
            writer_write(writer, fd, text.data, text.len);
            buffer_clear(&text);
        }
    }
    buffer_free(&text);
}

void writer_copy(struct writer *writer, int fd, const struct spool *spool, const char *tag,
                 bool *mid_line)
{
    struct spool_reader *reader = &writer->reader;
    if (fd == STDOUT_FILENO && writer->is_pipe && spool->size > BIG_PIPE &&
        fcntl(fd, F_GETPIPE_SZ) < BIG_PIPE)
        fcntl(fd, F_SETPIPE_SZ, BIG_PIPE); /* fewer wake-ups, if the system allows it */
    spool_begin(reader, spool);
    while (!*error_of(writer, fd) && spool_read(reader)) {
        if (tag)
            write_tagged(writer, fd, tag, mid_line);
        else
            writer_write(writer, fd, reader->data, reader->len);
    }
    if (reader->error)
        writer->spool_error = -reader->error;
}

/* ---- The bar ---- */

/* Not from the background, nor while a pager has the screen. The program after us in a pipe gets
 * time to print what we gave it. */
bool writer_may_draw(const struct writer *writer)
{
    struct termios modes;
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return !writer->mid_line && clock_passed(writer->piped_at + WEIR_MS(500)) &&
           (foreground < 0 || foreground == getpgrp()) &&
           !(writer->is_pipe && tcgetattr(STDERR_FILENO, &modes) == 0 && !(modes.c_lflag & ICANON));
}

void writer_draw_bar(struct writer *writer, const char *line)
{
    struct winsize size = {0};
    struct buffer text = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    /* A line that wraps could not be erased. */
    text_printf(&text, "\r\033[K%.*s\r", size.ws_col > 1 ? size.ws_col - 1 : 79, line);
    write_all(writer, STDERR_FILENO, text.data, text.len);
    writer->bar_is_shown = true;
    buffer_free(&text);
}

void writer_hide_bar(struct writer *writer)
{
    if (writer->bar_is_shown)
        write_all(writer, STDERR_FILENO, "\r\033[K", 4);
    writer->bar_is_shown = false;
}
