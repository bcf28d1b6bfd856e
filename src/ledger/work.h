/* One call of weir_ledger_work. A claim moves through four lists, under ledger->lock:
 *
 *     dbthread claims -> fresh -> caller starts -> live -> job ends -> ended
 *                   -> dbthread stores -> stored -> caller reports
 *
 * The database thread is a thread that talks to the database and runs no user code, so nothing that
 * the user does can delay a lease. It can itself be stuck on the network, so with a remote database
 * a second thread, the watchdog, stops the jobs before the lease runs out. */
#ifndef WEIR_LEDGER_WORK_H
#define WEIR_LEDGER_WORK_H

#include "base/list.h"
#include "ledger/ledger.h"

/* Claims are made this far ahead, so that short jobs share commits and long ones are not hoarded.
 */
#define WORK_HORIZON WEIR_MS(50)

enum claim_stage {
    CLAIM_WAITING,
    CLAIM_STARTED,
    CLAIM_REVOKED /* it is to be handed back, and must not start */
};

struct claim {
    weir_claim public;
    struct work *work;
    int64_t id, token;
    struct list_entry entry;
    struct buffer content;

    /* Under ledger->lock. */
    struct link link;
    enum claim_stage stage;
    bool abandoned; /* we have cancelled it ourselves */
    weir_job *job;  /* NULL until the pool has accepted it */
    weir_ns claimed_at, started_at;

    /* The user's, for our callbacks to pass on. */
    weir_job_fn *fn;
    void *arg, *ctx;
    weir_done_fn *done;
    weir_output_fn *on_output;
    weir_launch_fn *on_launch;

    /* The job's own while it runs, and then the database thread's. */
    struct buffer output;
    uint64_t dropped;
    weir_ledger_state outcome; /* pending: it never started */
    weir_ns wall;
    int code, signal;
    char cause[128];
    bool stored;
};

struct work {
    weir_ledger *ledger;
    weir_pool *pool;
    weir_work_opts opts;

    struct list fresh, live, ended, stored;
    size_t active;     /* fresh or live */
    size_t unreported; /* ended or stored */
    size_t ahead;      /* how many more than at_once may be active */
    weir_ns typical;   /* how long recent jobs took */
    weir_ns ended_since;
    weir_ns safe_until;          /* after this, others may soon take us for dead */
    bool halted;                 /* claim no more */
    bool finished;               /* the database thread has left */
    pthread_cond_t for_caller;   /* fresh or stored is not empty, or finished */
    pthread_cond_t for_watchdog; /* finished */
};

static inline struct claim *claim_of(struct link *link)
{
    return link ? container_of(link, struct claim, link) : NULL;
}

/* claim.c. All but the first two are under ledger->lock. */
int claim_new(struct claim **out, struct work *work, int64_t id, int64_t token);
void claim_free(struct claim *claim);
void claim_end(struct claim *claim);                      /* from live to ended */
void claim_abandon(struct claim *claim, bool if_started); /* one that is fresh or live */
void claims_abandon(struct work *work, bool if_started);

/* dbthread.h */
void *dbthread_main(void *work);

#endif
