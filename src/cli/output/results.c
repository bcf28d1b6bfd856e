/* --results: each job's output in DIR/NAME/VALUE/.../stdout and stderr, as GNU parallel has it. */
#include "base/temp.h"
#include "cli/run/run.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { LONGEST_NAME = 220, LONGEST_PATH = 3000 };

static void make_directories(int from, char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdirat(from, path, 0777); /* a failure shows when the directory is used */
        *slash = '/';
    }
}

void keep_open(struct run *run)
{
    const char *dir = run->options.results;
    const bool existed = access(dir, F_OK) == 0;
    struct buffer path = {0};
    text_printf(&path, "%s/", dir);
    make_directories(AT_FDCWD, path.data);
    buffer_free(&path);
    if (access(dir, W_OK) != 0 ||
        (run->results_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        die("%s: %s", dir, strerror(errno));
    run->spare_fd = fcntl(run->results_fd, F_DUPFD_CLOEXEC, 3);

    /* Files are stamped by the coarse clock. Once it has moved on, ours are newer than any before.
     */
    const weir_ns before = clock_read(CLOCK_REALTIME_COARSE);
    while ((run->results_since = clock_read(CLOCK_REALTIME_COARSE)) == before && existed)
        usleep(500);
}

/* A value is one name, whatever it holds, and never leads out of the directory. */
static void add_name(struct buffer *path, const char *value)
{
    const size_t start = path->len;
    text_append(path, strcmp(value, ".") == 0 || strcmp(value, "..") == 0 ? "\\"
                      : *value                                            ? ""
                                                                          : "\\empty");
    for (; *value && path->len - start < LONGEST_NAME; value++)
        text_append(path, *value == '/' ? "\\_" : *value == '\\' ? "\\\\" : (char[]){*value, '\0'});
    text_append(path, "/");
}

static int create(struct run *run, const char *path)
{
    /* The children may have every other descriptor, and a spawn may take this one for a moment. */
    int fd = -EMFILE;
    for (int tries = 0; fd == -EMFILE && tries < 5000; tries++) {
        if (tries > 0)
            usleep(1000);
        fd = openat(run->results_fd, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        fd = fd < 0 ? -errno : fd;
    }
    return fd;
}

static int save(struct run *run, const char *path, const struct spool *spool)
{
    close(run->spare_fd);
    const int fd = create(run, path);
    int rc = fd < 0 ? fd : 0;
    struct spool_reader *reader = &run->reader;
    spool_begin(reader, spool, 0, spool->size);
    while (rc == 0 && spool_read(reader))
        rc = temp_write(fd, reader->data, reader->len, reader->at - reader->len);
    output_check_reader(run);
    if (fd >= 0 && close(fd) != 0 && rc == 0)
        rc = -errno;
    run->spare_fd = fcntl(run->results_fd, F_DUPFD_CLOEXEC, 3);
    return rc;
}

void keep_job(struct job *job)
{
    struct run *run = job->run;
    const struct strings *names = &run->options.input.names;
    struct buffer path = {0};
    text_append(&path, "./");
    for (size_t i = 0; i < strings_len(&job->values) && path.len < LONGEST_PATH; i++) {
        add_name(&path, strings_at(names, i % strings_len(names)));
        add_name(&path, strings_at(&job->values, i));
    }
    make_directories(run->results_fd, path.data);

    /* Two jobs of one run with the same values must not overwrite each other. */
    const size_t dir_len = path.len;
    struct stat status;
    text_append(&path, "stdout");
    const bool taken =
        fstatat(run->results_fd, path.data, &status, 0) == 0 &&
        WEIR_SEC(status.st_mtim.tv_sec) + status.st_mtim.tv_nsec >= run->results_since;
    for (int i = 0; i < 2; i++) {
        path.len = dir_len;
        text_append(&path, i ? "stderr" : "stdout");
        if (taken)
            text_printf(&path, ".%" PRIu64, job->number);
        const int rc = save(run, path.data, &job->streams[i].spool);
        if (rc < 0)
            run_abort(run, "%s/%s: %s", run->options.results, path.data + 2, strerror(-rc));
    }
    buffer_free(&path);
}
