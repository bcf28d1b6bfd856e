/* A child's pipes. The reaper feeds its input and captures its output. If there is an output
 * callback, a worker does the reading instead: a slow callback then fills only its own pipe. */
#include "os/fd.h"
#include "process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { CHUNK = 32 * 1024, BULK = 256 * 1024, REAPER_TURN = 8 * CHUNK };

#define PUMP_TURN WEIR_MS(5)
/* Past the capture limit we read and discard, but not for ever: `yes` must end too. */
#define DISCARD_LIMIT (UINT64_C(1) << 30)

static int control(struct channel *channel, int operation)
{
    const struct child *child = channel->child;
    const bool pumped = child->cmd->on_output && channel->id != CHANNEL_EXIT;
    struct epoll_event event = {.data.ptr = channel};
    event.events = channel->id == CHANNEL_IN ? EPOLLOUT : EPOLLIN | (pumped ? EPOLLONESHOT : 0);
    return epoll_ctl(child->owner->epoll, operation, channel->fd, &event) == 0 ? 0 : -errno;
}

int channel_watch(struct channel *channel)
{
    return channel->fd < 0 ? 0 : control(channel, EPOLL_CTL_ADD);
}

void channel_close(struct channel *channel)
{
    /* Closing is not enough while a spawn in flight holds a copy of the descriptor. */
    if (channel->fd >= 0)
        control(channel, EPOLL_CTL_DEL);
    os_close(&channel->fd);
}

/* Our threads block SIGPIPE, so a child that does not read gives EPIPE, which is its right. */
void channel_feed(struct channel *input)
{
    const weir_command *cmd = input->child->cmd;
    const size_t sent = (size_t)input->bytes;
    const ssize_t len = write(input->fd, (const char *)cmd->input + sent, cmd->input_len - sent);
    if (len > 0)
        input->bytes += (uint64_t)len;
    const int error = len < 0 && errno != EAGAIN && errno != EINTR ? errno : 0;
    if (error && error != EPIPE)
        input->child->input_error = error;
    if (input->bytes == cmd->input_len || error)
        channel_close(input);
}

bool channels_have_output(const struct child *child)
{
    return child->pumping || child->channels[CHANNEL_OUT].fd >= 0 ||
           child->channels[CHANNEL_ERR].fd >= 0;
}

/* ---- Reading ---- */

static void capture(struct channel *output, const char *data, size_t len)
{
    struct child *child = output->child;
    const size_t limit = child->cmd->capture_limit;
    if (output->kept_len != output->bytes)
        return; /* something is missing already */
    if (len > limit - output->kept_len) {
        len = limit - output->kept_len;
        child->output_error = EFBIG;
    }
    const size_t total = output->kept_len + len;
    if (total >= output->kept_size) {
        const size_t wanted = total > 2 * output->kept_len ? total : 2 * output->kept_len;
        const size_t size = (wanted < limit ? wanted : limit) + 1;
        char *kept = realloc(output->kept, size);
        if (!kept) {
            child->output_error = ENOMEM;
            return;
        }
        output->kept = kept;
        output->kept_size = size;
    }
    memcpy(output->kept + output->kept_len, data, len);
    output->kept[output->kept_len = total] = '\0';
}

/* Returns how much it read. Closes the channel at its end. */
static size_t read_chunk(struct channel *output, size_t most)
{
    struct child *child = output->child;
    const weir_command *cmd = child->cmd;
    char data[CHUNK];
    const ssize_t got = read(output->fd, data, most < sizeof data ? most : sizeof data);
    if (got <= 0) {
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return 0;
        if (got < 0)
            child->output_error = errno;
        channel_close(output);
        return 0;
    }

    const size_t len = (size_t)got;
    if (cmd->capture)
        capture(output, data, len);
    if (output->bytes < BULK && output->bytes + len >= BULK)
        fcntl(output->fd, F_SETPIPE_SZ, 4 * BULK); /* fewer wake-ups, if the system allows it */
    output->bytes += len;
    if (cmd->on_output) {
        const weir_output piece = {data, len, (int)output->id, child->attempt};
        cmd->on_output(child->job, &piece, child->job->ctx);
    } else if (output->bytes - output->kept_len > DISCARD_LIMIT) {
        channel_close(output);
    }
    return len;
}

static size_t read_some(struct channel *output, size_t most)
{
    size_t total = 0;
    for (size_t len; output->fd >= 0 && total < most && (len = read_chunk(output, most - total));)
        total += len;
    return total;
}

static bool has_writer(const struct channel *output)
{
    struct pollfd pipe_end = {output->fd, 0, 0};
    return output->fd >= 0 && poll(&pipe_end, 1, 0) == 0;
}

/* Only what is there now: whoever still holds the pipe may write for ever. */
static void read_last(struct child *child)
{
    for (enum channel_id id = CHANNEL_OUT; id <= CHANNEL_ERR; id++) {
        struct channel *output = &child->channels[id];
        /* Without a session to go by, the writer may be a helper rather than a daemon. */
        if (!child->tree.own_session && has_writer(output))
            child->output_error = ECANCELED;
        int waiting = 0;
        if (output->fd >= 0 && ioctl(output->fd, FIONREAD, &waiting) == 0)
            read_some(output, (size_t)waiting);
        channel_close(output);
    }
}

/* ---- The pump: on a worker, without the lock ---- */

/* In the middle of a large stream, waiting here a moment saves a round trip through the reaper. */
static bool more_is_coming(const struct child *child, size_t moved)
{
    struct pollfd fds[] = {{child->channels[CHANNEL_OUT].fd, POLLIN, 0},
                           {child->channels[CHANNEL_ERR].fd, POLLIN, 0}};
    const uint64_t total = child->channels[CHANNEL_OUT].bytes + child->channels[CHANNEL_ERR].bytes;
    return total >= BULK && moved >= 4096 && (fds[0].fd >= 0 || fds[1].fd >= 0) &&
           load_relaxed(child->job->sched->pool->ready_count) == 0 && poll(fds, 2, 1) > 0;
}

static void pump_a_turn(struct child *child)
{
    const weir_ns end = clock_now() + PUMP_TURN;
    size_t moved;
    do
        moved = read_some(&child->channels[CHANNEL_OUT], BULK) +
                read_some(&child->channels[CHANNEL_ERR], BULK);
    while (clock_now() < end && more_is_coming(child, moved));
}

static void pump(void *entry)
{
    struct child *child = container_of(entry, struct child, pump);
    struct processes *owner = child->owner;
    struct frame frame = {.job = child->job};
    frame_enter(pool_current_seat, &frame);
    if (child->last_call)
        read_last(child);
    else
        pump_a_turn(child);
    frame_leave(pool_current_seat);

    os_lock(&owner->lock);
    child->pumping = false;
    for (enum channel_id id = CHANNEL_OUT; id <= CHANNEL_ERR; id++)
        if (child->channels[id].fd >= 0)
            control(&child->channels[id], EPOLL_CTL_MOD);
    if (child->exited_at && (!channels_have_output(child) || child->stop == STOP_OVER))
        child_poke(child);
    os_unlock(&owner->lock);
}

static void start_pump(struct child *child)
{
    child->pumping = true;
    child->last_call = child->stop == STOP_OVER; /* a busy pipe gets here before any chore does */
    pool_post(child->owner->sched->pool, &child->pump, pump, false);
}

/* ---- On the reaper ---- */

void channel_on_output(struct channel *output, bool readable)
{
    struct child *child = output->child;
    if (child->pumping || output->fd < 0)
        return; /* the pump watches the pipe again when it leaves */
    if (!readable)
        channel_close(output);
    else if (child->cmd->on_output)
        start_pump(child);
    else
        read_some(output, REAPER_TURN);
}

void channels_cut_off(struct child *child)
{
    if (child->pumping || !channels_have_output(child))
        return;
    if (child->cmd->on_output)
        start_pump(child);
    else
        read_last(child);
}
