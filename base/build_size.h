/* A board's server leaves out what docs/boards.md lists. Test this in plain code, and the compiler drops the rest. */
#pragma once

#ifdef UNSPOOL_SMALL
#define IS_SMALL_BUILD 1
#else
#define IS_SMALL_BUILD 0
#endif
