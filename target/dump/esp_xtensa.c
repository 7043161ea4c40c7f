#include "target/dump/esp_xtensa.h"

#include "arch/xtensa/xtensa.h"

#include <stdlib.h>
#include <string.h>

enum {
    NOTE_RESERVED_BYTES = 56 * 4,
    FRAME_CAUSE_OFFSET = 80,
    CRASHED_MARK = -0x21524111, /* 0xdeadbeef, in place of the frame's first word */
    PLACEHOLDER_STACKS = 2,     /* the top four bits of the address that stands in for a corrupt SP */
    WORD_LENGTH = 10,           /* "0x400d66b9" */
    PAIR_LENGTH = 2 * WORD_LENGTH + 1,
    LOWEST_CODE = 0x40000000,
};

/* ESP-IDF has spilled every window, and leaves WINDOWSTART at zero. */
void esp_xtensa_take_note(const struct crash *crash, struct cursor *block, struct chip_registers *registers)
{
    crash_take_registers(crash, block, "pc ps - - - - windowstart windowbase", registers);
    cursor_take(block, NOTE_RESERVED_BYTES);
    bool is_spilled = registers->value[XTENSA_WINDOWSTART] == 0;
    for (int i = 0; i < (is_spilled ? XTENSA_VISIBLE_COUNT : WINDOW_FILE_LIMIT); i++) {
        uint32_t value = cursor_u32(block);
        if (!block->failed)
            chip_registers_set(registers, is_spilled ? i : CHIP_FIRST_PHYSICAL + i, value);
    }
    if (is_spilled)
        chip_registers_set(registers, XTENSA_LIVE_COUNT, 0);
}

/* The note of a task that yielded lacks the top bits of its pc, and has the a0 and a1 of the frame after its own. */
bool esp_xtensa_owns_stack(const struct chip_registers *registers, struct span stack)
{
    struct cursor frame = cursor_make(stack, false);
    bool has_yielded = cursor_u32(&frame) == 0;
    uint32_t pc = cursor_u32(&frame);
    cursor_seek(&frame, has_yielded ? 20 : 16);
    return cursor_u32(&frame) == registers->value[XTENSA_SP] && !frame.failed &&
           (pc ^ registers->value[XTENSA_PC]) % LOWEST_CODE == 0;
}

void esp_xtensa_take_stack(struct crash *crash, uint32_t top, struct span stack, struct chip_registers *registers)
{
    if (top >> 28 == PLACEHOLDER_STACKS) {
        *registers = (struct chip_registers){0};
        chip_registers_set(registers, XTENSA_PC, 0);
        chip_registers_set(registers, XTENSA_SP, 0);
        chip_registers_set(registers, XTENSA_LIVE_COUNT, 0);
        crash_note_damage(crash, "the device found a task's stack pointer corrupt, and saved nothing of that stack");
        return;
    }
    struct regions piece = {.list = {.items = &(struct region){top, stack, {0}}, .count = 1}};
    struct unspool_registers saved;
    if (!xtensa_windows.take_context(&(struct unspool_memory){regions_read, &piece}, top, &saved))
        return;
    *registers = (struct chip_registers){0};
    FOR_EACH_BIT (number, saved.known)
        chip_registers_set(registers, (int)number, saved.value[number]);
    struct cursor frame = cursor_make(stack, false);
    if (cursor_u32(&frame) != (uint32_t)CRASHED_MARK)
        return;
    cursor_seek(&frame, FRAME_CAUSE_OFFSET);
    crash_take_registers(crash, &frame, "exccause excvaddr", registers);
}

static bool read_word(const char *text, uint32_t *word)
{
    char digits[WORD_LENGTH - 1] = "";
    if (strncmp(text, "0x", 2) != 0 || strspn(text + 2, HEX_DIGITS) < sizeof digits - 1)
        return false;
    memcpy(digits, text + 2, sizeof digits - 1);
    *word = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

struct pair {
    uint32_t pc, sp;
};

/* The device prints each address less the length of a call. Some versions put no blank after the first pair. */
static bool next_pair(const char **at, struct pair *pair)
{
    *at += strspn(*at, " ");
    if (!read_word(*at, &pair->pc) || (*at)[WORD_LENGTH] != ':' || !read_word(*at + WORD_LENGTH + 1, &pair->sp))
        return false;
    pair->pc += XTENSA_CALL_LENGTH;
    *at += PAIR_LENGTH;
    return true;
}

const char *esp_xtensa_backtrace_in(const char *line)
{
    const char *label = strstr(line, "Backtrace:"), *pairs = label ? strchr(label, ':') + 1 : NULL, *at = pairs;
    return pairs && next_pair(&at, &(struct pair){0}) ? pairs : NULL;
}

static bool add_word(struct crash *crash, uint32_t address, uint32_t value)
{
    uint8_t bytes[4];
    bytes_store(bytes, sizeof bytes, false, value);
    return crash_add_memory(crash, address, (struct span){bytes, sizeof bytes});
}

static void supply(struct chip_registers *registers, int number, uint32_t value)
{
    if (!chip_registers_has(registers, number))
        chip_registers_set(registers, number, value);
}

/* An address on the instruction bus is already the return address of a call4. A frame's is kept below its callee. */
static bool add_link(struct crash *crash, const struct pair *callee, uint32_t link, struct chip_registers *registers)
{
    if (!callee)
        supply(registers, XTENSA_A0, link);
    return !callee || add_word(crash, callee->sp - 16, link);
}

bool esp_xtensa_take_backtrace(struct crash *crash, const char *pairs, struct chip_registers *registers)
{
    struct pair callee = {0}, frame = {0}, caller;
    next_pair(&pairs, &frame);
    supply(registers, XTENSA_PC, frame.pc);
    supply(registers, XTENSA_SP, frame.sp);
    supply(registers, XTENSA_LIVE_COUNT, 0);
    bool is_first = true;
    for (; next_pair(&pairs, &caller); callee = frame, frame = caller, is_first = false) {
        if (caller.pc / LOWEST_CODE != 1)
            return true;
        if (!add_link(crash, is_first ? NULL : &callee, caller.pc, registers) ||
            !add_word(crash, frame.sp - 12, caller.sp))
            return false;
    }
    /* The device marks a trace that it gave up, and otherwise stops only at the root. */
    if (*pairs && *pairs != '|')
        crash_note_damage(crash, "its backtrace is cut short or garbled");
    return *pairs || add_link(crash, is_first ? NULL : &callee, 0, registers);
}
