/* weir_for.
 *
 * The items are dealt into a lane for each member of the team. Each cuts ranges off its own lane,
 * so a loop that is repeated finds its data in the same cache, and then off the others' lanes.
 *
 * Each member invites up to two more through its own deque, and takes back the invitations that
 * nobody has accepted when it runs out of ranges. So a short loop waits for nobody, and a long one
 * reaches every worker in a logarithmic number of wake-ups. */
#include "pool/crew.h"

#include <errno.h>

enum { MAX_LANES = 32, INVITATIONS = 2, OWNER_SLEEPS = 1, HELPER = 2 };

struct lane {
    OWN_CACHE_LINE atomic_size_t next;
    size_t end;
};

struct loop {
    weir_range_fn *fn;
    void *arg;
    size_t team, lane_count;
    size_t fine, coarse; /* a range cannot be split once it runs, so these bound the imbalance */
    struct seat *owner;
    bool released; /* under pool->lock: the last helper has left a sleeping owner */
    atomic_size_t invited, arrived;
    atomic_size_t helpers; /* HELPER for each invitation that is out or accepted, + OWNER_SLEEPS */
    struct lane lanes[MAX_LANES];
};

struct pace {
    size_t size;
    weir_ns since; /* 0 until the loop is shared */
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Ranges start at one item, in case items are slow, and grow in case they are not. A loop that
 * ends before any helper arrives cannot afford to read the clock. */
static void adapt(const struct loop *loop, struct pace *pace)
{
    size_t size = pace->size;
    if (load_relaxed(loop->arrived) == 0) {
        pace->size = smaller(size * 8, loop->fine > 64 ? loop->fine : smaller(loop->coarse, 64));
        return;
    }
    const weir_ns now = clock_now(), took = now - pace->since;
    if (pace->since == 0)
        size = smaller(size, loop->fine);
    else if (took < MICROSECONDS(1))
        size = smaller(size * (took < 200 ? 8 : 2), loop->coarse);
    else if (took < MICROSECONDS(10) && size < loop->fine)
        size = smaller(size * 2, loop->fine);
    else if (took > MICROSECONDS(20))
        size = size / (size_t)(took / MICROSECONDS(10)) + 1;
    *pace = (struct pace){size, now};
}

static void run_lane(const struct loop *loop, struct lane *lane, struct pace *pace)
{
    for (size_t begin = load_relaxed(lane->next); begin < lane->end;) {
        const size_t end = begin + smaller(pace->size, lane->end - begin);
        if (atomic_compare_exchange_weak_explicit(&lane->next, &begin, end, memory_order_relaxed,
                                                  memory_order_relaxed)) {
            loop->fn(begin, end, loop->arg);
            adapt(loop, pace);
            begin = load_relaxed(lane->next);
        }
    }
}

static void run_ranges(struct loop *loop, size_t member)
{
    struct pace pace = {1, member > 0 ? clock_now() : 0};
    for (size_t i = 0; i < loop->lane_count; i++) {
        run_lane(loop, &loop->lanes[(member + i) % loop->lane_count], &pace);
        if (pace.since) /* the next lane may hold other work */
            pace.size = smaller(pace.size, loop->fine);
    }
}

static bool has_items(const struct loop *loop)
{
    for (size_t i = loop->lane_count; i-- > 0;)
        if (load_relaxed(loop->lanes[i].next) < loop->lanes[i].end)
            return true;
    return false;
}

static void help(void *arg);

static void take_part(struct loop *loop, struct seat *seat, size_t member)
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
    run_ranges(loop, member);
    while (out > 0)
        if (deque_retract(&seat->deque, positions[--out], invitation))
            atomic_fetch_sub(&loop->helpers, HELPER);
}

static void help(void *arg)
{
    struct loop *loop = arg;
    struct seat *owner = loop->owner;
    if (has_items(loop))
        take_part(loop, pool_current_seat, atomic_fetch_add(&loop->arrived, 1) + 1);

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
    struct loop loop; /* no initialiser, which would clear every lane */
    OS_ATOMIC(loop.invited);
    OS_ATOMIC(loop.arrived);
    OS_ATOMIC(loop.helpers);
    loop.fn = fn;
    loop.arg = arg;
    loop.team = smaller(load_relaxed(seat->pool->workers), n);
    loop.lane_count = smaller(loop.team, MAX_LANES);
    loop.coarse = n / (8 * loop.team) + 1;
    loop.fine = loop.coarse / 32 + 1;
    loop.owner = seat;
    loop.released = false;
    atomic_init(&loop.invited, 0);
    atomic_init(&loop.arrived, 0);
    atomic_init(&loop.helpers, 0);
    const size_t each = n / loop.lane_count;
    for (size_t i = 0; i < loop.lane_count; i++) {
        OS_ATOMIC(loop.lanes[i].next);
        atomic_init(&loop.lanes[i].next, i * each);
        loop.lanes[i].end = i + 1 < loop.lane_count ? (i + 1) * each : n;
    }
    take_part(&loop, seat, 0);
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
