/* uv_queue_work, with a loop for each producer, and uv_spawn. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

static uv_work_t *requests; /* made beforehand, so that libuv pays for no allocation */
static weir_task_fn *_Atomic task;

static void run(uv_work_t *request)
{
    task((void *)(request - requests));
}

static void produce(weir_task_fn *fn, size_t first, size_t count)
{
    static _Thread_local uv_loop_t loop;
    if (!loop.data) {
        require(uv_loop_init(&loop) == 0);
        loop.data = &loop;
    }
    task = fn;
    for (size_t i = first; i < first + count; i++)
        require(uv_queue_work(&loop, &requests[i], run, NULL) == 0);
    uv_run(&loop, UV_RUN_DEFAULT);
}

static void nothing(void *unused)
{
    (void)unused;
}

static void open_libuv(const struct trial *trial)
{
    char size[24];
    snprintf(size, sizeof size, "%zu", trial->workers);
    setenv("UV_THREADPOOL_SIZE", size, 1);
    require((requests = malloc(trial->count * sizeof *requests)));
    explicit_bzero(requests, trial->count * sizeof *requests);
    produce(nothing, 0, 1); /* starts the threads */
}

static value_fn *gathered;
static long *values;

static void compute(void *index)
{
    values[(size_t)index] = gathered((size_t)index);
}

static void gather(value_fn *fn, size_t count, long *results)
{
    gathered = fn;
    values = results;
    produce(compute, 0, count);
}

struct child {
    uv_process_t process;
    uv_pipe_t pipes[2];
    int closed;
};

static char *const *program;
static size_t to_start, captured;

static void start_child(struct child *child);

static void on_close(uv_handle_t *handle)
{
    struct child *child = handle->data;
    if (++child->closed == 3)
        start_child(child);
}

static void on_exit_status(uv_process_t *process, int64_t status, int sig)
{
    require(status == 0 && sig == 0);
    uv_close((uv_handle_t *)process, on_close);
}

static void lend_buffer(uv_handle_t *handle, size_t wanted, uv_buf_t *buffer)
{
    (void)handle, (void)wanted;
    static char data[65536];
    *buffer = uv_buf_init(data, sizeof data);
}

static void on_output(uv_stream_t *stream, ssize_t len, const uv_buf_t *buffer)
{
    (void)buffer;
    if (len >= 0)
        captured += (size_t)len;
    else
        uv_close((uv_handle_t *)stream, on_close);
}

static void start_child(struct child *child)
{
    if (to_start == 0)
        return;
    to_start--;
    uv_stdio_container_t stdio[3] = {{.flags = UV_IGNORE}};
    for (int i = 0; i < 2; i++) {
        uv_pipe_init(uv_default_loop(), &child->pipes[i], 0);
        child->pipes[i].data = child;
        stdio[i + 1].flags = UV_CREATE_PIPE | UV_WRITABLE_PIPE;
        stdio[i + 1].data.stream = (uv_stream_t *)&child->pipes[i];
    }
    const uv_process_options_t options = {.exit_cb = on_exit_status,
                                          .file = program[0],
                                          .args = (char **)program,
                                          .stdio_count = 3,
                                          .stdio = stdio};
    require(uv_spawn(uv_default_loop(), &child->process, &options) == 0);
    child->process.data = child;
    child->closed = 0;
    for (int i = 0; i < 2; i++)
        uv_read_start((uv_stream_t *)&child->pipes[i], lend_buffer, on_output);
}

static size_t capture(const struct trial *trial, char *const *argv)
{
    struct child *children = calloc(trial->workers, sizeof *children);
    require(children);
    program = argv;
    to_start = trial->count;
    for (size_t i = 0; i < trial->workers; i++)
        start_child(&children[i]);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    free(children);
    return captured;
}

static const struct peer peer = {
    .name = "libuv", .open = open_libuv, .produce = produce, .gather = gather, .capture = capture};
PEER(peer)
