#include "target/debug/range_exits.h"

#include "target/inspect.h"
/* The code that a thread can reach without leaving a range. */
struct survey {
    struct range_exits *exits;
    struct range range;
    uint8_t code[FREE_RANGE_LIMIT + INSTRUCTION_MAX_LENGTH];
    size_t code_size;
    enum {
        BYTE_UNSEEN,
        BYTE_FIRST,
        BYTE_INNER
    } __attribute__((packed)) marks[FREE_RANGE_LIMIT];
    struct code_point paths[RANGE_EXIT_LIMIT]; /* still to be followed */
    size_t path_count;
    uint64_t end; /* of the furthest instruction */
    bool loops;
};

static bool push(struct code_point *points, size_t *count, struct code_point point)
{
    if (*count == RANGE_EXIT_LIMIT)
        return false;
    points[(*count)++] = point;
    return true;
}

static bool is_plain(const struct instruction *instruction)
{
    return (instruction->flow == FLOW_NEXT || instruction->flow == FLOW_JUMP) && instruction->delay == DELAY_NONE;
}

/* False where instructions overlap, since a trap on one would corrupt the other. */
static bool mark(struct survey *survey, size_t offset, unsigned length)
{
    survey->marks[offset] = BYTE_FIRST;
    survey->end = MAX(survey->end, survey->range.start + offset + length);
    for (size_t i = offset + 1; i < MIN(offset + length, FREE_RANGE_LIMIT); i++) {
        if (survey->marks[i] != BYTE_UNSEEN)
            return false;
        survey->marks[i] = BYTE_INNER;
    }
    return true;
}

static bool follow(struct survey *survey, const struct unspool_arch *arch, struct code_point at)
{
    while (range_holds(survey->range, at.address)) {
        size_t offset = (size_t)(at.address - survey->range.start);
        if (survey->marks[offset] != BYTE_UNSEEN)
            return survey->marks[offset] == BYTE_FIRST;
        struct instruction instruction;
        struct span code = {survey->code + offset, survey->code_size - MIN(offset, survey->code_size)};
        if (arch->decode(arch, code, at, &instruction) != STATUS_OK || !mark(survey, offset, instruction.length))
            return false;
        if (instruction.next_mode != at.mode)
            return false;
        if (!is_plain(&instruction))
            break;
        if (instruction.flow == FLOW_JUMP) {
            survey->loops |= instruction.target <= at.address && range_holds(survey->range, instruction.target);
            if (!push(survey->paths, &survey->path_count,
                      (struct code_point){instruction.target, instruction.target_mode}))
                return false;
            if (instruction.condition == CONDITION_ALWAYS)
                return true;
        }
        at = (struct code_point){at.address + instruction.length, instruction.next_mode};
    }
    return push(survey->exits->points, &survey->exits->count, at);
}

bool range_exits_find(struct range_exits *exits, struct process *process, struct range range, struct code_point start)
{
    exits->count = 0;
    if (range.end - range.start > FREE_RANGE_LIMIT)
        return false;
    struct survey survey = {.exits = exits, .range = range, .paths = {start}, .path_count = 1};
    size_t size = (size_t)(range.end - range.start) + INSTRUCTION_MAX_LENGTH;
    survey.code_size = process_read(process, range.start, survey.code, size);
    while (survey.path_count > 0)
        if (!follow(&survey, process->cpu.arch, survey.paths[--survey.path_count]))
            return false;
    for (const struct code_point *exit = exits->points; exit < exits->points + exits->count; exit++)
        if (exit->address == start.address || (exit->address >= range.end && exit->address < survey.end))
            return false;
    return survey.loops;
}
