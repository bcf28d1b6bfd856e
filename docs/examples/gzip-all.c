/* Compresses its arguments, four at a time. Names each failure, and stops cleanly on Ctrl-C. */
#include <signal.h>
#include <stdio.h>
#include <weir.h>

static weir_pool *pool;

static void on_signal(int sig)
{
    weir_pool_interrupt(pool, sig); /* NOLINT: it is async-signal-safe */
}

static void report(weir_job *job, void *path)
{
    char why[128];
    weir_result_str(weir_job_result(job), why, sizeof why);
    if (weir_job_result(job)->state != WEIR_SUCCEEDED)
        fprintf(stderr, "%s: %s\n", (char *)path, why);
}

int main(int argc, char **argv)
{
    int rc = weir_pool_create(&pool, WEIR_POOL_OPTS(.processes = 4));
    signal(SIGINT, on_signal);
    for (int i = 1; rc == 0 && i < argc; i++)
        rc = weir_spawn(pool, WEIR_COMMAND(.argv = WEIR_ARGV("gzip", "--", argv[i])),
                        WEIR_JOB_OPTS(.done = report, .ctx = argv[i]), NULL);
    weir_pool_drain(pool, WEIR_FOREVER);
    signal(SIGINT, SIG_DFL); /* the handler must not outlive the pool */
    return weir_pool_destroy(pool) != 0 || rc != 0;
}
