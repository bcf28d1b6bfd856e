/* GThreadPool with exclusive threads, GAsyncQueue for results, and g_spawn on a main loop. */
#include "bench.h"

#include <glib-unix.h>
#include <glib.h>

static GThreadPool *pool;
static weir_task_fn *_Atomic task;

static void run(gpointer index_plus_one, gpointer unused)
{
    (void)unused;
    task((void *)((size_t)index_plus_one - 1)); /* GLib does not queue NULL */
}

static void open_glib(const struct trial *trial)
{
    require((pool = g_thread_pool_new(run, NULL, (gint)trial->workers, TRUE, NULL)));
}

static void close_glib(void)
{
    g_thread_pool_free(pool, FALSE, TRUE);
}

static void produce(weir_task_fn *fn, size_t first, size_t count)
{
    task = fn;
    for (size_t i = first; i < first + count; i++)
        g_thread_pool_push(pool, (gpointer)(i + 1), NULL);
}

static GAsyncQueue *finished;
static value_fn *gathered;
static long *values;

static void compute(void *index)
{
    values[(size_t)index] = gathered((size_t)index);
    g_async_queue_push(finished, values);
}

static void gather(value_fn *fn, size_t count, long *results)
{
    if (!finished)
        finished = g_async_queue_new();
    gathered = fn;
    values = results;
    produce(compute, 0, count);
    for (size_t i = 0; i < count; i++)
        g_async_queue_pop(finished);
}

static char *const *program;
static GSpawnFlags flags;
static size_t to_start, running, captured;

static void start_child(void);

/* A child is over after three events: its exit, and the end of each stream. */
static void note_event(int *events)
{
    if (++*events < 3)
        return;
    g_free(events);
    running--;
    start_child();
}

static gboolean on_output(gint fd, GIOCondition condition, gpointer events)
{
    (void)condition;
    char data[65536];
    const ssize_t len = read(fd, data, sizeof data);
    if (len > 0) {
        captured += (size_t)len;
        return G_SOURCE_CONTINUE;
    }
    close(fd);
    note_event(events);
    return G_SOURCE_REMOVE;
}

static void on_exit_status(GPid pid, gint status, gpointer events)
{
    require(status == 0);
    g_spawn_close_pid(pid);
    note_event(events);
}

static void start_child(void)
{
    if (to_start == 0)
        return;
    to_start--;
    running++;
    GPid pid;
    gint out, err;
    require(g_spawn_async_with_pipes(NULL, (gchar **)program, NULL,
                                     G_SPAWN_DO_NOT_REAP_CHILD | flags, NULL, NULL, &pid, NULL,
                                     &out, &err, NULL));
    int *events = g_new0(int, 1);
    g_child_watch_add(pid, on_exit_status, events);
    g_unix_fd_add(out, G_IO_IN | G_IO_HUP, on_output, events);
    g_unix_fd_add(err, G_IO_IN | G_IO_HUP, on_output, events);
}

static size_t capture(const struct trial *trial, char *const *argv)
{
    program = argv;
    to_start = trial->count;
    for (size_t i = 0; i < trial->workers; i++)
        start_child();
    while (running > 0)
        g_main_context_iteration(NULL, TRUE);
    return captured;
}

/* GLib's manual says that it then uses posix_spawn. The child inherits our descriptors. */
static size_t capture_leaking(const struct trial *trial, char *const *argv)
{
    flags = G_SPAWN_LEAVE_DESCRIPTORS_OPEN;
    return capture(trial, argv);
}

static const struct peer leaking = {.name = "GLib-open-fds", .capture = capture_leaking};
PEER(leaking)

static const struct peer peer = {.name = "GLib",
                                 .open = open_glib,
                                 .close = close_glib,
                                 .produce = produce,
                                 .finish = close_glib,
                                 .gather = gather,
                                 .capture = capture};
PEER(peer)
