#include "arch/host.h"

#include "arch/aarch64/aarch64.h"
#include "arch/abi.h"
#include "arch/riscv/riscv.h"

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>

#if defined __mips64 && __SIZEOF_POINTER__ == 4
#define HOST_FLAGS EF_MIPS_ABI2
#else
#define HOST_FLAGS 0
#endif

const struct unspool_arch *host_arch(void)
{
    return cpu_arch((struct cpu){HOST_MACHINE, sizeof(void *), __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__, HOST_FLAGS});
}

__attribute__((noinline)) uintptr_t host_return_address(void)
{
    __asm__ volatile(""); /* or the compiler may take the function to be constant, and move the call */
    return (uintptr_t)__builtin_return_address(0);
}

/* A context keeps the general registers as one array. The others that unwinding uses are known by gdb's names. */
struct context_register {
    const char *name;
    size_t offset;
};

#define AT(member) offsetof(ucontext_t, uc_mcontext.member)
#define WORDS(count) (offsetof(ucontext_t, uc_mcontext) + (count) * sizeof(long))

/* GENERAL(n) is where the register with DWARF number n is. The C libraries name some of the members differently, so
 * those are given by their place in the kernel's `struct sigcontext`. */
#if defined __x86_64__
static const uint8_t general[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
                                  REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
#define GENERAL_COUNT 16
#define GENERAL(n) WORDS(general[n])
static const struct context_register others[] = {{"rip", WORDS(REG_RIP)}, {"eflags", WORDS(REG_EFL)}};
#elif defined __i386__
static const uint8_t general[] = {REG_EAX, REG_ECX, REG_EDX, REG_EBX, REG_ESP, REG_EBP, REG_ESI, REG_EDI};
#define GENERAL_COUNT 8
#define GENERAL(n) WORDS(general[n])
static const struct context_register others[] = {{"eip", WORDS(REG_EIP)}, {"eflags", WORDS(REG_EFL)}};
#elif defined __aarch64__
#define GENERAL_COUNT 31
#define GENERAL(n) (AT(regs) + (n)*8)
static const struct context_register others[] = {{"sp", AT(sp)}, {"pc", AT(pc)}, {"cpsr", AT(pstate)}};
#elif defined __arm__
#define GENERAL_COUNT 15
#define GENERAL(n) (AT(arm_r0) + (n)*4)
static const struct context_register others[] = {{"pc", AT(arm_pc)}, {"cpsr", AT(arm_cpsr)}};
#elif defined __riscv
#define GENERAL_COUNT 32
#define GENERAL(n) WORDS(n)
static const struct context_register others[] = {{"pc", WORDS(0)}};
#elif defined __powerpc64__
#define GENERAL_COUNT 32
#define GENERAL(n) (AT(gp_regs) + (n)*8)
static const struct context_register others[] = {
    {"pc", GENERAL(32)}, {"ctr", GENERAL(35)}, {"lr", GENERAL(36)}, {"cr", GENERAL(38)}};
#elif defined __powerpc__
/* The registers lie apart, where the word after the context's stack and padding points. */
#define CONTEXT_START(context) (*(const char *const *)((const char *)(context) + 48) - 4)
#define GENERAL_COUNT 32
#define GENERAL(n) (4 + (n)*4)
static const struct context_register others[] = {
    {"pc", GENERAL(32)}, {"ctr", GENERAL(35)}, {"lr", GENERAL(36)}, {"cr", GENERAL(38)}};
#elif defined __mips__
#define GENERAL_COUNT 32
#define CONTEXT_WORD uint64_t /* on 32-bit MIPS too */
#define GENERAL(n) (AT(gregs) + (n)*8)
static const struct context_register others[] = {{"pc", AT(pc)}};
#elif defined __hppa__
#define GENERAL_COUNT 32
#define GENERAL(n) (AT(sc_gr) + (n)*4)
static const struct context_register others[] = {
    {"pcoqh", AT(sc_iaoq)}, {"pcoqt", AT(sc_iaoq) + 4}, {"ipsw", GENERAL(0)}};
#endif

#ifndef CONTEXT_START
#define CONTEXT_START(context) ((const char *)(context))
#endif
#ifndef CONTEXT_WORD
#define CONTEXT_WORD unsigned long
#endif

/* 0 if the context lacks the register. */
static size_t offset_in_context(const struct register_info *info)
{
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strcmp(others[i].name, info->name) == 0)
            return others[i].offset;
    return info->dwarf >= 0 && info->dwarf < GENERAL_COUNT ? GENERAL((size_t)info->dwarf) : 0;
}

#if defined __aarch64__
enum {
    CAPABILITY_SVE = 1 << 22,
};

/* xpaclri does nothing on a CPU that signs no pointers. */
static void ask_cpu(struct host_layout *layout)
{
    const uint64_t address = BIT(55) - 1;
    register uint64_t stripped __asm__("x30") = address;
    __asm__("hint #7" : "+r"(stripped));
    layout->code_mask = address ^ stripped;
    layout->vector_size = getauxval(AT_HWCAP) & CAPABILITY_SVE;
}

void host_add_ambient(const struct host_layout *layout, struct unspool_registers *registers)
{
    if (layout->code_mask && !registers_has(registers, AARCH64_CODE_MASK))
        registers_set(registers, AARCH64_CODE_MASK, layout->code_mask);
    if (layout->vector_size && !registers_has(registers, AARCH64_VG)) {
        register uint64_t granules __asm__("x0");
        __asm__ volatile(".inst 0x04e0e3e0" : "=r"(granules)); /* cntd x0 */
        uint64_t count = granules;
        registers_set(registers, AARCH64_VG, count);
    }
}
#elif defined __riscv
static void ask_cpu(struct host_layout *layout)
{
    unsigned long bytes = 0;
    if (getauxval(AT_HWCAP) & BIT('V' - 'A'))
        __asm__ volatile("csrr %0, 0xc22" : "=r"(bytes));
    layout->vector_size = bytes;
}

void host_add_ambient(const struct host_layout *layout, struct unspool_registers *registers)
{
    if (layout->vector_size && !registers_has(registers, RISCV_VLENB))
        registers_set(registers, RISCV_VLENB, layout->vector_size);
}
#else
static void ask_cpu(struct host_layout *layout)
{
    (void)layout;
}
#endif

void host_layout_make(struct host_layout *layout)
{
    static const uint8_t saved_columns[] = {HOST_SAVED};
    const struct unspool_arch *arch = host_arch();
    *layout = (struct host_layout){.pc_number = arch->pc};
    ask_cpu(layout);
    for (size_t i = 0; i < HOST_SAVED_COUNT; i++)
        layout->saved_numbers[i] = (uint8_t)arch_register_from_dwarf(arch, saved_columns[i]);
    FOR_EACH_REGISTER (info, arch) {
        size_t offset = info->number == REGISTER_NONE ? 0 : offset_in_context(info);
        if (offset != 0) {
            layout->in_context |= BIT(info->number);
            layout->context_offsets[info->number] = (uint16_t)offset;
        }
    }
}

void host_context_registers(const struct host_layout *layout, const void *context, struct unspool_registers *registers)
{
    *registers = (struct unspool_registers){.known = layout->in_context};
    FOR_EACH_BIT (number, layout->in_context) {
        CONTEXT_WORD value;
        memcpy(&value, CONTEXT_START(context) + layout->context_offsets[number], sizeof value);
        registers->value[number] = (uintptr_t)value;
    }
    host_add_ambient(layout, registers);
}
