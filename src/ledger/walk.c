/* Walking the jobs, a page at a time, so that the user's function runs outside any transaction. */
#include "base/opts.h"
#include "ledger/ledger.h"

/* A larger row is left out of its page and read by itself, so a page is at most about 2 MiB. */
enum { FIRST_PAGE = 32, LARGEST_PAGE = 256, LARGEST_IN_PAGE = 4096 };

/* The columns of SQL_ROWS, which begin as those of SQL_RUNNING do. */
enum {
    ID,
    STATE,
    RUNNER,
    TOKEN,
    PRIOR,
    KEY,
    HOST,
    PID,
    STARTED,
    WALL,
    CODE,
    SIGNAL,
    CAUSE,
    DROPPED,
    RUNS,
    CRASHES,
    CPU,
    PEAK,
    STDERR,
    SIZE,
    COMMAND,
    CONFIG,
    OUTPUT
};

struct walker {
    weir_ledger *ledger;
    const weir_walk_opts *opts;
    struct runners runners;
    unsigned states;
    weir_row_fn *fn;
    void *ctx;
};

static struct outcome stored_outcome(const struct rows *rows, const struct cell *cells)
{
    return (struct outcome){.code = (int)cells[CODE].number,
                            .signal = (int)cells[SIGNAL].number,
                            .wall = MICROSECONDS(cells[WALL].number),
                            .cpu = MICROSECONDS(cells[CPU].number),
                            .peak = (uint64_t)cells[PEAK].number,
                            .dropped = (uint64_t)cells[DROPPED].number,
                            .cause = rows_text(rows, cells[CAUSE]),
                            .output = rows_text(rows, cells[OUTPUT]),
                            .err = rows_text(rows, cells[STDERR]),
                            .output_len = cells[OUTPUT].len,
                            .err_len = cells[STDERR].len};
}

static weir_ledger_row decode(const struct walker *walker, const struct rows *rows,
                              const struct cell *cells)
{
    const struct outcome *journaled = NULL;
    const weir_ledger_state state = runners_true_state(&walker->runners, cells, &journaled);
    const bool has_ended = state > WEIR_LEDGER_RUNNING,
               never_started = journaled && journaled->state == WEIR_LEDGER_PENDING;
    /* While a job runs, the stored outcome is an earlier run's. */
    struct outcome outcome = {
        .code = -1, .cause = has_ended ? "its runner died" : "", .output = "", .err = ""};
    if (has_ended && (cells[STATE].number > WEIR_LEDGER_RUNNING || never_started))
        outcome = stored_outcome(rows, cells);
    else if (has_ended && journaled)
        outcome = *journaled;
    if (walker->opts->no_output) {
        outcome.output = outcome.err = "";
        outcome.output_len = outcome.err_len = 0;
    }
    return (weir_ledger_row){
        .key = rows_text(rows, cells[KEY]),
        .command = rows_text(rows, cells[COMMAND]),
        .config = rows_text(rows, cells[CONFIG]),
        .cause = outcome.cause,
        .host = rows_text(rows, cells[HOST]),
        .output = outcome.output,
        .config_len = cells[CONFIG].len,
        .output_len = outcome.output_len,
        .output_dropped = outcome.dropped,
        .started_ns = state == WEIR_LEDGER_PENDING ? 0 : MICROSECONDS(cells[STARTED].number),
        .wall_ns = outcome.wall,
        .state = state,
        .pid = (int)cells[PID].number,
        .code = outcome.code,
        .signal = outcome.signal,
        .runs = (unsigned)cells[RUNS].number - never_started,
        .crashes = (unsigned)cells[CRASHES].number,
        .id = (uint64_t)cells[ID].number,
        .cpu_ns = outcome.cpu,
        .peak_bytes = outcome.peak,
        .err = outcome.err,
        .err_len = outcome.err_len};
}

static int visit(const struct walker *walker, const struct rows *rows, const struct cell *cells)
{
    weir_ledger *ledger = walker->ledger;
    weir_ledger_row row = decode(walker, rows, cells);
    if (!(walker->states & WEIR_LEDGER_ONLY(row.state)) ||
        (walker->opts->list_only && strcmp(row.command, ledger->list.command) != 0))
        return 0;
    pthread_mutex_lock(&ledger->lock);
    row.is_listed = id_set_has(&ledger->own, cells[ID].number);
    pthread_mutex_unlock(&ledger->lock);
    return walker->fn(&row, walker->ctx);
}

/* Visits up to `count` rows past *after, and moves that on. */
static int visit_page(const struct walker *walker, int64_t *after, size_t count, int64_t largest)
{
    /* A running job's runner may be dead, and then it is in some other state. */
    const unsigned stored = walker->states | WEIR_LEDGER_ONLY(WEIR_LEDGER_RUNNING);
    struct txn txn = TXN(walker->ledger, ACCESS_READ);
    while (txn_next(&txn))
        txn_run(&txn, SQL_ROWS, NUMBER(*after), NUMBER(count), NUMBER(count == 1 ? ~0U : stored),
                NUMBER(largest), NUMBER(!walker->opts->no_output));
    int rc = txn.error;
    each_row (cells, &txn.rows, SQL_ROWS) {
        *after = cells[ID].number;
        if (rc == 0)
            rc = cells[SIZE].number <= largest
                     ? visit(walker, &txn.rows, cells)
                     : visit_page(walker, &(int64_t){*after - 1}, 1, INT64_MAX);
    }
    rows_free(&txn.rows);
    return rc;
}

int walk(weir_ledger *ledger, const weir_walk_opts *opts, weir_row_fn *fn, void *ctx)
{
    struct walker walker = {ledger, opts, .states = opts->states ? opts->states : ~0U, .fn = fn,
                            .ctx = ctx};
    int rc = runners_read(ledger, &walker.runners);
    int64_t after = opts->after < INT64_MAX ? (int64_t)opts->after : INT64_MAX, before = -1;
    for (size_t page = FIRST_PAGE; rc == 0 && after != before;
         page = page < LARGEST_PAGE ? 2 * page : page) {
        before = after;
        rc = visit_page(&walker, &after, page, LARGEST_IN_PAGE);
    }
    runners_free(&walker.runners);
    return rc;
}

int weir_ledger_each_with(weir_ledger *ledger, const weir_walk_opts *user_opts, weir_row_fn *fn,
                          void *ctx)
{
    weir_walk_opts opts;
    int rc = fn ? opts_read(&opts, user_opts) : -EINVAL;
    if (rc < 0 || (rc = load_flush(ledger, true)) < 0)
        return rc;
    if (!all_zero(opts.reserved, sizeof opts.reserved))
        return -E2BIG;
    return opts.list_only && !ledger->list.command ? -EINVAL : walk(ledger, &opts, fn, ctx);
}

int weir_ledger_each(weir_ledger *ledger, unsigned states, weir_row_fn *fn, void *ctx)
{
    return weir_ledger_each_with(ledger, WEIR_WALK_OPTS(.states = states), fn, ctx);
}
