/* Collecting scenarios and peers, and turning them into the list of trials. */
#include "bench.h"

#include <stdio.h>
#include <string.h>

enum { MAX_SCENARIOS = 64, MAX_PEERS = 16, MAX_TRIALS = 128 };

static void (*scenarios[MAX_SCENARIOS])(void);
static const struct peer *peers[MAX_PEERS];
static struct trial trials[MAX_TRIALS];
static size_t peer_count, trial_count;

void scenario_register(int order, void (*plan)(void))
{
    require(order < MAX_SCENARIOS && !scenarios[order]);
    scenarios[order] = plan;
}

void peer_register(const struct peer *peer)
{
    require(peer_count < MAX_PEERS);
    peers[peer_count++] = peer;
}

size_t scaled(size_t count)
{
    return settings.quick ? count / 25 + 1 : count;
}

static bool is_wanted(const char *name)
{
    for (size_t i = 0; i < trial_count; i++) /* --workers can make two shapes the same */
        if (strcmp(trials[i].name, name) == 0)
            return false;
    for (char *const *filter = settings.filters; *filter; filter++)
        if (strncmp(name, *filter, strlen(*filter)) == 0)
            return true;
    return !*settings.filters;
}

struct trial *trial_add(const char *name, const struct trial *shape)
{
    require(trial_count < MAX_TRIALS);
    struct trial *trial = &trials[trial_count];
    *trial = *shape;
    if (settings.workers)
        trial->workers = settings.workers;
    if (settings.producers && trial->producers)
        trial->producers = settings.producers;
    if (!trial->rounds || trial->rounds > settings.rounds)
        trial->rounds = settings.rounds;
    else if (settings.quick)
        trial->rounds = 1;

    FILE *text = fmemopen(trial->name, sizeof trial->name, "w");
    require(text);
    for (; *name; name++) {
        if (*name == '%')
            fprintf(text, "%zu", *++name == 'w' ? trial->workers : trial->producers);
        else
            fputc(*name, text);
    }
    fclose(text);
    trial_count += is_wanted(trial->name); /* otherwise the next trial overwrites it */
    return trial;
}

void trial_enter(struct trial *trial, const char *name, measure_fn *measure)
{
    require(trial->entry_count < MAX_ENTRIES);
    trial->entries[trial->entry_count++] = (struct entry){.name = name, .measure = measure};
}

void trial_enter_peers(struct trial *trial, const char *names, measure_fn *measure)
{
    for (size_t len; (len = strcspn(names, " ")); names += len + (names[len] == ' ')) {
        for (size_t i = 0; i < peer_count; i++) {
            if (strlen(peers[i]->name) == len && strncmp(peers[i]->name, names, len) == 0) {
                trial_enter(trial, peers[i]->name, measure);
                trial->entries[trial->entry_count - 1].peer = peers[i];
            }
        }
    }
}

struct trial *plan_trials(size_t *count)
{
    for (size_t i = 0; i < MAX_SCENARIOS; i++)
        if (scenarios[i])
            scenarios[i]();
    *count = trial_count;
    return trials;
}
