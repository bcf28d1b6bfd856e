/* Counts and rows. A reader changes nothing, but it sees a dead runner's jobs as cut short. */
#include "base/opts.h"
#include "ledger/ledger.h"

enum { LARGEST_PAGE = 4096, PAGE_BYTES = 2 << 20 };

const char *weir_ledger_state_str(weir_ledger_state state)
{
    static const char *const names[] = {"pending", "running", "succeeded", "failed", "cut short"};
    return (unsigned)state <= WEIR_LEDGER_CUT_SHORT ? names[state] : "unknown";
}

static weir_ledger_state true_state(const struct runners *runners, int64_t state, int64_t runner)
{
    if (state < 0 || state > WEIR_LEDGER_CUT_SHORT ||
        (state == WEIR_LEDGER_RUNNING && runners_is_dead(runners, runner)))
        return WEIR_LEDGER_CUT_SHORT;
    return (weir_ledger_state)state;
}

static int count_all(weir_ledger *ledger, const struct runners *runners, uint64_t *tally,
                     double *rate)
{
    struct txn txn = TXN(ledger, ACCESS_READ);
    while (txn_next(&txn))
        txn_run(&txn, SQL_COUNT, NUMBER(runners->oldest));
    each_row (row, &txn.rows, SQL_COUNT) {
        tally[true_state(runners, row[0].number, row[1].number)] += (uint64_t)row[2].number;
        if (runners->now > runners->oldest)
            *rate += (double)row[3].number * 1e6 / (double)(runners->now - runners->oldest);
    }
    rows_free(&txn.rows);
    return txn.error;
}

/* Goes through the rows in one state, which costs nothing for those that have succeeded. */
static int count_own_in(weir_ledger *ledger, const struct runners *runners, int state,
                        uint64_t *tally)
{
    for (int64_t after = 0, found = LARGEST_PAGE; found == LARGEST_PAGE;) {
        struct txn txn = TXN(ledger, ACCESS_READ);
        while (txn_next(&txn))
            txn_run(&txn, SQL_UNSUCCEEDED, NUMBER(state), NUMBER(after), NUMBER(LARGEST_PAGE));
        found = 0;
        pthread_mutex_lock(&ledger->lock);
        each_row (row, &txn.rows, SQL_UNSUCCEEDED) {
            found++;
            after = row[0].number;
            tally[true_state(runners, state, row[1].number)] += id_set_has(&ledger->own, after);
        }
        pthread_mutex_unlock(&ledger->lock);
        rows_free(&txn.rows);
        if (txn.error)
            return txn.error;
    }
    return 0;
}

/* In the order that jobs move, so that one which moves meanwhile is never taken for a success. */
static int count_own(weir_ledger *ledger, const struct runners *runners, uint64_t *tally)
{
    pthread_mutex_lock(&ledger->lock);
    const uint64_t total = ledger->own.count;
    pthread_mutex_unlock(&ledger->lock);
    uint64_t others = 0;
    int rc = 0;
    for (int state = 0; rc == 0 && state <= WEIR_LEDGER_CUT_SHORT; state++)
        if (state != WEIR_LEDGER_SUCCEEDED)
            rc = count_own_in(ledger, runners, state, tally);
    for (int state = 0; state <= WEIR_LEDGER_CUT_SHORT; state++)
        others += tally[state];
    tally[WEIR_LEDGER_SUCCEEDED] = total > others ? total - others : 0;
    return rc;
}

int weir_ledger_count(weir_ledger *ledger, weir_ledger_scope scope, weir_ledger_counts *out)
{
    if (!out || out->size < sizeof out->size || out->size > OPTS_MAX_SIZE || scope > WEIR_OWN_LIST)
        return -EINVAL;
    struct runners runners = {0};
    uint64_t tally[WEIR_LEDGER_CUT_SHORT + 1] = {0};
    double rate = 0;
    int rc = load_flush(ledger, true);
    if (rc == 0)
        rc = runners_read(ledger, &runners);
    if (rc == 0)
        rc = scope == WEIR_OWN_LIST ? count_own(ledger, &runners, tally)
                                    : count_all(ledger, &runners, tally, &rate);
    buffer_free(&runners.dead);
    const weir_ledger_counts counts = {out->size, runners.alive, tally[0], tally[1],
                                       tally[2],  tally[3],      tally[4], rate};
    if (rc == 0)
        opts_write(out, &counts);
    return rc;
}

enum {
    ID,
    KEY,
    COMMAND,
    CONFIG,
    STATE,
    RUNNER,
    HOST,
    PID,
    STARTED,
    WALL,
    CODE,
    SIGNAL,
    CAUSE,
    OUTPUT,
    DROPPED,
    RUNS,
    CRASHES
};

static weir_ledger_row decode(const struct rows *rows, const struct cell *cells,
                              const struct runners *runners)
{
    weir_ledger_row row = {.key = rows_text(rows, cells[KEY]),
                           .command = rows_text(rows, cells[COMMAND]),
                           .config = rows_text(rows, cells[CONFIG]),
                           .config_len = cells[CONFIG].len,
                           .host = rows_text(rows, cells[HOST]),
                           .pid = (int)cells[PID].number,
                           .state = true_state(runners, cells[STATE].number, cells[RUNNER].number),
                           .runs = (unsigned)cells[RUNS].number,
                           .crashes = (unsigned)cells[CRASHES].number,
                           .cause = "",
                           .output = "",
                           .code = -1};
    if (row.state != WEIR_LEDGER_PENDING)
        row.started_ns = MICROSECONDS(cells[STARTED].number);
    if (cells[STATE].number > WEIR_LEDGER_RUNNING) { /* otherwise these are an earlier run's */
        row.cause = rows_text(rows, cells[CAUSE]);
        row.output = rows_text(rows, cells[OUTPUT]);
        row.output_len = cells[OUTPUT].len;
        row.output_dropped = (uint64_t)cells[DROPPED].number;
        row.wall_ns = MICROSECONDS(cells[WALL].number);
        row.code = (int)cells[CODE].number;
        row.signal = (int)cells[SIGNAL].number;
    } else if (row.state == WEIR_LEDGER_CUT_SHORT) {
        row.cause = "its runner died";
    }
    return row;
}

/* A page at a time, so that `fn` runs outside any transaction. Pages grow while rows are small. */
int weir_ledger_each(weir_ledger *ledger, unsigned states, weir_row_fn *fn, void *ctx)
{
    struct runners runners = {0};
    int rc = fn ? load_flush(ledger, true) : -EINVAL;
    if (rc == 0)
        rc = runners_read(ledger, &runners);
    const unsigned wanted = states ? states : ~0U;
    const unsigned stored = wanted | WEIR_LEDGER_ONLY(WEIR_LEDGER_RUNNING);
    int64_t after = 0;
    for (size_t page = 16, found = 1; rc == 0 && found > 0;) {
        struct txn txn = TXN(ledger, ACCESS_READ);
        while (txn_next(&txn))
            txn_run(&txn, SQL_ROWS, NUMBER(after), NUMBER(page), NUMBER(stored));
        rc = txn.error;
        found = 0;
        each_row (cells, &txn.rows, SQL_ROWS) {
            const weir_ledger_row row = decode(&txn.rows, cells, &runners);
            if (rc == 0 && (wanted & WEIR_LEDGER_ONLY(row.state)))
                rc = fn(&row, ctx);
            after = cells[ID].number;
            found++;
        }
        page = txn.rows.text.len > PAGE_BYTES ? 16 : page < LARGEST_PAGE / 8 ? page * 2 : page;
        rows_free(&txn.rows);
    }
    buffer_free(&runners.dead);
    return rc;
}
