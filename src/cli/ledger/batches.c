#include "cli/ledger/batches.h"

#include "cli/common/json.h"
#include "cli/ledger/reading.h"

struct batch {
    weir_ledger_state state;
    size_t first, rows; /* its first value, in batches->values */
    size_t seen;
};

/* One row of one batch. A row that is in several has a member for each, side by side, best first.
 */
struct member {
    const char *text; /* its values, each with its NUL */
    size_t len, batch;
    int rank;
    bool is_seen;
    size_t taken; /* in the first of equal ones: how many of them are seen */
};

struct batches {
    weir_ledger *ledger;
    const struct identity *identity;
    const struct runner_settings *settings;
    size_t width;
    bool has_company; /* other runners were alive when we came */

    /* The reading thread's. */
    struct strings values, scratch;
    struct buffer batches, members;
    size_t next_left_over;

    /* The claiming thread's. */
    uint64_t last_id; /* of the jobs that we have looked at */
    json_t *rivals;   /* as a set: the values of jobs that others have added since we came */
};

static int keep_batch(const weir_ledger_row *row, void *ctx)
{
    struct batches *batches = ctx;
    values_of_config(row->config, row->config_len, NULL, &batches->scratch);
    const struct batch batch = {row->state, strings_len(&batches->values),
                                strings_len(&batches->scratch) / batches->width, 0};
    if (batch.rows * batches->width == strings_len(&batches->scratch)) {
        array_push(&batches->batches, batch);
        strings_append_all(&batches->values, &batches->scratch);
    }
    batches->last_id = row->id;
    return 0;
}

static int by_text(const struct member *a, const struct member *b)
{
    return a->len != b->len ? (a->len > b->len) - (a->len < b->len)
                            : memcmp(a->text, b->text, a->len);
}

/* A row that was moved out of a batch belongs to the later one, once that has started. Of two that
 * are pending, the earlier has it. */
static int by_text_and_rank(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    const int order = by_text(a, b), later = (a->batch > b->batch) - (a->batch < b->batch);
    return order ? order : a->rank != b->rank ? a->rank - b->rank : a->rank == 1 ? -later : later;
}

struct batches *batches_open(weir_ledger *ledger, const struct identity *identity,
                             const struct runner_settings *settings, size_t width)
{
    struct batches *batches = must(malloc(sizeof *batches));
    *batches = (struct batches){ledger, identity, settings, width, .rivals = must(json_object())};
    weir_ledger_counts counts = WEIR_LEDGER_COUNTS_INIT;
    check_ledger(ledger,
                 weir_ledger_each_with(ledger, WEIR_WALK_OPTS(.list_only = true, .no_output = true),
                                       keep_batch, batches));
    check_ledger(ledger, weir_ledger_count(ledger, WEIR_OWN_LIST, &counts));
    batches->has_company = counts.runners > 0;

    array_each (const struct batch, batch, &batches->batches) {
        for (size_t at = batch->first; at < batch->first + batch->rows * width; at += width) {
            const char *text = strings_at(&batches->values, at),
                       *last = strings_at(&batches->values, at + width - 1);
            const struct member member = {
                .text = text,
                .len = (size_t)(last - text) + strlen(last) + 1,
                .batch = (size_t)(batch - buffer_items(&batches->batches, struct batch)),
                .rank = batch->state == WEIR_LEDGER_SUCCEEDED ? 0
                        : batch->state == WEIR_LEDGER_PENDING ? 2
                                                              : 1};
            array_push(&batches->members, member);
        }
    }
    if (batches->members.len > 0)
        qsort(batches->members.data, buffer_count(&batches->members, struct member),
              sizeof(struct member), by_text_and_rank);
    return batches;
}

/* The best member for this row that no earlier row has taken, or NULL. */
static struct member *take_member(struct batches *batches, const struct strings *row)
{
    const struct member wanted = {.text = row->text.data, .len = row->text.len};
    struct member *members = buffer_items(&batches->members, struct member);
    const size_t count = buffer_count(&batches->members, struct member);
    size_t first = 0;
    for (size_t end = count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (by_text(&members[middle], &wanted) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    if (first == count || first + members[first].taken == count ||
        by_text(&members[first + members[first].taken], &wanted) != 0)
        return NULL;
    return &members[first + members[first].taken++];
}

enum batch_verdict batches_offer(struct batches *batches, const struct strings *row,
                                 struct problem *problem)
{
    struct member *member = take_member(batches, row);
    if (!member)
        return BATCH_FREE;
    member->is_seen = true;
    struct batch *batch = buffer_items(&batches->batches, struct batch) + member->batch;
    if (++batch->seen < batch->rows)
        return BATCH_TAKEN;
    /* Each of these has now been read from our own input too, so nothing is run on the ledger's
     * word. */
    strings_truncate(&batches->scratch, 0);
    for (size_t i = 0; i < batch->rows * batches->width; i++)
        strings_add(&batches->scratch, strings_at(&batches->values, batch->first + i));
    if (identity_add(batches->identity, batches->ledger, &batches->scratch) == 0)
        return BATCH_TAKEN;
    problem_set(problem, "%s", weir_ledger_error(batches->ledger));
    return BATCH_FAILED;
}

enum batch_verdict batches_next_left_over(struct batches *batches, struct strings *row,
                                          struct problem *problem)
{
    while (batches->next_left_over < buffer_count(&batches->members, struct member)) {
        const struct member *member =
            buffer_items(&batches->members, struct member) + batches->next_left_over++;
        const struct batch *batch = buffer_items(&batches->batches, struct batch) + member->batch;
        const bool is_wanted = would_claim(batches->settings, batch->state);
        if (!member->is_seen || batch->seen == batch->rows ||
            (batch->state == WEIR_LEDGER_SUCCEEDED && !is_wanted))
            continue;
        if (!is_wanted || (batches->has_company && batch->state == WEIR_LEDGER_PENDING)) {
            problem_set(problem,
                        "'%.200s' shares a %s job with values that are not on this list; %s",
                        member->text, weir_ledger_state_str(batch->state),
                        batch->state >= WEIR_LEDGER_FAILED
                            ? "add --resume-failed to run it without them"
                            : "repeat the command when the other runners have ended");
            return BATCH_FAILED;
        }
        strings_truncate(row, 0);
        for (const char *value = member->text; value < member->text + member->len;
             value += strlen(value) + 1)
            strings_add(row, value);
        return BATCH_FREE;
    }
    return BATCH_TAKEN;
}

/* ---- Two runners that begin together, with different lists ---- */

/* It need not be UTF-8, since the set is never written out. */
static void key_of_row(const struct strings *values, size_t first, size_t width, struct buffer *key)
{
    buffer_clear(key);
    for (size_t i = first; i < first + width && i < strings_len(values); i++)
        text_printf(key, "%zu:%s", strlen(strings_at(values, i)), strings_at(values, i));
}

struct catch_up {
    struct batches *batches;
    uint64_t end;
};

static int note_rival(const weir_ledger_row *row, void *ctx)
{
    const struct catch_up *catch_up = ctx;
    struct batches *batches = catch_up->batches;
    if (row->id >= catch_up->end)
        return 1;
    struct strings values = {0};
    struct buffer key = {0};
    if (!row->is_listed)
        values_of_config(row->config, row->config_len, NULL, &values);
    for (size_t at = 0; at < strings_len(&values); at += batches->width) {
        key_of_row(&values, at, batches->width, &key);
        if (json_object_set_new_nocheck(batches->rivals, key.data, json_null()) != 0)
            die_of_memory();
    }
    strings_free(&values);
    buffer_free(&key);
    return 0;
}

/* The batch that was added first has the row. A runner with our own list adds the same batches in
 * the same order, so each of those that comes before our claim is on our list by now. */
bool batches_allow(struct batches *batches, const weir_claim *claim, const struct strings *values,
                   struct problem *problem)
{
    if (claim->id > batches->last_id + 1 &&
        weir_ledger_each_with(
            batches->ledger,
            WEIR_WALK_OPTS(.list_only = true, .no_output = true, .after = batches->last_id),
            note_rival, &(struct catch_up){batches, claim->id}) < 0)
        return problem_set(problem, "%s", weir_ledger_error(batches->ledger));
    batches->last_id = claim->id > batches->last_id ? claim->id : batches->last_id;

    struct buffer key = {0};
    bool is_free = true;
    for (size_t at = 0;
         is_free && json_object_size(batches->rivals) > 0 && at < strings_len(values);
         at += batches->width) {
        key_of_row(values, at, batches->width, &key);
        if (json_object_get(batches->rivals, key.data))
            is_free =
                problem_set(problem,
                            "a run with another list has just put '%.200s' into a job of its own; "
                            "repeat the command when it has ended",
                            strings_at(values, at));
    }
    buffer_free(&key);
    return is_free;
}

void batches_close(struct batches *batches)
{
    strings_free(&batches->values);
    strings_free(&batches->scratch);
    buffer_free(&batches->batches);
    buffer_free(&batches->members);
    json_decref(batches->rivals);
    free(batches);
}
