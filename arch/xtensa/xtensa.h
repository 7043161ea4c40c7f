/* Little-endian Xtensa with no operating system: the windowed ABI of the ESP32, and the ESP8266's call0. */
#pragma once

#include "arch/windows.h"

/* a0 to a15 are 0 to 15. */
enum {
    XTENSA_A0 = 0,
    XTENSA_SP = 1,
    XTENSA_FP = 15,
    XTENSA_VISIBLE_COUNT = 16,
    XTENSA_PC = XTENSA_VISIBLE_COUNT,
    XTENSA_PS,
    XTENSA_CALL0_REGISTER_COUNT,
    XTENSA_EXCCAUSE = XTENSA_CALL0_REGISTER_COUNT,
    XTENSA_EXCVADDR,
    XTENSA_WINDOWBASE,
    XTENSA_WINDOWSTART,
    XTENSA_REGISTER_COUNT,
    /* The callers that have not been spilled to the stack: how many, and then each one's a1 and a0 as the halves of one
     * value, from the innermost. No debugger has names for these. */
    XTENSA_LIVE_COUNT = XTENSA_REGISTER_COUNT,
    XTENSA_FIRST_LIVE,
};

enum {
    XTENSA_CALL_LENGTH = 3,
    XTENSA_FEATURE_COUNT = 2,
    XTENSA_PS_EXCEPTION = 1 << 4,
};

extern const struct unspool_arch arch_xtensa, arch_xtensa_call0;
extern const struct register_feature xtensa_features[XTENSA_FEATURE_COUNT], xtensa_call0_feature;
extern const struct register_windows xtensa_windows;

enum status xtensa_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                          struct instruction *out);
