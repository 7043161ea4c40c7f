#include "target/debug/patching/pad.h"

#include "base/cursor.h"
#include "target/debug/patching/compile.h"

#include <string.h>

void pad_add(struct pad *pad, const void *bytes, size_t size)
{
    pad->failed |= size > sizeof pad->code - pad->size;
    if (pad->failed)
        return;
    memcpy(pad->code + pad->size, bytes, size);
    pad->size += size;
}

void pad_add_integer(struct pad *pad, size_t size, uint64_t value)
{
    uint8_t bytes[sizeof value];
    bytes_store(bytes, sizeof bytes, false, value);
    pad_add(pad, bytes, size);
}

void pad_mark(struct pad *pad, enum pad_stage stage, uint64_t pc)
{
    pad->failed |= pad->mark_count == PAD_MARK_LIMIT;
    if (!pad->failed)
        pad->marks[pad->mark_count++] = (struct pad_mark){(uint16_t)pad->size, (uint8_t)stage, pc};
}

/* The highest wrong bit is cleared, or else set by a borrow from those above it. */
uint64_t pad_place(const struct cover *cover, struct range room)
{
    uint64_t lowest = MAX(room.start, cover->origin - MIN(cover->origin, cover->reach));
    for (uint64_t end = MIN(room.end, cover->origin); end > lowest;) {
        uint64_t distance = end - 1 - cover->origin;
        uint32_t wrong = ((uint32_t)distance ^ cover->distance_bits) & cover->distance_mask;
        if (wrong == 0)
            return end - 1;
        end -= MIN(end, (distance & (BIT(31 - __builtin_clz(wrong)) - 1)) + 1);
    }
    return 0;
}

/* Says whether the code goes on after them. */
static bool move_instructions(struct pad *pad, const struct unspool_arch *arch, const struct cover *cover,
                              size_t offset, size_t end)
{
    bool goes_on = true;
    for (struct instruction instruction; offset < end && !pad->failed; offset += instruction.length) {
        struct span rest = {cover->bytes + offset, end - offset};
        struct code_point at = {cover->address + offset, 0};
        pad_mark(pad, PAD_MOVED, at.address);
        if (arch->decode(arch, rest, at, &instruction) != STATUS_OK || (instruction.traits & TRAIT_UNLIKELY)) {
            pad->failed = true;
            return false;
        }
        goes_on = pad->cpu->move(pad, at.address, rest.data, &instruction);
    }
    return goes_on;
}

const char *pad_generate(struct pad *pad, const struct unspool_arch *arch, const struct cover *cover,
                         const bytecode_list *conditions)
{
    static const char unmovable[] = "an instruction there cannot be moved";
    const struct pad_cpu *cpu = pad->cpu;
    uint64_t site = cover->address + cover->lead;
    struct branch_list to_trap = {0};
    if (!move_instructions(pad, arch, cover, 0, cover->lead) || pad->failed)
        return unmovable;
    pad->entry = pad->size;
    cpu->enter(pad, site);
    if (!compile_conditions(pad, arch, site, conditions, &to_trap))
        return "its condition is too long, or needs more than memory and the general registers";
    size_t way_out = pad->size;
    cpu->leave(pad);
    pad->moved = pad->size;
    if (move_instructions(pad, arch, cover, cover->lead, cover->live)) {
        pad_mark(pad, PAD_MOVED, cover->address + cover->live);
        cpu->jump_to(pad, cover->address + cover->live);
    }

    pad_mark(pad, PAD_TESTING, site);
    pad->trap = pad->size;
    branch_list_link(&to_trap, pad);
    pad_add(pad, cpu->trap.data, cpu->trap.size);
    cpu->branch(pad, BRANCH_ALWAYS);
    if (pad->failed)
        return unmovable;
    cpu->link(pad, pad->size, way_out);
    cpu->write_jump(pad, cover);
    return NULL;
}

const struct pad_mark *pad_mark_at(const struct pad *pad, uint64_t pc)
{
    if (pc - pad->address >= pad->size)
        return NULL;
    const struct pad_mark *mark = pad->marks + pad->mark_count - 1;
    while (mark->offset > pc - pad->address)
        mark--;
    return mark;
}

bool pad_roll_back(const struct pad *pad, const struct unspool_arch *arch, const struct pad_mark *mark,
                   const struct unspool_memory *memory, struct unspool_registers *registers)
{
    uint64_t *value = registers->value;
    if (mark->stage == PAD_SAVED || mark->stage == PAD_TESTING) {
        uint8_t frame[PAD_FIRST_SLOT][8];
        if (!memory_read(memory, value[arch->sp], frame, sizeof frame))
            return false;
        for (size_t number = 0; number < PAD_SAVED_REGISTERS; number++)
            value[number] = bytes_load(frame[number], 8, false);
        if (mark->stage == PAD_TESTING)
            value[pad->cpu->flags] =
                pad->cpu->restore_flags(value[pad->cpu->flags], bytes_load(frame[PAD_FLAGS_WORD], 8, false));
    }
    if (mark->stage == PAD_PUSHED)
        value[arch->sp] += 8;
    else if (mark->stage != PAD_UNTOUCHED && mark->stage != PAD_MOVED)
        value[arch->sp] += PAD_FRAME_SIZE;
    value[arch->pc] = mark->pc;
    return true;
}
