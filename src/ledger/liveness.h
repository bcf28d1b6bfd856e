/* Seeing at once that a runner on this machine has died.
 *
 * A runner holds locks on two bytes of an empty file that all runners share, at offsets made from
 * its id. One goes with the process. The other is on a descriptor that its children inherit, so it
 * lasts until they are gone too, even one that was being spawned at the moment of death.
 *
 * Two processes see each other's locks if they have the same place: host, boot and file. If no such
 * file can be had, a runner's place is its own, and it is judged by its lease. */
#ifndef WEIR_LEDGER_LIVENESS_H
#define WEIR_LEDGER_LIVENESS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

enum { PLACE_SIZE = HOST_NAME_MAX + 128 };

struct liveness {
    int64_t runner; /* random, and below 2 to the 61st */
    char host[HOST_NAME_MAX + 1], boot[40];
    char machine[PLACE_SIZE]; /* tells containers apart. In format 1 it was the place. */
    char place[PLACE_SIZE];
    const char *directory; /* of the file; NULL if there is none */
    int own_fd, children_fd;
    int heirloom_fd; /* a copy of children_fd that is not close-on-exec, once one is needed */
};

enum vitals { VITALS_ALIVE, VITALS_CHILDREN_REMAIN, VITALS_DEAD };

int liveness_open(struct liveness *liveness);
void liveness_announce(struct liveness *liveness); /* before joining as a runner */
void liveness_bequeath(struct liveness *liveness); /* to children that inherit descriptors */
void liveness_close(struct liveness *liveness);

/* False if the runner is elsewhere. Otherwise *directory is where its journal would be, or NULL. */
bool liveness_of(const struct liveness *liveness, int64_t runner, const char *place,
                 enum vitals *vitals, const char **directory);

#endif
