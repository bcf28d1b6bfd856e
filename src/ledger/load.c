/* Adding jobs, a batch at a time. Everything here is under load_lock.
 *
 * Each job is first looked up as if it had not come before. If that row is already on our list it
 * is a repeat, and gets another key. So only jobs that do repeat take any memory to remember. */
#include "base/temp.h"
#include "ledger/ledger.h"

enum { BATCH_JOBS = 16384, BATCH_BYTES = 2 << 20 };

/* In ledger->contents, its command, a NUL and its config are followed by its command, a NUL and its
 * identity, unless those are the same. */
struct addition {
    struct list_entry entry;
    size_t offset, identity_offset, identity_len;
    int64_t id;       /* 0 until it is known */
    uint32_t repeats; /* of it, later in this batch */
    bool is_asked;
};

#define each_addition(job, ledger) array_each (struct addition, job, &(ledger)->batch)

static struct addition *addition_at(const weir_ledger *ledger, int64_t index)
{
    return buffer_items(&ledger->batch, struct addition) + index;
}

static size_t addition_count(const weir_ledger *ledger)
{
    return buffer_count(&ledger->batch, struct addition);
}

static void make_key(const weir_ledger *ledger, struct addition *job, uint32_t repeat)
{
    key_make(job->entry.key, ledger->contents.data + job->identity_offset, job->identity_len,
             repeat);
    job->id = 0;
    job->is_asked = false;
}

static weir_claim view_of(const weir_ledger *ledger, const struct addition *job)
{
    const char *command = ledger->contents.data + job->offset;
    const size_t skip = strlen(command) + 1;
    return (weir_claim){.key = job->entry.key,
                        .command = command,
                        .config = command + skip,
                        .config_len = job->entry.len - skip,
                        .index = job->entry.index,
                        .id = (uint64_t)job->id};
}

/* ---- Ids ---- */

static bool is_to_ask(const struct addition *job)
{
    return !job->id && !job->is_asked;
}

/* Runs SQL_FIND_JOB or SQL_FIND_ALIAS for the jobs that have not been looked for. */
static int find_with(weir_ledger *ledger, enum statement statement)
{
    bool any = false;
    each_addition (job, ledger)
        any |= is_to_ask(job);
    struct txn txn = TXN(ledger, ACCESS_READ);
    while (any && txn_next(&txn))
        each_addition (job, ledger)
            if (is_to_ask(job))
                txn_run(&txn, statement, TEXT(job->entry.key),
                        NUMBER(job - addition_at(ledger, 0)));
    const struct cell *newest = NULL;
    each_row (row, &txn.rows, statement) {
        struct addition *job = addition_at(ledger, row[0].number);
        job->id = row[1].number;
        if (statement == SQL_FIND_ALIAS) /* it keeps the key that it was stored with */
            snprintf(job->entry.key, KEY_SIZE, "%s", rows_text(&txn.rows, row[3]));
        newest = !newest || job->id > newest[1].number ? row : newest;
    }
    if (newest)
        txn_note_job(ledger, newest[1].number, addition_at(ledger, newest[0].number)->entry.key,
                     newest[2].number);
    rows_free(&txn.rows);
    return txn.error;
}

static int find(weir_ledger *ledger)
{
    each_addition (job, ledger) {
        const struct adopted *adopted =
            is_to_ask(job) ? list_find_adopted(&ledger->list, job->entry.key) : NULL;
        job->id = adopted ? adopted->id : job->id;
    }
    int rc = ledger->list.has_aliases ? find_with(ledger, SQL_FIND_ALIAS) : 0;
    rc = rc < 0 ? rc : find_with(ledger, SQL_FIND_JOB);
    each_addition (job, ledger)
        job->is_asked = true;
    return rc;
}

/* As below, the write lock is taken only if there is something to write. */
static int update_configs(weir_ledger *ledger)
{
    struct txn look = TXN(ledger, ACCESS_READ), write = TXN(ledger, ACCESS_WRITE);
    while (ledger->list.updates_configs && txn_next(&look)) {
        each_addition (job, ledger) {
            const weir_claim view = view_of(ledger, job);
            if (job->id)
                txn_run(&look, SQL_IS_OUTDATED, NUMBER(job->id),
                        BYTES(view.config, view.config_len), NUMBER(job - addition_at(ledger, 0)));
        }
    }
    while (rows_next(&look.rows, SQL_IS_OUTDATED, NULL) && txn_next(&write)) {
        each_row (row, &look.rows, SQL_IS_OUTDATED) {
            const weir_claim view = view_of(ledger, addition_at(ledger, row[0].number));
            txn_run(&write, SQL_SET_CONFIG, NUMBER(view.id), BYTES(view.config, view.config_len));
        }
    }
    rows_free(&look.rows);
    rows_free(&write.rows);
    return look.error ? look.error : write.error;
}

/* Looking first means that loading a known list takes no write lock. */
static int add_unknown(weir_ledger *ledger)
{
    struct buffer jobs = {0};
    each_addition (job, ledger) {
        const weir_claim view = view_of(ledger, job);
        if (!(job->is_asked = job->id != 0))
            buffer_add(&jobs,
                       &(struct new_job){view.key, view.command, view.config, view.config_len},
                       sizeof(struct new_job));
    }
    int rc = jobs.failed ? -ENOMEM : 0;
    if (rc == 0 && jobs.len > 0)
        rc = txn_add_jobs(ledger, buffer_items(&jobs, struct new_job),
                          buffer_count(&jobs, struct new_job));
    if (rc == 0 && jobs.len > 0)
        rc = list_check_batches(ledger);
    buffer_free(&jobs);
    return rc < 0 ? rc : find_with(ledger, SQL_FIND_JOB);
}

/* ---- Repeats ---- */

static struct repeat *find_repeat(const struct repeats *repeats, uint32_t id)
{
    uint32_t at = id * 2654435761U;
    while (repeats->slots[at % repeats->size].id != 0 &&
           repeats->slots[at % repeats->size].id != id)
        at++;
    return &repeats->slots[at % repeats->size];
}

/* Adds to how often this row has come again, and returns the sum; 0 if memory has run out. */
static uint32_t count_repeats(struct repeats *repeats, uint32_t id, uint32_t more)
{
    if (repeats->used >= repeats->size / 4 * 3) {
        struct repeats larger = {.size = repeats->size ? repeats->size * 2 : 64,
                                 .used = repeats->used};
        if (!(larger.slots = calloc(larger.size, sizeof *larger.slots)))
            return 0;
        for (size_t i = 0; i < repeats->size; i++)
            if (repeats->slots[i].id)
                *find_repeat(&larger, repeats->slots[i].id) = repeats->slots[i];
        free(repeats->slots);
        *repeats = larger;
    }
    struct repeat *repeat = find_repeat(repeats, id);
    repeats->used += repeat->id == 0;
    repeat->id = id;
    return repeat->count += more;
}

/* Gives each repeat its own key before any job is stored, so that ids follow the order of the list.
 * `firsts` is a hash table of this batch's jobs, for those whose first has no id yet. */
static int rekey_repeats(weir_ledger *ledger)
{
    const size_t size = 2 * addition_count(ledger) + 1;
    struct addition **firsts = calloc(size, sizeof(struct addition *));
    int rc = firsts ? 0 : -ENOMEM;
    each_addition (job, ledger) {
        if (rc < 0)
            break;
        uint32_t repeat = 0;
        if (job->id && id_set_has(&ledger->own, job->id)) {
            rc = (repeat = count_repeats(&ledger->repeats, (uint32_t)job->id, 1)) ? 0 : -ENOMEM;
        } else {
            uint64_t at;
            memcpy(&at, job->entry.key, sizeof at);
            at = at * UINT64_C(0x9e3779b97f4a7c15) >> 32;
            while (firsts[at % size] && strcmp(firsts[at % size]->entry.key, job->entry.key) != 0)
                at++;
            repeat = firsts[at % size] ? ++firsts[at % size]->repeats : 0;
            firsts[at % size] = repeat ? firsts[at % size] : job;
        }
        if (repeat)
            make_key(ledger, job, repeat);
    }
    free(firsts);
    return rc;
}

/* ---- The batch ---- */

static int preview(weir_ledger *ledger)
{
    struct runners runners;
    const int rc = runners_read(ledger, &runners);
    struct txn txn = TXN(ledger, ACCESS_READ);
    while (txn_next(&txn)) {
        txn_run(&txn, SQL_PEEK_LIST, TEXT(ledger->list.key));
        each_addition (job, ledger)
            if (job->id)
                txn_run(&txn, SQL_PEEK, NUMBER(job->id), NUMBER(job - addition_at(ledger, 0)));
    }
    const struct cell *list = rows_next(&txn.rows, SQL_PEEK_LIST, NULL),
                      *row = rows_next(&txn.rows, SQL_PEEK, NULL);
    const uint64_t numbered =
        (list ? (uint64_t)list[0].number : 0) + buffer_count(&ledger->list.adopted, struct adopted);
    for (size_t i = 0; rc == 0 && !txn.error && i < addition_count(ledger); i++) {
        weir_claim view = view_of(ledger, addition_at(ledger, (int64_t)i));
        const struct adopted *adopted = list_find_adopted(&ledger->list, view.key);
        const bool is_stored = row && row[0].number == (int64_t)i;
        view.state = is_stored ? runners_true_state(&runners, row + 2, NULL) : WEIR_LEDGER_PENDING;
        view.number = adopted     ? (uint64_t)adopted->number
                      : is_stored ? (uint64_t)row[1].number
                                  : numbered + ++ledger->previewed_new;
        row = is_stored ? rows_next(&txn.rows, SQL_PEEK, row) : row;
        ledger->list.preview(&view, ledger->list.ctx);
    }
    runners_free(&runners);
    rows_free(&txn.rows);
    return rc < 0 ? rc : txn.error;
}

/* The database thread may claim a row as soon as it is in `own`, so this comes first. */
static int write_local_list(weir_ledger *ledger)
{
    each_addition (job, ledger) {
        if (job->id == 0)
            return ledger_fail(ledger, STORE_LOST, STORE_LOST_MESSAGE);
        if (job->id < 1 || job->id > WEIR_LEDGER_MAX_JOBS)
            return ledger_fail(ledger, -EFBIG, "a ledger holds at most %d jobs",
                               WEIR_LEDGER_MAX_JOBS);
        const int rc = local_list_append(&ledger->local_list, job->id, &job->entry,
                                         ledger->contents.data + job->offset);
        if (rc < 0)
            return rc;
    }
    return local_list_flush(&ledger->local_list);
}

static int flush(weir_ledger *ledger)
{
    if (addition_count(ledger) == 0)
        return 0;
    int rc = find(ledger);
    if (rc == 0 && (rc = rekey_repeats(ledger)) == 0)
        rc = find(ledger);
    if (rc == 0 && ledger->list.preview)
        rc = preview(ledger);
    else if (rc == 0 && (rc = update_configs(ledger)) == 0 && (rc = add_unknown(ledger)) == 0)
        rc = write_local_list(ledger);

    pthread_mutex_lock(&ledger->lock);
    each_addition (job, ledger) {
        if (rc < 0 || !job->id)
            continue;
        if (!id_set_add(&ledger->own, job->id) ||
            (job->repeats && !count_repeats(&ledger->repeats, (uint32_t)job->id, job->repeats)))
            rc = -ENOMEM;
        if (!ledger->lowest_new || job->id < ledger->lowest_new)
            ledger->lowest_new = job->id;
    }
    ledger->batch_since = rc == 0 ? 0 : ledger->batch_since;
    pthread_cond_broadcast(&ledger->changed);
    pthread_mutex_unlock(&ledger->lock);
    buffer_clear(&ledger->batch);
    buffer_clear(&ledger->contents);
    return rc < 0 ? ledger_fail(ledger, rc, "cannot keep the list of jobs in %s: %s",
                                temp_directory(), strerror(-rc))
                  : 0;
}

int load_flush(weir_ledger *ledger, bool wait)
{
    int rc = ledger_check(ledger);
    if (rc == 0 && (wait ? pthread_mutex_lock : pthread_mutex_trylock)(&ledger->load_lock) == 0) {
        rc = flush(ledger);
        pthread_mutex_unlock(&ledger->load_lock);
    }
    return rc;
}

/* `identity` is NULL if it is the config. */
static int add(weir_ledger *ledger, const char *command, const char *identity, const void *config,
               size_t len)
{
    int rc = ledger && command && (config || len == 0) ? ledger_check(ledger) : -EINVAL;
    if (rc < 0 || (ledger->opts.read_only && !ledger->list.preview))
        return rc < 0 ? rc : -EROFS;
    const size_t command_size = strlen(command) + 1;
    if (len > WEIR_LEDGER_MAX_CONFIG || command_size + len > WEIR_LEDGER_MAX_CONFIG)
        return -E2BIG;

    pthread_mutex_lock(&ledger->load_lock);
    struct buffer *contents = &ledger->contents;
    struct addition job = {.entry = {ledger->added++, (uint32_t)(command_size + len), "", ""},
                           .offset = contents->len,
                           .identity_offset = contents->len};
    buffer_add(contents, command, command_size);
    buffer_add(contents, config, len);
    if (identity) {
        buffer_add(contents, "", 1);
        job.identity_offset = contents->len;
        buffer_add(contents, command, command_size);
        buffer_add_text(contents, identity);
    }
    job.identity_len = contents->len - job.identity_offset;
    if (!contents->failed) {
        make_key(ledger, &job, 0);
        buffer_add(&ledger->batch, &job, sizeof job);
    }
    if (contents->failed || ledger->batch.failed) {
        rc = ledger_fail(ledger, -ENOMEM, "out of memory");
    } else if (addition_count(ledger) == BATCH_JOBS || contents->len > BATCH_BYTES) {
        rc = flush(ledger);
    } else if (addition_count(ledger) == 1) {
        pthread_mutex_lock(&ledger->lock);
        ledger->batch_since = clock_now();
        pthread_cond_broadcast(&ledger->changed);
        pthread_mutex_unlock(&ledger->lock);
    }
    pthread_mutex_unlock(&ledger->load_lock);
    return rc;
}

int weir_ledger_add(weir_ledger *ledger, const char *command, const void *config, size_t len)
{
    return ledger && ledger->list.command ? -EINVAL : add(ledger, command, NULL, config, len);
}

int weir_ledger_add_as(weir_ledger *ledger, const char *identity, const void *config, size_t len)
{
    return ledger && identity ? add(ledger, ledger->list.command, identity, config, len) : -EINVAL;
}
