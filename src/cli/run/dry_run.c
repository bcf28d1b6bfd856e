/* --dry-run: the commands that would run, ready to paste. */
#include "cli/ledger/identity.h"
#include "cli/ledger/reading.h"
#include "cli/run/internal.h"

#include <inttypes.h>

struct dry_run {
    const struct feed *feed;
    struct runner *runner;
    bool uses_slot;
    uint64_t shown;
    char slot[24];
    struct job_values job;
    struct buffer line;
    int status;
};

static void show(struct dry_run *run)
{
    const size_t at_once = run->feed->options->control.jobs;
    struct problem problem;
    if (run->uses_slot)
        snprintf(run->slot, sizeof run->slot, "%" PRIu64, at_once ? run->shown % at_once + 1 : 1);
    run->shown++;
    if (template_allows(run->feed->template, &run->job.values, &problem)) {
        buffer_clear(&run->line);
        template_show(run->feed->template, &run->job, false, &run->line);
        puts(run->line.data);
    } else {
        fprintf(stderr, "weir: job %" PRIu64 " would fail: %s\n", run->job.number, problem.text);
        run->status = EXIT_JOB_FAILED;
    }
}

static void preview(const weir_claim *job, void *ctx)
{
    struct dry_run *run = ctx;
    if (!would_claim(&run->feed->options->ledger, job->state))
        return;
    values_of_config(job->config, job->config_len, NULL, &run->job.values);
    run->job.number = job->number;
    show(run);
}

int dry_run(struct feed *feed)
{
    struct dry_run run = {
        .feed = feed, .uses_slot = template_uses_slot(feed->template), .job.slot = run.slot};
    if (feed->options->ledger.location)
        run.runner = feed_open_ledger(feed, NULL, preview, &run);
    struct strings added = {0}, *values = run.runner ? &added : &run.job.values;
    struct problem problem;
    enum read_outcome outcome;
    while ((outcome = feed_next(feed, values, &problem)) == READ_ONE && !ferror_unlocked(stdout)) {
        if (run.runner && !runner_add(run.runner, values, &problem))
            die("%s", problem.text);
        if (!run.runner) {
            run.job.number++;
            show(&run);
        }
    }
    if (run.runner) {
        check_ledger(runner_ledger(run.runner), weir_ledger_end_list(runner_ledger(run.runner)));
        runner_close(run.runner);
    }
    if (outcome == READ_FAILED)
        die("%s", problem.text);
    finish_stdout();
    strings_free(&added);
    strings_free(&run.job.values);
    buffer_free(&run.line);
    return run.status;
}
