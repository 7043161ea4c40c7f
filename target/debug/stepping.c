#include "target/debug/stepping.h"

#include "base/cleanup.h"
#include "target/debug/range_exits.h"
#include "target/debug/signals.h"
#include "target/debug/step_plan.h"
#include "target/debug/stop_queue.h"
#include "target/debug/tracing/collect.h"
#include "target/inspect.h"

enum {
    STEPS_BEFORE_RUNNING = 12, /* most lines end sooner than traps on their exits would pay */
};

bool thread_is_stepping(const struct thread *thread)
{
    return thread->intent.kind == INTENT_STEP || tracing_is_stepping(thread);
}

bool step_ends_at(const struct thread *thread, uint64_t address)
{
    for (size_t i = 0; i < traced(thread)->step_traps.count; i++)
        if (traced(thread)->step_traps.items[i] == address)
            return true;
    return false;
}

void step_end(struct thread *thread)
{
    struct trap_table *table = traps_of(thread->process);
    struct traced_thread *own = traced(thread);
    while (own->step_traps.count > 0) {
        struct trap *trap = trap_table_find(table, own->step_traps.items[--own->step_traps.count]);
        trap->steppers--;
        trap_update(table, trap);
    }
}

static bool plant(struct thread *thread, struct code_point at, unsigned kind)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    if (step_ends_at(thread, at.address))
        return true;
    if (!ARRAY_ADD(&traced(thread)->step_traps, at.address))
        return false;
    struct trap *trap = trap_table_plant(traps_of(thread->process), at.address,
                                         arch->breakpoint(arch, kind, at.mode & MODE_DECODER_MASK));
    if (trap)
        trap->steppers++;
    else
        traced(thread)->step_traps.count--;
    return trap != NULL;
}

/* Stepping inside one makes its store fail for ever. Only CPUs with fixed-length instructions have them. */
static bool opens_atomic_sequence(struct thread *thread)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    struct code_point at;
    if (arch->instruction_alignment <= 1 || signal_is_waiting(thread) || !regcache_location(registers_of(thread), &at))
        return false;
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    struct span code = {bytes, process_read(thread->process, at.address, bytes, sizeof bytes)};
    struct instruction instruction;
    at.mode &= MODE_DECODER_MASK;
    return arch->decode(arch, code, at, &instruction) == STATUS_OK && (instruction.traits & TRAIT_LOAD_LINKED);
}

/* A place that cannot take a trap cannot be executed either, so the fault there ends the step. */
enum departure step_by_traps(struct thread *thread)
{
    struct process *process = thread->process;
    struct unspool_memory memory = process_memory(process);
    struct unspool_registers registers;
    struct step_plan plan;
    if (!regcache_get_all(registers_of(thread), &registers))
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

enum departure step_one_instruction(struct thread *thread)
{
    return thread->process->cpu.hardware_step && !opens_atomic_sequence(thread) ? DEPART_STEP : step_by_traps(thread);
}

/* A signal must be stepped into, and the child of a vfork may be running untraced through the same code. */
static bool trap_range_exits(struct thread *thread)
{
    struct code_point at;
    if (signal_is_waiting(thread) || traps_of(thread->process)->vforks > 0 ||
        !regcache_location(registers_of(thread), &at) || (at.mode & (MODE_IN_DELAY_SLOT | MODE_NULLIFIED)))
        return false;
    at.mode &= MODE_DECODER_MASK;
    struct range_exits exits;
    bool trapped = range_exits_find(&exits, thread->process, thread->intent.range, at);
    for (size_t i = 0; trapped && i < exits.count; i++)
        trapped = plant(thread, exits.points[i], 0);
    if (!trapped)
        step_end(thread);
    return trapped;
}

/* Only the kernel knows where a handler is. An interrupt stops the thread as soon as the signal's frame is built. */
static bool enter_handler(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    const struct target_cpu *cpu = &thread->process->cpu;
    own->enters_handler = !cpu->hardware_step && own->can_deliver && signal_is_waiting(thread) &&
                          regcache_get(&own->registers, cpu->arch->sp, &own->signalled_sp);
    own->orders.interrupt |= own->enters_handler;
    return own->enters_handler;
}

/* ARM's kernel leaves the Thumb bit of the handler's address in the pc. */
bool step_has_entered_handler(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    uint64_t sp;
    struct code_point at;
    return TAKE(own->enters_handler, false) && regcache_get(&own->registers, thread->process->cpu.arch->sp, &sp) &&
           sp != own->signalled_sp && regcache_location(&own->registers, &at) && host_set_location(&own->registers, at);
}

enum departure step_begin(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    /* A fork or clone has stopped the thread in the middle of its step. */
    if (own->step_traps.count > 0 || enter_handler(thread))
        return DEPART_CONTINUE;
    if (++own->range_steps % STEPS_BEFORE_RUNNING == 0 && !tracing_is_stepping(thread) && trap_range_exits(thread))
        return DEPART_CONTINUE;
    return step_one_instruction(thread);
}
