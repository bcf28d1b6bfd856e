/* Waiting for descriptors, a time and a bell, from any number of threads. Each event wakes one. */
#ifndef WEIR_OS_POLLER_H
#define WEIR_OS_POLLER_H

#include <stdatomic.h>
#include <weir.h>

enum { OS_MOST_EVENTS = 64 };

struct os_poller {
    int epoll, timer;
    atomic_int bell;
};

struct os_event {
    uint64_t key;
    bool has_hung_up;
};

void os_poller_init(struct os_poller *poller); /* after this it may be rung, or closed */
int os_poller_open(struct os_poller *poller);  /* may be tried again after a failure */
void os_poller_close(struct os_poller *poller);

/* Asks for one event when `fd` is readable. `key` is not 0. A spawn in flight may hold a copy of
 * the descriptor, so the event can come even after `fd` has been closed. */
int os_poller_add(const struct os_poller *poller, int fd, uint64_t key);
void os_poller_renew(const struct os_poller *poller, int fd, uint64_t key); /* for one more */
void os_poller_set_time(const struct os_poller *poller, weir_ns time);      /* replaces the last */
void os_poller_ring(const struct os_poller *poller);                        /* async-signal-safe */
/* Returns how many descriptors are ready, which is 0 for the time or the bell. */
size_t os_poller_wait(const struct os_poller *poller, struct os_event events[OS_MOST_EVENTS]);

#endif
