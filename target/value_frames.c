#include "target/value_frames.h"

#include "arch/arch.h"
#include "target/inspect.h"
#include "target/space.h"

#include <stdlib.h>
#include <string.h>

enum {
    CALLER_LIMIT = 64, /* frames beyond the wanted ones, which may know what they passed */
    OTHER_REGISTER_LIMIT = 128,
};

/* Floats are in registers that no walk recovers, so only the innermost frame has them. */
static bool add_other_registers(struct value_frames *frames, const struct wanted_frames *wanted,
                                struct value_frame *frame)
{
    struct other_register all[OTHER_REGISTER_LIMIT];
    size_t count = 0;
    FOR_EACH_REGISTER (info, unspool_space_arch(wanted->process->space)) {
        struct other_register other = {(unsigned)info->dwarf, .size = info->bits / 8U};
        if (wanted->thread && count < COUNT_OF(all) && info->dwarf != DWARF_NONE && info->number == REGISTER_NONE &&
            info->note != NOTE_NONE && other.size <= sizeof other.bytes &&
            thread_read_register(wanted->thread, info, other.bytes))
            all[count++] = other;
    }
    struct other_register *kept = malloc(count * sizeof *kept + 1);
    if (!kept || !ARRAY_ADD(&frames->arrays, kept)) {
        free(kept);
        return false;
    }
    frame->others = memcpy(kept, all, count * sizeof *kept);
    frame->other_count = count;
    return true;
}

bool value_frames_add(struct value_frames *frames, const struct wanted_frames *wanted)
{
    struct unspool_walker *walker = shared_walker();
    if (!walker)
        return false;
    struct range numbers = wanted->numbers;
    struct unspool_walk_options options = wanted->walk;
    options.skip_frames += (size_t)numbers.start;
    unspool_walk_begin(walker, wanted->process->space, wanted->registers, &options);
    struct unspool_frame frame;
    for (uint64_t number = numbers.start; number < numbers.end + CALLER_LIMIT && unspool_walk_step(walker, &frame);
         number++) {
        if (number > numbers.start)
            frames->list.items[frames->list.count - 1].has_caller = !frame.exact_pc && !frame.is_trampoline;
        struct value_frame values = {frame.lookup_pc, frame.cfa, frame.has_cfa, .is_wanted = number < numbers.end,
                                     .registers = *unspool_walk_registers(walker)};
        if ((number == 0 && !add_other_registers(frames, wanted, &values)) || !ARRAY_ADD(&frames->list, values))
            return false;
    }
    return true;
}

void value_frames_free(struct value_frames *frames)
{
    for (size_t i = 0; i < frames->arrays.count; i++)
        free(frames->arrays.items[i]);
    free(frames->arrays.items);
    free(frames->list.items);
    *frames = (struct value_frames){0};
}
