/* Why a Linux program died, in one sentence. It states only what memory and the signal show. In a prepared space it
 * takes no lock and allocates nothing, so a crash handler can ask too. */
#pragma once

#include "base/common.h"

#include <unspool/walk.h>

enum fatal_signal {
    FATAL_OTHER,
    FATAL_SEGV,
    FATAL_BUS,
    FATAL_ILL,
    FATAL_FPE,
    FATAL_ABRT,
};

enum {
    CAUSE_TEXT_SIZE = 1024,
};

struct death {
    enum fatal_signal signal;
    const char *signal_name;
    bool has_details; /* the next four are known */
    int code;         /* si_code */
    uint64_t address; /* of a fault */
    uint32_t sender;  /* of a signal that was sent: the process, and its user */
    uint32_t sender_user;
    uint32_t pid;                         /* the program's own; 0 if it is not known */
    const struct unspool_mapping *region; /* what is mapped at `address`, if the space may not know; or NULL */
    bool is_in_handler; /* the signal interrupted a frame further out, and its handler is still running */
};

struct cause {
    const char *kind; /* as the JSON output spells it */
    char text[CAUSE_TEXT_SIZE];
    /* The fault whose handler led to the death, if its `signal_name` is not NULL. The text is then about that. */
    struct death first;
};

/* How a thread's note says that, given the name of the last signal. */
#define FIRST_FAULT_NOTE "a handler caught this signal, and then came %s"

const char *fatal_signal_name(enum fatal_signal signal);

/* Whether the kernel has given the address of a fault. */
bool death_has_address(const struct death *death);

/* False if nothing can be said, though there may still be a first fault. It uses up the walker's current walk. */
bool cause_find(struct unspool_walker *walker, struct unspool_space *space, const struct unspool_registers *registers,
                const struct death *death, struct cause *cause);
