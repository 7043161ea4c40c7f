/* The details of a Linux signal. */
#pragma once

#include "arch/arch.h"
#include "target/snapshot.h"

/* From a siginfo_t as that CPU lays it out. The number is 0 if it is too short. */
struct signal_facts signal_facts_parse(const struct unspool_arch *arch, struct span siginfo);

/* Whether the kernel raised it for a fault, and says where. */
bool signal_has_address(const struct unspool_arch *arch, struct signal_facts facts);

/* Sets a thread's signal and fault address. */
void snapshot_set_signal(struct thread_snapshot *thread, const struct unspool_arch *arch, struct signal_facts facts);
