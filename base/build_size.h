/* A board's server leaves out what docs/boards.md lists. Test this in plain code, and the compiler drops the rest. */
#pragma once

#ifdef UNSPOOL_SMALL
#define IS_SMALL_BUILD 1
#else
#define IS_SMALL_BUILD 0
#endif

/* configure can leave each of these out of any server. */
#ifndef HAS_TRACEPOINTS
#define HAS_TRACEPOINTS 1
#endif

#ifndef HAS_PAGE_WATCHPOINTS
#define HAS_PAGE_WATCHPOINTS 1
#endif

#ifndef HAS_COMPILED_CONDITIONS
#define HAS_COMPILED_CONDITIONS 1
#endif
