/* The life cycle of a job. Every move is made here, by try_move.
 *
 *     NEW -> WAIT_DEPS -> WAIT_TIME -> WAIT_LIMITS -> QUEUED -> RUNNING
 *                             ^                         |  ^       |
 *                             |                    WAIT_RESUME     |
 *                             '---------- again, retry ------------+
 *                                                                  v
 *                          ENDED <- DELIVERING <- DONE_QUEUED <- WAIT_TURN
 *
 * A job skips the states that it has no need of. A detached job skips QUEUED. A cancel, or a
 * timeout in the middle of an attempt, takes a job out of whichever state it is waiting in. */
#include "job/internal.h"

#include "os/fd.h"

#include <errno.h>

#define SHORTEST_RECHECK WEIR_MS(10) /* of a timeout whose clock is standing still */

enum { MAX_DOUBLINGS = 6 };

/* ---- Moves ---- */

#define TO(state) (1U << JOB_##state)
#define TO_WAIT (TO(WAIT_TIME) | TO(WAIT_LIMITS) | TO(WAIT_RESUME) | TO(QUEUED))
#define TO_FINAL (TO(WAIT_TURN) | TO(DONE_QUEUED) | TO(ENDED))

static const unsigned moves[] = {
    [JOB_NEW] = TO(WAIT_DEPS) | TO_WAIT | TO(RUNNING) | TO_FINAL,
    [JOB_WAIT_DEPS] = TO_WAIT | TO(RUNNING) | TO_FINAL,
    [JOB_WAIT_TIME] = TO_WAIT | TO(RUNNING) | TO_FINAL,
    [JOB_WAIT_LIMITS] = TO_WAIT | TO(RUNNING) | TO_FINAL,
    [JOB_WAIT_RESUME] = TO_WAIT | TO(RUNNING) | TO_FINAL,
    [JOB_QUEUED] = TO_WAIT | TO(RUNNING) | TO_FINAL,
    [JOB_RUNNING] = TO_WAIT | TO(RUNNING) | TO_FINAL | TO(DELIVERING),
    [JOB_WAIT_TURN] = TO(DONE_QUEUED) | TO(ENDED),
    [JOB_DONE_QUEUED] = TO(DELIVERING),
    [JOB_DELIVERING] = TO(ENDED),
    [JOB_ENDED] = 0,
};

struct move {
    enum job_state from, to;
    unsigned unless; /* flags that forbid it */
    unsigned drops;  /* references */
};

/* Returns the new word, or 0 if the job was not as the move expects. */
static inline unsigned try_move(weir_job *job, struct move move)
{
    debug_assert(moves[move.from] >> move.to & 1);
    unsigned word = load_relaxed(job->word), next;
    OS_PUBLISH(&job->word);
    do {
        if ((word & (JOB_STATE | move.unless)) != move.from)
            return 0;
        next = word - move.from + move.to - move.drops * JOB_REF;
        if (word & JOB_PLANNED)
            assert_held(&job->sched->lock);
        if (move.from == JOB_NEW && !(word & JOB_PLANNED)) { /* no other thread knows of it */
            store_relaxed(job->word, next);
            break;
        }
    } while (!atomic_compare_exchange_weak(&job->word, &word, next));
    OS_OBSERVE(&job->word);
    return next;
}

static bool is_waiting(enum job_state state)
{
    return (state >= JOB_WAIT_DEPS && state <= JOB_WAIT_RESUME) || state == JOB_WAIT_TURN;
}

static bool has_all_its_slots(const weir_job *job)
{
    for (enum hold hold = 0; hold < HOLD_COUNT; hold++)
        if (holds_limit(job, hold) && !job_holds(job, hold))
            return false;
    return true;
}

/* What must be true of a planned job as it enters a state. */
static bool fits_state(const weir_job *job, enum job_state state, const struct list *list)
{
    switch (state) {
    case JOB_WAIT_DEPS: return !job->holds && list == &job->plan.after->dependants;
    case JOB_WAIT_TIME: return !job->holds && !list && job->sched->timers.is_started;
    case JOB_WAIT_LIMITS: return list && !limit_has_room(job->plan.limit);
    case JOB_WAIT_RESUME: return !job->is_in_attempt && has_all_its_slots(job);
    case JOB_QUEUED: return job->fn && has_all_its_slots(job);
    case JOB_RUNNING: return !list && has_all_its_slots(job);
    default: return job->result.state != 0 && !job->holds && !job->wants_call;
    }
}

/* For a planned job, under the lock. `list` is where it is to be found in its new state. */
static void move_to(weir_job *job, enum job_state to, struct list *list)
{
    const enum job_state from = job_state(job);
    debug_assert(fits_state(job, to, list));
    job->sched->waiting = job->sched->waiting + is_waiting(to) - is_waiting(from);
    job_relist(job, list);
    if (to == JOB_RUNNING)
        job->plan.borrower = NULL;
    heap_remove(&job->plan.timer.node);
    try_move(job, (struct move){.from = from, .to = to});
    if (job->sched->sleepers_inside.first)
        sleepers_note_move(job);
}

/* ---- Attempts and callbacks. For whoever owns the job. ---- */

static weir_ns job_now(const weir_job *job)
{
    return job->fn ? clock_now() : job->body->kind->now(job->body);
}

weir_ns job_time_left(const weir_job *job)
{
    if (!job->is_in_attempt || job->timeout == WEIR_FOREVER)
        return WEIR_FOREVER;
    const weir_ns left = job->deadline - job_now(job);
    return left > 0 ? left : 0;
}

bool job_is_cancelled(const weir_job *job)
{
    return (load_relaxed(job->word) & JOB_CANCELLED) || load_relaxed(job->sched->is_cancelled);
}

/* A pause holds new attempts only. */
static bool must_pause(const weir_job *job)
{
    return !job->is_in_attempt && pool_is_paused(job->sched->pool);
}

static bool may_begin(const weir_job *job)
{
    return !job_is_cancelled(job) && !must_pause(job) && job_time_left(job) > 0;
}

static void begin_attempt_if_new(weir_job *job)
{
    if (job->is_in_attempt)
        return;
    job->is_in_attempt = true;
    job->result.attempts++;
    if (job->timeout != WEIR_FOREVER)
        job->deadline = clock_add(job_now(job), job->timeout);
}

/* Up to a quarter is added, so that jobs which failed together do not retry together. */
static weir_ns backoff(const weir_job *job)
{
    weir_ns delay = job->backoff;
    if (delay == 0)
        return 0;
    for (unsigned i = 1; i < job->result.attempts && i <= MAX_DOUBLINGS; i++)
        delay = clock_add(delay, delay);
    const uint64_t noise = ((uint64_t)clock_now() ^ (uintptr_t)job) * 0x9e3779b97f4a7c15U;
    return clock_add(delay, (weir_ns)((noise ^ noise >> 32) % ((uint64_t)delay / 4 + 1)));
}

static void call_done(weir_job *job, struct worker *self)
{
    struct worker_data *data = worker_data(self);
    struct frame frame = {.job = job, .outer = data->frame};
    assert_no_lock_held();
    data->frame = &frame;
    job->done(job, job->ctx);
    data->frame = frame.outer;
}

/* ---- Queueing a planned job. From here to sched_unlock, all is under the lock. ---- */

static struct list *runnable_list(const weir_job *job)
{
    return job->group ? &job->group->runnable : NULL;
}

/* A cancel is often followed by a wait, so its `done` goes ahead of queued work. */
static void post(weir_job *job)
{
    const bool is_urgent = (job->is_urgent && !job->gave_way) || job_is_cancelled(job);
    /* The worker that takes the ticket needs the lock before it can drop this reference. */
    if (pool_post(job->sched->pool, &job->plan.ready, is_urgent, &job->sched->wakeups))
        job_retain(job);
}

/* ---- Ending. The result is final, then `done` runs, and only then is anything released. ---- */

static void release_dependants(weir_job *job)
{
    list_each (it, &job->dependants) {
        weir_job *dependant = job_at(it);
        dependant->plan.after = NULL;
        if (job->result.state != WEIR_SUCCEEDED)
            job_mark(dependant, JOB_CANCELLED);
        job_nudge(dependant);
    }
}

static void leave_group(weir_job *job)
{
    weir_group *group = job->group;
    list_remove(&group->members, &job->member);
    group->unsuccessful += job->result.state != WEIR_SUCCEEDED;
    if (group->opts.collect) {
        if (!group->collected.first && group->fd >= 0)
            os_event_raise(group->fd);
        job_retain(job);
        list_append(&group->collected, &job->member);
    }
    weir_job *next = member_at(group->members.first);
    if (group->opts.ordered && next && job_state(next) == JOB_WAIT_TURN)
        job_nudge(next);
}

static void end(weir_job *job, struct worker *self)
{
    struct sched *sched = job->sched;
    counts_note_end(sched, self, job->result.state);
    move_to(job, JOB_ENDED, NULL);
    release_dependants(job);
    if (!job->group)
        list_remove(&sched->ungrouped, &job->member);
    else if (!job->is_plain_member)
        leave_group(job);
    sleepers_note_end(job);
    sched->planned--;
    job_unref(job, self);
}

static void deliver(weir_job *job, struct worker *self)
{
    move_to(job, JOB_DELIVERING, NULL);
    sched_unlock(job->sched);
    call_done(job, self);
    os_lock(&job->sched->lock);
    end(job, self);
}

/* `self` is a worker that may call `done` at once, or NULL. */
static void take_turn(weir_job *job, struct worker *self)
{
    const weir_group *group = job->group;
    if (group && group->opts.ordered && group->members.first != &job->member) {
        move_to(job, JOB_WAIT_TURN, NULL);
    } else if (!job->done) {
        end(job, self);
    } else if (self) {
        deliver(job, self);
    } else {
        move_to(job, JOB_DONE_QUEUED, runnable_list(job));
        post(job);
    }
}

static void conclude(weir_job *job, weir_state state, struct worker *self)
{
    weir_group *group = job->group;
    job->result.state = state;
    job->gave_way = false;
    if (group && (state == WEIR_FAILED || state == WEIR_TIMED_OUT) &&
        ++group->failures == group->opts.max_failures)
        group_cancel(group, group->opts.let_finish);
    holds_give_back_all(job);
    take_turn(job, self);
}

/* ---- Going forward ---- */

/* Has the timer look at the job when its wait or its attempt runs out. */
static void set_timer(weir_job *job, weir_ns shortest)
{
    const weir_ns left = job_time_left(job);
    weir_ns due =
        left == WEIR_FOREVER ? left : clock_add(clock_now(), left > shortest ? left : shortest);
    if (job_state(job) == JOB_WAIT_TIME && job->plan.wakes_at < due)
        due = job->plan.wakes_at;
    timer_set(&job->sched->timers, &job->plan.timer, due);
}

static void on_timer(struct timer *timer)
{
    weir_job *job = container_of(timer, weir_job, plan.timer);
    if (job_time_left(job) == 0 ||
        (job_state(job) == JOB_WAIT_TIME && clock_passed(job->plan.wakes_at)))
        job_nudge(job);
    else
        set_timer(job, SHORTEST_RECHECK);
}

static void request_call(weir_job *job)
{
    job->wants_call = true;
    job_relist(job, runnable_list(job));
    if (job_holds(job, HOLD_PROCESS_SLOT))
        list_append(&job->sched->slot_calls, &job->body->link);
    post(job);
    sleepers_note_move(job);
}

static void fail_attempt(weir_job *job, weir_state state, bool may_retry, struct worker *self);

/* Takes a job that is not running to the next state that it must stay in. With `has_ticket`, the
 * caller has seen to it that a worker will come. */
static void advance(weir_job *job, bool has_ticket)
{
    struct sched *sched = job->sched;
    struct plan *plan = &job->plan;
    const enum job_state state = job_state(job);
    struct limit *limit;

    if (state == JOB_WAIT_TURN) {
        take_turn(job, NULL);
    } else if (job_is_cancelled(job)) {
        conclude(job, WEIR_CANCELLED, NULL);
    } else if (job_time_left(job) == 0) {
        fail_attempt(job, WEIR_TIMED_OUT, true, NULL);
    } else if (state == JOB_NEW && plan->after) {
        move_to(job, JOB_WAIT_DEPS, &plan->after->dependants);
    } else if (job->delay > 0) {
        move_to(job, JOB_WAIT_TIME, NULL);
        plan->wakes_at = clock_deadline(job->delay);
        job->delay = 0;
        set_timer(job, 0);
    } else if ((limit = holds_take(job))) {
        plan->limit = limit;
        move_to(job, JOB_WAIT_LIMITS, limit_line(limit, job->is_urgent));
        set_timer(job, 0);
    } else if (must_pause(job) && !has_ticket) {
        move_to(job, JOB_WAIT_RESUME, &sched->paused);
    } else if (job->fn) {
        move_to(job, JOB_QUEUED, runnable_list(job));
        if (!has_ticket)
            post(job);
    } else {
        move_to(job, JOB_RUNNING, NULL);
        if (job->body->kind->start(job->body))
            request_call(job);
    }
}

static void fail_attempt(weir_job *job, weir_state state, bool may_retry, struct worker *self)
{
    const bool is_halted = job->group && load_relaxed(job->group->is_cancelled);
    if (!may_retry || is_halted || job->result.attempts >= job->max_attempts) {
        conclude(job, state, self);
        return;
    }
    job->is_in_attempt = false;
    job_relist(job, NULL); /* first, or it could be admitted to what it gives back */
    holds_give_back_all(job);
    job->delay = backoff(job);
    advance(job, false);
}

static void go_again(weir_job *job, struct worker *self)
{
    const weir_ns delay = job->fn ? job->delay : job->body->again_ns;
    const int rc =
        delay > 0 || job->timeout != WEIR_FOREVER ? timers_start(&job->sched->timers) : 0;
    if (rc < 0) {
        job->result.error = -rc;
        job->result.cause = WEIR_CAUSE_START;
        fail_attempt(job, WEIR_FAILED, true, self);
        return;
    }
    job->gave_way = delay == 0;
    job->delay = delay;
    holds_give_back_all(job);
    advance(job, false);
}

/* Acts on the verdict of a job that is RUNNING. */
static void finish(weir_job *job, enum verdict verdict, struct worker *self)
{
    debug_assert(job_state(job) == JOB_RUNNING && !job->wants_call && !job->plan.borrower);
    if (verdict == VERDICT_SUCCESS)
        conclude(job, WEIR_SUCCEEDED, self);
    else if (job_is_cancelled(job))
        conclude(job, WEIR_CANCELLED, self);
    else if (verdict == VERDICT_NOT_STARTED)
        advance(job, false);
    else if (verdict == VERDICT_AGAIN)
        go_again(job, self);
    else
        fail_attempt(job, verdict == VERDICT_TIMED_OUT ? WEIR_TIMED_OUT : WEIR_FAILED,
                     verdict != VERDICT_HOPELESS, self);
}

/* Until sched_unlock finds no planned job. */
static void keep_pool_open(struct sched *sched)
{
    if (!sched->is_pending)
        pool_add_pending(sched->pool);
    sched->is_pending = true;
}

static void add_plan(weir_job *job)
{
    struct sched *sched = job->sched;
    job->plan = (struct plan){.timer.fire = on_timer};
    job_mark(job, JOB_PLANNED);
    if (!job->group)
        list_append(&sched->ungrouped, &job->member);
    sched->planned++;
    keep_pool_open(sched);
}

void sched_advance(struct sched *sched)
{
    while (sched->nudged.first)
        advance(job_at(sched->nudged.first), false);
}

/* The pending work is dropped last, when every job that has ended has let its successors go. */
void sched_unlock(struct sched *sched)
{
    sched_advance(sched);
    if (sched->is_pending && sched->planned == 0) {
        sched->is_pending = false;
        pool_drop_pending(sched->pool, &sched->wakeups);
    }
    const struct wakeups wakeups = sched->wakeups;
    sched->wakeups.first = NULL;
    os_unlock(&sched->lock);
    if (wakeups.first)
        pool_wake(wakeups);
}

/* ---- Starting out ---- */

static void run_ticket(void *arg);

static int issue_ticket(weir_job *job, struct worker *self, struct wakeups *wakeups)
{
    const struct task ticket = {run_ticket, job};
    return self ? pool_push(self, ticket, &job->position, wakeups)
                : pool_offer(job->sched->pool, ticket, wakeups);
}

int job_queue_plain(weir_job *job, struct worker *self, struct wakeups *wakeups)
{
    store_relaxed(job->word, load_relaxed(job->word) + JOB_REF);
    try_move(job, (struct move){.from = JOB_NEW, .to = JOB_QUEUED});
    return issue_ticket(job, self, wakeups);
}

/* A job that can start at once goes through the ring, to keep its place among the tasks and to be
 * bound by the capacity. The ticket comes first, because it can be refused. A worker that takes it
 * must wait for our lock, and so finds the job ready. */
int job_launch(weir_job *job, struct worker *self, weir_job *after)
{
    const bool awaits = after && job_mark(after, JOB_WATCHED) != JOB_ENDED;
    const bool is_doomed = after && !awaits && after->result.state != WEIR_SUCCEEDED;
    const bool has_ticket =
        job->fn && !awaits && !is_doomed && !job->delay && !job->is_urgent && holds_are_free(job);
    store_relaxed(job->word, load_relaxed(job->word) + JOB_PLANNED + (has_ticket ? JOB_REF : 0) +
                                 (is_doomed ? JOB_CANCELLED : 0));
    const int rc = has_ticket ? issue_ticket(job, self, &job->sched->wakeups) : 0;
    if (rc < 0)
        return rc;
    add_plan(job);
    job->plan.after = awaits ? after : NULL;
    if (job->group) {
        list_append(&job->group->members, &job->member);
        job->group->has_had_detached |= !job->fn;
    }
    advance(job, has_ticket);
    return 0;
}

/* ---- Running ---- */

static enum verdict call_function(weir_job *job, struct worker *self)
{
    struct worker_data *data = worker_data(self);
    struct frame frame = {.job = job, .outer = data->frame};
    job->result.code = job->result.error = 0;
    job->result.cause = WEIR_CAUSE_NONE;
    assert_no_lock_held();
    data->frame = &frame;
    const int code = job->fn(job, job->arg);
    data->frame = frame.outer;

    /* The function's own use of this number is told apart by the result, which weir_again sets. */
    const bool is_again = code == AGAIN_CODE && job->result.code == AGAIN_CODE;
    job->result.code = is_again ? 0 : code;
    if (code == 0)
        return VERDICT_SUCCESS;
    return job_time_left(job) == 0 ? VERDICT_TIMED_OUT : is_again ? VERDICT_AGAIN : VERDICT_FAILURE;
}

static void end_plain(weir_job *job, enum job_state from, struct worker *self)
{
    struct sched *sched = job->sched;
    counts_note_end(sched, self, WEIR_SUCCEEDED);
    const unsigned word = try_move(job, (struct move){from, JOB_ENDED, JOB_WATCHED, .drops = 1});
    if (word == 0) {
        os_lock(&sched->lock);
        try_move(job, (struct move){.from = from, .to = JOB_ENDED});
        release_dependants(job);
        sleepers_note_end(job);
        sched_unlock(sched);
        job_unref(job, self);
    } else if (word < JOB_REF) {
        alloc_recycle(job, self);
    }
}

/* With no lock. The caller has moved it to RUNNING. */
static void run_plain(weir_job *job, struct worker *self)
{
    enum verdict verdict = VERDICT_NOT_STARTED;
    if (may_begin(job)) {
        begin_attempt_if_new(job);
        verdict = call_function(job, self);
    }
    if (unlikely(verdict != VERDICT_SUCCESS)) {
        struct sched *sched = job->sched;
        os_lock(&sched->lock);
        add_plan(job);
        finish(job, verdict, self);
        sched_unlock(sched);
        return;
    }
    job->result.state = WEIR_SUCCEEDED;
    if (job->done) {
        try_move(job, (struct move){.from = JOB_RUNNING, .to = JOB_DELIVERING});
        call_done(job, self);
    }
    end_plain(job, job->done ? JOB_DELIVERING : JOB_RUNNING, self);
}

static bool claim_plain(weir_job *job, unsigned tickets)
{
    return try_move(job, (struct move){JOB_QUEUED, JOB_RUNNING, JOB_PLANNED, .drops = tickets});
}

/* Taking the ticket back keeps a recursion from filling the deque with spent ones. */
static bool retract_ticket(weir_job *job, struct worker *self)
{
    return pool_retract(self, (struct task){run_ticket, job}, job->position);
}

bool job_run_plain(weir_job *job, struct worker *self)
{
    if (!claim_plain(job, 0))
        return false;
    if (retract_ticket(job, self))
        atomic_fetch_sub(&job->word, JOB_REF); /* never the last, as the job has its own */
    run_plain(job, self);
    return true;
}

static void run_callback(weir_job *job, struct worker *self)
{
    struct worker_data *data = worker_data(self);
    struct frame frame = {.job = job, .outer = data->frame};
    job->wants_call = false;
    job_relist(job, NULL);
    if (job_holds(job, HOLD_PROCESS_SLOT))
        list_remove(&job->sched->slot_calls, &job->body->link);
    sched_unlock(job->sched);
    data->frame = &frame;
    const enum verdict verdict = job->body->kind->call_back(job->body);
    data->frame = frame.outer;
    os_lock(&job->sched->lock);
    if (verdict != VERDICT_PENDING)
        finish(job, verdict, self);
}

static void run_planned(weir_job *job, struct worker *self)
{
    const enum job_state state = job_state(job);
    if (!job->fn)
        worker_skip_search(self);
    if (state == JOB_DONE_QUEUED) {
        deliver(job, self);
    } else if (state == JOB_RUNNING) {
        run_callback(job, self);
    } else if (!may_begin(job)) {
        advance(job, false);
    } else {
        move_to(job, JOB_RUNNING, NULL);
        job->gave_way = false;
        begin_attempt_if_new(job);
        holds_note_start(job);
        sched_unlock(job->sched);
        const enum verdict verdict = call_function(job, self);
        os_lock(&job->sched->lock);
        finish(job, verdict, self);
    }
}

/* A ticket is only a reason to look. A waiter or a cancel may have got to the job first. */
static void run_ticket(void *arg)
{
    weir_job *job = arg;
    struct worker *self = pool_current_worker();
    struct sched *sched = job->sched;
    if (claim_plain(job, 1)) {
        run_plain(job, self);
        return;
    }
    if (job_word(job) & JOB_PLANNED) {
        os_lock(&sched->lock);
        if (job_is_runnable(job))
            run_planned(job, self);
        sched_unlock(sched);
    }
    job_unref(job, self);
}

void job_run_ready(void *entry)
{
    run_ticket(container_of(entry, weir_job, plan.ready));
}

void job_run(weir_job *job, struct worker *self)
{
    struct sched *sched = job->sched;
    job_retain(job);
    if (job_word(job) & JOB_PLANNED) {
        if (pool_withdraw(sched->pool, &job->plan.ready) || retract_ticket(job, self))
            job_unref(job, self);
        run_planned(job, self);
        sched_advance(sched);
    } else {
        sched_unlock(sched);
        job_run_plain(job, self);
        os_lock(&sched->lock);
    }
    job_unref(job, self);
}

/* ---- A detached job's execution ---- */

bool job_begin(weir_job *job)
{
    os_lock(&job->sched->lock);
    const bool may = may_begin(job);
    job->begins_attempt = !job->is_in_attempt;
    if (may) {
        begin_attempt_if_new(job);
        holds_note_start(job);
    }
    sched_unlock(job->sched);
    return may;
}

void job_undo_begin(weir_job *job)
{
    os_lock(&job->sched->lock);
    if (job->begins_attempt) {
        job->is_in_attempt = false;
        job->result.attempts--;
        if (job->group && load_relaxed(job->group->is_cancelled)) /* it was spared as running */
            job_cancel(job);
    }
    sched_unlock(job->sched);
}

void job_request_call(weir_job *job)
{
    struct sched *sched = job->sched;
    os_lock(&sched->lock);
    request_call(job);
    sched_unlock(sched);
}

/* Not before a failure that may halt the group has been counted, or the next member would start. */
void job_let_next_start(weir_job *job, enum verdict coming)
{
    struct sched *sched = job->sched;
    if (coming != VERDICT_SUCCESS && job->group && job->group->opts.max_failures)
        return;
    os_lock(&sched->lock);
    if (job->wants_call && job_holds(job, HOLD_PROCESS_SLOT))
        list_remove(&sched->slot_calls, &job->body->link);
    holds_give_back(job, HOLD_PROCESS_SLOT);
    sched_unlock(sched);
}

void job_finish(weir_job *job, enum verdict verdict)
{
    struct sched *sched = job->sched;
    os_lock(&sched->lock);
    finish(job, verdict, NULL);
    sched_unlock(sched);
}

/* ---- Cancelling. Under the lock. ---- */

void job_cancel(weir_job *job)
{
    /* Before the claim, after which a worker can drop the ticket and find the pool drained. */
    if (job_mark(job, JOB_CANCELLED) == JOB_QUEUED)
        keep_pool_open(job->sched);
    if (claim_plain(job, 0)) { /* so that it need not wait for a ring that is long, or paused */
        add_plan(job);
        job_nudge(job);
        return;
    }
    const enum job_state state = job_state(job);
    if (state < JOB_RUNNING) {
        if (state == JOB_WAIT_DEPS && job->plan.after) {
            job->sched->shortcuts++;
            sleepers_wake_inside(job->sched);
        }
        job_nudge(job);
    } else if (state == JOB_RUNNING && !job->fn) {
        job->body->kind->stop(job->body);
    }
}

void group_cancel(weir_group *group, bool spares_running)
{
    os_lock(&group->lock);
    store_relaxed(group->is_cancelled, true);
    list_each (it, &group->untried)
        job_cancel(member_at(it));
    list_each (it, &group->tried)
        job_cancel(member_at(it));
    os_unlock(&group->lock);
    list_each (it, &group->members)
        if (!spares_running || !member_at(it)->is_in_attempt)
            job_cancel(member_at(it));
    counts_wake_producers(group->sched);
}

/* A borrower that has not started goes back to the front of the line. */
void job_recall_slot(weir_job *borrower)
{
    job_relist(borrower, NULL);
    holds_give_back_all(borrower);
    advance(borrower, false);
    if (job_state(borrower) == JOB_WAIT_LIMITS) {
        list_remove(borrower->plan.list, &borrower->plan.link);
        list_prepend(borrower->plan.list, &borrower->plan.link);
    }
}
