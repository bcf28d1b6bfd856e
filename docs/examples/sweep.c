/* A parameter sweep. Start it as many times as you like: the copies share the work.
 *
 *     sweep sweep.db & sweep sweep.db & wait
 *     weir results sweep.db */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir-ledger.h>

/* Gradient descent on x squared. */
static int train(weir_job *self, void *arg)
{
    (void)self;
    weir_claim *claim = arg;
    const double rate = strtod(strchr(claim->config, ':') + 1, NULL);
    double x = 1;
    for (int step = 0; step < 20; step++)
        x -= rate * 2 * x;
    char result[64];
    const int len = snprintf(result, sizeof result, "{\"loss\": %g}\n", x * x);
    return weir_claim_set_output(claim, result, (size_t)len);
}

static int start(weir_claim *claim, void *unused)
{
    (void)unused;
    return weir_claim_start(claim, train, claim, NULL);
}

static void report(const weir_claim *claim, weir_job *job, bool stored, void *unused)
{
    (void)job, (void)unused;
    if (stored)
        printf("ran %s\n", claim->config);
}

int main(int argc, char **argv)
{
    weir_pool *pool;
    weir_ledger *ledger;
    if (argc != 2 || weir_pool_create(&pool, NULL) < 0)
        return 2;

    int rc = weir_ledger_open(&ledger, argv[1], NULL);
    for (int i = 1; rc == 0 && i <= 40; i++) {
        char config[32];
        const int len = snprintf(config, sizeof config, "{\"rate\": %g}", i / 100.0);
        rc = weir_ledger_add(ledger, "train", config, (size_t)len);
    }
    if (rc == 0)
        rc = weir_ledger_work(ledger, pool, start, WEIR_WORK_OPTS(.report = report));
    if (rc < 0)
        fprintf(stderr, "sweep: %s\n", weir_ledger_error(ledger));
    weir_ledger_close(ledger);
    weir_pool_destroy(pool);
    return rc != 0;
}
