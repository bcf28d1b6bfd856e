/* What the files of the process layer share: the structs, and who may touch them.
 *
 * The reaper starts, watches, stops and reaps every child, and runs no user code. It is a few
 * threads on one poller, which take turns: whoever holds reaper.lock is the reaper. Once they run,
 * no other thread needs that lock. A thread puts it down to spawn, so one slow exec stalls nothing.
 *
 * Everyone else leaves messages in the inbox, under whose lock nothing is read, signalled or
 * spawned. The order is reaper.lock, sched->lock, inbox.lock.
 *
 *     A child in state       Belongs to                          Which moves it under
 *     IDLE                   the scheduler                       sched->lock
 *     ANNOUNCING             the worker that calls on_launch     no lock
 *     PENDING                the inbox                           inbox.lock
 *     STARTING               the thread that spawns it           reaper.lock to RUNNING
 *     RUNNING to REAPING     the reaper                          reaper.lock
 *     FLUSHING               the worker that calls on_output     no lock
 *
 * A child enters PENDING and FLUSHING under inbox.lock. From RUNNING on, a worker may be in
 * on_output too. It uses the backlog, under inbox.lock, and otherwise only what no longer changes.
 *
 * Calls point down this list: process.c; reaper.c; launch.c and terminal.c; child.c; outcome.c,
 * output.c and spawn.c; inbox.c and tree.c; state.c, command.c, lookup.c and environment.c. */
#ifndef WEIR_PROCESS_INTERNAL_H
#define WEIR_PROCESS_INTERNAL_H

#include "base/heap.h"
#include "os/child.h"
#include "os/fd.h"
#include "os/poller.h"
#include "process/environment.h"
#include "process/process.h"
#include "process/tree.h"

/* state.c has the diagram and the table of moves. */
enum child_state {
    CHILD_IDLE,        /* its job is waiting, or has ended */
    CHILD_ANNOUNCING,  /* for on_launch, or in it */
    CHILD_PENDING,     /* in the queue of children to spawn */
    CHILD_STARTING,    /* in posix_spawn */
    CHILD_RUNNING,     /* the process that we spawned, the leader, lives */
    CHILD_DRAINING,    /* it has exited, and something holds its output open */
    CHILD_INTERRUPTED, /* the tree has had the signal of weir_pool_interrupt ... */
    CHILD_TERMINATED,  /* ... SIGTERM ... */
    CHILD_KILLED,      /* ... or SIGKILL */
    CHILD_REAPING,     /* only the exit status is missing */
    CHILD_FLUSHING     /* reaped, with output that on_output has yet to see */
};

/* What the reaper watches of a child. The streams have their descriptors' numbers. */
enum watch { WATCH_EXIT, WATCH_STDOUT, WATCH_STDERR, WATCH_COUNT };

struct stream {
    uint64_t bytes; /* read so far */
    char *kept;     /* captured */
    size_t kept_len, kept_size;
    bool is_held_back; /* it is not being watched, because the backlog is full */
};

/* Output that has been read and that on_output has yet to see. Under the inbox's lock. */
struct backlog {
    struct list pieces, spares;
    size_t bytes;
    bool has_caller; /* a worker is at it, or has been asked to be */
    bool is_full;    /* the reaper wants to hear when it no longer is */
};

/* One execution of a command. A retry makes another, and so does again_code. */
struct execution {
    unsigned number; /* of the attempt */
    size_t slot;     /* its slot number, kept if the spawn is put off; or NO_SLOT */
    uint64_t key;    /* plus an enum watch, this names its events to the poller */
    bool is_alone;   /* the ceiling was 1 at its spawn, so no shortage is of our making */
    int fds[WATCH_COUNT];
    struct stream streams[WATCH_COUNT];
    struct backlog backlog;
    struct tree tree;
    struct os_death_pipe death_pipe;
    long host_peak_kib;

    weir_ns started_at, exited_at; /* exited_at is 0 while the leader lives */
    weir_ns stalled_at;            /* by inbox_now: since when it has waited for on_output, or 0 */
    weir_ns signalled_at;          /* when it entered the present state of a stop */
    struct heap_node timer;
    unsigned poor_snapshots;
    int interrupt; /* the signal of weir_pool_interrupt, if that is what began the stop */
    int output_error;
    bool was_stopped; /* a stop found something alive */
    bool wants_terminal;
    enum verdict verdict; /* in FLUSHING */
};

#define NO_SLOT SIZE_MAX

/* A job's command, with its own copy of everything that it points to, and its latest execution. */
struct child {
    struct job_body body;
    struct processes *owner;
    weir_command cmd;
    struct environment *environment;
    struct os_file_id files[3]; /* what the command's descriptors were when it was accepted */
    char *captured[2];          /* of the last execution, which the result points to */

    _Atomic enum child_state state;
    struct link link;    /* in inbox.pending, or in reaper.children */
    struct link message; /* in inbox.poked, if is_poked; under the inbox's lock */
    bool is_poked;
    struct link snapshot_link; /* the reaper's, while it wants a snapshot */
    struct execution execution;
    char *strings[];
};

struct slot {
    struct child *child; /* NULL if it is free */
    uint32_t uses;       /* tells this child's events from late ones of the last */
};

/* A call of weir_pool_signal. */
struct signal_request {
    struct link link;
    int sig;
    bool is_done;
};

struct inbox {
    struct os_lock lock;
    struct list pending, poked, signals;
    pthread_cond_t signalled; /* a request is done; always broadcast */
    struct slot *slots;
    size_t slot_count, first_free_slot;
    size_t spawning, live;           /* children in STARTING, and from RUNNING to REAPING */
    size_t ceiling;                  /* on their sum, while descriptors or pids are short */
    size_t backlog_bytes;            /* of all children */
    weir_ns frozen_at, frozen_for;   /* by a stop signal; frozen_at is 0 if not now */
    struct environment *environment; /* the latest copy */
};

enum { MOST_REAPER_THREADS = 17 };

struct reaper {
    struct os_lock lock;
    struct list children;
    struct heap timers;
    weir_ns wakes_at;
    weir_ns next_terminal_check, next_terminal_snapshot;
    int spare_fds[2]; /* closed to make room for reading /proc */
    pthread_t threads[MOST_REAPER_THREADS];
    size_t thread_count, most_threads, spawning_threads;
    bool is_stopping;
};

struct processes {
    struct sched *sched;
    struct os_poller poller;
    atomic_bool is_started, lacks_pidfd;
    atomic_int interrupt; /* given to weir_pool_interrupt */
    struct inbox inbox;
    struct reaper reaper;
};

static inline struct child *child_at(struct link *link)
{
    return link ? container_of(link, struct child, link) : NULL;
}

static inline enum child_state child_state(const struct child *child)
{
    return load_acquire(child->state);
}

/* Whether the reaper has adopted it, and not yet let it go. */
static inline bool is_adopted(enum child_state state)
{
    return state >= CHILD_RUNNING && state <= CHILD_REAPING;
}

extern __attribute__((visibility("hidden")))
OS_THREAD_LOCAL struct processes *reaper_of_this_thread;

static inline bool reaper_is_this_thread(const struct processes *owner)
{
    return reaper_of_this_thread == owner;
}

/* ---- state.c ---- */

void child_move(struct child *child, enum child_state to);

/* ---- command.c ---- */

int command_copy(struct child **out, const weir_command *cmd);
int command_fd(const weir_command *cmd, int stream);            /* -1 if it names none */
char **command_argv(const weir_command *cmd, const char *slot); /* for free() */

/* ---- lookup.c. Fills `path`, which has PATH_MAX bytes. ---- */

int lookup_directory(const char *cwd);
int lookup_program(const char *name, const char *search, const char *cwd, char *path);
bool lookup_is_text(const char *path, const char *cwd);

/* ---- inbox.c. Each takes the inbox's lock. ---- */

bool inbox_add_pending(struct child *child); /* true if it is the first, and can start */
bool inbox_can_spawn(struct processes *owner);
struct child *inbox_begin_spawn(struct processes *owner); /* NULL if none is to start now */
enum spawn_end { SPAWN_STARTED, SPAWN_FAILED, SPAWN_PUT_OFF };
void inbox_end_spawn(struct child *child, enum spawn_end end);
bool inbox_take_pending(struct child *child); /* makes it IDLE, if it was */
void inbox_note_reaped(struct child *child);

int inbox_take_number(struct child *child); /* unless it has one */
void inbox_free_number(struct child *child);
struct child *inbox_find(struct processes *owner, uint64_t key); /* NULL for a late event */

/* Has the reaper look at the child, in whatever state it then is. */
void inbox_poke(struct child *child);
struct child *inbox_take_poked(struct processes *owner); /* with a reference to its job */

void inbox_request_signal(struct processes *owner, int sig); /* and waits until it is sent */
struct signal_request *inbox_next_signal(struct processes *owner);
void inbox_signal_done(struct processes *owner, struct signal_request *request);
bool inbox_is_frozen(struct processes *owner);
/* A clock that stands still while children are stopped. */
weir_ns inbox_now(struct processes *owner);

/* ---- spawn.c. With no lock held. ---- */

int spawn_child(struct child *child, weir_cause *cause);

/* ---- output.c. The last is for a worker, and the others for the reaper. ---- */

void output_watch(struct child *child);
void output_on_event(struct child *child, enum watch stream, bool has_hung_up);
void output_resume(struct child *child); /* if the backlog has room again */
void output_read_last(struct child *child);
bool output_is_open(const struct child *child);
/* Moves the child to FLUSHING if on_output has more to see, and then returns true. */
bool output_hand_over(struct child *child);
enum verdict output_deliver(struct child *child); /* on a worker */

/* ---- outcome.c ---- */

void outcome_reset(struct child *child);
enum verdict outcome_reap(struct child *child); /* VERDICT_PENDING if there is no status yet */

/* ---- child.c. The first is for whoever owns the child, and the others for the reaper. ---- */

void child_release(struct child *child); /* what an execution has taken */
void child_adopt(struct child *child);
void child_remind(struct child *child, weir_ns due);
void child_note_exit(struct child *child);
bool child_check_leader(struct child *child); /* whether it has exited; before any signal */
/* Does what is due. Returns true, having done nothing, if that needs a snapshot and it has none. */
bool child_step(struct child *child, struct snapshot *snapshot);

/* ---- terminal.c. For the reaper. ---- */

#define TERMINAL_CHECK WEIR_MS(250)
weir_ns terminal_check(struct processes *owner, struct snapshot *snapshot); /* when to look next */
/* When to look next, given this thread's CPU clock at the start of the last look. */
weir_ns terminal_rest(weir_ns cpu_at_start);

/* ---- launch.c ---- */

/* With no lock held. True if it has started, and the caller is then to adopt it. */
bool launch_child(struct child *child);

/* ---- reaper.c ---- */

int reaper_start(struct processes *owner);
void reaper_stop(struct processes *owner);

#endif
