/* Checking and copying a weir_command. */
#include "base/opts.h"
#include "process/internal.h"

#include <signal.h>
#include <stdlib.h>

#define DEFAULT_CAPTURE_LIMIT ((size_t)64 << 20)
#define DEFAULT_GRACE WEIR_SEC(2)
#define DEFAULT_AGAIN WEIR_SEC(1)

int command_fd(const weir_command *cmd, int stream)
{
    const int fds[] = {cmd->stdin_fd, cmd->stdout_fd, cmd->stderr_fd}, fd = fds[stream];
    return fd == 0 ? -1 : fd == WEIR_FD(0) ? 0 : fd;
}

static bool is_fd(int fd)
{
    return fd >= 0 || fd == WEIR_FD(0);
}

static bool is_valid(const weir_command *cmd)
{
    for (char *const *var = cmd->env; var && *var; var++)
        if (**var == '\0' || **var == '=')
            return false;
    return cmd->argv && cmd->argv[0] && (cmd->input || cmd->input_len == 0) &&
           cmd->input_len < SIZE_MAX / 2 && !(cmd->input && cmd->stdin_fd) &&
           is_fd(cmd->stdin_fd) && is_fd(cmd->stdout_fd) && is_fd(cmd->stderr_fd) &&
           cmd->grace_ns >= 0 && cmd->interrupt_grace_ns >= 0 && cmd->again_ns >= 0 &&
           cmd->again_code >= 0 && cmd->again_code <= 255 && cmd->death_signal >= 0 &&
           cmd->death_signal <= SIGRTMAX && (!cmd->slot_token || *cmd->slot_token) &&
           (!cmd->slot_env || (*cmd->slot_env && !strchr(cmd->slot_env, '=')));
}

static void fill_defaults(weir_command *cmd)
{
    if (!cmd->capture_limit)
        cmd->capture_limit = DEFAULT_CAPTURE_LIMIT;
    if (!cmd->grace_ns)
        cmd->grace_ns = DEFAULT_GRACE;
    if (!cmd->interrupt_grace_ns)
        cmd->interrupt_grace_ns = cmd->grace_ns;
    if (!cmd->again_ns)
        cmd->again_ns = DEFAULT_AGAIN;
    if (!cmd->death_signal)
        cmd->death_signal = SIGTERM;
}

int command_copy(struct child **out, const weir_command *user_cmd)
{
    weir_command cmd;
    const int rc = opts_read(&cmd, user_cmd);
    if (rc < 0)
        return rc;
    if (!all_zero(cmd.reserved, sizeof cmd.reserved) ||
        !all_zero(cmd.reserved2, sizeof cmd.reserved2))
        return -E2BIG;
    if (!is_valid(&cmd))
        return -EINVAL;
    fill_defaults(&cmd);

    const char **const names[] = {&cmd.cwd, &cmd.slot_env, &cmd.slot_token};
    const size_t argc = strings_count(cmd.argv), pointers = argc + strings_count(cmd.env) + 2;
    size_t bytes = strings_bytes(cmd.argv) + strings_bytes(cmd.env) + cmd.input_len;
    for (size_t i = 0; i < 3; i++)
        bytes += *names[i] ? strlen(*names[i]) + 1 : 0;
    struct child *child = malloc(sizeof *child + pointers * sizeof(char *) + bytes);
    if (!child)
        return -ENOMEM;

    char **argv = child->strings, **env = argv + argc + 1;
    char *text = strings_copy(argv, (char *)&child->strings[pointers], cmd.argv);
    text = strings_copy(env, text, cmd.env);
    cmd.argv = argv;
    cmd.env = env;
    for (size_t i = 0; i < 3; i++) {
        const char *name = *names[i];
        if (name) {
            *names[i] = text;
            text = stpcpy(text, name) + 1;
        }
    }
    if (cmd.input)
        cmd.input = memcpy(text, cmd.input, cmd.input_len);
    *child = (struct child){.cmd = cmd};
    OS_ATOMIC(child->state);
    for (int stream = 0; stream < 3; stream++)
        if (command_fd(&cmd, stream) >= 0)
            child->files[stream] = os_file_id(command_fd(&cmd, stream));
    *out = child;
    return 0;
}

/* Returns the length, with its terminator. `to` may be NULL. */
static size_t substitute(char *to, const char *from, const char *token, const char *slot)
{
    size_t len = 0;
    for (const char *at; (at = strstr(from, token)); from = at + strlen(token)) {
        if (to)
            stpcpy(mempcpy(to + len, from, (size_t)(at - from)), slot);
        len += (size_t)(at - from) + strlen(slot);
    }
    if (to)
        stpcpy(to + len, from);
    return len + strlen(from) + 1;
}

char **command_argv(const weir_command *cmd, const char *slot)
{
    const size_t argc = strings_count(cmd->argv);
    size_t bytes = 0;
    for (size_t i = 0; cmd->slot_token && i < argc; i++)
        bytes += substitute(NULL, cmd->argv[i], cmd->slot_token, slot);
    char **argv = malloc((argc + 1) * sizeof *argv + bytes);
    if (!argv)
        return NULL;
    memcpy(argv, cmd->argv, (argc + 1) * sizeof *argv);
    char *text = (char *)&argv[argc + 1];
    for (size_t i = 0; cmd->slot_token && i < argc; i++) {
        argv[i] = text;
        text += substitute(text, cmd->argv[i], cmd->slot_token, slot);
    }
    return argv;
}
