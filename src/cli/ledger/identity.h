/* What a job is, to a ledger: the command, and the values that the command uses.
 *
 * A job's config has its values by name, with any columns that the user wants to see. Its identity
 * has only those that are used, by number, so no edit to the rest of a table makes it another job.
 */
#ifndef WEIR_CLI_LEDGER_IDENTITY_H
#define WEIR_CLI_LEDGER_IDENTITY_H

#include "cli/template/template.h"

#include <weir-ledger.h>

/* All of it is borrowed. */
struct job_shape {
    const struct template_spec *spec;
    const struct command_template *template;
    const struct strings *names;
    size_t rows_per_job;
    bool has_notes; /* columns that the user has named to go with the jobs */
};

struct identity;

struct identity *identity_new(const struct job_shape *shape);
const char *identity_command(const struct identity *identity);
int identity_add(const struct identity *identity, weir_ledger *ledger,
                 const struct strings *values);
/* As a weir_identify_fn. */
const char *identity_of_row(struct identity *identity, const weir_ledger_row *row);
bool identity_saw_batches(const struct identity *identity); /* among those rows */
void identity_free(struct identity *identity);

/* Replaces what the two hold. `names` may be NULL. */
void values_of_config(const char *config, size_t len, struct strings *names,
                      struct strings *values);

#endif
