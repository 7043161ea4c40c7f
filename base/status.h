/* How a function failed. Context (which file, which process) is added once, by the program that prints. */
#pragma once

#include "base/common.h"

/* Numbered as the public `enum unspool_status`. */
enum status {
    STATUS_OK,
    STATUS_ABSENT,      /* nothing is wrong, but there is no such thing */
    STATUS_CORRUPT,     /* foreign bytes break their own format */
    STATUS_UNREADABLE,  /* target memory or a register could not be read */
    STATUS_OVER_BUDGET, /* a stated limit was reached */
    STATUS_UNSUPPORTED, /* well formed, but not something that we handle */
    STATUS_NO_MEMORY,
    STATUS_SYSTEM, /* a system call failed, and errno says why */
};

/* Returns from the calling function unless `expression` gives STATUS_OK. */
#define TRY(expression)                        \
    do {                                       \
        enum status try_status = (expression); \
        if (try_status != STATUS_OK)           \
            return try_status;                 \
    } while (0)

/* A short constant phrase, such as "over budget". */
const char *status_text(enum status status);
