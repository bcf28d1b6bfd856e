/* --results: each job's output in DIR/NAME/VALUE/.../stdout and stderr, as GNU parallel has it. */
#ifndef WEIR_CLI_OUTPUT_RESULTS_H
#define WEIR_CLI_OUTPUT_RESULTS_H

#include "cli/output/printer.h"

struct results;

struct results *results_open(const char *directory); /* dies on failure */
bool results_add(struct results *results, const struct report *report, const struct output *output,
                 struct problem *problem);
void results_close(struct results *results);

#endif
