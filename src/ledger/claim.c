/* A claim's life, from the database thread to the pool and back. */
#include "ledger/work.h"

#include <signal.h>

/* systemd and Slurm signal every process, and often the children first. */
#define HOLD WEIR_MS(500)

const char lease_is_over[] =
    "stopped: the ledger's server was out of reach for nearly the whole lease";

int claim_new(struct claim **out, struct work *work, int64_t id, int64_t number, int64_t token)
{
    struct claim *claim = *out = malloc(sizeof *claim);
    if (!claim)
        return -ENOMEM;
    *claim = (struct claim){.work = work, .token = token, .claimed_at = clock_now()};
    const int rc = local_list_read(&work->ledger->local_list, id, &claim->entry, &claim->content);
    if (rc < 0) {
        claim_free(claim);
        return rc;
    }
    const char *command = claim->content.data;
    const size_t skip = strlen(command) + 1;
    claim->public = (weir_claim){.key = claim->entry.key,
                                 .command = command,
                                 .config = command + skip,
                                 .config_len = claim->content.len - skip,
                                 .index = claim->entry.index,
                                 .id = (uint64_t)id,
                                 .number = (uint64_t)number};
    claim->slot = journal_add(work->journal, id, token);
    return 0;
}

void claim_free(struct claim *claim)
{
    weir_job_release(claim->job);
    buffer_free(&claim->content);
    buffer_free(&claim->output);
    buffer_free(&claim->err);
    free(claim);
}

void claim_enlist(struct claim *claim)
{
    struct work *work = claim->work;
    list_append(&work->fresh, &claim->link);
    work->active++;
    work->demands[DEMAND_WAITING]++;
}

/* The database thread is woken when claiming becomes worth it, and not for every change. */
static void count(struct work *work, enum demand from, enum demand to)
{
    const bool was_wanted = pace_wanted(work) > 0;
    work->demands[from]--;
    if (to != DEMANDS)
        work->demands[to]++;
    if (!was_wanted && pace_wanted(work) > 0)
        pthread_cond_broadcast(&work->ledger->changed);
}

void claim_set_demand(struct claim *claim, enum demand demand)
{
    if (claim->demand != demand && claim->demand != DEMAND_REVOKED) {
        count(claim->work, claim->demand, demand);
        claim->demand = demand;
    }
}

static void abandon(struct claim *claim, const char *why)
{
    if (claim->stage == CLAIM_WAITING) {
        claim->stage = CLAIM_REVOKED;
        claim->work->has_revoked = true;
        claim_set_demand(claim, DEMAND_REVOKED);
    }
    claim->abandoned = claim->abandoned ? claim->abandoned : why;
    if (claim->job)
        weir_job_cancel(claim->job);
}

void claims_revoke(struct work *work, size_t spared)
{
    struct list *const lists[] = {&work->live, &work->fresh};
    for (size_t i = 0, seen = 0; i < 2; i++)
        list_each (it, lists[i])
            if (claim_of(it)->stage == CLAIM_WAITING && ++seen > spared)
                abandon(claim_of(it), "");
}

void claims_abandon(struct work *work, const char *why)
{
    list_each (it, &work->fresh)
        abandon(claim_of(it), why);
    list_each (it, &work->live)
        abandon(claim_of(it), why);
}

/* Decided under the lock, so a job is either handed back or run, and never both. */
bool claim_begin(struct claim *claim)
{
    struct work *work = claim->work;
    const weir_ns now = clock_now();
    /* After a freeze, workers wake before the database thread has learnt whether others took our
     * claims. */
    if (work->ledger->store->driver->is_remote && now >= work_safe_until(work))
        abandon(claim, lease_is_over);
    /* The database thread would hand it back, but may be stuck in a commit. */
    if (claim->stage == CLAIM_WAITING && work->ledger->stopped)
        abandon(claim, "");
    if (claim->stage == CLAIM_WAITING) {
        const bool was_wanted = pace_wanted(work) > 0;
        journal_note_start(claim->slot);
        claim->stage = CLAIM_STARTED;
        claim->started_at = now;
        work->ledger->started++;
        if (claim->demand == DEMAND_WAITING)
            pace_note_start(work, now - claim->claimed_at);
        if (!was_wanted && pace_wanted(work) > 0)
            pthread_cond_broadcast(&work->ledger->changed);
    }
    claim_set_demand(claim, claim->may_park ? DEMAND_PARKED : DEMAND_RUNNING);
    return !claim->abandoned;
}

bool claim_is_like_interrupt(const struct claim *claim)
{
    const int sig = claim->outcome.signal ? claim->outcome.signal : claim->outcome.code - 128;
    return claim->may_be_interrupted && (claim->work->is_supervised || sig == SIGTERM ||
                                         sig == SIGINT || sig == SIGHUP || sig == SIGKILL);
}

static void make_ended(struct claim *claim)
{
    struct work *work = claim->work;
    if (!work->ended.first) {
        work->ended_since = clock_now();
        pthread_cond_broadcast(&work->ledger->changed);
    }
    list_append(&work->ended, &claim->link);
}

void claim_end(struct claim *claim)
{
    struct work *work = claim->work;
    list_remove(&work->live, &claim->link);
    work->active--;
    work->unreported++;
    work->unstored_bytes += claim->output.len;
    count(work, claim->demand, DEMANDS);
    if (claim->stage == CLAIM_STARTED) {
        work->ledger->started--;
        pace_note_end(work, &claim->outcome);
    }
    const bool is_held = claim_is_like_interrupt(claim);
    if (is_held)
        list_append(&work->held, &claim->link);
    else
        make_ended(claim);
    if (is_held || work->active == 0 || work->unstored_bytes > MOST_UNSTORED_BYTES / 2)
        pthread_cond_broadcast(&work->ledger->changed);
}

weir_ns claims_release_held(struct work *work)
{
    list_each (it, &work->held) {
        const weir_ns due = claim_of(it)->outcome.ended_at + HOLD;
        if (!work->ledger->interrupted && !clock_passed(due))
            return due;
        list_remove(&work->held, it);
        make_ended(claim_of(it));
    }
    return WEIR_FOREVER;
}
