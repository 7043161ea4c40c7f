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

struct fetched {
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    struct span code;
    struct code_point at;
    struct instruction instruction;
};

static bool fetch(struct process *process, struct code_point at, struct fetched *out)
{
    const struct unspool_arch *arch = process->cpu.arch;
    out->code = (struct span){out->bytes, process_read(process, at.address, out->bytes, sizeof out->bytes)};
    out->at = (struct code_point){at.address, at.mode & MODE_DECODER_MASK};
    return arch->decode(arch, out->code, out->at, &out->instruction) == STATUS_OK;
}

/* A fault in a delay slot stops the thread at the branch, and one step runs both. */
static bool fetch_next(struct thread *thread, struct code_point at, struct fetched *out)
{
    struct process *process = thread->process;
    const struct instruction *first = &out->instruction;
    if (!fetch(process, at, out))
        return false;
    bool runs_slot = first->delay == DELAY_ALWAYS || (first->delay != DELAY_NONE && turn_of(thread)->has_fault);
    return !runs_slot || process->cpu.kernel_does_atomics ||
           fetch(process, (struct code_point){at.address + first->length, first->next_mode}, out);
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
    access = (struct range){without_tag(access.start), without_tag(access.end)};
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
    struct fetched fetched;
    unsigned load_size = 0;
    if (!regcache_get_all(registers_of(thread), &registers))
        return next;
    struct code_point at = arch_interrupted_at(process->cpu.arch, &registers);
    const struct trap *trap = trap_table_find(traps_of(process), at.address);
    if ((trap && trap->inserted && !turn->has_fault) || (at.mode & MODE_NULLIFIED))
        return next;
    if (fetch_next(thread, at, &fetched)) {
        const struct instruction *instruction = &fetched.instruction;
        next.is_call = instruction->flow == FLOW_SYSTEM_CALL;
        next.reveals_step = host_reveals_step(process->cpu.arch, fetched.code);
        next.stores_conditionally = instruction->traits & TRAIT_STORE_CONDITIONAL;
        survey.is_atomic = instruction->traits & TRAIT_LOAD_LINKED;
        survey.explains_fault = survey.fault - fetched.at.address < instruction->length;
        execute_list_accesses(process->cpu.arch, instruction, &registers, note_access, &survey);
        load_size = host_load_size(&process->cpu, fetched.code, fetched.at);
    }
    note_fault(&survey, load_size);
    next.hit = survey.hit;
    return next;
}
