#include "cli/output/results.h"

#include "base/clock.h"
#include "base/temp.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { LONGEST_NAME = 220, LONGEST_PATH = 3000 };

struct results {
    const char *directory;
    int fd;
    weir_ns since; /* files that are no older were written during this run */

    pthread_mutex_t lock; /* guards the rest; held while a job's files are written */
    int spare_fd;         /* closed to make room, if the children have every other descriptor */
    struct spool_reader reader;
};

static void make_directories(int from, char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdirat(from, path, 0777); /* a failure shows when the directory is used */
        *slash = '/';
    }
}

struct results *results_open(const char *directory)
{
    struct results *results = must(malloc(sizeof *results));
    const bool existed = access(directory, F_OK) == 0;
    struct buffer path = {0};
    text_printf(&path, "%s/", directory);
    make_directories(AT_FDCWD, path.data);
    buffer_free(&path);
    if (access(directory, W_OK) != 0 ||
        (results->fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        die("%s: %s", directory, strerror(errno));
    results->directory = directory;
    results->spare_fd = fcntl(results->fd, F_DUPFD_CLOEXEC, 3);
    pthread_mutex_init(&results->lock, NULL);

    /* Files are stamped by the coarse clock. Once that has moved on, ours are the newest. */
    const weir_ns before = clock_read(CLOCK_REALTIME);
    while ((results->since = clock_read(CLOCK_REALTIME_COARSE)) <= before && existed)
        usleep(500);
    return results;
}

/* FNV-1a. */
static uint64_t hash_of(const char *data, size_t len)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < len; i++)
        hash = (hash ^ (unsigned char)data[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* A value is one name, whatever it holds, and never leads out of the directory. */
static void add_name(struct buffer *path, const char *value)
{
    const size_t start = path->len;
    const char *at = value;
    text_append(path, strcmp(value, ".") == 0 || strcmp(value, "..") == 0 ? "\\"
                      : *value                                            ? ""
                                                                          : "\\empty");
    for (; *at && path->len - start < LONGEST_NAME; at++)
        text_append(path, *at == '/' ? "\\_" : *at == '\\' ? "\\\\" : (char[]){*at, '\0'});
    if (*at)
        text_printf(path, "~%016" PRIx64, hash_of(value, strlen(value)));
    text_append(path, "/");
}

static void add_directory(struct buffer *path, const struct report *report)
{
    const struct strings *names = report->names, *values = report->values;
    size_t i = 0;
    text_append(path, "./");
    for (; i < strings_len(values) && path->len < LONGEST_PATH; i++) {
        add_name(path, strings_at(names, i % strings_len(names)));
        add_name(path, strings_at(values, i));
    }
    if (i < strings_len(values))
        text_printf(path, "~%016" PRIx64 "/", hash_of(values->text.data, values->text.len));
}

static int create(const struct results *results, const char *path)
{
    /* The children may have every other descriptor, and a spawn may take this one for a moment. */
    int fd = -EMFILE;
    for (int tries = 0; fd == -EMFILE && tries < 5000; tries++) {
        if (tries > 0)
            usleep(1000);
        fd = openat(results->fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        fd = fd < 0 ? -errno : fd;
    }
    return fd;
}

/* Renames a file to PATH.~N~, as mv --backup=numbered does. */
static int move_aside(const struct results *results, const char *path)
{
    struct buffer backup = {0};
    unsigned number = 0;
    do {
        buffer_clear(&backup);
        text_printf(&backup, "%s.~%u~", path, ++number);
    } while (faccessat(results->fd, backup.data, F_OK, 0) == 0);
    const int rc =
        renameat(results->fd, path, results->fd, backup.data) == 0 || errno == ENOENT ? 0 : -errno;
    buffer_free(&backup);
    return rc;
}

static bool is_of_this_run(const struct results *results, const char *path)
{
    struct stat status;
    return fstatat(results->fd, path, &status, 0) == 0 &&
           WEIR_SEC(status.st_mtim.tv_sec) + status.st_mtim.tv_nsec >= results->since;
}

/* Nothing is ever overwritten: a file of that name is moved aside. */
static int save(struct results *results, const char *path, const struct spool *spool)
{
    close(results->spare_fd);
    int fd, rc = 0;
    while ((fd = create(results, path)) == -EEXIST && (rc = move_aside(results, path)) == 0) {
    }
    rc = rc < 0 ? rc : fd < 0 ? fd : 0;
    struct spool_reader *reader = &results->reader;
    spool_begin(reader, spool);
    while (rc == 0 && spool_read(reader))
        rc = temp_write(fd, reader->data, reader->len, reader->at - reader->len);
    if (fd >= 0 && close(fd) != 0 && rc == 0)
        rc = -errno;
    results->spare_fd = fcntl(results->fd, F_DUPFD_CLOEXEC, 3);
    return rc < 0 ? rc : reader->error;
}

bool results_add(struct results *results, const struct report *report, const struct output *output,
                 struct problem *problem)
{
    struct buffer path = {0};
    add_directory(&path, report);
    make_directories(results->fd, path.data);
    const size_t directory_len = path.len;
    text_append(&path, "stdout");

    pthread_mutex_lock(&results->lock);
    const bool is_repeat = is_of_this_run(results, path.data);
    int rc = 0;
    for (int stream = 1; rc == 0 && stream <= 2; stream++) {
        path.len = directory_len;
        text_append(&path, stream == 1 ? "stdout" : "stderr");
        if (is_repeat)
            text_printf(&path, ".%" PRIu64, report->number);
        rc = save(results, path.data, output_whole(output, stream));
    }
    pthread_mutex_unlock(&results->lock);
    if (rc < 0)
        problem_set(problem, "%s/%s: %s", results->directory, path.data + 2, strerror(-rc));
    buffer_free(&path);
    return rc == 0;
}

void results_close(struct results *results)
{
    close(results->spare_fd);
    close(results->fd);
    free(results);
}
