/* The handle: opening and closing, its flags, and its error. */
#include "ledger/ledger.h"

#include "base/opts.h"

#include <stdarg.h>
#include <stdio.h>

#define DEFAULT_LEASE WEIR_SEC(30)
#define DEFAULT_PATIENCE WEIR_SEC(600)

int ledger_fail(weir_ledger *ledger, int error, const char *format, ...)
{
    pthread_mutex_lock(&ledger->lock);
    if (!ledger->error) {
        ledger->error = error;
        va_list args;
        va_start(args, format);
        vsnprintf(ledger->message, sizeof ledger->message, format, args);
        va_end(args);
        pthread_cond_broadcast(&ledger->changed);
    }
    error = ledger->error;
    pthread_mutex_unlock(&ledger->lock);
    return error;
}

int ledger_check(weir_ledger *ledger)
{
    if (!ledger)
        return -EINVAL;
    pthread_mutex_lock(&ledger->lock);
    const int error = ledger->error;
    pthread_mutex_unlock(&ledger->lock);
    return error;
}

const char *weir_ledger_error(weir_ledger *ledger)
{
    return !ledger ? strerror(ENOMEM) : ledger_check(ledger) ? ledger->message : "no error";
}

void ledger_wait(weir_ledger *ledger, pthread_cond_t *cond, weir_ns deadline)
{
    const struct timespec until = clock_timespec(deadline);
    pthread_cond_timedwait(cond, &ledger->lock, &until);
}

static int read_opts(weir_ledger *ledger, const char *where, const weir_ledger_opts *user_opts)
{
    weir_ledger_opts *opts = &ledger->opts;
    if (opts_read(opts, user_opts) == -E2BIG || !all_zero(opts->reserved, sizeof opts->reserved))
        return ledger_fail(ledger, -E2BIG, "the ledger's options are from a newer weir");
    if (!where || !*where)
        return ledger_fail(ledger, -EINVAL, "the ledger needs a path or a URL");
    if ((user_opts && !opts->size) || opts->patience_ns < 0 || opts->lease_ns > WEIR_SEC(86400) ||
        (opts->lease_ns != 0 && opts->lease_ns < WEIR_MS(100)))
        return ledger_fail(ledger, -EINVAL, "bad options: a lease is from 100 ms to a day");
    if (!opts->lease_ns)
        opts->lease_ns = DEFAULT_LEASE;
    if (!opts->patience_ns)
        opts->patience_ns = DEFAULT_PATIENCE;
    return (ledger->where = strdup(where)) ? 0 : ledger_fail(ledger, -ENOMEM, "out of memory");
}

int weir_ledger_open(weir_ledger **out, const char *where, const weir_ledger_opts *opts)
{
    if (!out)
        return -EINVAL;
    weir_ledger *ledger = *out = calloc(1, sizeof *ledger);
    if (!ledger)
        return -ENOMEM;
    pthread_mutex_init(&ledger->load_lock, NULL);
    pthread_mutex_init(&ledger->store_lock, NULL);
    pthread_mutex_init(&ledger->lock, NULL);
    clock_cond_init(&ledger->changed);
    ledger->local_list.entries_fd = ledger->local_list.places_fd = -1;

    int rc = liveness_open(&ledger->liveness);
    if (rc < 0)
        return ledger_fail(ledger, rc, "cannot use /dev/null and /proc: %s", strerror(-rc));
    if ((rc = read_opts(ledger, where, opts)) < 0)
        return rc;
    ledger->setup = (struct store_setup){ledger->where, ledger->liveness.machine,
                                         ledger->liveness.runner, ledger->opts.read_only};
    if ((rc = store_open(&ledger->store, &ledger->setup)) < 0)
        return ledger_fail(ledger, rc, "%s",
                           ledger->store ? ledger->store->message : "out of memory");
    if ((rc = schema_prepare(ledger)) == 0 && !ledger->opts.read_only)
        rc = txn_start_writing(ledger);
    ledger->is_open = rc == 0;
    return rc;
}

int weir_ledger_close(weir_ledger *ledger)
{
    if (!ledger)
        return -EINVAL;
    const int rc = load_flush(ledger, true);
    store_close(ledger->store);
    liveness_close(&ledger->liveness);
    local_list_free(&ledger->local_list);
    buffer_free(&ledger->batch);
    buffer_free(&ledger->contents);
    buffer_free(&ledger->own.words);
    free(ledger->repeats.slots);
    free(ledger->list.command);
    buffer_free(&ledger->list.adopted);
    free(ledger->where);
    pthread_cond_destroy(&ledger->changed);
    pthread_mutex_destroy(&ledger->lock);
    pthread_mutex_destroy(&ledger->store_lock);
    pthread_mutex_destroy(&ledger->load_lock);
    free(ledger);
    return rc;
}

static int set_flag(weir_ledger *ledger, bool *flag, bool value)
{
    pthread_mutex_lock(&ledger->lock);
    *flag = value;
    pthread_cond_broadcast(&ledger->changed);
    pthread_mutex_unlock(&ledger->lock);
    return 0;
}

int weir_ledger_end_list(weir_ledger *ledger)
{
    if (ledger && ledger->list.preview)
        return load_flush(ledger, true);
    return ledger ? set_flag(ledger, &ledger->list_ended, true) : -EINVAL;
}

int weir_ledger_stop(weir_ledger *ledger)
{
    return ledger ? set_flag(ledger, &ledger->stopped, true) : -EINVAL;
}

int weir_ledger_interrupt(weir_ledger *ledger)
{
    if (ledger)
        set_flag(ledger, &ledger->interrupted, true);
    return weir_ledger_stop(ledger);
}

int weir_ledger_pause(weir_ledger *ledger, bool paused)
{
    return ledger ? set_flag(ledger, &ledger->paused, paused) : -EINVAL;
}
