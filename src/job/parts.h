/* What the scheduler's own files share. */
#ifndef WEIR_JOB_PARTS_H
#define WEIR_JOB_PARTS_H

#include "job/job.h"

#include <limits.h>

static inline int count_to_int(uint64_t count)
{
    return count < INT_MAX ? (int)count : INT_MAX;
}

/* ---- These need no lock. `seat` is the calling thread's, or NULL. ---- */

/* record.c */
weir_job *record_new(struct sched *sched, struct record_cache *cache);
void record_recycle(weir_job *job, struct seat *seat);
void record_retire_caches(struct sched *sched);
void sched_ref(struct sched *sched);
void sched_unref(struct sched *sched, size_t count);

static inline void job_unref(weir_job *job, struct seat *seat)
{
    OS_PUBLISH(&job->word);
    if (load_acquire(job->word) < 2 * JOB_REF ||
        atomic_fetch_sub(&job->word, JOB_REF) < 2 * JOB_REF)
        record_recycle(job, seat);
}

/* census.c */
void census_count_inside(struct sched *sched, struct seat *seat, long change);
void census_end_inside(struct sched *sched, struct seat *seat, weir_state state);

/* run.c */
void job_run(weir_job *job, struct seat *seat);
void job_resume(weir_job *job, struct seat *seat); /* one that was posted */
void job_run_ticket(void *arg);

/* settle.c */
void job_deliver(weir_job *job, struct seat *seat);

/* timer.c */
void timer_stop(struct sched *sched);

/* ---- These need sched->lock. ---- */

/* census.c */
bool census_has_room(struct sched *sched);
void census_end(struct sched *sched, weir_state state);

/* run.c */
void job_post(weir_job *job);

/* park.c */
void sched_unlock(struct sched *sched);
void job_park(weir_job *job, enum job_place place);
void job_unpark(weir_job *job);
void job_schedule(weir_job *job, weir_ns delay);
void job_cancel_locked(weir_job *job);
void job_on_timer(weir_job *job);
weir_ns job_time_left(const weir_job *job);
weir_ns job_clock(const weir_job *job);

/* gate.c */
struct gate *job_gate(weir_job *job, enum job_place place);
bool gates_are_open(weir_job *job);
bool gates_pass(weir_job *job); /* false: it is parked at one */
void gates_leave(weir_job *job);
void gate_admit(struct gate *gate);
void gate_note_start(weir_job *job);
void gate_requeue(weir_job *job);

/* timer.c */
int timer_start(struct sched *sched);
int timer_reserve(weir_job *job); /* after this, timer_set cannot fail */
void timer_unreserve(weir_job *job);
void timer_set(weir_job *job, weir_ns due); /* WEIR_FOREVER takes it out of the heap */

/* group.c */
void group_note_final(weir_job *job);
void group_remove(weir_job *job);
void group_cancel(weir_group *group, bool spare_running);
bool group_unuse(weir_group *group); /* true: call group_free after unlocking */
void group_free(weir_group *group);

/* wait.c */
struct wait {
    struct sched *sched;
    struct seat *seat;
    weir_ns deadline;
    bool blocked;
};
void waiters_wake(const struct list *waiters, const weir_job *job);
void waiter_sleep(struct sched *sched, struct list *waiters, struct waiter *self, weir_ns deadline);
bool waiters_take(weir_job *job); /* true if a waiter will run it */
bool wait_may_run_jobs(const struct wait *wait);
bool job_hasten(weir_job *job); /* true if it took a job out of the ring or a deque */
void wait_run_job(struct wait *wait, weir_job *job); /* that it has claimed; unlocks meanwhile */
int wait_sleep(struct wait *wait, struct list *waiters, const weir_job *job);
void wait_finish(struct wait *wait);

#endif
