/* One job of a run, from its values to its last line of output. */
#include "cli/run/run.h"

#include <inttypes.h>
#include <signal.h>

static void on_launch(weir_job *handle, const weir_launch *launch, void *ctx)
{
    (void)handle;
    struct job *job = ctx;
    if (job->started)
        output_restart(job);
    job->slot = launch->slot;
    job->started = clock_read(CLOCK_REALTIME);
}

static void on_output(weir_job *handle, const weir_output *piece, void *job)
{
    (void)handle;
    output_take(job, piece);
}

static void on_done(weir_job *handle, void *job)
{
    job_end(job, weir_job_result(handle), false);
}

int job_start(struct run *run, struct strings *values, uint64_t number, weir_claim *claim)
{
    const struct options *options = &run->options;
    struct job *job = must(malloc(sizeof *job));
    *job = (struct job){.run = run, .number = number, .values = *values};
    *values = (struct strings){0};
    pthread_mutex_lock(&run->lock);
    run->held_jobs++;
    run->held_bytes += job->values.text.len;
    pthread_mutex_unlock(&run->lock);
    output_enqueue(job);

    struct expansion expansion;
    template_expand(&run->template, &job->values, number, run->slot_token, &expansion);
    char **argv = strings_array(&expansion.argv), **env = strings_array(&expansion.env);
    const bool inherits = options->mode == OUTPUT_UNGROUPED && !options->results && !claim;
    const weir_command *command =
        WEIR_COMMAND(.argv = argv, .env = env, .on_output = inherits ? NULL : on_output,
                     .on_launch = on_launch, .slot_token = run->slot_token, .slot_base = 1,
                     .again_code = options->again_code, .again_ns = options->again_interval);
    const weir_job_opts *opts =
        WEIR_JOB_OPTS(.group = run->group, .timeout_ns = options->timeout,
                      .attempts = options->attempts, .done = claim ? NULL : on_done, .ctx = job);
    const int rc =
        claim ? weir_claim_spawn(claim, command, opts) : weir_spawn(run->pool, command, opts, NULL);
    free(argv);
    free(env);
    expansion_free(&expansion);

    if (rc < 0 && rc != -ESHUTDOWN && rc != -ECANCELED)
        run_abort(run, "cannot start job %" PRIu64 ": %s", number, strerror(-rc));
    if (rc < 0)
        job_end(job, &(weir_result){.state = WEIR_CANCELLED}, false);
    return rc;
}

static void count_cause(struct tally *tally, const char *text)
{
    struct cause *cause = tally->causes,
                 *last = &tally->causes[sizeof tally->causes / sizeof *cause - 1];
    while (cause < last && cause->count > 0 && strcmp(cause->text, text) != 0)
        cause++;
    snprintf(cause->text, sizeof cause->text, "%s", cause == last ? "other causes" : text);
    cause->count++;
}

static bool has_failed(const struct job *job)
{
    return job->result.state == WEIR_FAILED || job->result.state == WEIR_TIMED_OUT;
}

static void count(const struct job *job)
{
    struct run *run = job->run;
    struct tally *tally = &run->tally;
    char cause[sizeof tally->causes[0].text];
    pthread_mutex_lock(&run->lock);
    if (job->result.attempts == 0) {
        tally->unstarted++;
    } else {
        tally->ended++;
        tally->cut_short += job->result.state == WEIR_CANCELLED;
    }
    if (has_failed(job)) {
        tally->failed++;
        tally->not_found += job->result.cause == WEIR_CAUSE_START && job->result.error == ENOENT;
        weir_result_str(&job->result, cause, sizeof cause);
        count_cause(tally, cause);
    }
    const bool halts = has_failed(job) && tally->failed == run->options.halt_after;
    run->halted |= halts;
    pthread_mutex_unlock(&run->lock);
    if (halts) /* the group has stopped the jobs; this stops the reading */
        run_stop(run);
}

static void describe(const struct job *job, struct buffer *command)
{
    char slot[24];
    struct expansion expansion;
    snprintf(slot, sizeof slot, "%zu", job->slot);
    template_expand(&job->run->template, &job->values, job->number, slot, &expansion);
    expansion_show(&expansion, command);
    expansion_free(&expansion);
}

/* Under run->output. */
static void say_how_it_ended(const struct job *job, const char *command)
{
    char cause[200] = "its result was not stored";
    struct buffer shown = {0};
    if (!job->withheld)
        weir_result_str(&job->result, cause, sizeof cause);
    text_printable(&shown, command);
    output_say(job->run, "job %" PRIu64 " %s (%s): %s", job->number,
               job->withheld ? "does not count" : "failed", cause, shown.data);
    buffer_free(&shown);
}

/* Under run->output. */
static void report(struct job *job)
{
    struct run *run = job->run;
    struct buffer command = {0};
    const bool is_notable = job->withheld || has_failed(job);
    if (is_notable || run->options.json)
        describe(job, &command);
    if (!job->withheld && run->options.json)
        record_json(job, command.data);
    else if (!job->withheld)
        output_print(job);
    if (is_notable)
        say_how_it_ended(job, command.data);
    buffer_free(&command);
}

/* Under run->output. */
static void retire(struct job *job)
{
    struct run *run = job->run;
    if (job->result.attempts > 0)
        report(job);
    spool_clear(&run->disk, &job->streams[0].spool);
    spool_clear(&run->disk, &job->streams[1].spool);
    pthread_mutex_lock(&run->lock);
    run->held_bytes -= job->values.text.len;
    if (--run->held_jobs % 64 == 0 || job->values.text.len > 256) /* not a wake-up for every job */
        pthread_cond_signal(&run->room);
    pthread_mutex_unlock(&run->lock);
    strings_free(&job->values);
    free(job);
}

/* Under run->output. What is kept in files does not wait for its turn. */
static void keep_records(struct job *job)
{
    if (job->run->options.results)
        keep_job(job);
    if (job->run->joblog) {
        struct buffer command = {0};
        describe(job, &command);
        record_log(job, command.data);
        buffer_free(&command);
    }
}

void job_end(struct job *job, const weir_result *result, bool withheld)
{
    struct run *run = job->run;
    job->result = *result;
    job->withheld = withheld;
    if (job->spill_error && result->state != WEIR_CANCELLED) {
        job->result.state = WEIR_FAILED;
        job->result.error = -job->spill_error;
        job->result.cause = WEIR_CAUSE_OUTPUT;
    }
    /* With -u it is the job that finds the reader gone. A shell reports that as 128 + SIGPIPE. */
    if ((result->signal == SIGPIPE || result->code == 128 + SIGPIPE) && stdout_is_closed()) {
        job->result.state = WEIR_CANCELLED;
        run_reader_left(run);
    }
    count(job);

    pthread_mutex_lock(&run->output);
    if (result->attempts > 0 && !withheld)
        keep_records(job);
    job->ended = true;
    if (!run->options.keep_order)
        retire(job);
    while (run->queue.first) {
        struct job *first = container_of(run->queue.first, struct job, link);
        if (!first->ended) {
            if (run->options.mode == OUTPUT_LINES)
                output_print(first);
            break;
        }
        list_pop(&run->queue);
        retire(first);
    }
    pthread_mutex_unlock(&run->output);
}
