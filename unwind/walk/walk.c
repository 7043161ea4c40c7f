/* The cursor over a stack. */
#include "arch/abi.h"
#include "unwind/modules/bridges.h"
#include "unwind/walk/bridging.h"

#include <string.h>

enum {
    /* A chain of callers that are all held in registers cannot be longer than this; a longer one is a table's error. */
    STEPS_WITHOUT_MEMORY_LIMIT = REGISTER_LIMIT,
    PASS_LIMIT = 64,
};

const char *unspool_method_name(enum unspool_method method)
{
    static const char *const names[] = {"registers", "cfi",       "exidx",    "emulation", "frame-pointer",
                                        "signal",    "exception", "bad-call", "search"};
    return (size_t)method < COUNT_OF(names) ? names[method] : "unknown";
}

const char *unspool_end_name(enum unspool_end end)
{
    static const char *const names[] = {"none", "outermost", "frame-limit", "unreadable", "no-method", "loop"};
    return (size_t)end < COUNT_OF(names) ? names[end] : "unknown";
}

struct unspool_walker *unspool_walker_create(void *memory, size_t size)
{
    if (!memory || size < UNSPOOL_WALKER_MINIMUM_SIZE)
        return NULL;
    size_t misalignment = -(uintptr_t)memory % 16;
    struct arena arena = {(uint8_t *)memory + misalignment, size - misalignment, 0};
    struct unspool_walker *walker = ARENA_NEW(&arena, struct unspool_walker, 1);
    *walker = (struct unspool_walker){.end = UNSPOOL_END_NO_METHOD, .detail = "no walk has begun"};
    walker->current = &walker->frames[0];
    site_cache_begin(&walker->cache, &arena, size / 3);
    walker->scratch = arena;
    emulator_begin(&walker->emulator, &walker->code, &walker->cache, &walker->scratch);
    return walker;
}

static void finish(struct unspool_walker *walker, enum unspool_end end, const char *detail)
{
    walker->end = end;
    walker->detail = detail;
}

/* Only a step that fails to move outward can close a cycle, so only those are watched. */
static bool closes_cycle(struct unspool_walker *walker, const struct row *row)
{
    const struct unspool_arch *arch = walker->arch;
    struct cycle_guard *guard = &walker->cycle;
    bool from_memory = row->return_address.kind == RULE_SAVED || row->return_address.kind == RULE_SAVED_EXPRESSION;
    guard->steps_without_memory = from_memory ? 0 : guard->steps_without_memory + 1;
    if (guard->steps_without_memory > STEPS_WITHOUT_MEMORY_LIMIT)
        return true;
    uint64_t pc = walker->next->location.at.address;
    uint64_t sp = walker->next->registers.value[arch->sp];
    int64_t moved = stack_depth(arch, walker->current->registers.value[arch->sp], sp);
    if (moved > 0)
        return false;
    if ((moved == 0 && pc == walker->current->location.at.address) ||
        (guard->steps && pc == guard->pc && sp == guard->sp))
        return true;
    guard->steps++;
    if ((guard->steps & (guard->steps - 1)) == 0) {
        guard->pc = pc;
        guard->sp = sp;
    }
    return false;
}

/* Makes the next frame the current one, if there is one within the limit. */
static bool advance(struct unspool_walker *walker)
{
    if (walker->end == UNSPOOL_END_NONE && walker->frames_left == 0)
        finish(walker, UNSPOOL_END_FRAME_LIMIT, NULL);
    if (walker->end != UNSPOOL_END_NONE)
        return false;
    walker->frames_left--;
    struct frame *spare = walker->current;
    walker->current = walker->next;
    walker->next = spare;
    return true;
}

void walk_judge_current(struct unspool_walker *walker, struct frame *caller, struct outcome *outcome)
{
    if (site_cache_make_room(&walker->cache))
        walker->current->site = ladder_site(walker, walker->current->location);
    judge_find_caller(walker, walker->current, caller, outcome);
    if (walker->mend && outcome->verdict.end == UNSPOOL_END_NO_METHOD && outcome->firmest.rung &&
        walker->mend(walker, outcome->firmest.row))
        judge_find_caller(walker, walker->current, caller, outcome);
}

static struct verdict look_ahead(struct unspool_walker *walker)
{
    struct outcome outcome;
    walk_judge_current(walker, walker->next, &outcome);
    struct verdict verdict = outcome.verdict;
    /* No guess can be checked in code that is not decoded. */
    const char *refusal = verdict.end == UNSPOOL_END_OUTERMOST ? NULL
                                                               : code_refusal(&walker->code, walker->current->location,
                                                                              verdict.row && !verdict.rung->is_guess);
    if (refusal)
        verdict = (struct verdict){RULING_END, .end = UNSPOOL_END_NO_METHOD, .reason = refusal};
    if (verdict.end != UNSPOOL_END_NONE)
        finish(walker, verdict.end, verdict.reason);
    else if (closes_cycle(walker, verdict.row))
        finish(walker, UNSPOOL_END_LOOP, "the same frame came round again");
    if (verdict.row)
        shortcut_learn(walker, walker->current->site, &verdict);
    return verdict;
}

/* Few of the registers are known in most frames, and to copy them all would be most of a warm step. */
static void copy_registers(struct unspool_registers *to, const struct unspool_registers *from, uint64_t wanted)
{
    to->known = from->known;
    FOR_EACH_BIT (reg, wanted & (BIT(REGISTER_LIMIT) - 1))
        to->value[reg] = from->value[reg];
}

static bool look_ahead_by_shortcut(struct unspool_walker *walker, struct verdict *verdict)
{
    uint64_t pc;
    if (!walker->current->site->shortcut.extent)
        return false;
    const struct frame *current = walker->current;
    memcpy(walker->next, current, offsetof(struct frame, registers));
    copy_registers(&walker->next->registers, &current->registers, current->usable | current->registers.known);
    if (!shortcut_follow(walker, walker->next, &pc, 1))
        return false;
    verdict->cfa = walker->next->registers.value[walker->arch->sp];
    verdict->has_cfa = true;
    verdict->row = NULL;
    walker->cycle.steps_without_memory = 0;
    return true;
}

static void skip_frame(struct unspool_walker *walker)
{
    uint64_t pc;
    walker->frames_left = 1;
    if (!shortcut_follow(walker, walker->next, &pc, 1) && advance(walker))
        look_ahead(walker);
}

void unspool_walk_begin(struct unspool_walker *walker, struct unspool_space *space,
                        const struct unspool_registers *registers, const struct unspool_walk_options *options)
{
    static const struct unspool_walk_options defaults;
    options = options ? options : &defaults;
    const struct unspool_arch *arch = unspool_space_arch(space);
    walker->arch = arch;
    walker->space = space;
    walker->rungs = options->rungs ? options->rungs : UNSPOOL_RUNG_ALL;

    walker->stack = (struct stack){options->stack, options->memory ? options->memory : space_memory(space)};
    walker->memory = stack_as_memory(&walker->stack);
    walker->cycle = (struct cycle_guard){0};
    walker->admits_no_doubt = false;
    walker->mend = NULL;
    bool has_vector = arch->trap_return_address != REGISTER_NONE && registers_has(registers, arch->trap_vector);
    walker->trap_vector = has_vector ? registers->value[arch->trap_vector] & ~UINT64_C(3) : 0;
    walker->cache.scope = memo_mix(memo_mix(0, space_generation(space)), walker->trap_vector << 8 | walker->rungs);
    code_reader_begin(&walker->code, space, walker->stack.memory);
    finish(walker, UNSPOOL_END_NONE, NULL);

    walker->current = &walker->frames[0];
    walker->current->site = NULL;
    struct frame *first = walker->next = &walker->frames[1];
    copy_registers(&first->registers, registers, registers->known | BIT(arch->sp));
    first->usable = registers->known;
    first->method = UNSPOOL_METHOD_REGISTERS;
    first->inexact_sp = false;
    if (!registers_has(registers, arch->pc)) {
        finish(walker, UNSPOOL_END_UNREADABLE, "the pc is not known");
        return;
    }
    first->location = ladder_interrupted_at(walker, registers);
    first->location.exact = !options->return_pc;
    if (options->return_pc)
        first->location.at = arch_code_pointer(arch, registers->value[arch->pc], first->location.at.mode);
    site_cache_make_room(&walker->cache);
    first->site = ladder_site(walker, first->location);
    for (size_t skipped = 0; skipped < options->skip_frames && walker->end == UNSPOOL_END_NONE; skipped++)
        skip_frame(walker);
    walker->frames_allowed = walker->frames_left = options->max_frames ? options->max_frames : SIZE_MAX;
}

void walk_resume(struct unspool_walker *walker, const struct frame *frame, size_t max_frames)
{
    *walker->next = *frame;
    site_cache_make_room(&walker->cache);
    walker->next->site = ladder_site(walker, frame->location);
    walker->cycle = (struct cycle_guard){0};
    walker->frames_left = max_frames;
    finish(walker, UNSPOOL_END_NONE, NULL);
}

size_t walk_pass_warm_frames(struct unspool_walker *walker)
{
    uint64_t pcs[PASS_LIMIT];
    if (walker->end != UNSPOOL_END_NONE || walker->frames_left == 0 || space_bridges(walker->space))
        return 0;
    size_t count = shortcut_follow(walker, walker->next, pcs, MIN(walker->frames_left - 1, COUNT_OF(pcs)));
    walker->frames_left -= count;
    if (count)
        walker->cycle.steps_without_memory = 0;
    return count;
}

static uint64_t address_for_names(const struct unspool_arch *arch, struct location location)
{
    return location_lookup_address(location) | (arch->elf_abi->marks_compressed_code ? location.at.mode & 1 : 0);
}

bool unspool_walk_step(struct unspool_walker *walker, struct unspool_frame *frame)
{
    if (!advance(walker))
        return false;
    struct verdict verdict;
    if (!look_ahead_by_shortcut(walker, &verdict))
        verdict = look_ahead(walker);
    bridging_apply(walker);
    const struct frame *current = walker->current;
    bool is_trampoline = verdict.row && (verdict.row->flags & ROW_SIGNAL_FRAME);
    *frame = (struct unspool_frame){
        .pc = current->location.at.address,
        .lookup_pc = is_trampoline ? current->location.at.address : address_for_names(walker->arch, current->location),
        .sp = current->registers.value[walker->arch->sp],
        .cfa = verdict.cfa,
        .method = current->method,
        .exact_pc = current->location.exact,
        .has_sp = registers_has(&current->registers, walker->arch->sp) && !current->inexact_sp,
        .has_cfa = verdict.has_cfa,
        .is_trampoline = is_trampoline,
    };
    if (current->inexact_sp)
        walker->current->registers.known &= ~BIT(walker->arch->sp);
    return true;
}

const struct unspool_registers *unspool_walk_registers(const struct unspool_walker *walker)
{
    return &walker->current->registers;
}

enum unspool_end unspool_walk_end(const struct unspool_walker *walker, const char **detail)
{
    if (detail)
        *detail = walker->detail;
    return walker->end;
}

size_t unspool_backtrace(struct unspool_walker *walker, struct unspool_space *space,
                         const struct unspool_registers *registers, const struct unspool_walk_options *options,
                         uint64_t *pcs, size_t capacity)
{
    unspool_walk_begin(walker, space, registers, options);
    walker->frames_left = MIN(walker->frames_left, capacity);
    size_t count = 0;
    while (advance(walker)) {
        pcs[count++] = walker->current->location.at.address;
        size_t skimmed = shortcut_skim(walker, walker->current, pcs + count, walker->frames_left);
        if (skimmed) {
            finish(walker, UNSPOOL_END_OUTERMOST, NULL);
            return count + skimmed;
        }
        size_t taken = shortcut_follow(walker, walker->current, pcs + count, walker->frames_left);
        count += taken;
        walker->frames_left -= taken;
        if (taken)
            walker->cycle.steps_without_memory = 0;
        if (walker->current->site->is_root)
            finish(walker, UNSPOOL_END_OUTERMOST, NULL);
        else
            look_ahead(walker);
    }
    return count;
}
