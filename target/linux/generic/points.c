/* Sharing the debug registers among hardware points, and telling what raised a trap. */
#include "target/linux/generic/port.h"

enum {
    TRAP_HARDWARE_POINT = 4, /* TRAP_HWBKPT */
};

struct layout {
    struct slots breakpoints;
    struct slots watchpoints;
};

static bool add_slot(struct slots *slots, size_t capacity, struct slot slot)
{
    for (const struct slot *held = slots->items; held < slots->items + slots->count; held++)
        if (held->address == slot.address && held->length == slot.length && held->point->kind == slot.point->kind)
            return true;
    if (slots->count >= MIN(capacity, (size_t)SLOT_LIMIT))
        return false;
    slots->items[slots->count++] = slot;
    return true;
}

static bool add_watchpoint(const struct target_cpu *cpu, const struct hardware_point *point, struct slots *slots)
{
    const struct port *port = port_of(cpu);
    uint64_t address = point->address, left = point->length;
    if (port->watches_whole_words) {
        left += address % port->watch_size;
        address -= address % port->watch_size;
    }
    while (left > 0) {
        unsigned length = port->watch_size;
        while (!port->watches_whole_words && (length > left || address % length != 0))
            length /= 2;
        if (!add_slot(slots, cpu->watch_slots, (struct slot){point, address, length}))
            return false;
        address += length;
        left -= MIN(left, length);
    }
    return true;
}

static enum status layout_make(const struct target_cpu *cpu, const struct hardware_point *points, size_t count,
                               struct layout *layout)
{
    const struct port *port = port_of(cpu);
    unsigned breakpoint_slots = port->breakpoint_slots ? port->breakpoint_slots() : 0;
    layout->breakpoints.count = layout->watchpoints.count = 0;
    for (const struct hardware_point *point = points; point < points + count; point++) {
        bool executes = point->kind == POINT_EXECUTE;
        if ((executes ? breakpoint_slots : cpu->watch_slots) == 0)
            return STATUS_UNSUPPORTED;
        /* Kinds 2 and 3 are Thumb instructions, which are matched by their first half. */
        struct slot breakpoint = {point, point->address, point->length == 2 || point->length == 3 ? 2 : 4};
        if (executes ? !add_slot(&layout->breakpoints, breakpoint_slots, breakpoint)
                     : !add_watchpoint(cpu, point, &layout->watchpoints))
            return STATUS_OVER_BUDGET;
    }
    return STATUS_OK;
}

enum status host_points_check(const struct target_cpu *cpu, const struct hardware_point *points, size_t count)
{
    struct layout layout;
    return layout_make(cpu, points, count, &layout);
}

bool host_points_apply(const struct target_cpu *cpu, pid_t tid, const struct hardware_point *points, size_t count)
{
    struct layout layout;
    return layout_make(cpu, points, count, &layout) == STATUS_OK &&
           (cpu->watch_slots == 0 || port_of(cpu)->write_slots(tid, &layout.breakpoints, &layout.watchpoints));
}

static uint64_t distance(const struct hardware_point *point, uint64_t address)
{
    if (address < point->address)
        return point->address - address;
    return address - point->address < point->length ? 0 : address - point->address - point->length + 1;
}

/* The CPU may give any address that the access touched, such as the start of a pair, so the nearest point is meant. */
const struct hardware_point *host_points_hit(const struct target_cpu *cpu, pid_t tid, const siginfo_t *info,
                                             const struct hardware_point *points, size_t count, uint64_t *address)
{
    const struct port *port = port_of(cpu);
    struct layout layout;
    if (info->si_code != TRAP_HARDWARE_POINT || layout_make(cpu, points, count, &layout) != STATUS_OK)
        return NULL;
    *address = (uintptr_t)info->si_addr;
    size_t fired = port->fired_slot ? port->fired_slot(tid) : SLOT_LIMIT;
    if (fired < layout.watchpoints.count)
        *address = layout.watchpoints.items[fired].address;

    const struct hardware_point *nearest = NULL;
    for (const struct hardware_point *point = points; point < points + count; point++) {
        if (point->kind == POINT_EXECUTE && point->address == *address)
            return point;
        if (point->kind != POINT_EXECUTE && (!nearest || distance(point, *address) < distance(nearest, *address)))
            nearest = point;
    }
    if (nearest && distance(nearest, *address) != 0)
        *address = nearest->address;
    return nearest;
}

enum host_trap host_classify_trap(const siginfo_t *info, bool stepped)
{
    if (info->si_signo != SIGTRAP)
        return HOST_TRAP_NONE;
    if (info->si_code == TRAP_BRKPT || info->si_code == SI_KERNEL)
        return HOST_TRAP_BREAKPOINT;
    /* A step over a system call ends with what looks like a signal from nobody. */
    bool from_kernel = info->si_code > 0 || (info->si_code == SI_USER && info->si_pid == 0);
    return info->si_code == TRAP_HARDWARE_POINT || (stepped && from_kernel) ? HOST_TRAP_DEBUG : HOST_TRAP_NONE;
}
