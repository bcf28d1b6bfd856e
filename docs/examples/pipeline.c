/* Turns standard input into upper case, block by block in parallel, and writes it in order.
 * At most 16 blocks exist at once, however long the input and however slow the output. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir.h>

struct block {
    size_t len;
    unsigned char data[65536];
};

static int convert(weir_job *self, void *arg)
{
    (void)self;
    struct block *block = arg;
    for (size_t i = 0; i < block->len; i++)
        block->data[i] = (unsigned char)toupper(block->data[i]);
    return 0;
}

static void write_block(weir_job *job, void *arg) /* in order, and one at a time */
{
    struct block *block = arg;
    if (weir_job_result(job)->state == WEIR_SUCCEEDED)
        fwrite(block->data, 1, block->len, stdout);
    free(block);
}

int main(void)
{
    weir_pool *pool;
    weir_group *stream;
    if (weir_pool_create(&pool, WEIR_POOL_OPTS(.max_jobs = 16)) < 0 ||
        weir_group_create(&stream, pool, WEIR_GROUP_OPTS(.ordered = true)) < 0)
        return 1;

    struct block *block;
    while ((block = malloc(sizeof *block)) &&
           (block->len = fread(block->data, 1, sizeof block->data, stdin)) > 0 &&
           weir_start(pool, convert, block, WEIR_JOB_OPTS(.group = stream, .done = write_block),
                      NULL) == 0) {
    }
    const bool read_all = block && block->len == 0 && !ferror(stdin);
    free(block);
    weir_group_destroy(stream);
    return weir_pool_destroy(pool) != 0 || !read_all || fflush(stdout) != 0 || ferror(stdout);
}
