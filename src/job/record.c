/* Job records, and the caches that spare the allocator.
 *
 * Freed records go onto one shared stack, a chain at a time, without a lock. A thread that needs
 * one takes the whole stack, so there is no pop that could race. */
#include "job/parts.h"

#include <stdlib.h>

enum { SEAT_CHAIN = 128, SHARED_LIMIT = 4096, LOOKAHEAD = 6 };

_Static_assert(sizeof(weir_job) <= 232, "a parked job is promised to cost at most 256 bytes");

/* In place of the shared stack once the pool is destroyed. */
static weir_job retired;

void sched_ref(struct sched *sched)
{
    atomic_fetch_add(&sched->refs, 1);
}

void sched_unref(struct sched *sched, size_t count)
{
    OS_PUBLISH(&sched->refs);
    if (atomic_fetch_sub(&sched->refs, count) > count)
        return;
    OS_OBSERVE(&sched->refs);
    pool_free(sched->pool);
    pthread_mutex_destroy(&sched->lock);
    free(sched);
}

static size_t free_chain(weir_job *job)
{
    size_t count = 0;
    for (weir_job *next; job; job = next, count++) {
        next = job->next_free;
        free(job);
    }
    return count;
}

static weir_job *take_shared(struct sched *sched, weir_job *replacement)
{
    weir_job *chain = atomic_exchange(&sched->shared_records, replacement);
    OS_OBSERVE(&sched->shared_records);
    store_relaxed(sched->shared_count, 0);
    return chain;
}

/* The count only has to be about right. It is written first, because `sched` may be freed as soon
 * as the records are no longer ours. */
static void share(struct sched *sched, weir_job *first, weir_job *last, size_t count)
{
    weir_job *top = load_relaxed(sched->shared_records);
    count += top ? load_relaxed(sched->shared_count) : 0;
    if (count <= SHARED_LIMIT)
        store_relaxed(sched->shared_count, count);
    while (count <= SHARED_LIMIT && top != &retired) {
        last->next_free = top;
        OS_PUBLISH(&sched->shared_records);
        if (atomic_compare_exchange_weak(&sched->shared_records, &top, first))
            return;
    }
    last->next_free = NULL;
    sched_unref(sched, free_chain(first));
}

static void look_further(struct record_cache *cache)
{
    if (cache->ahead)
        cache->ahead = cache->ahead->next_free;
    /* All of it: the other threads' hardware has fetched more than they touched. */
    for (size_t offset = 0; cache->ahead && offset < sizeof(weir_job) + 48; offset += 64)
        os_prefetch_to_write((const char *)cache->ahead + offset);
}

weir_job *record_new(struct sched *sched, struct record_cache *cache)
{
    if (!cache->recent && !cache->taken && load_relaxed(sched->shared_records)) {
        cache->ahead = cache->taken = take_shared(sched, NULL);
        for (int i = 0; i < LOOKAHEAD; i++)
            look_further(cache);
    }
    weir_job *job;
    const weir_job *likely_next = NULL;
    if ((job = cache->recent)) {
        cache->recent = job->next_free;
        cache->recent_count--;
    } else if ((job = cache->taken)) {
        cache->taken = job->next_free;
        likely_next = cache->ahead;
        look_further(cache);
    } else if ((job = malloc(sizeof *job))) {
        OS_ATOMIC(job->word);
        sched_ref(sched);
    } else {
        return NULL;
    }
    job->position = 0;
    job->likely_next = likely_next;
    return job;
}

void record_recycle(weir_job *job, struct seat *seat)
{
    OS_OBSERVE(&job->word);
    if (job->kind->destroy)
        job->kind->destroy(job);
    if (!seat) {
        job_prefetch(job->likely_next);
        share(job->sched, job, job, 1);
        return;
    }
    struct record_cache *cache = &seat->annex->records;
    if (unlikely(cache->recent_count == SEAT_CHAIN)) {
        share(job->sched, cache->recent, cache->oldest, SEAT_CHAIN);
        cache->recent = NULL;
        cache->recent_count = 0;
    }
    if (!cache->recent)
        cache->oldest = job;
    job->next_free = cache->recent;
    cache->recent = job;
    cache->recent_count++;
}

/* The pool's own reference outlasts these. */
void record_retire_caches(struct sched *sched)
{
    size_t freed = free_chain(take_shared(sched, &retired)) + free_chain(sched->records.taken);
    each_seat (seat, sched->pool)
        freed += free_chain(seat->annex->records.recent) + free_chain(seat->annex->records.taken);
    atomic_fetch_sub(&sched->refs, freed);
}
