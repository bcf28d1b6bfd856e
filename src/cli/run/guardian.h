/* The guardian: a second process, which kills the running jobs if we are killed outright.
 *
 * It has a process group and a name of its own, so `kill -9 %1`, `timeout -s KILL` and `pkill -9
 * weir` all miss it. With us dead it has no ancestry to go by, so our descendants carry two marks:
 *
 * - The run's, which is a random soft limit on file locks. Linux has ignored that limit since 2.4,
 *   but passes it on through fork, exec, setsid and `env -i`, and a child has it from its first
 *   instant, even in mid-spawn.
 * - The job's, in the variable WEIR_MARK. It tells a running job's process from the daemon of a job
 *   that has ended, which is left alone. After `env -i`, the pool's mark on the job's tree does. */
#ifndef WEIR_CLI_RUN_GUARDIAN_H
#define WEIR_CLI_RUN_GUARDIAN_H

#include "cli/common/text.h"

#include <stdint.h>

struct guardian;

/* It forks, so this comes before any thread. `argv` is wiped in the copy. Dies on failure. */
struct guardian *guardian_start(size_t slots, char **argv);
/* What the jobs are to get when we die. A stop keeps most of them as they are for the guardian to
 * see, though the kernel may follow it with SIGHUP and SIGCONT, as their groups are then orphans.
 */
int guardian_death_signal(const struct guardian *guardian);
void guardian_mark(const struct guardian *guardian, uint64_t job, struct strings *env);
void guardian_note_start(struct guardian *guardian, size_t slot, uint64_t job, uint64_t mark);
void guardian_note_end(struct guardian *guardian, size_t slot, uint64_t job);
void guardian_dismiss(struct guardian *guardian); /* when no job is left */
void guardian_free(struct guardian *guardian);    /* waits for it to have gone */

#endif
