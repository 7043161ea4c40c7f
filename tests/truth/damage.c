#include "tests/truth/damage.h"

#include "arch/arch.h"
#include "unwind/walk/damage_text.h"

#include <inttypes.h>
#include <unspool/names.h>

enum {
    FIRST_FRAME_CHOICES = 3,
    STACK_SPAN_LIMIT = 1 << 20,
    WILD_WORDS = 64,
};

struct overwritten {
    struct image *image;
    struct range range;
    uint32_t filling;
};

static size_t read_overwritten(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct overwritten *stack = context;
    size = image_read_memory(stack->image, address, buffer, size);
    for (size_t i = 0; i < size; i++)
        if (range_holds(stack->range, address + i))
            ((uint8_t *)buffer)[i] =
                (uint8_t[]){'A', 0, (uint8_t)hash_u64((address + i) * stack->filling)}[stack->filling % 3];
    return size;
}

static uint64_t true_sp(const struct recording *recording, size_t index)
{
    struct true_frame frame = recording_frame(recording, index);
    return cpu_sp(recording->cpu, &frame.state);
}

static bool lies_in_one_place(const struct recording *recording, const struct unspool_arch *arch)
{
    for (size_t i = 1; i <= recording->stack.depth; i++) {
        uint64_t size = true_sp(recording, i) - true_sp(recording, i - 1);
        if (recording_frame(recording, i).flags || (arch->stack_grows_up ? -size : size) > STACK_SPAN_LIMIT)
            return false;
    }
    return true;
}

/* From the frame's own SP to just past the return address of the next, which some ABIs keep in the frame after that. */
static struct range two_frames(const struct recording *recording, const struct unspool_arch *arch, size_t first)
{
    const struct frame_layout *layout = arch->frame_layouts;
    uint64_t inner = true_sp(recording, first), outer = true_sp(recording, first + 2);
    if (arch->stack_grows_up)
        return (struct range){outer + (uint64_t)layout->return_offset, inner + (uint64_t)layout->return_offset};
    uint64_t linkage = layout && layout->back_chain ? (uint64_t)layout->return_offset + arch->address_size : 0;
    return (struct range){inner + linkage, outer + linkage};
}

static void explain_frame(struct unspool_space *space, const char *label, uint64_t pc, uint64_t sp)
{
    struct unspool_symbol symbol;
    bool is_named = unspool_space_symbol(space, pc - 1, &symbol) == UNSPOOL_OK;
    printf("%-9s pc 0x%" PRIx64 " sp 0x%" PRIx64 " %s\n", label, pc, sp, is_named ? symbol.name : "?");
}

void damage_report(struct recording *recording, struct unspool_walker *walker, struct unspool_space *space,
                   struct unspool_registers registers, struct damage damage)
{
    const struct unspool_arch *arch = unspool_space_arch(space);
    size_t stop = recording->stop_count - 1, depth = recording->stack.depth;
    uint32_t choice = hash_u64(stop + (damage.seed << 32));
    size_t first = choice % FIRST_FRAME_CHOICES;
    if (depth < first + 3 || !lies_in_one_place(recording, arch))
        return;
    struct overwritten stack = {&recording->image, {0}, choice >> 8};
    uint64_t shift = (1 + (choice >> 8) % WILD_WORDS) * arch->address_size;
    if (damage.kind == DAMAGE_FRAMES)
        stack.range = two_frames(recording, arch, first);
    else
        registers.value[arch->sp] += arch->stack_grows_up ? shift : -shift;
    struct unspool_memory memory = {read_overwritten, &stack};
    unspool_walk_begin(walker, space, &registers, &(struct unspool_walk_options){.memory = &memory});
    struct unspool_frame frame;
    size_t certain = 0;
    for (size_t i = 0; damage.explains && i <= depth; i++)
        explain_frame(space, "true", recording_frame(recording, i).pc, true_sp(recording, i));
    if (damage.explains)
        printf("overwritten: 0x%" PRIx64 " to 0x%" PRIx64 "\n", stack.range.start, stack.range.end);
    for (; certain <= depth && unspool_walk_step(walker, &frame); certain++)
        if (damage.explains)
            explain_frame(space, "certain", frame.pc, frame.sp);
    if (unspool_walk_end(walker, NULL) == UNSPOOL_END_OUTERMOST)
        return;

    static uint64_t pcs[2 * TRUE_DEPTH_LIMIT];
    struct unspool_damage found;
    size_t count = 0, right = 0;
    bool is_found = unspool_walk_recover(walker, &found);
    if (is_found && damage.explains)
        printf(DAMAGE_FORMAT "\n", DAMAGE_ARGUMENTS(found));
    while (is_found && count < COUNT_OF(pcs) && unspool_walk_step(walker, &frame)) {
        pcs[count++] = frame.pc;
        if (damage.explains)
            explain_frame(space, "recovered", frame.pc, frame.sp);
    }
    while (right < MIN(count, depth) && pcs[count - 1 - right] == recording_frame(recording, depth - right).pc)
        right++;
    size_t intact = damage.kind == DAMAGE_FRAMES ? depth - first - 2 : depth;
    printf("%zu %zu %zu %zu\n", stop, intact, MIN(right, intact), count - right);
}
