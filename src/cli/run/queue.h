/* Jobs that have been read and not yet started.
 *
 * We read far ahead, so that the progress bar learns the total of most piped lists. But the pool
 * gets a job only when it can start it, so nothing that is in the pool has to be held back when the
 * printer is full, and a retry never waits behind the rest of the list. */
#ifndef WEIR_CLI_RUN_QUEUE_H
#define WEIR_CLI_RUN_QUEUE_H

#include "cli/output/printer.h"

struct queue_settings {
    size_t at_once;
    bool jobs_may_wait; /* with --again-on, a job that has started need not hold a slot */
    struct printer *printer;
    struct run *run;
    /* Called for one job at a time, in order, with no lock held. It takes the values over. */
    void (*start)(struct run *run, struct strings *values, uint64_t number);
};

struct queue;

struct queue *queue_new(const struct queue_settings *settings);
/* Takes the values over, and waits for room. False once the queue has been stopped. */
bool queue_add(struct queue *queue, struct strings *values);
void queue_note_launch(struct queue *queue); /* of a job's first process */
void queue_note_end(struct queue *queue, bool was_launched);
void queue_advance(struct queue *queue); /* starts what it can */
void queue_stop(struct queue *queue);
/* Waits until every job has been started. False if it was stopped before that. */
bool queue_finish(struct queue *queue);
void queue_free(struct queue *queue);

#endif
