/* Whether a name on a command line is a program. */
#ifndef WEIR_CLI_COMMON_PATH_H
#define WEIR_CLI_COMMON_PATH_H

/* 0 if it can be run, from PATH unless it has a slash. Otherwise the errno that says why not. */
int program_error(const char *name);
/* The text of the function that bash has exported under this name, or NULL. */
const char *exported_function(const char *name);

#endif
