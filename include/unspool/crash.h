/* A crash handler in one call. */
#ifndef UNSPOOL_CRASH_H
#define UNSPOOL_CRASH_H

#include <unspool/target.h>

/* Handles SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT and SIGTRAP. The handler prints the cause and the thread's frames to
 * standard error, writes them as JSON for `unspool symbolize`, and then gives the signal to whatever had it before.
 *
 * In `json_path`, "%p" stands for the process's id. NULL means unspool-crash-%p.json in the temporary directory, and ""
 * means no file. A file that exists is never replaced. Call this again after dlopen, to name the new code. */
UNSPOOL_API enum unspool_status unspool_crash_install(const char *json_path);

/* Gives the calling thread a stack for the handler, so that an overflow of its own can be reported. The stack is freed
 * when the thread ends. `unspool_crash_install` does this for the thread that calls it. */
UNSPOOL_API enum unspool_status unspool_crash_prepare_thread(void);

#endif
