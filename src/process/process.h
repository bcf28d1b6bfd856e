/* Jobs that are programs. This is all that the layer above sees of them. */
#ifndef WEIR_PROCESS_PROCESS_H
#define WEIR_PROCESS_PROCESS_H

#include "job/job.h"

struct processes;

int processes_create(struct processes **out, struct sched *sched);
int processes_spawn(struct processes *owner, const weir_command *cmd, const weir_job_opts *opts,
                    weir_job **handle);
void processes_signal(struct processes *owner, int sig);
/* Before sched_interrupt and after it. Both are async-signal-safe. */
void processes_note_interrupt(struct processes *owner, int sig);
void processes_wake(struct processes *owner);
size_t processes_count(struct processes *owner);
void processes_destroy(struct processes *owner); /* after the pool is drained */

#endif
