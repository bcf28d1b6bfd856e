/* Reading a file or a pipe line by line, as the lines arrive. */
#ifndef WEIR_CLI_INPUT_LINES_H
#define WEIR_CLI_INPUT_LINES_H

#include "cli/common/text.h"

#include <stdint.h>
#include <sys/stat.h>

enum read_outcome { READ_FAILED, READ_END, READ_BLANK, READ_ONE };

enum line_style {
    LINES_TEXT,  /* LF or CRLF. A lone CR could be either a line end or part of a name. */
    LINES_TABLE, /* LF, CRLF or CR */
    LINES_EXACT  /* up to the delimiter, with every byte as it is */
};

struct lines {
    const char *name;
    enum line_style style;
    char delimiter;
    int fd;
    struct stat opened; /* to tell if the file changes while we read it */
    int stop_fd;        /* when this is readable, the input counts as ended; -1: none */
    off_t origin;       /* -1 if it cannot be read twice */
    uint64_t number;
    char *data;
    size_t start, end;
    bool at_end, after_cr;
    bool is_whole; /* `data` holds all of the file, which we then never read again */
};

/* "-" is standard input. With `replayable`, a pipe is first copied to a scratch file. */
bool lines_open(struct lines *lines, const char *path, enum line_style style, char delimiter,
                bool replayable, struct problem *problem);
/* The line is not NUL-terminated, and lasts until the next call. */
enum read_outcome lines_next(struct lines *lines, const char **line, size_t *len,
                             struct problem *problem);
bool is_blank(const char *text, size_t len);
void lines_rewind(struct lines *lines);
void lines_close(struct lines *lines);

#endif
