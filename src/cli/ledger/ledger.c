/* weir run --ledger. The main thread adds jobs as it reads them, while another thread works through
 * those that this runner can claim. */
#include "cli/common/json.h"
#include "cli/run/run.h"

#include <inttypes.h>

struct share {
    struct run *run;
    struct buffer command;
    pthread_t thread;
    int outcome;
};

struct share *share_open(struct run *run)
{
    struct share *share = must(calloc(1, sizeof *share));
    share->run = run;
    const struct template_spec *spec = &run->options.command;
    /* A word with brackets would be quoted, so these cannot be mistaken for the command's. */
    text_append(&share->command, spec->shell ? "(shell)" : "");
    if (spec->replace) {
        text_append(&share->command, "(-I ");
        text_quote(&share->command, spec->replace);
        text_append(&share->command, ")");
    }
    for (size_t i = 0; i < spec->word_count; i++) {
        text_append(&share->command, share->command.len ? " " : "");
        text_quote(&share->command, spec->words[i]);
    }

    if (weir_ledger_open(&run->ledger, run->options.ledger,
                         WEIR_LEDGER_OPTS(.lease_ns = run->options.lease)) < 0) {
        struct problem problem;
        problem_set(&problem, "%s", weir_ledger_error(run->ledger));
        weir_ledger_close(run->ledger);
        die("%s", problem.text);
    }
    return share;
}

static int start(weir_claim *claim, void *ctx)
{
    struct run *run = ctx;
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

    /* Jobs are claimed in order, so those before this one were someone else's. */
    pthread_mutex_lock(&run->lock);
    struct tally *tally = &run->tally;
    const uint64_t ours = tally->claimed++;
    if (claim->index > ours + tally->elsewhere)
        tally->elsewhere = claim->index - ours;
    if (ours == 0)
        tally->beforehand = tally->elsewhere;
    pthread_mutex_unlock(&run->lock);
    return job_start(run, &values, claim->index + 1, claim);
}

static void report(const weir_claim *claim, weir_job *handle, bool stored, void *job)
{
    (void)claim;
    struct run *run = ((struct job *)job)->run;
    job_end(job, weir_job_result(handle), !stored);
    /* With -k, finished jobs pile up behind a slow one. */
    pthread_mutex_lock(&run->lock);
    const bool is_full = run_is_full(run), changed = is_full != run->claims_paused;
    run->claims_paused = is_full;
    pthread_mutex_unlock(&run->lock);
    if (changed)
        weir_ledger_pause(run->ledger, is_full);
}

static void *work(void *arg)
{
    struct share *share = arg;
    struct run *run = share->run;
    share->outcome = weir_ledger_work(
        run->ledger, run->pool, start,
        WEIR_WORK_OPTS(.at_once = run->at_once, .report = report, .ctx = run, .open_ended = true,
                       .resume = run->options.resume, .resume_failed = run->options.resume_failed));
    if (share->outcome < 0)
        run_abort(run, "%s", weir_ledger_error(run->ledger));
    return NULL;
}

void share_start(struct share *share)
{
    const int rc = pthread_create(&share->thread, NULL, work, share);
    if (rc != 0)
        die("cannot start: %s", strerror(rc));
}

bool share_add(struct share *share, const struct strings *values)
{
    struct run *run = share->run;
    json_t *inputs = json_inputs(&run->options.input.names, values);
    char *config = json_line(inputs);
    const int rc = weir_ledger_add(run->ledger, share->command.data, config, strlen(config));
    free(config);
    json_decref(inputs);
    if (rc < 0)
        run_abort(run, "%s",
                  rc == -E2BIG ? "a job's values are larger than a ledger's limit of 16 MiB"
                               : weir_ledger_error(run->ledger));
    return rc == 0;
}

void share_finish(struct share *share)
{
    weir_ledger_end_list(share->run->ledger);
    pthread_join(share->thread, NULL);
}

bool share_conclude(struct share *share)
{
    struct run *run = share->run;
    weir_ledger_counts counts = WEIR_LEDGER_COUNTS_INIT;
    const bool is_notable = share->outcome > 0 || run->stopping || run->tally.ended == 0;
    if (is_notable && weir_ledger_count(run->ledger, WEIR_OWN_LIST, &counts) == 0 &&
        !run->reader_left) {
        const char *advice = counts.failed
                                 ? "; to run those again, repeat the command with --resume-failed"
                             : counts.cut_short ? "; to go on, repeat the command with --resume"
                             : counts.pending   ? "; to go on, repeat the command"
                                                : "";
        if (*advice || counts.succeeded || counts.running)
            output_say(run,
                       "of this list, %" PRIu64 " succeeded, %" PRIu64
                       " running elsewhere, %" PRIu64 " pending, %" PRIu64 " cut short, %" PRIu64
                       " failed%s",
                       counts.succeeded, counts.running, counts.pending, counts.cut_short,
                       counts.failed, advice);
    }
    const bool all_is_well = share->outcome == 0;
    weir_ledger_close(run->ledger);
    run->ledger = NULL;
    buffer_free(&share->command);
    free(share);
    return all_is_well;
}
