#include "cli/run/feed.h"

#include <unistd.h>

enum { MANY_JOBS = 64 };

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
    if (!(feed->names = input_names(feed->input)))
        return;

    template_free(feed->template);
    if (!(feed->template =
              template_new(&options->command, feed->names, options->rows_per_job, &problem)))
        die("%s", problem.text);
    if (options->control.slot_variable && template_uses_slot(feed->template))
        die("--process-slot-var counts from 0 and {%%} from 1; use one of them");
    input_set_used(feed->input, template_used(feed->template));

    /* A plain list is read twice only for the progress bar, or to see if so many jobs will run. */
    uint64_t rows = 0;
    if ((input_can_be_faulty(feed->input) || isatty(STDERR_FILENO) ||
         options->control.jobs > MANY_JOBS) &&
        !input_count(feed->input, &rows, &problem))
        die("%s", problem.text);
    feed->total = (rows + options->rows_per_job - 1) / options->rows_per_job;
}

enum read_outcome feed_next(struct feed *feed, struct strings *values, struct problem *problem)
{
    const size_t most = feed->options->rows_per_job;
    struct command_size size;
    strings_truncate(values, 0);
    size_t rows = 0;
    for (; rows < most; rows++) {
        const size_t first = strings_len(values);
        strings_append_all(values, &feed->next_row);
        strings_truncate(&feed->next_row, 0);
        const enum read_outcome outcome =
            strings_len(values) > first ? READ_ONE : input_next(feed->input, values, problem);
        if (outcome == READ_FAILED)
            return outcome;
        if (outcome == READ_END)
            break;
        if (most > 1 && !template_fits(feed->template, values, first, &size) && rows > 0) {
            for (size_t i = first; i < strings_len(values); i++)
                strings_add(&feed->next_row, strings_at(values, i));
            strings_truncate(values, first);
            break;
        }
    }
    if (feed->options->drops_values)
        strings_truncate(values, 0);
    return rows > 0 ? READ_ONE : READ_END;
}

void feed_close(struct feed *feed)
{
    input_close(feed->input);
    template_free(feed->template);
    strings_free(&feed->columns);
    strings_free(&feed->next_row);
}
