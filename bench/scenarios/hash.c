/* Real work: hashing every file of a source tree, a task for each. */
#include "bench.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_FILES = 200000 };

static char *paths[MOST_FILES];
static uint64_t hashes[MOST_FILES];
static size_t file_count, wanted;

static int note_file(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)walk;
    if (type == FTW_F && S_ISREG(status->st_mode))
        require((paths[file_count++] = strdup(path)));
    return file_count == wanted;
}

static void hash_file(void *index)
{
    unsigned char data[65536];
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    const int fd = open(paths[(size_t)index], O_RDONLY | O_CLOEXEC);
    for (ssize_t len; (len = read(fd, data, sizeof data)) > 0;)
        for (ssize_t i = 0; i < len; i++)
            hash = (hash ^ data[i]) * 0x100000001b3;
    close(fd);
    hashes[(size_t)index] = hash;
    marks[(size_t)index]++;
}

static double hash_tree(const struct trial *trial, const struct peer *peer)
{
    wanted = trial->count;
    require(nftw(settings.tree, note_file, 32, FTW_PHYS) >= 0 && file_count > 0);
    struct trial shape = *trial;
    shape.count = file_count;
    marks_open(file_count);
    peer->open(&shape);
    const double start = seconds_now();
    if (peer->produce_all)
        peer->produce_all(&shape, hash_file);
    else
        peer->produce(hash_file, 0, file_count);
    if (peer->finish)
        peer->finish();
    const double elapsed = seconds_now() - start;
    marks_check(file_count);
    require(hashes[0] != 0);
    return (double)file_count / elapsed;
}

static void plan(void)
{
    const struct trial shape = {.unit = "files/s",
                                .workers = 2,
                                .producers = 1,
                                .count = settings.quick ? 500 : MOST_FILES};
    if (access(settings.tree, R_OK) == 0 && settings.producers <= 1)
        trial_enter_peers(trial_add("real/hash-a-tree", &shape),
                          "weir textbook GLib libuv oneTBB OpenMP", hash_tree);
}
SCENARIO(10, plan)
