#include "cli/ledger/batches.h"

#include "cli/common/json.h"
#include "cli/ledger/reading.h"

struct batch {
    uint64_t id;
    weir_ledger_state state;
    unsigned runs;
    int64_t started_ns; /* 0 if it is pending */
    size_t first, rows; /* its first value, in batches->values */
    size_t seen;
};

/* One row of one batch. A row that is in several has a member for each, side by side, best first.
 */
struct member {
    const char *text; /* its values, each with its NUL */
    size_t len, batch;
    int64_t started_ns;
    bool is_seen;
    size_t taken; /* in the first of equal ones: how many of them are seen */
};

/* Jobs that others have added since we came. */
struct rivals {
    json_t *rows;     /* as a set */
    uint64_t last_id; /* of the jobs that we have looked at */
};

struct batches {
    weir_ledger *ledger;
    const struct identity *identity;
    const struct runner_settings *settings;
    size_t width;
    bool has_company; /* other runners were alive when we came */
    uint64_t last_id; /* of the batches that there were then */

    /* The reading thread's. */
    struct strings values, scratch;
    struct buffer batches, members;
    size_t next_left_over;
    uint64_t passed_over;

    /* The claiming thread's. */
    struct rivals earlier, later;
};

static int keep_batch(const weir_ledger_row *row, void *ctx)
{
    struct batches *batches = ctx;
    values_of_config(row->config, row->config_len, NULL, &batches->scratch);
    const struct batch batch = {.id = row->id,
                                .state = row->state,
                                .runs = row->runs,
                                .started_ns =
                                    row->state == WEIR_LEDGER_PENDING ? 0 : row->started_ns,
                                .first = strings_len(&batches->values),
                                .rows = strings_len(&batches->scratch) / batches->width};
    if (batch.rows * batches->width == strings_len(&batches->scratch)) {
        array_push(&batches->batches, batch);
        strings_append_all(&batches->values, &batches->scratch);
    }
    batches->last_id = batches->earlier.last_id = batches->later.last_id = row->id;
    return 0;
}

static int by_text(const struct member *a, const struct member *b)
{
    return a->len != b->len ? (a->len > b->len) - (a->len < b->len)
                            : memcmp(a->text, b->text, a->len);
}

/* A row belongs to the batch that started last. Of two that are pending, the earlier has it. */
static int by_text_and_rank(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    const int order = by_text(a, b);
    return order                            ? order
           : a->started_ns != b->started_ns ? (a->started_ns < b->started_ns ? 1 : -1)
                                            : (a->batch > b->batch) - (a->batch < b->batch);
}

static struct member member_at(const struct strings *values, size_t first, size_t width)
{
    const char *text = strings_at(values, first), *last = strings_at(values, first + width - 1);
    return (struct member){.text = text, .len = (size_t)(last - text) + strlen(last) + 1};
}

struct batches *batches_open(weir_ledger *ledger, const struct identity *identity,
                             const struct runner_settings *settings, size_t width)
{
    struct batches *batches = must(malloc(sizeof *batches));
    *batches = (struct batches){ledger,
                                identity,
                                settings,
                                width,
                                .earlier.rows = must(json_object()),
                                .later.rows = must(json_object())};
    weir_ledger_counts counts = WEIR_LEDGER_COUNTS_INIT;
    check_ledger(ledger,
                 weir_ledger_each_with(ledger, WEIR_WALK_OPTS(.list_only = true, .no_output = true),
                                       keep_batch, batches));
    check_ledger(ledger, weir_ledger_count(ledger, WEIR_OWN_LIST, &counts));
    batches->has_company = counts.runners > 0;

    array_each (const struct batch, batch, &batches->batches) {
        for (size_t at = batch->first; at < batch->first + batch->rows * width; at += width) {
            struct member member = member_at(&batches->values, at, width);
            member.batch = (size_t)(batch - buffer_items(&batches->batches, struct batch));
            member.started_ns = batch->started_ns;
            array_push(&batches->members, member);
        }
    }
    if (batches->members.len > 0)
        qsort(batches->members.data, buffer_count(&batches->members, struct member),
              sizeof(struct member), by_text_and_rank);
    return batches;
}

/* The member that is `skip` places after the best for this row, or NULL. */
static struct member *find_member(const struct batches *batches, struct member row, size_t skip)
{
    struct member *members = buffer_items(&batches->members, struct member);
    const size_t count = buffer_count(&batches->members, struct member);
    size_t first = 0;
    for (size_t end = count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (by_text(&members[middle], &row) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    first += skip;
    return first < count && by_text(&members[first], &row) == 0 ? &members[first] : NULL;
}

/* The best member for this row that no earlier row has taken, or NULL. */
static struct member *take_member(struct batches *batches, const struct strings *values)
{
    const struct member row = member_at(values, 0, strings_len(values));
    struct member *best = find_member(batches, row, 0);
    return best ? find_member(batches, row, best->taken++) : NULL;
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
        struct batch *batch = buffer_items(&batches->batches, struct batch) + member->batch;
        const bool is_wanted = would_claim(batches->settings, batch->state);
        if (!member->is_seen || batch->seen == batch->rows)
            continue;
        if (batch->state == WEIR_LEDGER_SUCCEEDED && !is_wanted) {
            batches->passed_over++;
            batch->seen = batch->rows; /* to count it once */
            continue;
        }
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

uint64_t batches_passed_over(const struct batches *batches)
{
    return batches->passed_over;
}

/* ---- Two runners at once, with different lists ----
 * Each looks only after its own claim is stored, so at least one of them sees the other. */

/* It need not be UTF-8, since the set is never written out. */
static void key_of_row(const struct strings *values, size_t first, size_t width, struct buffer *key)
{
    buffer_clear(key);
    for (size_t i = first; i < first + width && i < strings_len(values); i++)
        text_printf(key, "%zu:%s", strlen(strings_at(values, i)), strings_at(values, i));
}

struct catch_up {
    struct rivals *rivals;
    size_t width;
    uint64_t end;
};

static int note_rival(const weir_ledger_row *row, void *ctx)
{
    const struct catch_up *catch_up = ctx;
    if (row->id >= catch_up->end)
        return 1;
    struct strings values = {0};
    struct buffer key = {0};
    if (!row->is_listed)
        values_of_config(row->config, row->config_len, NULL, &values);
    for (size_t at = 0; at < strings_len(&values); at += catch_up->width) {
        key_of_row(&values, at, catch_up->width, &key);
        if (json_object_set_new_nocheck(catch_up->rivals->rows, key.data, json_null()) != 0)
            die_of_memory();
    }
    catch_up->rivals->last_id = row->id;
    strings_free(&values);
    buffer_free(&key);
    return 0;
}

static int has_started_since(const weir_ledger_row *row, void *batch)
{
    return !row->is_listed && row->runs != ((const struct batch *)batch)->runs ? 2 : 1;
}

/* For a row that we have moved out of an old batch: whether someone has since run that batch. */
static int old_batch_has_started(const struct batches *batches, struct member row)
{
    const struct member *member = find_member(batches, row, 0);
    if (!member)
        return 0;
    struct batch *batch = buffer_items(&batches->batches, struct batch) + member->batch;
    const int rc = weir_ledger_each_with(batches->ledger,
                                         WEIR_WALK_OPTS(.no_output = true, .after = batch->id - 1),
                                         has_started_since, batch);
    return rc < 0 ? rc : rc == 2;
}

/* Of two new batches, the one that was added first has the row: a runner with our own list adds
 * the same batches in the same order, so each that comes before our claim is on our list by now. An
 * old batch gives way to any new one. */
bool batches_allow(struct batches *batches, const weir_claim *claim, const struct strings *values,
                   struct problem *problem)
{
    const bool is_old = claim->id <= batches->last_id;
    struct catch_up catch_up = {is_old ? &batches->later : &batches->earlier, batches->width,
                                is_old ? UINT64_MAX : claim->id};
    struct rivals *rivals = catch_up.rivals;
    int rc = 0;
    if (catch_up.end > rivals->last_id + 1)
        rc = weir_ledger_each_with(
            batches->ledger,
            WEIR_WALK_OPTS(.list_only = true, .no_output = true, .after = rivals->last_id),
            note_rival, &catch_up);
    if (!is_old && claim->id > rivals->last_id)
        rivals->last_id = claim->id;

    struct buffer key = {0};
    const char *taken = NULL;
    for (size_t at = 0; rc >= 0 && !taken && at < strings_len(values); at += batches->width) {
        key_of_row(values, at, batches->width, &key);
        rc = is_old ? 0 : old_batch_has_started(batches, member_at(values, at, batches->width));
        taken = rc > 0 || json_object_get(rivals->rows, key.data) ? strings_at(values, at) : NULL;
    }
    buffer_free(&key);
    if (rc < 0)
        return problem_set(problem, "%s", weir_ledger_error(batches->ledger));
    return !taken || problem_set(problem,
                                 "a run with another list has just put '%.200s' into a job of its "
                                 "own; repeat the command when it has ended",
                                 taken);
}

void batches_close(struct batches *batches)
{
    strings_free(&batches->values);
    strings_free(&batches->scratch);
    buffer_free(&batches->batches);
    buffer_free(&batches->members);
    json_decref(batches->earlier.rows);
    json_decref(batches->later.rows);
    free(batches);
}
