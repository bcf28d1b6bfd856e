/* The record of one run: its slot, its descriptors, and its place in the reaper's list. */
#include "os/fd.h"
#include "process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#define NO_SLOT SIZE_MAX

struct child *child_new(weir_job *job)
{
    struct child *child = malloc(sizeof *child);
    if (!child)
        return NULL;
    *child = (struct child){.job = job,
                            .owner = job->body->owner,
                            .cmd = &job->body->cmd,
                            .attempt = job->result.attempts,
                            .slot = NO_SLOT,
                            .tree.own_session = !job->body->cmd.share_terminal,
                            .death_pipe = {-1, -1}};
    for (enum channel_id id = CHANNEL_IN; id < CHANNEL_COUNT; id++)
        child->channels[id] = (struct channel){.child = child, .id = id, .fd = -1};
    return child;
}

int child_take_slot(struct child *child)
{
    struct processes *owner = child->owner;
    os_lock(&owner->lock);
    size_t word = 0;
    while (word < owner->slot_words && owner->slots[word] == UINT64_MAX)
        word++;
    uint64_t *slots = word < owner->slot_words
                          ? owner->slots
                          : reallocarray(owner->slots, word + 1, sizeof *slots);
    if (slots) {
        owner->slots = slots;
        if (word == owner->slot_words)
            slots[owner->slot_words++] = 0;
        const unsigned bit = (unsigned)__builtin_ctzll(~slots[word]);
        slots[word] |= UINT64_C(1) << bit;
        child->slot = word * 64 + bit;
    }
    os_unlock(&owner->lock);
    return slots ? 0 : -ENOMEM;
}

void child_free(struct child *child)
{
    /* Disarm both ends before closing either: a spawn in flight holds copies, and may close last.
     */
    for (int i = 0; i < 2 && child->death_pipe[i] >= 0; i++)
        fcntl(child->death_pipe[i], F_SETOWN, 0);
    os_close(&child->death_pipe[0]);
    os_close(&child->death_pipe[1]);
    for (enum channel_id id = CHANNEL_IN; id < CHANNEL_COUNT; id++) {
        channel_close(&child->channels[id]);
        free(child->channels[id].kept);
    }
    tree_forget(&child->tree);
    if (child->slot != NO_SLOT) {
        os_lock(&child->owner->lock);
        child->owner->slots[child->slot / 64] &= ~(UINT64_C(1) << child->slot % 64);
        os_unlock(&child->owner->lock);
    }
    free(child);
}

void child_remind(struct child *child, weir_ns due)
{
    if (child->has_chore && due == WEIR_FOREVER)
        list_remove(&child->owner->chores, &child->chore);
    if (!child->has_chore && due != WEIR_FOREVER)
        list_append(&child->owner->chores, &child->chore);
    child->has_chore = due != WEIR_FOREVER;
    child->due = due;
}

void child_poke(struct child *child)
{
    child_remind(child, 0);
    os_event_raise(load_relaxed(child->owner->bell));
}
