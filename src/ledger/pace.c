/* How many jobs to claim. Enough to keep the pool busy between commits, and no more than really
 * start, so that others can have the rest. */
#include "ledger/work.h"

size_t pace_wanted(const struct work *work)
{
    const size_t at_once = work->opts.at_once, waiting = work->demands[DEMAND_WAITING];
    const size_t busy = waiting + work->demands[DEMAND_RUNNING];
    /* A job that is being handed back must be claimed again before any later one, to keep the
     * order. */
    if (work->demands[DEMAND_REVOKED] > 0 || work->unstored_bytes > MOST_UNSTORED_BYTES ||
        work->demands[DEMAND_PARKED] >= at_once + MOST_PARKED ||
        work->unreported > 2 * (at_once + work->ahead))
        return 0;
    /* Waiting until half is used makes a commit worth its cost. */
    if (busy >= at_once + (work->ahead + 1) / 2 || waiting > work->window / 2)
        return 0;
    const size_t room = at_once + work->ahead - busy;
    return room < work->window - waiting ? room : work->window - waiting;
}

void pace_look_ahead(struct work *work)
{
    const size_t at_once = work->opts.at_once;
    const uint64_t in_time = (uint64_t)(WORK_HORIZON / (work->typical + 1)) * at_once;
    const size_t in_bytes = MOST_UNSTORED_BYTES / (work->typical_bytes + 1);
    size_t ahead = 4 * work->ahead + at_once < MOST_AHEAD ? 4 * work->ahead + at_once : MOST_AHEAD;
    ahead = in_bytes < ahead ? in_bytes : ahead;
    work->ahead = in_time < ahead ? (size_t)in_time : ahead;
}

void pace_note_start(struct work *work, weir_ns waited)
{
    if (waited > STALE_CLAIM)
        work->window = 1;
    else if (waited > 2 * WORK_HORIZON)
        work->window -= work->window > 1;
    else if (waited < WORK_HORIZON && work->window < work->opts.at_once + MOST_AHEAD)
        work->window += work->window < 8 ? 1 : 3;
}

void pace_note_end(struct work *work, const struct outcome *outcome)
{
    work->typical += (outcome->wall - work->typical) / 4;
    work->typical_bytes = (3 * work->typical_bytes + outcome->output_len) / 4;
    /* Thousands of jobs that were claimed while output was small could each write a megabyte now.
     */
    if (work->unstored_bytes > 2 * (size_t)MOST_UNSTORED_BYTES &&
        work->demands[DEMAND_WAITING] > 0) {
        claims_revoke(work, 0);
        work->ahead = 0;
    }
}

weir_ns pace_shed(struct work *work)
{
    /* With a slot free, the first in line is waiting for something else, such as its group's
     * interval. */
    const size_t spared = work->demands[DEMAND_RUNNING] < work->opts.at_once;
    if (work->demands[DEMAND_WAITING] <= spared)
        return WEIR_FOREVER;
    const struct claim *newest = claim_of(work->live.first ? work->live.first->prev : NULL);
    if (newest && !clock_passed(newest->claimed_at + STALE_CLAIM))
        return newest->claimed_at + STALE_CLAIM;
    if (newest &&
        !work->fresh.first) { /* the caller does not wake us when it takes the fresh ones */
        claims_revoke(work, spared);
        work->ahead = 0;
        work->window = 1;
        work->typical = STALE_CLAIM;
    }
    return clock_now() + STALE_CLAIM;
}
