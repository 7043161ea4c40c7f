/* The registers in what ESP-IDF writes on an Xtensa chip. */
#pragma once

#include "target/dump/crash.h"

/* From the register block of an NT_PRSTATUS note. */
void esp_xtensa_take_note(const struct crash *crash, struct cursor *block, struct chip_registers *registers);

/* Whether a note's registers were taken from the start of this stack. */
bool esp_xtensa_owns_stack(const struct chip_registers *registers, struct span stack);

/* From the frame that a task's stack starts with. */
void esp_xtensa_take_stack(struct crash *crash, uint32_t top, struct span stack, struct chip_registers *registers);

/* Where the pairs of a "Backtrace: PC:SP PC:SP" line start; NULL for any other line. */
const char *esp_xtensa_backtrace_in(const char *line);

/* Turns the pairs back into the spilled windows that the device read them from, so that they are checked like any
 * stack. Fails as `crash_fail` does. */
MUST_CHECK bool esp_xtensa_take_backtrace(struct crash *crash, const char *pairs, struct chip_registers *registers);
