#include "cli/run/queue.h"

#include "base/list.h"

#include <pthread.h>

enum { MOST_JOBS_AHEAD = 8192, MOST_BYTES_AHEAD = 2 << 20 };

struct entry {
    struct link link;
    struct strings values;
};

struct queue {
    struct queue_settings settings;
    pthread_mutex_t lock; /* guards the rest; taken before the printer's */
    pthread_cond_t for_reader;
    struct list waiting;
    size_t count, bytes;
    uint64_t started;
    size_t active, unlaunched; /* of the jobs in the pool */
    bool is_advancing, is_stopped;
};

struct queue *queue_new(const struct queue_settings *settings)
{
    struct queue *queue = must(malloc(sizeof *queue));
    *queue = (struct queue){.settings = *settings,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .for_reader = PTHREAD_COND_INITIALIZER};
    return queue;
}

static bool may_start(const struct queue *queue)
{
    const struct queue_settings *settings = &queue->settings;
    const bool has_slot = settings->jobs_may_wait
                              ? queue->unlaunched < settings->at_once &&
                                    queue->active < settings->at_once + MOST_JOBS_AHEAD
                              : queue->active < settings->at_once;
    return queue->waiting.first && !queue->is_stopped && has_slot &&
           !printer_is_full(settings->printer);
}

/* Under the lock, which it releases meanwhile. One thread at a time does it, to keep the order.
 * Another that finds it busy has changed the counts already, so the loop sees them. */
static void advance(struct queue *queue)
{
    if (queue->is_advancing)
        return;
    queue->is_advancing = true;
    bool wakes_reader = false;
    while (may_start(queue)) {
        struct entry *entry = container_of(list_pop(&queue->waiting), struct entry, link);
        const uint64_t number = ++queue->started;
        queue->bytes -= entry->values.text.len;
        wakes_reader |=
            --queue->count % 64 == 0 || entry->values.text.len > 256; /* not for each job */
        queue->active++;
        queue->unlaunched++;
        pthread_mutex_unlock(&queue->lock);
        queue->settings.start(queue->settings.run, &entry->values, number);
        free(entry);
        pthread_mutex_lock(&queue->lock);
    }
    queue->is_advancing = false;
    if (wakes_reader || queue->is_stopped)
        pthread_cond_signal(&queue->for_reader);
}

bool queue_add(struct queue *queue, struct strings *values)
{
    struct entry *entry = must(malloc(sizeof *entry));
    entry->values = *values;
    *values = (struct strings){0};
    pthread_mutex_lock(&queue->lock);
    list_append(&queue->waiting, &entry->link);
    queue->count++;
    queue->bytes += entry->values.text.len;
    advance(queue);
    while (!queue->is_stopped &&
           (queue->count >= MOST_JOBS_AHEAD || queue->bytes > MOST_BYTES_AHEAD))
        pthread_cond_wait(&queue->for_reader, &queue->lock);
    const bool goes_on = !queue->is_stopped;
    pthread_mutex_unlock(&queue->lock);
    return goes_on;
}

static void change(struct queue *queue, size_t ended, size_t launched)
{
    pthread_mutex_lock(&queue->lock);
    queue->active -= ended;
    queue->unlaunched -= launched;
    advance(queue);
    pthread_mutex_unlock(&queue->lock);
}

void queue_note_launch(struct queue *queue)
{
    change(queue, 0, 1);
}

void queue_note_end(struct queue *queue, bool was_launched)
{
    change(queue, 1, !was_launched);
}

void queue_advance(struct queue *queue)
{
    change(queue, 0, 0);
}

void queue_stop(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_stopped = true;
    pthread_cond_signal(&queue->for_reader);
    pthread_mutex_unlock(&queue->lock);
}

bool queue_finish(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->is_advancing || (queue->waiting.first && !queue->is_stopped))
        pthread_cond_wait(&queue->for_reader, &queue->lock);
    const bool is_empty = !queue->waiting.first;
    pthread_mutex_unlock(&queue->lock);
    return is_empty;
}

void queue_free(struct queue *queue)
{
    list_each (it, &queue->waiting) {
        struct entry *entry = container_of(it, struct entry, link);
        strings_free(&entry->values);
        free(entry);
    }
    free(queue);
}
