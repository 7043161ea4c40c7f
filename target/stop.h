/* Why a thread stopped, and what its client wants of it. */
#pragma once

#include "base/common.h"

#include <sys/types.h>

enum stop_kind {
    STOP_NONE,        /* stopped because the others were, or because the client asked */
    STOP_STARTED,     /* launched */
    STOP_ATTACHED,    /* or found running by a new client */
    STOP_INTERRUPT,   /* the user's ^C; the program gets no signal */
    STOP_SIGNAL,      /* `value` is the target's number */
    STOP_JOB_CONTROL, /* the stop signal in `value` has taken effect */
    STOP_STEP,
    STOP_BREAKPOINT, /* `address` is the pc, here and in the next */
    STOP_HARDWARE_BREAKPOINT,
    STOP_WATCHPOINT,        /* `value` is an `enum point_kind`, and `address` is inside the point */
    STOP_SYSTEM_CALL_ENTRY, /* `value` is the call, here and in the next */
    STOP_SYSTEM_CALL_RETURN,
    STOP_FORK, /* `value` is the child, here and in the next two */
    STOP_VFORK,
    STOP_CLONE,
    STOP_VFORK_DONE,
    STOP_EXEC,
    STOP_THREAD_CREATED,
    STOP_THREAD_EXITED, /* `value` is the exit code, here and in the next; from here on the thread is gone */
    STOP_EXITED,
    STOP_KILLED,      /* `value` is the signal */
    STOP_NONE_RESUMED /* every thread that the client resumed has exited */
};

struct stop {
    enum stop_kind kind;
    pid_t pid;
    uint64_t tid;
    int value;
    uint64_t address;
};

/* Whether the thread is still there. */
static inline bool stop_has_thread(const struct stop *stop)
{
    return stop->kind < STOP_THREAD_EXITED;
}

static inline bool stop_names_child(const struct stop *stop)
{
    return stop->kind == STOP_FORK || stop->kind == STOP_VFORK || stop->kind == STOP_CLONE;
}

enum intent_kind {
    INTENT_STAY, /* the client knows that it is stopped */
    INTENT_CONTINUE,
    INTENT_STEP,
    INTENT_STOP, /* non-stop mode: stop, and say so */
};

struct intent {
    enum intent_kind kind;
    struct range range; /* keep stepping while the pc is in here */
};
