/* --joblog: a line for each job, in GNU parallel's format. */
#ifndef WEIR_CLI_OUTPUT_JOBLOG_H
#define WEIR_CLI_OUTPUT_JOBLOG_H

#include "cli/output/printer.h"

struct joblog;

/* Dies on failure. A log that has a reader, such as - or a pipe, goes through the printer. */
struct joblog *joblog_open(const char *path, struct printer *printer);
bool joblog_add(struct joblog *log, const struct report *report, struct problem *problem);
void joblog_close(struct joblog *log); /* once the printer has been flushed */

#endif
