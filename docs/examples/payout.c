/* Pays 100 bills through an API that is slow, late and unreliable.
 *
 * Each bill waits 10 ticks, is polled every 5 until it is submitted, is approved, and then gets its
 * bonus if it has one. Waiting takes no thread, so all of them take about as long as one. */
#define _GNU_SOURCE 1
#include <assert.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>
#include <weir.h>

#define TICK WEIR_MS(20)
enum { BILLS = 100, API_LIMIT = 5, NEVER_SUBMITTED = 42 };

struct bill {
    int id, bonus;
    int calls, polls; /* from here on, the API's side */
    bool approved, paid;
};

/* ---- A stand-in for the API, which checks how it is used ---- */

static atomic_int calls_in_flight, total_paid;

static bool api_call(struct bill *bill)
{
    const int others = calls_in_flight++;
    assert(others < API_LIMIT);
    usleep(500);
    calls_in_flight--;
    return (bill->id + ++bill->calls) % 7 != 0; /* one call in seven fails */
}

static bool api_is_submitted(struct bill *bill)
{
    return api_call(bill) && bill->id != NEVER_SUBMITTED && ++bill->polls > bill->id % 3;
}

static bool api_approve(struct bill *bill)
{
    return bill->approved = api_call(bill);
}

static bool api_pay(struct bill *bill)
{
    assert(bill->approved && !bill->paid);
    bill->paid = api_call(bill);
    total_paid += bill->paid ? bill->bonus : 0;
    return bill->paid;
}

/* ---- The program ---- */

static int await_submission(weir_job *self, void *bill)
{
    return api_is_submitted(bill) ? 0 : weir_again(self, 5 * TICK); /* an error means "not yet" */
}

static int approve(weir_job *self, void *bill)
{
    (void)self;
    return api_approve(bill) ? 0 : 1;
}

static int pay(weir_job *self, void *bill)
{
    (void)self;
    return api_pay(bill) ? 0 : 1;
}

static void report(weir_job *job, void *bill)
{
    const weir_result *result = weir_job_result(job);
    char why[128];
    weir_result_str(result, why, sizeof why);
    if (result->state == WEIR_FAILED || result->state == WEIR_TIMED_OUT)
        printf("bill %d: %s\n", ((struct bill *)bill)->id, why);
}

/* Each step starts only if the one before it succeeded. */
static int start_bill(weir_pool *pool, weir_group *api, struct bill *bill)
{
    weir_job *submitted = NULL, *approved = NULL;
    weir_job_opts step = {
        .size = sizeof step, .group = api, .attempts = 3, .backoff_ns = TICK, .done = report};
    int rc = weir_start(
        pool, await_submission, bill,
        WEIR_JOB_OPTS(.group = api, .delay_ns = 10 * TICK, .timeout_ns = 50 * TICK, .done = report),
        &submitted);
    step.after = submitted;
    if (rc == 0)
        rc = weir_start(pool, approve, bill, &step, &approved);
    step.after = approved;
    if (rc == 0 && bill->bonus > 0)
        rc = weir_start(pool, pay, bill, &step, NULL);
    weir_job_release(submitted);
    weir_job_release(approved);
    return rc;
}

int main(void)
{
    static struct bill bills[BILLS];
    weir_pool *pool;
    weir_group *api;
    if (weir_pool_create(&pool, WEIR_POOL_OPTS(.workers = 8)) < 0 ||
        weir_group_create(&api, pool, WEIR_GROUP_OPTS(.limit = API_LIMIT)) < 0)
        return 1;

    int rc = 0, approved = 0;
    for (int i = 0; rc == 0 && i < BILLS; i++) {
        bills[i] = (struct bill){.id = i, .bonus = i % 2 ? 0 : 10};
        rc = start_bill(pool, api, &bills[i]);
    }
    weir_group_destroy(api);
    weir_pool_destroy(pool);
    for (int i = 0; i < BILLS; i++)
        approved += bills[i].approved;
    printf("%d approved, %d paid in bonuses\n", approved, total_paid);
    return rc != 0;
}
