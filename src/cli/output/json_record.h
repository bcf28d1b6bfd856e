/* --json: a line for each job, with its output. */
#ifndef WEIR_CLI_OUTPUT_JSON_RECORD_H
#define WEIR_CLI_OUTPUT_JSON_RECORD_H

#include "cli/output/report.h"
#include "cli/output/writer.h"

char *json_record_new(const struct report *report); /* all but the output; for free() */
void json_record_write(struct writer *writer, const char *record, const struct spool streams[2]);

#endif
