#include "arch/abi.h"

#include "arch/arm/arm.h"
#include "base/cursor.h"

#include <elf.h>

static const struct file_extension extensions[] = {
    {.mode = ARM_MODE_JAZELLE, .refusal = STATE_NOT_DECODED("Jazelle")},
    {.mode = ARM_MODE_THUMB_EE, .refusal = STATE_NOT_DECODED("ThumbEE")},
    {0},
};

const struct elf_abi arm_elf_abi = {.extensions = extensions, .has_exidx = true, .absolute_relocations = {R_ARM_ABS32}};

const struct linux_abi arm_linux_abi = {
    .tls = {.header_words = 2, .musl_vector = -1},
    .thumb_call = 0xdf00,
};

/* The gap is the FPA coprocessor's. */
const struct gdb_facts arm_gdb_facts = {.default_gap = {"cpsr", 9, 100, 168}, .numbered_prefix = 'r'};
const struct gdb_facts cortex_m_gdb_facts = {.default_gap = {"xpsr", 9, 100, 168}, .numbered_prefix = 'r'};

/* The first SP, and then Thumb pointers, of which reset's and HardFault's must be there. Vendors keep checksums in the
 * reserved entries. */
static size_t vector_table_size(struct span bytes, struct range code)
{
    const uint64_t required = BIT(1) | BIT(3), reserved = BIT(7) | BIT(8) | BIT(9) | BIT(10) | BIT(13);
    struct cursor table = cursor_make(bytes, false);
    uint64_t first_code = code.end;
    size_t count = 1;
    if (cursor_u32(&table) % 4 != 0)
        return 0;
    for (; cursor_left(&table) >= 4 && code.start + 4 * count < first_code; count++) {
        uint32_t entry = cursor_u32(&table);
        uint64_t bit = count < 16 ? BIT(count) : 0;
        if (entry % 2 && range_holds(code, entry))
            first_code = bit & reserved ? first_code : MIN(first_code, entry - 1U);
        else if (bit & required || (entry && !(bit & reserved)))
            break;
    }
    return count > 3 ? 4 * count : 0;
}

const struct firmware_abi arm_firmware_abi = {&arch_cortex_m, vector_table_size};
