/* Counts that say how the pool would do on many cores, and that do not depend on having them: the
 * locks taken for each piece of work, and the length of a chain of wake-ups. The log has them. */
#define WEIR_DEBUG
#include "os/parker.h"
#include "support.h"

enum { COUNT = 50000, SLEEPERS = 64 };

static weir_pool *pool;
static struct barrier barrier;
static atomic_size_t counter, locks[RANK_COUNT];

static void hand_in_counts(int index, void *ctx)
{
    (void)index, (void)ctx;
    for (enum lock_rank rank = 0; rank < RANK_COUNT; rank++)
        locks[rank] += os_times_locked(rank);
}

static void submit_all(void *unused)
{
    (void)unused;
    for (int i = 0; i < COUNT; i++)
        expect_ok(weir_submit(pool, count_task, &counter));
}

static void start_all(void *unused)
{
    (void)unused;
    weir_group *group = make_group(pool, NULL);
    for (int i = 0; i < COUNT; i++)
        expect_ok(weir_start(pool, count_job, &counter, WEIR_JOB_OPTS(.group = group), NULL));
    expect_ok(weir_pool_resume(pool));
    expect_ok(weir_group_destroy(group));
}

static void fork_all(void *count)
{
    const size_t half = (size_t)count / 2;
    if (half == 0)
        counter++;
    else
        expect_ok(
            weir_fork_join(pool, fork_all, (void *)half, fork_all, (void *)((size_t)count - half)));
}

static const struct {
    const char *name;
    weir_task_fn *fn;
    bool is_inside;
    size_t shared; /* how many of the locks that all threads share each may take */
} kinds[] = {{"task from outside", submit_all, false, 1},
             {"task from inside", submit_all, true, 0},
             {"job in a group, from outside", start_all, false, 2},
             {"job in a group, from inside", start_all, true, 0},
             {"fork", fork_all, true, 0}};

/* From outside the ring is filled first, so that the figures are those of a pool with enough to do.
 */
START_TEST(work_takes_few_shared_locks)
{
    pool = pool_with(.workers = 2, .capacity = 1 << 16, .worker_stop = hand_in_counts);
    if (kinds[_i].is_inside) {
        expect_ok(weir_submit(pool, kinds[_i].fn, (void *)COUNT));
    } else {
        expect_ok(weir_pool_pause(pool));
        kinds[_i].fn(NULL);
    }
    expect_ok(weir_pool_destroy(pool));
    hand_in_counts(0, NULL);
    expect_eq(counter, COUNT);
    fprintf(stderr,
            "locks for each %s: scheduler %.3f, counts %.3f, pool %.3f, group %.3f, queues %.3f\n",
            kinds[_i].name, (double)locks[RANK_SCHED] / COUNT, (double)locks[RANK_COUNTS] / COUNT,
            (double)locks[RANK_POOL] / COUNT, (double)locks[RANK_GROUP] / COUNT,
            (double)locks[RANK_QUEUE] / COUNT);
    expect(locks[RANK_SCHED] < COUNT / 100);
    /* From inside, a worker that keeps catching up takes the pool's lock each time. */
    expect(kinds[_i].is_inside ||
           locks[RANK_POOL] + locks[RANK_COUNTS] < kinds[_i].shared * COUNT + COUNT / 10);
    expect(!kinds[_i].is_inside || locks[RANK_COUNTS] < COUNT / 10);
}

/* ---- Wake-ups. The linker sends the pool's calls through here. ---- */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct sleeper {
    const struct os_parker *parker;
    int depth;
} sleepers[2 * SLEEPERS];
static int asleep, deepest;
static _Thread_local int own_depth;

static struct sleeper *sleeper_at(const struct os_parker *parker)
{
    struct sleeper *sleeper = sleepers;
    while (sleeper->parker && sleeper->parker != parker && sleeper < sleepers + 2 * SLEEPERS - 1)
        sleeper++;
    sleeper->parker = parker;
    return sleeper;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
bool __real_os_park(struct os_parker *parker, weir_ns deadline);
bool __wrap_os_park(struct os_parker *parker, weir_ns deadline);
bool __wrap_os_park(struct os_parker *parker, weir_ns deadline)
{
    pthread_mutex_lock(&mutex);
    asleep++;
    pthread_mutex_unlock(&mutex);
    const bool is_woken = __real_os_park(parker, deadline);
    pthread_mutex_lock(&mutex);
    asleep--;
    own_depth = sleeper_at(parker)->depth;
    deepest = own_depth > deepest ? own_depth : deepest;
    pthread_mutex_unlock(&mutex);
    return is_woken;
}

void __real_os_unpark(struct os_parker *parker);
void __wrap_os_unpark(struct os_parker *parker);
void __wrap_os_unpark(struct os_parker *parker)
{
    pthread_mutex_lock(&mutex);
    sleeper_at(parker)->depth = own_depth + 1;
    pthread_mutex_unlock(&mutex);
    __real_os_unpark(parker);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static int read_locked(const int *number)
{
    pthread_mutex_lock(&mutex);
    const int value = *number;
    pthread_mutex_unlock(&mutex);
    return value;
}

/* Twice as many tasks, so that each worker finds more waiting than there are searchers. */
START_TEST(wake_ups_fan_out)
{
    void *args[2 * SLEEPERS];
    for (int i = 0; i < 2 * SLEEPERS; i++)
        args[i] = &barrier;
    barrier_init(&barrier);
    pool = pool_with(.workers = SLEEPERS, .stack_size = 1);
    eventually(read_locked(&asleep) == SLEEPERS);
    expect_eq(weir_submit_batch(pool, barrier_task, args, 2 * SLEEPERS), 2 * SLEEPERS);
    barrier_await(&barrier, SLEEPERS);
    const int depth = read_locked(&deepest);
    fprintf(stderr, "the longest chain that woke %d workers: %d\n", SLEEPERS, depth);
    expect(depth <= SLEEPERS / 2 + 1); /* however they are scheduled, if each wakes two */
    barrier_open(&barrier, 2 * SLEEPERS);
    expect_ok(weir_pool_destroy(pool));
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "scale");
    tcase_add_loop_test(tests, work_takes_few_shared_locks, 0, sizeof kinds / sizeof *kinds);
    tcase_add_test(tests, wake_ups_fan_out);
}
