/* weir: run functions and programs in parallel. weir(3) is the full reference.
 *
 *     weir_pool *pool;
 *     weir_pool_create(&pool, NULL);
 *     weir_submit(pool, fn, arg);          a call with no handle
 *     weir_spawn(pool, cmd, NULL, NULL);   a program
 *     failed = weir_pool_destroy(pool);    waits for all of it
 *
 * Calls return 0 or a count, and a negative errno on failure; a call that fails has accepted
 * nothing. Options may be NULL, and a zero field means the default. A timeout argument of 0 polls.
 * Every call is thread-safe. In the child of a fork, calls on an inherited pool give -ECHILD.
 *
 * "Inside" means in one of this pool's tasks, ranges, jobs or callbacks.
 *
 * SPDX-License-Identifier: MIT */
#ifndef WEIR_H
#define WEIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
/* In C++ these pointers last until the end of the full expression. */
#define WEIR_OPTS_(type, ...) (&static_cast<const type &>(type{.size = sizeof(type), __VA_ARGS__}))
template <size_t N> inline char *const *weir_argv_(const char *const (&argv)[N])
{
    return const_cast<char *const *>(argv);
}
#define WEIR_ARGV(...) weir_argv_({__VA_ARGS__, nullptr})
extern "C" {
#else
#define WEIR_OPTS_(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#define WEIR_ARGV(...) ((char *const *)(const char *const[]){__VA_ARGS__, NULL})
#endif

#pragma GCC visibility push(default)

typedef int64_t weir_ns; /* a duration on the monotonic clock */
#define WEIR_FOREVER INT64_MAX
#define WEIR_MS(n) ((weir_ns)((n)*INT64_C(1000000)))
#define WEIR_SEC(n) ((weir_ns)((n)*INT64_C(1000000000)))

#define WEIR_MAX_WORKERS 4096
#define WEIR_MAX_THREADS 16384
#define WEIR_MAX_CAPACITY (1 << 26)

typedef struct weir_pool weir_pool;
typedef struct weir_job weir_job;
typedef struct weir_group weir_group;

/* ---- Pool ---- */

typedef void weir_worker_fn(int index, void *ctx);

typedef struct {
    size_t size;
    size_t workers;               /* default: the CPUs this process may use */
    size_t capacity;              /* entries that may wait in the ring, exactly; default 8,192 */
    size_t processes;             /* children alive at once; default: the CPUs */
    size_t max_jobs;              /* unfinished jobs of every kind; default 65,536 */
    size_t stack_size;            /* of each worker; default 8 MiB */
    weir_ns idle_ns;              /* a worker idle this long retires; default: never */
    const char *name;             /* threads are named NAME-0, NAME-1...; default "weir" */
    weir_worker_fn *worker_start; /* on each worker thread, before its first task */
    weir_worker_fn *worker_stop;  /* ... and after its last */
    void *worker_ctx;
    /* Threads inside at once, spares and callers of weir_for included. Every worker index is below
     * it, and weir_pool_resize cannot pass it. Default: 256, or twice the workers if that is more.
     */
    size_t max_threads;
    size_t reserved;
} weir_pool_opts;
#define WEIR_POOL_OPTS(...) WEIR_OPTS_(weir_pool_opts, __VA_ARGS__)

typedef struct {
    size_t size;
    size_t workers;   /* threads on duty */
    size_t queued;    /* tasks and jobs that only need a worker */
    size_t running;   /* workers that are in a task or a job */
    size_t waiting;   /* jobs that wait for a time, a slot or another job */
    size_t processes; /* live children */
    size_t jobs;      /* unfinished jobs, wherever they are */
    size_t threads;   /* every worker index so far is below this */
    /* Jobs that have ended. Tasks have no outcome and are not counted. */
    uint64_t succeeded, failed, timed_out, cancelled;
    size_t max_threads; /* fixed at creation; every worker index is below it */
    size_t reserved;
} weir_stats;
/* clang-format off */
#define WEIR_STATS_INIT {.size = sizeof(weir_stats)}
/* clang-format on */

int weir_pool_create(weir_pool **pool, const weir_pool_opts *opts);

/* Every wait returns how many of its jobs have not succeeded so far, or -ETIMEDOUT. */
int weir_pool_drain(weir_pool *pool, weir_ns timeout); /* the pool stays open */
int weir_pool_destroy(weir_pool *pool);                /* close, drain, join, free */

int weir_pool_close(weir_pool *pool);  /* outside submitters now get -ESHUTDOWN */
int weir_pool_cancel(weir_pool *pool); /* close, and cancel every job; tasks still run */
/* Cancel from a signal handler: the one async-signal-safe call. Children get sig first. */
int weir_pool_interrupt(weir_pool *pool, int sig);
/* Signal every child's tree, now. A stop signal also holds timeouts and spawns until SIGCONT. */
int weir_pool_signal(weir_pool *pool, int sig);
int weir_pool_pause(weir_pool *pool); /* what has started goes on; nothing new starts */
int weir_pool_resume(weir_pool *pool);
int weir_pool_resize(weir_pool *pool, size_t workers);
int weir_pool_stats(weir_pool *pool, weir_stats *stats);

/* Below max_threads, for per-thread scratch space; -ESRCH outside. The caller of weir_for, and a
 * spare thread that stands in for a waiting worker, take the indexes that follow the workers'. */
int weir_worker_index(const weir_pool *pool);

/* ---- Tasks: a call with no handle and no allocation ---- */

typedef void weir_task_fn(void *arg);
typedef void weir_range_fn(size_t begin, size_t end, void *arg);

/* From outside these block while the ring is full. From inside they never block. */
int weir_submit(weir_pool *pool, weir_task_fn *fn, void *arg);
int weir_submit_timed(weir_pool *pool, weir_task_fn *fn, void *arg, weir_ns timeout);
/* Returns how many it took: fewer than n only if the pool closed or memory ran out meanwhile. */
ptrdiff_t weir_submit_batch(weir_pool *pool, weir_task_fn *fn, void *const args[], size_t n);
/* Returns when all of [0, n) is done. The caller takes part, and calls may nest. */
int weir_for(weir_pool *pool, size_t n, weir_range_fn *fn, void *arg);

/* ---- Fork-join and reductions. The caller takes part in these too, and they may nest. ---- */

/* Makes both calls, side by side if a worker is free, and returns when both are done. */
int weir_fork_join(weir_pool *pool, weir_task_fn *a, void *a_arg, weir_task_fn *b, void *b_arg);

typedef struct {
    size_t size;
    size_t grain; /* every range but the last is a multiple of this; default: chosen for you */
} weir_loop_opts;
#define WEIR_LOOP_OPTS(...) WEIR_OPTS_(weir_loop_opts, __VA_ARGS__)

int weir_for_with(weir_pool *pool, size_t n, weir_range_fn *fn, void *arg,
                  const weir_loop_opts *opts);

typedef void weir_fold_fn(size_t begin, size_t end, void *partial, void *arg);
typedef void weir_merge_fn(void *left, const void *right, void *arg);

/* *result comes in as the identity. Each range is folded into a copy of that, and neighbours are
 * merged in order. The result is the same to the bit, in every run and for any number of workers.
 */
int weir_reduce(weir_pool *pool, size_t n, void *result, size_t result_size, weir_fold_fn *fold,
                weir_merge_fn *merge, void *arg, const weir_loop_opts *opts);

/* ---- Jobs: a function or a process, with an outcome ---- */

typedef enum { WEIR_SUCCEEDED = 1, WEIR_FAILED, WEIR_TIMED_OUT, WEIR_CANCELLED } weir_state;

/* What weir_result.error is about. */
typedef enum {
    WEIR_CAUSE_NONE,
    WEIR_CAUSE_START,     /* the program or a resource that it needs */
    WEIR_CAUSE_DIRECTORY, /* the working directory */
    WEIR_CAUSE_STATUS,    /* someone else reaped the child */
    WEIR_CAUSE_INPUT,     /* the input is cut off, and not by the child */
    WEIR_CAUSE_OUTPUT,    /* the output is cut off */
    WEIR_CAUSE_TERMINAL   /* it was ended for reading the terminal, or changing its settings */
} weir_cause;

typedef struct {
    weir_state state;
    int code;   /* the function's return value, or the exit code; -1 if a process has none */
    int signal; /* that ended the process, or 0 */
    int error;  /* positive errno: could not start, status lost, output cut off */
    weir_cause cause;
    unsigned attempts; /* 0 if the job never started */
    void *value;
    /* The rest is about the last process that the job ran. */
    const char *out, *err; /* captured output, NUL-terminated; owned by the job */
    size_t out_len, err_len;
    weir_ns wall_ns, cpu_ns;
    uint64_t peak_bytes; /* 0: unknown, because it is no more than the host's own peak */
} weir_result;

typedef int weir_job_fn(weir_job *self, void *arg); /* 0 is success */
typedef void weir_done_fn(weir_job *job, void *ctx);

typedef struct {
    size_t size;
    weir_group *group;
    weir_job *after;    /* start once that job has succeeded; cancelled if it does not */
    weir_ns delay_ns;   /* before the first attempt, and after `after` */
    weir_ns timeout_ns; /* for each attempt, from its start */
    unsigned attempts;  /* in all; default 1 */
    unsigned reserved1;
    weir_ns backoff_ns; /* before the second attempt; doubles up to 64 times this, with jitter */
    bool urgent;        /* ahead of queued work */
    bool nowait;        /* -EAGAIN instead of blocking */
    char reserved2[6];
    weir_done_fn *done; /* once, whatever the outcome, on a worker; the job is borrowed */
    void *ctx;
} weir_job_opts;
#define WEIR_JOB_OPTS(...) WEIR_OPTS_(weir_job_opts, __VA_ARGS__)

/* One piece of a child's output. The bytes are borrowed and not NUL-terminated. */
typedef struct {
    const char *data;
    size_t len;
    int stream;       /* 1 for stdout, 2 for stderr */
    unsigned attempt; /* from 1 */
} weir_output;

/* A process that is about to be spawned. */
typedef struct {
    size_t slot;
    unsigned attempt;
    unsigned reserved;
    uint64_t mark; /* its tree has this as its soft RLIMIT_RSS, and first in WEIR_TREE */
} weir_launch;

/* Both run on workers, one call at a time for a job, and before its `done`. */
typedef void weir_output_fn(weir_job *job, const weir_output *output, void *ctx);
typedef void weir_launch_fn(weir_job *job, const weir_launch *launch, void *ctx);

/* Zero means the default, so descriptor 0 is written WEIR_FD(0). Others may be given bare. */
#define WEIR_FD(fd) ((fd) == 0 ? INT32_MIN : (fd))

typedef struct {
    size_t size;
    char *const *argv; /* no shell; argv[0] is looked up in the child's PATH */
    char *const *env;  /* NAME=value on top of the environment at this call; NAME alone unsets */
    const char *cwd;
    const void *input; /* the child's stdin; default /dev/null */
    size_t input_len;
    bool capture;        /* stdout and stderr go to the result; default: inherited */
    bool share_terminal; /* stay in the host's process group, so as to read the terminal */
    char reserved[2];
    int stdin_fd, stdout_fd, stderr_fd; /* borrowed: keep them open until the job ends */
    weir_output_fn *on_output;          /* takes each stream that has no descriptor */
    weir_launch_fn *on_launch;
    size_t capture_limit;       /* for each stream; default 64 MiB */
    const char *slot_env;       /* a variable that receives the slot number */
    const char *slot_token;     /* text in argv that the slot number replaces */
    size_t slot_base;           /* the number of the first slot */
    weir_ns grace_ns;           /* from SIGTERM to SIGKILL; default 2 s */
    weir_ns again_ns;           /* how long again_code waits; default 1 s */
    int again_code;             /* the exit code that means "ask again later" */
    int death_signal;           /* the child's group gets it if the host dies; default SIGTERM */
    weir_ns interrupt_grace_ns; /* replaces grace_ns after weir_pool_interrupt; default grace_ns */
    bool inherit_fds;           /* also keep the host's descriptors that are not close-on-exec */
    char reserved2[7];
} weir_command;
#define WEIR_COMMAND(...) WEIR_OPTS_(weir_command, __VA_ARGS__)

/* job may be NULL. Each handle given out is released once. The command is copied. */
int weir_start(weir_pool *pool, weir_job_fn *fn, void *arg, const weir_job_opts *opts,
               weir_job **job);
int weir_spawn(weir_pool *pool, const weir_command *cmd, const weir_job_opts *opts, weir_job **job);

int weir_job_wait(weir_job *job, weir_ns timeout);       /* 0 if it succeeded, 1 if not */
const weir_result *weir_job_result(const weir_job *job); /* NULL until it is final */
void *weir_job_ctx(const weir_job *job);                 /* opts.ctx, else the function's arg */
int weir_job_cancel(weir_job *job);
void weir_job_release(weir_job *job);
/* "exit 2", "killed by SIGSEGV". Returns the full length, as snprintf does. */
int weir_result_str(const weir_result *result, char *buf, size_t len);

/* Inside a job's function. */
int weir_again(weir_job *self, weir_ns delay); /* return this: frees the worker, calls fn later */
void weir_job_set_value(weir_job *self, void *value);
bool weir_job_should_stop(const weir_job *self);

/* ---- Groups: wait for many jobs without keeping a list ---- */

typedef struct {
    size_t size;
    size_t limit;        /* of its jobs running at once */
    weir_ns interval_ns; /* at least this long between starts */
    size_t max_failures; /* this many cancel the rest */
    bool let_finish;     /* ... but not those already running */
    bool collect;        /* keep ended jobs for weir_group_next */
    bool ordered;        /* done callbacks and weir_group_next follow submission order */
    char reserved[5];
} weir_group_opts;
#define WEIR_GROUP_OPTS(...) WEIR_OPTS_(weir_group_opts, __VA_ARGS__)

int weir_group_create(weir_group **group, weir_pool *pool, const weir_group_opts *opts);
int weir_group_wait(weir_group *group, weir_ns timeout);
/* Hands out a handle, which the caller releases. -ENOENT: no job is outstanding. */
int weir_group_next(weir_group *group, weir_ns timeout, weir_job **job);
int weir_group_fd(weir_group *group);      /* readable while weir_group_next has a job; borrowed */
int weir_group_cancel(weir_group *group);  /* later starts get -ECANCELED */
int weir_group_destroy(weir_group *group); /* waits first */

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
#endif
