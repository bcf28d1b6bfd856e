/* Makes the Nth call fail. Programs are linked with --wrap for each call that inject.c has. */
#ifndef WEIR_TESTS_INJECT_H
#define WEIR_TESTS_INJECT_H

#include <stdbool.h>

/* With `lasting`, every later call of the same function fails too. A program that does not call
 * this reads WEIR_FAULT=N or N+, and creates the file `fired` if it comes to that. */
void inject_at(long call, bool lasting);
bool inject_end(void); /* whether it came to that */
long inject_allocations(void);

#endif
