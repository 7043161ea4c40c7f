/* describe ARCH: prints what the decoder makes of each input line, "ADDRESS MODE BYTES" in hex. The mode "+" is the
 * one that the line before left. oracle.py reads the answers. */
#include "arch/arch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *names[64];

static uint64_t written_registers(const struct instruction *instruction)
{
    uint64_t written = 0;
    for (size_t i = 0; i < instruction->operation_count; i++) {
        const struct operation *operation = &instruction->operations[i];
        if (operation->kind == OPERATION_CLOBBER)
            written |= (uint64_t)operation->immediate;
        else if (operation->kind != OPERATION_STORE && operation->kind != OPERATION_SCRIBBLE)
            written |= BIT(operation->reg);
    }
    return written;
}

static void print_instruction(const struct unspool_arch *arch, const struct instruction *instruction)
{
    printf("%u %u %" PRIu64 " %u %u %u %u ,", instruction->length, instruction->flow, instruction->target,
           instruction->condition, instruction->delay, instruction->traits, instruction->displacement_offset);
    FOR_EACH_BIT (reg, written_registers(instruction))
        if (names[reg])
            printf("%s,", names[reg]);
    for (size_t i = 0; i < instruction->operation_count; i++) {
        const struct operation *operation = &instruction->operations[i];
        if (operation->kind == OPERATION_STORE || operation->kind == OPERATION_SCRIBBLE)
            printf(" %s:%" PRId64 ":%u", names[operation->base] ? names[operation->base] : "", operation->immediate,
                   operation->size ? operation->size : arch->address_size);
    }
    putchar('\n');
}

static size_t parse_bytes(const char *text, uint8_t *bytes, size_t room)
{
    size_t size = 0;
    for (; size < room && strspn(text, "0123456789abcdef") >= 2; text += 2)
        bytes[size++] = (uint8_t)strtoul((char[]){text[0], text[1], 0}, NULL, 16);
    return size;
}

int main(int argc, char **argv)
{
    const struct unspool_arch *arch = argc == 2 ? arch_by_name(argv[1]) : NULL;
    if (!arch) {
        fputs("usage: describe ARCH\n", stderr);
        return 2;
    }
    for (unsigned reg = 0; reg < arch->register_count; reg++)
        names[reg] = arch_register_by_number(arch, reg) ? arch_register_by_number(arch, reg)->name : NULL;
    for (unsigned reg = REGISTER_FLAGS; reg < REGISTER_LOCAL_FLAGS; reg++)
        names[reg] = "flags";

    struct code_point at = {0};
    for (char line[256], *rest; fgets(line, sizeof line, stdin);) {
        at.address = strtoull(line, &rest, 16);
        if (rest[1] == '+')
            rest += 2;
        else
            at.mode = (uint32_t)strtoul(rest, &rest, 16);
        uint8_t bytes[64];
        struct instruction instruction;
        enum status status =
            arch->decode(arch, (struct span){bytes, parse_bytes(rest + 1, bytes, sizeof bytes)}, at, &instruction);
        if (status == STATUS_OK) {
            print_instruction(arch, &instruction);
            at.mode = instruction.next_mode;
        } else {
            printf("0 %s\n", status_text(status));
        }
    }
    return 0;
}
