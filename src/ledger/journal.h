/* What a runner knows and has not yet committed, kept where it outlives the process.
 *
 * Short jobs are claimed hundreds at a time, and their results share a commit. Without this, a kill
 * would cut all of them short. With it, whoever finds the runner dead on this machine hands back
 * the claims that never started and stores the results. It is a file in shared memory, so writing
 * to it costs no system call, and a reboot takes it away. It holds only positive facts: a claim
 * that it says nothing of is cut short. */
#ifndef WEIR_LEDGER_JOURNAL_H
#define WEIR_LEDGER_JOURNAL_H

#include "base/buffer.h"

#include <weir-ledger.h>

/* How a job ended. The strings are borrowed. */
struct outcome {
    weir_ledger_state state; /* pending: it never started */
    int code, signal;
    weir_ns ended_at, wall, cpu; /* ended_at is on the monotonic clock */
    uint64_t peak, dropped;
    const char *cause, *output, *err;
    size_t output_len, err_len;
};

struct journal;
struct journal_slot;

/* NULL if there cannot be one. Every call below then does nothing, as it does with a NULL slot. */
struct journal *journal_create(const char *directory, int64_t runner, size_t slots);
void journal_close(struct journal *journal, bool remove);

/* The database thread's. No job that is claimed with the pending token has a slot, or has started.
 */
void journal_set_pending(struct journal *journal, int64_t token);
struct journal_slot *journal_add(struct journal *journal, int64_t id, int64_t token);
void journal_remove(struct journal *journal, struct journal_slot *slot);

/* The job's own. */
void journal_note_start(struct journal_slot *slot);
void journal_note_end(struct journal *journal, struct journal_slot *slot,
                      const struct outcome *outcome);

/* ---- A dead runner's ---- */

struct journal_entry {
    int64_t id, token;
    struct outcome outcome;
    char *text; /* that the outcome's strings are in */
};

struct journal_copy {
    int64_t pending_token;
    struct buffer entries; /* by id */
};

/* It is empty if there is none that we can read and trust. */
void journal_read(const char *directory, int64_t runner, struct journal_copy *copy);
const struct outcome *journal_find(const struct journal_copy *copy, int64_t id,
                                   int64_t token); /* or NULL */
void journal_copy_free(struct journal_copy *copy);
void journal_delete(const char *directory, int64_t runner);

#endif
