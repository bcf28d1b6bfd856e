/* Starting a child: on a worker, with no lock held. */
#include "os/child.h"
#include "os/fd.h"
#include "process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <paths.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { STANDARD_FDS = 3, BUSY_RETRIES = 8 };

/* What one spawn needs, and frees afterwards. */
struct plan {
    char **argv, **env;
    char *slot_var;
    char path[PATH_MAX];
    int sources[STANDARD_FDS]; /* what becomes the child's 0, 1 and 2; -1: the default */
    int owned[STANDARD_FDS];   /* those of them that we close */
};

static int plan_strings(struct plan *plan, const struct child *child)
{
    const weir_command *cmd = child->cmd;
    char slot[24];
    snprintf(slot, sizeof slot, "%zu", cmd->slot_base + child->slot);
    if (cmd->slot_env && asprintf(&plan->slot_var, "%s=%s", cmd->slot_env, slot) < 0) {
        plan->slot_var = NULL;
        return -ENOMEM;
    }
    plan->argv = command_argv(cmd, slot);
    plan->env = environment_merge(child->job->body->environment, cmd->env, plan->slot_var);
    return plan->argv && plan->env ? 0 : -ENOMEM;
}

static int plan_stream(struct plan *plan, struct child *child, enum channel_id id)
{
    const weir_command *cmd = child->cmd;
    const int given = command_fd(cmd, id);
    if (given > STDERR_FILENO || given == (int)id) {
        plan->sources[id] = given;
        return fcntl(given, F_GETFD) < 0 ? -errno : 0;
    }
    if (given >= 0) { /* in the child, an earlier dup2 may already have replaced it */
        plan->sources[id] = plan->owned[id] = fcntl(given, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        return plan->owned[id] < 0 ? -errno : 0;
    }
    if (id == CHANNEL_IN ? cmd->input_len == 0 : !cmd->capture && !cmd->on_output)
        return 0;

    int ends[2];
    const int rc = os_pipe(ends);
    if (rc < 0)
        return rc;
    const bool we_write = id == CHANNEL_IN;
    child->channels[id].fd = ends[we_write];
    plan->sources[id] = plan->owned[id] = ends[!we_write];
    fcntl(ends[we_write], F_SETFL, O_NONBLOCK); /* our end only: the child expects to block */
    return 0;
}

/* Only the host holds this pipe. When the host dies, however it dies, the kernel closes one end
 * and signals the owner of the other. Either may go first, so both are set up. */
static int open_death_pipe(struct child *child)
{
    const int rc = os_pipe(child->death_pipe);
    for (int i = 0; rc == 0 && i < 2; i++)
        if (fcntl(child->death_pipe[i], F_SETSIG, child->cmd->death_signal) != 0 ||
            fcntl(child->death_pipe[i], F_SETFL, O_ASYNC) != 0)
            return -errno;
    if (rc == 0) /* it carries no data, and a user's pipes share a budget */
        fcntl(child->death_pipe[0], F_SETPIPE_SZ, 1);
    return rc;
}

static void arm_death_pipe(const struct child *child)
{
    const struct f_owner_ex owner = {child->tree.own_session ? F_OWNER_PGRP : F_OWNER_PID,
                                     child->tree.leader};
    for (int i = 0; i < 2; i++)
        fcntl(child->death_pipe[i], F_SETOWN_EX, &owner);
}

static int add_actions(posix_spawn_file_actions_t *actions, const struct plan *plan,
                       const weir_command *cmd)
{
    int rc = 0;
    for (int fd = 0; rc == 0 && fd < STANDARD_FDS; fd++)
        if (plan->sources[fd] >= 0)
            rc = posix_spawn_file_actions_adddup2(actions, plan->sources[fd], fd);
    if (rc == 0 && !cmd->inherit_fds)
        rc = os_spawn_close_rest(actions);
    if (rc == 0 && plan->sources[STDIN_FILENO] < 0)
        rc = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (rc == 0 && cmd->cwd)
        rc = posix_spawn_file_actions_addchdir_np(actions, cmd->cwd);
    return rc;
}

static int launch(struct child *child, const struct plan *plan, const char *path, char *const *argv)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attr;
    posix_spawnattr_init(&attr);
    posix_spawnattr_setsigmask(&attr, &none);
    posix_spawnattr_setsigdefault(&attr, &all);
    posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                        (child->tree.own_session ? POSIX_SPAWN_SETSID : 0));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);

    int rc = add_actions(&actions, plan, child->cmd);
    for (int retry = 0; rc == 0; retry++) {
        child->started_at = clock_now();
        rc = posix_spawn(&child->tree.leader, path, &actions, &attr, argv, plan->env);
        if (rc != ETXTBSY || retry == BUSY_RETRIES)
            break;
        /* A script that was just written is still open in another spawn that is in flight. */
        const struct timespec pause = clock_timespec(WEIR_MS(1) << retry);
        nanosleep(&pause, NULL);
        rc = 0;
    }
    if (rc == 0)
        arm_death_pipe(child);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attr);
    return -rc;
}

/* A script with no #! line is for /bin/sh, as with execvp. */
static int launch_script(struct child *child, const struct plan *plan)
{
    const size_t argc = strings_count(plan->argv);
    const char **argv = calloc(argc + 3, sizeof *argv);
    if (!argv)
        return -ENOMEM;
    argv[0] = _PATH_BSHELL;
    argv[1] = "--";
    argv[2] = plan->path;
    memcpy(argv + 3, plan->argv + 1, (argc - 1) * sizeof *argv);
    const int rc = launch(child, plan, _PATH_BSHELL, (char *const *)argv);
    free(argv);
    return rc;
}

static void open_pidfd(struct child *child)
{
    atomic_bool *lacks_pidfd = &child->owner->lacks_pidfd;
    const int fd = load_relaxed(*lacks_pidfd) ? -ENOSYS : os_pidfd_open(child->tree.leader);
    if (fd == -ENOSYS || fd == -EPERM)
        store_relaxed(*lacks_pidfd, true);
    child->channels[CHANNEL_EXIT].fd = fd < 0 ? -1 : fd; /* without one, the reaper polls */
}

int spawn_child(struct child *child, weir_cause *cause)
{
    const weir_command *cmd = child->cmd;
    *cause = WEIR_CAUSE_DIRECTORY;
    int rc = lookup_directory(cmd->cwd);
    if (rc < 0)
        return rc;

    *cause = WEIR_CAUSE_START;
    struct plan plan = {.sources = {-1, -1, -1}, .owned = {-1, -1, -1}};
    rc = plan_strings(&plan, child);
    if (rc == 0)
        rc = lookup_program(plan.argv[0], environment_get(plan.env, "PATH"), cmd->cwd, plan.path);
    for (enum channel_id id = CHANNEL_IN; rc == 0 && id <= CHANNEL_ERR; id++)
        rc = plan_stream(&plan, child, id);
    if (rc == 0)
        rc = open_death_pipe(child);
    if (rc == 0)
        rc = launch(child, &plan, plan.path, plan.argv);
    if (rc == -ENOEXEC && lookup_is_text(plan.path, cmd->cwd))
        rc = launch_script(child, &plan);

    for (int fd = 0; fd < STANDARD_FDS; fd++)
        os_close(&plan.owned[fd]);
    free(plan.argv);
    free(plan.env);
    free(plan.slot_var);
    if (rc == 0) {
        struct rusage host;
        getrusage(RUSAGE_THREAD, &host);
        child->host_peak_kib = host.ru_maxrss;
        open_pidfd(child);
    }
    return rc;
}
