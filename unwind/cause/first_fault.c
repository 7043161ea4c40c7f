/* A handler that raises a signal, or that faults itself, hides the fault that it was called for. */
#include "unwind/cause/inquest.h"

#include "arch/abi.h"
#include "base/cursor.h"

enum {
    SIGNAL_FRAME_REACH = 2560, /* from the trampoline's SP to the siginfo; PowerPC's is the furthest */
    SIGINFO_HEAD_SIZE = 24,
};

static enum fatal_signal fault_numbered(const struct unspool_arch *arch, uint32_t number)
{
    static const uint8_t signals[] = {[4] = FATAL_ILL, [8] = FATAL_FPE, [11] = FATAL_SEGV};
    if (number == (arch->linux_abi->signals == SIGNALS_USUAL ? 7 : 10))
        return FATAL_BUS;
    return number < sizeof signals ? signals[number] : FATAL_OTHER;
}

/* Most kernels leave the siginfo unwritten unless the handler asked for it, so it counts only if it fits the
 * instruction. */
static bool take_siginfo(struct inquest *interrupted, uint64_t address, struct death *fault)
{
    const struct unspool_arch *arch = interrupted->arch;
    uint8_t bytes[SIGINFO_HEAD_SIZE];
    if (!memory_read(interrupted->memory, address, bytes, sizeof bytes))
        return false;
    struct cursor info = cursor_make((struct span){bytes, sizeof bytes}, arch->big_endian);
    uint32_t number = cursor_u32(&info), second = cursor_u32(&info), third = cursor_u32(&info);
    uint32_t code = arch->linux_abi->code_precedes_errno ? second : third;
    cursor_take(&info, arch->address_size - 4U);
    *fault = (struct death){fault_numbered(arch, number), .has_details = true, .code = (int)code,
                            .address = cursor_unsigned(&info, arch->address_size)};
    if (fault->signal == FATAL_OTHER || code == 0 || code >= CODE_FAULT_LIMIT || second + third != code)
        return false;
    struct access access = fault_find_access(interrupted, &fault->address);
    return fault->signal == FATAL_SEGV || fault->signal == FATAL_BUS ? access.kind != ACCESS_UNKNOWN
                                                                     : access.kind == ACCESS_JUMP;
}

static bool find_siginfo(struct inquest *interrupted, uint64_t sp, struct death *fault)
{
    const struct unspool_arch *arch = interrupted->arch;
    for (uint64_t offset = 0; sp && arch->linux_abi && offset < SIGNAL_FRAME_REACH; offset += arch->address_size)
        if (take_siginfo(interrupted, arch->stack_grows_up ? sp - offset : sp + offset, fault))
            return true;
    return false;
}

/* A signal that its own handler raises waits until that has returned, to the very place. Where handlers are nested, the
 * outermost fault came first. */
static bool find_first_fault(struct inquest *inquest, struct unspool_registers *registers, struct death *first)
{
    const struct death *last = inquest->death;
    struct inquest interrupted = *inquest;
    interrupted.death = &(struct death){.signal = last->signal};
    bool is_found = last->has_details && last->code <= 0 && fault_infer(&interrupted, first);
    uint64_t trampoline_sp = 0;
    inquest_walk(inquest, HANDLER_FRAMES);
    for (struct unspool_frame frame; unspool_walk_step(inquest->walker, &frame); trampoline_sp = frame.sp) {
        struct death fault;
        if (frame.method != UNSPOOL_METHOD_SIGNAL)
            continue;
        interrupted.registers = *unspool_walk_registers(inquest->walker);
        if (fault_infer(&interrupted, &fault) || find_siginfo(&interrupted, trampoline_sp, &fault)) {
            *registers = interrupted.registers;
            *first = fault;
            is_found = true;
        }
    }
    return is_found;
}

void inquest_turn_to_first_fault(struct inquest *inquest)
{
    struct death *first = &inquest->cause->first;
    if (!find_first_fault(inquest, &inquest->registers, first))
        return;
    first->signal_name = fatal_signal_name(first->signal);
    inquest->death = first;
}
