#include "os/poller.h"

#include "base/clock.h"
#include "os/atomic.h"
#include "os/fd.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

void os_poller_init(struct os_poller *poller)
{
    poller->epoll = poller->timer = -1;
    OS_ATOMIC(poller->bell);
    atomic_init(&poller->bell, -1);
}

static int control(const struct os_poller *poller, int operation, int fd, uint32_t mode,
                   uint64_t key)
{
    struct epoll_event event = {.events = EPOLLIN | mode, .data.u64 = key};
    return epoll_ctl(poller->epoll, operation, fd, &event) == 0 ? 0 : -errno;
}

/* Edge-triggered, so that nobody has to read the bell or the timer. */
int os_poller_open(struct os_poller *poller)
{
    int rc = load_relaxed(poller->bell);
    if (rc < 0 && (rc = os_event_open()) >= 0)
        atomic_store(&poller->bell, rc);
    if (rc >= 0)
        rc = poller->epoll = os_fd_keep(epoll_create1(EPOLL_CLOEXEC));
    if (rc >= 0)
        rc = poller->timer = os_fd_keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    if (rc >= 0)
        rc = control(poller, EPOLL_CTL_ADD, load_relaxed(poller->bell), EPOLLET, 0);
    if (rc >= 0)
        rc = control(poller, EPOLL_CTL_ADD, poller->timer, EPOLLET, 0);
    if (rc < 0) { /* the bell stays open, because a signal handler may be about to ring it */
        os_close(&poller->epoll);
        os_close(&poller->timer);
    }
    return rc;
}

void os_poller_close(struct os_poller *poller)
{
    os_close(&poller->epoll);
    os_close(&poller->timer);
    os_close(&(int){load_relaxed(poller->bell)});
}

int os_poller_add(const struct os_poller *poller, int fd, uint64_t key)
{
    return control(poller, EPOLL_CTL_ADD, fd, EPOLLONESHOT, key);
}

void os_poller_renew(const struct os_poller *poller, int fd, uint64_t key)
{
    control(poller, EPOLL_CTL_MOD, fd, EPOLLONESHOT, key);
}

void os_poller_set_time(const struct os_poller *poller, weir_ns time)
{
    const struct itimerspec when = {.it_value = clock_timespec(time > 0 ? time : 1)};
    timerfd_settime(poller->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

void os_poller_ring(const struct os_poller *poller)
{
    const int bell = atomic_load(&poller->bell);
    if (bell >= 0)
        os_event_raise(bell);
}

size_t os_poller_wait(const struct os_poller *poller, struct os_event events[OS_MOST_EVENTS])
{
    struct epoll_event ready[OS_MOST_EVENTS];
    const int ready_count = epoll_wait(poller->epoll, ready, OS_MOST_EVENTS, -1);
    size_t count = 0;
    for (int i = 0; i < ready_count; i++)
        if (ready[i].data.u64 != 0)
            events[count++] = (struct os_event){ready[i].data.u64, ready[i].events & EPOLLHUP};
    return count;
}
