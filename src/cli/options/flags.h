/* Every flag that weir run knows: its own, and those of xargs and GNU parallel. */
#ifndef WEIR_CLI_OPTIONS_FLAGS_H
#define WEIR_CLI_OPTIONS_FLAGS_H

#include <stdbool.h>

enum flag_id {
    FLAG_END, /* of the options */
    FLAG_REFUSED,
    FLAG_NO_EFFECT,
    FLAG_ARG_FILE,
    FLAG_TABLE,
    FLAG_NULL,
    FLAG_DELIMITER,
    FLAG_MAX_ARGS,
    FLAG_MAX_REPLACE_ARGS,
    FLAG_LINK,
    FLAG_COLUMNS,
    FLAG_ALL_ROWS,
    FLAG_REPLACE,
    FLAG_REPLACE_OPTIONAL,
    FLAG_SHELL,
    FLAG_BASH,
    FLAG_QUOTE,
    FLAG_LITERAL,
    FLAG_TRUST_VALUES,
    FLAG_SLOT_VARIABLE,
    FLAG_JOBS,
    FLAG_TIMEOUT,
    FLAG_GRACE,
    FLAG_RETRIES,
    FLAG_DELAY,
    FLAG_HALT,
    FLAG_AGAIN_ON,
    FLAG_DRY_RUN,
    FLAG_VERBOSE,
    FLAG_KEEP_ORDER,
    FLAG_ANY_ORDER,
    FLAG_LINE_BUFFER,
    FLAG_UNGROUP,
    FLAG_GROUP,
    FLAG_TAG,
    FLAG_JSON,
    FLAG_RESULTS,
    FLAG_JOBLOG,
    FLAG_TMPDIR,
    FLAG_LEDGER,
    FLAG_RESUME,
    FLAG_RESUME_FAILED,
    FLAG_RERUN,
    FLAG_SAME_JOBS,
    FLAG_NEW_JOBS,
    FLAG_LEASE,
    FLAG_HELP,
    FLAG_VERSION
};

/* Reads the next flag with getopt_long, and leaves its value in optarg. Dies, with advice, for one
 * that weir does not take. Clears *suits_xargs unless xargs has it too. */
enum flag_id flags_next(int argc, char **argv, bool *suits_xargs);
/* Whether a word among the values is plainly meant as a flag of weir's. */
bool looks_like_flag(const char *word);

extern const char run_help[];

#endif
