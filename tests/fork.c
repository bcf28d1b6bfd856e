/* weir_fork_join and weir_reduce. */
#include "support.h"

#include <fenv.h>

static weir_pool *pool;
static struct barrier barrier;
static atomic_size_t counter;

struct span {
    size_t begin, end;
    unsigned char *marks;
};

/* Splits unevenly, so that thieves come often and at every depth. */
static void mark_span(void *arg)
{
    const struct span *span = arg;
    const size_t length = span->end - span->begin;
    if (length == 1) {
        span->marks[span->begin]++;
        return;
    }
    const size_t middle = span->begin + 1 + (span->begin * 2654435761U + length) % (length - 1);
    struct span low = {span->begin, middle, span->marks}, high = {middle, span->end, span->marks};
    expect_ok(weir_fork_join(pool, mark_span, &low, mark_span, &high));
}

static void check_span(void *length)
{
    struct span all = {0, (size_t)length, calloc((size_t)length, 1)};
    mark_span(&all);
    for (size_t i = 0; i < all.end; i++)
        expect_eq(all.marks[i], 1);
    free(all.marks);
}

START_TEST(each_call_is_made_once)
{
    static const size_t shapes[][2] = {{1, 0}, {2, 0}, {2, 2}, {7, 0}};
    pool = pool_with(.workers = shapes[_i][0], .max_threads = shapes[_i][1]);
    for (size_t length = 2; length < scaled(1000000); length += length / 8 + 1) {
        expect_ok(weir_submit(pool, check_span, (void *)length));
        check_span((void *)length);
    }
    expect_eq(weir_fork_join(pool, count_task, NULL, NULL, NULL), -EINVAL);
    expect_ok(weir_pool_close(pool));
    expect_eq(weir_fork_join(pool, count_task, NULL, count_task, NULL), -ESHUTDOWN);
    expect_ok(weir_pool_destroy(pool));
}

static void wait_for_sibling(void *unused)
{
    (void)unused;
    barrier_open(&barrier, 1); /* only now does the other worker come free */
    eventually(counter > 0);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void descend(void *depth)
{
    if (depth)
        expect_ok(weir_fork_join(pool, descend, (void *)((size_t)depth - 1), do_nothing, NULL));
    else
        expect_ok(weir_fork_join(pool, wait_for_sibling, NULL, count_task, &counter));
}

/* Deep down, a fork has no fence of its own, and its owner makes no further call that could help.
 */
START_TEST(two_long_leaves_overlap_though_a_worker_comes_late)
{
    pool = pool_with(.workers = 2);
    occupy(pool, &barrier, 1);
    expect_ok(weir_submit(pool, descend, (void *)((size_t)_i * 100)));
    expect_ok(weir_pool_destroy(pool));
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void want_mutex(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

static void submit_and_dawdle(void *unused)
{
    counter++;
    expect_ok(weir_submit(pool, want_mutex, unused));
    usleep(1000);
}

static void wait_until_stolen(void *round)
{
    eventually(counter > (size_t)round);
}

START_TEST(a_join_runs_nothing_unrelated)
{
    pool = pool_with(.workers = 2);
    for (size_t round = 0; round < 10; round++) {
        pthread_mutex_lock(&mutex);
        expect_ok(weir_fork_join(pool, wait_until_stolen, (void *)round, submit_and_dawdle, NULL));
        pthread_mutex_unlock(&mutex);
        expect_ok(weir_pool_drain(pool, WEIR_FOREVER));
    }
    expect_ok(weir_pool_destroy(pool));
}

static void count_if_rounding_down(void *unused)
{
    (void)unused;
    expect_eq(fegetround(), FE_DOWNWARD);
    counter++;
}

START_TEST(a_stolen_call_has_the_callers_floating_point_modes)
{
    pool = pool_with(.workers = 1);
    expect_ok(fesetround(FE_DOWNWARD));
    expect_ok(weir_fork_join(pool, wait_until_stolen, NULL, count_if_rounding_down, NULL));
    expect_ok(weir_pool_destroy(pool));
}

/* ---- Reductions ---- */

struct partial {
    size_t begin, end; /* both 0 in the identity */
    double sum;
    char ballast[3000];
};

static void fold(size_t begin, size_t end, void *arg, void *grain)
{
    struct partial *partial = arg;
    expect(partial->end == 0 && begin < end && begin % (size_t)grain == 0);
    partial->begin = begin;
    partial->end = end;
    for (size_t i = begin; i < end; i++)
        partial->sum += (i % 2 ? 1e9 : -1e-3) / (double)(i + 1);
}

static void merge(void *left, const void *right, void *unused)
{
    (void)unused;
    struct partial *a = left;
    const struct partial *b = right;
    expect_eq(a->end, b->begin);
    a->end = b->end;
    a->sum += b->sum;
}

static uint64_t bits_of_sum(size_t n, size_t grain, size_t size)
{
    struct partial total = {0};
    uint64_t bits;
    expect_ok(weir_reduce(pool, n, &total, size, fold, merge, (void *)(grain ? grain : 1),
                          WEIR_LOOP_OPTS(.grain = grain)));
    expect(total.begin == 0 && total.end == n);
    memcpy(&bits, &total.sum, sizeof bits);
    return bits;
}

START_TEST(a_reduction_has_the_same_bits_for_any_number_of_workers)
{
    static const size_t grains[] = {0, 1, 1000, SIZE_MAX};
    const size_t size = _i % 2 ? sizeof(struct partial) : offsetof(struct partial, ballast);
    pool = pool_with(.workers = 1);
    for (size_t n = 0; n < scaled(2000000); n = n * 5 + 1) {
        expect_ok(weir_pool_resize(pool, 1));
        const uint64_t alone = bits_of_sum(n, grains[_i / 2], size);
        for (size_t workers = 2; workers < 6; workers += 3) {
            expect_ok(weir_pool_resize(pool, workers));
            expect(bits_of_sum(n, grains[_i / 2], size) == alone);
        }
    }
    expect_ok(weir_pool_destroy(pool));
}

START_TEST(a_reduction_that_is_refused_leaves_the_result_alone)
{
    struct partial total = {.sum = 7};
    pool = make_pool(NULL);
    expect_eq(weir_reduce(pool, 9, NULL, 8, fold, merge, NULL, NULL), -EINVAL);
    expect_eq(weir_reduce(pool, 9, &total, 0, fold, merge, NULL, NULL), -EINVAL);
    expect_eq(weir_reduce(pool, 9, &total, 8, fold, NULL, NULL, NULL), -EINVAL);
    expect_eq(weir_reduce(pool, 9, &total, PTRDIFF_MAX, fold, merge, NULL, NULL), -ENOMEM);
    expect_ok(weir_pool_close(pool));
    expect_eq(weir_reduce(pool, 9, &total, 24, fold, merge, NULL, NULL), -ESHUTDOWN);
    expect(total.sum == 7);
    expect_ok(weir_pool_destroy(pool));
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "fork");
    tcase_add_loop_test(tests, each_call_is_made_once, 0, 4);
    tcase_add_loop_test(tests, two_long_leaves_overlap_though_a_worker_comes_late, 0, 2);
    tcase_add_test(tests, a_join_runs_nothing_unrelated);
    tcase_add_test(tests, a_stolen_call_has_the_callers_floating_point_modes);
    tcase_add_loop_test(tests, a_reduction_has_the_same_bits_for_any_number_of_workers, 0, 8);
    tcase_add_test(tests, a_reduction_that_is_refused_leaves_the_result_alone);
}
