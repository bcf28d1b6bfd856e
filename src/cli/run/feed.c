#include "cli/run/feed.h"

#include <unistd.h>

enum { MANY_JOBS = 64 };

static bool is_asked_for(const char *columns, const char *name, struct strings *found)
{
    char *copy = must(strdup(columns ? columns : "")), *rest = copy;
    bool is_named = false;
    for (const char *wanted; (wanted = strsep(&rest, ","));) {
        if (*wanted && same_column(wanted, name))
            strings_add(found, wanted);
        is_named |= *wanted && same_column(wanted, name);
    }
    free(copy);
    return is_named;
}

static void choose_columns(struct feed *feed, const struct strings *names)
{
    const char *columns = feed->options->columns;
    struct strings found = {0};
    feed->is_kept = must(calloc(strings_len(names), sizeof(bool)));
    for (size_t i = 0; i < strings_len(names); i++) {
        feed->is_kept[i] = is_asked_for(columns, strings_at(names, i), &found) ||
                           !input_is_column(feed->input, i) || template_used(feed->template)[i];
        if (feed->is_kept[i])
            strings_add(&feed->names, strings_at(names, i));
    }
    for (const char *at = columns; at && *at; at += strspn(at, ",")) {
        char *wanted = must(strndup(at, strcspn(at, ",")));
        if (!strings_have(&found, wanted))
            die("--columns: the table has no column '%s'", wanted);
        at += strlen(wanted);
        free(wanted);
    }
    strings_free(&found);
    if (strings_len(&feed->names) < strings_len(names)) {
        template_narrow(feed->template, feed->is_kept);
    } else {
        free(feed->is_kept);
        feed->is_kept = NULL;
    }
}

void feed_open(struct feed *feed, const struct options *options)
{
    *feed = (struct feed){.options = options};
    struct problem problem;
    /* The columns that the command names tell a table's header, which tells what they stand for. */
    if (!(feed->template = template_new(&options->command, NULL, 0, &problem)))
        die("%s", problem.text);
    strings_append_all(&feed->columns, template_columns(feed->template));
    if ((feed->reads_terminal = options->reads_stdin && isatty(STDIN_FILENO)))
        fputs("weir: reading values from the terminal; Ctrl-D ends them\n", stderr);
    if (!(feed->input = input_open(&options->input, &feed->columns, &problem)))
        die("%s", problem.text);
    const struct strings *names = input_names(feed->input);
    if ((feed->is_empty = !names))
        return;

    template_free(feed->template);
    if (!(feed->template = template_new(&options->command, names, options->rows_per_job, &problem)))
        die("%s", problem.text);
    if (options->control.slot_variable && template_uses_slot(feed->template))
        die("--process-slot-var counts from 0 and {%%} from 1; use one of them");
    input_set_used(feed->input, template_used(feed->template));
    choose_columns(feed, names);

    /* A plain list is read twice only for the progress bar, or to see if so many jobs will run. */
    uint64_t rows = 0;
    if ((input_can_be_faulty(feed->input) || isatty(STDERR_FILENO) ||
         options->control.jobs > MANY_JOBS) &&
        !input_count(feed->input, &rows, &problem))
        die("%s", problem.text);
    feed->total = (rows + options->rows_per_job - 1) / options->rows_per_job;
}

static enum read_outcome read_row(struct feed *feed, struct problem *problem)
{
    strings_truncate(&feed->row, 0);
    const enum read_outcome outcome = input_next(feed->input, &feed->row, problem);
    if (feed->is_kept && outcome == READ_ONE) {
        const size_t width = strings_len(&feed->row);
        struct strings kept = {0};
        for (size_t i = 0; i < width; i++)
            if (feed->is_kept[i])
                strings_add(&kept, strings_at(&feed->row, i));
        strings_free(&feed->row);
        feed->row = kept;
    }
    return outcome;
}

/* Into feed->row: one that is for a new job. */
static enum read_outcome next_row(struct feed *feed, struct problem *problem)
{
    for (;;) {
        const enum read_outcome outcome = read_row(feed, problem);
        if (!feed->batches || outcome == READ_FAILED)
            return outcome;
        const enum batch_verdict verdict =
            outcome == READ_END ? batches_next_left_over(feed->batches, &feed->row, problem)
                                : batches_offer(feed->batches, &feed->row, problem);
        if (verdict != BATCH_TAKEN || outcome == READ_END)
            return verdict == BATCH_FREE     ? READ_ONE
                   : verdict == BATCH_FAILED ? READ_FAILED
                                             : READ_END;
    }
}

enum read_outcome feed_next(struct feed *feed, struct strings *values, struct problem *problem)
{
    const size_t most = feed->options->rows_per_job;
    struct command_size size;
    strings_truncate(values, 0);
    size_t rows = 0;
    for (; rows < most; rows++) {
        const enum read_outcome outcome = feed->row_is_pending ? READ_ONE : next_row(feed, problem);
        if (outcome == READ_FAILED)
            return outcome;
        if (outcome == READ_END)
            break;
        const size_t first = strings_len(values);
        strings_append_all(values, &feed->row);
        feed->row_is_pending =
            most > 1 && !template_fits(feed->template, values, first, &size) && rows > 0;
        if (feed->row_is_pending) {
            strings_truncate(values, first);
            break;
        }
    }
    if (feed->options->drops_values)
        strings_truncate(values, 0);
    return rows > 0 ? READ_ONE : READ_END;
}

struct runner *feed_open_ledger(struct feed *feed, weir_notice_fn *notice, weir_preview_fn *preview,
                                void *ctx)
{
    const struct options *options = feed->options;
    const struct job_shape shape = {&options->command, feed->template, &feed->names,
                                    options->drops_values ? 0 : options->rows_per_job,
                                    options->columns != NULL};
    struct runner *runner = runner_open(&options->ledger, &shape, notice, preview, ctx);
    feed->batches = runner ? runner_batches(runner) : NULL;
    return runner;
}

void feed_close(struct feed *feed)
{
    input_close(feed->input);
    template_free(feed->template);
    strings_free(&feed->columns);
    strings_free(&feed->names);
    strings_free(&feed->row);
    free(feed->is_kept);
}
