/* AArch64's exception levels. A mode is the level times four, plus one if it runs on its own stack and not on SP_EL0.
 */
#include "arch/aarch64/aarch64.h"
#include "arch/emit.h"
#include "target/firmware/privileged.h"

/* Each is followed by those of levels 1 to 3. In its own place stands the current level's, or for SP level 0's. */
enum {
    SP = SYSTEM_FIRST,
    ELR = SP + 4,
    SPSR = ELR + 4,
    ESR = SPSR + 4,
    FAR = ESR + 4,
    VBAR = FAR + 4,
};

enum {
    OWN_STACK = 1,
    TABLE_ALIGNMENT = 0x800,
    ENTRY_SIZE = 0x80,
    ENTRY_KINDS = 4, /* synchronous, IRQ, FIQ, SError */
    ZERO_REGISTER = 31,
};

/* The groups of a table, by where the exception comes from. */
enum {
    FROM_SP_EL0,
    FROM_OWN_STACK,
    FROM_BELOW,
    FROM_AARCH32,
    GROUP_COUNT,
};

/* clang-format off */
#define LEVELS(name) name "_el1", name "_el2", name "_el3"
static const char *const names[SYSTEM_LIMIT] = {
    "sp_el0", LEVELS("sp"), "elr", LEVELS("elr"), "spsr", LEVELS("spsr"), "esr", LEVELS("esr"), "far", LEVELS("far"),
    NULL, "vbar_el1|vbar", "vbar_el2", "vbar_el3",
};
/* clang-format on */

static unsigned home(unsigned mode, unsigned reg)
{
    if (reg == AARCH64_SP)
        return SP + (mode & OWN_STACK ? mode / 4 : 0);
    return reg >= ELR && reg < VBAR && (reg - ELR) % 4 == 0 ? reg + mode / 4 : reg;
}

/* Bits 19 to 5 of mrs and msr. op1 tells the level, and a stack pointer has that of the level above its own. */
static unsigned system_register(uint32_t word)
{
    static const uint8_t levels[8] = {[0] = 1, [4] = 2, [6] = 3};
    unsigned level = levels[bit_field(word, 18, 16)];
    switch (level ? bit_field(word, 15, 5) : 0) {
    case 0x200:
        return SPSR + level;
    case 0x201:
        return ELR + level;
    case 0x208:
        return SP + level - 1;
    case 0x290:
        return ESR + level;
    default:
        return REGISTER_NONE;
    }
}

static void describe(uint32_t word, struct code_point at, unsigned mode, struct instruction *instruction)
{
    (void)at;
    unsigned rt = (word & 31) == ZERO_REGISTER ? REGISTER_NONE : word & 31, system = system_register(word);
    if (instruction->traits & TRAIT_EXCEPTION_RETURN) {
        emit_add(instruction, REGISTER_TARGET, ELR, 0);
        privileged_restore_status(&privileged_aarch64, instruction, SPSR);
    } else if ((word & 0xfffffeff) == 0xd50040bf) { /* msr spsel */
        instruction->operation_count = 0;
        emit_set(instruction, SYSTEM_MODE, (mode & ~(unsigned)OWN_STACK) | bit_field(word, 8, 8));
    } else if ((word & 0xffffffe0) == 0xd5384240) { /* mrs CurrentEL */
        emit_set(instruction, rt, mode & ~(unsigned)OWN_STACK);
    } else if ((word & 0xffd80000) == 0xd5180000) {
        bool reads = bit_field(word, 21, 21);
        if (!reads)
            instruction->operation_count = 0;
        if (system != REGISTER_NONE)
            emit_add(instruction, reads ? rt : system, reads ? system : rt, 0);
    }
}

static void add_table(struct vector_search *search, uint64_t base, unsigned level)
{
    for (unsigned i = 0; i < GROUP_COUNT * ENTRY_KINDS && base % TABLE_ALIGNMENT == 0; i++) {
        unsigned group = i / ENTRY_KINDS;
        bool has_syndrome = i % ENTRY_KINDS == 0 || i % ENTRY_KINDS == ENTRY_KINDS - 1;
        privileged_add_entry(
            search, (struct trap_entry){.at = {base + i * ENTRY_SIZE, 0},
                                        .mode = (uint8_t)(4 * level + OWN_STACK),
                                        .link = (uint8_t)(ELR + level),
                                        .saved_status = (uint8_t)(SPSR + level),
                                        .cause = (uint8_t)(has_syndrome ? ESR + level : REGISTER_NONE),
                                        .address = (uint8_t)(has_syndrome ? FAR + level : REGISTER_NONE),
                                        .from_mode = (uint8_t)(group < FROM_BELOW ? 4 * level + group
                                                               : level == 1       ? 0
                                                                                  : CPU_MODE_UNKNOWN),
                                        .refusal = group == FROM_AARCH32
                                                       ? "the interrupted code is AArch32, which is not followed"
                                                       : NULL});
    }
}

/* Without the status register, only a vector base that was given tells the level. */
static void find_entries(struct vector_search *search)
{
    unsigned mode = search->state->mode;
    uint64_t base;
    for (unsigned level = 1; level <= 3; level++) {
        bool is_told = cpu_state_get(search->state, VBAR + level, &base);
        if (is_told && (mode == CPU_MODE_UNKNOWN || mode / 4 == level))
            add_table(search, base, level);
        for (size_t i = 0; !is_told && mode / 4 == level && i < search->guess_count; i++)
            add_table(search, search->guesses[i], level);
    }
}

const struct privileged_cpu privileged_aarch64 = {
    .names = names,
    .stack_pointers = 15,
    .vector_bases = UINT64_C(15) << (VBAR - SYSTEM_FIRST),
    .links = {ELR, ELR + 1, ELR + 2, ELR + 3},
    .status = AARCH64_CPSR,
    .mode_mask = 31,
    .modes = 0x3331,
    .reset_modes = 0x2220,
    .home = home,
    .describe = describe,
    .find_entries = find_entries,
};
