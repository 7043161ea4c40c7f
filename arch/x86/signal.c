/* Linux signal trampolines, and the sigcontext that the kernel leaves above each. */
#include "arch/x86/x86.h"

/* The registers in a sigcontext, a word each, from the first that unwinding uses. */
static const uint8_t context_64[] = {
    X86_R8, X86_R9, X86_R10, X86_R11, X86_R12, X86_R13, X86_R14, X86_R15,   X86_DI,
    X86_SI, X86_BP, X86_BX,  X86_DX,  X86_AX,  X86_CX,  X86_SP,  X86_64_PC, X86_64_EFLAGS,
};

static const uint8_t context_32[] = {
    X86_DI, X86_SI,        X86_BP,        X86_SP,  X86_BX,        X86_DX,      X86_CX,
    X86_AX, REGISTER_NONE, REGISTER_NONE, I386_PC, REGISTER_NONE, I386_EFLAGS,
};

enum {
    UCONTEXT_HEAD_64 = 40,      /* flags, link and stack */
    SEGMENTS_32 = 16,           /* gs, fs, es and ds come before edi */
    PLAIN_HEAD_32 = 4,          /* the signal number, which the trampoline pops */
    RT_HEAD_32 = 12 + 128 + 20, /* the handler's arguments, siginfo, and the ucontext's flags, link and stack */
};

static const struct trampoline {
    uint8_t address_size;
    uint8_t size;
    uint8_t code[9];
    uint8_t starts;
    uint8_t context; /* where the registers are, from SP */
} trampolines[] = {
    /* mov $15,%rax (or %eax); syscall */
    {8, 9, {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05}, BIT(0) | BIT(7), UCONTEXT_HEAD_64},
    {8, 7, {0xb8, 15, 0, 0, 0, 0x0f, 0x05}, BIT(0) | BIT(5), UCONTEXT_HEAD_64},
    /* mov $173,%eax; int $0x80 */
    {4, 7, {0xb8, 173, 0, 0, 0, 0xcd, 0x80}, BIT(0) | BIT(5), RT_HEAD_32 + SEGMENTS_32},
    /* pop %eax; mov $119,%eax; int $0x80, before and after the pop */
    {4, 8, {0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80}, BIT(0), PLAIN_HEAD_32 + SEGMENTS_32},
    {4, 7, {0xb8, 119, 0, 0, 0, 0xcd, 0x80}, BIT(0) | BIT(5), SEGMENTS_32},
};

static void describe_context(const struct unspool_arch *arch, int32_t offset, struct row *row)
{
    struct span order = arch->address_size == 8 ? (struct span){context_64, sizeof context_64}
                                                : (struct span){context_32, sizeof context_32};
    row_begin(row, (struct rule){0}, (struct rule){0}, ROW_SIGNAL_FRAME);
    for (size_t i = 0; i < order.size; i++, offset += arch->address_size) {
        struct rule saved = rule_saved(X86_SP, offset);
        if (order.data[i] == arch->pc)
            row->return_address = saved;
        else if (order.data[i] == X86_SP)
            row->cfa = saved;
        else if (order.data[i] != REGISTER_NONE)
            row_set(row, order.data[i], saved);
    }
}

bool x86_signal_row(const struct unspool_arch *arch, const struct unspool_memory *code, struct code_point at,
                    struct row *row)
{
    for (size_t i = 0; i < COUNT_OF(trampolines); i++) {
        const struct trampoline *trampoline = &trampolines[i];
        struct span sequence = {trampoline->code, trampoline->size};
        unsigned offset;
        if (trampoline->address_size == arch->address_size &&
            memory_matches_sequence(code, at.address, sequence, trampoline->starts, &offset)) {
            describe_context(arch, trampoline->context, row);
            return true;
        }
    }
    return false;
}
