/* Nine factorials, each waiting a tick for every multiplication. They share one worker, and still
 * take nine ticks in all rather than 45. */
#include <stdio.h>
#include <weir.h>

#define TICK WEIR_MS(20)

struct factorial {
    long n, step, product;
};

static int multiply(weir_job *self, void *arg)
{
    struct factorial *f = arg;
    f->product *= f->step;
    return f->step++ < f->n ? weir_again(self, TICK) : 0;
}

int main(void)
{
    static struct factorial factorials[9];
    weir_pool *pool;
    weir_group *all;
    if (weir_pool_create(&pool, WEIR_POOL_OPTS(.workers = 1)) < 0 ||
        weir_group_create(&all, pool, WEIR_GROUP_OPTS(.collect = true, .ordered = true)) < 0)
        return 1;

    for (int i = 0; i < 9; i++) {
        factorials[i] = (struct factorial){.n = i + 1, .step = 1, .product = 1};
        if (weir_start(pool, multiply, &factorials[i],
                       WEIR_JOB_OPTS(.group = all, .delay_ns = TICK), NULL) < 0)
            return 1;
    }

    for (weir_job *job; weir_group_next(all, WEIR_FOREVER, &job) == 0; weir_job_release(job)) {
        const struct factorial *f = weir_job_ctx(job);
        weir_stats stats = WEIR_STATS_INIT;
        weir_pool_stats(pool, &stats);
        printf("%ld! = %ld (%zu still at work)\n", f->n, f->product, stats.jobs);
    }
    weir_group_destroy(all);
    return weir_pool_destroy(pool) != 0;
}
