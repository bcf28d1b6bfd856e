/* Seeing at once that a runner on this machine has died.
 *
 * A runner holds locks on two bytes of /dev/null, at offsets made from its id. One goes with the
 * process. The other is on the descriptor that its children get as stdin, so it lasts until they
 * are gone too, even one that was being spawned at the moment of death.
 *
 * Two processes see each other's locks if they have the same place: host, boot and /dev/null. */
#ifndef WEIR_LEDGER_LIVENESS_H
#define WEIR_LEDGER_LIVENESS_H

#include <limits.h>
#include <stdint.h>

struct liveness {
    int64_t runner; /* random, and below 2 to the 61st */
    char host[HOST_NAME_MAX + 1], place[HOST_NAME_MAX + 96];
    int own_fd, children_fd;
};

enum vitals { VITALS_ALIVE, VITALS_CHILDREN_REMAIN, VITALS_DEAD };

int liveness_open(struct liveness *liveness);
void liveness_close(struct liveness *liveness);
enum vitals liveness_of(const struct liveness *liveness, int64_t runner); /* of the same place */

#endif
