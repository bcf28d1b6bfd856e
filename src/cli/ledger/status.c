/* weir status: how far a ledger has got. */
#include "cli/ledger/reading.h"

#include <getopt.h>
#include <inttypes.h>
#include <unistd.h>

enum { MOST_LISTED = 20, MOST_IN_JSON = 1000, LINES_OF_STDERR = 3, LONGEST_LINE = 300 };

static const char help[] =
    "Usage: weir status [--watch] [--json] LEDGER\n"
    "Count a ledger's jobs, and show who runs what, what has failed and why, the rate\n"
    "and the time left.\n"
    "\n"
    "      --watch  show it again every second, until no job is pending or running;\n"
    "               waits for a ledger that is not there yet\n"
    "      --json   one JSON object each time\n";

struct reader {
    weir_ledger *ledger;
    bool json, watch;
};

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
    if (row->state != WEIR_LEDGER_RUNNING)
        json_put(job, "stderr", json_text(row->err, row->err_len));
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

/* A progress bar ends its lines with CR. */
static void add_last_lines(struct strings *lines, const char *text, size_t len, int count)
{
    while (len > 0 && strchr(" \r\n", text[len - 1]))
        len--;
    size_t start = len;
    while (start > 0 && text[start - 1] != '\n' && text[start - 1] != '\r')
        start--;
    if (len == 0 || count == 0)
        return;
    add_last_lines(lines, text, start, count - 1);
    struct buffer line = {0};
    text_append(&line, "    | ");
    text_add(&line, text + start, len - start);
    strings_push(lines, line.data, line.len);
    buffer_free(&line);
}

static void add_job(struct strings *lines, json_t *job)
{
    struct buffer line = {0}, value = {0};
    text_printf(&line, "  %s pid %lld, ", field(job, "host"),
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
    strings_add(lines, line.data);
    add_last_lines(lines, field(job, "stderr"), json_string_length(json_object_get(job, "stderr")),
                   LINES_OF_STDERR);
    buffer_free(&line);
    buffer_free(&value);
}

struct section {
    const char *title;
    const json_t *jobs;
    uint64_t count;
};

/* Adds no more than `room` lines, of which three are the gap, the title and what is left out. */
static void add_section(struct strings *lines, struct section section, size_t room)
{
    if (json_array_size(section.jobs) == 0 || room < 4)
        return;
    const size_t start = strings_len(lines);
    strings_add(lines, "");
    strings_add(lines, section.title);
    size_t shown = 0;
    for (; shown < json_array_size(section.jobs) && strings_len(lines) - start < room - 1; shown++)
        add_job(lines, json_array_get(section.jobs, shown));
    if (strings_len(lines) - start > room - 1)
        strings_truncate(lines, start + room - 1);
    char more[48];
    snprintf(more, sizeof more, "  and %" PRIu64 " more", section.count - shown);
    if (section.count > shown && (shown == MOST_LISTED || shown < json_array_size(section.jobs)))
        strings_add(lines, more);
}

static void add_counts(struct strings *lines, const weir_ledger_counts *c, size_t columns)
{
    const uint64_t left = c->pending + c->running;
    struct buffer line = {0};
    const uint64_t total = left + c->succeeded + c->failed + c->cut_short;
    text_printf(&line, "%" PRIu64 " job%s: %" PRIu64 " succeeded, %" PRIu64 " failed,", total,
                total == 1 ? "" : "s", c->succeeded, c->failed);
    const size_t half = line.len;
    text_printf(&line, " %" PRIu64 " cut short, %" PRIu64 " running, %" PRIu64 " pending",
                c->cut_short, c->running, c->pending);
    strings_push(lines, line.data, line.len > columns ? half : line.len);
    if (line.len > columns)
        strings_add(lines, line.data + half + 1);
    buffer_clear(&line);
    text_printf(&line, "%zu runner%s", c->runners, c->runners == 1 ? "" : "s");
    if (left > 0 && c->rate > 0) {
        text_printf(&line, ", %.*f jobs/s, ETA ", c->rate < 1 ? 3 : 1, c->rate);
        text_duration(&line, (double)left / c->rate);
    }
    strings_add(lines, line.data);
    buffer_free(&line);
}

/* When it is watched in a terminal, it must not scroll, so the sections share the window's lines.
 */
static void compose(const struct reader *reader, const weir_ledger_counts *counts,
                    const struct section sections[3], struct buffer *text)
{
    const struct window window =
        reader->watch ? window_of_stdout() : (struct window){SIZE_MAX, SIZE_MAX};
    struct strings lines = {0};
    add_counts(&lines, counts, window.columns);
    size_t to_come = 0;
    for (size_t i = 0; i < 3; i++)
        to_come += sections[i].count > 0;
    for (size_t i = 0; i < 3 && strings_len(&lines) < window.rows; i++)
        if (sections[i].count > 0)
            add_section(&lines, sections[i], (window.rows - 1 - strings_len(&lines)) / to_come--);
    text_append(text, window.rows != SIZE_MAX ? "\033[H\033[J" : "");
    for (size_t i = 0; i < strings_len(&lines); i++) {
        text_fit(text, strings_at(&lines, i), strlen(strings_at(&lines, i)),
                 window.columns < LONGEST_LINE ? window.columns : LONGEST_LINE);
        text_append(text, "\n");
    }
    strings_free(&lines);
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
        compose(reader, &c,
                (const struct section[]){{"Running", running, c.running},
                                         {"Failed", failed, c.failed},
                                         {"Cut short", cut_short, c.cut_short}},
                &text);
    }
    fputs(text.data, stdout);
    finish_stdout();
    buffer_free(&text);
    json_decref(status);
    return left > 0 || c.runners > 0 || total == 0;
}

int status_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"watch", 0, 0, 'w'}, {"json", 0, 0, 'j'}, {"help", 0, 0, 'h'}, {0}};
    struct reader reader = {0};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'h')
            show_and_exit(help);
        if (option == '?')
            die("try 'weir status --help'");
        reader.json |= option == 'j';
        reader.watch |= option == 'w';
    }
    for (bool is_first = true; !(reader.ledger = open_named_ledger(argc, argv, reader.watch));
         is_first = false) {
        if (is_first)
            fputs("weir: there is no ledger there yet; waiting for it\n", stderr);
        usleep(200000);
    }
    while (show(&reader) && reader.watch)
        sleep(1);
    weir_ledger_close(reader.ledger);
    return 0;
}
