/* What the harness prints: a table with bars, or JSON Lines. */
#include "bench.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BAR_WIDTH = 30 };

static unsigned targets_met, targets_missed;

static void clear_progress(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

void report_progress(const struct trial *trial, double fraction)
{
    clear_progress();
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "[%3.0f%%] %s", fraction * 100, trial->name);
}

/* Above 1 means that the first is better. 0 means that there is nothing to compare. */
static double ratio(const struct trial *trial, const struct entry *entry, const struct entry *other)
{
    if (trial->is_survey || !other || entry->median <= 0 || other->median <= 0)
        return 0;
    return trial->lower_is_better ? other->median / entry->median : entry->median / other->median;
}

/* The named peer, or with NULL the best one. */
static const struct entry *find_peer(const struct trial *trial, const char *name)
{
    const struct entry *found = NULL;
    for (const struct entry *it = trial->entries + 1; it < trial->entries + trial->entry_count;
         it++)
        if (name ? strcmp(it->name, name) == 0 : !found || ratio(trial, it, found) > 1)
            found = it;
    return found;
}

static void judge(json_t *verdicts, const char *against, double wanted, double got, bool met)
{
    ++*(met ? &targets_met : &targets_missed);
    json_array_append_new(verdicts, json_pack("{ss?sfsfsb}", "against", against, "wanted", wanted,
                                              "got", got, "met", met));
}

static json_t *judge_targets(const struct trial *trial)
{
    json_t *verdicts = json_array();
    const struct entry *weir = &trial->entries[0];
    for (const struct target *it = trial->targets; it < trial->targets + MAX_TARGETS; it++) {
        const struct entry *peer = it->ratio > 0 ? find_peer(trial, it->against) : NULL;
        if (peer)
            judge(verdicts, peer->name, it->ratio, ratio(trial, weir, peer),
                  ratio(trial, weir, peer) >= it->ratio);
    }
    double worst = weir->median;
    for (size_t i = 1; trial->is_survey && i < trial->entry_count; i++)
        worst = trial->entries[i].median > worst ? trial->entries[i].median : worst;
    if (trial->ceiling > 0)
        judge(verdicts, NULL, trial->ceiling, worst, worst <= trial->ceiling);
    return verdicts;
}

static void print_json(const struct trial *trial, json_t *verdicts)
{
    for (size_t i = 0; i < trial->entry_count; i++) {
        const struct entry *entry = &trial->entries[i];
        const double to_best = ratio(trial, entry, find_peer(trial, NULL));
        json_t *line = json_pack(
            "{sssssssbsbsisfsfso?sO*}", "trial", trial->name, "entry", entry->name, "unit",
            trial->unit, "lower_is_better", trial->lower_is_better, "survey", trial->is_survey,
            "rounds", trial->rounds, "median", entry->median, "spread", entry->spread, "ratio",
            to_best > 0 ? json_real(to_best) : NULL, "targets", i == 0 ? verdicts : NULL);
        json_dumpf(line, stdout, JSON_COMPACT | JSON_REAL_PRECISION(4));
        putchar('\n');
        json_decref(line);
    }
}

static void print_table(const struct trial *trial, json_t *verdicts)
{
    double largest = 0;
    for (size_t i = 0; i < trial->entry_count; i++)
        largest = trial->entries[i].median > largest ? trial->entries[i].median : largest;
    printf("%s (%s, %s is better)\n", trial->name, trial->unit,
           trial->lower_is_better ? "lower" : "higher");
    for (size_t i = 0; i < trial->entry_count; i++) {
        const struct entry *entry = &trial->entries[i];
        const double to_best = ratio(trial, entry, find_peer(trial, NULL));
        printf("  %-17s %10.*f  +-%3.0f%%", entry->name, entry->median < 100 ? 2 : 0, entry->median,
               entry->spread * 50);
        if (to_best > 0)
            printf(" %7.2fx  ", to_best);
        for (int bar = 0;
             to_best > 0 && isatty(STDOUT_FILENO) && bar < entry->median / largest * BAR_WIDTH;
             bar++)
            fputs(i == 0 ? "█" : "░", stdout);
        putchar('\n');
    }

    size_t index;
    json_t *verdict;
    json_array_foreach (verdicts, index, verdict) {
        const char *against = json_string_value(json_object_get(verdict, "against"));
        const double wanted = json_real_value(json_object_get(verdict, "wanted"));
        const double got = json_real_value(json_object_get(verdict, "got"));
        const char *word = json_is_true(json_object_get(verdict, "met")) ? "met" : "MISSED";
        if (against)
            printf("  target %.3gx %s: %.2fx, %s\n", wanted, against, got, word);
        else
            printf("  target at most %g: %s\n", wanted, word);
    }
}

void report_trial(const struct trial *trial)
{
    clear_progress();
    json_t *verdicts = judge_targets(trial);
    (settings.json ? print_json : print_table)(trial, verdicts);
    json_decref(verdicts);
    fflush(stdout);
}

void report_summary(void)
{
    clear_progress();
    if (!settings.json)
        printf("\n%u of %u targets met.%s\n", targets_met, targets_met + targets_missed,
               settings.quick ? " Quick runs are too short to judge by." : "");
}
