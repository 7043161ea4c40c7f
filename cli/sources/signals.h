/* Linux's signals as each CPU numbers them. */
#pragma once

#include "cli/sources/source.h"

struct signal_facts {
    int number;
    bool has_details; /* the rest is known */
    int code;         /* si_code */
    uint64_t address; /* si_addr, if it is a fault */
};

/* From a siginfo_t as that CPU lays it out. The number is 0 if it is too short. */
struct signal_facts signal_facts_parse(const struct unspool_arch *arch, struct span siginfo);

/* Sets a thread's signal and fault address. */
void thread_set_signal(struct source_thread *thread, const struct unspool_arch *arch, struct signal_facts facts);
