/* What the pool's own files share. Unless it says otherwise, each call needs pool->lock. */
#ifndef WEIR_POOL_CREW_H
#define WEIR_POOL_CREW_H

#include "pool/pool.h"

/* An outside thread that waits for room in the ring. */
struct producer {
    struct link link;
    pthread_cond_t wake; /* it is first in line and there is room, or the pool has closed */
};

/* A worker thread's own state. */
struct worker {
    struct seat *seat;
    struct pool *pool;
    unsigned turn;
    size_t streak; /* takes from the ring since it was last empty */
    size_t streak_head;
    weir_ns streak_time, last_look;
    bool pace;      /* the ring ran dry in the middle of a stream */
    bool spin_paid; /* the last idle spell was short enough to have spun through */
};

/* idle.c. Takes the lock and keeps it. True when there is work, false when it is to retire. */
bool idle_await_work(struct worker *w, bool flood);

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
