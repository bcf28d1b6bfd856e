/* From the children's pipes to our stdout and stderr. */
#include "base/temp.h"
#include "cli/run/run.h"

#include <poll.h>
#include <stdarg.h>
#include <sys/stat.h>

enum { BIG_PIPE = 1 << 20 };

void output_open(struct run *run)
{
    struct stat out;
    spool_disk_open(&run->disk);
    run->is_pipe = fstat(STDOUT_FILENO, &out) == 0 && S_ISFIFO(out.st_mode);
    run->is_terminal[0] = isatty(STDOUT_FILENO);
    run->is_terminal[1] = isatty(STDERR_FILENO);
}

/* ---- Writing: under run->output ---- */

static int write_all(int fd, const char *data, size_t len)
{
    while (len > 0) {
        const ssize_t done = write(fd, data, len);
        if (done < 0 && errno == EAGAIN) /* another program has made it non-blocking */
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
        else if (done < 0 && errno != EINTR)
            return -errno;
        data += done > 0 ? done : 0;
        len -= done > 0 ? (size_t)done : 0;
    }
    return 0;
}

void output_hide_bar(struct run *run)
{
    if (run->bar_is_shown)
        write_all(STDERR_FILENO, "\r\033[K", 4);
    run->bar_is_shown = false;
}

void output_write(struct run *run, int fd, const char *data, size_t len)
{
    if (len == 0 || run->broken[fd - 1])
        return;
    /* What goes into a pipe may well reach the same terminal, through tee or grep. */
    const bool is_piped = fd == STDOUT_FILENO && run->is_pipe && run->is_terminal[1];
    if (run->is_terminal[fd - 1] || is_piped)
        output_hide_bar(run);
    if (run->is_terminal[fd - 1] || is_piped || fd == STDERR_FILENO)
        run->mid_line = data[len - 1] != '\n';
    const int rc = write_all(fd, data, len);
    if (is_piped)
        run->piped_at = clock_now();
    run->broken[fd - 1] = rc < 0;
    if (rc == -EPIPE)
        run_reader_left(run);
    else if (rc < 0)
        run_abort(run, "cannot write the output: %s", strerror(-rc));
}

void output_say(struct run *run, const char *format, ...)
{
    char text[2048] = "\nweir: ";
    va_list args;
    va_start(args, format);
    vsnprintf(text + 7, sizeof text - 8, format, args);
    va_end(args);
    size_t len = strlen(text);
    text[len++] = '\n';
    output_write(run, STDERR_FILENO, text + !run->mid_line, len - !run->mid_line);
}

void output_check_reader(struct run *run)
{
    if (run->reader.error)
        run_abort(run, "cannot read output back from %s: %s", temp_directory(),
                  strerror(-run->reader.error));
}

static void write_tagged(struct job *job, int fd, const char *data, size_t len)
{
    struct stream *stream = &job->streams[fd - 1];
    struct buffer tag = {0}, text = {0};
    for (size_t i = 0; i < strings_len(&job->values); i++)
        text_printf(&tag, "%s%s", i ? " " : "", strings_at(&job->values, i));
    text_append(&tag, "\t");
    for (const char *end = data + len; data < end;) {
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        const char *next = newline ? newline + 1 : end;
        text_add(&text, tag.data, stream->mid_line ? 0 : tag.len);
        text_add(&text, data, (size_t)(next - data));
        stream->mid_line = !newline;
        data = next;
        if (data == end || text.len > SPOOL_CHUNK) {
            output_write(job->run, fd, text.data, text.len);
            buffer_clear(&text);
        }
    }
    buffer_free(&tag);
    buffer_free(&text);
}

static void print_up_to(struct job *job, int fd, uint64_t end)
{
    struct run *run = job->run;
    struct stream *stream = &job->streams[fd - 1];
    struct spool_reader *reader = &run->reader;
    if (fd == STDOUT_FILENO && run->is_pipe && end - stream->printed > BIG_PIPE &&
        fcntl(fd, F_GETPIPE_SZ) < BIG_PIPE)
        fcntl(fd, F_SETPIPE_SZ, BIG_PIPE); /* fewer wake-ups, if the system allows it */
    spool_begin(reader, &stream->spool, stream->printed, end);
    while (!run->broken[fd - 1] && spool_read(reader)) {
        if (run->options.tag)
            write_tagged(job, fd, reader->data, reader->len);
        else
            output_write(run, fd, reader->data, reader->len);
    }
    output_check_reader(run);
    stream->printed = end;
    if (end == stream->spool.size && !run->options.results) {
        spool_clear(&run->disk, &stream->spool);
        stream->printed = stream->whole = 0;
    }
}

void output_print(struct job *job)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        const struct stream *stream = &job->streams[fd - 1];
        print_up_to(job, fd, job->ended ? stream->spool.size : stream->whole);
    }
}

/* ---- Collecting ---- */

void output_enqueue(struct job *job)
{
    if (!job->run->options.keep_order)
        return;
    pthread_mutex_lock(&job->run->output);
    list_append(&job->run->queue, &job->link);
    pthread_mutex_unlock(&job->run->output);
}

static void hold(struct job *job, struct stream *stream, const char *data, size_t len)
{
    if (!job->spill_error &&
        (job->spill_error = spool_append(&job->run->disk, &stream->spool, data, len)))
        run_abort(job->run, "cannot keep a job's output in %s: %s; TMPDIR chooses another place",
                  temp_directory(), strerror(-job->spill_error));
}

static bool has_turn(const struct job *job)
{
    return !job->run->options.keep_order || job->run->queue.first == &job->link;
}

void output_take(struct job *job, const weir_output *piece)
{
    struct run *run = job->run;
    struct stream *stream = &job->streams[piece->stream - 1];
    stream->total += piece->len;
    if (run->options.mode == OUTPUT_GROUPED) { /* nobody else looks at it until it has ended */
        hold(job, stream, piece->data, piece->len);
        return;
    }

    const char *newline = memrchr(piece->data, '\n', piece->len);
    const size_t ready = run->options.mode == OUTPUT_UNGROUPED ? piece->len
                         : newline                             ? (size_t)(newline + 1 - piece->data)
                                                               : 0;
    pthread_mutex_lock(&run->output);
    hold(job, stream, piece->data, ready);
    stream->whole = ready > 0 ? stream->spool.size : stream->whole;
    if (ready > 0 && has_turn(job))
        print_up_to(job, piece->stream, stream->whole);
    hold(job, stream, piece->data + ready, piece->len - ready);
    pthread_mutex_unlock(&run->output);
}

/* Grouped output is that of the last attempt. Output that is shown as it comes goes on. */
void output_restart(struct job *job)
{
    for (int i = 0; job->run->options.mode == OUTPUT_GROUPED && i < 2; i++) {
        spool_clear(&job->run->disk, &job->streams[i].spool);
        job->streams[i].total = 0;
    }
}
