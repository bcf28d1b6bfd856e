/* Seeing at once that a runner on this machine has died.
 *
 * A runner holds locks on two bytes of /dev/null, at offsets made from its id. One goes with the
 * process. The other is on the descriptor that its children get as stdin, so it lasts until they
 * are gone too, even one that was being spawned at the moment of death.
 *
 * Two processes see each other's locks if they have the same place: host, boot and /dev/null. */
#ifndef WEIR_LEDGER_PRESENCE_H
#define WEIR_LEDGER_PRESENCE_H

#include <limits.h>
#include <stdint.h>

struct presence {
    int64_t runner; /* random, and below 2 to the 61st */
    char host[HOST_NAME_MAX + 1], place[HOST_NAME_MAX + 96];
    int own_fd, children_fd;
};

enum vitals { VITALS_ALIVE, VITALS_CHILDREN_REMAIN, VITALS_DEAD };

int presence_open(struct presence *presence);
void presence_close(struct presence *presence);
enum vitals presence_of(const struct presence *presence, int64_t runner); /* of the same place */

#endif
