/* A poll() loop that hands its slow work to a pool, and never blocks anywhere but in poll.
 * It reads numbers, one to a line, and prints how many primes lie below each. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>
#include <weir.h>

static int count_primes(weir_job *self, void *limit)
{
    uintptr_t count = 0;
    for (uintptr_t n = 2; n < (uintptr_t)limit; n++) {
        uintptr_t divisor = 2;
        while (divisor * divisor <= n && n % divisor != 0)
            divisor++;
        count += divisor * divisor > n;
    }
    weir_job_set_value(self, (void *)count);
    return 0;
}

int main(void)
{
    weir_pool *pool;
    weir_group *replies;
    if (weir_pool_create(&pool, WEIR_POOL_OPTS(.max_jobs = 8)) < 0 ||
        weir_group_create(&replies, pool, WEIR_GROUP_OPTS(.collect = true)) < 0)
        return 1;

    struct pollfd fds[] = {{STDIN_FILENO, POLLIN, 0}, {weir_group_fd(replies), POLLIN, 0}};
    uintptr_t number = 0;
    bool complete = false, input_ended = false;
    for (int rc = 0; fds[1].fd >= 0 && !(input_ended && rc == -ENOENT);) {
        /* While the pool has no room for a number, leave the rest of the input where it is. */
        fds[0].fd = complete || input_ended ? -1 : STDIN_FILENO;
        poll(fds, 2, -1);

        char c = 0;
        if (fds[0].revents)
            input_ended = read(STDIN_FILENO, &c, 1) <= 0;
        if (c >= '0' && c <= '9')
            number = number * 10 + (uintptr_t)(c - '0');
        complete |= c == '\n';

        for (weir_job *job; (rc = weir_group_next(replies, 0, &job)) == 0; weir_job_release(job))
            printf("%zu: %zu\n", (size_t)weir_job_ctx(job), (size_t)weir_job_result(job)->value);

        const int started = !complete
                                ? -EAGAIN
                                : weir_start(pool, count_primes, (void *)number,
                                             WEIR_JOB_OPTS(.group = replies, .nowait = true), NULL);
        if (started == 0)
            number = complete = false;
        else if (started != -EAGAIN)
            break;
    }
    weir_group_destroy(replies);
    return weir_pool_destroy(pool) != 0 || !input_ended;
}
