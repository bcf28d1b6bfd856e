/* weir run: set up, feed the jobs in, and decide the exit status. */
#include "cli/run/run.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

static enum read_outcome next_values(struct run *run, struct strings *values,
                                     struct problem *problem)
{
    strings_truncate(values, 0);
    const enum read_outcome outcome = input_next(&run->options.input, values, problem);
    if (run->options.drops_values)
        strings_truncate(values, 0);
    return outcome;
}

static int dry_run(struct run *run)
{
    struct strings values = {0};
    struct buffer line = {0};
    struct problem problem;
    enum read_outcome outcome;
    for (uint64_t number = 0; (outcome = next_values(run, &values, &problem)) == READ_ONE;
         number++) {
        char slot[24];
        struct expansion expansion;
        snprintf(slot, sizeof slot, "%" PRIu64,
                 run->options.jobs ? number % run->options.jobs + 1 : 1);
        template_expand(&run->template, &values, number + 1, slot, &expansion);
        buffer_clear(&line);
        expansion_show(&expansion, &line);
        expansion_free(&expansion);
        if (puts(line.data) == EOF)
            break;
    }
    if (outcome == READ_FAILED)
        die("%s", problem.text);
    finish_stdout();
    strings_free(&values);
    buffer_free(&line);
    return 0;
}

static void open_input(struct run *run)
{
    struct options *options = &run->options;
    struct input *input = &options->input;
    struct problem problem;
    if (!template_parse(&run->template, &options->command, &problem))
        die("%s", problem.text);
    if ((run->reads_terminal = options->reads_stdin && isatty(STDIN_FILENO)))
        fputs("weir: reading values from the terminal; Ctrl-D ends them\n", stderr);
    if (!input_open(input, &run->template.columns, &problem) ||
        (!input->ended &&
         !template_bind(&run->template, &input->names, input->rows_per_job, &problem)))
        die("%s", problem.text);
    /* A table is checked whole before anything runs. A list is only counted for the progress bar.
     */
    if ((options->command.has_table || isatty(STDERR_FILENO)) &&
        !input_count(input, &run->tally.total, &problem))
        die("%s", problem.text);
}

static void open_pool(struct run *run)
{
    const struct options *options = &run->options;
    weir_stats stats = WEIR_STATS_INIT;
    int rc = weir_pool_create(&run->pool,
                              WEIR_POOL_OPTS(.processes = options->jobs, .max_jobs = SIZE_MAX));
    if (rc == 0)
        rc = weir_pool_stats(run->pool, &stats);
    run->at_once = options->jobs ? options->jobs : stats.workers;
    /* With a limit of its own, the group spaces out real starts and not just turns in the queue. */
    if (rc == 0 && (options->delay || options->halt_after))
        rc = weir_group_create(&run->group, run->pool,
                               WEIR_GROUP_OPTS(.limit = run->at_once, .interval_ns = options->delay,
                                               .max_failures = options->halt_after,
                                               .let_finish = !options->halt_now));
    if (rc < 0)
        die("cannot start: %s", strerror(-rc));
    snprintf(run->slot_token, sizeof run->slot_token, "\1slot %" PRIx64 "\1",
             (uint64_t)clock_read(CLOCK_REALTIME)); /* text that no value holds */
}

static bool await_room(struct run *run)
{
    pthread_mutex_lock(&run->lock);
    while (!run->stopping && run_is_full(run))
        pthread_cond_wait(&run->room, &run->lock);
    const bool go = !run->stopping;
    pthread_mutex_unlock(&run->lock);
    return go;
}

/* After a fault in the input, the jobs before it still run to their end. */
static void feed(struct run *run, struct share *share)
{
    struct strings values = {0};
    struct problem problem;
    enum read_outcome outcome;
    uint64_t count = 0;
    while ((outcome = next_values(run, &values, &problem)) == READ_ONE &&
           (share ? !run_is_stopping(run) && share_add(share, &values)
                  : await_room(run) && job_start(run, &values, count + 1, NULL) == 0))
        count++;
    strings_free(&values);
    if (outcome == READ_FAILED)
        run_note_trouble(run, &problem);
    pthread_mutex_lock(&run->lock);
    run->tally.total = count;
    run->input_was_cut = outcome == READ_ONE || run->stopping;
    pthread_mutex_unlock(&run->lock);
}

static int conclude(struct run *run, struct share *share)
{
    const struct tally *tally = &run->tally;
    record_close(run);
    if (!run->reader_left)
        progress_summarise(run);
    const bool ledger_is_well = !share || share_conclude(share);
    if (run->has_trouble)
        output_say(run, "%s", run->trouble.text);

    /* A reader that left after the last job had ended has cost nothing. */
    const bool left_early =
        run->reader_left && (run->broken[0] || run->broken[1] || run->input_was_cut ||
                             tally->cut_short || tally->unstarted);
    if (!run->signal && left_early && !run->has_trouble)
        run->signal = SIGPIPE;
    if (run->signal)
        return 128 + run->signal;
    if (run->has_trouble)
        return EXIT_TROUBLE;
    return tally->failed || !ledger_is_well || (!share && tally->cut_short) ? EXIT_JOB_FAILED : 0;
}

static int run_jobs(struct run *run)
{
    struct share *share = run->options.ledger ? share_open(run) : NULL;
    output_open(run);
    record_open(run);
    if (run->options.results)
        keep_open(run);
    open_pool(run);
    run->began = clock_now();
    monitor_start(run);
    input_stop_on(&run->options.input, run->stop_fd);

    if (share)
        share_start(share);
    feed(run, share);
    if (share)
        share_finish(share);
    weir_pool_drain(run->pool, WEIR_FOREVER);
    monitor_stop(run);

    const int status = conclude(run, share);
    if (run->group)
        weir_group_destroy(run->group);
    weir_pool_destroy(run->pool);
    spool_disk_close(&run->disk);
    return status;
}

int run_main(int argc, char **argv)
{
    static struct run run = {.output = PTHREAD_MUTEX_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .room = PTHREAD_COND_INITIALIZER};
    options_parse(&run.options, argc, argv);
    open_input(&run);
    const int status = run.options.dry_run ? dry_run(&run) : run_jobs(&run);
    input_close(&run.options.input);
    free(run.options.input.sources);
    template_free(&run.template);
    if (run.signal) {
        signal(run.signal, SIG_DFL);
        raise_unblocked(run.signal);
    }
    return status;
}
