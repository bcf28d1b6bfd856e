/* A line for each job: --joblog and --json. */
#include "cli/common/json.h"
#include "cli/run/run.h"

#include <inttypes.h>
#include <unistd.h>

void record_open(struct run *run)
{
    const char *path = run->options.joblog;
    if (!path)
        return;
    const bool appends = *path == '+';
    run->joblog = strcmp(path, "-") == 0 ? stdout : fopen(path + appends, appends ? "ae" : "we");
    if (!run->joblog)
        die("%s: %s", path + appends, strerror(errno));
    if (!appends || ftello(run->joblog) <= 0)
        fputs("Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n",
              run->joblog);
    if (fflush(run->joblog) != 0)
        die("%s: %s", path + appends, strerror(errno));
}

void record_close(struct run *run)
{
    if (run->joblog && run->joblog != stdout && fclose(run->joblog) != 0)
        run_abort(run, "%s: %s", run->options.joblog, strerror(errno));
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

void record_log(const struct job *job, const char *command)
{
    FILE *log = job->run->joblog;
    output_hide_bar(job->run);
    fprintf(log, "%" PRIu64 "\t:\t%.3f\t%10.3f\t0\t%" PRIu64 "\t%d\t%d\t", job->number,
            (double)job->started / 1e9, (double)job->result.wall_ns / 1e9,
            job->streams[0].total + job->streams[1].total, exit_value(&job->result),
            job->result.signal);
    for (; *command; command++)
        putc_unlocked(*command == '\n' ? '\0' : *command, log);
    if (putc('\n', log) == EOF || fflush(log) != 0)
        run_abort(job->run, "%s: %s", job->run->options.joblog, strerror(errno));
}

/* How much of the text ends on a whole UTF-8 character. */
static size_t whole_characters(const char *data, size_t len)
{
    for (size_t back = 1; back <= 3 && back <= len; back++)
        if ((data[len - back] & 0xc0) == 0xc0)
            return len - back;
    return len;
}

/* The inside of a JSON string, a piece at a time, because the output may not fit in memory. */
static void add_stream(struct job *job, const struct spool *spool, struct buffer *line)
{
    struct run *run = job->run;
    struct buffer pending = {0};
    spool_begin(&run->reader, spool, 0, spool->size);
    while (spool_read(&run->reader)) {
        text_add(&pending, run->reader.data, run->reader.len);
        const size_t len = run->reader.at == spool->size
                               ? pending.len
                               : whole_characters(pending.data, pending.len);
        json_t *text = json_text(pending.data, len);
        char *quoted = json_line(text);
        text_add(line, quoted + 1, strlen(quoted) - 2);
        free(quoted);
        json_decref(text);
        memmove(pending.data, pending.data + len, pending.len -= len);
        if (line->len > SPOOL_CHUNK) {
            output_write(run, STDOUT_FILENO, line->data, line->len);
            buffer_clear(line);
        }
    }
    output_check_reader(run);
    buffer_free(&pending);
}

static json_t *seconds(weir_ns time)
{
    const weir_ns microseconds = time / 1000;
    return json_real((double)microseconds / 1e6);
}

void record_json(struct job *job, const char *command)
{
    static const char *const states[] = {"", "succeeded", "failed", "timed out", "cancelled"};
    const weir_result *result = &job->result;
    char cause[200];
    weir_result_str(result, cause, sizeof cause);
    json_t *record = must(json_object());
    json_put(record, "job", json_integer((json_int_t)job->number));
    json_put(record, "inputs", json_inputs(&job->run->options.input.names, &job->values));
    json_put(record, "command", json_text(command, strlen(command)));
    json_put(record, "state", json_string(states[result->state]));
    json_put(record, "cause", json_string(cause));
    json_put(record, "exit_code", result->code >= 0 ? json_integer(result->code) : json_null());
    json_put(record, "signal", result->signal ? json_integer(result->signal) : json_null());
    json_put(record, "attempts", json_integer(result->attempts));
    json_put(record, "started", json_time(job->started));
    json_put(record, "seconds", seconds(result->wall_ns));
    json_put(record, "cpu_seconds", seconds(result->cpu_ns));
    json_put(record, "peak_bytes",
             result->peak_bytes ? json_integer((json_int_t)result->peak_bytes) : json_null());
    char *head = json_line(record);

    struct buffer line = {0};
    text_printf(&line, "%.*s,\"stdout\":\"", (int)strlen(head) - 1, head);
    add_stream(job, &job->streams[0].spool, &line);
    text_append(&line, "\",\"stderr\":\"");
    add_stream(job, &job->streams[1].spool, &line);
    text_append(&line, "\"}\n");
    output_write(job->run, STDOUT_FILENO, line.data, line.len);
    buffer_free(&line);
    free(head);
    json_decref(record);
}
