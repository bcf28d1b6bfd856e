/* Following values through a command and its scripts, to every place that would run them. */
#ifndef WEIR_CLI_TEMPLATE_HAZARDS_H
#define WEIR_CLI_TEMPLATE_HAZARDS_H

#include "cli/template/guard.h"
#include "cli/template/script.h"

/* Appends a struct guard for each place where a plain value is harmless. Where none can be, it sets
 * script->refusal. Code that the script holds as text, or calls, is added to the script. */
void hazards_find(struct script *script, struct buffer *guards);

#endif
