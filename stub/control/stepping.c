/* Steps, by the CPU or by temporary traps. A loop inside a stepping range runs at full speed, fenced in by traps. */
#include "stub/control/internal.h"
#include "stub/control/step_plan.h"

enum {
    STEPS_BEFORE_FENCING = 12, /* most lines end sooner than a fence would pay for itself */
    FENCE_RANGE_LIMIT = 4096,
    FENCE_POST_LIMIT = 64,
};

bool step_ends_at(const struct thread *thread, uint64_t address)
{
    for (size_t i = 0; i < thread->motion->step_traps.count; i++)
        if (thread->motion->step_traps.items[i] == address)
            return true;
    return false;
}

void step_end(struct thread *thread)
{
    struct address_space *space = thread->process->space;
    struct motion *motion = thread->motion;
    while (motion->step_traps.count > 0) {
        struct trap *trap = space_trap(space, motion->step_traps.items[--motion->step_traps.count]);
        trap->steppers--;
        trap_update(space, trap);
    }
}

static bool plant(struct thread *thread, struct code_point at, unsigned kind)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    if (step_ends_at(thread, at.address))
        return true;
    uint64_t *address = ARRAY_PUSH(&thread->motion->step_traps);
    if (!address)
        return false;
    *address = at.address;
    struct trap *trap =
        space_plant(thread->process->space, at.address, arch->breakpoint(arch, kind, at.mode & MODE_DECODER_MASK));
    if (trap)
        trap->steppers++;
    else
        thread->motion->step_traps.count--;
    return trap != NULL;
}

/* Stepping inside one makes its store fail for ever. Only CPUs with fixed-length instructions have them. */
static bool opens_atomic_sequence(struct thread *thread)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    struct code_point at;
    if (arch->instruction_alignment <= 1 || signal_is_waiting(thread) || !regcache_location(&thread->registers, &at))
        return false;
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    struct span code = {bytes, process_read(thread->process, at.address, bytes, sizeof bytes)};
    struct instruction instruction;
    at.mode &= MODE_DECODER_MASK;
    return arch->decode(arch, code, at, &instruction) == STATUS_OK && (instruction.traits & TRAIT_LOAD_LINKED);
}

/* A place that cannot take a trap cannot be executed either, so the fault there ends the step. */
enum departure step_one_instruction(struct thread *thread)
{
    struct process *process = thread->process;
    if (process->cpu.hardware_step && !opens_atomic_sequence(thread))
        return DEPART_STEP;
    struct unspool_memory memory = process_memory(process);
    struct unspool_registers registers;
    struct step_plan plan;
    if (!regcache_get_all(&thread->registers, &registers))
        return DEPART_CONTINUE;
    enum status status = step_plan_make(process->cpu.arch, &registers, &memory, &plan);
    if (status != STATUS_OK && status != STATUS_UNREADABLE && thread->intent.kind == INTENT_STEP) {
        thread_queue_stop(thread, STOP_STEP, 0, arch_interrupted_at(process->cpu.arch, &registers).address);
        return DEPART_NOT_YET;
    }
    for (size_t i = 0; status == STATUS_OK && i < plan.count; i++)
        plant(thread, plan.next[i], plan.kinds[i]);
    return DEPART_CONTINUE;
}

/* The code that a thread can reach without leaving a range, and the posts around it: the first instruction outside,
 * and any inside whose destination the code does not give. */
struct fence {
    struct range range;
    uint8_t code[FENCE_RANGE_LIMIT + INSTRUCTION_MAX_LENGTH];
    size_t code_size;
    enum {
        BYTE_UNSEEN,
        BYTE_FIRST,
        BYTE_INNER
    } __attribute__((packed)) marks[FENCE_RANGE_LIMIT];
    struct code_point posts[FENCE_POST_LIMIT];
    size_t post_count;
    struct code_point paths[FENCE_POST_LIMIT];
    size_t path_count;
    uint64_t end; /* of the furthest instruction */
    bool loops;
};

static bool push(struct code_point *points, size_t *count, struct code_point point)
{
    if (*count == FENCE_POST_LIMIT)
        return false;
    points[(*count)++] = point;
    return true;
}

static bool is_plain(const struct instruction *instruction)
{
    return (instruction->flow == FLOW_NEXT || instruction->flow == FLOW_JUMP) && instruction->delay == DELAY_NONE;
}

/* False where instructions overlap, since a trap on one would corrupt the other. */
static bool mark(struct fence *fence, size_t offset, unsigned length)
{
    fence->marks[offset] = BYTE_FIRST;
    fence->end = MAX(fence->end, fence->range.start + offset + length);
    for (size_t i = offset + 1; i < MIN(offset + length, FENCE_RANGE_LIMIT); i++) {
        if (fence->marks[i] != BYTE_UNSEEN)
            return false;
        fence->marks[i] = BYTE_INNER;
    }
    return true;
}

static bool follow(struct fence *fence, const struct unspool_arch *arch, struct code_point at)
{
    while (range_holds(fence->range, at.address)) {
        size_t offset = (size_t)(at.address - fence->range.start);
        if (fence->marks[offset] != BYTE_UNSEEN)
            return fence->marks[offset] == BYTE_FIRST;
        struct instruction instruction;
        struct span code = {fence->code + offset, fence->code_size - MIN(offset, fence->code_size)};
        if (arch->decode(arch, code, at, &instruction) != STATUS_OK || !mark(fence, offset, instruction.length))
            return false;
        if (instruction.next_mode != at.mode)
            return false;
        if (!is_plain(&instruction))
            break;
        if (instruction.flow == FLOW_JUMP) {
            fence->loops |= instruction.target <= at.address && range_holds(fence->range, instruction.target);
            if (!push(fence->paths, &fence->path_count,
                      (struct code_point){instruction.target, instruction.target_mode}))
                return false;
            if (instruction.condition == CONDITION_ALWAYS)
                return true;
        }
        at = (struct code_point){at.address + instruction.length, instruction.next_mode};
    }
    return push(fence->posts, &fence->post_count, at);
}

static bool fence_survey(struct fence *fence, struct process *process, struct code_point start)
{
    size_t size = (size_t)(fence->range.end - fence->range.start) + INSTRUCTION_MAX_LENGTH;
    fence->code_size = process_read(process, fence->range.start, fence->code, size);
    push(fence->paths, &fence->path_count, start);
    while (fence->path_count > 0)
        if (!follow(fence, process->cpu.arch, fence->paths[--fence->path_count]))
            return false;
    for (const struct code_point *post = fence->posts; post < fence->posts + fence->post_count; post++)
        if (post->address == start.address || (post->address >= fence->range.end && post->address < fence->end))
            return false;
    return fence->loops;
}

/* A signal must be stepped into, and the child of a vfork may be running untraced through the same code. */
static bool fence_in(struct thread *thread)
{
    struct range range = thread->intent.range;
    struct code_point at;
    if (range.end - range.start > FENCE_RANGE_LIMIT || signal_is_waiting(thread) ||
        thread->process->space->vforks > 0 || !regcache_location(&thread->registers, &at) ||
        (at.mode & (MODE_IN_DELAY_SLOT | MODE_NULLIFIED)))
        return false;
    at.mode &= MODE_DECODER_MASK;
    struct fence fence = {.range = range};
    bool fenced = fence_survey(&fence, thread->process, at);
    for (size_t i = 0; fenced && i < fence.post_count; i++)
        fenced = plant(thread, fence.posts[i], 0);
    if (!fenced)
        step_end(thread);
    return fenced;
}

enum departure step_begin(struct thread *thread)
{
    struct motion *motion = thread->motion;
    /* A fork or clone has stopped the thread in the middle of its step. */
    if (motion->step_traps.count > 0)
        return DEPART_CONTINUE;
    if (++motion->range_steps % STEPS_BEFORE_FENCING == 0 && fence_in(thread))
        return DEPART_CONTINUE;
    return step_one_instruction(thread);
}
