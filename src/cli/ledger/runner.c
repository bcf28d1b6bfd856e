#include "cli/ledger/runner.h"

#include "cli/common/json.h"
#include "cli/ledger/reading.h"

#include <inttypes.h>

struct runner {
    const struct runner_settings *settings;
    const struct strings *names;
    struct buffer command;
    weir_ledger *ledger;
    weir_pool *pool;
    size_t at_once;
    struct runner_events events;
    pthread_t thread;
    int outcome;
};

static void describe_command(const struct template_spec *spec, struct buffer *text)
{
    /* A word with brackets would be quoted, so these cannot be mistaken for the command's. */
    text_append(text, spec->shell == SHELL_SH     ? "(shell)"
                      : spec->shell == SHELL_BASH ? "(bash)"
                                                  : "");
    text_append(text, spec->is_literal ? "(literal)" : "");
    if (spec->replace) {
        text_append(text, "(-I ");
        text_quote(text, spec->replace);
        text_append(text, ")");
    }
    for (size_t i = 0; i < spec->word_count; i++) {
        text_append(text, text->len ? " " : "");
        text_quote(text, spec->words[i]);
    }
}

/* A runner that loses its server must have stopped its jobs before the lease ends, and so gives
 * them a sixth of it at most. */
static weir_ns choose_lease(const struct runner_settings *settings)
{
    const weir_ns needed = settings->grace < WEIR_FOREVER / 6 ? 6 * settings->grace : WEIR_FOREVER;
    if (!strstr(settings->location, "://") ||
        needed <= (settings->lease ? settings->lease : WEIR_SEC(30)))
        return settings->lease;
    if (settings->lease)
        die("--lease must be at least six times --grace, for jobs to stop before others take them "
            "over");
    return needed;
}

struct runner *runner_open(const struct runner_settings *settings,
                           const struct template_spec *command, const struct strings *names)
{
    struct runner *runner = must(calloc(1, sizeof *runner));
    runner->settings = settings;
    runner->names = names;
    describe_command(command, &runner->command);
    const int rc = weir_ledger_open(&runner->ledger, settings->location,
                                    WEIR_LEDGER_OPTS(.lease_ns = choose_lease(settings)));
    check_ledger(runner->ledger, rc);
    return runner;
}

weir_ledger *runner_ledger(const struct runner *runner)
{
    return runner->ledger;
}

static int start(weir_claim *claim, void *ctx)
{
    struct runner *runner = ctx;
    json_t *inputs = must(json_load_object(claim->config, claim->config_len)), *member;
    struct strings values = {0};
    struct buffer value = {0};
    const char *name;
    json_object_foreach (inputs, name, member) {
        json_exact_read(member, &value);
        strings_push(&values, value.data, value.len);
    }
    buffer_free(&value);
    json_decref(inputs);
    return runner->events.start(runner->events.run, &values, claim);
}

static void *work(void *arg)
{
    struct runner *runner = arg;
    const struct runner_settings *settings = runner->settings;
    runner->outcome = weir_ledger_work(
        runner->ledger, runner->pool, start,
        WEIR_WORK_OPTS(.at_once = runner->at_once, .report = runner->events.report, .ctx = runner,
                       .open_ended = true, .resume = settings->resume,
                       .resume_failed = settings->resume_failed));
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
    json_t *inputs = json_inputs(runner->names, values);
    char *config = json_line(inputs);
    const int rc = weir_ledger_add(runner->ledger, runner->command.data, config, strlen(config));
    free(config);
    json_decref(inputs);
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

void runner_summarise(struct runner *runner, struct buffer *text)
{
    weir_ledger_counts counts = WEIR_LEDGER_COUNTS_INIT;
    if (weir_ledger_count(runner->ledger, WEIR_OWN_LIST, &counts) < 0)
        return;
    const char *advice = counts.failed
                             ? "; to run those again, repeat the command with --resume-failed"
                         : counts.cut_short ? "; to go on, repeat the command with --resume"
                         : counts.pending   ? "; to go on, repeat the command"
                                            : "";
    if (*advice || counts.succeeded || counts.running)
        text_printf(text,
                    "of this list, %" PRIu64 " succeeded, %" PRIu64 " running elsewhere, %" PRIu64
                    " pending, %" PRIu64 " cut short, %" PRIu64 " failed%s",
                    counts.succeeded, counts.running, counts.pending, counts.cut_short,
                    counts.failed, advice);
}

void runner_close(struct runner *runner)
{
    weir_ledger_close(runner->ledger);
    buffer_free(&runner->command);
    free(runner);
}
