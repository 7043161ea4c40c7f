/* A MIPS kernel, with n64, n32 and o32 programs. It has no single step. */
#include "target/linux/generic/port.h"
#include "arch/mips/mips.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "target/linux/memory.h"
#include "target/linux/proc.h"
#include "target/linux/process_view.h"
#include "target/linux/ptrace.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    GET_REGISTERS = 12, /* each in 64 bits, whatever the ABI of either side */
    SET_REGISTERS = 13,
    GET_FLOATS = 14,
    SET_FLOATS = 15,
    GET_THREAD_AREA = 25,
    GET_WATCH_REGISTERS = 0xd0,
    SET_WATCH_REGISTERS = 0xd1,
    GENERAL_SET_SIZE_64 = 45 * 8,
    PLAIN_REGISTER_COUNT = 38,
    FILE_HAS_MIPS16 = 0x04000000,
    FLOAT_SET_SIZE = 33 * 8,
    O32_FIRST_WORD = 6,
    O32_IN_REGISTERS = 4, /* of a call's arguments */
    SYSCALL = 0x0000000c,
    RESTART_WORD = 38,
    A3 = 7, /* set when a call fails */
    K0 = 26,
    WATCH_REGISTER_LIMIT = 8,
    WATCH_WRITES = 1,
    WATCH_READS = 2,
    WATCH_DATA = WATCH_WRITES | WATCH_READS,
};

const bool host_restarts_calls_early = false;

static unsigned word_of(const struct target_cpu *cpu, unsigned reg)
{
    return arch_register_size(cpu->arch) == 4 ? O32_FIRST_WORD + reg : reg;
}

/* To restart a call the kernel keeps its number in r0's place and its fourth argument in k0's. The register set leaves
 * both out, so they are put into it here, and a debugger that saves and restores registers keeps the restart. */
static const struct {
    uint8_t reg;
    uint8_t word;
} restart_state[] = {{0, RESTART_WORD}, {K0, K0}};

static bool read_general(const struct target_cpu *cpu, pid_t tid, uint8_t *bytes, size_t *size)
{
    size_t width = arch_register_size(cpu->arch);
    uint64_t plain[PLAIN_REGISTER_COUNT];
    if (!ptrace_get_regset(tid, NT_PRSTATUS, bytes, size) || !port_request(GET_REGISTERS, tid, 0, (uintptr_t)plain))
        return false;
    for (size_t i = 0; i < COUNT_OF(restart_state); i++)
        bytes_store(bytes + word_of(cpu, restart_state[i].word) * width, width, cpu->arch->big_endian,
                    plain[restart_state[i].reg]);
    return true;
}

static bool write_general(const struct target_cpu *cpu, pid_t tid, const uint8_t *bytes, size_t size)
{
    unsigned width = arch_register_size(cpu->arch);
    uint64_t plain[PLAIN_REGISTER_COUNT];
    if (!port_request(GET_REGISTERS, tid, 0, (uintptr_t)plain))
        return false;
    for (size_t i = 0; i < COUNT_OF(restart_state); i++) {
        uint64_t value = bytes_load(bytes + word_of(cpu, restart_state[i].word) * width, width, cpu->arch->big_endian);
        plain[restart_state[i].reg] = (uint64_t)sign_extend(value, width * 8);
    }
    return port_request(SET_REGISTERS, tid, 0, (uintptr_t)plain) && ptrace_set_regset(tid, NT_PRSTATUS, bytes, size);
}

/* NT_PRFPREG lacks fcsr before Linux 4.17. gdb insists on an FPU, so a kernel without one gets zeros. */
static bool read_regset(const struct target_cpu *cpu, pid_t tid, uint32_t note, void *bytes, size_t *size)
{
    if (note == NT_PRSTATUS)
        return read_general(cpu, tid, bytes, size);
    if (note != NT_PRFPREG)
        return ptrace_get_regset(tid, note, bytes, size);
    *size = FLOAT_SET_SIZE;
    memset(bytes, 0, *size);
    return port_request(GET_FLOATS, tid, 0, (uintptr_t)bytes) || errno == EIO;
}

static bool write_regset(const struct target_cpu *cpu, pid_t tid, uint32_t note, const void *bytes, size_t size)
{
    if (note == NT_PRSTATUS)
        return write_general(cpu, tid, bytes, size);
    if (note != NT_PRFPREG)
        return ptrace_set_regset(tid, note, bytes, size);
    return port_request(SET_FLOATS, tid, 0, (uintptr_t)bytes) || errno == EIO;
}

static bool thread_pointer(struct regcache *registers, uint64_t *pointer)
{
    unsigned long value = 0;
    bool read = port_request(GET_THREAD_AREA, registers->tid, 0, (uintptr_t)&value);
    *pointer = arch_wrap(registers->cpu->arch, value);
    return read;
}

static void forget_call(struct regcache *registers)
{
    port_set_word(registers, word_of(registers->cpu, RESTART_WORD), 0);
}

static bool restartable_call(struct regcache *registers, uint64_t *number)
{
    uint64_t kept = port_word(registers, word_of(registers->cpu, RESTART_WORD));
    if (kept == 0 || !port_word(registers, word_of(registers->cpu, A3)))
        return false;
    *number = kept;
    return true;
}

static uint64_t load(const struct regcache *registers, uint64_t address, unsigned size)
{
    uint8_t bytes[sizeof(uint64_t)];
    return tracee_memory_load(&(struct tracee_memory){registers->tid, -1}, address, bytes, size)
               ? bytes_load(bytes, size, registers->cpu->arch->big_endian)
               : 0;
}

/* The kernel keeps the number only of a call that has failed. But old ones restarted a call from the instruction before
 * it, so the ABI has that one load the number: from a constant, a preserved register or the stack. */
static uint64_t number_loaded_by(struct regcache *registers, uint32_t code, uint64_t sp)
{
    unsigned from = code >> 21 & 31, other = code >> 16 & 31;
    switch (code >> 16) {
    case 0x2402: /* addiu v0, zero */
    case 0x3402: /* ori */
    case 0x6402: /* daddiu */
        return code & 0xffff;
    case 0x8fa2: /* lw v0, (sp) */
    case 0xdfa2: /* ld */
        return load(registers, sp + (uint64_t)sign_extend(code, 16), code >> 30 & 1 ? 8 : 4);
    default:
        code &= 0xfc00ffff;
        bool is_move = (code == 0x1021 || code == 0x1025 || code == 0x102d) && (from == 0 || other == 0);
        return is_move ? port_word(registers, word_of(registers->cpu, from | other)) : 0;
    }
}

static bool complete_call(struct regcache *registers, struct proc_call *call)
{
    if (load(registers, call->pc - 4, 4) != SYSCALL)
        return false;
    for (unsigned i = O32_IN_REGISTERS; arch_register_size(registers->cpu->arch) == 4 && i < COUNT_OF(call->arguments);
         i++)
        call->arguments[i] = load(registers, call->sp + 4ULL * i, 4);
    call->number = number_loaded_by(registers, (uint32_t)load(registers, call->pc - 8, 4), call->sp);
    return call->number != 0;
}

/* The kernel's pt_watch_regs, whose addresses are as wide as the kernel is. */
struct watch_registers {
    uint32_t is_wide;
    _Alignas(8) uint8_t bytes[WATCH_REGISTER_LIMIT * (8 + 2 + 2) + 8];
};

static uint8_t *watch_address(struct watch_registers *watch, size_t index)
{
    return watch->bytes + index * (watch->is_wide ? 8 : 4);
}

/* What each register caught, and then what each is able to. */
static uint16_t *watch_status(struct watch_registers *watch)
{
    return (uint16_t *)(void *)watch_address(watch, WATCH_REGISTER_LIMIT);
}

/* The mask of registers that can watch data. Others watch only instructions. */
static unsigned read_watch_registers(pid_t tid, struct watch_registers *watch)
{
    unsigned usable = 0;
    if (!port_request(GET_WATCH_REGISTERS, tid, (uintptr_t)watch, 0))
        return 0;
    for (unsigned i = 0; i < WATCH_REGISTER_LIMIT; i++)
        if ((watch_status(watch)[WATCH_REGISTER_LIMIT + i] & WATCH_DATA) == WATCH_DATA)
            usable |= 1U << i;
    return usable;
}

static bool write_slots(pid_t tid, const struct slots *breakpoints, const struct slots *watchpoints)
{
    static const uint8_t accesses[] = {
        [POINT_READ] = WATCH_READS, [POINT_WRITE] = WATCH_WRITES, [POINT_ACCESS] = WATCH_DATA};
    struct watch_registers watch = {0};
    const struct slot *slot = watchpoints->items;
    unsigned usable = read_watch_registers(tid, &watch);
    (void)breakpoints;
    memset(watch.bytes, 0, sizeof watch.bytes);
    FOR_EACH_BIT (index, usable) {
        if (slot == watchpoints->items + watchpoints->count)
            break;
        bytes_store(watch_address(&watch, (size_t)index), watch.is_wide ? 8 : 4, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
                    slot->address | accesses[slot->point->kind]);
        slot++;
    }
    return port_request(SET_WATCH_REGISTERS, tid, (uintptr_t)&watch, 0);
}

static size_t fired_slot(pid_t tid)
{
    struct watch_registers watch;
    size_t slot = 0;
    FOR_EACH_BIT (index, read_watch_registers(tid, &watch)) {
        if (watch_status(&watch)[index] & WATCH_DATA)
            return slot;
        slot++;
    }
    return SLOT_LIMIT;
}

static bool set_location(struct regcache *registers, struct code_point at)
{
    return regcache_set(registers, MIPS_PC, at.address | (at.mode & MIPS_MODE_COMPRESSED));
}

/* A port whose hooks know how this program's code is encoded. No CPU has two meanings for one encoding, so one mode
 * serves for its libraries too. MIPS_MODE_COMPRESSED says that it can have such code. */
struct variant {
    struct unspool_arch arch;
    const struct unspool_arch *plain;
    uint32_t abilities;
};

static const struct variant *variant_of(const struct unspool_arch *arch)
{
    return (const struct variant *)arch;
}

static uint32_t machine_abilities(void)
{
    static const struct {
        const char *word;
        uint32_t mode;
    } signs[] = {{" mips16", MIPS_MODE_COMPRESSED},
                 {" micromips", MIPS_MODE_COMPRESSED | MIPS_MODE_MICRO},
                 {"Octeon", MIPS_MODE_OCTEON},
                 {"mips32r6", MIPS_MODE_RELEASE_6}};
    static uint32_t mode;
    static bool is_known;
    AUTO_BUFFER struct buffer text = {0};
    if (!TAKE(is_known, true) && proc_read(getpid(), "../cpuinfo", &text))
        for (size_t i = 0; i < COUNT_OF(signs); i++)
            mode |= strstr(buffer_string(&text), signs[i].word) ? signs[i].mode : 0;
    return mode;
}

static uint32_t program_abilities(const struct unspool_arch *arch, uint32_t flags)
{
    uint32_t mode = 0;
    for (const struct file_extension *known = arch->elf_abi->extensions; known->mode; known++)
        mode |= (flags & known->flag_mask) == known->flags ? known->mode : 0;
    if (flags & FILE_HAS_MIPS16 || mode & MIPS_MODE_MICRO)
        mode |= MIPS_MODE_COMPRESSED;
    return mode < MIPS_MODE_RELEASE_6 ? mode : MIPS_MODE_RELEASE_6;
}

/* addu and jrc of one register, which MIPS16 follows with the table that it has just read. */
static bool is_before_table(const struct unspool_memory *memory, uint64_t address)
{
    uint16_t code[2];
    return memory_read(memory, address - sizeof *code, code, sizeof code) && (code[0] & 0xf803) == 0xe001 &&
           code[1] == (0xe880 | (code[0] >> 2 & 7) << 8);
}

/* Two narrow breaks are an illegal wide instruction: a store from coprocessor 2, or a reserved one of the FPU. */
static bool choose_trap(const struct target_cpu *cpu, const struct unspool_memory *memory, uint64_t address,
                        unsigned kind, struct trap_choice *choice)
{
    static const uint16_t either[][2] = {{0xe8a5, 0xe8a5}, {0x4685, 0x4685}};
    struct span wide = cpu->arch->breakpoint(cpu->arch, 0, 0);
    struct span narrow = cpu->arch->breakpoint(cpu->arch, 0, MIPS_MODE_COMPRESSED);
    uint32_t abilities = variant_of(cpu->arch)->abilities;
    bool is_micro = abilities & MIPS_MODE_MICRO;
    (void)kind;
    if (choice->code.size == 0)
        return true;
    if (address % 4 != 0 || (!is_micro && is_before_table(memory, address)))
        choice->code = narrow;
    else if (abilities & MIPS_MODE_COMPRESSED)
        *choice = (struct trap_choice){{(const uint8_t *)either[is_micro], sizeof *either}, {wide, narrow}};
    else
        choice->code = wide;
    return true;
}

#define COMMON_TO_EVERY_ABI                                                                                          \
    .read_regset = read_regset, .write_regset = write_regset, .thread_pointer = thread_pointer,                      \
    .forget_call = forget_call, .restartable_call = restartable_call, .kept_argument = 3, .watch_size = 8,           \
    .watches_whole_words = true, .write_slots = write_slots, .fired_slot = fired_slot, .set_location = set_location, \
    .choose_trap = choose_trap, .complete_call = complete_call

static const struct port port_n64 = {
    .calls = {MIPS_V0, MIPS_V0, {4, 5, 6, 7, 8, 9}, {SYSCALL}, A3, 1},
    .kept_word = K0,
    .kept_number_word = RESTART_WORD,
    COMMON_TO_EVERY_ABI,
};

static const struct port port_n32 = {
    .calls = {MIPS_V0, MIPS_V0, {4, 5, 6, 7, 8, 9}, {SYSCALL}, A3, 1},
    .kept_word = K0,
    .kept_number_word = RESTART_WORD,
    COMMON_TO_EVERY_ABI,
};

/* o32 passes the last two arguments on the stack: addiu sp,sp,-32; sw t0,16(sp); sw t1,20(sp); syscall */
static const struct port port_o32 = {
    .calls = {.number_word = O32_FIRST_WORD + MIPS_V0,
              .result_word = O32_FIRST_WORD + MIPS_V0,
              .argument_words = {10, 11, 12, 13, 14, 15},
              .code = {0x27bdffe0, 0xafa80010, 0xafa90014, SYSCALL},
              .error_word = O32_FIRST_WORD + A3,
              .error_mask = 1},
    .kept_word = O32_FIRST_WORD + K0,
    .kept_number_word = O32_FIRST_WORD + RESTART_WORD,
    COMMON_TO_EVERY_ABI,
};

const struct port *port_of(const struct target_cpu *cpu)
{
    return cpu->arch->address_size == 8 ? &port_n64 : cpu->arch->elf_abi->has_wide_registers ? &port_n32 : &port_o32;
}

static uint32_t mode_here(const struct unspool_arch *arch)
{
    return variant_of(arch)->abilities & ~(uint32_t)MIPS_MODE_COMPRESSED;
}

static enum status decode_here(const struct unspool_arch *arch, struct span code, struct code_point at,
                               struct instruction *out)
{
    const struct unspool_arch *plain = variant_of(arch)->plain;
    return plain->decode(plain, code, (struct code_point){at.address, at.mode | mode_here(arch)}, out);
}

static struct span breakpoint_here(const struct unspool_arch *arch, unsigned kind, uint32_t mode)
{
    return variant_of(arch)->plain->breakpoint(arch, kind, mode | mode_here(arch));
}

/* The registers do not tell n32 from n64, and only the machine can say that a library may be compressed. */
static const struct unspool_arch *arch_here(pid_t tid, bool has_wide_registers)
{
    static const struct unspool_arch *const arches[][2] = {
        {&arch_mipsel, &arch_mips}, {&arch_mipsn32el, &arch_mipsn32}, {&arch_mips64el, &arch_mips64}};
    static struct variant variants[COUNT_OF(arches)][2 * MIPS_MODE_RELEASE_6];
    struct cpu program = process_cpu(tid);
    size_t abi = !has_wide_registers ? 0 : (program.machine ? program.address_size : sizeof(long)) == 4 ? 1 : 2;
    const struct unspool_arch *plain = arches[abi][__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__];
    uint32_t abilities = program_abilities(plain, program.flags) | machine_abilities();
    if (has_wide_registers)
        abilities &= ~(uint32_t)MIPS_MODE_COMPRESSED;
    struct variant *variant = &variants[abi][abilities];
    *variant = (struct variant){*plain, plain, abilities};
    variant->arch.decode = decode_here;
    variant->arch.breakpoint = breakpoint_here;
    return &variant->arch;
}

bool host_describe(pid_t tid, struct target_cpu *cpu)
{
    size_t size = port_regset_size(tid, NT_PRSTATUS);
    const struct unspool_arch *arch = size ? arch_here(tid, size == GENERAL_SET_SIZE_64) : NULL;
    if (!arch || arch->address_size > sizeof(long)) {
        errno = arch ? ENOEXEC : errno;
        return false;
    }
    struct watch_registers watch;
    *cpu = (struct target_cpu){.arch = arch,
                               .watch_before_access = true,
                               .watch_slots = (uint8_t)__builtin_popcount(read_watch_registers(tid, &watch))};
    cpu->features = port_present_features(cpu, tid);
    return true;
}
