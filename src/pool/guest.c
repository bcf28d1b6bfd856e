/* An outside thread that takes part in a loop or a fork-join. It borrows a worker's index, so that
 * its share of the work is inside like the rest. */
#include "pool/internal.h"

#include <errno.h>

static void call_as_guest(struct worker *guest, struct task task)
{
    struct pool *pool = guest->pool;
    guest->stack_start = (uintptr_t)__builtin_frame_address(0);
    guest->is_guest = true;
    guest->is_leaving = false;
    guest->outer = current_worker;
    current_worker = guest;
    task.fn(task.arg);
    current_worker = guest->outer;

    struct wakeups wakeups = {0};
    os_lock(&pool->lock);
    state_note_leftovers(guest);
    state_move(guest, WORKER_VACANT);
    if (guest->has_leftovers || ring_length(&pool->ring) > 0 || load_relaxed(pool->ready_count) > 0)
        rouse_if_none_searches(pool,
                               &wakeups); /* a stand-in may have been waiting for this index */
    pool->pending--;
    state_check_drained(pool, &wakeups);
    os_unlock(&pool->lock);
    pool_wake(wakeups);
}

/* A call that a worker makes for a thread outside. */
struct remote_call {
    struct task task;
    os_fpu_modes modes;
    struct os_parker caller;
};

static void serve(void *arg)
{
    struct remote_call *call = arg;
    const os_fpu_modes own = os_fpu_get();
    os_fpu_set(call->modes);
    call->task.fn(call->task.arg);
    os_fpu_set(own);
    os_unpark(&call->caller);
}

static int call_remotely(struct pool *pool, struct task task)
{
    struct remote_call call = {.task = task, .modes = os_fpu_get()};
    os_parker_init(&call.caller);
    const int rc = pool_submit(pool, (struct task){serve, &call}, WEIR_FOREVER);
    if (rc == 0)
        os_park(&call.caller, WEIR_FOREVER);
    os_parker_free(&call.caller);
    return rc;
}

/* A guest leaves the regulars' indexes alone: a stop hook may have freed what belongs to them. */
int pool_call(struct pool *pool, struct task task)
{
    if (worker_in(pool)) {
        task.fn(task.arg);
        return 0;
    }
    os_lock(&pool->lock);
    const bool is_closed = load_relaxed(pool->closed);
    struct worker *guest = is_closed ? NULL : state_vacancy(pool, load_relaxed(pool->workers));
    if (guest) {
        state_move(guest, WORKER_GUEST);
        pool->pending++;
    }
    os_unlock(&pool->lock);
    if (!guest)
        return is_closed ? -ESHUTDOWN : call_remotely(pool, task);
    call_as_guest(guest, task);
    return 0;
}
