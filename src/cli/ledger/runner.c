#include "cli/ledger/runner.h"

#include "cli/ledger/batches.h"
#include "cli/ledger/reading.h"

#include <inttypes.h>

struct runner {
    const struct runner_settings *settings;
    struct identity *identity;
    struct batches *batches;
    weir_ledger *ledger;
    weir_preview_fn *preview;
    void *preview_ctx;
    weir_pool *pool;
    size_t at_once;
    struct runner_events events;
    pthread_t thread;
    int outcome;
};

/* A runner that loses its server must have stopped its jobs before the lease ends, and so gives
 * them a sixth of it at most. */
static weir_ns choose_lease(const struct runner_settings *settings)
{
    const weir_ns needed = settings->grace < WEIR_FOREVER / 6 ? 6 * settings->grace : WEIR_FOREVER;
    if (!strpbrk(settings->location, ":=") ||
        needed <= (settings->lease ? settings->lease : WEIR_SEC(30)))
        return settings->lease;
    if (settings->lease)
        die("--lease must be at least six times --grace, for jobs to stop before others take them "
            "over");
    return needed;
}

static const char *identify(const weir_ledger_row *row, void *runner)
{
    return identity_of_row(((struct runner *)runner)->identity, row);
}

static void pass_preview(const weir_claim *job, void *ctx)
{
    const struct runner *runner = ctx;
    runner->preview(job, runner->preview_ctx);
}

/* Returns whether any job of the list has several rows. */
static bool begin_list(struct runner *runner, bool makes_batches, bool has_notes)
{
    weir_list_opts opts = {.size = sizeof opts,
                           .command = identity_command(runner->identity),
                           .identify = identify,
                           .preview = runner->preview ? pass_preview : NULL,
                           .ctx = runner,
                           .elsewhere = runner->settings->elsewhere,
                           .has_batches = makes_batches,
                           .update_configs = has_notes};
    int rc = weir_ledger_begin_list(runner->ledger, &opts);
    if (rc == 0 && (opts.has_batches = identity_saw_batches(runner->identity)))
        rc = weir_ledger_begin_list(runner->ledger, &opts);
    if (rc == -EXDEV) {
        struct problem problem;
        problem_set(&problem,
                    "%s; add --same-jobs to share them with it, or --new-jobs to run them here too",
                    weir_ledger_error(runner->ledger));
        weir_ledger_close(runner->ledger);
        die("%s", problem.text);
    }
    check_ledger(runner->ledger, rc);
    return rc > 0;
}

struct runner *runner_open(const struct runner_settings *settings, const struct job_shape *shape,
                           weir_notice_fn *notice, weir_preview_fn *preview, void *ctx)
{
    struct runner *runner = must(malloc(sizeof *runner));
    *runner = (struct runner){.settings = settings,
                              .identity = identity_new(shape),
                              .preview = preview,
                              .preview_ctx = ctx};
    const int rc = weir_ledger_open(&runner->ledger, settings->location,
                                    WEIR_LEDGER_OPTS(.read_only = preview != NULL,
                                                     .lease_ns = choose_lease(settings),
                                                     .notice = notice, .ctx = ctx));
    if (rc == -ENOENT && preview) {
        runner_close(runner);
        return NULL;
    }
    check_ledger(runner->ledger, rc);
    /* With {1} and {2}, which values go together is the user's choice, and part of the job. */
    const bool may_regroup = shape->rows_per_job > 0 && !shape->spec->has_table &&
                             !template_has_positions(shape->template);
    if (begin_list(runner, may_regroup && shape->rows_per_job > 1, shape->has_notes) && may_regroup)
        runner->batches =
            batches_open(runner->ledger, runner->identity, settings, strings_len(shape->names));
    return runner;
}

struct batches *runner_batches(const struct runner *runner)
{
    return runner->batches;
}

weir_ledger *runner_ledger(const struct runner *runner)
{
    return runner->ledger;
}

static int start(weir_claim *claim, void *ctx)
{
    struct runner *runner = ctx;
    struct strings values = {0};
    struct problem problem;
    values_of_config(claim->config, claim->config_len, NULL, &values);
    if (!runner->batches || batches_allow(runner->batches, claim, &values, &problem))
        return runner->events.start(runner->events.run, &values, claim);
    strings_free(&values);
    runner->events.refused(runner->events.run, &problem);
    return -ECANCELED;
}

static void *work(void *arg)
{
    struct runner *runner = arg;
    const struct runner_settings *settings = runner->settings;
    runner->outcome = weir_ledger_work(
        runner->ledger, runner->pool, start,
        WEIR_WORK_OPTS(.at_once = runner->at_once, .report = runner->events.report, .ctx = runner,
                       .open_ended = true, .resume = settings->resume,
                       .resume_failed = settings->resume_failed, .rerun = settings->rerun));
    struct problem problem;
    if (runner->outcome < 0) {
        problem_set(&problem, "%s", weir_ledger_error(runner->ledger));
        runner->events.failed(runner->events.run, &problem);
    }
    return NULL;
}

void runner_start(struct runner *runner, weir_pool *pool, size_t at_once,
                  const struct runner_events *events)
{
    runner->pool = pool;
    runner->at_once = at_once;
    runner->events = *events;
    const int rc = pthread_create(&runner->thread, NULL, work, runner);
    if (rc != 0)
        die("cannot start: %s", strerror(rc));
}

bool runner_add(struct runner *runner, const struct strings *values, struct problem *problem)
{
    const int rc = identity_add(runner->identity, runner->ledger, values);
    return rc == 0 ||
           problem_set(problem, "%s",
                       rc == -E2BIG ? "a job's values are larger than a ledger's limit of 16 MiB"
                                    : weir_ledger_error(runner->ledger));
}

bool runner_finish(struct runner *runner)
{
    weir_ledger_end_list(runner->ledger);
    pthread_join(runner->thread, NULL);
    return runner->outcome == 0;
}

static const char *advice_for(const weir_ledger_counts *counts, uint64_t ran)
{
    if (counts->failed)
        return "; to run those again, repeat the command with --resume-failed";
    if (counts->cut_short)
        return "; to go on, repeat the command with --resume";
    if (counts->pending)
        return "; to go on, repeat the command";
    return ran == 0 && !counts->running ? "; to run them again, add --rerun" : "";
}

void runner_summarise(struct runner *runner, uint64_t ran, struct buffer *text)
{
    weir_ledger_counts counts = WEIR_LEDGER_COUNTS_INIT;
    if (weir_ledger_count(runner->ledger, WEIR_OWN_LIST, &counts) < 0)
        return;
    counts.succeeded += runner->batches ? batches_passed_over(runner->batches) : 0;
    const uint64_t unfinished = counts.pending + counts.cut_short + counts.failed;
    if (unfinished == 0 &&
        (ran > 0 ? counts.succeeded <= ran : counts.succeeded + counts.running == 0))
        return;
    text_printf(text, "%sof this list, %" PRIu64 " succeeded",
                ran ? "" : "nothing ran: ", counts.succeeded);
    if (ran == 0 && counts.succeeded > 0 && counts.last_ended_ns) {
        char when[32];
        struct tm parts;
        const time_t seconds = (time_t)(counts.last_ended_ns / WEIR_SEC(1));
        strftime(when, sizeof when, "%Y-%m-%d %H:%M", localtime_r(&seconds, &parts));
        text_printf(text, " before (the last ended on %s)", when);
    }
    if (ran > 0 && unfinished == 0)
        text_printf(text, " (%" PRIu64 " in this run)", ran);
    if (unfinished + counts.running > 0)
        text_printf(text,
                    ", %" PRIu64 " running elsewhere, %" PRIu64 " pending, %" PRIu64
                    " cut short, %" PRIu64 " failed",
                    counts.running, counts.pending, counts.cut_short, counts.failed);
    text_append(text, advice_for(&counts, ran));
}

void runner_close(struct runner *runner)
{
    weir_ledger_close(runner->ledger);
    if (runner->batches)
        batches_close(runner->batches);
    identity_free(runner->identity);
    free(runner);
}
