/* weir-ledger: independent processes and machines share one list of jobs, and each job runs once.
 * weir-ledger(3) is the full reference. Conventions are those of <weir.h>.
 *
 *     weir_ledger_open(&ledger, "sweep.db", NULL);      or a postgresql:// URL
 *     weir_ledger_add(ledger, "train", config, len);    every process adds the same list
 *     weir_ledger_work(ledger, pool, start, NULL);      start() runs each job that this one claims
 *     weir_ledger_close(ledger);
 *
 * SPDX-License-Identifier: MIT */
#ifndef WEIR_LEDGER_H
#define WEIR_LEDGER_H

#include <weir.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define WEIR_LEDGER_MAX_JOBS 1000000000
#define WEIR_LEDGER_MAX_CONFIG (16 << 20) /* bytes of command and config together */
#define WEIR_LEDGER_MAX_OUTPUT (1 << 20)  /* the last this many bytes of a job's output are kept */
#define WEIR_LEDGER_MAX_STDERR (4 << 10)  /* ... and of its standard error */

typedef struct weir_ledger weir_ledger;

typedef enum {
    WEIR_LEDGER_PENDING,
    WEIR_LEDGER_RUNNING,
    WEIR_LEDGER_SUCCEEDED,
    WEIR_LEDGER_FAILED,
    WEIR_LEDGER_CUT_SHORT /* interrupted, or its runner died */
} weir_ledger_state;

/* On any thread: the ledger is waiting for its server or its disk, and this is why. */
typedef void weir_notice_fn(const char *text, void *ctx);

typedef struct {
    size_t size;
    bool read_only; /* never creates or changes anything */
    char reserved[15 - sizeof(size_t)];
    weir_ns lease_ns;    /* a runner on another machine that is silent this long is dead; 30 s */
    weir_ns patience_ns; /* how long to go on trying to reach a server that went away; 10 min */
    weir_notice_fn *notice;
    void *ctx;
} weir_ledger_opts;
#define WEIR_LEDGER_OPTS(...) WEIR_OPTS_(weir_ledger_opts, __VA_ARGS__)

/* Unless memory ran out, *ledger is set on failure too: ask it for the error, then close it. */
int weir_ledger_open(weir_ledger **ledger, const char *path_or_url, const weir_ledger_opts *opts);
/* Why the ledger has failed, in words that hold no password. Every later call fails as well. */
const char *weir_ledger_error(weir_ledger *ledger);
int weir_ledger_close(weir_ledger *ledger); /* stores what has been added; no other call may run */

/* Puts a job on this handle's list. Its key comes from `command`, `config`, and how often the same
 * pair is already on the list. Jobs are stored in batches, at the latest by the next other call. */
int weir_ledger_add(weir_ledger *ledger, const char *command, const void *config, size_t len);

/* ---- Working ---- */

/* A job that this process is to run. It lasts until `report` has returned. */
typedef struct {
    const char *key;     /* 32 hex digits, the same in every run */
    const char *command; /* as added here: nothing that is run is read from the database */
    const char *config;  /* NUL-terminated */
    size_t config_len;
    uint64_t index;  /* on this handle's list, from 0 */
    uint64_t id;     /* its place in the whole ledger, from 1 */
    uint64_t number; /* from 1, and its own for good: among its list's jobs, or else its id */
    /* For `report`: what was stored, which need not be what the job's own result says. */
    weir_ledger_state state;
    unsigned reserved;
} weir_claim;

/* Calls weir_claim_start or weir_claim_spawn, and returns what that returned. If it fails, the job
 * is handed back and no more are claimed. */
typedef int weir_claim_fn(weir_claim *claim, void *ctx);
/* The job has ended, and is borrowed. If `stored`, its outcome is on disk. If not, it never
 * started, or another runner has taken it over, or the ledger has failed. */
typedef void weir_report_fn(const weir_claim *claim, weir_job *job, bool stored, void *job_ctx);

typedef struct {
    size_t size;
    size_t at_once;         /* how many jobs the pool runs at a time; default: its workers */
    weir_report_fn *report; /* for each job that was started, in the order that they ended */
    void *ctx;
    bool resume;        /* also claim jobs cut short, but not those cancelled in this call */
    bool resume_failed; /* ... and those that had failed before this call */
    bool open_ended;    /* another thread is still adding: go on until weir_ledger_end_list */
    bool rerun;         /* first make the list pending again, but for jobs that are running */
    char reserved[4];
} weir_work_opts;
#define WEIR_WORK_OPTS(...) WEIR_OPTS_(weir_work_opts, __VA_ARGS__)

/* Claims and runs jobs of this handle's list until there is none left to claim. `start` and
 * `report` run on the calling thread, which is outside the pool, and may add jobs. Returns how many
 * jobs of the list have failed or been cut short, whoever ran them. Jobs left pending by a stop or
 * a cancelled pool are not in that number: see weir_ledger_count. */
int weir_ledger_work(weir_ledger *ledger, weir_pool *pool, weir_claim_fn *start,
                     const weir_work_opts *opts);
int weir_ledger_end_list(weir_ledger *ledger); /* for good: later calls are not open-ended */
/* For good: claim no more, and hand back what has not started. Running jobs are left to the pool.
 */
int weir_ledger_stop(weir_ledger *ledger);
/* The same, on a signal. It may have reached the jobs first, so one that has only just failed is
 * stored as cut short. */
int weir_ledger_interrupt(weir_ledger *ledger);
int weir_ledger_pause(weir_ledger *ledger, bool paused); /* meanwhile nothing more is claimed */
/* Around stopping this process for Ctrl-Z, on one thread: it then holds no database lock. */
int weir_ledger_suspend(weir_ledger *ledger);
int weir_ledger_continue(weir_ledger *ledger);

/* As weir_start and weir_spawn. A child finds the key in WEIR_JOB_KEY, and its output is stored. */
int weir_claim_start(weir_claim *claim, weir_job_fn *fn, void *arg, const weir_job_opts *opts);
int weir_claim_spawn(weir_claim *claim, const weir_command *cmd, const weir_job_opts *opts);
/* From inside a claim's function: sets the output that is stored. */
int weir_claim_set_output(weir_claim *claim, const void *data, size_t len);
/* From its function or its `done`: the job is stored as failed, for this cause. */
int weir_claim_fail(weir_claim *claim, const char *cause);

/* ---- Reading ---- */

typedef struct {
    size_t size;
    size_t runners; /* alive now */
    uint64_t pending, running, succeeded, failed, cut_short;
    double rate;           /* jobs ended each second, since the oldest live runner joined */
    int64_t last_ended_ns; /* since 1970; 0 if no job has ended */
} weir_ledger_counts;
/* clang-format off */
#define WEIR_LEDGER_COUNTS_INIT {.size = sizeof(weir_ledger_counts)}
/* clang-format on */

typedef enum { WEIR_WHOLE_LEDGER, WEIR_OWN_LIST } weir_ledger_scope;
int weir_ledger_count(weir_ledger *ledger, weir_ledger_scope scope, weir_ledger_counts *counts);

/* One job. Its strings are NUL-terminated and borrowed. */
typedef struct {
    const char *key, *command, *config;
    const char *cause; /* as weir_result_str words it; "" until it has ended */
    const char *host;  /* of its latest runner; "" if it has had none */
    const char *output;
    size_t config_len, output_len;
    uint64_t output_dropped; /* bytes that came before `output` */
    int64_t started_ns;      /* since 1970; 0 if it has not */
    weir_ns wall_ns;
    weir_ledger_state state;
    int pid, code, signal;
    unsigned runs, crashes;
    uint64_t id;
    weir_ns cpu_ns;      /* 0 if it is not known, as for a function */
    uint64_t peak_bytes; /* 0 if it is not known */
    const char *err;     /* the end of its standard error */
    size_t err_len;
    bool is_listed; /* this handle has added it */
    char reserved[7];
} weir_ledger_row;

typedef int weir_row_fn(const weir_ledger_row *row, void *ctx); /* other than 0 stops the walk */
#define WEIR_LEDGER_ONLY(state) (1U << (state))

/* Walks the jobs in the order that they were first added. `states` is 0 for all, or
 * WEIR_LEDGER_ONLY values joined with |. Returns what `fn` last returned. */
int weir_ledger_each(weir_ledger *ledger, unsigned states, weir_row_fn *fn, void *ctx);

typedef struct {
    size_t size;
    unsigned states;
    bool list_only; /* those with the command of weir_ledger_begin_list */
    bool no_output; /* leave `output` and `err` empty */
    char reserved[10 - sizeof(size_t)];
    uint64_t after; /* only jobs with a higher id */
} weir_walk_opts;
#define WEIR_WALK_OPTS(...) WEIR_OPTS_(weir_walk_opts, __VA_ARGS__)
int weir_ledger_each_with(weir_ledger *ledger, const weir_walk_opts *opts, weir_row_fn *fn,
                          void *ctx);
const char *weir_ledger_state_str(weir_ledger_state state); /* "pending", "cut short" */

/* ---- A list for one command, whose jobs depend on the working directory ---- */

/* If the command has so far run only in another directory. */
typedef enum {
    WEIR_ASK,       /* give -EXDEV */
    WEIR_SAME_JOBS, /* share them with that directory */
    WEIR_NEW_JOBS
} weir_elsewhere;

/* For a job that was stored in format 1: its identity if it belongs to this list, or else NULL. The
 * text must last until the next call. */
typedef const char *weir_identify_fn(const weir_ledger_row *row, void *ctx);
/* Gets each job that is added, in order, with the state that it has now. */
typedef void weir_preview_fn(const weir_claim *job, void *ctx);

typedef struct {
    size_t size;
    const char *command;
    weir_identify_fn *identify;
    weir_preview_fn *preview; /* lets a read_only handle add jobs, which are only looked up */
    void *ctx;
    weir_elsewhere elsewhere;
    bool has_batches; /* some job holds several values; a handle that began without gets -EBUSY */
    bool update_configs; /* a job that is known gets the config that it is added with now */
    char reserved[2];
} weir_list_opts;
#define WEIR_LIST_OPTS(...) WEIR_OPTS_(weir_list_opts, __VA_ARGS__)

/* Before any job is added. Returns 1 if the list has ever had batches, and otherwise 0. */
int weir_ledger_begin_list(weir_ledger *ledger, const weir_list_opts *opts);
/* As weir_ledger_add, with the list's command. The key comes from `identity` and not from `config`,
 * which can then hold notes that may change. */
int weir_ledger_add_as(weir_ledger *ledger, const char *identity, const void *config, size_t len);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
