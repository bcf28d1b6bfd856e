/* One job of a run, from its values to the printer. */
#include "base/clock.h"
#include "base/temp.h"
#include "cli/output/json_record.h"
#include "cli/run/internal.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>

enum {
    REFUSED = 126, /* the exit code of a job that is not run: a shell's "cannot execute" */
    ENOUGH_NOT_FOUND = 20,
    LONGEST_SHOWN = 4000
};

struct job {
    struct run *run;
    struct job_values values;
    struct output *output;
    char *refusal; /* why it is not run, or NULL */
    size_t slot;   /* from 0 */
    char slot_text[24];
    int64_t started; /* since 1970; 0 until it has been launched */
    unsigned attempt;
    uint64_t bytes;
    int spool_error;
    weir_claim *claim;    /* NULL without a ledger */
    struct report report; /* once it has ended */
};

static size_t slot_base(const struct run *run)
{
    return run->options->control.slot_variable ? 0 : 1;
}

static void show(const struct job *job, bool on_one_line, struct buffer *text)
{
    template_show(job->run->feed->template, &job->values, on_one_line, text);
}

/* ---- Ending ---- */

static bool stdout_is_closed(void)
{
    struct pollfd out = {STDOUT_FILENO, 0, 0};
    return poll(&out, 1, 0) > 0 && (out.revents & POLLERR);
}

/* The pool's result, with what only we know. */
static struct report make_report(const struct job *job, const weir_result *result)
{
    struct report report = {.number = job->values.number,
                            .names = &job->run->feed->names,
                            .values = &job->values.values,
                            .result = *result,
                            .started = job->started,
                            .bytes = job->bytes};
    if (job->spool_error && result->state != WEIR_CANCELLED) {
        report.result.state = WEIR_FAILED;
        report.result.error = -job->spool_error;
        report.result.cause = WEIR_CAUSE_OUTPUT;
    }
    /* With -u it is the job that finds the reader gone. A shell reports that as 128 + SIGPIPE. */
    if ((result->signal == SIGPIPE || result->code == 128 + SIGPIPE) && stdout_is_closed()) {
        report.result.state = WEIR_CANCELLED;
        run_reader_left(job->run);
    }
    if (job->refusal && has_failed(result))
        snprintf(report.cause, sizeof report.cause, "unsafe value");
    else
        weir_result_str(&report.result, report.cause, sizeof report.cause);
    return report;
}

/* If the values are, or choose, the programs, then one that is missing says nothing of the rest. */
static bool has_one_program(const struct template_spec *command)
{
    const char *first = command->word_count > 0 ? command->words[0] : "{";
    const size_t len = strcspn(first, " ");
    return !memchr(first, '{', len) &&
           !(command->replace && memmem(first, len, command->replace, strlen(command->replace)));
}

static void stop_if_due(struct run *run, const weir_result *result, struct counts counts)
{
    const struct control_options *control = &run->options->control;
    if (!has_failed(result))
        return;
    if (counts.failed ==
        control->halt_after) /* the group has stopped the jobs; this stops the rest */
        run_stop(run, STOP_HALT);
    if (control->halts_as_xargs && (result->code == 255 || result->signal))
        run_stop(run, STOP_AS_XARGS);
    if (counts.not_found == ENOUGH_NOT_FOUND && counts.ended == ENOUGH_NOT_FOUND &&
        has_one_program(&run->options->command)) {
        struct problem problem;
        problem_set(&problem, "the first %d jobs all lacked a program, so no more were started",
                    ENOUGH_NOT_FOUND);
        run_note_trouble(run, &problem);
        run_stop(run, STOP_TROUBLE);
    }
}

static char *failure_line(const struct job *job, const struct report *report, bool is_withheld)
{
    struct buffer line = {0};
    text_printf(&line, "job %" PRIu64 " %s (%s): ", report->number,
                is_withheld ? "does not count" : "failed",
                is_withheld ? "its result was not stored" : report->cause);
    if (job->refusal) { /* no command, for that is not one to paste */
        text_append(&line, job->refusal);
        return line.data;
    }
    show(job, true, &line);
    if (line.len >
        LONGEST_SHOWN) { /* the bracket keeps what is left from running if it is pasted */
        line.len = LONGEST_SHOWN;
        text_append(&line, " (... --joblog has all of it");
    }
    return line.data;
}

/* Settles how the job has ended. With a ledger, this comes before the result is stored, so that the
 * two agree. Its --results files do not wait for its turn at the printer. */
static void judge(struct job *job, const weir_result *result)
{
    struct run *run = job->run;
    struct report *report = &job->report;
    struct problem problem;
    *report = make_report(job, result);
    if (run->results && job->started && !results_add(run->results, report, job->output, &problem)) {
        run_abort(run, &problem);
        if (result->state == WEIR_SUCCEEDED) {
            report->result.state = WEIR_FAILED;
            snprintf(report->cause, sizeof report->cause,
                     "its output could not be kept in --results");
        }
    }
    if (job->claim && has_failed(&report->result) && (job->refusal || !has_failed(result)))
        weir_claim_fail(job->claim, report->cause);
}

/* `is_withheld`: the ledger has not taken its result. */
static void job_end(struct job *job, bool is_withheld)
{
    struct run *run = job->run;
    struct report report = job->report;
    const weir_result *result = &report.result;
    if (job->started)
        guardian_note_end(run->guardian, job->slot, report.number);
    stop_if_due(run, &report.result, tally_add(run->tally, &report));

    const bool counts = result->attempts > 0 && !is_withheld;
    struct ending ending = {.is_withheld = !counts};
    struct buffer command = {0};
    if (counts && (run->joblog || run->options->json))
        show(job, false, &command);
    report.command = command.data;
    struct problem problem;
    if (counts && run->joblog && !joblog_add(run->joblog, &report, &problem))
        run_abort(run, &problem);
    if (counts && run->options->json)
        ending.json = json_record_new(&report);
    if (result->attempts > 0 && (is_withheld || has_failed(&report.result)))
        ending.message = failure_line(job, &report, is_withheld);
    output_end(job->output, ending);

    if (run->runner)
        run_heed_printer(run);
    else
        queue_note_end(run->queue, job->started != 0);
    buffer_free(&command);
    strings_free(&job->values.values);
    free(job->refusal);
    free(job);
}

/* ---- On workers ---- */

static void note_start(struct job *job)
{
    const bool is_first = !job->started;
    job->started = clock_read(CLOCK_REALTIME);
    if (is_first && job->run->queue)
        queue_note_launch(job->run->queue);
}

static void on_launch(weir_job *handle, const weir_launch *launch, void *ctx)
{
    (void)handle;
    struct job *job = ctx;
    struct run *run = job->run;
    if (job->started) {
        guardian_note_end(run->guardian, job->slot, job->values.number);
        output_restart(job->output);
        job->bytes = run->options->output.mode == OUTPUT_GROUPED ? 0 : job->bytes;
    }
    job->slot = launch->slot - slot_base(run);
    snprintf(job->slot_text, sizeof job->slot_text, "%zu", launch->slot);
    guardian_note_start(run->guardian, job->slot, job->values.number, launch->mark);
    if (run->options->verbose && launch->attempt != job->attempt) { /* a spawn may be put off */
        struct buffer line = {0};
        show(job, true, &line);
        text_append(&line, "\n");
        printer_send(run->printer, STDERR_FILENO, line.data, line.len);
        buffer_free(&line);
    }
    job->attempt = launch->attempt;
    note_start(job);
}

static void on_output(weir_job *handle, const weir_output *piece, void *ctx)
{
    (void)handle;
    struct job *job = ctx;
    job->bytes += piece->len;
    if (job->spool_error || !(job->spool_error = output_take(job->output, piece)))
        return;
    struct problem problem;
    problem_set(&problem, "cannot keep a job's output in %s: %s; TMPDIR chooses another place",
                temp_directory(), strerror(-job->spool_error));
    run_abort(job->run, &problem);
}

static void on_done(weir_job *handle, void *ctx)
{
    struct job *job = ctx;
    judge(job, weir_job_result(handle));
    if (!job->claim)
        job_end(job, false);
}

void job_report_claim(const weir_claim *claim, weir_job *handle, bool stored, void *ctx)
{
    (void)handle;
    struct job *job = ctx;
    weir_result *result = &job->report.result;
    if (claim->state == WEIR_LEDGER_CUT_SHORT) { /* as when a signal reached it before us */
        result->state = WEIR_CANCELLED;
        weir_result_str(result, job->report.cause, sizeof job->report.cause);
    }
    result->attempts = claim->state == WEIR_LEDGER_PENDING ? 0 : result->attempts; /* handed back */
    job_end(job, !stored);
}

/* A job that is not run still fails as a job, so --halt and the ledger count it. */
static int refuse(weir_job *self, void *job)
{
    (void)self;
    note_start(job);
    return REFUSED;
}

/* ---- Starting ---- */

static int spawn(struct job *job, const weir_job_opts *opts, weir_claim *claim)
{
    struct run *run = job->run;
    const struct control_options *control = &run->options->control;
    const struct job_values values = {job->values.values, job->values.number, run->slot_token};
    struct expansion expansion = {0};
    strings_append_all(&expansion.argv, &run->launcher);
    template_expand(run->feed->template, &values, &expansion);
    guardian_mark(run->guardian, values.number, &expansion.env);
    char **argv = strings_array(&expansion.argv), **env = strings_array(&expansion.env);
    const weir_command *command =
        WEIR_COMMAND(.argv = argv, .env = env,
                     .on_output = run->jobs_write_directly ? NULL : on_output,
                     .on_launch = on_launch, .slot_env = control->slot_variable,
                     .slot_token = run->slot_token, .slot_base = slot_base(run),
                     .grace_ns = control->grace, .again_ns = control->again_interval,
                     .again_code = control->again_code,
                     .death_signal = guardian_death_signal(run->guardian),
                     .interrupt_grace_ns = control->grace ? control->grace : WEIR_FOREVER,
                     .inherit_fds = true);
    const int rc =
        claim ? weir_claim_spawn(claim, command, opts) : weir_spawn(run->pool, command, opts, NULL);
    free(argv);
    free(env);
    expansion_free(&expansion);
    return rc;
}

static int start(struct run *run, struct strings *values, uint64_t number, weir_claim *claim)
{
    const struct control_options *control = &run->options->control;
    struct job *job = must(malloc(sizeof *job));
    *job = (struct job){.run = run,
                        .values = {*values, number, job->slot_text},
                        .output = output_new(run->printer, values),
                        .slot_text = "1",
                        .claim = claim};
    *values = (struct strings){0};
    struct problem problem;
    if (!template_allows(run->feed->template, &job->values.values, &problem))
        job->refusal = must(strdup(problem.text));

    const weir_job_opts *opts = WEIR_JOB_OPTS(.group = run->group, .timeout_ns = control->timeout,
                                              .attempts = job->refusal ? 1 : control->attempts,
                                              .done = on_done, .ctx = job);
    const int rc = !job->refusal ? spawn(job, opts, claim)
                   : claim       ? weir_claim_start(claim, refuse, job, opts)
                                 : weir_start(run->pool, refuse, job, opts, NULL);
    if (rc < 0 && rc != -ESHUTDOWN && rc != -ECANCELED) {
        problem_set(&problem, "cannot start job %" PRIu64 ": %s", number, strerror(-rc));
        run_abort(run, &problem);
    }
    if (rc < 0) {
        judge(job, &(weir_result){.state = WEIR_CANCELLED});
        job_end(job, false);
    }
    return rc;
}

void job_start(struct run *run, struct strings *values, uint64_t number)
{
    start(run, values, number, NULL);
}

int job_start_claim(struct run *run, struct strings *values, weir_claim *claim)
{
    tally_claim(run->tally, claim->index);
    return start(run, values, claim->number, claim);
}
