/* Adding jobs, a batch at a time. Everything here is under load_lock.
 *
 * Each job is first looked up as if it had not come before. If that row is already on our list it
 * is a repeat, and gets another key. So only jobs that do repeat take any memory to remember. */
#include "base/temp.h"
#include "ledger/ledger.h"

enum { BATCH_JOBS = 16384, BATCH_BYTES = 2 << 20, PROBE_JOBS = 64 };

struct addition {
    struct list_entry entry;
    size_t offset; /* in ledger->contents */
    int64_t id;    /* 0 until it is known */
    bool listed;
};

static struct addition *additions(const weir_ledger *ledger)
{
    return buffer_items(&ledger->batch, struct addition);
}

static size_t addition_count(const weir_ledger *ledger)
{
    return buffer_count(&ledger->batch, struct addition);
}

static const char *content_of(const weir_ledger *ledger, const struct addition *job)
{
    return ledger->contents.data + job->offset;
}

static struct repeat *find_repeat(const struct repeats *repeats, uint32_t id)
{
    uint32_t at = id * 2654435761U;
    while (repeats->slots[at % repeats->size].id != 0 &&
           repeats->slots[at % repeats->size].id != id)
        at++;
    return &repeats->slots[at % repeats->size];
}

/* Returns 1 for the first repeat of this row, and so on; 0 if memory has run out. */
static uint32_t count_repeat(struct repeats *repeats, uint32_t id)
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
    return ++repeat->count;
}

static size_t count_unknown(const weir_ledger *ledger)
{
    size_t count = 0;
    for (size_t i = 0; i < addition_count(ledger); i++)
        count += additions(ledger)[i].id == 0;
    return count;
}

/* Runs SQL_FIND_JOB or SQL_ADD_JOB for up to `most` of the jobs whose id is not known yet. */
static int ask_for_ids(weir_ledger *ledger, enum statement statement, size_t most)
{
    struct addition *jobs = additions(ledger);
    if (count_unknown(ledger) == 0)
        return 0;

    struct txn txn = TXN(ledger, statement == SQL_ADD_JOB ? ACCESS_LOAD : ACCESS_READ);
    while (txn_next(&txn)) {
        for (size_t i = 0, asked = 0; i < addition_count(ledger) && asked < most; i++) {
            asked += jobs[i].id == 0;
            const char *command = content_of(ledger, &jobs[i]);
            const size_t len = strlen(command);
            if (!jobs[i].id && statement == SQL_FIND_JOB)
                txn_run(&txn, statement, TEXT(jobs[i].entry.key), NUMBER(i));
            else if (!jobs[i].id)
                txn_run(&txn, statement, TEXT(jobs[i].entry.key), NUMBER(i), BYTES(command, len),
                        BYTES(command + len + 1, jobs[i].entry.len - len - 1));
        }
        if (statement == SQL_ADD_JOB)
            txn_run(&txn, SQL_ADD_STATES, NOTHING);
    }
    each_row (row, &txn.rows, statement)
        jobs[row[0].number].id = row[1].number;
    rows_free(&txn.rows);
    return txn.error;
}

/* Looking first means that loading a known list takes no write lock. Adding a few jobs then shows
 * whether another process is ahead of us. If so we only look again: a hundred runners that each
 * took the lock for a whole batch would keep one another from renewing their leases. */
static int resolve(weir_ledger *ledger)
{
    for (size_t before = SIZE_MAX;;) {
        int rc = ask_for_ids(ledger, SQL_FIND_JOB, SIZE_MAX);
        const size_t unknown = count_unknown(ledger);
        if (rc < 0 || unknown == 0)
            return rc;
        if (unknown == before)
            return ledger_fail(ledger, -EBADMSG,
                               "this ledger is damaged: its keys cannot be found");
        before = unknown;
        rc = ask_for_ids(ledger, SQL_ADD_JOB, PROBE_JOBS);
        if (rc == 0 && count_unknown(ledger) < unknown)
            rc = ask_for_ids(ledger, SQL_ADD_JOB, SIZE_MAX);
        if (rc < 0)
            return rc;
    }
}

/* Puts the batch's new rows on our list, and gives the repeats their own keys. The database thread
 * may claim a row as soon as it is in `own`, so `fresh` collects them until the local list is
 * written. */
static int enlist(weir_ledger *ledger, struct id_set *fresh)
{
    struct addition *jobs = additions(ledger);
    for (struct addition *job = jobs; job < jobs + addition_count(ledger); job++) {
        if (job->listed)
            continue;
        if (job->id < 1 || job->id > WEIR_LEDGER_MAX_JOBS)
            return ledger_fail(ledger, -EFBIG, "a ledger holds at most %d jobs",
                               WEIR_LEDGER_MAX_JOBS);
        if (id_set_has(&ledger->own, job->id) || id_set_has(fresh, job->id)) {
            const uint32_t repeat = count_repeat(&ledger->repeats, (uint32_t)job->id);
            if (!repeat)
                return -ENOMEM;
            key_make(job->entry.key, content_of(ledger, job), job->entry.len, repeat);
            job->id = 0;
            continue;
        }
        job->listed = true;
        const int rc =
            local_list_append(&ledger->local_list, job->id, &job->entry, content_of(ledger, job));
        if (rc < 0 || !id_set_add(fresh, job->id))
            return rc < 0 ? rc : -ENOMEM;
    }
    return local_list_flush(&ledger->local_list);
}

static int flush(weir_ledger *ledger)
{
    if (ledger->batch.len == 0)
        return 0;
    struct id_set fresh = {0};
    int rc = 0;
    for (int round = 0; rc == 0 && round < 2; round++)
        if ((rc = resolve(ledger)) == 0)
            rc = enlist(ledger, &fresh);
    buffer_free(&fresh.words);

    pthread_mutex_lock(&ledger->lock);
    for (size_t i = 0; rc == 0 && i < addition_count(ledger); i++) {
        const int64_t id = additions(ledger)[i].id;
        rc = id_set_add(&ledger->own, id) ? 0 : -ENOMEM;
        if (!ledger->lowest_new || id < ledger->lowest_new)
            ledger->lowest_new = id;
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

int weir_ledger_add(weir_ledger *ledger, const char *command, const void *config, size_t len)
{
    int rc = command && (config || len == 0) ? ledger_check(ledger) : -EINVAL;
    if (rc < 0 || ledger->opts.read_only)
        return rc < 0 ? rc : -EROFS;
    const size_t command_size = strlen(command) + 1;
    if (len > WEIR_LEDGER_MAX_CONFIG || command_size + len > WEIR_LEDGER_MAX_CONFIG)
        return -E2BIG;

    pthread_mutex_lock(&ledger->load_lock);
    struct addition job = {.entry = {ledger->added++, (uint32_t)(command_size + len), "", ""},
                           .offset = ledger->contents.len};
    buffer_add(&ledger->contents, command, command_size);
    buffer_add(&ledger->contents, config, len);
    if (!ledger->contents.failed) {
        key_make(job.entry.key, content_of(ledger, &job), job.entry.len, 0);
        buffer_add(&ledger->batch, &job, sizeof job);
    }
    if (ledger->contents.failed || ledger->batch.failed) {
        rc = ledger_fail(ledger, -ENOMEM, "out of memory");
    } else if (addition_count(ledger) == BATCH_JOBS || ledger->contents.len > BATCH_BYTES) {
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
