/* A list: the jobs of one command. Beginning one settles whose jobs they are, and takes in those
 * that were stored in format 1.
 *
 * weir_directory has each directory that a command has run in. Where the user has called its jobs
 * new ones, the directory is added to the command's text, which gives them keys of their own.
 * weir_list counts the jobs, to number them. weir_alias leads from the key that a job of format 1
 * would get today to its row, which keeps the key that it had. */
#include "base/opts.h"
#include "ledger/ledger.h"

#include <stdio.h>
#include <unistd.h>

enum { ADOPTED_PER_COMMIT = 16384 };

/* ---- The directory ---- */

/* From the ledger's own directory, so that a project can move together with its ledger. */
static void make_relative(const char *ledger_path, const char *directory, struct buffer *relative)
{
    buffer_add_text(relative, ledger_path ? "./" : "");
    if (!ledger_path)
        return;
    size_t common = 0;
    for (size_t i = 0; ledger_path[i] && (i == 0 || ledger_path[i - 1] == directory[i - 1]); i++)
        if (ledger_path[i] == '/' && (directory[i] == '/' || !directory[i]))
            common = i;
    for (const char *at = ledger_path + common; (at = strchr(at + 1, '/'));)
        buffer_add_text(relative, "../");
    buffer_add_text(relative, directory + common + (directory[common] == '/'));
}

struct whereabouts {
    const char *command, *absolute, *relative;
    char key[KEY_SIZE];
};

static void add_directory(struct txn *txn, const struct whereabouts *here, const char *command,
                          bool only_as_first)
{
    txn_run(txn, SQL_ADD_DIRECTORY, TEXT(here->key), BYTES(command, strlen(command)),
            BYTES(here->absolute, strlen(here->absolute)),
            BYTES(here->relative, strlen(here->relative)), NUMBER(only_as_first));
}

enum { COMMAND, ABSOLUTE, RELATIVE };

/* 2 if it is this directory by its place beside the ledger, 1 if by its path, and 3 if by both. */
static int closeness(const struct rows *rows, const struct cell *row,
                     const struct whereabouts *here)
{
    return (strcmp(rows_text(rows, row[ABSOLUTE]), here->absolute) == 0) +
           2 * (*here->relative && strcmp(rows_text(rows, row[RELATIVE]), here->relative) == 0);
}

/* Sets the list's command. */
static int settle_directory(weir_ledger *ledger, const struct whereabouts *here,
                            weir_elsewhere elsewhere)
{
    const bool writes = !ledger->opts.read_only;
    struct txn txn = TXN(ledger, writes ? ACCESS_ALONE : ACCESS_READ);
    while (ledger->store->format == FORMAT && txn_next(&txn)) {
        if (writes)
            add_directory(&txn, here, here->command, true);
        txn_run(&txn, SQL_DIRECTORIES, TEXT(here->key));
    }
    const struct cell *first = rows_next(&txn.rows, SQL_DIRECTORIES, NULL), *best = first;
    each_row (row, &txn.rows, SQL_DIRECTORIES)
        best = closeness(&txn.rows, row, here) > closeness(&txn.rows, best, here) ? row : best;
    const int match = best ? closeness(&txn.rows, best, here) : 3;

    struct buffer command = {0};
    buffer_add_text(&command,
                    best && match > 0 ? rows_text(&txn.rows, best[COMMAND]) : here->command);
    if (match == 0 && elsewhere == WEIR_NEW_JOBS) {
        buffer_add_text(&command, " (in ");
        buffer_add_text(&command, here->absolute);
        buffer_add_text(&command, ")");
    }
    ledger->list.command = command.data;
    int rc = command.failed ? ledger_fail(ledger, -ENOMEM, "out of memory") : txn.error;
    if (rc == 0 && match == 0 && elsewhere == WEIR_ASK)
        rc = ledger_fail(ledger, -EXDEV,
                         "this ledger has this command's jobs from another directory, %.300s",
                         rows_text(&txn.rows, first[ABSOLUTE]));
    rows_free(&txn.rows);

    for (txn = TXN(ledger, ACCESS_ALONE);
         rc == 0 && writes && match < (*here->relative ? 3 : 1) && txn_next(&txn);)
        add_directory(&txn, here, command.data, false);
    rows_free(&txn.rows);
    return rc < 0 ? rc : txn.error;
}

/* ---- Jobs of format 1 ---- */

struct adoption {
    weir_ledger *ledger;
    const weir_list_opts *opts;
    int64_t last_id, count;
    struct buffer jobs, contents;
};

static int consider(const weir_ledger_row *row, void *ctx)
{
    struct adoption *adoption = ctx;
    const struct job_list *list = &adoption->ledger->list;
    if ((int64_t)row->id > adoption->last_id)
        return 1;
    const char *identity = adoption->opts->identify(row, adoption->opts->ctx);
    if (!identity)
        return 0;
    struct adopted job = {.id = (int64_t)row->id,
                          .number = ++adoption->count,
                          .has_succeeded = row->state == WEIR_LEDGER_SUCCEEDED,
                          .content = adoption->contents.len,
                          .is_alias = strcmp(identity, row->config) != 0 ||
                                      strcmp(list->command, row->command) != 0};
    snprintf(job.key, KEY_SIZE, "%s", row->key);
    if (job.is_alias) {
        buffer_add(&adoption->contents, list->command, strlen(list->command) + 1);
        buffer_add(&adoption->contents, identity, strlen(identity) + 1);
        if (!adoption->contents.failed)
            key_make(job.key, adoption->contents.data + job.content,
                     adoption->contents.len - 1 - job.content, 0);
    }
    if (job.is_alias || job.number != job.id || list->preview)
        buffer_add(&adoption->jobs, &job, sizeof job);
    return adoption->jobs.failed || adoption->contents.failed
               ? ledger_fail(adoption->ledger, -ENOMEM, "out of memory")
               : 0;
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const struct adopted *)a)->key, ((const struct adopted *)b)->key);
}

/* Where an edit once made two rows of one job, the one that succeeded is to be found first. */
static int by_key_and_merit(const void *a, const void *b)
{
    const struct adopted *x = a, *y = b;
    const int order = by_key(a, b);
    return order                                  ? order
           : x->has_succeeded != y->has_succeeded ? y->has_succeeded - x->has_succeeded
                                                  : (x->id > y->id) - (x->id < y->id);
}

static void sort(struct buffer *jobs, int (*compare)(const void *, const void *))
{
    if (jobs->len > 0)
        qsort(jobs->data, buffer_count(jobs, struct adopted), sizeof(struct adopted), compare);
}

/* Returns whether there are any. */
static bool make_aliases(struct adoption *adoption)
{
    char first[KEY_SIZE] = "";
    uint64_t repeat = 0;
    sort(&adoption->jobs, by_key_and_merit);
    array_each (struct adopted, job, &adoption->jobs) {
        if (!job->is_alias)
            continue;
        repeat = strcmp(job->key, first) == 0 ? repeat + 1 : 0;
        memcpy(first, job->key, KEY_SIZE);
        const char *content = adoption->contents.data + job->content;
        const size_t command_size = strlen(content) + 1;
        if (repeat > 0)
            key_make(job->key, content, command_size + strlen(content + command_size), repeat);
    }
    return *first != '\0';
}

/* The list's own row comes after these. So if we are killed, the next runner does it all again. */
static int store_adopted(weir_ledger *ledger, const struct buffer *adopted)
{
    const struct adopted *jobs = buffer_items(adopted, struct adopted);
    const size_t count = buffer_count(adopted, struct adopted);
    int rc = 0;
    for (size_t first = 0; rc == 0 && first < count; first += ADOPTED_PER_COMMIT) {
        struct txn txn = TXN(ledger, ACCESS_WRITE);
        while (txn_next(&txn)) {
            for (size_t i = first; i < count && i < first + ADOPTED_PER_COMMIT; i++)
                if (jobs[i].is_alias)
                    txn_run(&txn, SQL_ADD_ALIAS, TEXT(jobs[i].key), NUMBER(jobs[i].id));
            for (size_t i = first; i < count && i < first + ADOPTED_PER_COMMIT; i++)
                if (jobs[i].number != jobs[i].id)
                    txn_run(&txn, SQL_SET_NUMBER, NUMBER(jobs[i].id), NUMBER(jobs[i].number));
        }
        rows_free(&txn.rows);
        rc = txn.error;
    }
    return rc;
}

/* Returns how many jobs it took in. */
static int64_t adopt(weir_ledger *ledger, const weir_list_opts *opts, int64_t last_id)
{
    struct job_list *list = &ledger->list;
    struct adoption adoption = {.ledger = ledger, .opts = opts, .last_id = last_id};
    int rc = walk(ledger, WEIR_WALK_OPTS(.no_output = true), consider, &adoption);
    const bool has_aliases = rc >= 0 && make_aliases(&adoption);
    if (rc >= 0 && ledger->opts.read_only) {
        sort(&adoption.jobs, by_key);
        list->adopted = adoption.jobs;
    } else {
        rc = rc < 0 ? rc : store_adopted(ledger, &adoption.jobs);
        list->has_aliases = has_aliases;
        buffer_free(&adoption.jobs);
    }
    buffer_free(&adoption.contents);
    return rc < 0 ? rc : adoption.count;
}

const struct adopted *list_find_adopted(const struct job_list *list, const char *key)
{
    if (list->adopted.len == 0)
        return NULL;
    struct adopted wanted;
    memcpy(wanted.key, key, KEY_SIZE);
    return bsearch(&wanted, list->adopted.data, buffer_count(&list->adopted, struct adopted),
                   sizeof wanted, by_key);
}

/* ---- The list's row ---- */

enum { HAS_BATCHES, HAS_ALIASES, LAST_OF_FORMAT_1, EXISTS };

/* A runner that makes batches says so before it reads the list. So either it has seen the jobs that
 * we have just added, or we see it here. */
int list_check_batches(weir_ledger *ledger)
{
    struct txn txn = TXN(ledger, ACCESS_READ);
    while (ledger->list.command && !ledger->list.has_batches && txn_next(&txn))
        txn_run(&txn, SQL_LIST, TEXT(ledger->list.key));
    const struct cell *row = rows_next(&txn.rows, SQL_LIST, NULL);
    const bool has_batches = row && row[HAS_BATCHES].number;
    rows_free(&txn.rows);
    return has_batches
               ? ledger_fail(ledger, -EBUSY,
                             "another run has begun to put this command's values into batches; "
                             "repeat the command to share them")
               : txn.error;
}

static int find_or_make(weir_ledger *ledger, const weir_list_opts *opts, bool is_first_call)
{
    struct job_list *list = &ledger->list;
    struct txn txn = TXN(ledger, ACCESS_READ);
    while (ledger->store->format == FORMAT && txn_next(&txn))
        txn_run(&txn, SQL_LIST, TEXT(list->key));
    const struct cell *row = rows_next(&txn.rows, SQL_LIST, NULL);
    const bool exists = row && row[EXISTS].number, had_batches = row && row[HAS_BATCHES].number;
    const int64_t last_of_format_1 = row ? row[LAST_OF_FORMAT_1].number : INT64_MAX;
    list->has_aliases = row && row[HAS_ALIASES].number;
    list->has_batches = had_batches || opts->has_batches;
    rows_free(&txn.rows);

    const bool adopts = is_first_call && !exists && last_of_format_1 > 0 && opts->identify &&
                        strcmp(list->command, opts->command) == 0;
    const int64_t jobs = txn.error ? txn.error : adopts ? adopt(ledger, opts, last_of_format_1) : 0;
    const bool changes =
        jobs >= 0 && !ledger->opts.read_only && (!exists || opts->has_batches > had_batches);
    for (txn = TXN(ledger, ACCESS_ALONE); changes && txn_next(&txn);)
        txn_run(&txn, SQL_ADD_LIST, TEXT(list->key), NUMBER(jobs), NUMBER(opts->has_batches),
                NUMBER(list->has_aliases));
    rows_free(&txn.rows);
    return jobs < 0 ? (int)jobs : txn.error ? txn.error : list->has_batches;
}

int weir_ledger_begin_list(weir_ledger *ledger, const weir_list_opts *user_opts)
{
    weir_list_opts opts;
    int rc = ledger_check(ledger);
    if (rc < 0 || (rc = opts_read(&opts, user_opts)) < 0)
        return rc;
    if (!all_zero(opts.reserved, sizeof opts.reserved))
        return -E2BIG;
    if (!opts.command || opts.elsewhere > WEIR_NEW_JOBS || ledger->added > 0 ||
        (opts.preview && !ledger->opts.read_only))
        return -EINVAL;
    struct job_list *list = &ledger->list;
    if (list->command) /* only to say that it has batches */
        return find_or_make(ledger, &opts, false);
    list->preview = opts.preview;
    list->ctx = opts.ctx;
    list->updates_configs = opts.update_configs;

    char *directory = getcwd(NULL, 0);
    if (!directory)
        return ledger_fail(ledger, -errno, "cannot tell the working directory: %s",
                           strerror(errno));
    struct buffer relative = {0};
    make_relative(ledger->store->path, directory, &relative);
    struct whereabouts here = {opts.command, directory, relative.data, ""};
    key_make(here.key, opts.command, strlen(opts.command), 0);
    rc = relative.failed ? ledger_fail(ledger, -ENOMEM, "out of memory")
                         : settle_directory(ledger, &here, opts.elsewhere);
    free(directory);
    buffer_free(&relative);
    if (rc < 0)
        return rc;
    key_make(list->key, list->command, strlen(list->command), 0);
    return find_or_make(ledger, &opts, true);
}
