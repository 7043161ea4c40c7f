/* What a 32-bit ARM program needs under either kind of kernel. */
#pragma once

#include "target/linux/generic/port.h"

enum {
    AARCH32_GENERAL_SET_SIZE = 18 * 4,
    NOTE_ARM_TLS = 0x401,
};

/* The members of a `struct port` that do not depend on the kernel. The call is svc 0. */
#define AARCH32_PORT                                                                                                  \
    .calls = {.number_word = 7, .argument_words = {0, 1, 2, 3, 4, 5}, .code = {0xef000000}},                          \
    .set_location = aarch32_set_location, .thread_pointer = arm_thread_pointer, .encode_jump = aarch32_encode_jump,   \
    .call_length = aarch32_call_length, .first_argument = aarch32_first_argument, .choose_trap = aarch32_choose_trap, \
    .load_bits = {20, 21}, .watch_size = 4

bool aarch32_set_location(struct regcache *registers, struct code_point at);
bool aarch32_encode_jump(uint64_t from, struct code_point to, struct host_code *code);
unsigned aarch32_call_length(struct regcache *registers);
bool aarch32_first_argument(struct regcache *registers, uint64_t *value);
bool aarch32_choose_trap(const struct target_cpu *cpu, const struct unspool_memory *memory, uint64_t address,
                         unsigned kind, struct trap_choice *choice);

/* These two hold for AArch64 too. `bytes` has a bit for each byte that a debug register matches. */
bool arm_thread_pointer(struct regcache *registers, uint64_t *pointer);
uint32_t arm_debug_control(enum point_kind kind, unsigned bytes);
