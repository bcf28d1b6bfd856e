/* weir_for. */
#include "support.h"

#include <fenv.h>

static weir_pool *pool;
static struct barrier barrier;

static void visit(size_t begin, size_t end, void *marks)
{
    expect(begin < end);
    for (size_t i = begin; i < end; i++)
        ((unsigned char *)marks)[i]++;
}

static void check_loop(size_t n)
{
    unsigned char *marks = calloc(n + 1, 1);
    expect_ok(weir_for(pool, n, visit, marks));
    for (size_t i = 0; i <= n; i++)
        expect_eq(marks[i], i < n);
    free(marks);
}

START_TEST(each_item_is_visited_once)
{
    static const size_t workers[] = {1, 2, 5, 40};
    pool = pool_with(.workers = workers[_i]);
    for (size_t n = 0; n < scaled(5000000); n += n / 4 + 1)
        check_loop(n);
    expect_ok(weir_pool_close(pool));
    expect_eq(weir_for(pool, 1, visit, NULL), -ESHUTDOWN);
    expect_ok(weir_pool_destroy(pool));
}

static void add_length(size_t begin, size_t end, void *total)
{
    atomic_fetch_add((atomic_size_t *)total, end - begin);
}

START_TEST(the_largest_count_does_not_wrap)
{
    atomic_size_t total = 0;
    pool = pool_with(.workers = 3);
    expect_ok(weir_for(pool, SIZE_MAX, add_length, &total));
    expect(total == SIZE_MAX);
    expect_ok(weir_pool_destroy(pool));
}

static void nest(size_t begin, size_t end, void *unused)
{
    (void)unused;
    expect_eq(weir_pool_drain(pool, 0), -EDEADLK);
    for (size_t i = begin; i < end; i++)
        check_loop(scaled(20000) + i);
}

static void nest_task(void *unused)
{
    expect_ok(weir_for(pool, 40, nest, unused));
}

static void *nest_thread(void *unused)
{
    nest_task(unused);
    return NULL;
}

START_TEST(loops_nest_from_every_side)
{
    pool = pool_with(.workers = (size_t)_i, .capacity = 1);
    const pthread_t other = thread_of(nest_thread, NULL);
    expect_ok(weir_submit(pool, nest_task, NULL));
    nest_task(NULL);
    join(other);
    expect_ok(weir_pool_destroy(pool));
}

static pthread_barrier_t meeting;
static atomic_int indexes[16];

static void meet(size_t begin, size_t end, void *unused)
{
    (void)unused;
    expect_eq(end - begin, 1);
    const int index = weir_worker_index(pool);
    expect(index >= 0 && index <= 7 && indexes[index]++ == 0);
    pthread_barrier_wait(&meeting);
}

START_TEST(slow_items_reach_every_worker)
{
    pthread_barrier_init(&meeting, NULL, 7);
    pool = pool_with(.workers = 7);
    expect_ok(weir_for(pool, 7, meet, NULL));
    expect_ok(weir_pool_destroy(pool));
}

static atomic_size_t finished;

/* The first item only ends once nearly all the others have. */
static void lopsided(size_t begin, size_t end, void *unused)
{
    (void)unused;
    if (begin == 0)
        eventually(finished == 1000 - end);
    finished += end - begin;
}

START_TEST(others_take_over_from_a_slow_item)
{
    pool = pool_with(.workers = 2);
    expect_ok(weir_for(pool, 1000, lopsided, NULL));
    expect_ok(weir_pool_destroy(pool));
}

START_TEST(a_loop_needs_no_free_worker)
{
    pool = pool_with(.workers = 2, .capacity = 1);
    occupy(pool, &barrier, 2);
    check_loop(1000);
    expect_eq(stats_of(pool).queued, 0);
    barrier_open(&barrier, 2);
    expect_ok(weir_pool_destroy(pool));
}

static void note_index(size_t begin, size_t end, void *index)
{
    (void)begin, (void)end;
    *(int *)index = weir_worker_index(pool);
}

START_TEST(the_caller_never_takes_the_index_of_a_retired_worker)
{
    pool = pool_with(.workers = 3, .idle_ns = WEIR_MS(1));
    eventually(stats_of(pool).workers == 1);
    eventually(instrumented || status_field("Threads") == 2);
    int index;
    expect_ok(weir_for(pool, 1, note_index, &index));
    expect_eq(index, 3);
    expect_ok(weir_pool_destroy(pool));
}

static void check_grain(size_t begin, size_t end, void *marks)
{
    expect(begin % 48 == 0 && (end % 48 == 0 || end == 100001));
    visit(begin, end, marks);
}

START_TEST(ranges_are_multiples_of_the_grain)
{
    static unsigned char marks[100001];
    pool = pool_with(.workers = 3);
    expect_ok(weir_for_with(pool, sizeof marks, check_grain, marks, WEIR_LOOP_OPTS(.grain = 48)));
    expect_ok(weir_for_with(pool, sizeof marks, visit, marks, WEIR_LOOP_OPTS(.grain = SIZE_MAX)));
    expect_eq(weir_for_with(pool, 1, visit, marks, &(weir_loop_opts){0}), -EINVAL);
    for (size_t i = 0; i < sizeof marks; i++)
        expect_eq(marks[i], 2);
    expect_ok(weir_pool_destroy(pool));
}

static void set_up_slowly(size_t begin, size_t end, void *ranges)
{
    (void)begin, (void)end;
    ++*(atomic_size_t *)ranges;
    usleep(200);
}

START_TEST(ranges_that_are_costly_to_set_up_are_few)
{
    atomic_size_t ranges = 0;
    pool = pool_with(.workers = 2);
    expect_ok(weir_for(pool, 100000, set_up_slowly, &ranges));
    expect(ranges < 1000);
    expect_ok(weir_pool_destroy(pool));
}

static void expect_rounding(size_t begin, size_t end, void *mode)
{
    (void)begin, (void)end;
    volatile double one = 1, three = 3;
    expect_eq(fegetround(), *(int *)mode);
    expect(under_valgrind || one / three > 0.33333333333333331);
    pthread_barrier_wait(&meeting);
}

static void expect_default_rounding(void *unused)
{
    (void)unused;
    expect_eq(fegetround(), FE_TONEAREST);
    pthread_barrier_wait(&meeting);
}

/* With and without an index for the caller. */
START_TEST(ranges_have_the_callers_floating_point_modes)
{
    int mode = FE_UPWARD;
    pthread_barrier_init(&meeting, NULL, 3);
    pool = pool_with(.workers = 3, .max_threads = 3 + (size_t)_i);
    expect_ok(fesetround(mode));
    expect_ok(weir_for(pool, 3, expect_rounding, &mode));
    expect_ok(fesetround(FE_TONEAREST));
    for (int i = 0; i < 3; i++)
        expect_ok(weir_submit(pool, expect_default_rounding, NULL));
    expect_ok(weir_pool_destroy(pool));
}

void add_tests(Suite *suite)
{
    TCase *tests = add_case(suite, "for");
    tcase_add_loop_test(tests, each_item_is_visited_once, 0, 4);
    tcase_add_test(tests, the_largest_count_does_not_wrap);
    tcase_add_loop_test(tests, loops_nest_from_every_side, 1, 4);
    tcase_add_test(tests, slow_items_reach_every_worker);
    tcase_add_test(tests, others_take_over_from_a_slow_item);
    tcase_add_test(tests, ranges_are_multiples_of_the_grain);
    tcase_add_test(tests, ranges_that_are_costly_to_set_up_are_few);
    tcase_add_loop_test(tests, ranges_have_the_callers_floating_point_modes, 0, 2);
    tcase_add_test(tests, a_loop_needs_no_free_worker);
    tcase_add_test(tests, the_caller_never_takes_the_index_of_a_retired_worker);
}
