#include "cli/output/json_record.h"

#include "cli/common/json.h"

#include <unistd.h>

/* How much of the text ends on a whole UTF-8 character. */
static size_t whole_characters(const char *data, size_t len)
{
    for (size_t back = 1; back <= 3 && back <= len; back++)
        if ((data[len - back] & 0xc0) == 0xc0)
            return len - back;
    return len;
}

/* The inside of a JSON string, a piece at a time, because the output may not fit in memory. */
static void add_stream(struct writer *writer, const struct spool *spool, struct buffer *line)
{
    struct buffer pending = {0};
    spool_begin(&writer->reader, spool);
    while (spool_read(&writer->reader)) {
        text_add(&pending, writer->reader.data, writer->reader.len);
        const size_t len = writer->reader.at == spool->size
                               ? pending.len
                               : whole_characters(pending.data, pending.len);
        json_t *text = json_text(pending.data, len);
        char *quoted = json_line(text);
        text_add(line, quoted + 1, strlen(quoted) - 2);
        free(quoted);
        json_decref(text);
        memmove(pending.data, pending.data + len, pending.len -= len);
        if (line->len > SPOOL_CHUNK) {
            writer_write(writer, STDOUT_FILENO, line->data, line->len);
            buffer_clear(line);
        }
    }
    if (writer->reader.error)
        writer->spool_error = -writer->reader.error;
    buffer_free(&pending);
}

char *json_record_new(const struct report *report)
{
    static const char *const states[] = {"", "succeeded", "failed", "timed out", "cancelled"};
    const weir_result *result = &report->result;
    json_t *record = must(json_object());
    json_put(record, "job", json_integer((json_int_t)report->number));
    json_put(record, "inputs", json_inputs(report->names, report->values));
    json_put(record, "command", json_text(report->command, strlen(report->command)));
    json_put(record, "state", json_string(states[result->state]));
    json_put(record, "cause", json_string(report->cause));
    json_put(record, "exit_code", result->code >= 0 ? json_integer(result->code) : json_null());
    json_put(record, "signal", result->signal ? json_integer(result->signal) : json_null());
    json_put(record, "attempts", json_integer(result->attempts));
    json_put(record, "started", json_time(report->started));
    json_put(record, "seconds", json_seconds(result->wall_ns));
    json_put(record, "cpu_seconds", json_seconds(result->cpu_ns));
    json_put(record, "peak_bytes",
             result->peak_bytes ? json_integer((json_int_t)result->peak_bytes) : json_null());
    char *line = json_line(record);
    json_decref(record);
    return line;
}

void json_record_write(struct writer *writer, const char *record, const struct spool streams[2])
{
    struct buffer line = {0};
    text_printf(&line, "%.*s,\"stdout\":\"", (int)strlen(record) - 1, record);
    add_stream(writer, &streams[0], &line);
    text_append(&line, "\",\"stderr\":\"");
    add_stream(writer, &streams[1], &line);
    text_append(&line, "\"}\n");
    writer_write(writer, STDOUT_FILENO, line.data, line.len);
    buffer_free(&line);
}
