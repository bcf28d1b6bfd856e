/* weir_for.
 *
 * The items are dealt into a lane for each member of the team. Each cuts ranges off its own lane,
 * so a loop that is repeated finds its data in the same cache, and then off the others' lanes.
 *
 * The team is a tree of forks. So a short loop waits for nobody, and a long one reaches every
 * worker in a logarithmic number of steps. */
#include "pool/internal.h"

enum { MOST_LANES = 32, BALANCED_RANGES = 8 /* for each member */ };

/* Lanes and paces count units of `grain` items. */
struct lane {
    OWN_CACHE_LINE atomic_size_t next;
    size_t end;
};

struct loop {
    struct pool *pool;
    weir_range_fn *fn;
    void *arg;
    size_t n, grain, units;
    bool is_paced;
    size_t team, lane_count;
    struct worker *caller;
    struct pace first_pace;
    atomic_bool is_shared; /* a second thread has joined in */
    struct lane lanes[MOST_LANES];
};

/* Members `first` to `first + count - 1`. */
struct members {
    struct loop *loop;
    size_t first, count;
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The end of a lane goes in halves, so that those who share it finish together. */
static size_t next_length(const struct pace *pace, size_t left, bool is_own_lane)
{
    const bool halves = pace->is_costly ? !is_own_lane && left > pace->length / 8
                                        : !pace->is_too_fast && left > pace->length / 4;
    return smaller(pace->length, halves ? left - left / 2 : left);
}

static void run_lane(struct loop *loop, struct lane *lane, bool is_own, struct pace *pace)
{
    weir_ns since = 0;
    for (size_t begin = load_relaxed(lane->next); begin < lane->end;) {
        const size_t end = begin + next_length(pace, lane->end - begin, is_own);
        if (!atomic_compare_exchange_weak_explicit(&lane->next, &begin, end, memory_order_relaxed,
                                                   memory_order_relaxed))
            continue;
        const bool is_timed =
            loop->is_paced && (!pace->is_too_fast || load_relaxed(loop->is_shared));
        if (is_timed && !since)
            since = clock_now();
        loop->fn(begin * loop->grain, end == loop->units ? loop->n : end * loop->grain, loop->arg);
        const weir_ns now = is_timed ? clock_now() : 0;
        if (is_timed)
            pace_note(pace, end - begin, now - since);
        since = now;
        begin = load_relaxed(lane->next);
    }
}

static void run_member(struct loop *loop, struct worker *self, size_t member)
{
    struct pace pace = loop->first_pace;
    if (self != loop->caller)
        store_relaxed(loop->is_shared, true);
    for (size_t i = 0; i < loop->lane_count; i++)
        run_lane(loop, &loop->lanes[(member + i) % loop->lane_count], i == 0, &pace);
    if (member == 0 && loop->is_paced)
        pace_end(&pace, &self->paces, loop->fn);
}

static bool has_items(const struct loop *loop)
{
    for (size_t i = loop->lane_count; i-- > 0;)
        if (load_relaxed(loop->lanes[i].next) < loop->lanes[i].end)
            return true;
    return false;
}

static void run_members(void *arg)
{
    const struct members *members = arg;
    struct loop *loop = members->loop;
    struct worker *self = worker_in(loop->pool);
    const size_t half = members->count / 2;
    if (members->first > 0 && !has_items(loop))
        return;
    if (half == 0) {
        run_member(loop, self, members->first);
        return;
    }
    struct members low = {loop, members->first, half};
    struct members high = {loop, members->first + half, members->count - half};
    fork_join_fenced(self, (struct task){run_members, &low}, (struct task){run_members, &high});
}

static void run_loop(void *arg)
{
    struct loop *loop = arg;
    loop->team = smaller(load_relaxed(loop->pool->workers), loop->units);
    if (loop->team <= 1) {
        if (loop->n > 0)
            loop->fn(0, loop->n, loop->arg);
        return;
    }
    loop->lane_count = smaller(loop->team, MOST_LANES);
    loop->caller = worker_in(loop->pool);
    loop->first_pace = !loop->is_paced
                           ? (struct pace){.length = 1}
                           : pace_begin(&loop->caller->paces, loop->fn,
                                        loop->units / (BALANCED_RANGES * loop->team) + 1);
    OS_ATOMIC(loop->is_shared);
    atomic_init(&loop->is_shared, false);
    const size_t each = loop->units / loop->lane_count, rest = loop->units % loop->lane_count;
    for (size_t i = 0, begin = 0; i < loop->lane_count; i++) {
        OS_ATOMIC(loop->lanes[i].next);
        atomic_init(&loop->lanes[i].next, begin);
        loop->lanes[i].end = begin += each + (i < rest);
    }
    run_members(&(struct members){loop, 0, loop->team});
}

/* With no initialiser, which would clear every lane. */
static void loop_init(struct loop *loop, struct pool *pool, size_t n, size_t grain,
                      weir_range_fn *fn, void *arg)
{
    loop->pool = pool;
    loop->fn = fn;
    loop->arg = arg;
    loop->n = n;
    loop->grain = grain;
    loop->units = n / grain + (n % grain > 0);
    loop->is_paced = true;
}

int pool_for(struct pool *pool, size_t n, size_t grain, weir_range_fn *fn, void *arg)
{
    struct loop loop;
    loop_init(&loop, pool, n, grain, fn, arg);
    return pool_call(pool, (struct task){run_loop, &loop});
}

void loop_one_by_one(struct pool *pool, size_t n, weir_range_fn *fn, void *arg)
{
    struct loop loop;
    loop_init(&loop, pool, n, 1, fn, arg);
    loop.is_paced = false;
    run_loop(&loop);
}
