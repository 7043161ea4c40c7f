/* An AArch64 kernel, with 64- and 32-bit programs. */
#include "arch/aarch64/aarch64.h"
#include "arch/arm/arm.h"
#include "base/cursor.h"
#include "target/linux/aarch64/sve.h"
#include "target/linux/arm/aarch32.h"
#include "target/linux/ptrace.h"

#include <elf.h>
#include <errno.h>

enum {
    NOTE_BREAKPOINTS = 0x402,
    NOTE_WATCHPOINTS = 0x403,
    NOTE_POINTER_MASKS = 0x406,
    BRANCH_TYPE = 3 << 10, /* in cpsr: the instruction at the pc must be a landing pad */
};

const bool host_restarts_calls_early = true;

/* The kernel's user_hwdebug_state. */
struct debug_bank {
    uint32_t resources;
    uint32_t padding;
    struct debug_pair {
        uint64_t address;
        uint32_t control;
        uint32_t padding;
    } pairs[SLOT_LIMIT];
};

static unsigned breakpoint_capacity, watchpoint_capacity;

static unsigned read_capacity(pid_t tid, uint32_t note)
{
    struct debug_bank bank;
    size_t size = offsetof(struct debug_bank, pairs);
    return ptrace_get_regset(tid, note, &bank, &size) ? MIN(bank.resources & 0xff, (unsigned)SLOT_LIMIT) : 0;
}

static unsigned breakpoint_slots(void)
{
    return breakpoint_capacity;
}

/* With `from_first_byte`, a slot also covers the bytes before it, in a length that is a power of two. */
static bool write_bank(pid_t tid, uint32_t note, const struct slots *slots, unsigned width, bool from_first_byte)
{
    unsigned capacity = note == NOTE_BREAKPOINTS ? breakpoint_capacity : watchpoint_capacity;
    struct debug_bank bank = {0};
    for (size_t i = 0; i < slots->count; i++) {
        unsigned skipped = (unsigned)(slots->items[i].address % width), length = slots->items[i].length;
        bank.pairs[i].address = slots->items[i].address - skipped;
        while (from_first_byte && length < skipped + slots->items[i].length)
            length *= 2;
        bank.pairs[i].control =
            arm_debug_control(slots->items[i].point->kind, ((1U << length) - 1) << (from_first_byte ? 0 : skipped));
    }
    return capacity == 0 ||
           ptrace_set_regset(tid, note, &bank, offsetof(struct debug_bank, pairs) + capacity * sizeof bank.pairs[0]);
}

/* Before Linux 4.10 a watchpoint must start at the first byte of its word. */
static bool write_slots(pid_t tid, const struct slots *breakpoints, const struct slots *watchpoints, unsigned width)
{
    return write_bank(tid, NOTE_BREAKPOINTS, breakpoints, 4, false) &&
           (write_bank(tid, NOTE_WATCHPOINTS, watchpoints, width, false) ||
            (errno == EINVAL && write_bank(tid, NOTE_WATCHPOINTS, watchpoints, width, true)));
}

static bool write_slots_64(pid_t tid, const struct slots *breakpoints, const struct slots *watchpoints)
{
    return write_slots(tid, breakpoints, watchpoints, 8);
}

static bool write_slots_32(pid_t tid, const struct slots *breakpoints, const struct slots *watchpoints)
{
    return write_slots(tid, breakpoints, watchpoints, 4);
}

static bool read_regset(const struct target_cpu *cpu, pid_t tid, uint32_t note, void *bytes, size_t *size)
{
    if (note == NOTE_ARM_TLS) /* writing back the word after it would change the SME state */
        *size = sizeof(uint64_t);
    return note == NOTE_ARM_SVE ? sve_read(cpu, tid, bytes, size) : ptrace_get_regset(tid, note, bytes, size);
}

static bool write_regset(const struct target_cpu *cpu, pid_t tid, uint32_t note, const void *bytes, size_t size)
{
    if (note == NOTE_POINTER_MASKS) /* they cannot change, and are only being restored */
        return true;
    return note == NOTE_ARM_SVE ? sve_write(cpu, tid, bytes) : ptrace_set_regset(tid, note, bytes, size);
}

static bool set_location(struct regcache *registers, struct code_point at)
{
    return port_set_word(registers, AARCH64_CPSR, port_word(registers, AARCH64_CPSR) & ~(uint64_t)BRANCH_TYPE) &&
           port_set_word(registers, AARCH64_PC, at.address);
}

static bool encode_jump(uint64_t from, struct code_point to, struct host_code *code)
{
    uint64_t distance = to.address - from;
    *code = (struct host_code){.size = 4};
    bytes_store(code->bytes, code->size, false, 0x14000000 | zero_extend(distance >> 2, 26));
    return sign_extend(distance, 28) == (int64_t)distance;
}

static unsigned call_length(struct regcache *registers)
{
    (void)registers;
    return 4;
}

/* No register set has it. Before Linux 5.3 only /proc does, for a thread that is in a call, so it is told for a moment
 * that it is. Newer kernels take that for a new call, whose argument is what the register now holds. */
static bool first_argument(struct regcache *registers, uint64_t *value)
{
    int32_t any = 0, none = -1;
    if (ptrace_get_first_argument(registers->tid, value))
        return true;
    if (!ptrace_set_regset(registers->tid, NT_ARM_SYSTEM_CALL, &any, sizeof any))
        return false;
    bool is_read = port_first_argument_from_proc(registers, value);
    return ptrace_set_regset(registers->tid, NT_ARM_SYSTEM_CALL, &none, sizeof none) && is_read &&
           *value != port_word(registers, 0);
}

static const struct port port_64 = {
    .calls = {.number_word = 8, .argument_words = {0, 1, 2, 3, 4, 5}, .code = {0xd4000001}},
    .read_regset = read_regset,
    .write_regset = write_regset,
    .set_location = set_location,
    .load_bits = {22},
    .thread_pointer = arm_thread_pointer,
    .encode_jump = encode_jump,
    .fetch_clobbered = sve_fetch_before_call,
    .call_length = call_length,
    .first_argument = first_argument,
    .breakpoint_slots = breakpoint_slots,
    .watch_size = 8,
    .write_slots = write_slots_64,
};

static const struct port port_32 = {
    AARCH32_PORT,
    .breakpoint_slots = breakpoint_slots,
    .write_slots = write_slots_32,
};

const struct port *port_of(const struct target_cpu *cpu)
{
    return cpu->arch == &arch_arm ? &port_32 : &port_64;
}

bool host_describe(pid_t tid, struct target_cpu *cpu)
{
    size_t size = port_regset_size(tid, NT_PRSTATUS);
    if (size == 0)
        return false;
    breakpoint_capacity = read_capacity(tid, NOTE_BREAKPOINTS);
    watchpoint_capacity = read_capacity(tid, NOTE_WATCHPOINTS);
    *cpu = (struct target_cpu){.arch = &arch_arm,
                               .features = (1U << ARM_FEATURE_COUNT) - 1,
                               .hardware_step = true,
                               .watch_before_access = true,
                               .watch_slots = (uint8_t)watchpoint_capacity};
    if (size == AARCH32_GENERAL_SET_SIZE)
        return true;
    const struct unspool_arch *with_sve = sve_describe(tid, &cpu->lldb_aliases);
    cpu->arch = with_sve ? with_sve : &arch_aarch64;
    cpu->features = 1U << AARCH64_FEATURE_CORE | 1U << (with_sve ? AARCH64_FEATURE_SVE : AARCH64_FEATURE_FPU) |
                    (port_regset_size(tid, NOTE_POINTER_MASKS) ? 1U << AARCH64_FEATURE_PAUTH : 0) |
                    1U << AARCH64_FEATURE_TLS;
    if (port_regset_size(tid, NOTE_ARM_GCS))
        cpu->features |= 1U << AARCH64_FEATURE_GCS | 1U << AARCH64_FEATURE_GCS_LINUX;
    return true;
}
