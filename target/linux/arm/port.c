/* A 32-bit ARM kernel. */
#include "arch/arm/arm.h"
#include "target/linux/arm/aarch32.h"
#include "target/linux/ptrace.h"

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>

enum {
    GET_THREAD_AREA = 22,
    GET_DEBUG_REGISTER = 29, /* PTRACE_GETHBPREGS */
    SET_DEBUG_REGISTER = 30,
    CAPABLE_OF_VFP = 1 << 6,
    CAPABLE_OF_NEON = 1 << 12,
    CAPABLE_OF_D32 = 1 << 19,
    CONTROL_ENABLED = 1,
};

const bool host_restarts_calls_early = true;

/* Debug register 0: the counts of breakpoints and of watchpoints, a byte each. */
static uint32_t debug_resources;

static unsigned breakpoint_slots(void)
{
    return debug_resources & 0xff;
}

static bool set_debug_register(pid_t tid, int number, uint32_t value)
{
    return port_request(SET_DEBUG_REGISTER, tid, (uintptr_t)number, (uintptr_t)&value);
}

/* Slots are numbered up from 1 for breakpoints and down from -1 for watchpoints: an address, then its control. */
static bool write_bank(pid_t tid, const struct slots *slots, unsigned capacity, int direction)
{
    /* The kernel checks an address against the length that its slot has at the time, even while it is disabled. */
    uint32_t idle = direction > 0 ? arm_debug_control(POINT_EXECUTE, 3) : arm_debug_control(POINT_WRITE, 1);
    for (unsigned i = 0; i < capacity; i++) {
        int address = direction * (int)(2 * i + 1), control = address + direction;
        uint32_t current = 0;
        if (!port_request(GET_DEBUG_REGISTER, tid, (uintptr_t)control, (uintptr_t)&current))
            return false;
        if ((i < slots->count || (current & CONTROL_ENABLED)) &&
            !set_debug_register(tid, control, idle & ~(uint32_t)CONTROL_ENABLED))
            return false;
        const struct slot *slot = &slots->items[i];
        if (i < slots->count &&
            !(set_debug_register(tid, address, (uint32_t)slot->address) &&
              set_debug_register(tid, control, arm_debug_control(slot->point->kind, (1U << slot->length) - 1))))
            return false;
    }
    return true;
}

static bool write_slots(pid_t tid, const struct slots *breakpoints, const struct slots *watchpoints)
{
    return write_bank(tid, breakpoints, breakpoint_slots(), 1) &&
           write_bank(tid, watchpoints, bit_field(debug_resources, 15, 8), -1);
}

/* Only a 64-bit kernel has a register set for the thread pointer. */
static bool read_regset(const struct target_cpu *cpu, pid_t tid, uint32_t note, void *bytes, size_t *size)
{
    (void)cpu;
    if (note != NOTE_ARM_TLS)
        return ptrace_get_regset(tid, note, bytes, size);
    *size = sizeof(uint32_t);
    return port_request(GET_THREAD_AREA, tid, 0, (uintptr_t)bytes);
}

const struct port *port_of(const struct target_cpu *cpu)
{
    static const struct port port = {
        AARCH32_PORT,
        .read_regset = read_regset,
        .breakpoint_slots = breakpoint_slots,
        .write_slots = write_slots,
    };
    (void)cpu;
    return &port;
}

static const struct unspool_arch *with_16_doubles(void)
{
    static struct register_feature features[ARM_FEATURE_COUNT];
    static struct unspool_arch arch;
    memcpy(features, arm_features, sizeof features);
    features[ARM_FEATURE_VFP] = arm_feature_vfp_d16;
    arch = arch_arm;
    arch.features = features;
    return &arch;
}

bool host_describe(pid_t tid, struct target_cpu *cpu)
{
    if (!port_regset_size(tid, NT_PRSTATUS))
        return false;
    unsigned long capabilities = getauxval(AT_HWCAP);
    if (!port_request(GET_DEBUG_REGISTER, tid, 0, (uintptr_t)&debug_resources))
        debug_resources = 0;
    *cpu = (struct target_cpu){
        .arch = capabilities & (CAPABLE_OF_D32 | CAPABLE_OF_NEON) ? &arch_arm : with_16_doubles(),
        .features = 1U << ARM_FEATURE_CORE | 1U << ARM_FEATURE_TLS |
                    (capabilities & CAPABLE_OF_VFP ? 1U << ARM_FEATURE_VFP : 0) |
                    (capabilities & CAPABLE_OF_NEON ? 1U << ARM_FEATURE_NEON : 0),
        .watch_before_access = true,
        .watch_slots = (uint8_t)bit_field(debug_resources, 15, 8),
    };
    return true;
}
