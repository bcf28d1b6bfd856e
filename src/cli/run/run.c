/* weir run: put the parts together, feed the jobs in, and sum up. */
#include "cli/run/run.h"

#include "base/clock.h"
#include "cli/common/path.h"
#include "cli/run/internal.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

struct outcome {
    struct run *run;
    bool input_was_cut, ledger_has_failures, output_was_lost;
};

/* ---- The feeding thread ---- */

/* Once, instead of a failure for each of a million values. */
static bool check_program(const struct feed *feed, struct problem *problem)
{
    const char *program = template_program(feed->template);
    const int error = program ? program_error(program) : 0;
    const char *advice =
        !error                       ? ""
        : strpbrk(program, " =|;<>") ? "; if it is shell code, add --shell"
        : strchr(program, '/')       ? ""
        : access(program, X_OK) == 0 ? "; for the file in this directory, put ./ before it"
        : strcmp(program, "cd") == 0 ? "; if it is shell code, add --shell"
                                     : "; check its spelling and PATH, or export -f a function";
    return !error ||
           problem_set(problem, "'%.300s' could not start: %s%s", program, strerror(error), advice);
}

static bool add_job(struct run *run, struct strings *values)
{
    if (!run->runner)
        return queue_add(run->queue, values);
    struct problem problem;
    if (run_stop_reasons(run))
        return false;
    if (runner_add(run->runner, values, &problem))
        return true;
    run_abort(run, &problem);
    return false;
}

/* After a fault in the input, the jobs before it still run to their end. False if it was cut off.
 */
static bool feed_jobs(struct run *run)
{
    struct strings values = {0};
    struct problem problem;
    enum read_outcome outcome = feed_next(run->feed, &values, &problem);
    if (outcome == READ_ONE && !check_program(run->feed, &problem))
        outcome = READ_FAILED;
    uint64_t count = 0;
    for (; outcome == READ_ONE && add_job(run, &values); count++)
        outcome = feed_next(run->feed, &values, &problem);
    strings_free(&values);
    if (outcome == READ_FAILED)
        run_note_trouble(run, &problem);
    tally_set_total(run->tally, count);
    return outcome != READ_ONE && !run_stop_reasons(run);
}

static void summarise_jobs(struct run *run, struct counts counts, bool input_was_cut)
{
    const struct template_spec *command = &run->options->command;
    const unsigned reasons = run_stop_reasons(run);
    if (counts.failed > 0) {
        struct buffer causes = {0};
        tally_causes(run->tally, &causes);
        printer_say(run->printer, "%" PRIu64 " of %" PRIu64 " job%s failed: %s", counts.failed,
                    counts.ended, counts.ended == 1 ? "" : "s", causes.data);
        buffer_free(&causes);
    }
    /* GNU parallel hands every command to a shell. */
    if (counts.not_found > 0 && command->shell == SHELL_NONE &&
        strpbrk(command->words[0], " =|;<>"))
        printer_say(
            run->printer,
            "the command's first word was taken as a program; if it is shell code, add --shell");
    const uint64_t finished = counts.ended - counts.cut_short;
    if (reasons & (STOP_HALT | STOP_SIGNAL))
        printer_say(run->printer,
                    "%s: %" PRIu64 " job%s finished, %" PRIu64 " cut short, the rest not started",
                    reasons & STOP_SIGNAL ? "interrupted" : "halted", finished,
                    finished == 1 ? "" : "s", counts.cut_short);
    else if (reasons & STOP_AS_XARGS && input_was_cut)
        printer_say(run->printer, "halted, as xargs is when a job exits with 255 or is killed; add "
                                  "--halt never to go on");
    if (input_left_values(run->feed->input))
        printer_say(run->printer,
                    "paired sources differ in length; the longer one's last values were not used");
}

static void summarise(struct outcome *outcome)
{
    struct run *run = outcome->run;
    const struct counts counts = tally_counts(run->tally);
    if (!(run_stop_reasons(run) & STOP_READER_LEFT)) {
        summarise_jobs(run, counts, outcome->input_was_cut);
        struct buffer list = {0};
        if (run->runner)
            runner_summarise(run->runner, counts.ended, &list);
        if (list.len > 0)
            printer_say(run->printer, "%s", list.data);
        buffer_free(&list);
    }
    if (run_trouble(run))
        printer_say(run->printer, "%s", run_trouble(run));
}

static void *feeder_main(void *arg)
{
    struct outcome *outcome = arg;
    struct run *run = outcome->run;
    if (run->runner)
        runner_start(run->runner, run->pool, run->at_once,
                     &(struct runner_events){run, job_start_claim, job_report_claim,
                                             run_note_trouble, run_abort});
    outcome->input_was_cut = !feed_jobs(run);
    if (run->runner)
        outcome->ledger_has_failures = !runner_finish(run->runner);
    else
        outcome->input_was_cut |= !queue_finish(run->queue);
    weir_pool_drain(run->pool, WEIR_FOREVER);
    guardian_dismiss(run->guardian);

    printer_flush(run->printer); /* which may find more trouble */
    summarise(outcome);
    outcome->output_was_lost = !printer_flush(run->printer);
    signals_finish(run->signals);
    return NULL;
}

/* ---- Setting up and taking down ---- */

static void open_pool(struct run *run)
{
    const struct control_options *control = &run->options->control;
    weir_stats stats = WEIR_STATS_INIT;
    int rc = weir_pool_create(&run->pool,
                              WEIR_POOL_OPTS(.processes = control->jobs, .max_jobs = SIZE_MAX));
    if (rc == 0)
        rc = weir_pool_stats(run->pool, &stats);
    run->at_once = control->jobs ? control->jobs : stats.workers;
    /* With a limit of its own, the group spaces out real starts and not just turns in the queue. */
    if (rc == 0 && (control->delay || control->halt_after))
        rc = weir_group_create(&run->group, run->pool,
                               WEIR_GROUP_OPTS(.limit = run->at_once, .interval_ns = control->delay,
                                               .max_failures = control->halt_after,
                                               .let_finish = !control->halt_now));
    if (rc < 0)
        die("cannot start: %s", strerror(-rc));
    snprintf(run->slot_token, sizeof run->slot_token, "\1slot %" PRIx64 "\1",
             (uint64_t)clock_read(CLOCK_REALTIME)); /* text that no value holds */
}

static bool is_piped(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

static void open_output(struct run *run)
{
    const struct options *options = run->options;
    struct printer_settings settings = options->output;
    /* A job that wrote to a slow reader itself could time out while it waited, unknown to us. */
    const bool is_timed = options->control.timeout != 0;
    run->jobs_write_directly = settings.mode == OUTPUT_UNGROUPED && !options->results &&
                               !run->runner &&
                               !(is_timed && (is_piped(STDOUT_FILENO) || is_piped(STDERR_FILENO)));
    /* The bar would mix with what the jobs write, and with typing. */
    settings.may_draw = settings.mode != OUTPUT_UNGROUPED && !run->feed->reads_terminal;
    settings.keeps_whole = options->results != NULL;
    settings.at_once = run->at_once;
    run->tally = tally_new();
    tally_set_total(run->tally, run->feed->total);
    run->printer = printer_start(&settings,
                                 &(struct printer_events){run, run_heed_printer, signals_heed_stall,
                                                          run_reader_left, run_abort},
                                 run->tally);
    if (!run->runner)
        run->queue = queue_new(&(struct queue_settings){
            run->at_once, options->control.again_code != 0, run->printer, run, job_start});
    if (options->results)
        run->results = results_open(options->results);
    if (options->joblog)
        joblog_begin(run->joblog, run->printer);
}

/* Until there is a printer, this is the only thread. */
static void say_waiting(const char *why, void *ctx)
{
    const struct run *run = ctx;
    if (run->printer)
        printer_say(run->printer, "waiting for the ledger: %s", why);
    else
        fprintf(stderr, "weir: waiting for the ledger: %s\n", why);
}

static void set_up(struct run *run, char **argv)
{
    const struct options *options = run->options;
    run->guardian =
        guardian_start(options->control.jobs ? options->control.jobs : WEIR_MAX_WORKERS, argv);
    if (options->ledger.location)
        run->runner = feed_open_ledger(run->feed, say_waiting, NULL, run);
    if (options->joblog)
        run->joblog = joblog_open(options->joblog);
    run->signals = signals_block();
    run->stop = stop_new();
    input_stop_on(run->feed->input, stop_fd(run->stop));
    open_pool(run);
    open_output(run);

    struct problem problem;
    const uint64_t total = run->feed->total;
    if (!descriptors_reserve(total && total < run->at_once ? (size_t)total : run->at_once,
                             &run->launcher, &problem) &&
        options->control.jobs != MOST_JOBS)
        printer_say(run->printer, "%s", problem.text);
}

static void take_down(struct run *run)
{
    if (run->runner)
        runner_close(run->runner);
    printer_free(run->printer);
    if (run->joblog)
        joblog_close(run->joblog);
    if (run->results)
        results_close(run->results);
    if (run->queue)
        queue_free(run->queue);
    if (run->group)
        weir_group_destroy(run->group);
    weir_pool_destroy(run->pool);
    tally_free(run->tally);
    stop_free(run->stop);
    signals_free(run->signals);
    strings_free(&run->launcher);
    guardian_free(run->guardian);
}

/* Returns the exit status, or sets the signal to die by. */
static int run_jobs(struct feed *feed, char **argv, int *sig)
{
    struct run run = {.options = feed->options, .feed = feed};
    struct outcome outcome = {.run = &run};
    set_up(&run, argv);
    pthread_t feeder;
    const int rc = pthread_create(&feeder, NULL, feeder_main, &outcome);
    if (rc != 0)
        die("cannot start: %s", strerror(rc));
    signals_serve(&run);
    pthread_join(feeder, NULL);

    const struct counts counts = tally_counts(run.tally);
    const bool has_trouble = run_trouble(&run) != NULL;
    const bool has_failures =
        counts.failed || (run.runner ? outcome.ledger_has_failures : counts.cut_short > 0);
    /* A reader that left after the last job had ended has cost nothing. */
    const bool left_early =
        (run_stop_reasons(&run) & STOP_READER_LEFT) && !has_trouble &&
        (outcome.output_was_lost || outcome.input_was_cut || counts.cut_short || counts.unstarted);
    *sig = signals_unblock(run.signals);
    *sig = *sig ? *sig : left_early ? SIGPIPE : 0;
    take_down(&run);
    return has_trouble ? EXIT_TROUBLE : has_failures ? EXIT_JOB_FAILED : 0;
}

int run_main(int argc, char **argv)
{
    struct options options;
    struct feed feed;
    int sig = 0;
    options_parse(&options, argc, argv);
    feed_open(&feed, &options);
    const int status = options.dry_run ? dry_run(&feed) : run_jobs(&feed, argv, &sig);
    feed_close(&feed);
    buffer_free(&options.input.sources);
    if (sig)
        die_by_signal(sig);
    return status;
}
