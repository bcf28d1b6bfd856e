/* One call of weir_ledger_work. A claim moves through these lists, under ledger->lock:
 *
 *     claimed -> fresh -> the caller starts it -> live -> its job ends -> [held] -> ended
 *             -> committed -> stored -> the caller reports it
 *
 * The database thread claims and commits. It runs no user code, so nothing that the user does can
 * delay a lease. It can itself be stuck on the network, so with a remote database a second thread,
 * the watchdog, stops the jobs before the lease runs out. */
#ifndef WEIR_LEDGER_WORK_H
#define WEIR_LEDGER_WORK_H

#include "base/list.h"
#include "ledger/ledger.h"

/* Claims are made this far ahead, so that short jobs share commits and long ones are not hoarded.
 */
#define WORK_HORIZON WEIR_MS(50)
#define STALE_CLAIM WEIR_MS(250) /* a claim that has waited this long was made too early */

enum { MOST_AHEAD = 4096, MOST_PARKED = 8192 };
enum { MOST_UNSTORED_BYTES = 8 << 20 };

enum claim_stage {
    CLAIM_WAITING,
    CLAIM_STARTED,
    CLAIM_REVOKED /* it is to be handed back, and must not start */
};

/* What a fresh or live claim asks of the pool. */
enum demand {
    DEMAND_WAITING, /* it wants a slot */
    DEMAND_RUNNING, /* it has one, or waits for a time or a job of the user's choosing */
    DEMAND_PARKED,  /* it has started, and may be between two calls */
    DEMAND_REVOKED,
    DEMANDS
};

struct claim {
    weir_claim public;
    struct work *work;
    int64_t token;
    struct list_entry entry;
    struct buffer content;
    struct journal_slot *slot;

    /* Under ledger->lock. */
    struct link link;
    enum claim_stage stage;
    enum demand demand;
    const char *abandoned; /* why we have cancelled it ourselves, or NULL */
    weir_job *job;         /* NULL until the pool has accepted it */
    weir_ns claimed_at, started_at;

    /* The user's, for our callbacks to pass on. */
    weir_job_fn *fn;
    void *arg, *ctx;
    weir_done_fn *done;
    weir_output_fn *on_output;
    weir_launch_fn *on_launch;
    bool may_park, forwards_stderr;

    /* The job's own while it runs, and then the database thread's. */
    struct buffer output, err;
    struct outcome outcome;
    char cause[160];
    bool is_failed_by_user, stored;
    bool may_be_interrupted; /* it failed, and not by its timeout or the user's word */
};

struct work {
    weir_ledger *ledger;
    weir_pool *pool;
    weir_work_opts opts;
    /* By Slurm or systemd, whose signal a job may have caught and turned into any exit code. */
    bool is_supervised;
    struct journal *journal;

    struct list fresh, live, held, ended, stored;
    size_t active;           /* fresh or live */
    size_t demands[DEMANDS]; /* of those */
    size_t unreported;       /* held, ended or stored */
    size_t unstored_bytes;   /* of output */
    size_t ahead;            /* how many may wait while every slot is taken */
    size_t window;           /* how many may wait at all: it grows while claims start promptly */
    weir_ns typical;         /* how long recent jobs took */
    size_t typical_bytes;    /* ... and how much they wrote */
    weir_ns ended_since;
    weir_ns renewed_at;    /* when we asked for the lease that we have; 0 until we have joined */
    weir_ns longest_grace; /* that a job of ours may take to stop */
    bool has_revoked;      /* a claim, which has not been handed back yet */
    bool halted;           /* claim no more */
    bool finished;         /* the database thread has left */
    pthread_cond_t for_caller;   /* fresh or stored is not empty, or finished */
    pthread_cond_t for_watchdog; /* finished */
};

static inline struct claim *claim_of(struct link *link)
{
    return link ? container_of(link, struct claim, link) : NULL;
}

/* Under ledger->lock. After this, a job that we began to stop could outlive our lease. */
static inline weir_ns work_safe_until(const struct work *work)
{
    const weir_ns lease = work->ledger->opts.lease_ns;
    return work->renewed_at ? work->renewed_at + lease - lease / 30 - work->longest_grace
                            : WEIR_FOREVER;
}

/* claim.c: a claim's life. All but the first two are under ledger->lock. */
int claim_new(struct claim **out, struct work *work, int64_t id, int64_t number, int64_t token);
void claim_free(struct claim *claim);
void claim_enlist(struct claim *claim); /* as fresh */
void claim_set_demand(struct claim *claim, enum demand demand);
bool claim_begin(struct claim *claim);                /* false if it must not start after all */
void claim_end(struct claim *claim);                  /* it leaves `live` */
void claims_revoke(struct work *work, size_t spared); /* those that wait, but for the first few */
void claims_abandon(struct work *work, const char *why); /* started ones too */
weir_ns claims_release_held(struct work *work);          /* returns when the next is due */

/* Whether it failed as if by a signal that is about to reach us too. Such a claim is held a moment.
 */
bool claim_is_like_interrupt(const struct claim *claim);
extern const char lease_is_over[];

/* pace.c. Under ledger->lock. */
size_t pace_wanted(const struct work *work); /* how many to claim now */
void pace_note_start(struct work *work, weir_ns waited);
void pace_note_end(struct work *work, const struct outcome *outcome);
void pace_look_ahead(struct work *work); /* before each claim */
weir_ns pace_shed(
    struct work *work); /* hands back what was claimed too early; returns when to look again */

/* dbthread.c */
void *dbthread_main(void *work);

#endif
