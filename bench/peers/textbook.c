/* The pool from the textbooks: a ring under one lock, and futures with a condvar each. */
#include "bench.h"

#include <pthread.h>
#include <stdlib.h>

struct task {
    weir_task_fn *fn;
    void *arg;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t not_empty = PTHREAD_COND_INITIALIZER, not_full = PTHREAD_COND_INITIALIZER;
static struct task *ring;
static size_t capacity, head, length, worker_count;
static pthread_t *workers;
static bool closing;

static void *work(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        while (length == 0 && !closing)
            pthread_cond_wait(&not_empty, &lock);
        if (length == 0) {
            pthread_mutex_unlock(&lock);
            return unused;
        }
        const struct task task = ring[head];
        head = head + 1 == capacity ? 0 : head + 1;
        length--;
        pthread_cond_signal(&not_full);
        pthread_mutex_unlock(&lock);
        task.fn(task.arg);
    }
}

static void submit(weir_task_fn *fn, void *arg)
{
    pthread_mutex_lock(&lock);
    while (length == capacity)
        pthread_cond_wait(&not_full, &lock);
    const size_t tail = head + length++;
    ring[tail < capacity ? tail : tail - capacity] = (struct task){fn, arg};
    pthread_cond_signal(&not_empty);
    pthread_mutex_unlock(&lock);
}

static void open_textbook(const struct trial *trial)
{
    capacity = trial->capacity ? trial->capacity : 8192; /* weir's default */
    worker_count = trial->workers;
    closing = false;
    head = 0;
    ring = malloc(capacity * sizeof *ring);
    workers = malloc(worker_count * sizeof *workers);
    require(ring && workers);
    for (size_t i = 0; i < worker_count; i++)
        require(pthread_create(&workers[i], NULL, work, NULL) == 0);
}

static void close_textbook(void)
{
    pthread_mutex_lock(&lock);
    closing = true;
    pthread_cond_broadcast(&not_empty);
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < worker_count; i++)
        pthread_join(workers[i], NULL);
    free(workers);
    free(ring);
}

static void produce(weir_task_fn *fn, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        submit(fn, (void *)i);
}

struct future {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool ready;
    value_fn *fn;
    size_t index;
    long value;
};

static void fulfil(void *arg)
{
    struct future *future = arg;
    const long value = future->fn(future->index);
    pthread_mutex_lock(&future->lock);
    future->value = value;
    future->ready = true;
    pthread_cond_signal(&future->changed);
    pthread_mutex_unlock(&future->lock);
}

static void gather(value_fn *fn, size_t count, long *results)
{
    static struct future *futures;
    if (!futures)
        require((futures = calloc(count, sizeof *futures)));
    for (size_t i = 0; i < count; i++) {
        futures[i] =
            (struct future){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false, fn, i, 0};
        submit(fulfil, &futures[i]);
    }
    for (size_t i = 0; i < count; i++) {
        pthread_mutex_lock(&futures[i].lock);
        while (!futures[i].ready)
            pthread_cond_wait(&futures[i].changed, &futures[i].lock);
        results[i] = futures[i].value;
        pthread_mutex_unlock(&futures[i].lock);
    }
}

static const struct peer peer = {.name = "textbook",
                                 .open = open_textbook,
                                 .close = close_textbook,
                                 .produce = produce,
                                 .finish = close_textbook,
                                 .gather = gather};
PEER(peer)
