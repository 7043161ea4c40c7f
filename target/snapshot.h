/* What a backtrace needs of a stopped thread. It is all there is of a thread in a dump. */
#pragma once

#include "base/buffer.h"

#include <unspool/walk.h>

enum {
    THREAD_NAME_SIZE = 64,
};

struct signal_facts {
    int number;
    bool has_details; /* the rest is known */
    int code;         /* si_code */
    uint64_t address; /* si_addr, if it is a fault */
    uint32_t sender;  /* si_pid and si_uid, if it was sent */
    uint32_t sender_user;
};

/* A stack that the other side has already walked. */
struct finished_walk {
    ARRAY(struct unspool_frame) frames;
    enum unspool_end end;
    char *end_detail;
    size_t recovered_count; /* the last of `frames`, which lie beyond `damage` */
    struct unspool_damage damage;
};

/* A `kind` is spelled as in the JSON output, and is empty where there is no such thing or it is not known. */
struct thread_cause {
    char kind[16];
    char text[512];
};

struct thread_wait {
    char kind[16];
    uint64_t address; /* of the object; 0 if there is none */
    uint64_t owner;   /* the thread that holds it, or the thread or child that is waited for; 0 if none is known */
    char name[256];
    char call[24];    /* the system call */
    char channel[48]; /* the kernel's function in which the thread sleeps */
    bool has_descriptor;
    int descriptor;
};

/* What a thread is doing, and why. Sizes are in bytes, and 0 if they are not known. */
struct thread_condition {
    char state[16];
    bool is_task; /* of an RTOS: its id is an address, and it has a priority */
    int32_t priority;
    uint64_t stack_size;
    uint64_t stack_used;
    uint64_t stack_peak;
    struct thread_cause cause; /* why it died, or is about to */
    struct thread_wait waits;
};

struct thread_snapshot {
    uint64_t tid;
    char name[THREAD_NAME_SIZE]; /* empty if unknown */
    char signal[16];             /* such as "SIGSEGV"; empty if none */
    uint64_t fault_address;
    bool has_fault_address;
    bool is_handling_signal; /* a handler has caught it, and the registers may be the handler's */
    struct signal_facts signal_facts;
    char note[256]; /* a sentence about the thread's state, such as a fault's cause; empty if none */
    struct thread_condition condition;
    struct unspool_registers registers;
    const struct finished_walk *walked; /* the target owns it; NULL to walk from `registers` */
};
