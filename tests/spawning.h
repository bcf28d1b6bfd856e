/* What the process tests share. */
#ifndef WEIR_TESTS_SPAWNING_H
#define WEIR_TESTS_SPAWNING_H

#include "support.h"

extern weir_pool *pool; /* two workers and eight processes, made and destroyed for each test */

/* Has `add` fill one case that uses pidfds and one in which the kernel refuses them. */
void add_on_both_paths(Suite *suite, void (*add)(TCase *tests));
void open_pool(void);
void close_pool(void);
void refuse_system_call(unsigned number, unsigned error); /* from now on */
void replace_pool(const weir_pool_opts *opts);

#define SH(script) .argv = WEIR_ARGV("sh", "-c", script)
/* `relay N COMMAND` runs COMMAND after N processes have each started the next and exited. */
#define RELAY "relay() { if [ $1 = 0 ]; then $2; else relay $(($1 - 1)) \"$2\" & fi; }; "
#define spawn(...) spawn_with(WEIR_COMMAND(__VA_ARGS__), NULL)
weir_job *spawn_with(const weir_command *cmd, const weir_job_opts *opts);
void expect_output(weir_job *job, const char *text);  /* and success; releases the job */
void expect_outcome(weir_job *job, const char *text); /* as weir_result_str words it */

/* A pipe that a whole tree inherits as stdout. It carries their lines, and ends when all are gone.
 */
struct lifeline {
    int ours, theirs;
};
struct lifeline lifeline_open(void);
long lifeline_read(const struct lifeline *lifeline); /* one line, as a number */
bool lifeline_is_cut(struct lifeline *lifeline, int timeout_ms);
char process_state(long pid);

#endif
