#include "pool/ring.h"

#include <errno.h>
#include <stdlib.h>

int ring_init(struct ring *ring, size_t capacity)
{
    OS_ATOMIC(ring->head);
    OS_ATOMIC(ring->tail);
    pthread_mutex_init(&ring->take_lock, NULL);
    size_t slots = 1;
    while (slots < capacity)
        slots *= 2;
    ring->capacity = capacity;
    ring->mask = slots - 1;
    ring->slots = malloc(slots * sizeof *ring->slots);
    return ring->slots ? 0 : -ENOMEM;
}

void ring_free(struct ring *ring)
{
    pthread_mutex_destroy(&ring->take_lock);
    free(ring->slots);
}

/* The second look is under the consumers' lock: a take comes either before it and is seen, or
 * after it and counts towards the alarm. tests/model/ring.pml checks this. */
bool ring_set_alarm(struct ring *ring, size_t takes)
{
    os_lock(&ring->take_lock);
    const bool full = !ring_has_room(ring);
    if (full)
        ring->alarm = takes;
    os_unlock(&ring->take_lock);
    return full;
}
