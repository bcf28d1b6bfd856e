/* What the pool's own files share. Unless it says otherwise, each call needs pool->lock. */
#ifndef WEIR_POOL_CREW_H
#define WEIR_POOL_CREW_H

#include "pool/pool.h"

/* An outside thread that waits for room in the ring. */
struct producer {
    struct link link;
    pthread_cond_t wake; /* it is first in line and there is room, or the pool has closed */
};

/* worker.c. Needs no lock. */
void *worker_main(void *arg);

/* crew.c */
int crew_find_seat(struct pool *pool, bool for_worker, struct seat **seat);
int crew_start(struct pool *pool);
void crew_assign_duty(struct pool *pool);
void crew_free(struct pool *pool); /* needs no lock */

/* wake.c */
bool wake_has_work(struct pool *pool);
void wake_update(struct pool *pool); /* after changing anything that wake_wanted depends on */
void wake_seat(struct seat *seat);
void wake_one_and_unlock(struct pool *pool);
void wake_producer(struct pool *pool);
void wake_to_stop(struct pool *pool);
void wake_drainers(struct pool *pool); /* if the pool is drained */

/* Unlocks after adding work. */
static inline void wake_unlock(struct pool *pool)
{
    if (unlikely(load_relaxed(pool->wake_wanted)))
        wake_one_and_unlock(pool);
    else
        os_unlock(&pool->lock);
}

#endif
