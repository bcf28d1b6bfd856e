/* The printer: the one thread that writes to stdout, stderr and the terminal.
 *
 * Other threads only spool a job's output and hand it over, so a reader that is slow or stopped
 * holds up this thread alone. What waits for that reader is bounded in two ways. When the printer
 * is full, the run starts no more jobs. And a job whose lines are printed as they come is stalled,
 * as it would be by writing to the reader itself. */
#ifndef WEIR_CLI_OUTPUT_PRINTER_H
#define WEIR_CLI_OUTPUT_PRINTER_H

#include "cli/output/spool.h"
#include "cli/output/tally.h"

#include <weir.h>

enum output_mode { OUTPUT_GROUPED, OUTPUT_LINES, OUTPUT_UNGROUPED };

struct printer_settings {
    enum output_mode mode;
    bool keep_order, tag;
    bool keeps_whole; /* output_whole will be called */
    bool may_draw;    /* the progress bar, if stderr is a terminal */
    size_t at_once;
};

/* They are called with no lock held, on any thread that has called the printer, or on its own. */
struct run;
struct printer_events {
    struct run *run;
    void (*has_room)(struct run *run);
    void (*stall_changed)(struct run *run);
    void (*reader_left)(struct run *run);
    void (*failed)(struct run *run, const struct problem *problem);
};

struct printer;

struct printer *printer_start(const struct printer_settings *settings,
                              const struct printer_events *events, struct tally *tally);
void printer_say(struct printer *printer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void printer_send(struct printer *printer, int fd, const char *data, size_t len);

bool printer_is_full(struct printer *printer);
bool printer_is_stalling(struct printer *printer); /* jobs are blocked for want of a reader */
/* Gives up on a reader that takes nothing for this long, or with `in_all` on one that is slow for
 * this long. To be called again and again. */
void printer_hurry(struct printer *printer, weir_ns patience, bool in_all);
void printer_hide_bar(struct printer *printer, bool hidden); /* waits a moment for it to go */

/* Waits until all that it has been given is written. False if some of it could not be. */
bool printer_flush(struct printer *printer);
void printer_free(struct printer *printer); /* after a flush */

/* ---- One job's output. One thread at a time calls these. ---- */

struct output;

/* With -k, outputs are printed in the order of these calls. */
struct output *output_new(struct printer *printer, const struct strings *values);
int output_take(struct output *output, const weir_output *piece); /* 0 or -errno */
void output_restart(struct output *output);                       /* for another attempt */
const struct spool *output_whole(const struct output *output, int stream);

/* The strings are for free(), and the printer takes them over. */
struct ending {
    bool is_withheld; /* print none of what is left */
    char *json;       /* an object, to which stdout and stderr are added */
    char *message;
};
void output_end(struct output *output, struct ending ending); /* it is the printer's from here on */

#endif
