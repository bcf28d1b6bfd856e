/* weir_for. Everyone who takes part cuts ranges off one shared counter.
 *
 * Each of them invites up to two more through its own deque, and takes back the invitations that
 * nobody has accepted when it runs out of ranges. So a short loop waits for nobody, and a long one
 * reaches every worker in a logarithmic number of wake-ups. */
#include "pool/crew.h"

#include <errno.h>

enum { INVITATIONS = 2, OWNER_SLEEPS = 1, HELPER = 2 };

struct loop {
    weir_range_fn *fn;
    void *arg;
    size_t n, team, largest;
    struct seat *owner;
    bool released; /* under pool->lock: the last helper has left a sleeping owner */
    atomic_size_t next;
    atomic_size_t invited;
    atomic_size_t helpers; /* HELPER for each invitation that is out or accepted, + OWNER_SLEEPS */
    atomic_bool shared;    /* a helper has arrived */
};

/* Ranges start at one item, in case items are slow, and grow in case they are not. Once the loop
 * is shared they also shrink towards its end, so that everyone finishes together. */
static void run_ranges(struct loop *loop)
{
    size_t size = 1;
    size_t begin = load_relaxed(loop->next);
    while (begin < loop->n) {
        const bool shared = load_relaxed(loop->shared);
        const size_t left = loop->n - begin, share = shared ? left / (2 * loop->team) + 1 : left;
        const size_t end = begin + (size < share ? size : share);
        if (!atomic_compare_exchange_weak_explicit(&loop->next, &begin, end, memory_order_relaxed,
                                                   memory_order_relaxed))
            continue;
        loop->fn(begin, end, loop->arg);
        size *= shared ? 2 : 8;
        if (size > loop->largest)
            size = loop->largest;
        begin = load_relaxed(loop->next);
    }
}

static void help(void *arg);

static void take_part(struct loop *loop, struct seat *seat)
{
    const struct task invitation = {help, loop};
    size_t positions[INVITATIONS], out = 0;
    while (out < INVITATIONS && load_relaxed(loop->invited) + 1 < loop->team &&
           atomic_fetch_add(&loop->invited, 1) + 1 < loop->team) {
        atomic_fetch_add(&loop->helpers, HELPER);
        if (pool_push(seat, invitation, &positions[out]) < 0) {
            atomic_fetch_sub(&loop->helpers, HELPER); /* the loop only runs with fewer hands */
            break;
        }
        out++;
    }
    run_ranges(loop);
    while (out > 0)
        if (deque_retract(&seat->deque, positions[--out], invitation))
            atomic_fetch_sub(&loop->helpers, HELPER);
}

static void help(void *arg)
{
    struct loop *loop = arg;
    struct seat *owner = loop->owner;
    store_relaxed(loop->shared, true);
    if (load_relaxed(loop->next) < loop->n)
        take_part(loop, pool_current_seat);

    /* The loop is on the owner's stack, and is gone after this unless the owner sleeps. */
    OS_PUBLISH(loop);
    if (atomic_fetch_sub(&loop->helpers, HELPER) == HELPER + OWNER_SLEEPS) {
        os_lock(&owner->pool->lock);
        loop->released = true;
        pthread_cond_signal(&owner->wake);
        os_unlock(&owner->pool->lock);
    }
}

static void await_helpers(struct loop *loop)
{
    struct seat *seat = loop->owner;
    struct pool *pool = seat->pool;
    if (pool->may_spin && load_acquire(loop->helpers) > 0)
        for (const weir_ns end = clock_now() + POOL_SPIN;
             load_acquire(loop->helpers) > 0 && clock_now() < end;)
            os_relax();
    if (load_acquire(loop->helpers) > 0 && atomic_fetch_add(&loop->helpers, OWNER_SLEEPS) > 0) {
        const bool blocked = pool_block(seat) == 0; /* the helpers finish without a stand-in too */
        os_lock(&pool->lock);
        while (!loop->released)
            os_cond_wait(&seat->wake, &pool->lock, WEIR_FOREVER);
        os_unlock(&pool->lock);
        if (blocked)
            pool_unblock(seat);
    }
    OS_OBSERVE(loop);
}

static void run_loop(struct seat *seat, size_t n, weir_range_fn *fn, void *arg)
{
    const size_t workers = load_relaxed(seat->pool->workers), team = workers < n ? workers : n;
    /* A range cannot be split once it runs, so its size bounds the imbalance. Small loops get
     * coarser ranges, because there the cost of each range matters more. */
    const size_t fine = n / (128 * team), coarse = n / (8 * team) < 64 ? n / (8 * team) : 64;
    struct loop loop = {.fn = fn, .arg = arg, .n = n, .team = team, .owner = seat};
    OS_ATOMIC(loop.next);
    OS_ATOMIC(loop.invited);
    OS_ATOMIC(loop.helpers);
    OS_ATOMIC(loop.shared);
    loop.largest = (fine > coarse ? fine : coarse) + 1;
    take_part(&loop, seat);
    await_helpers(&loop);
}

/* An outside caller takes a seat, so that its ranges are inside like any others. */
static int guest_enter(struct pool *pool, struct seat **seat)
{
    os_lock(&pool->lock);
    const int rc = load_relaxed(pool->closed) ? -ESHUTDOWN : crew_find_seat(pool, false, seat);
    if (rc == 0) {
        struct seat *guest = *seat;
        guest->state = SEAT_GUEST;
        guest->guest = true;
        guest->leaving = false;
        guest->stack_floor = UINTPTR_MAX;
        guest->outer = pool_current_seat;
        pool_current_seat = guest;
        pool->holds++;
    }
    os_unlock(&pool->lock);
    return rc;
}

static void guest_leave(struct seat *seat)
{
    struct pool *pool = seat->pool;
    pool_current_seat = seat->outer;
    os_lock(&pool->lock);
    seat->state = SEAT_VACANT;
    pool->holds--;
    wake_drainers(pool);
    os_unlock(&pool->lock);
}

int pool_for(struct pool *pool, size_t n, weir_range_fn *fn, void *arg)
{
    struct seat *seat = pool_seat(pool);
    const bool outside = !seat;
    const int rc = outside ? guest_enter(pool, &seat) : 0;
    if (rc < 0)
        return rc;
    if (n > 0)
        run_loop(seat, n, fn, arg);
    if (outside)
        guest_leave(seat);
    return 0;
}
