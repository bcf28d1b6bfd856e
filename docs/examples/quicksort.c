/* Quicksort on every core. Each call sorts its two halves side by side. */
#include <stdio.h>
#include <weir.h>

enum { COUNT = 200000 };

static weir_pool *pool;
static unsigned numbers[COUNT];

struct slice {
    unsigned *first, *last;
};

static void sort(void *arg)
{
    const struct slice *slice = arg;
    if (slice->first >= slice->last)
        return;
    const unsigned pivot = slice->first[(slice->last - slice->first) / 2];
    unsigned *left = slice->first, *right = slice->last;
    for (;; left++, right--) {
        while (*left < pivot)
            left++;
        while (*right > pivot)
            right--;
        if (left >= right)
            break;
        const unsigned swapped = *left;
        *left = *right;
        *right = swapped;
    }
    struct slice low = {slice->first, right}, high = {right + 1, slice->last};
    weir_fork_join(pool, sort, &low, sort, &high); /* so cheap that it needs no cut-off */
}

int main(void)
{
    for (unsigned i = 0; i < COUNT; i++)
        numbers[i] = i * 7919 % COUNT;
    if (weir_pool_create(&pool, NULL) < 0)
        return 1;
    sort(&(struct slice){numbers, numbers + COUNT - 1});

    unsigned in_place = 0;
    for (unsigned i = 0; i < COUNT; i++)
        in_place += numbers[i] == i;
    printf("%u of %d in place\n", in_place, COUNT);
    return weir_pool_destroy(pool);
}
