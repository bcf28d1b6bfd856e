/* Job records and their caches: one for each seat, without a lock, and one that all share. */
#include "job/parts.h"

#include <stdlib.h>

enum { SEAT_CACHE = 128, SHARED_CACHE = 4096 };

_Static_assert(sizeof(weir_job) <= 232, "a parked job is promised to cost at most 256 bytes");

/* Caches are stacks through link.next, which touches no record but the top one. */
static void push(struct list *cache, size_t *count, weir_job *job)
{
    job->link.next = cache->first;
    cache->first = &job->link;
    ++*count;
}

static weir_job *pop(struct list *cache, size_t *count)
{
    weir_job *job = job_of(cache->first);
    if (job) {
        cache->first = job->link.next;
        --*count;
    }
    return job;
}

void sched_ref(struct sched *sched)
{
    os_lock(&sched->cache_lock);
    sched->refs++;
    os_unlock(&sched->cache_lock);
}

void sched_unref(struct sched *sched)
{
    os_lock(&sched->cache_lock);
    const bool last = --sched->refs == 0;
    os_unlock(&sched->cache_lock);
    if (!last)
        return;
    pool_free(sched->pool);
    pthread_mutex_destroy(&sched->lock);
    pthread_mutex_destroy(&sched->cache_lock);
    free(sched);
}

weir_job *record_new(struct sched *sched, struct seat *seat)
{
    weir_job *job = seat ? pop(&seat->annex->records, &seat->annex->record_count) : NULL;
    if (job)
        return job;
    os_lock(&sched->cache_lock);
    job = pop(&sched->records, &sched->record_count);
    sched->refs += !job;
    os_unlock(&sched->cache_lock);
    if (job)
        return job;
    job = malloc(sizeof *job);
    if (job)
        OS_ATOMIC(job->word);
    else
        sched_unref(sched);
    return job;
}

/* Moves records to the shared cache, and frees those that do not fit. */
static void share(struct sched *sched, struct list *cache, size_t *count, size_t keep)
{
    os_lock(&sched->cache_lock);
    while (*count > keep && !sched->retired && sched->record_count < SHARED_CACHE)
        push(&sched->records, &sched->record_count, pop(cache, count));
    const bool surplus = *count > keep;
    if (surplus)
        sched->refs -= *count - keep - 1; /* the last one keeps `sched` until we are done */
    os_unlock(&sched->cache_lock);
    while (*count > keep)
        free(pop(cache, count));
    if (surplus)
        sched_unref(sched);
}

void record_recycle(weir_job *job, struct seat *seat)
{
    struct sched *sched = job->sched;
    OS_OBSERVE(&job->word);
    if (job->kind->destroy)
        job->kind->destroy(job);
    if (seat) {
        struct seat_annex *own = seat->annex;
        push(&own->records, &own->record_count, job);
        if (unlikely(own->record_count > SEAT_CACHE))
            share(sched, &own->records, &own->record_count, SEAT_CACHE / 2);
    } else {
        struct list single = {0};
        size_t count = 0;
        push(&single, &count, job);
        share(sched, &single, &count, 0);
    }
}

void record_retire_caches(struct sched *sched)
{
    os_lock(&sched->cache_lock);
    sched->retired = true;
    struct list records = sched->records;
    size_t count = sched->record_count;
    sched->records.first = NULL;
    sched->record_count = 0;
    os_unlock(&sched->cache_lock);
    share(sched, &records, &count, 0);
    each_seat (seat, sched->pool)
        share(sched, &seat->annex->records, &seat->annex->record_count, 0);
}
