/* Fork-join: two bare recursions, a quicksort and a directory walk. */
#include "base/buffer.h"
#include "bench.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CUT_OFF = 32 };

bool sort_or_split(const struct slice *slice, struct slice *low, struct slice *high)
{
    unsigned *items = slice->items;
    if (slice->count <= CUT_OFF) {
        for (size_t i = 1, j; i < slice->count; i++) {
            const unsigned item = items[i];
            for (j = i; j > 0 && items[j - 1] > item; j--)
                items[j] = items[j - 1];
            items[j] = item;
        }
        return false;
    }
    const unsigned pivot = items[(slice->count - 1) / 2];
    size_t left = 0, right = slice->count - 1;
    for (;; left++, right--) {
        while (items[left] < pivot)
            left++;
        while (items[right] > pivot)
            right--;
        if (left >= right)
            break;
        const unsigned swapped = items[left];
        items[left] = items[right];
        items[right] = swapped;
    }
    *low = (struct slice){items, right + 1};
    *high = (struct slice){items + right + 1, slice->count - right - 1};
    return true;
}

uint64_t list_directory(const char *path, struct walk *below)
{
    struct buffer paths = {0};
    uint64_t bytes = 0;
    DIR *dir = opendir(path);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        struct stat status;
        char *child;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
            fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        bytes += (uint64_t)status.st_size;
        if (S_ISDIR(status.st_mode) && asprintf(&child, "%s/%s", path, entry->d_name) > 0)
            buffer_add(&paths, &child, sizeof child);
    }
    require(!paths.failed && (!dir || closedir(dir) == 0));
    *below = (struct walk){buffer_items(&paths, char *), buffer_count(&paths, char *), 0};
    return bytes;
}

void free_listing(struct walk *walk)
{
    for (size_t i = 0; i < walk->count; i++)
        free(walk->paths[i]);
    free(walk->paths);
}

static double time_recursion(const struct trial *trial, const struct peer *peer, void *arg)
{
    peer->open(trial);
    const double start = seconds_now();
    peer->recurse((enum recursion)trial->variant, arg);
    return seconds_now() - start;
}

static double fibonacci(const struct trial *trial, const struct peer *peer)
{
    uint64_t expected = 0, next = 1;
    for (size_t i = 0; i < trial->count; i++) {
        next += expected;
        expected = next - expected;
    }
    struct node root = {trial->count, 0};
    const double elapsed = time_recursion(trial, peer, &root);
    require(root.result == expected);
    return (double)(next - 1) / elapsed / 1e6; /* fib(n + 1) - 1 forks */
}

static double search(const struct trial *trial, const struct peer *peer)
{
    struct node root = {trial->count, 0};
    const double elapsed = time_recursion(trial, peer, &root);
    require(root.result == trial->count);
    return (double)(trial->count - 1) / elapsed / 1e6;
}

static double quicksort(const struct trial *trial, const struct peer *peer)
{
    struct slice all = {calloc(trial->count, sizeof(unsigned)), trial->count};
    require(all.items);
    uint64_t random = 1, sum = 0;
    for (size_t i = 0; i < all.count; i++)
        sum += all.items[i] = (unsigned)((random = random * 6364136223846793005U + 1) >> 33);
    const double elapsed = time_recursion(trial, peer, &all);
    for (size_t i = 0; i < all.count; sum -= all.items[i++])
        require(i == 0 || all.items[i - 1] <= all.items[i]);
    require(sum == 0);
    free(all.items);
    return elapsed * 1e3;
}

static double walk(const struct trial *trial, const struct peer *peer)
{
    char *path = strdup(settings.tree);
    struct walk first = {&path, 1, 0};
    double elapsed = time_recursion(trial, peer, &first);
    for (size_t i = 1; i < trial->count; i++) {
        struct walk again = {&path, 1, 0};
        const double start = seconds_now();
        peer->recurse(RECURSION_WALK, &again);
        elapsed += seconds_now() - start;
        require(again.bytes == first.bytes && again.bytes > 0);
    }
    free(path);
    return elapsed / (double)trial->count * 1e3;
}

static void add(const char *name, enum recursion which, size_t count, double target,
                measure_fn *measure)
{
    const bool is_bare = which < RECURSION_SORT;
    const struct trial shape = {.unit = is_bare ? "million forks/s" : "ms",
                                .lower_is_better = !is_bare,
                                .workers = 2,
                                .count = count,
                                .variant = which,
                                .targets = {{target, is_bare ? "oneTBB" : NULL}}};
    trial_enter_peers(trial_add(name, &shape), "weir oneTBB OpenMP", measure);
}

static void plan(void)
{
    add("fork/fibonacci", RECURSION_FIBONACCI, settings.quick ? 23 : 33, 12, fibonacci);
    add("fork/lopsided-search", RECURSION_SEARCH, scaled(4000000) / (settings.quick ? 4 : 1), 4,
        search);
    add("real/quicksort", RECURSION_SORT, scaled(3000000), 0.97, quicksort);
    if (access(settings.tree, R_OK) == 0)
        add("real/walk-a-tree", RECURSION_WALK, scaled(5) + 1, 0.97, walk);
}
SCENARIO(20, plan)
