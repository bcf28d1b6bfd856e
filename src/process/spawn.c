/* Starting a child, with no lock held. */
#include "process/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <paths.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <termios.h>
#include <unistd.h>

enum { STANDARD_FDS = 3, BUSY_RETRIES = 8 };

/* What one spawn needs, and frees afterwards. */
struct recipe {
    char **argv, **env;
    char *extras[3]; /* variables that we add */
    char path[PATH_MAX];
    int sources[STANDARD_FDS];      /* what becomes its 0, 1 and 2; -1: the default */
    bool is_borrowed[STANDARD_FDS]; /* the host's own descriptor, and no copy of ours */
};

static char *variable(const char *name, const char *value, const char *more)
{
    char *text;
    return asprintf(&text, "%s=%s%s%s", name, value, more ? " " : "", more ? more : "") < 0 ? NULL
                                                                                            : text;
}

static int prepare_strings(struct recipe *recipe, const struct child *child)
{
    const weir_command *cmd = &child->cmd;
    const char *outer_marks = environment_get(child->environment->vars, OS_MARK_VARIABLE);
    char slot[24], mark[24];
    snprintf(slot, sizeof slot, "%zu", cmd->slot_base + child->execution.slot);
    snprintf(mark, sizeof mark, "%llu", (unsigned long long)child->execution.tree.mark);
    if (!(recipe->extras[0] = variable(OS_MARK_VARIABLE, mark, outer_marks)) ||
        (cmd->slot_env && !(recipe->extras[1] = variable(cmd->slot_env, slot, NULL))))
        return -ENOMEM;
    recipe->argv = command_argv(cmd, slot);
    recipe->env = environment_merge(child->environment, cmd->env, recipe->extras);
    return recipe->argv && recipe->env ? 0 : -ENOMEM;
}

/* The host may have closed its descriptor, and opened another file under the same number. We check
 * a copy of our own, so that it cannot do so between the check and the spawn.
 *
 * But closing a copy of a regular file would drop the host's fcntl locks on it. So there we use the
 * host's descriptor, and check that just before the spawn and just after. The exception is 0, 1 or
 * 2 for another stream, which in the child an earlier dup2 may already have replaced. */
static int prepare_given(struct recipe *recipe, const struct child *child, int stream)
{
    const int given = command_fd(&child->cmd, stream);
    recipe->is_borrowed[stream] =
        child->files[stream].is_regular && (given >= STANDARD_FDS || given == stream);
    if (recipe->is_borrowed[stream]) {
        recipe->sources[stream] = given;
        return 0;
    }
    recipe->sources[stream] = fcntl(given, F_DUPFD_CLOEXEC, STANDARD_FDS);
    if (recipe->sources[stream] < 0)
        return errno == EINVAL ? -EMFILE : -errno;
    return os_is_same_file(recipe->sources[stream], &child->files[stream]) ? 0 : -EBADF;
}

static bool has_same_files(const struct recipe *recipe, const struct child *child, bool or_closed)
{
    for (int stream = 0; stream < STANDARD_FDS; stream++)
        if (recipe->is_borrowed[stream] &&
            !os_is_same_file(recipe->sources[stream], &child->files[stream]) &&
            !(or_closed && fcntl(recipe->sources[stream], F_GETFD) < 0))
            return false;
    return true;
}

static int prepare_stream(struct recipe *recipe, struct child *child, int stream)
{
    const weir_command *cmd = &child->cmd;
    if (command_fd(cmd, stream) >= 0)
        return prepare_given(recipe, child, stream);
    /* A file and not a pipe, whose end would not come while a fork of the host held it open. */
    if (stream == STDIN_FILENO && cmd->input_len > 0)
        return (recipe->sources[stream] = os_memory_file(cmd->input, cmd->input_len)) < 0
                   ? recipe->sources[stream]
                   : 0;
    if (stream == STDIN_FILENO || (!cmd->capture && !cmd->on_output))
        return 0;

    int ends[2];
    const int rc = os_pipe(ends);
    if (rc < 0)
        return rc;
    child->execution.fds[stream] = ends[0];
    recipe->sources[stream] = ends[1];
    fcntl(ends[0], F_SETFL, O_NONBLOCK); /* our end only: the child expects to block */
    return 0;
}

/* A child that is given the host's terminal as its input is meant to read it. */
static bool shares_terminal(const struct child *child, const struct recipe *recipe)
{
    const int input = recipe->sources[STDIN_FILENO];
    return child->cmd.share_terminal || os_terminal_stops_writers() ||
           (child->cmd.stdin_fd && tcgetsid(input) == getsid(0) && tcgetpgrp(input) == getpgrp());
}

static int add_actions(posix_spawn_file_actions_t *actions, const struct recipe *recipe,
                       const weir_command *cmd)
{
    int rc = 0;
    for (int fd = 0; rc == 0 && fd < STANDARD_FDS; fd++)
        if (recipe->sources[fd] >= 0)
            rc = posix_spawn_file_actions_adddup2(actions, recipe->sources[fd], fd);
    if (rc == 0 && !cmd->inherit_fds)
        rc = os_spawn_close_rest(actions);
    if (rc == 0 && recipe->sources[STDIN_FILENO] < 0)
        rc = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (rc == 0 && cmd->cwd)
        rc = posix_spawn_file_actions_addchdir_np(actions, cmd->cwd);
    return rc;
}

static int launch(struct child *child, const struct recipe *recipe, const char *path,
                  char *const *argv)
{
    struct tree *tree = &child->execution.tree;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attr;
    posix_spawnattr_init(&attr);
    posix_spawnattr_setsigmask(&attr, &none);
    posix_spawnattr_setsigdefault(&attr, &all);
    posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                        (tree->has_own_group ? POSIX_SPAWN_SETPGROUP : 0));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);

    int rc = add_actions(&actions, recipe, &child->cmd);
    for (int retry = 0; rc == 0; retry++) {
        child->execution.started_at = clock_now();
        rc = has_same_files(recipe, child, false)
                 ? posix_spawn(&tree->leader, path, &actions, &attr, argv, recipe->env)
                 : EBADF;
        if (rc != ETXTBSY || retry == BUSY_RETRIES)
            break;
        /* A script that was just written is still open in another spawn that is in flight. */
        const struct timespec pause = clock_timespec(WEIR_MS(1) << retry);
        nanosleep(&pause, NULL);
        rc = 0;
    }
    if (rc == 0 && !has_same_files(recipe, child, true)) {
        os_signal_child(tree->leader, SIGKILL);
        child->execution.output_error = EBADF;
    }
    if (rc == 0) {
        os_death_pipe_aim(&child->execution.death_pipe, tree->leader, tree->has_own_group);
        os_mark_child(tree->leader, tree->mark);
    }
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attr);
    return -rc;
}

/* A script with no #! line is for /bin/sh, as with execvp. */
static int launch_script(struct child *child, const struct recipe *recipe)
{
    const size_t argc = strings_count(recipe->argv);
    const char **argv = calloc(argc + 3, sizeof *argv);
    if (!argv)
        return -ENOMEM;
    argv[0] = _PATH_BSHELL;
    argv[1] = "--";
    argv[2] = recipe->path;
    memcpy(argv + 3, recipe->argv + 1, (argc - 1) * sizeof *argv);
    const int rc = launch(child, recipe, _PATH_BSHELL, (char *const *)argv);
    free(argv);
    return rc;
}

static void open_pidfd(struct child *child)
{
    atomic_bool *lacks_pidfd = &child->owner->lacks_pidfd;
    const int fd =
        load_relaxed(*lacks_pidfd) ? -ENOSYS : os_pidfd_open(child->execution.tree.leader);
    if (fd == -ENOSYS || fd == -EPERM)
        store_relaxed(*lacks_pidfd, true);
    child->execution.fds[WATCH_EXIT] = fd < 0 ? -1 : fd; /* without one, the reaper polls */
}

int spawn_child(struct child *child, weir_cause *cause)
{
    const weir_command *cmd = &child->cmd;
    *cause = WEIR_CAUSE_DIRECTORY;
    int rc = lookup_directory(cmd->cwd);
    if (rc < 0)
        return rc;

    *cause = WEIR_CAUSE_START;
    struct recipe recipe = {.sources = {-1, -1, -1}};
    rc = prepare_strings(&recipe, child);
    if (rc == 0)
        rc = lookup_program(recipe.argv[0], environment_get(recipe.env, "PATH"), cmd->cwd,
                            recipe.path);
    for (int stream = 0; rc == 0 && stream < STANDARD_FDS; stream++)
        rc = prepare_stream(&recipe, child, stream);
    child->execution.tree.has_own_group = rc == 0 && !shares_terminal(child, &recipe);
    if (rc == 0)
        rc = os_death_pipe_open(&child->execution.death_pipe, cmd->death_signal);
    if (rc == 0)
        rc = launch(child, &recipe, recipe.path, recipe.argv);
    if (rc == -ENOEXEC && lookup_is_text(recipe.path, cmd->cwd))
        rc = launch_script(child, &recipe);

    for (int fd = 0; fd < STANDARD_FDS; fd++)
        if (!recipe.is_borrowed[fd])
            os_close(&recipe.sources[fd]);
    free(recipe.argv);
    free(recipe.env);
    free(recipe.extras[0]);
    free(recipe.extras[1]);
    if (rc == 0) {
        struct rusage host;
        getrusage(RUSAGE_THREAD, &host);
        child->execution.host_peak_kib = host.ru_maxrss;
        open_pidfd(child);
    }
    return rc;
}
