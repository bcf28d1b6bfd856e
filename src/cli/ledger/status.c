/* weir status: how far a ledger has got. */
#include "cli/ledger/reading.h"

#include <inttypes.h>
#include <unistd.h>

enum { MOST_LISTED = 20, MOST_IN_JSON = 1000 };

static const char help[] =
    "Usage: weir status [--watch] [--json] LEDGER\n"
    "Count a ledger's jobs, and show who runs what, what has failed and why, the rate\n"
    "and the time left.\n"
    "\n"
    "      --watch  show it again every second, until no job is pending or running\n"
    "      --json   one JSON object each time\n";

struct listing {
    json_t *jobs;
    size_t most;
};

static int list_job(const weir_ledger_row *row, void *ctx)
{
    struct listing *listing = ctx;
    json_t *job = must(json_object());
    json_put(job, "key", json_text(row->key, strlen(row->key)));
    json_put(job, "command", json_text(row->command, strlen(row->command)));
    json_put(job, "inputs", row_inputs(row));
    json_put(job, "host", json_text(row->host, strlen(row->host)));
    json_put(job, "pid", json_integer(row->pid));
    json_put(job, "started", json_time(row->started_ns));
    if (row->state == WEIR_LEDGER_RUNNING)
        json_put(job, "seconds",
                 json_integer((clock_read(CLOCK_REALTIME) - row->started_ns) / WEIR_SEC(1)));
    else
        json_put(job, "cause", json_text(row->cause, strlen(row->cause)));
    if (json_array_append_new(listing->jobs, job) != 0)
        die_of_memory();
    return json_array_size(listing->jobs) == listing->most;
}

static json_t *list_jobs(struct reader *reader, weir_ledger_state state, uint64_t count)
{
    const size_t most = reader->json ? MOST_IN_JSON : MOST_LISTED;
    struct listing listing = {must(json_array()), count < most ? (size_t)count : most};
    if (count > 0)
        check_ledger(reader->ledger,
                     weir_ledger_each(reader->ledger, WEIR_LEDGER_ONLY(state), list_job, &listing));
    return listing.jobs;
}

static const char *field(const json_t *job, const char *name)
{
    return json_string_value(json_object_get(job, name));
}

static void add_job_line(struct buffer *text, json_t *job)
{
    struct buffer line = {0}, value = {0};
    text_printf(&line, "%s pid %lld, ", field(job, "host"),
                json_integer_value(json_object_get(job, "pid")));
    if (field(job, "cause")) {
        text_append(&line, field(job, "cause"));
    } else {
        text_append(&line, "for ");
        text_duration(&line, json_number_value(json_object_get(job, "seconds")));
    }
    text_printf(&line, ":  %s ", field(job, "command"));
    const char *name;
    json_t *member;
    json_object_foreach (json_object_get(job, "inputs"), name, member) {
        json_show(member, &value);
        text_printf(&line, " %s=", name);
        text_quote(&line, value.data);
    }
    text_append(text, "  ");
    text_printable(text, line.data);
    text_append(text, "\n");
    buffer_free(&line);
    buffer_free(&value);
}

static void add_section(struct buffer *text, const char *title, const json_t *jobs, uint64_t count)
{
    if (json_array_size(jobs) > 0)
        text_printf(text, "\n%s\n", title);
    for (size_t i = 0; i < json_array_size(jobs); i++)
        add_job_line(text, json_array_get(jobs, i));
    if (json_array_size(jobs) == MOST_LISTED && count > MOST_LISTED)
        text_printf(text, "  and %" PRIu64 " more\n", count - MOST_LISTED);
}

/* Returns whether there is work left. */
static bool show(struct reader *reader)
{
    weir_ledger_counts c = WEIR_LEDGER_COUNTS_INIT;
    check_ledger(reader->ledger, weir_ledger_count(reader->ledger, WEIR_WHOLE_LEDGER, &c));
    const uint64_t left = c.pending + c.running,
                   total = left + c.succeeded + c.failed + c.cut_short;
    const bool has_eta = left > 0 && c.rate > 0;
    json_t *running = list_jobs(reader, WEIR_LEDGER_RUNNING, c.running);
    json_t *failed = list_jobs(reader, WEIR_LEDGER_FAILED, c.failed);
    json_t *cut_short = list_jobs(reader, WEIR_LEDGER_CUT_SHORT, c.cut_short);
    json_t *status = must(json_pack(
        "{sIsIsIsIsIsIsIsfsosososo}", "total", (json_int_t)total, "pending", (json_int_t)c.pending,
        "running", (json_int_t)c.running, "succeeded", (json_int_t)c.succeeded, "failed",
        (json_int_t)c.failed, "cut_short", (json_int_t)c.cut_short, "runners",
        (json_int_t)c.runners, "jobs_per_second", c.rate, "eta_seconds",
        has_eta ? json_integer((json_int_t)((double)left / c.rate)) : json_null(), "running_jobs",
        running, "failed_jobs", failed, "cut_short_jobs", cut_short));

    struct buffer text = {0};
    if (reader->json) {
        char *line = json_line(status);
        text_printf(&text, "%s\n", line);
        free(line);
    } else {
        text_printf(&text,
                    "%s%" PRIu64 " jobs: %" PRIu64 " succeeded, %" PRIu64 " failed, %" PRIu64
                    " cut short, %" PRIu64 " running, %" PRIu64 " pending\n%zu runner%s",
                    reader->watch && isatty(STDOUT_FILENO) ? "\033[H\033[J" : "", total,
                    c.succeeded, c.failed, c.cut_short, c.running, c.pending, c.runners,
                    c.runners == 1 ? "" : "s");
        if (has_eta) {
            text_printf(&text, ", %.*f jobs/s, ETA ", c.rate < 1 ? 3 : 1, c.rate);
            text_duration(&text, (double)left / c.rate);
        }
        text_append(&text, "\n");
        add_section(&text, "Running", running, c.running);
        add_section(&text, "Failed", failed, c.failed);
        add_section(&text, "Cut short", cut_short, c.cut_short);
    }
    fputs(text.data, stdout);
    finish_stdout();
    buffer_free(&text);
    json_decref(status);
    return left > 0 || c.runners > 0;
}

int status_main(int argc, char **argv)
{
    struct reader reader;
    reader_open(&reader, argc, argv, help, true);
    while (show(&reader) && reader.watch)
        sleep(1);
    weir_ledger_close(reader.ledger);
    return 0;
}
