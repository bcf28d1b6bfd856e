/* Assertions. Only a build with WEIR_DEBUG has them, so a released library never aborts. */
#ifndef WEIR_OS_DEBUG_H
#define WEIR_OS_DEBUG_H

#ifdef WEIR_DEBUG
#undef NDEBUG
#include <assert.h>
#define debug_assert(condition) assert(condition)
#else
#define debug_assert(condition) ((void)sizeof(!(condition)))
#endif

#endif
