/* The host's environment, copied when a command is accepted, because a setenv in another thread
 * would make a later posix_spawn fail. Commands share one copy for as long as it stays the same. */
#ifndef WEIR_PROCESS_ENVIRONMENT_H
#define WEIR_PROCESS_ENVIRONMENT_H

#include <stdatomic.h>
#include <stddef.h>

struct environment {
    atomic_size_t refs;
    size_t count;
    char *vars[];
};

/* Returns a reference to the present environment, or NULL. The caller guards *latest. */
struct environment *environment_share(struct environment **latest);
void environment_unref(struct environment *environment);
/* Returns an array, for free(), that borrows its strings. `extras` come last. */
char **environment_merge(const struct environment *base, char *const *changes, char *const *extras);
const char *environment_get(char *const *vars, const char *name);

/* NULL-terminated arrays of strings. NULL counts as empty. */
size_t strings_count(char *const *strings);
size_t strings_bytes(char *const *strings); /* of the text, with its terminators */
char *strings_copy(char **to, char *text, char *const *from); /* returns the end of the text */

#endif
