/* The kind of job that is a process.
 *
 * A worker spawns the child and hands it to the reaper, one thread that watches them all through
 * epoll and runs no user code. Output callbacks go back to a worker, the "pump". Only the reaper
 * ends a child, so a child outlives every event that names it.
 *
 * processes->lock guards the lists, the slots and every child that the reaper has adopted, except
 * that a child's output streams belong to the pump while it runs. Nothing calls the scheduler
 * with this lock held, and nothing spawns or reads /proc with it held. */
#ifndef WEIR_PROCESS_PROCESS_H
#define WEIR_PROCESS_PROCESS_H

#include "job/job.h"
#include "process/environment.h"
#include "process/tree.h"

enum channel_id { CHANNEL_IN, CHANNEL_OUT, CHANNEL_ERR, CHANNEL_EXIT, CHANNEL_COUNT };

/* Our end of a pipe, or the pidfd. */
struct channel {
    struct child *child;
    enum channel_id id;
    int fd;
    uint64_t bytes; /* moved so far */
    char *kept;     /* captured output */
    size_t kept_len, kept_size;
};

enum stop_stage { STOP_NOT_YET, STOP_INTERRUPTED, STOP_TERMINATED, STOP_KILLED, STOP_OVER };

/* One run of a command. */
struct child {
    weir_job *job;
    struct processes *owner;
    const weir_command *cmd;
    unsigned attempt;
    size_t slot;
    struct tree tree;
    struct channel channels[CHANNEL_COUNT];
    int death_pipe[2];
    long host_peak_kib;
    weir_ns started_at, exited_at; /* exited_at is 0 while the leader lives */
    int input_error, output_error;

    struct link link;  /* in processes->children */
    struct link chore; /* in processes->chores, if has_chore */
    bool has_chore;
    weir_ns due;
    bool wants_survey;
    unsigned poor_surveys;

    enum stop_stage stop;
    weir_ns stop_since; /* of the present stage */
    int interrupt;      /* the signal of weir_pool_interrupt, if that is what began the stop */
    bool was_stopped;   /* the stop found something alive */

    struct ready pump;
    bool pumping;
    bool last_call; /* take what is in the pipes now, and close them */
};

/* A command, with its own copy of everything that it points to. */
struct job_body {
    weir_command cmd;
    struct environment *environment;
    struct processes *owner;
    struct child *child; /* while the reaper has one; under the lock */
    char *captured[2];
    char *strings[];
};

struct processes {
    struct gate gate; /* under the scheduler's lock */
    struct sched *sched;
    atomic_int bell; /* an eventfd that wakes the reaper; -1 until it is started */
    atomic_bool lacks_pidfd, has_limit;

    pthread_mutex_t lock;
    struct environment *environment;
    struct list children, chores;
    size_t child_count;
    uint64_t *slots; /* a bit for each one in use */
    size_t slot_words;
    size_t spawning;
    bool signalling, frozen;
    pthread_cond_t calm; /* !signalling, or spawning == 0; always broadcast */

    int epoll;
    int spare_fds[2]; /* closed to make room for reading /proc */
    pthread_t reaper;
    bool stopping;
};

/* process.c: for the layer above. */
int processes_create(struct processes **out, struct sched *sched, size_t limit); /* 0: the CPUs */
int processes_spawn(struct processes *owner, const weir_command *cmd, const weir_job_opts *opts,
                    weir_job **handle);
void processes_signal(struct processes *owner, int sig);
void processes_wake(struct processes *owner); /* async-signal-safe */
size_t processes_count(struct processes *owner);
void processes_destroy(struct processes *owner); /* after the pool is drained */

/* command.c */
int command_copy(struct job_body **out, const weir_command *cmd);
int command_fd(const weir_command *cmd, enum channel_id id);    /* -1 if it names none */
char **command_argv(const weir_command *cmd, const char *slot); /* for free() */

/* lookup.c. Fills `path`, which has PATH_MAX bytes. */
int lookup_directory(const char *cwd);
int lookup_program(const char *name, const char *search, const char *cwd, char *path);
bool lookup_is_text(const char *path, const char *cwd);

/* spawn.c. On failure the caller frees the child. */
int spawn_child(struct child *child, weir_cause *cause);

/* child.c */
struct child *child_new(weir_job *job);
int child_take_slot(struct child *child);            /* takes the lock */
void child_free(struct child *child);                /* takes the lock */
void child_remind(struct child *child, weir_ns due); /* under the lock */
void child_poke(struct child *child);                /* ... and off the reaper's thread */

/* channel.c. Under the lock. */
int channel_watch(struct channel *channel);
void channel_close(struct channel *channel);
void channel_feed(struct channel *input);
void channel_on_output(struct channel *output, bool readable);
bool channels_have_output(const struct child *child);
void channels_cut_off(struct child *child);

/* tend.c. Under the lock; `survey` is NULL unless the child has asked for one. */
bool tend(struct child *child, struct survey *survey); /* true: it is over */
void tend_note_exit(struct child *child);
bool tend_check_leader(struct child *child); /* whether it has exited; before any signal */

/* outcome.c. Without the lock. Reaps and frees the child, and settles its job. False, with nothing
 * done, if the status is not to be had yet. */
bool outcome_settle(struct child *child);

/* reaper.c */
int reaper_start(struct processes *owner); /* under the lock */
void reaper_adopt(struct child *child);    /* under the lock */
/* Under the lock, which it releases meanwhile. */
void reaper_survey(struct processes *owner, struct survey *survey);
void reaper_stop(struct processes *owner);

#endif
