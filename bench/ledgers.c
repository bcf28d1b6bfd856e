#include "ledgers.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

weir_ledger *open_list(const char *where, size_t count)
{
    weir_ledger *ledger;
    require(weir_ledger_open(&ledger, where, NULL) == 0);
    for (size_t i = 0; i < count; i++) {
        char config[48];
        const int len = snprintf(config, sizeof config, "{\"seed\": %zu}", i);
        require(weir_ledger_add(ledger, "nothing", config, (size_t)len) == 0);
    }
    require(weir_ledger_count(ledger, WEIR_OWN_LIST,
                              &(weir_ledger_counts)WEIR_LEDGER_COUNTS_INIT) == 0);
    return ledger;
}

static int mark(weir_job *self, void *index)
{
    (void)self;
    marks[(size_t)index]++;
    return 0;
}

static int start(weir_claim *claim, void *unused)
{
    (void)unused;
    return weir_claim_start(claim, mark, (void *)(size_t)claim->index, NULL);
}

void work_list(weir_ledger *ledger, size_t workers)
{
    weir_pool *pool = open_pool(&(struct trial){.workers = workers});
    require(weir_ledger_work(ledger, pool, start, NULL) == 0);
    require(weir_ledger_close(ledger) == 0 && weir_pool_destroy(pool) >= 0);
}

static pthread_barrier_t *starting_line;

void line_up(void)
{
    pthread_barrier_wait(starting_line);
}

double race(const struct trial *trial, const char *where,
            void (*racer)(const struct trial *, const char *))
{
    starting_line = mmap(NULL, sizeof *starting_line + trial->count, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(starting_line != MAP_FAILED);
    marks = (unsigned char *)(starting_line + 1);
    pthread_barrierattr_t attr;
    pthread_barrierattr_init(&attr);
    pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(starting_line, &attr, (unsigned)trial->producers + 1);
    alarm(600); /* a racer that fails never lines up */
    for (size_t i = 0; i < trial->producers; i++) {
        const pid_t pid = fork();
        require(pid >= 0);
        if (pid == 0) {
            alarm(600);
            racer(trial, where);
            _exit(0);
        }
    }
    line_up();
    const double start_time = seconds_now();
    for (int status; wait(&status) > 0;)
        require(status == 0);
    const double elapsed = seconds_now() - start_time;
    marks_check(trial->count);
    return (double)trial->count / elapsed;
}

void weir_racer(const struct trial *trial, const char *where)
{
    weir_ledger *ledger = open_list(where, trial->count);
    line_up();
    work_list(ledger, trial->workers);
}
