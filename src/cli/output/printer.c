/* An output has the turn when it may be printed: always, or with -k once those before it have
 * ended. With the turn and something to print, it is `due`, and the thread takes those in order.
 *
 * printer->lock guards the lists, the counts and each output's place in them. output->lock guards
 * its `ready` spools, which a worker fills and the thread empties. Neither is held while writing to
 * a reader. Lock order: output, then printer. */
#include "cli/output/printer.h"

#include "base/list.h"
#include "base/temp.h"
#include "cli/output/json_record.h"
#include "cli/output/writer.h"

#include <signal.h>
#include <stdarg.h>

#define BAR_DELAY WEIR_SEC(1)
#define TICK WEIR_MS(200)

/* What may wait for the reader, and what may wait behind a slow job of -k. */
#define MOST_DUE (UINT64_C(64) << 20)
#define MOST_HELD (UINT64_C(2) << 30)
enum { MOST_OUTPUTS = 8192, MOST_MEMORY = 2 << 20 };

enum { WAKE_SIGNAL = SIGURG };

struct output {
    struct printer *printer;
    char *tag;
    int fd; /* where stream 1 goes */

    /* The job's own. */
    struct spool unready[2]; /* all of it if output is grouped, or else the line so far */
    struct spool whole[2];   /* a copy, if it is not grouped and one is wanted */

    pthread_mutex_t lock;
    struct spool ready[2];

    /* Under printer->lock. */
    struct link in_order, in_due;
    bool has_turn, is_due, has_ended;
    uint64_t bytes; /* in `ready` */
    struct ending ending;

    bool mid_line[2]; /* the thread's */
};

struct printer {
    struct printer_settings settings;
    struct printer_events events;
    struct tally *tally;
    struct spool_store *store;
    uint64_t most_due, most_held;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t for_thread;
    pthread_cond_t for_others; /* the thread has got further; always broadcast */
    struct list order, due;
    uint64_t due_bytes, held_bytes; /* of outputs with the turn, and without */
    size_t ended, memory;           /* outputs that have ended, and what they hold besides spools */
    bool was_full, is_stalling, is_busy, hides_bar, has_lost, must_leave;

    /* The thread's. */
    weir_ns next_tick;
    bool has_reported;
    struct writer writer;
};

/* ---- Under printer->lock ---- */

static size_t memory_of(const struct output *output)
{
    const struct ending *ending = &output->ending;
    return strlen(output->tag) + (ending->json ? strlen(ending->json) : 0) +
           (ending->message ? strlen(ending->message) : 0);
}

static bool is_full(const struct printer *printer)
{
    return printer->due_bytes > printer->most_due || printer->held_bytes > printer->most_held ||
           (printer->ended > 2 * printer->settings.at_once &&
            (printer->ended >= MOST_OUTPUTS || printer->memory > MOST_MEMORY));
}

/* Whether someone has found us full, and is now to be told that we are not. */
static bool has_found_room(struct printer *printer)
{
    const bool found = printer->was_full && !is_full(printer);
    printer->was_full &= !found;
    return found;
}

static void output_free(struct output *output)
{
    for (int i = 0; i < 2; i++) {
        spool_clear(output->printer->store, &output->unready[i]);
        spool_clear(output->printer->store, &output->ready[i]);
    }
    pthread_mutex_destroy(&output->lock);
    free(output->tag);
    free(output->ending.json);
    free(output->ending.message);
    free(output);
}

static void retire(struct output *output)
{
    output->printer->ended--;
    output->printer->memory -= memory_of(output);
    output_free(output);
}

static void make_due(struct output *output)
{
    struct printer *printer = output->printer;
    const bool is_grouped = printer->settings.mode == OUTPUT_GROUPED;
    if (output->is_due || (is_grouped && !output->has_ended))
        return;
    const bool is_empty = output->bytes == 0 && !output->ending.json && !output->ending.message;
    /* A job that printed nothing costs no wake-up. The thread cannot have had a grouped one. */
    if (is_empty && is_grouped) {
        retire(output);
    } else if (!is_empty || output->has_ended) {
        output->is_due = true;
        list_append(&printer->due, &output->in_due);
        pthread_cond_signal(&printer->for_thread);
    }
}

static void count_bytes(struct output *output, uint64_t bytes)
{
    output->bytes += bytes;
    *(output->has_turn ? &output->printer->due_bytes : &output->printer->held_bytes) += bytes;
}

static void pass_turn(struct printer *printer)
{
    for (bool goes_on = true; goes_on && printer->order.first;) {
        struct output *first = container_of(printer->order.first, struct output, in_order);
        if (!first->has_turn) {
            printer->held_bytes -= first->bytes;
            printer->due_bytes += first->bytes;
            first->has_turn = true;
        }
        if ((goes_on = first->has_ended))
            list_pop(&printer->order);
        make_due(first);
    }
}

/* Releases the lock meanwhile. */
static void set_stalling(struct printer *printer, bool is_stalling)
{
    if (printer->is_stalling == is_stalling)
        return;
    printer->is_stalling = is_stalling;
    pthread_cond_broadcast(&printer->for_others);
    pthread_mutex_unlock(&printer->lock);
    printer->events.stall_changed(printer->events.run);
    pthread_mutex_lock(&printer->lock);
}

/* Releases the lock meanwhile. Only the reader is waited for, and never another job. */
static void stall_while_full(const struct output *output)
{
    struct printer *printer = output->printer;
    if (output->has_turn && printer->due_bytes > printer->most_due)
        set_stalling(printer, true);
    while (output->has_turn && printer->is_stalling)
        pthread_cond_wait(&printer->for_others, &printer->lock);
}

/* ---- A job's side ---- */

static struct output *allocate(struct printer *printer, int fd, const struct strings *values)
{
    struct output *output = must(malloc(sizeof *output));
    struct buffer tag = {0};
    strings_join(values, &tag);
    text_append(&tag, "\t");
    *output = (struct output){.printer = printer,
                              .tag = tag.data,
                              .fd = fd,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .has_turn = true};
    return output;
}

struct output *output_new(struct printer *printer, const struct strings *values)
{
    struct output *output = allocate(printer, STDOUT_FILENO, values);
    if (printer->settings.keep_order) {
        pthread_mutex_lock(&printer->lock);
        output->has_turn = !printer->order.first;
        list_append(&printer->order, &output->in_order);
        pthread_mutex_unlock(&printer->lock);
    }
    return output;
}

static int move_spool(struct spool_store *store, struct spool *to, struct spool *from)
{
    int rc = 0;
    if (to->size == 0) {
        spool_clear(store, to);
        *to = *from;
        *from = (struct spool){0};
    } else if (from->size > 0) {
        struct spool_reader *reader = must(malloc(sizeof *reader));
        spool_begin(reader, from);
        while (rc == 0 && spool_read(reader))
            rc = spool_append(store, to, reader->data, reader->len);
        rc = rc < 0 ? rc : reader->error;
        free(reader);
        spool_clear(store, from);
    }
    return rc;
}

/* Makes what the stream has so far ready, and `len` more bytes. Returns with printer->lock held. */
static int hand_over(struct output *output, int stream, const char *data, size_t len)
{
    struct printer *printer = output->printer;
    struct spool *ready = &output->ready[stream];
    pthread_mutex_lock(&output->lock);
    const uint64_t before = ready->size;
    int rc = move_spool(printer->store, ready, &output->unready[stream]);
    if (rc == 0)
        rc = spool_append(printer->store, ready, data, len);
    pthread_mutex_lock(&printer->lock);
    count_bytes(output, ready->size - before);
    pthread_mutex_unlock(&output->lock);
    return rc;
}

static size_t whole_lines(const char *data, size_t len)
{
    while (len > 0 && data[len - 1] != '\n' && data[len - 1] != '\r')
        len--;
    return len;
}

int output_take(struct output *output, const weir_output *piece)
{
    struct printer *printer = output->printer;
    const enum output_mode mode = printer->settings.mode;
    const int stream = piece->stream - 1;
    const size_t ready = mode == OUTPUT_GROUPED ? 0
                         : mode == OUTPUT_LINES ? whole_lines(piece->data, piece->len)
                                                : piece->len;
    int rc = 0;
    if (mode != OUTPUT_GROUPED && printer->settings.keeps_whole)
        rc = spool_append(printer->store, &output->whole[stream], piece->data, piece->len);
    if (rc == 0 && ready > 0) {
        rc = hand_over(output, stream, piece->data, ready);
        if (output->has_turn)
            make_due(output);
        stall_while_full(output);
        pthread_mutex_unlock(&printer->lock);
    }
    return rc < 0 ? rc
                  : spool_append(printer->store, &output->unready[stream], piece->data + ready,
                                 piece->len - ready);
}

/* Grouped output is that of the last attempt. Output that is shown as it comes goes on. */
void output_restart(struct output *output)
{
    for (int i = 0; output->printer->settings.mode == OUTPUT_GROUPED && i < 2; i++)
        spool_clear(output->printer->store, &output->unready[i]);
    pthread_mutex_lock(&output->printer->lock);
    stall_while_full(output); /* thousands of jobs may be asking again, with no slot to wait for */
    pthread_mutex_unlock(&output->printer->lock);
}

const struct spool *output_whole(const struct output *output, int stream)
{
    return &(output->printer->settings.mode == OUTPUT_GROUPED ? output->unready
                                                              : output->whole)[stream - 1];
}

static void report_spool_error(struct printer *printer, int error)
{
    struct problem problem;
    problem_set(&problem, "cannot keep output in %s: %s", temp_directory(), strerror(error));
    printer->events.failed(printer->events.run, &problem);
}

static void finish(struct output *output, struct ending ending, bool is_in_order)
{
    struct printer *printer = output->printer;
    for (int i = 0; i < 2; i++) {
        spool_clear(printer->store, &output->whole[i]);
        if (ending.is_withheld || output->unready[i].size == 0)
            continue;
        const int rc = hand_over(output, i, NULL, 0);
        pthread_mutex_unlock(&printer->lock);
        if (rc < 0)
            report_spool_error(printer, -rc);
    }
    pthread_mutex_lock(&printer->lock);
    output->ending = ending;
    output->has_ended = true;
    printer->ended++;
    printer->memory += memory_of(output);
    if (is_in_order)
        pass_turn(printer);
    else
        make_due(output);
    const bool has_room = has_found_room(printer);
    pthread_mutex_unlock(&printer->lock);
    if (has_room)
        printer->events.has_room(printer->events.run);
}

void output_end(struct output *output, struct ending ending)
{
    finish(output, ending, output->printer->settings.keep_order);
}

void printer_send(struct printer *printer, int fd, const char *data, size_t len)
{
    struct output *output = allocate(printer, fd, &(struct strings){0});
    *output->tag = '\0';
    const int rc = spool_append(printer->store, output->unready, data, len);
    if (rc < 0)
        report_spool_error(printer, -rc);
    finish(output, (struct ending){0}, false);
}

void printer_say(struct printer *printer, const char *format, ...)
{
    char *message;
    va_list args;
    va_start(args, format);
    if (vasprintf(&message, format, args) < 0)
        die_of_memory();
    va_end(args);
    finish(allocate(printer, STDERR_FILENO, &(struct strings){0}),
           (struct ending){.message = message}, false);
}

/* ---- The thread ---- */

static void report_errors(struct printer *printer)
{
    struct writer *writer = &printer->writer;
    if (writer->spool_error)
        report_spool_error(printer, writer->spool_error);
    writer->spool_error = 0;
    for (int i = 0; i < 3 && !printer->has_reported; i++) {
        struct problem problem;
        if (!(printer->has_reported = writer->errors[i] != 0))
            continue;
        if (writer->errors[i] == EPIPE)
            printer->events.reader_left(printer->events.run);
        else if (writer->errors[i] == ETIMEDOUT)
            writer_say(writer, "nothing is reading the output, so the rest of it is dropped");
        else if (!problem_set(&problem, "cannot write the output: %s", strerror(writer->errors[i])))
            printer->events.failed(printer->events.run, &problem);
    }
}

/* Called and returns with printer->lock held. */
static void print_next(struct printer *printer)
{
    struct output *output = container_of(list_pop(&printer->due), struct output, in_due);
    /* Having ended, it will not be made due again, and so is ours to free. */
    const bool is_last = output->has_ended;
    const struct ending ending = output->ending;
    output->is_due = false;
    pthread_mutex_unlock(&printer->lock);

    pthread_mutex_lock(&output->lock);
    struct spool taken[2] = {output->ready[0], output->ready[1]};
    output->ready[0] = output->ready[1] = (struct spool){0};
    pthread_mutex_unlock(&output->lock);
    const char *tag = printer->settings.tag && *output->tag ? output->tag : NULL;
    if (ending.json)
        json_record_write(&printer->writer, ending.json, taken);
    for (int i = 0; i < 2 && !ending.json; i++)
        writer_copy(&printer->writer, i ? STDERR_FILENO : output->fd, &taken[i], tag,
                    &output->mid_line[i]);
    if (ending.message)
        writer_say(&printer->writer, ending.message);
    const uint64_t bytes = taken[0].size + taken[1].size;
    spool_clear(printer->store, &taken[0]);
    spool_clear(printer->store, &taken[1]);
    report_errors(printer);

    pthread_mutex_lock(&printer->lock);
    printer->has_lost = printer->has_reported;
    printer->due_bytes -= bytes;
    output->bytes -= bytes;
    if (is_last)
        retire(output);
    if (has_found_room(printer)) {
        pthread_mutex_unlock(&printer->lock);
        printer->events.has_room(printer->events.run);
        pthread_mutex_lock(&printer->lock);
    }
}

/* Called and returns with printer->lock held. */
static void tick(struct printer *printer)
{
    struct writer *writer = &printer->writer;
    const bool hides_bar = printer->hides_bar;
    pthread_mutex_unlock(&printer->lock);
    if (hides_bar) {
        writer_hide_bar(writer);
    } else if (printer->settings.may_draw && writer_may_draw(writer)) {
        struct buffer line = {0};
        tally_bar(printer->tally, &line);
        writer_draw_bar(writer, line.data);
        buffer_free(&line);
    }
    printer->next_tick = clock_now() + TICK;
    pthread_mutex_lock(&printer->lock);
}

static void *printer_main(void *arg)
{
    struct printer *printer = arg;
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, WAKE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &wake, NULL);

    pthread_mutex_lock(&printer->lock);
    while (!printer->must_leave) {
        printer->is_busy = true;
        if (clock_passed(printer->next_tick) ||
            (printer->hides_bar && printer->writer.bar_is_shown)) {
            tick(printer);
        } else if (printer->is_stalling && printer->due_bytes <= printer->most_due / 2) {
            set_stalling(printer, false);
        } else if (printer->due.first) {
            print_next(printer);
        } else {
            const struct timespec until = clock_timespec(printer->next_tick);
            printer->is_busy = false;
            pthread_cond_broadcast(&printer->for_others);
            pthread_cond_timedwait(&printer->for_thread, &printer->lock, &until);
        }
    }
    pthread_mutex_unlock(&printer->lock);
    return NULL;
}

/* ---- The run's side ---- */

static void interrupt_write(int sig)
{
    (void)sig;
}

struct printer *printer_start(const struct printer_settings *settings,
                              const struct printer_events *events, struct tally *tally)
{
    struct printer *printer = must(calloc(1, sizeof *printer));
    printer->settings = *settings;
    printer->events = *events;
    printer->tally = tally;
    printer->store = spool_store_open();
    const uint64_t space = spool_store_space(printer->store);
    printer->most_due = space / 8 < MOST_DUE ? space / 8 : MOST_DUE;
    printer->most_held = space / 2 < MOST_HELD ? space / 2 : MOST_HELD;
    pthread_mutex_init(&printer->lock, NULL);
    clock_cond_init(&printer->for_thread);
    clock_cond_init(&printer->for_others);
    writer_open(&printer->writer);

    const char *term = getenv("TERM");
    printer->settings.may_draw &=
        printer->writer.is_terminal[1] && !(term && strcmp(term, "dumb") == 0);
    printer->next_tick = printer->settings.may_draw ? clock_now() + BAR_DELAY : WEIR_FOREVER;
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = interrupt_write}, NULL);
    const int rc = pthread_create(&printer->thread, NULL, printer_main, printer);
    if (rc != 0)
        die("cannot start: %s", strerror(rc));
    return printer;
}

bool printer_is_full(struct printer *printer)
{
    pthread_mutex_lock(&printer->lock);
    const bool full = is_full(printer);
    printer->was_full |= full;
    pthread_mutex_unlock(&printer->lock);
    return full;
}

bool printer_is_stalling(struct printer *printer)
{
    pthread_mutex_lock(&printer->lock);
    const bool is_stalling = printer->is_stalling;
    pthread_mutex_unlock(&printer->lock);
    return is_stalling;
}

void printer_hurry(struct printer *printer, weir_ns patience, bool in_all)
{
    writer_set_patience(&printer->writer, patience, in_all);
    pthread_kill(printer->thread, WAKE_SIGNAL);
}

static void await_idle(struct printer *printer, bool hides_bar, weir_ns deadline)
{
    const struct timespec until = clock_timespec(deadline);
    printer->hides_bar = hides_bar;
    printer->is_busy = true;
    pthread_cond_signal(&printer->for_thread);
    while (printer->is_busy &&
           pthread_cond_timedwait(&printer->for_others, &printer->lock, &until) == 0) {
    }
}

void printer_hide_bar(struct printer *printer, bool hidden)
{
    pthread_mutex_lock(&printer->lock);
    await_idle(printer, hidden, clock_now() + (hidden ? WEIR_MS(100) : 0));
    pthread_mutex_unlock(&printer->lock);
}

bool printer_flush(struct printer *printer)
{
    pthread_mutex_lock(&printer->lock);
    if (printer->is_busy || printer->due.first || printer->settings.may_draw)
        await_idle(printer, true, WEIR_FOREVER);
    const bool is_whole = !printer->has_lost;
    pthread_mutex_unlock(&printer->lock);
    return is_whole;
}

void printer_free(struct printer *printer)
{
    pthread_mutex_lock(&printer->lock);
    printer->must_leave = true;
    pthread_cond_signal(&printer->for_thread);
    pthread_mutex_unlock(&printer->lock);
    pthread_join(printer->thread, NULL);
    spool_store_close(printer->store);
    free(printer);
}
