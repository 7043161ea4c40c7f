/* The 32-bit PA-RISC runtime architecture, and Linux's signal frames. */
#include "arch/parisc/parisc.h"

#include "arch/opcode_table.h"

#include <elf.h>

enum {
    PSW_NULLIFY = 1 << 21,

    /* In a sigcontext. A 64-bit kernel keeps the registers' high halves elsewhere, so only the frame's size differs. */
    CONTEXT_REGISTERS = 4,
    CONTEXT_PC = 400,
    CONTEXT_NEXT_PC = 404,

    TRAMPOLINE_ALIGNMENT = 64,
    /* Before Linux 5.18 the trampoline was part of the frame, at these offsets from its start. */
    STACK_TRAMPOLINE = 20,
    STACK_CONTEXT = 192,
    FRAME_SIZE_LIMIT = 4096,
};

/* The trampoline tells the kernel whether the signal interrupted a system call. */
static bool find_trampoline(const struct unspool_arch *arch, const struct unspool_memory *code, uint64_t address,
                            uint64_t *start)
{
    for (uint32_t in_system_call = 0; in_system_call < 2; in_system_call++) {
        const uint32_t trampoline[] = {
            0x34190000 | in_system_call << 1, /* ldi N,r25 */
            0x3414015a,                       /* ldi 173,r20 */
            0xe4008200,                       /* be,l 0x100(sr2,r0) */
            0x08000240,                       /* nop */
        };
        unsigned index;
        if (memory_matches_words(arch, code, address, trampoline, COUNT_OF(trampoline), &index)) {
            *start = address - index * 4;
            return true;
        }
    }
    return false;
}

/* Where the sigcontext is. In the vDSO, and in QEMU's copy of it, the trampolines' block starts with its offset from
 * SP, which suits whichever kernel is running. */
static bool find_context(const struct unspool_arch *arch, const struct unspool_memory *code, uint64_t trampoline,
                         struct rule *context)
{
    uint64_t block = trampoline - trampoline % TRAMPOLINE_ALIGNMENT;
    if (trampoline - block == STACK_TRAMPOLINE) {
        *context = rule_saved(REGISTER_NONE, (int32_t)(block + STACK_CONTEXT));
        return true;
    }
    uint64_t word;
    if (!memory_read_integer(code, arch, block, 4, &word))
        return false;
    *context = rule_saved(PARISC_SP, (int32_t)word);
    return context->offset < 0 && context->offset > -FRAME_SIZE_LIMIT;
}

static struct rule context_field(struct rule context, unsigned offset)
{
    return rule_saved(context.base, (int32_t)((uint32_t)context.offset + offset));
}

static bool signal_row(const struct unspool_arch *arch, const struct unspool_memory *code, struct code_point at,
                       struct row *row)
{
    uint64_t trampoline;
    struct rule context;
    if (!find_trampoline(arch, code, at.address, &trampoline) || !find_context(arch, code, trampoline, &context))
        return false;
    row_begin(row, context_field(context, CONTEXT_REGISTERS + PARISC_SP * 4), context_field(context, CONTEXT_PC),
              ROW_SIGNAL_FRAME);
    for (unsigned reg = 0; reg < 32; reg++)
        row_set(row, reg, context_field(context, CONTEXT_REGISTERS + reg * 4));
    row_set(row, PARISC_NEXT_PC, context_field(context, CONTEXT_NEXT_PC));
    return true;
}

static struct code_point code_pointer(uint64_t value, uint32_t mode)
{
    (void)mode;
    return (struct code_point){value & ~(uint64_t)PARISC_PRIVILEGE_MASK, 0};
}

static struct code_point interrupted_at(const struct unspool_registers *registers)
{
    struct code_point at = code_pointer(registers->value[PARISC_PC], 0);
    if (registers_has(registers, PARISC_NEXT_PC) &&
        code_pointer(registers->value[PARISC_NEXT_PC], 0).address != at.address + 4)
        at.mode |= MODE_IN_DELAY_SLOT;
    if (registers_has(registers, PARISC_PSW) && registers->value[PARISC_PSW] & PSW_NULLIFY)
        at.mode |= MODE_NULLIFIED;
    return at;
}

/* `break 4,8`, which the kernel reports as a breakpoint. */
static struct span breakpoint(const struct unspool_arch *arch, unsigned kind, uint32_t mode)
{
    static const uint8_t bytes[] = {0x00, 0x01, 0x00, 0x04};
    (void)arch;
    (void)mode;
    return (struct span){bytes, kind == 0 || kind == sizeof bytes ? sizeof bytes : 0};
}

/* r3 is the entry SP. The caller's r3 is stored there, and rp in the caller's frame marker. */
static const struct frame_layout frame_layout = {PARISC_FP, .return_offset = -20};

const struct unspool_arch arch_hppa = {
    .name = "hppa",
    .gdb_name = "hppa1.1",
    .triple = "hppa-unknown-linux-gnu",
    .elf_machine = EM_PARISC,
    .address_size = 4,
    .big_endian = true,
    .elf_abi = &parisc_elf_abi,
    .gdb = &parisc_gdb_facts,
    .linux_abi = &parisc_linux_abi,
    .features = hppa_features,
    .feature_count = PARISC_FEATURE_COUNT,
    .register_count = PARISC_REGISTER_COUNT,
    .pc = PARISC_PC,
    .sp = PARISC_SP,
    .link = PARISC_RP,
    .global_pointer = PARISC_DP,
    .entry_address = REGISTER_NONE,
    .trap_return_address = REGISTER_NONE,
    .system_call_number = PARISC_SYSTEM_CALL_NUMBER,
    .system_call_result = PARISC_RET0,
    .preserved = BIT(19) - BIT(PARISC_FP),
    .ambient = BIT(PARISC_DP),
    .stack_grows_up = true,
    .exit_calls = {1, 222, 173},
    .clone_calls = {120, 435},
    .instruction_alignment = 4,
    .call_lengths = {8},
    .decode = parisc_decode,
    .code_pointer = code_pointer,
    .interrupted_at = interrupted_at,
    .signal_row = signal_row,
    .frame_layouts = &frame_layout,
    .frame_layout_count = 1,
    .breakpoint = breakpoint,
};
