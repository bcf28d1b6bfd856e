/* weir-bench. A scenario plans trials; a trial has entries; an entry measures one figure.
 *
 * Every measurement runs in a process of its own, so no peer's threads or heap disturb another,
 * and a peer may keep its state in statics. Scenarios and peers register themselves: a new one is
 * one file, and one line in Makefile.am. */
#ifndef WEIR_BENCH_H
#define WEIR_BENCH_H

#include <weir.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { MAX_ENTRIES = 20, MAX_TARGETS = 5, MAX_ROUNDS = 99 };

struct trial;
struct peer;
typedef double measure_fn(const struct trial *trial, const struct peer *peer);
typedef long value_fn(size_t index);

/* ---- What the workloads of recursions.h take ---- */

enum recursion { RECURSION_FIBONACCI, RECURSION_SEARCH, RECURSION_SORT, RECURSION_WALK };

struct node {
    uint64_t seed, result;
};

struct slice {
    unsigned *items;
    size_t count;
};
bool sort_or_split(const struct slice *slice, struct slice *low, struct slice *high);

struct walk {
    char **paths; /* of directories */
    size_t count;
    uint64_t bytes;
};
uint64_t list_directory(const char *path, struct walk *below);
void free_listing(struct walk *walk);

/* Folds n items into `count` sums. `merge` takes a pointer to that count as its argument. */
enum { MOST_SUMS = 256 };
struct reduction {
    size_t n, count;
    weir_fold_fn *fold;
    weir_merge_fn *merge;
    bool uneven;
};

/* ---- Peers. Whatever one cannot do is NULL. ---- */

struct peer {
    const char *name;
    void (*open)(const struct trial *trial);
    void (*close)(void);
    /* Submits fn(first) ... fn(first + count - 1). Each producer calls it on its own thread. */
    void (*produce)(weir_task_fn *fn, size_t first, size_t count);
    /* For a peer that makes its producers' threads itself. */
    void (*produce_all)(const struct trial *trial, weir_task_fn *fn);
    void (*finish)(void); /* waits for all that was produced; once */
    /* Starts `count` calls, and stores their results in order. */
    void (*gather)(value_fn *fn, size_t count, long *results);
    long (*fibonacci)(long n); /* a task for each call, with no cut-off */
    void (*parallel_for)(size_t n, weir_range_fn *fn, bool uneven);
    /* Runs trial->count programs, trial->workers at a time. Returns the bytes captured. */
    size_t (*capture)(const struct trial *trial, char *const *argv);
    void (*recurse)(enum recursion which, void *arg);
    void (*reduce)(struct reduction *reduction, uint64_t *sums);
};

void peer_register(const struct peer *peer);
#define PEER(peer)                                                                                 \
    __attribute__((constructor)) static void register_##peer(void)                                 \
    {                                                                                              \
        peer_register(&(peer));                                                                    \
    }

/* ---- Trials ---- */

struct target {
    double ratio;        /* weir is to be at least this many times as good ... */
    const char *against; /* ... as this entry; NULL: as the best of the others */
};

struct entry {
    const char *name;
    measure_fn *measure;
    const struct peer *peer; /* without one, `measure` gets a peer that has only the name */
    double figures[MAX_ROUNDS];
    double median, spread; /* spread: the middle half of the figures, over the median */
};

struct trial {
    char name[64];
    const char *unit;
    bool lower_is_better;
    size_t workers, producers, capacity;
    size_t count; /* how much work */
    long variant; /* the scenario's own */
    bool one_cpu;
    bool is_survey; /* every entry is weir, so there are no ratios */
    int rounds;     /* 0: as the settings say */
    struct target targets[MAX_TARGETS];
    double ceiling; /* weir's figure is to be no more than this; 0: no such target */
    struct entry entries[MAX_ENTRIES]; /* weir's is first */
    size_t entry_count;
};

struct settings {
    size_t workers, producers; /* 0: each trial's own */
    int rounds;
    bool quick, json, list;
    const char *tree; /* real files to work on */
    char *const *filters;
};
extern struct settings settings;

void scenario_register(int order, void (*plan)(void));
#define SCENARIO(order, plan)                                                                      \
    __attribute__((constructor)) static void register_scenario(void)                               \
    {                                                                                              \
        scenario_register(order, plan);                                                            \
    }

/* The name may use %w and %p for the counts of workers and producers. */
struct trial *trial_add(const char *name, const struct trial *shape);
void trial_enter(struct trial *trial, const char *name, measure_fn *measure);
/* Enters those of the space-separated peers that this build has. */
void trial_enter_peers(struct trial *trial, const char *names, measure_fn *measure);
size_t scaled(size_t count); /* less under --quick */

/* plan.c, measure.c and report.c, for main */
struct trial *plan_trials(size_t *count);
bool measure_trial(struct trial *trial, size_t index, size_t count);
void report_progress(const struct trial *trial, double fraction);
void report_trial(const struct trial *trial);
void report_summary(void);

/* ---- Helpers for measuring ---- */

#define require(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void give_up(const char *condition, const char *file, int line);

double seconds_now(void);
double cpu_seconds(void);              /* of this process, without its children */
double status_field(const char *name); /* a number from /proc/self/status */
void sleep_seconds(double seconds);
void burn(unsigned ns); /* a fixed amount of arithmetic, which takes about that long */
void burn_calibrate(void);
void sort_figures(double *figures, size_t count);
void run_threads(size_t count, void (*fn)(const struct trial *, size_t), const struct trial *trial);
weir_pool *open_pool(const struct trial *trial);

/* Runs a shell script, and returns the peak memory of its processes in MiB. */
double peak_of_shell(const char *script);

/* Each task marks its index, and marks_check fails unless each was marked once. */
extern unsigned char *marks;
void marks_open(size_t count);
void marks_check(size_t count);

/* Programs. The scratch directory is the working directory of every measurement. */
bool have_program(const char *name);
double time_shell(const char *format, ...) __attribute__((format(printf, 1, 2)));

#ifdef __cplusplus
}
#endif
#endif
