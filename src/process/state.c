/* The life cycle of a child. Every move is made here.
 *
 *     IDLE -> ANNOUNCING -> PENDING <-> STARTING -> RUNNING -> DRAINING
 *                                                      |           |
 *           KILLED <- TERMINATED <- INTERRUPTED <------+-----------+
 *              |           |             |                         v
 *              '-----------+-------------+--------------------> REAPING -> FLUSHING -> IDLE
 *
 * A child skips the states that it has no need of, and goes back to IDLE if it cannot start. */
#include "process/internal.h"

#define TO(state) (1U << CHILD_##state)

static const unsigned moves[] = {
    [CHILD_IDLE] = TO(ANNOUNCING) | TO(PENDING),
    [CHILD_ANNOUNCING] = TO(PENDING) | TO(IDLE),
    [CHILD_PENDING] = TO(STARTING) | TO(IDLE),
    [CHILD_STARTING] = TO(RUNNING) | TO(PENDING) | TO(IDLE),
    [CHILD_RUNNING] = TO(DRAINING) | TO(INTERRUPTED) | TO(TERMINATED) | TO(REAPING),
    [CHILD_DRAINING] = TO(INTERRUPTED) | TO(TERMINATED) | TO(REAPING),
    [CHILD_INTERRUPTED] = TO(TERMINATED) | TO(REAPING),
    [CHILD_TERMINATED] = TO(KILLED) | TO(REAPING),
    [CHILD_KILLED] = TO(REAPING),
    [CHILD_REAPING] = TO(FLUSHING) | TO(IDLE),
    [CHILD_FLUSHING] = TO(IDLE),
};

void child_move(struct child *child, enum child_state to)
{
    const enum child_state from = load_relaxed(child->state);
    debug_assert(moves[from] >> to & 1);
    if (is_adopted(from) || is_adopted(to))
        assert_held(&child->owner->reaper.lock);
    if (from == CHILD_PENDING || to == CHILD_PENDING || to == CHILD_FLUSHING)
        assert_held(&child->owner->inbox.lock);
    store_release(child->state, to);
}
