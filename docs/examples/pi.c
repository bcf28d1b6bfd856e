/* Fills a table with a parallel loop, and sums it. The digits are the same on any machine. */
#include <stdio.h>
#include <weir.h>

enum { STEPS = 100000 };

static double heights[STEPS];

static void measure(size_t begin, size_t end, void *unused)
{
    (void)unused;
    for (size_t i = begin; i < end; i++) {
        const double x = ((double)i + 0.5) / STEPS;
        heights[i] = 4 / (1 + x * x);
    }
}

static void add_up(size_t begin, size_t end, void *sum, void *unused)
{
    (void)unused;
    for (size_t i = begin; i < end; i++)
        *(double *)sum += heights[i] / STEPS;
}

static void combine(void *sum, const void *other, void *unused)
{
    (void)unused;
    *(double *)sum += *(const double *)other;
}

int main(void)
{
    weir_pool *pool;
    double pi = 0;
    /* With this grain every range starts at a multiple of 8, as vector code would want. */
    if (weir_pool_create(&pool, NULL) < 0 ||
        weir_for_with(pool, STEPS, measure, NULL, WEIR_LOOP_OPTS(.grain = 8)) < 0 ||
        weir_reduce(pool, STEPS, &pi, sizeof pi, add_up, combine, NULL, NULL) < 0)
        return 1;
    printf("%.10f\n", pi);
    return weir_pool_destroy(pool);
}
