/* --dry-run: the commands that would run, ready to paste. */
#include "cli/run/internal.h"

#include <inttypes.h>

int dry_run(struct feed *feed)
{
    const size_t at_once = feed->options->control.jobs ? feed->options->control.jobs : 1;
    const bool uses_slot = template_uses_slot(feed->template);
    char slot[24] = "";
    struct job_values job = {.slot = slot};
    struct buffer line = {0};
    struct problem problem;
    enum read_outcome outcome;
    int status = 0;
    while ((outcome = feed_next(feed, &job.values, &problem)) == READ_ONE &&
           !ferror_unlocked(stdout)) {
        if (uses_slot)
            snprintf(slot, sizeof slot, "%" PRIu64, job.number % at_once + 1);
        job.number++;
        if (template_allows(feed->template, &job.values, &problem)) {
            buffer_clear(&line);
            template_show(feed->template, &job, false, &line);
            puts(line.data);
        } else {
            fprintf(stderr, "weir: job %" PRIu64 " would fail: %s\n", job.number, problem.text);
            status = EXIT_JOB_FAILED;
        }
    }
    if (outcome == READ_FAILED)
        die("%s", problem.text);
    finish_stdout();
    strings_free(&job.values);
    buffer_free(&line);
    return status;
}
