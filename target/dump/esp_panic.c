/* What ESP-IDF prints when a chip panics: for each core, its registers, and then the first kilobyte of its stack on
 * RISC-V, or a line of addresses on Xtensa, which after an abort is all that there is. */
#include "arch/xtensa/xtensa.h"
#include "target/dump/esp_xtensa.h"
#include "target/dump/register_block.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CAUSE_DISTANCE = 12, /* lines, before the registers */
    WORDS_PER_LINE = 8,
    ADDRESS_DIGITS = 8,
};

static bool starts_core(const char *line)
{
    const char *core = strstr(line, "Core ");
    return core && strstr(core, " register dump:");
}

static bool starts_line(const char *line)
{
    return starts_core(line) || esp_xtensa_backtrace_in(line);
}

static const char *cause_in(const char *line)
{
    static const char *const openings[] = {
        "Guru Meditation Error:",   "abort() was called",     "assert failed:",
        "A stack overflow in task", "Stack smashing protect",
    };
    const char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(openings) && !found; i++)
        found = strstr(line, openings[i]);
    return found;
}

static void find_cause(struct crash *crash, const struct serial_log *log, size_t index)
{
    for (size_t back = 1; back <= MIN(index, (size_t)CAUSE_DISTANCE) && !crash->cause[0]; back++) {
        const char *cause = cause_in(log->lines.items[index - back].text);
        snprintf(crash->cause, sizeof crash->cause, "%s", cause ? cause : "");
    }
    crash->stack_overflowed = strstr(crash->cause, "stack overflow") || strstr(crash->cause, "Stack protection fault");
}

static bool read_word(const char *text, uint32_t *word)
{
    *word = (uint32_t)strtoul(text, NULL, 16);
    return strspn(text, HEX_DIGITS) == ADDRESS_DIGITS;
}

/* "3fc8ea70: 0x00000000 0x3fc8ea9c ...". Each line has its address, so a lost one costs only its own words. */
static bool read_stack_line(struct crash *crash, const struct log_line *line)
{
    const char *at = strstr(line->text, ": 0x");
    uint32_t address, word;
    if (!at || at - line->text < ADDRESS_DIGITS || !read_word(at - ADDRESS_DIGITS, &address))
        return true;
    uint8_t bytes[WORDS_PER_LINE * 4];
    size_t size = 0;
    for (at++; size < sizeof bytes && strncmp(at, " 0x", 3) == 0 && read_word(at + 3, &word);
         at += 3 + ADDRESS_DIGITS, size += 4)
        bytes_store(bytes + size, 4, false, word);
    if (size < sizeof bytes)
        crash_note_damage(crash, "line %u is cut short", line->number);
    /* Characters that were lost in the middle would move the words after them. */
    return size < sizeof bytes || crash_add_memory(crash, address, (struct span){bytes, size});
}

static bool ends_panic(const char *line)
{
    return cause_in(line) || strstr(line, "Rebooting...") || strstr(line, "ESP-ROM:");
}

/* Up to the next core's part, or the end. */
static bool read_core(struct crash *crash, const struct serial_log *log, size_t *index)
{
    struct register_block block = {.arch = crash->arch, .least_digits = ADDRESS_DIGITS};
    bool in_stack = false;
    const char *pairs = esp_xtensa_backtrace_in(log->lines.items[*index].text);
    while (++*index < log->lines.count) {
        const struct log_line *line = &log->lines.items[*index];
        const char *digest = strstr(line->text, "ELF file SHA256:");
        if (digest)
            sscanf(digest, "ELF file SHA256: %64[0-9a-f]", crash->exe_sha256);
        if (digest || (pairs ? starts_line : starts_core)(line->text) || ends_panic(line->text))
            break;
        if (pairs || (crash->arch == &arch_xtensa && (pairs = esp_xtensa_backtrace_in(line->text))))
            continue;
        in_stack |= strstr(line->text, "Stack memory:") != NULL;
        if (in_stack ? !read_stack_line(crash, line) : !register_block_add_line(&block, line, &crash->error))
            return false;
    }
    if (pairs && !esp_xtensa_take_backtrace(crash, pairs, &block.registers))
        return false;
    if (!in_stack && !pairs)
        crash_note_damage(crash, "it has no %s", crash->arch == &arch_xtensa ? "backtrace" : "stack memory");
    struct crash_thread *thread = crash_add_thread(crash, 0);
    if (thread)
        thread->registers = block.registers;
    return thread;
}

static bool is_from_xtensa(const struct serial_log *log, size_t index)
{
    for (size_t i = index; i < MIN(log->lines.count, index + CAUSE_DISTANCE); i++) {
        const char *text = log->lines.items[i].text;
        if (strstr(text, "MEPC") || strstr(text, "MCAUSE"))
            return false;
        if (strstr(text, "PS      :") || strstr(text, "EXCCAUSE") || esp_xtensa_backtrace_in(text))
            return true;
    }
    return false;
}

/* The next panic starts with the core that this one started with, or with its own cause. */
static bool read_lines(struct crash *crash, const struct serial_log *log, size_t *index)
{
    const char *first = strstr(log->lines.items[*index].text, "Core ");
    crash->arch = is_from_xtensa(log, *index) ? &arch_xtensa : arch_by_name("riscv32");
    find_cause(crash, log, *index);
    do {
        if (!read_core(crash, log, index))
            return false;
    } while (first && *index < log->lines.count && starts_core(log->lines.items[*index].text) &&
             !strstr(log->lines.items[*index].text, first));
    return true;
}

const struct crash_format esp_panic_format = {"ESP-IDF panic report", NULL, NULL, starts_line, read_lines, true};
