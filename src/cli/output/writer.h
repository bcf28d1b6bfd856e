/* The printer thread's hands: writes to stdout, stderr and a log, and keeps the progress bar out of
 * their way. Only that thread uses it, except for writer_set_patience. */
#ifndef WEIR_CLI_OUTPUT_WRITER_H
#define WEIR_CLI_OUTPUT_WRITER_H

#include "base/clock.h"
#include "cli/output/spool.h"

#include <stdatomic.h>

struct writer {
    _Atomic weir_ns patience; /* with a reader that takes nothing */
    atomic_bool patience_is_in_all;
    weir_ns stuck_since;
    int errors[3]; /* that ended stdout, stderr and the log. ETIMEDOUT: we gave up. */
    int spool_error;
    bool is_pipe, is_terminal[2];
    bool bar_is_shown, mid_line;
    weir_ns piped_at; /* the last write to stdout, if it is a pipe */
    struct spool_reader reader;
};

void writer_open(struct writer *writer);
/* A write that is blocked sees this only when a signal interrupts it. */
void writer_set_patience(struct writer *writer, weir_ns patience, bool in_all);

void writer_write(struct writer *writer, int fd, const char *data, size_t len);
void writer_say(struct writer *writer, const char *message); /* a line of stderr */
/* With a tag, puts it before each line. *mid_line carries over from one call to the next. */
void writer_copy(struct writer *writer, int fd, const struct spool *spool, const char *tag,
                 bool *mid_line);

bool writer_may_draw(const struct writer *writer);
void writer_draw_bar(struct writer *writer, const char *line);
void writer_hide_bar(struct writer *writer);

#endif
