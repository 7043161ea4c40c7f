#include "target/firmware/retrace.h"

#include "arch/execute.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "target/firmware/history.h"

#include <limits.h>
#include <string.h>

enum {
    STEP_LIMIT = 8192, /* for each entry */
    VISIT_LIMIT = 16,
    LOOP_VISITS = 3,
    VISIT_SLOTS = 4096,
    HELPER_LENGTH_LIMIT = 128,
    FRAME_REACH = 1024, /* above a constant SP, where a store is taken to be on the stack */
    NODES_IN_INSTRUCTION = 6 * INSTRUCTION_MAX_OPERATIONS,
    FORK_LIMIT = HISTORY_TEST_LIMIT - 1,
};

struct flags {
    struct past_test compared;
    bool is_known;
    bool is_result; /* they only tell whether `left` is zero or negative */
};

struct path {
    struct code_point at;
    unsigned mode;
    unsigned forks;
    uint64_t helper_return; /* 0 outside a helper */
    struct flags flags, local_flags;
    struct term registers[SYSTEM_END];
};

struct search {
    const struct retrace_request *request;
    const struct unspool_arch *arch;
    const struct privileged_cpu *cpu;
    const trap_entries *entries;
    const struct trap_entry *entry; /* NULL while it is only asked whether code leads to `frames` */
    struct code_reader code;
    struct history history;
    bool is_from_reset;
    unsigned steps;
    struct {
        uint32_t address;
        uint32_t count;
    } visits[VISIT_SLOTS];
    uint64_t reached; /* a bit for each frame */
    uint64_t ignored;
    unsigned conflicts; /* of `result`; UINT_MAX if there is none */
    struct retraced result;
};

static const struct term unnamed = {NODE_UNNAMED, 0};

static struct term *place_of(const struct search *search, struct path *path, unsigned reg)
{
    return &path->registers[privileged_home(search->cpu, path->mode, reg)];
}

static struct term get(struct search *search, struct path *path, unsigned reg)
{
    if (reg == REGISTER_NONE)
        return term_constant(0);
    struct term *place = place_of(search, path, reg);
    if (place->node == NODE_UNNAMED)
        *place = history_opaque(&search->history);
    return *place;
}

static void clobber(const struct search *search, struct path *path, uint64_t registers)
{
    FOR_EACH_BIT (reg, registers & (BIT(REGISTER_VALUE_LIMIT) - 1))
        *place_of(search, path, (unsigned)reg) = unnamed;
    if (registers & BIT(REGISTER_FLAGS))
        path->flags.is_known = false;
}

static struct term load(struct search *search, struct term address, unsigned size)
{
    const struct past_store *store = history_find_store(&search->history, address, size);
    struct unspool_module *module = address.node == NODE_ZERO ? code_module_at(&search->code, address.offset) : NULL;
    const struct module_segment *segment = module ? module_segment_at(module, address.offset) : NULL;
    struct unspool_memory constants = code_as_memory(&search->code);
    uint64_t value;
    if (store)
        return store->value;
    /* Code that runs from RAM shares a writable segment with its literals. */
    if (segment && (!(segment->permissions & UNSPOOL_WRITE) || segment->permissions & UNSPOOL_EXECUTE) &&
        module_constant_bytes(module, address.offset, size).size >= size && size <= sizeof value &&
        memory_read_integer(&constants, search->arch, address.offset, size, &value))
        return term_constant(value);
    return history_opaque(&search->history);
}

static void note_store(struct search *search, struct path *path, struct past_store store)
{
    store.is_on_stack = store.address.node == place_of(search, path, search->arch->sp)->node &&
                        (store.address.node != NODE_ZERO ||
                         store.address.offset - place_of(search, path, search->arch->sp)->offset < FRAME_REACH);
    search->history.stores[search->history.counts.stores++] = store;
}

/* A narrow copy of a system register is taken for the whole, since those that are copied so have 32 bits. */
static struct term narrowed(struct search *search, struct term value, const struct operation *operation)
{
    unsigned bits = operation->size * 8U;
    if (!bits || operation->size >= search->arch->address_size ||
        (bits == 32 && is_system_register(value.node - NODE_INITIAL)))
        return value;
    if (!operation->is_signed)
        return history_alu(&search->history, ALU_AND, value, term_constant(BIT(bits) - 1));
    return value.node == NODE_ZERO ? term_constant(arch_wrap(search->arch, (uint64_t)sign_extend(value.offset, bits)))
                                   : history_opaque(&search->history);
}

/* Gives the value that it computed, or `unnamed`. */
static struct term operate(struct search *search, struct path *path, const struct operation *operation)
{
    struct history *history = &search->history;
    if (operation->kind == OPERATION_CLOBBER) {
        clobber(search, path, (uint64_t)operation->immediate);
        return unnamed;
    }
    unsigned size = operation->size ? operation->size : search->arch->address_size;
    struct term left = get(search, path, operation->base), right = get(search, path, operation->index), result;
    if (operation->shift)
        right = history_alu(history, ALU_SHIFT_LEFT, right, term_constant(operation->shift));
    right = history_sum(history, right, term_constant((uint64_t)operation->immediate));
    switch (operation->kind) {
    case OPERATION_COMPARE:
        *(operation->reg == REGISTER_LOCAL_FLAGS ? &path->local_flags : &path->flags) =
            (struct flags){{left, right, CONDITION_ALWAYS, size, operation->is_signed}, true, false};
        return unnamed;
    case OPERATION_STORE:
    case OPERATION_SCRIBBLE:
        result = operation->kind == OPERATION_STORE ? get(search, path, operation->reg) : history_opaque(history);
        note_store(search, path, (struct past_store){history_sum(history, left, right), result, size, false});
        return unnamed;
    case OPERATION_LOAD:
        result = load(search, history_sum(history, left, right), size);
        break;
    case OPERATION_ALU:
        result = history_alu(history, operation->alu, left, right);
        break;
    default:
        result = history_sum(history, left, right);
    }
    return *place_of(search, path, operation->reg) = narrowed(search, result, operation);
}

static void operate_all(struct search *search, struct path *path, const struct instruction *instruction)
{
    bool sets_flags = false;
    struct term last = unnamed;
    for (const struct operation *operation = instruction->operations;
         operation < instruction->operations + instruction->operation_count; operation++) {
        sets_flags |= operation->kind == OPERATION_CLOBBER && (uint64_t)operation->immediate & BIT(REGISTER_FLAGS);
        last = operate(search, path, operation);
    }
    if (sets_flags && last.node != NODE_UNNAMED && place_of(search, path, SYSTEM_MODE)->node == NODE_UNNAMED)
        path->flags = (struct flags){{last, term_constant(0), CONDITION_ALWAYS, 4, true}, true, true};
}

/* The entry says which mode it was taken from, and so must the status that was saved. */
static unsigned contradicts_entry(const struct search *search, const struct cpu_state *initial)
{
    const struct trap_entry *entry = search->entry;
    uint64_t status;
    if (!cpu_state_get(initial, entry->saved_status, &status))
        return 0;
    unsigned mode = privileged_mode_of(search->cpu, status);
    if (entry->refusal || mode == CPU_MODE_UNKNOWN)
        return !entry->refusal || mode != CPU_MODE_UNKNOWN;
    return entry->from_mode != CPU_MODE_UNKNOWN && entry->from_mode != mode;
}

static void keep_best(struct search *search, struct retraced *found, unsigned conflicts)
{
    struct retraced *best = &search->result;
    if (search->conflicts == UINT_MAX || found->frame < best->frame ||
        (found->frame == best->frame && conflicts < search->conflicts)) {
        *best = *found;
        search->conflicts = conflicts;
    } else if (found->frame == best->frame && conflicts == search->conflicts) {
        cpu_state_intersect(&best->initial, &found->initial);
        best->is_entry_sure &= best->entry.name == found->entry.name && best->entry.cause == found->entry.cause;
        if (best->entry.from_mode != found->entry.from_mode)
            best->entry.from_mode = CPU_MODE_UNKNOWN;
        if (!found->entry.refusal)
            best->entry.refusal = NULL;
    }
}

static void solve(struct search *search, const struct path *path, size_t frame)
{
    const struct retrace_request *request = search->request;
    const struct trap_entry *entry = search->entry;
    struct cpu_state now = cpu_state_of_frame(search->arch, &request->frames[frame].registers,
                                              request->system(request->context), path->mode);
    struct retraced found = {frame, *entry, path->mode, .is_entry_sure = true};
    unsigned conflicts =
        history_solve(&search->history, path->registers, &now, space_memory(request->space), &found.initial);
    uint64_t link;
    cpu_state_forget(&found.initial, search->arch->pc);
    if (cpu_state_get(&found.initial, entry->link, &link))
        cpu_state_set(&found.initial, search->arch->pc, arch_wrap(search->arch, link - entry->link_offsets[0]));
    /* Any code may call a helper, and only the return address shows that this entry did. */
    if (!path->helper_return || conflicts == 0)
        keep_best(search, &found, conflicts + contradicts_entry(search, &found.initial));
}

static void visit_frames(struct search *search, const struct path *path, bool is_exact)
{
    const struct retrace_request *request = search->request;
    for (size_t i = 0; i < request->frame_count; i++) {
        const struct unspool_frame *frame = &request->frames[i].frame;
        if (frame->pc != path->at.address || frame->exact_pc != is_exact)
            continue;
        search->reached |= BIT(i);
        if (search->entry && !(search->ignored & BIT(i)) &&
            (request->mode == CPU_MODE_UNKNOWN || request->mode == path->mode))
            solve(search, path, i);
    }
}

/* Some of what an entry calls keeps no calling convention. */
enum callee {
    CALLEE_FUNCTION,
    CALLEE_HELPER, /* it does part of the entry's work: it changes modes, fills the caller's frame or leaves SP moved */
    CALLEE_JUMPED_TO, /* it drops its return address. An Xtensa's call reaches further than its jump */
};

struct callee_scan {
    int64_t moved; /* SP */
    bool has_used_link;
};

static enum callee judge_operation(const struct unspool_arch *arch, const struct operation *step,
                                   struct callee_scan *scan)
{
    bool stores = step->kind == OPERATION_STORE;
    scan->has_used_link |= step->base == arch->link || step->index == arch->link || (stores && step->reg == arch->link);
    if (step->reg == SYSTEM_MODE && step->base == REGISTER_NONE)
        return CALLEE_HELPER;
    if (stores && step->base == arch->sp && arch->preserved & BIT(step->reg % 64) && scan->moved + step->immediate >= 0)
        return CALLEE_HELPER;
    if (step->reg == arch->sp && step->kind == OPERATION_ADD && step->base == step->reg)
        scan->moved += step->immediate;
    bool writes_link = step->kind == OPERATION_CLOBBER ? (uint64_t)step->immediate & BIT(arch->link)
                                                       : !stores && step->reg == arch->link;
    return writes_link && !scan->has_used_link ? CALLEE_JUMPED_TO : CALLEE_FUNCTION;
}

static enum callee judge_callee(struct search *search, struct code_point at, unsigned mode)
{
    struct instruction next;
    struct callee_scan scan = {0};
    for (unsigned count = 0; count < HELPER_LENGTH_LIMIT && privileged_decode(&search->code, at, mode, &next) &&
                             !instruction_is_call(&next);
         count++) {
        for (unsigned i = 0; i < next.operation_count; i++) {
            enum callee kind = judge_operation(search->arch, &next.operations[i], &scan);
            if (kind != CALLEE_FUNCTION)
                return kind;
        }
        bool is_always = next.condition == CONDITION_ALWAYS;
        if (is_always && next.flow != FLOW_NEXT && next.flow != FLOW_JUMP)
            return next.flow == FLOW_RETURN && scan.moved != 0 ? CALLEE_HELPER : CALLEE_FUNCTION;
        at = is_always && next.flow == FLOW_JUMP ? (struct code_point){next.target, next.target_mode}
                                                 : (struct code_point){at.address + next.length, next.next_mode};
    }
    return CALLEE_FUNCTION;
}

/* What follows a call that never returns is some other code. */
static bool begins_other_code(struct search *search, uint64_t address)
{
    struct unspool_module *module = code_module_at(&search->code, address);
    struct module_function function;
    uint64_t next;
    for (size_t i = 0; i < search->entries->count; i++)
        if (search->entries->items[i].at.address == address)
            return true;
    return module && module_function_before(module, address, &function, &next) && function.size &&
           arch_code_pointer(search->arch, function.pointer, 0).address == address;
}

static bool call(struct search *search, struct path *path, const struct instruction *instruction)
{
    const struct unspool_arch *arch = search->arch;
    struct term pointer = path->registers[REGISTER_TARGET];
    bool is_direct = instruction->flow == FLOW_CALL;
    struct code_point target = is_direct ? (struct code_point){instruction->target, instruction->target_mode}
                                         : arch_code_pointer(arch, pointer.offset, path->at.mode);
    enum callee kind = search->entry && (is_direct || pointer.node == NODE_ZERO)
                           ? judge_callee(search, target, path->mode)
                           : CALLEE_FUNCTION;
    if (kind == CALLEE_JUMPED_TO || (kind == CALLEE_HELPER && !path->helper_return)) {
        if (kind == CALLEE_HELPER)
            path->helper_return = path->at.address;
        path->at = target;
        return true;
    }
    clobber(search, path, ~(arch->preserved | arch->ambient | BIT(arch->sp)));
    note_store(search, path, (struct past_store){get(search, path, arch->sp), term_constant(0), 0, false});
    visit_frames(search, path, false);
    return !begins_other_code(search, path->at.address);
}

/* The path is already past the instruction. False if it ends. */
static bool transfer(struct search *search, struct path *path, const struct instruction *instruction)
{
    struct term target = path->registers[REGISTER_TARGET];
    if (instruction_is_call(instruction))
        return call(search, path, instruction);
    if (instruction->flow == FLOW_JUMP)
        path->at = (struct code_point){instruction->target, instruction->target_mode};
    else if (instruction->flow == FLOW_TRAP)
        return false;
    else if (instruction->flow == FLOW_JUMP_INDIRECT || instruction->flow == FLOW_RETURN)
        path->at = target.node == NODE_ZERO ? arch_code_pointer(search->arch, target.offset, path->at.mode)
                                            : (struct code_point){0};
    if (path->at.address == path->helper_return)
        path->helper_return = 0;
    return path->at.address;
}

static void follow(struct search *search, struct path *path);

/* Follows a copy of the path on which `test` holds. */
static void fork_path(struct search *search, const struct path *path, const struct past_test *test)
{
    struct history *history = &search->history;
    struct history_counts counts = history->counts;
    struct path copy = *path;
    if (test)
        history->tests[history->counts.tests++] = *test;
    copy.forks++;
    follow(search, &copy);
    history->counts = counts;
}

/* A handler goes into the interrupted mode for a moment, to fetch its SP. Each mode is tried. */
static bool switch_mode(struct search *search, struct path *path)
{
    struct term status = TAKE(path->registers[SYSTEM_MODE], unnamed);
    if (status.node == NODE_UNNAMED)
        return true;
    if (status.node == NODE_ZERO)
        return (path->mode = privileged_mode_of(search->cpu, status.offset)) != CPU_MODE_UNKNOWN;
    struct term mode = history_alu(&search->history, ALU_AND, status, term_constant(search->cpu->mode_mask));
    FOR_EACH_BIT (each, search->cpu->modes) {
        path->mode = (unsigned)each;
        fork_path(search, path, &(struct past_test){mode, term_constant(each), CONDITION_EQUAL, 4, false});
    }
    return false;
}

static bool is_implied(const struct history *history, struct past_test test)
{
    for (const struct past_test *past = history->tests; past < history->tests + history->counts.tests; past++)
        if (past->condition == test.condition && term_equal(past->left, test.left) &&
            term_equal(past->right, test.right))
            return true;
    return false;
}

/* If the condition is open, the way on which it fails is followed first. A loop on constants is left open after a few
 * rounds, so that what comes after it is reached. */
static bool condition_holds(struct search *search, struct path *path, const struct instruction *instruction,
                            unsigned visits)
{
    enum condition condition = instruction->condition, kind = condition & ~1U;
    if (condition <= CONDITION_NEVER)
        return condition == CONDITION_ALWAYS;
    struct flags *flags = instruction->flags == REGISTER_LOCAL_FLAGS ? &path->local_flags : &path->flags;
    if (!flags->is_known)
        *flags = (struct flags){
            {history_opaque(&search->history), history_opaque(&search->history), .size = 4}, true, false};
    struct past_test test = flags->compared, opposite = test;
    test.condition = condition;
    opposite.condition = condition ^ 1;
    bool is_told = flags->is_result ? kind == CONDITION_EQUAL : condition < CONDITION_OTHER;
    bool is_constant = test.left.node == NODE_ZERO && test.right.node == NODE_ZERO;
    bool is_looping = instruction->flow == FLOW_JUMP && instruction->target < path->at.address && visits > LOOP_VISITS;
    if (is_told && is_constant && !is_looping)
        return execute_comparison(condition, test.left.offset, test.right.offset, test.size * 8, test.is_signed);
    is_told &= !is_constant;
    if (is_told && (is_implied(&search->history, test) || is_implied(&search->history, opposite)))
        return is_implied(&search->history, test);
    fork_path(search, path, is_told ? &opposite : NULL);
    if (is_told)
        search->history.tests[search->history.counts.tests++] = test;
    path->forks++;
    return true;
}

static unsigned count_visit(struct search *search, const struct path *path)
{
    uint32_t key = (uint32_t)(path->at.address ^ (uint64_t)path->mode << 24);
    __typeof__(*search->visits) *visit = &search->visits[hash_u64(key) % VISIT_SLOTS];
    visit->count = visit->address == key ? visit->count + 1 : 1;
    visit->address = key;
    return visit->count;
}

static bool has_room(const struct search *search, const struct path *path)
{
    const struct history_counts *counts = &search->history.counts;
    return search->steps < STEP_LIMIT && path->forks < FORK_LIMIT &&
           counts->nodes + NODES_IN_INSTRUCTION < HISTORY_NODE_LIMIT &&
           counts->stores + INSTRUCTION_MAX_OPERATIONS < HISTORY_STORE_LIMIT;
}

/* Start-up code keeps no return address, so a path from reset that saves one has run on into a function. */
static bool saves_link(const struct unspool_arch *arch, const struct instruction *instruction)
{
    for (unsigned i = 0; i < instruction->operation_count; i++)
        if (instruction->operations[i].kind == OPERATION_STORE && instruction->operations[i].reg == arch->link)
            return true;
    return false;
}

static void follow(struct search *search, struct path *path)
{
    struct instruction instruction;
    for (unsigned visits; has_room(search, path) && (visits = count_visit(search, path)) <= VISIT_LIMIT &&
                          path->at.address != search->request->reset;
         search->steps++) {
        visit_frames(search, path, true);
        if (!privileged_decode(&search->code, path->at, path->mode, &instruction) ||
            (search->is_from_reset && saves_link(search->arch, &instruction)))
            return;
        path->at = (struct code_point){path->at.address + instruction.length, instruction.next_mode};
        bool is_predicated = instruction.traits & TRAIT_PREDICATED;
        if (is_predicated && !condition_holds(search, path, &instruction, visits))
            continue;
        operate_all(search, path, &instruction);
        if (!is_predicated && instruction.flow != FLOW_NEXT && !condition_holds(search, path, &instruction, visits))
            continue;
        if (!transfer(search, path, &instruction) || !switch_mode(search, path))
            return;
    }
}

static void begin_at(struct search *search, struct code_point at, unsigned mode)
{
    struct path path = {.at = at, .mode = mode};
    for (unsigned reg = 0; reg < SYSTEM_END; reg++)
        path.registers[reg] = (struct term){NODE_INITIAL + reg, 0};
    path.registers[SYSTEM_MODE] = unnamed;
    search->history.counts = (struct history_counts){.nodes = NODE_FIRST_MADE};
    search->steps = 0;
    search->reached = 0;
    memset(search->visits, 0, sizeof search->visits);
    follow(search, &path);
}

/* A handler may jump to a function that other code calls. In a handler the link register is the interrupted code's, and
 * the call before it does not lead here. */
static bool is_called(struct search *search, size_t frame, unsigned mode)
{
    const struct retrace_request *request = search->request;
    struct instruction call;
    struct code_point start;
    if (frame + 1 == request->frame_count)
        return false;
    search->entry = NULL;
    for (uint32_t set = 0; set <= (search->cpu == &privileged_arm); set++) {
        struct code_point after = {request->frames[frame + 1].frame.pc, set};
        if (code_call_before(&search->code, after, &start, &call) != STATUS_OK || call.flow != FLOW_CALL ||
            judge_callee(search, (struct code_point){call.target, call.target_mode}, mode) != CALLEE_FUNCTION)
            continue;
        begin_at(search, (struct code_point){call.target, call.target_mode}, mode);
        if (search->reached & BIT(frame))
            return true;
    }
    return false;
}

static struct search *begin(const struct retrace_request *request, const trap_entries *entries)
{
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return NULL;
    search->request = request;
    search->entries = entries;
    search->arch = search->history.arch = unspool_space_arch(request->space);
    search->cpu = privileged_cpu_of(search->arch);
    code_reader_begin(&search->code, request->space, space_memory(request->space));
    return search;
}

bool retrace_from_reset(struct unspool_space *space, struct code_point reset, const struct survey_frame *frame)
{
    const struct retrace_request request = {space, frame, 1, .reset = UINT64_MAX};
    const trap_entries none = {0};
    AUTO_FREE struct search *search = begin(&request, &none);
    if (!search)
        return false;
    search->is_from_reset = true;
    FOR_EACH_BIT (mode, search->cpu->reset_modes)
        if (!search->reached)
            begin_at(search, reset, (unsigned)mode);
    return search->reached;
}

bool retrace(const struct retrace_request *request, const trap_entries *entries, struct retraced *result)
{
    AUTO_FREE struct search *search = entries->count ? begin(request, entries) : NULL;
    if (!search)
        return false;
    for (;; search->ignored |= BIT(search->result.frame)) {
        search->conflicts = UINT_MAX;
        for (search->entry = entries->items; search->entry < entries->items + entries->count; search->entry++)
            begin_at(search, search->entry->at, search->entry->mode);
        *result = search->result;
        if (search->conflicts == UINT_MAX || !is_called(search, result->frame, result->mode))
            return search->conflicts != UINT_MAX;
    }
}
