/* Durations and counts, as people type them. */
#ifndef WEIR_CLI_COMMON_NUMBER_H
#define WEIR_CLI_COMMON_NUMBER_H

#include <weir.h>

bool parse_duration(const char *text, weir_ns *duration); /* 90, 1.5s, 250ms, 1h30m */
bool parse_count(const char *text, size_t most, size_t *count);

#endif
