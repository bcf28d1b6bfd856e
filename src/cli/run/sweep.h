/* What the guardian does when the run has died: find its jobs' processes by their marks, and kill.
 */
#ifndef WEIR_CLI_RUN_SWEEP_H
#define WEIR_CLI_RUN_SWEEP_H

#include <inttypes.h>
#include <stdatomic.h>
#include <weir.h>

#define MARK_VARIABLE "WEIR_MARK"
#define MARK_FORMAT "%" PRIx64 ":" /* the run; the job's number follows */

/* In memory that the run shares with its guardian. */
struct roll {
    uint64_t run; /* its mark */
    atomic_bool is_dismissed;
    _Atomic weir_ns last_end; /* of a job, since boot */
    size_t slots;
    struct {
        _Atomic uint64_t number; /* of the job in this slot, or 0 */
        _Atomic uint64_t mark;   /* that the pool has given its tree */
    } jobs[];
};

bool sweep_is_possible(void);
void sweep(const struct roll *roll);

#endif
