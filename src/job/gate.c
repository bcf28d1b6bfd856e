/* Gates: a group's limit and interval, and the limit on processes. All under sched->lock.
 *
 * A job takes its group's slot and then its kind's, always in that order, before it is queued.
 * So jobs start in the order that they came, and a worker never waits at a gate. */
#include "job/parts.h"

void gate_init(struct gate *gate, size_t limit, weir_ns interval)
{
    *gate = (struct gate){.limit = limit, .ceiling = limit, .interval = interval};
}

struct gate *job_gate(weir_job *job, enum job_place place)
{
    if (place == PLACE_GROUP_GATE)
        return job->group ? &job->group->gate : NULL;
    return place == PLACE_KIND_GATE ? job->kind->gate : NULL;
}

static uint8_t slot_bit(enum job_place place)
{
    return place == PLACE_GROUP_GATE ? HELD_GROUP_SLOT : HELD_KIND_SLOT;
}

static weir_job *first_in_line(const struct gate *gate)
{
    return job_of(gate->urgent.first ? gate->urgent.first : gate->line.first);
}

static bool has_slot(const struct gate *gate)
{
    return gate->used + gate->owed < gate->ceiling && !gate->frozen_since && !gate->launching;
}

static bool is_time(const struct gate *gate)
{
    return !gate->interval || clock_passed(gate->next_start);
}

static bool is_open(const struct gate *gate)
{
    return !gate || (has_slot(gate) && !first_in_line(gate) && is_time(gate));
}

bool gates_are_open(weir_job *job)
{
    return is_open(job_gate(job, PLACE_GROUP_GATE)) && is_open(job_gate(job, PLACE_KIND_GATE));
}

static void take_slot(weir_job *job, enum job_place place)
{
    struct gate *gate = job_gate(job, place);
    gate->used++;
    job->held |= slot_bit(place);
    if (gate->interval) {
        gate->launching = true;
        job->held |= HELD_LAUNCH;
    }
}

/* When only the interval holds the line back, its first job carries the timer. */
static void time_line(const struct gate *gate)
{
    weir_job *first = first_in_line(gate);
    if (first && has_slot(gate) && (!first->heap_index || gate->next_start < first->due))
        timer_set(first, gate->next_start);
}

static bool pass(weir_job *job, enum job_place place)
{
    const struct gate *gate = job_gate(job, place);
    if (!gate || (job->held & slot_bit(place)))
        return true;
    if (is_open(gate)) {
        take_slot(job, place);
        return true;
    }
    job_park(job, place);
    if (gate->interval)
        time_line(gate);
    return false;
}

bool gates_pass(weir_job *job)
{
    return pass(job, PLACE_GROUP_GATE) && pass(job, PLACE_KIND_GATE);
}

void gate_admit(struct gate *gate)
{
    waiters_wake(&gate->lenders, NULL);
    for (weir_job *job; has_slot(gate) && (job = first_in_line(gate));) {
        if (!is_time(gate)) {
            time_line(gate);
            return;
        }
        const enum job_place place = job->place;
        job_unpark(job);
        take_slot(job, place);
        job_schedule(job, 0);
    }
}

void gate_note_start(weir_job *job)
{
    const struct gate *kind_gate = job->kind->gate;
    if (kind_gate && kind_gate->ceiling == 1 && kind_gate->used == 1)
        job->held |= HELD_ALONE;
    if (job->held & HELD_LAUNCH) {
        struct gate *gate = &job->group->gate;
        job->held &= (uint8_t)~HELD_LAUNCH;
        gate->launching = false;
        gate->next_start = clock_deadline(gate->interval);
        gate_admit(gate);
    }
}

void gates_leave(weir_job *job)
{
    const uint8_t held = job->held;
    job->held &= HELD_TIMER;
    if (held & HELD_KIND_SLOT) {
        job->kind->gate->used--;
        gate_admit(job->kind->gate);
    }
    if ((held & HELD_GROUP_SLOT) && !(held & HELD_BORROWED)) {
        struct gate *gate = &job->group->gate;
        gate->used--;
        if (held & HELD_LAUNCH)
            gate->launching = false;
        gate_admit(gate);
    }
}

/* Sends a job that could not start back to the front of its kind's line. */
void gate_requeue(weir_job *job)
{
    struct gate *gate = job->kind->gate;
    job->held &= (uint8_t) ~(HELD_KIND_SLOT | HELD_ALONE);
    gate->used--;
    if (job_is_cancelled(job)) {
        job_post(job);
    } else {
        struct list *line = job->urgent ? &gate->urgent : &gate->line;
        job_park(job, PLACE_KIND_GATE);
        list_remove(line, &job->link);
        list_prepend(line, &job->link);
    }
    gate_admit(gate);
}
