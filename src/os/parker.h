/* Two ways for one thread to sleep until another wakes it. */
#ifndef WEIR_OS_PARKER_H
#define WEIR_OS_PARKER_H

#include "os/lock.h"

/* A condvar for one sleeper, which remembers a wake-up that comes before the sleep. */
struct os_parker {
    struct os_lock lock;
    pthread_cond_t cond;
    bool is_woken;
    atomic_uint wakers; /* threads that have unlocked and are yet to signal */
};

void os_parker_init(struct os_parker *parker);
void os_parker_free(struct os_parker *parker);
bool os_park(struct os_parker *parker, weir_ns deadline); /* false if nobody woke it */
void os_unpark(struct os_parker *parker);

/* A wake-up that a signal handler may give. Listen, look for work, then wait. */
struct os_bell {
    atomic_uint rings;
};

void os_bell_ring(struct os_bell *bell);
unsigned os_bell_listen(const struct os_bell *bell);
void os_bell_wait(struct os_bell *bell, unsigned heard, weir_ns deadline);

#endif
