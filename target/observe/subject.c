#include "target/observe/subject.h"

#include "base/cleanup.h"
#include "base/sorted.h"
#include "unwind/walk/walker.h"

#include <string.h>

enum {
    FIRST_COPY_SIZE = 128 << 10, /* a stack on a heap does not end with its mapping */
    WHOLE_COPY_LIMIT = 256 << 20,
    ROOT_FRAME_ROOM = 256,
};

/* The main stack may have grown since the map was read, so `sp` may lie just short of its mapping. */
static struct range stack_extent(const struct setting *setting, uint64_t sp, uint64_t limit)
{
    const struct proc_maps *maps = &setting->view->maps;
    size_t count = ARRAY_COUNT_UP_TO(&maps->mappings, sp);
    const struct unspool_mapping *before = count ? &maps->mappings.items[count - 1] : NULL;
    uint64_t reach = sp + MIN(limit, UINT64_MAX - sp);
    if (setting->arch->stack_grows_up)
        return (struct range){MAX(before ? before->start : 0, sp - MIN(sp, limit)), MIN(sp + 1, reach)};
    if (before && sp < before->end)
        return (struct range){MAX(before->start, sp - MIN(sp, setting->arch->red_zone)), MIN(before->end, reach)};
    return (struct range){sp, count < maps->mappings.count ? MIN(maps->mappings.items[count].end, reach) : sp};
}

struct range setting_stack_at(const struct setting *setting, uint64_t sp)
{
    return stack_extent(setting, sp, WHOLE_COPY_LIMIT);
}

bool subject_copy(struct subject *subject, const struct setting *setting)
{
    subject->stacks[0].sp = subject->snapshot->registers.value[setting->arch->sp];
    subject->progress = SUBJECT_COPIED;
    for (struct wanted_stack *stack = subject->stacks; stack < subject->stacks + subject->stack_count; stack++) {
        struct range extent = stack_extent(setting, stack->sp, stack->is_whole ? WHOLE_COPY_LIMIT : FIRST_COPY_SIZE);
        size_t size = (size_t)(extent.end - extent.start);
        uint8_t *bytes = malloc(size + 1);
        if (!bytes)
            return false;
        stack->copy = (struct stack_copy){extent.start,
                                          tracee_memory_read(&setting->view->memory, extent.start, bytes, size), bytes};
    }
    return true;
}

bool subject_carry_copies(struct subject *subject, struct courier courier)
{
    subject->progress = SUBJECT_COPIED;
    for (struct wanted_stack *stack = subject->stacks; stack < subject->stacks + subject->stack_count; stack++) {
        struct wanted_stack carried = *stack;
        if (!courier_carry(courier, &carried, sizeof carried))
            return false;
        if (!courier.is_sending)
            carried.copy.bytes = malloc(carried.copy.size + 1);
        *stack = carried;
        if ((carried.copy.size && !carried.copy.bytes) ||
            !courier_carry(courier, carried.copy.bytes, carried.copy.size))
            return false;
    }
    return true;
}

void subject_drop_copies(struct subject *subject)
{
    for (size_t i = 0; i < subject->stack_count; i++)
        free(TAKE(subject->stacks[i].copy, (struct stack_copy){0}).bytes);
    subject->progress = SUBJECT_PENDING;
}

bool subject_keep_copies(struct subject *subject, struct stack_copies *copies)
{
    bool ok = true;
    for (size_t i = 0; i < subject->stack_count; i++)
        ok &= stack_copies_add(copies, TAKE(subject->stacks[i].copy, (struct stack_copy){0}));
    subject->progress = SUBJECT_DONE;
    return ok;
}

/* The stack whose copy holds an address, or ends there. */
static struct wanted_stack *stack_at(struct subject *subject, uint64_t address, uint64_t size)
{
    for (struct wanted_stack *stack = subject->stacks; stack < subject->stacks + subject->stack_count; stack++)
        if (address - stack->copy.start <= stack->copy.size && stack->copy.size - (address - stack->copy.start) >= size)
            return stack;
    return NULL;
}

struct trial {
    struct subject *subject;
    const struct unspool_memory *live;
};

static size_t read_for_trial(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct trial *trial = context;
    const struct wanted_stack *stack = stack_at(trial->subject, address, size);
    if (!stack)
        return trial->live->read(trial->live->context, address, bytes, size);
    memcpy(bytes, stack->copy.bytes + (address - stack->copy.start), size);
    return size;
}

/* A frame has been found outside the copies, after one in `last`. False if there is no more to be had. */
static bool want_more(struct subject *subject, const struct setting *setting, struct wanted_stack *last, uint64_t sp)
{
    struct range whole = setting_stack_at(setting, last->sp);
    if (!last->is_whole && (range_holds(whole, sp) || sp == whole.end))
        return last->is_whole = true;
    uint8_t byte;
    if (!memory_read(&setting->live_memory, sp, &byte, 1))
        return false;
    if (subject->stack_count < SUBJECT_STACK_LIMIT)
        subject->stacks[subject->stack_count++] = (struct wanted_stack){.sp = sp};
    return true;
}

/* Beyond a thread's root lie its own variables, which are most of what was copied of a shallow stack. To shrink the
 * block in place would leave a hole that is too small for the next thread's. */
static void trim(struct stack_copy *copy, uint64_t root_sp)
{
    size_t size = (size_t)(root_sp - copy->start) + ROOT_FRAME_ROOM;
    uint8_t *bytes = size < copy->size / 2 ? malloc(size) : NULL;
    if (!bytes)
        return;
    memcpy(bytes, copy->bytes, size);
    free(TAKE(*copy, ((struct stack_copy){copy->start, size, bytes})).bytes);
}

enum rehearsal subject_rehearse(struct subject *subject, const struct setting *setting, struct unspool_walker *walker)
{
    struct wanted_stack *stack = subject->stacks;
    struct trial trial = {subject, &setting->live_memory};
    struct unspool_memory memory = {read_for_trial, &trial};
    struct unspool_walk_options options = setting->walk;
    options.memory = &memory;
    options.stack = (struct unspool_stack_view){stack->copy.bytes, stack->copy.start, stack->copy.size};
    unspool_walk_begin(walker, setting->space, &subject->snapshot->registers, &options);

    struct unspool_frame frame = {0};
    struct last_frame {
        size_t depth;
        uint64_t known, sp;
    } last = {0};
    while (unspool_walk_step(walker, &frame)) {
        last = (struct last_frame){last.depth + 1, unspool_walk_registers(walker)->known, frame.sp};
        struct wanted_stack *next = frame.has_sp ? stack_at(subject, frame.sp, 0) : stack;
        if (!next && last.depth > 1)
            return want_more(subject, setting, stack, frame.sp) ? WALK_LACKS_STACK : WALK_SHORT;
        stack = next ? next : stack;
        last.depth += walk_pass_warm_frames(walker);
    }
    enum unspool_end end = unspool_walk_end(walker, NULL);
    if (end == UNSPOOL_END_OUTERMOST && subject->stack_count == 1 && !setting->arch->stack_grows_up)
        trim(&stack->copy, last.sp);
    if (end == UNSPOOL_END_OUTERMOST || end == UNSPOOL_END_FRAME_LIMIT)
        return WALK_WHOLE;
    return !subject->has_all_registers && blocked_walk_lacks_registers(setting->arch, last.known, last.depth)
               ? WALK_LACKS_REGISTERS
               : WALK_SHORT;
}
