/* The inbox: messages for the reaper, the queue of children to spawn, and the slot numbers. */
#include "process/internal.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

OS_THREAD_LOCAL struct processes *reaper_of_this_thread;

/* ---- Spawning ---- */

/* A signal must reach every child that has started, so none starts while one is to be sent. */
static bool can_spawn(const struct inbox *inbox)
{
    return inbox->pending.first && !inbox->frozen_at && !inbox->signals.first &&
           inbox->spawning + inbox->live < inbox->ceiling;
}

bool inbox_add_pending(struct child *child)
{
    struct inbox *inbox = &child->owner->inbox;
    os_lock(&inbox->lock);
    child_move(child, CHILD_PENDING);
    list_append(&inbox->pending, &child->link);
    const bool is_next = inbox->pending.first == &child->link && can_spawn(inbox);
    os_unlock(&inbox->lock);
    return is_next;
}

bool inbox_can_spawn(struct processes *owner)
{
    os_lock(&owner->inbox.lock);
    const bool can = can_spawn(&owner->inbox);
    os_unlock(&owner->inbox.lock);
    return can;
}

struct child *inbox_begin_spawn(struct processes *owner)
{
    struct inbox *inbox = &owner->inbox;
    os_lock(&inbox->lock);
    struct child *child = can_spawn(inbox) ? child_at(list_pop(&inbox->pending)) : NULL;
    if (child) {
        inbox->spawning++;
        child->execution.is_alone = inbox->ceiling == 1;
        child_move(child, CHILD_STARTING);
    }
    os_unlock(&inbox->lock);
    return child;
}

/* This finds out whether a shortage is over. With nothing running there is none of our making. */
static void raise_ceiling(struct inbox *inbox)
{
    const bool is_idle = !inbox->pending.first && inbox->spawning + inbox->live == 0;
    inbox->ceiling = is_idle || inbox->ceiling == SIZE_MAX ? SIZE_MAX : inbox->ceiling + 1;
}

/* A child that is put off for a shortage waits until fewer are running than are now. */
void inbox_end_spawn(struct child *child, enum spawn_end end)
{
    struct inbox *inbox = &child->owner->inbox;
    os_lock(&inbox->lock);
    inbox->spawning--;
    inbox->live += end == SPAWN_STARTED;
    if (end == SPAWN_FAILED || (end == SPAWN_STARTED && child->execution.is_alone))
        raise_ceiling(inbox);
    if (end == SPAWN_PUT_OFF) {
        const size_t others = inbox->spawning + inbox->live;
        inbox->ceiling = others > 1 ? others : 1;
        child_move(child, CHILD_PENDING);
        list_prepend(&inbox->pending, &child->link);
    }
    os_unlock(&inbox->lock);
}

bool inbox_take_pending(struct child *child)
{
    struct inbox *inbox = &child->owner->inbox;
    os_lock(&inbox->lock);
    const bool is_pending = child_state(child) == CHILD_PENDING;
    if (is_pending) {
        list_remove(&inbox->pending, &child->link);
        child_move(child, CHILD_IDLE);
    }
    os_unlock(&inbox->lock);
    return is_pending;
}

void inbox_note_reaped(struct child *child)
{
    struct inbox *inbox = &child->owner->inbox;
    os_lock(&inbox->lock);
    inbox->live--;
    raise_ceiling(inbox);
    os_unlock(&inbox->lock);
}

/* ---- Slot numbers ---- */

static int add_slots(struct inbox *inbox)
{
    const size_t count = inbox->slot_count * 2 + 8;
    struct slot *slots = reallocarray(inbox->slots, count, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    for (; inbox->slot_count < count; inbox->slot_count++)
        slots[inbox->slot_count] = (struct slot){0};
    inbox->slots = slots;
    return 0;
}

int inbox_take_number(struct child *child)
{
    struct inbox *inbox = &child->owner->inbox;
    if (child->execution.slot != NO_SLOT)
        return 0;
    os_lock(&inbox->lock);
    size_t index = inbox->first_free_slot;
    while (index < inbox->slot_count && inbox->slots[index].child)
        index++;
    const int rc = index == inbox->slot_count ? add_slots(inbox) : 0;
    if (rc == 0) {
        struct slot *slot = &inbox->slots[index];
        slot->child = child;
        child->execution.slot = index;
        child->execution.key = (uint64_t)++slot->uses << 32 | (index + 1) * WATCH_COUNT;
        inbox->first_free_slot = index + 1;
    }
    os_unlock(&inbox->lock);
    return rc;
}

void inbox_free_number(struct child *child)
{
    struct inbox *inbox = &child->owner->inbox;
    const size_t index = child->execution.slot;
    if (index == NO_SLOT)
        return;
    os_lock(&inbox->lock);
    inbox->slots[index].child = NULL;
    if (index < inbox->first_free_slot)
        inbox->first_free_slot = index;
    os_unlock(&inbox->lock);
    child->execution.slot = NO_SLOT;
}

struct child *inbox_find(struct processes *owner, uint64_t key)
{
    os_lock(&owner->inbox.lock);
    const struct slot *slot = &owner->inbox.slots[(uint32_t)key / WATCH_COUNT - 1];
    struct child *child = slot->uses == key >> 32 ? slot->child : NULL;
    os_unlock(&owner->inbox.lock);
    return child;
}

/* ---- Messages ---- */

void inbox_poke(struct child *child)
{
    struct inbox *inbox = &child->owner->inbox;
    os_lock(&inbox->lock);
    const bool is_first = !inbox->poked.first;
    if (!child->is_poked) {
        job_retain(child->body.job);
        list_append(&inbox->poked, &child->message);
    }
    child->is_poked = true;
    os_unlock(&inbox->lock);
    if (is_first)
        os_poller_ring(&child->owner->poller);
}

struct child *inbox_take_poked(struct processes *owner)
{
    os_lock(&owner->inbox.lock);
    struct link *message = list_pop(&owner->inbox.poked);
    struct child *child = message ? container_of(message, struct child, message) : NULL;
    if (child)
        child->is_poked = false;
    os_unlock(&owner->inbox.lock);
    return child;
}

static void note_signal(struct inbox *inbox, int sig)
{
    if (sig == SIGSTOP && !inbox->frozen_at) {
        inbox->frozen_at = clock_now();
    } else if (sig == SIGCONT && inbox->frozen_at) {
        inbox->frozen_for += clock_now() - inbox->frozen_at;
        inbox->frozen_at = 0;
    }
}

void inbox_request_signal(struct processes *owner, int sig)
{
    struct inbox *inbox = &owner->inbox;
    struct signal_request request = {.sig = sig};
    os_lock(&inbox->lock);
    request.is_done = inbox->spawning + inbox->live == 0 && !inbox->signals.first;
    if (request.is_done)
        note_signal(inbox, sig);
    else
        list_append(&inbox->signals, &request.link);
    os_unlock(&inbox->lock);
    os_poller_ring(&owner->poller);
    os_lock(&inbox->lock);
    while (!request.is_done)
        os_cond_wait(&inbox->signalled, &inbox->lock, WEIR_FOREVER);
    os_unlock(&inbox->lock);
}

/* It waits for spawns in flight, and the thread that ends the last of them looks again. */
struct signal_request *inbox_next_signal(struct processes *owner)
{
    struct inbox *inbox = &owner->inbox;
    os_lock(&inbox->lock);
    struct link *link = inbox->spawning == 0 ? inbox->signals.first : NULL;
    struct signal_request *request = link ? container_of(link, struct signal_request, link) : NULL;
    if (request)
        note_signal(inbox, request->sig);
    os_unlock(&inbox->lock);
    return request;
}

void inbox_signal_done(struct processes *owner, struct signal_request *request)
{
    os_lock(&owner->inbox.lock);
    list_remove(&owner->inbox.signals, &request->link);
    request->is_done = true;
    pthread_cond_broadcast(&owner->inbox.signalled);
    os_unlock(&owner->inbox.lock);
}

bool inbox_is_frozen(struct processes *owner)
{
    os_lock(&owner->inbox.lock);
    const bool is_frozen = owner->inbox.frozen_at != 0;
    os_unlock(&owner->inbox.lock);
    return is_frozen;
}

weir_ns inbox_now(struct processes *owner)
{
    struct inbox *inbox = &owner->inbox;
    os_lock(&inbox->lock);
    const weir_ns now = (inbox->frozen_at ? inbox->frozen_at : clock_now()) - inbox->frozen_for;
    os_unlock(&inbox->lock);
    return now;
}
