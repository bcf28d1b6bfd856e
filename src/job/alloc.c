/* Memory for jobs, and the caches that spare the allocator.
 *
 * Freed jobs go onto one shared stack, a chain at a time, without a lock. A thread that needs
 * one takes the whole stack, so there is no pop that could race. */
#include "job/internal.h"

#include <stdlib.h>

enum { CHAIN = 128, SHARED_LIMIT = 4096, LOOKAHEAD = 6 };

_Static_assert(sizeof(weir_job) <= 312, "a parked job is promised to cost at most 320 bytes");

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
    pthread_cond_destroy(&sched->counts.room);
    os_lock_free(&sched->counts.lock);
    os_lock_free(&sched->lock);
    free(sched);
}

void job_retain(weir_job *job)
{
    atomic_fetch_add(&job->word, JOB_REF);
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
    weir_job *chain = atomic_exchange(&sched->shared_jobs, replacement);
    OS_OBSERVE(&sched->shared_jobs);
    store_relaxed(sched->shared_count, 0);
    return chain;
}

/* The count only has to be about right. It is written first, because `sched` may be freed as soon
 * as the jobs are no longer ours. */
static void share(struct sched *sched, weir_job *first, weir_job *last, size_t count)
{
    weir_job *top = load_relaxed(sched->shared_jobs);
    count += top ? load_relaxed(sched->shared_count) : 0;
    if (count <= SHARED_LIMIT)
        store_relaxed(sched->shared_count, count);
    while (count <= SHARED_LIMIT && top != &retired) {
        last->next_free = top;
        OS_PUBLISH(&sched->shared_jobs);
        if (atomic_compare_exchange_weak(&sched->shared_jobs, &top, first))
            return;
    }
    last->next_free = NULL;
    sched_unref(sched, free_chain(first));
}

/* These were last written by the workers that ran them. Worth 1.6x on tiny jobs, where CPUs share
 * no cache. */
static void look_further(struct job_cache *cache)
{
    if (cache->ahead)
        cache->ahead = cache->ahead->next_free;
    for (size_t offset = 0; cache->ahead && offset < offsetof(weir_job, plan) + 48; offset += 64)
        os_prefetch_to_write((const char *)cache->ahead + offset);
}

weir_job *alloc_job(struct sched *sched, struct job_cache *cache)
{
    if (!cache->recent && !cache->taken && load_relaxed(sched->shared_jobs)) {
        cache->ahead = cache->taken = take_shared(sched, NULL);
        for (int i = 0; i < LOOKAHEAD; i++)
            look_further(cache);
    }
    weir_job *job;
    if ((job = cache->recent)) {
        cache->recent = job->next_free;
        cache->recent_count--;
    } else if ((job = cache->taken)) {
        cache->taken = job->next_free;
        look_further(cache);
    } else if ((job = malloc(sizeof *job))) {
        OS_ATOMIC(job->word);
        sched_ref(sched);
    } else {
        return NULL;
    }
    return job;
}

void alloc_recycle(weir_job *job, struct worker *self)
{
    OS_OBSERVE(&job->word);
    if (!job->fn && job->body)
        job->body->kind->destroy(job->body);
    if (!self) {
        share(job->sched, job, job, 1);
        return;
    }
    struct job_cache *cache = &worker_data(self)->local->cache;
    if (unlikely(cache->recent_count == CHAIN)) {
        share(job->sched, cache->recent, cache->oldest, CHAIN);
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
void alloc_retire_caches(struct sched *sched)
{
    size_t freed = free_chain(take_shared(sched, &retired)) + free_chain(sched->counts.cache.taken);
    each_local (local, sched)
        freed += free_chain(local->cache.recent) + free_chain(local->cache.taken);
    atomic_fetch_sub(&sched->refs, freed);
}
