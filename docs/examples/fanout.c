/* Checksums files, three at a time, and names any that fail.
 *
 *     find /usr/include -name '*.h' | fanout
 *
 * Reading stops while the queue is full, so the list may be endless. */
#define _GNU_SOURCE 1
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir.h>

static void report(weir_job *job, void *path)
{
    const weir_result *result = weir_job_result(job);
    char why[128];
    weir_result_str(result, why, sizeof why);
    if (result->state == WEIR_SUCCEEDED)
        fputs(result->out, stdout);
    else
        fprintf(stderr, "failed: %s: %s\n", (char *)path, why);
    free(path);
}

int main(void)
{
    weir_pool *pool;
    int rc = weir_pool_create(&pool, WEIR_POOL_OPTS(.processes = 3, .max_jobs = 16));
    while (rc == 0) {
        char *path = NULL;
        if (getline(&path, &(size_t){0}, stdin) < 0) {
            free(path);
            return weir_pool_destroy(pool) != 0; /* waits for every job */
        }
        path[strcspn(path, "\n")] = '\0';
        rc = weir_spawn(pool,
                        WEIR_COMMAND(.argv = WEIR_ARGV("sha256sum", "--", path), .capture = true),
                        WEIR_JOB_OPTS(.done = report, .ctx = path), NULL);
        if (rc < 0)
            free(path);
    }
    fprintf(stderr, "fanout: %s\n", strerror(-rc));
    weir_pool_destroy(pool);
    return 1;
}
