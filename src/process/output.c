/* A child's output. The reaper reads all of it, so no worker has to be free for that.
 *
 * What on_output is to see goes into the child's backlog, which a worker delivers. If that fills,
 * the reaper stops reading and the child's timeout stands still: the host is then holding it up. */
#include "process/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    PIECE = 64 << 10, /* the most in one read */
    BULK = 256 << 10, /* after this much, a stream gets a larger pipe */
    TURN = 512 << 10, /* the most from one stream before the others get their turn */
    FULL_BACKLOG = 512 << 10,
    /* Past this for all children, one piece fills a backlog, and a child that has ended keeps its
     * slot until its output has been seen. */
    FULL_POOL = 32 << 20
};

#define DELIVERY_TURN WEIR_MS(5)
/* Past the capture limit we read and discard, but not for ever: `yes` must end too. */
#define DISCARD_LIMIT (UINT64_C(1) << 30)

struct piece {
    struct link link;
    enum watch stream;
    size_t len;
    char data[];
};

static struct piece *piece_at(struct link *link)
{
    return link ? container_of(link, struct piece, link) : NULL;
}

static size_t size_of(const struct piece *piece)
{
    return piece ? sizeof *piece + piece->len : 0;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* ---- The backlog ---- */

/* Full-sized pieces are used again, which spares the heap from growing and shrinking all along. */
static struct piece *piece_new(struct child *child, size_t len)
{
    struct piece *piece = NULL;
    if (len == PIECE) {
        os_lock(&child->owner->inbox.lock);
        piece = piece_at(list_pop(&child->execution.backlog.spares));
        os_unlock(&child->owner->inbox.lock);
    }
    return piece ? piece : malloc(sizeof *piece + len);
}

static void free_pieces(struct list *pieces)
{
    for (struct piece *piece; (piece = piece_at(list_pop(pieces)));)
        free(piece);
}

/* Returns whether the backlog is now full. */
static bool add_to_backlog(struct child *child, struct piece *piece)
{
    struct inbox *inbox = &child->owner->inbox;
    struct backlog *backlog = &child->execution.backlog;
    os_lock(&inbox->lock);
    list_append(&backlog->pieces, &piece->link);
    backlog->bytes += size_of(piece);
    inbox->backlog_bytes += size_of(piece);
    backlog->is_full |= backlog->bytes >= (inbox->backlog_bytes < FULL_POOL ? FULL_BACKLOG : PIECE);
    const bool is_full = backlog->is_full;
    const bool had_caller = backlog->has_caller;
    backlog->has_caller = true;
    os_unlock(&inbox->lock);
    if (!had_caller)
        job_request_call(child->body.job);
    return is_full;
}

/* ---- Reading ---- */

static void capture(struct child *child, struct stream *stream, const char *data, size_t len)
{
    const size_t limit = child->cmd.capture_limit;
    if (stream->kept_len != stream->bytes)
        return; /* something is missing already */
    if (len > limit - stream->kept_len) {
        len = limit - stream->kept_len;
        child->execution.output_error = EFBIG;
    }
    const size_t total = stream->kept_len + len;
    if (total >= stream->kept_size) {
        const size_t wanted = total > 2 * stream->kept_len ? total : 2 * stream->kept_len;
        const size_t size = smaller(wanted, limit) + 1;
        char *kept = realloc(stream->kept, size);
        if (!kept) {
            child->execution.output_error = ENOMEM;
            return;
        }
        stream->kept = kept;
        stream->kept_size = size;
    }
    memcpy(stream->kept + stream->kept_len, data, len);
    stream->kept[stream->kept_len = total] = '\0';
}

static void cut_off(struct child *child, enum watch watch, int error)
{
    if (error)
        child->execution.output_error = error;
    os_close(&child->execution.fds[watch]);
}

/* `len` bytes are known to be there. Returns whether the backlog is now full. */
static bool read_piece(struct child *child, enum watch watch, size_t len)
{
    struct stream *stream = &child->execution.streams[watch];
    const int fd = child->execution.fds[watch];
    char scratch[PIECE];
    struct piece *piece = child->cmd.on_output ? piece_new(child, len) : NULL;
    char *data = piece ? piece->data : scratch;
    const ssize_t got = child->cmd.on_output && !piece ? -1 : read(fd, data, len);
    if (got <= 0) {
        if (got < 0 && errno != EAGAIN)
            cut_off(child, watch, errno);
        free(piece);
        return false;
    }
    len = (size_t)got;
    if (child->cmd.capture)
        capture(child, stream, data, len);
    if (stream->bytes < BULK && stream->bytes + len >= BULK)
        fcntl(fd, F_SETPIPE_SZ, 4 * BULK); /* fewer wake-ups, if the system allows it */
    stream->bytes += len;
    if (!piece && stream->bytes - stream->kept_len > DISCARD_LIMIT)
        cut_off(child, watch, 0);
    if (!piece)
        return false;
    piece->stream = watch;
    piece->len = len;
    return add_to_backlog(child, piece);
}

/* Only what is there now, since whoever holds the pipe may write for ever. With `is_last`, all of
 * that, and otherwise a turn's worth. Returns whether the backlog is full. */
static bool read_waiting(struct child *child, enum watch watch, bool is_last)
{
    const int *fd = &child->execution.fds[watch];
    int waiting = 0;
    bool is_full = false;
    if (*fd >= 0 && ioctl(*fd, FIONREAD, &waiting) != 0)
        cut_off(child, watch, errno);
    for (size_t left = is_last ? (size_t)waiting : smaller((size_t)waiting, TURN), len;
         left > 0 && *fd >= 0 && (is_last || !is_full); left -= len)
        is_full = read_piece(child, watch, len = smaller(left, PIECE));
    if (is_last)
        cut_off(child, watch, 0);
    return is_full;
}

static void watch_again(struct child *child, enum watch watch)
{
    if (child->execution.fds[watch] >= 0)
        os_poller_renew(&child->owner->poller, child->execution.fds[watch],
                        child->execution.key + watch);
}

void output_watch(struct child *child)
{
    struct execution *execution = &child->execution;
    for (enum watch watch = WATCH_STDOUT; watch <= WATCH_STDERR; watch++) {
        const int fd = execution->fds[watch];
        const int rc =
            fd < 0 ? 0 : os_poller_add(&child->owner->poller, fd, execution->key + watch);
        if (rc < 0)
            cut_off(child, watch, -rc);
    }
}

/* A pipe with no writer left can hold nobody up, so it is emptied whatever the backlog. */
void output_on_event(struct child *child, enum watch watch, bool has_hung_up)
{
    struct execution *execution = &child->execution;
    if (!read_waiting(child, watch, has_hung_up) || execution->fds[watch] < 0) {
        watch_again(child, watch);
    } else {
        execution->streams[watch].is_held_back = true;
        if (!execution->stalled_at)
            execution->stalled_at = inbox_now(child->owner);
    }
}

static void end_stall(struct child *child)
{
    if (child->execution.stalled_at)
        job_extend(child->body.job, inbox_now(child->owner) - child->execution.stalled_at);
    child->execution.stalled_at = 0;
}

void output_resume(struct child *child)
{
    struct execution *execution = &child->execution;
    if (!execution->stalled_at)
        return;
    os_lock(&child->owner->inbox.lock);
    const bool is_full = execution->backlog.is_full;
    os_unlock(&child->owner->inbox.lock);
    if (is_full)
        return;
    end_stall(child);
    for (enum watch watch = WATCH_STDOUT; watch <= WATCH_STDERR; watch++) {
        if (execution->streams[watch].is_held_back)
            watch_again(child, watch);
        execution->streams[watch].is_held_back = false;
    }
}

void output_read_last(struct child *child)
{
    for (enum watch watch = WATCH_STDOUT; watch <= WATCH_STDERR; watch++)
        read_waiting(child, watch, true);
    end_stall(child);
}

bool output_is_open(const struct child *child)
{
    return child->execution.fds[WATCH_STDOUT] >= 0 || child->execution.fds[WATCH_STDERR] >= 0;
}

/* The move comes last. Once the child is FLUSHING, its worker may end the job at any moment. */
bool output_hand_over(struct child *child)
{
    struct inbox *inbox = &child->owner->inbox;
    struct backlog *backlog = &child->execution.backlog;
    if (!child->cmd.on_output)
        return false;
    os_lock(&inbox->lock);
    const bool frees_slot = backlog->has_caller && inbox->backlog_bytes < FULL_POOL;
    os_unlock(&inbox->lock);
    if (frees_slot)
        job_let_next_start(child->body.job, child->execution.verdict);

    child->execution.stalled_at = inbox_now(child->owner);
    os_lock(&inbox->lock);
    const bool has_caller = backlog->has_caller;
    if (has_caller)
        child_move(child, CHILD_FLUSHING);
    os_unlock(&inbox->lock);
    if (!has_caller)
        free_pieces(&backlog->spares);
    return has_caller;
}

/* ---- Delivering, on a worker ---- */

/* Takes the next piece. If there is none, the next to come needs a new request. */
static struct piece *next_piece(struct child *child, struct piece *last, bool *is_flushed)
{
    struct inbox *inbox = &child->owner->inbox;
    struct backlog *backlog = &child->execution.backlog;
    const bool is_spare = last && last->len == PIECE;
    os_lock(&inbox->lock);
    if (is_spare)
        list_prepend(&backlog->spares, &last->link);
    struct piece *piece = piece_at(list_pop(&backlog->pieces));
    backlog->bytes -= size_of(piece);
    inbox->backlog_bytes -= size_of(piece);
    const bool has_room = backlog->is_full && backlog->bytes <= FULL_BACKLOG / 2;
    backlog->is_full &= !has_room;
    backlog->has_caller = piece != NULL;
    *is_flushed = !piece && child_state(child) == CHILD_FLUSHING;
    os_unlock(&inbox->lock);
    if (has_room)
        inbox_poke(child);
    if (!is_spare)
        free(last);
    return piece;
}

static bool has_pieces(struct child *child)
{
    os_lock(&child->owner->inbox.lock);
    const bool has_any = child->execution.backlog.pieces.first != NULL;
    os_unlock(&child->owner->inbox.lock);
    return has_any;
}

enum verdict output_deliver(struct child *child)
{
    weir_job *job = child->body.job;
    const weir_ns end_of_turn = clock_now() + DELIVERY_TURN;
    bool is_flushed;
    for (struct piece *piece = NULL; (piece = next_piece(child, piece, &is_flushed));) {
        const weir_output output = {piece->data, piece->len, (int)piece->stream,
                                    child->execution.number};
        child->cmd.on_output(job, &output, weir_job_ctx(job));
        if (clock_passed(end_of_turn) && has_pieces(child)) { /* let other work have the worker */
            free(piece);
            job_request_call(job);
            return VERDICT_PENDING;
        }
    }
    if (!is_flushed)
        return VERDICT_PENDING;
    end_stall(child); /* the wait for this worker was none of the child's doing */
    free_pieces(&child->execution.backlog.spares);
    child_move(child, CHILD_IDLE);
    return child->execution.verdict;
}
