/* The options of weir run. */
#ifndef WEIR_CLI_OPTIONS_OPTIONS_H
#define WEIR_CLI_OPTIONS_OPTIONS_H

#include "cli/input/input.h"
#include "cli/ledger/runner.h"
#include "cli/output/printer.h"
#include "cli/template/template.h"

enum { MOST_JOBS = 65536 }; /* which is what -j0 asks for */

struct control_options {
    size_t jobs; /* 0: the CPUs */
    weir_ns timeout, delay;
    weir_ns grace; /* 0: none was given */
    unsigned attempts;
    size_t halt_after;
    bool halt_now;
    bool halts_as_xargs; /* after an exit with 255, or a death by a signal */
    int again_code;
    weir_ns again_interval;
    const char *slot_variable;
};

struct options {
    struct input_spec input;
    bool reads_stdin;
    const char *columns; /* that the user wants to see, beside those that the command uses */
    size_t rows_per_job; /* -n */
    bool drops_values;   /* -n0 */
    struct template_spec command;
    struct control_options control;
    bool dry_run, verbose;

    struct printer_settings output;
    bool json;
    const char *results, *joblog;

    struct runner_settings ledger;
};

/* Ends the program on an error, or after --help. */
void options_parse(struct options *options, int argc, char **argv);

#endif
