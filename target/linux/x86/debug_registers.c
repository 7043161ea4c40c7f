/* DR0 to DR3 each watch 1, 2, 4 or 8 aligned bytes; DR7 enables them, and DR6 says which fired. */
#include "target/linux/host.h"
#include "target/linux/ptrace.h"

#include <sys/user.h>

enum {
    SLOT_COUNT = 4,
    STATUS_REGISTER = 6,
    CONTROL_REGISTER = 7,
    TRAP_HARDWARE_POINT = 4, /* TRAP_HWBKPT */
};

struct slot {
    const struct hardware_point *point;
    uint64_t address;
    unsigned long condition; /* DR7's four bits of length and access */
};

struct layout {
    struct slot slots[SLOT_COUNT];
    size_t count;
};

static unsigned long condition_for(enum point_kind kind, uint64_t length)
{
    static const uint8_t length_bits[] = {[1] = 0, [2] = 1, [4] = 3, [8] = 2};
    static const uint8_t access_bits[] = {[POINT_EXECUTE] = 0, [POINT_WRITE] = 1, [POINT_ACCESS] = 3};
    return (unsigned long)length_bits[length] << 2 | access_bits[kind];
}

static bool layout_add(struct layout *layout, struct slot slot)
{
    for (size_t i = 0; i < layout->count; i++)
        if (layout->slots[i].address == slot.address && layout->slots[i].condition == slot.condition)
            return true;
    if (layout->count == SLOT_COUNT)
        return false;
    layout->slots[layout->count++] = slot;
    return true;
}

/* Splits each point into aligned pieces. */
static enum status layout_make(const struct hardware_point *points, size_t count, struct layout *layout)
{
    layout->count = 0;
    for (const struct hardware_point *point = points; point < points + count; point++) {
        if (point->kind == POINT_READ)
            return STATUS_UNSUPPORTED;
        uint64_t address = point->address;
        for (uint64_t left = point->kind == POINT_EXECUTE ? 1 : point->length; left > 0;) {
            uint64_t length = sizeof(long);
            while (length > left || address % length != 0)
                length /= 2;
            if (!layout_add(layout, (struct slot){point, address, condition_for(point->kind, length)}))
                return STATUS_OVER_BUDGET;
            address += length;
            left -= length;
        }
    }
    return STATUS_OK;
}

static size_t offset_of(size_t number)
{
    return offsetof(struct user, u_debugreg) + number * sizeof(long);
}

enum status host_points_check(const struct target_cpu *cpu, const struct hardware_point *points, size_t count)
{
    (void)cpu;
    struct layout layout;
    return layout_make(points, count, &layout);
}

bool host_points_apply(const struct target_cpu *cpu, pid_t tid, const struct hardware_point *points, size_t count)
{
    (void)cpu;
    struct layout layout;
    /* Disabled first, because the kernel checks each address against the length that its slot has at the time. */
    if (layout_make(points, count, &layout) != STATUS_OK || !ptrace_set_user_word(tid, offset_of(CONTROL_REGISTER), 0))
        return false;
    unsigned long control = 0;
    for (size_t i = 0; i < layout.count; i++) {
        if (!ptrace_set_user_word(tid, offset_of(i), (unsigned long)layout.slots[i].address))
            return false;
        control |= 1UL << 2 * i | layout.slots[i].condition << (16 + 4 * i);
    }
    return control == 0 || ptrace_set_user_word(tid, offset_of(CONTROL_REGISTER), control);
}

const struct hardware_point *host_points_hit(const struct target_cpu *cpu, pid_t tid, const siginfo_t *info,
                                             const struct hardware_point *points, size_t count, uint64_t *address)
{
    (void)cpu;
    struct layout layout;
    unsigned long fired = 0;
    /* Only a debug exception refreshes DR6, and the end of a step over a system call is not one. */
    if ((info->si_code != TRAP_TRACE && info->si_code != TRAP_HARDWARE_POINT) ||
        layout_make(points, count, &layout) != STATUS_OK ||
        !ptrace_get_user_word(tid, offset_of(STATUS_REGISTER), &fired))
        return NULL;
    const struct slot *hit = NULL;
    for (size_t i = 0; i < layout.count; i++)
        if ((fired >> i & 1) && (!hit || hit->point->kind == POINT_EXECUTE))
            hit = &layout.slots[i];
    if (!hit)
        return NULL;
    ptrace_set_user_word(tid, offset_of(STATUS_REGISTER), 0);
    *address = hit->address;
    return hit->point;
}

enum host_trap host_classify_trap(const siginfo_t *info, bool stepped)
{
    if (info->si_signo != SIGTRAP || info->si_code <= 0)
        return HOST_TRAP_NONE;
    if (info->si_code == SI_KERNEL)
        return HOST_TRAP_BREAKPOINT;
    return stepped || info->si_code == TRAP_HARDWARE_POINT ? HOST_TRAP_DEBUG : HOST_TRAP_NONE;
}
