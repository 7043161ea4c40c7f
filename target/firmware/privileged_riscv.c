/* RISC-V's machine and supervisor traps. No register is banked, so there is one mode. */
#include "arch/emit.h"
#include "arch/riscv/riscv.h"
#include "target/firmware/privileged.h"

enum {
    SEPC = SYSTEM_FIRST,
    SCAUSE,
    STVAL,
    STVEC,
    SSCRATCH,
    MSCRATCH,
};

enum {
    SRET = 0x10200073,
    OPCODE_SYSTEM = 0x73,
    VECTORED = 1,
    VECTOR_COUNT = 32,
};

static const char *const names[SYSTEM_LIMIT] = {"sepc", "scause", "stval|sbadaddr", "stvec", "sscratch", "mscratch"};

static unsigned control_register(unsigned address)
{
    return address == 0x141 ? SEPC : address == 0x140 ? SSCRATCH : address == 0x340 ? MSCRATCH : REGISTER_NONE;
}

static unsigned register_at(uint32_t word, unsigned low)
{
    return bit_field(word, low + 4, low) ? bit_field(word, low + 4, low) : REGISTER_NONE;
}

static void describe(uint32_t word, struct code_point at, unsigned mode, struct instruction *instruction)
{
    (void)at, (void)mode;
    unsigned control = control_register(word >> 20), form = bit_field(word, 14, 12), source = register_at(word, 15);
    if (word == SRET)
        emit_add(instruction, REGISTER_TARGET, SEPC, 0);
    if ((word & 0x7f) != OPCODE_SYSTEM || form == 0 || control == REGISTER_NONE)
        return;
    instruction->operation_count = 0;
    emit_add(instruction, REGISTER_TEMPORARY, control, 0);
    if (form == 1) { /* csrrw */
        emit_add(instruction, control, source, 0);
    } else if (source != REGISTER_NONE || form == 5) {
        emit_clobber(instruction, REGISTER_TEMPORARY_2);
        emit_add(instruction, control, REGISTER_TEMPORARY_2, 0);
    }
    emit_add(instruction, register_at(word, 7), REGISTER_TEMPORARY, 0);
}

static void add_vectors(struct vector_search *search, unsigned base_register, struct trap_entry entry)
{
    struct instruction first;
    uint64_t base;
    if (!cpu_state_get(search->state, base_register, &base) || !base)
        return;
    entry.saved_status = REGISTER_NONE;
    for (unsigned i = 0; i < ((base & 3) == VECTORED ? VECTOR_COUNT : 1); i++) {
        entry.at.address = (base & ~UINT64_C(3)) + 4 * i;
        /* A table may be shorter, with any code after it. */
        if (i == 0 || (code_decode(search->code, entry.at, &first) == STATUS_OK && first.flow == FLOW_JUMP &&
                       first.condition == CONDITION_ALWAYS))
            privileged_add_entry(search, entry);
    }
}

static void find_entries(struct vector_search *search)
{
    add_vectors(search, STVEC, (struct trap_entry){.link = SEPC, .cause = SCAUSE, .address = STVAL});
    add_vectors(search, RISCV_MTVEC,
                (struct trap_entry){.link = RISCV_MEPC, .cause = RISCV_MCAUSE, .address = RISCV_MTVAL});
}

const struct privileged_cpu privileged_riscv = {
    .names = names,
    .stack_pointers = BIT(SSCRATCH - SYSTEM_FIRST) | BIT(MSCRATCH - SYSTEM_FIRST),
    .vector_bases = BIT(STVEC - SYSTEM_FIRST),
    .links = {SEPC},
    .status = REGISTER_NONE,
    .modes = 1,
    .reset_modes = 1,
    .describe = describe,
    .find_entries = find_entries,
};
