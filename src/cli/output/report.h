/* A job that has ended, as the tally and the records see it. */
#ifndef WEIR_CLI_OUTPUT_REPORT_H
#define WEIR_CLI_OUTPUT_REPORT_H

#include "cli/common/text.h"

#include <weir.h>

struct report {
    uint64_t number;
    const struct strings *names, *values;
    const char *command; /* as a shell line, if a record needs it */
    weir_result result;
    char cause[200];
    int64_t started; /* since 1970 */
    uint64_t bytes;  /* of output */
};

static inline bool has_failed(const weir_result *result)
{
    return result->state == WEIR_FAILED || result->state == WEIR_TIMED_OUT;
}

#endif
