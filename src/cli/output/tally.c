#include "cli/output/tally.h"

#include "base/clock.h"

#include <inttypes.h>

enum { BAR_WIDTH = 24, CAUSES = 8 };

struct cause {
    char text[96];
    uint64_t count;
};

struct tally {
    weir_ns began;
    pthread_mutex_t lock; /* guards the rest; a leaf */
    struct counts counts;
    uint64_t total; /* 0 until it is known */
    uint64_t claimed;
    uint64_t elsewhere, beforehand; /* taken by other runners of the ledger; those before we came */
    struct cause causes[CAUSES];
};

struct tally *tally_new(void)
{
    struct tally *tally = must(malloc(sizeof *tally));
    *tally = (struct tally){.began = clock_now(), .lock = PTHREAD_MUTEX_INITIALIZER};
    return tally;
}

void tally_free(struct tally *tally)
{
    free(tally);
}

void tally_set_total(struct tally *tally, uint64_t total)
{
    pthread_mutex_lock(&tally->lock);
    tally->total = total;
    pthread_mutex_unlock(&tally->lock);
}

/* Jobs are claimed in order, so those before this one were someone else's. */
void tally_claim(struct tally *tally, uint64_t index)
{
    pthread_mutex_lock(&tally->lock);
    const uint64_t ours = tally->claimed++;
    if (index > ours + tally->elsewhere)
        tally->elsewhere = index - ours;
    if (ours == 0)
        tally->beforehand = tally->elsewhere;
    pthread_mutex_unlock(&tally->lock);
}

static void count_cause(struct tally *tally, const char *text)
{
    struct cause *cause = tally->causes, *last = &tally->causes[CAUSES - 1];
    while (cause < last && cause->count > 0 &&
           strncmp(cause->text, text, sizeof cause->text - 1) != 0)
        cause++;
    snprintf(cause->text, sizeof cause->text, "%.95s", cause == last ? "other causes" : text);
    cause->count++;
}

struct counts tally_add(struct tally *tally, const struct report *report)
{
    const weir_result *result = &report->result;
    struct counts *counts = &tally->counts;
    pthread_mutex_lock(&tally->lock);
    if (result->attempts == 0) {
        counts->unstarted++;
    } else {
        counts->ended++;
        counts->cut_short += result->state == WEIR_CANCELLED;
    }
    if (has_failed(result)) {
        counts->failed++;
        counts->not_found +=
            result->code == 127 || (result->cause == WEIR_CAUSE_START &&
                                    (result->error == ENOENT || result->error == ENOEXEC));
        count_cause(tally, report->cause);
    }
    const struct counts now = *counts;
    pthread_mutex_unlock(&tally->lock);
    return now;
}

struct counts tally_counts(struct tally *tally)
{
    pthread_mutex_lock(&tally->lock);
    const struct counts counts = tally->counts;
    pthread_mutex_unlock(&tally->lock);
    return counts;
}

void tally_bar(struct tally *tally, struct buffer *line)
{
    pthread_mutex_lock(&tally->lock);
    const uint64_t total = tally->total, taken = tally->counts.ended + tally->elsewhere;
    const uint64_t done = taken < total || !total ? taken : total;
    const double elapsed = (double)(clock_now() - tally->began) / 1e9;
    const double rate =
        (double)(done - (done < tally->beforehand ? done : tally->beforehand)) / elapsed;
    if (total) {
        text_append(line, "[");
        for (uint64_t i = 0; i < BAR_WIDTH; i++)
            text_append(line, i < done * BAR_WIDTH / total ? "#" : ".");
        text_printf(line, "] %" PRIu64 "/%" PRIu64, done, total);
    } else {
        text_printf(line, "%" PRIu64 " done", done);
    }
    text_printf(line, "  %.*f/%s  %" PRIu64 " failed", rate < 10 ? 1 : 0,
                rate < 0.1 ? rate * 60 : rate, rate < 0.1 ? "min" : "s", tally->counts.failed);
    if (total && rate > 0) {
        text_append(line, "  ETA ");
        text_duration(line, (double)(total - done) / rate);
    }
    pthread_mutex_unlock(&tally->lock);
}

void tally_causes(struct tally *tally, struct buffer *text)
{
    pthread_mutex_lock(&tally->lock);
    for (size_t i = 0; i < CAUSES && tally->causes[i].count; i++)
        text_printf(text, "%s%s (%" PRIu64 ")", i ? ", " : "", tally->causes[i].text,
                    tally->causes[i].count);
    pthread_mutex_unlock(&tally->lock);
}
