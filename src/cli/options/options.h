/* The options of weir run. */
#ifndef WEIR_CLI_OPTIONS_H
#define WEIR_CLI_OPTIONS_H

#include "cli/input/input.h"
#include "cli/template/template.h"

enum output_mode { OUTPUT_GROUPED, OUTPUT_LINES, OUTPUT_UNGROUPED };

struct options {
    struct input input;
    bool reads_stdin;
    struct template_spec command;
    bool drops_values; /* -n0 */

    size_t jobs; /* 0: the CPUs */
    weir_ns timeout, delay;
    unsigned attempts;
    size_t halt_after;
    bool halt_now;
    int again_code;
    weir_ns again_interval;
    bool dry_run;

    enum output_mode mode;
    bool keep_order, tag, json;
    const char *results, *joblog;

    const char *ledger;
    bool resume, resume_failed;
    weir_ns lease;
};

/* Ends the program on an error, or after --help. */
void options_parse(struct options *options, int argc, char **argv);

#endif
