/* --joblog: a line for each job, in GNU parallel's format. */
#ifndef WEIR_CLI_OUTPUT_JOBLOG_H
#define WEIR_CLI_OUTPUT_JOBLOG_H

#include "cli/output/printer.h"

struct joblog;

/* These two die on failure. Opening a FIFO blocks until it has a reader, and a log that has one
 * goes through the printer. */
struct joblog *joblog_open(const char *path);
void joblog_begin(struct joblog *log, struct printer *printer);
bool joblog_add(struct joblog *log, const struct report *report, struct problem *problem);
void joblog_close(struct joblog *log); /* once the printer has been flushed */

#endif
