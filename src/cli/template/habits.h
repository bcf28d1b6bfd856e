/* Commands that were written for another reader than the one that they would get. */
#ifndef WEIR_CLI_TEMPLATE_HABITS_H
#define WEIR_CLI_TEMPLATE_HABITS_H

#include "cli/template/programs.h"

/* bashisms.c. False if /bin/sh need not read the script as bash does. */
bool suits_sh(const struct script *script, struct problem *problem);
/* operators.c. False if a word was meant for a shell, as && or > is under GNU parallel. */
bool suits_no_shell(struct arguments arguments, const struct invocation *invocation,
                    struct problem *problem);

#endif
