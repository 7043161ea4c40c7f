/* Whether an access hits a point: by what the instruction says that it touches, and by what has changed. */
#include "target/debug/pages/watch.h"

#include "arch/execute.h"
#include "target/inspect.h"

#include <string.h>

enum {
    CHUNK_SIZE = 16 << 10,
};

struct page_hit points_hit_by(const struct page_watch *watch, struct range access, bool writes)
{
    struct page_hit first = {0};
    FOR_EACH_POINT (point, watch) {
        struct range shared = range_overlap(point->range, access);
        if (!range_is_empty(shared) && point->kind != (writes ? POINT_READ : POINT_WRITE) &&
            (!first.kind || shared.start < first.address))
            first = (struct page_hit){point->kind, shared.start};
    }
    return first;
}

void points_copy(struct process *process, struct range part)
{
    FOR_EACH_POINT (point, watch_of(process)) {
        struct range shared = range_overlap(point->range, part);
        if (point->copy && !range_is_empty(shared))
            process_read(process, shared.start, point->copy + (shared.start - point->range.start),
                         (size_t)(shared.end - shared.start));
    }
}

static struct page_hit find_change(struct process *process, const struct page_point *point, struct range part)
{
    struct page_hit hit = {0};
    uint8_t bytes[CHUNK_SIZE];
    for (uint64_t at = part.start; at < part.end; at += sizeof bytes) {
        size_t size = process_read(process, at, bytes, (size_t)MIN(sizeof bytes, part.end - at)), same = 0;
        uint8_t *copy = point->copy + (at - point->range.start);
        if (memcmp(copy, bytes, size) == 0)
            continue;
        while (copy[same] == bytes[same])
            same++;
        hit = hit.kind ? hit : (struct page_hit){point->kind, at + same};
        memcpy(copy, bytes, size);
    }
    return hit;
}

struct page_hit points_find_change(struct thread *thread, struct range part)
{
    struct process *process = thread->process;
    struct page_hit first = {0};
    FOR_EACH_POINT (point, watch_of(process)) {
        struct page_hit hit =
            point->copy ? find_change(process, point, range_overlap(point->range, part)) : (struct page_hit){0};
        if (hit.kind) {
            point->changed_by = thread->tid;
            point->changed_at = hit.address;
        }
        first = first.kind ? first : hit;
    }
    return first;
}

static bool decode(struct process *process, struct code_point at, struct instruction *instruction)
{
    const struct unspool_arch *arch = process->cpu.arch;
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    struct span code = {bytes, process_read(process, at.address, bytes, sizeof bytes)};
    at.mode &= MODE_DECODER_MASK;
    return arch->decode(arch, code, at, instruction) == STATUS_OK;
}

struct survey {
    const struct page_watch *watch;
    uint64_t fault;
    bool explains_fault, stores;
    bool is_atomic; /* the load that opens a sequence stands for its store too */
    struct page_hit hit;
};

static void note_access(void *context, struct range access, bool writes)
{
    struct survey *survey = context;
    survey->stores |= writes;
    survey->explains_fault |= range_holds(access, survey->fault);
    if (!survey->hit.kind)
        survey->hit = points_hit_by(survey->watch, access, writes);
    if (!survey->hit.kind && survey->is_atomic)
        survey->hit = points_hit_by(survey->watch, access, true);
}

/* A page that is closed only to writes says what the access was. */
static void note_fault(struct survey *survey, unsigned size)
{
    const struct guard *guard = guards_find(survey->watch, survey->fault);
    if (guard && !survey->explains_fault)
        note_access(survey, (struct range){survey->fault, survey->fault + MAX(size, 1U)},
                    survey->stores || guard->closed != 0);
}

struct next_instruction thread_next_instruction(struct thread *thread)
{
    struct process *process = thread->process;
    const struct page_turn *turn = turn_of(thread);
    struct survey survey = {watch_of(process), .fault = turn->has_fault ? turn->fault : 0};
    struct next_instruction next = {0};
    struct unspool_registers registers;
    struct instruction instruction = {0};
    if (!regcache_get_all(registers_of(thread), &registers))
        return next;
    struct code_point at = arch_interrupted_at(process->cpu.arch, &registers);
    const struct trap *trap = trap_table_find(traps_of(process), at.address);
    if ((trap && trap->inserted && !turn->has_fault) || (at.mode & MODE_NULLIFIED))
        return next;
    bool is_decoded = decode(process, at, &instruction);
    /* A fault in a delay slot stops the thread at the branch, and one step runs both. */
    if (is_decoded && instruction.delay != DELAY_NONE && (turn->has_fault || instruction.delay == DELAY_ALWAYS) &&
        !process->cpu.kernel_does_atomics) {
        at = (struct code_point){at.address + instruction.length, instruction.next_mode};
        is_decoded = decode(process, at, &instruction);
    }
    if (is_decoded) {
        next.is_call = instruction.flow == FLOW_SYSTEM_CALL;
        next.stores_conditionally = instruction.traits & TRAIT_STORE_CONDITIONAL;
        survey.is_atomic = instruction.traits & TRAIT_LOAD_LINKED;
        survey.explains_fault = survey.fault - at.address < instruction.length;
        execute_list_accesses(process->cpu.arch, &instruction, &registers, note_access, &survey);
    }
    note_fault(&survey, 1);
    next.hit = survey.hit;
    return next;
}
