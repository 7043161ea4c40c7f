/* A value is unknown, a constant of the code, or sure: that is, it comes from the state that is being resumed. Where a
 * branch depends on an unknown value both ways are tried, and all that end with a sure pc and SP have to agree. */
#include "target/firmware/resume.h"

#include "arch/aarch64/aarch64.h"
#include "arch/arm/cortex_m.h"
#include "arch/execute.h"
#include "arch/riscv/riscv.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/map.h"
#include "unwind/code.h"

#include <string.h>

enum {
    STEP_LIMIT = 20000,
    STORE_LIMIT = 128,
    PENDING_LIMIT = 32,
    SEEN_LIMIT = 256,
    CALLEE_SCAN_LIMIT = 256,
    EXIT_ROUTINE_LIMIT = 32,
    STACKED_PC = 24,
    ARM_SUPERVISOR = 0x13,
    AARCH64_EL1H = 5,
    SCRATCH_STACK = 0x7f000000, /* the handler's own; it is never read from the chip */
};

#define RETURN_TO_TASK 0xfffffffdU

enum trust {
    UNKNOWN,
    CONSTANT,
    SURE,
};

/* These have no padding, so that a path can be hashed. */
struct value {
    uint64_t bits; /* 0 if unknown */
    uint64_t trust;
};

struct store {
    uint64_t address;
    uint64_t size;
    struct value value;
};

struct flags {
    struct value left, right;
    uint16_t is_signed;
    uint16_t real;      /* MODE_CONDITION_KNOWN and the four flags, shifted down, while they are the CPU's own */
    uint32_t is_result; /* they only tell whether `left` is zero or negative */
};

struct path {
    uint64_t address;
    uint32_t mode;
    uint16_t cpu_mode;
    uint16_t has_called;
    uint32_t depth; /* of the calls that were entered */
    uint32_t store_count;
    struct flags flags, local_flags;
    struct value registers[SYSTEM_END]; /* by their homes */
    struct store stores[STORE_LIMIT];
};

struct run {
    const struct unspool_arch *arch;
    const struct privileged_cpu *cpu;  /* or NULL */
    const struct task_switch *request; /* NULL to go on from a real frame, with every variable as it is */
    struct code_reader code;
    struct path path;
    struct path pending[PENDING_LIMIT];
    unsigned pending_count;
    uint64_t seen[SEEN_LIMIT];
    unsigned seen_count;
    bool has_result;
    struct cpu_state result;
    const char *why;
    struct pending_stores *stores; /* or NULL */
};

static struct value make(const struct run *run, uint64_t bits, uint64_t trust)
{
    return trust ? (struct value){arch_wrap(run->arch, bits), trust} : (struct value){0};
}

static struct value *place_of(struct run *run, unsigned reg)
{
    return &run->path.registers[privileged_home(run->cpu, run->path.cpu_mode, reg)];
}

static struct value held(struct run *run, unsigned reg)
{
    return reg != REGISTER_NONE ? *place_of(run, reg) : (struct value){0, CONSTANT};
}

static uint64_t combined_trust(struct value a, struct value b)
{
    return a.trust && b.trust ? MAX(a.trust, b.trust) : UNKNOWN;
}

static struct value load(struct run *run, struct value address, unsigned size)
{
    const struct task_switch *request = run->request;
    const struct path *path = &run->path;
    uint64_t bits;
    if (!address.trust)
        return address;
    for (const struct store *store = path->stores + path->store_count; store-- > path->stores;)
        if (address.bits < store->address + store->size && store->address < address.bits + size)
            return store->address == address.bits && store->size == size ? store->value : (struct value){0};
    if (request && request->variable && address.bits == request->variable)
        return make(run, request->task, path->has_called || !request->is_set_by_call ? SURE : UNKNOWN);
    struct unspool_module *module = code_module_at(&run->code, address.bits);
    struct span constant =
        module && address.trust != SURE ? module_constant_bytes(module, address.bits, size) : (struct span){0};
    /* A segment that is both writable and executable has variables too, and those are sure in a real frame. */
    if (constant.size >= size && (request || !(module_segment_at(module, address.bits)->permissions & UNSPOOL_WRITE)))
        return make(run, bytes_load(constant.data, size, run->arch->big_endian), CONSTANT);
    /* A handler also reads its interrupt controller, by an address that is a constant of the code. */
    if (address.trust != SURE && (request || (run->cpu && run->cpu->home && !module)))
        return (struct value){0};
    if (memory_read_integer(run->code.memory, run->arch, address.bits, size, &bits))
        return make(run, bits, SURE);
    run->why = "its saved registers cannot be read";
    return (struct value){0};
}

static void store(struct path *path, struct value address, unsigned size, struct value value)
{
    if (!address.trust)
        return;
    struct store *place = path->stores;
    while (place < path->stores + path->store_count && (place->address != address.bits || place->size != size))
        place++;
    path->store_count += place == path->stores + path->store_count;
    *place = (struct store){address.bits, size, value};
}

static void note_store(const struct run *run, struct value address)
{
    struct pending_stores *stores = run->stores;
    for (size_t i = 0; stores && i < stores->count; i++)
        if (stores->addresses[i] == address.bits)
            return;
    if (stores && address.trust == SURE && stores->count < COUNT_OF(stores->addresses))
        stores->addresses[stores->count++] = address.bits;
}

/* With several cores the variable is an array, and the code adds its core's number, which may as well be 0. */
static struct value sum_of(const struct run *run, struct value base, struct value offset)
{
    struct value known = base.trust ? base : offset;
    if ((!base.trust || !offset.trust) && run->request && run->request->variable &&
        known.bits == run->request->variable)
        return known;
    return make(run, base.bits + offset.bits, combined_trust(base, offset));
}

static void clobber(struct run *run, uint64_t registers)
{
    FOR_EACH_BIT (reg, registers & (BIT(REGISTER_VALUE_LIMIT) - 1))
        *place_of(run, (unsigned)reg) = (struct value){0};
    if (registers & BIT(REGISTER_FLAGS))
        run->path.flags = (struct flags){0};
}

/* Gives the value that it computed, if any. */
static struct value operate(struct run *run, const struct operation *operation)
{
    struct path *path = &run->path;
    unsigned size = operation->size ? operation->size : run->arch->address_size;
    struct value left = held(run, operation->base), index = held(run, operation->index), result = {0};
    struct value right = make(run, (index.bits << operation->shift) + (uint64_t)operation->immediate, index.trust);
    switch (operation->kind) {
    case OPERATION_CLOBBER:
        clobber(run, (uint64_t)operation->immediate);
        return result;
    case OPERATION_COMPARE:
        *(operation->reg == REGISTER_LOCAL_FLAGS ? &path->local_flags : &path->flags) =
            (struct flags){left, right, operation->is_signed, 0, false};
        return result;
    case OPERATION_STORE:
    case OPERATION_SCRIBBLE:
        note_store(run, sum_of(run, left, right));
        store(path, sum_of(run, left, right), size,
              operation->kind == OPERATION_STORE ? held(run, operation->reg) : result);
        return result;
    case OPERATION_LOAD:
        result = size <= sizeof result.bits ? load(run, sum_of(run, left, right), size) : result;
        break;
    case OPERATION_ALU:
        result = make(run, execute_alu(operation->alu, left.bits, right.bits, size * 8), combined_trust(left, right));
        break;
    default:
        result = sum_of(run, left, right);
    }
    unsigned bits = MIN(size, 8U) * 8;
    result = make(run, operation->is_signed ? (uint64_t)sign_extend(result.bits, bits) : zero_extend(result.bits, bits),
                  result.trust);
    if (operation->reg != REGISTER_NONE)
        *place_of(run, operation->reg) = result;
    return result;
}

/* An instruction that computes a value and changes the flags in no way that is described, as tst does, sets them by it.
 */
static void operate_all(struct run *run, const struct instruction *instruction)
{
    bool sets_flags = false;
    struct value last = {0};
    for (const struct operation *operation = instruction->operations;
         operation < instruction->operations + instruction->operation_count; operation++) {
        sets_flags |= operation->kind == OPERATION_CLOBBER && (uint64_t)operation->immediate & BIT(REGISTER_FLAGS);
        last = operate(run, operation);
    }
    if (sets_flags)
        run->path.flags = (struct flags){last, {0, CONSTANT}, true, 0, true};
}

static void keep_for_later(struct run *run, const struct path *path)
{
    uint64_t hash = hash_bytes(0, path, offsetof(struct path, stores) + path->store_count * sizeof *path->stores);
    for (unsigned i = 0; i < run->seen_count; i++)
        if (run->seen[i] == hash)
            return;
    if (run->seen_count < SEEN_LIMIT && run->pending_count < PENDING_LIMIT) {
        run->seen[run->seen_count++] = hash;
        run->pending[run->pending_count++] = *path;
    }
}

static void move_past(struct path *path, const struct instruction *instruction)
{
    path->address += instruction->length;
    path->mode = instruction->next_mode;
}

/* If the condition is open, the way on which it fails is kept for later. */
static bool condition_holds(struct run *run, const struct instruction *instruction, bool *is_open)
{
    enum condition condition = instruction->condition;
    if (condition <= CONDITION_NEVER)
        return condition == CONDITION_ALWAYS;
    const struct flags *flags = instruction->flags == REGISTER_LOCAL_FLAGS ? &run->path.local_flags : &run->path.flags;
    if (flags->real)
        return run->arch->condition_holds(condition, flags->real & 15U);
    bool is_told = flags->is_result ? (condition & ~1U) == CONDITION_EQUAL || (condition & ~1U) == CONDITION_NEGATIVE
                                    : condition < CONDITION_OTHER;
    if (is_told && combined_trust(flags->left, flags->right))
        return execute_comparison(condition, flags->left.bits, flags->right.bits, run->arch->address_size * 8U,
                                  flags->is_signed);
    struct path other = run->path;
    move_past(&other, instruction);
    keep_for_later(run, &other);
    return *is_open = true;
}

/* A call is passed over, unless it is to code that loads SP, such as a routine that leaves the interrupt stack. A
 * function that never returns may be followed by any other, so the search also ends where its symbol does. */
static bool loads_stack_pointer(struct run *run, struct code_point at)
{
    struct unspool_module *module = code_module_at(&run->code, at.address);
    uint64_t end = UINT64_MAX;
    struct instruction instruction;
    if (module)
        module_function_before(module, at.address, &(struct module_function){0}, &end);
    for (unsigned count = 0; count < CALLEE_SCAN_LIMIT && at.address < end &&
                             code_decode(&run->code, at, &instruction) == STATUS_OK && instruction.flow != FLOW_RETURN;
         count++) {
        for (unsigned i = 0; i < instruction.operation_count; i++)
            if (instruction.operations[i].kind == OPERATION_LOAD && instruction.operations[i].reg == run->arch->sp)
                return true;
        at = (struct code_point){at.address + instruction.length, instruction.next_mode};
    }
    return false;
}

static void go(struct path *path, struct code_point to)
{
    path->address = to.address;
    path->mode = to.mode;
}

static void call(struct run *run, const struct instruction *instruction, const struct code_point *target)
{
    const struct unspool_arch *arch = run->arch;
    struct path *path = &run->path;
    if (target && path->depth == 0 && loads_stack_pointer(run, *target)) {
        path->depth++;
        go(path, *target);
        return;
    }
    clobber(run, ~(arch->preserved | arch->ambient | BIT(arch->sp)));
    path->has_called = true;
    move_past(path, instruction);
}

static size_t read_as_stored(void *context, uint64_t address, void *buffer, size_t size)
{
    struct run *run = context;
    struct value value =
        size <= sizeof value.bits ? load(run, (struct value){address, SURE}, (unsigned)size) : (struct value){0};
    if (value.trust)
        bytes_store(buffer, size, run->arch->big_endian, value.bits);
    return value.trust ? size : 0;
}

static void record(struct run *run, const struct cpu_state *state)
{
    if (!TAKE(run->has_result, true))
        run->result = *state;
    cpu_state_intersect(&run->result, state);
}

/* A kernel may leave it in the pc of a task's first frame. The hardware never stacks it, and ignores it. */
static void drop_thumb_bit(struct run *run)
{
    struct value psp = run->path.registers[CORTEX_M_PSP], place = make(run, psp.bits + STACKED_PC, psp.trust);
    struct value pc = load(run, place, 4), xpsr = load(run, make(run, place.bits + 4, place.trust), 4);
    if (xpsr.bits == CORTEX_M_XPSR_THUMB)
        store(&run->path, place, 4, make(run, pc.bits & ~UINT64_C(1), pc.trust));
}

static struct cpu_state present_state(const struct run *run)
{
    struct cpu_state state = {.mode = run->path.cpu_mode};
    for (unsigned reg = 0; reg < SYSTEM_MODE; reg++)
        if ((reg < run->arch->register_count || is_system_register(reg)) &&
            run->path.registers[reg].trust >= (run->request ? SURE : CONSTANT))
            cpu_state_set(&state, reg, run->path.registers[reg].bits);
    return state;
}

/* The register that a return from a trap takes the pc from no longer says anything. */
static void forget_link(const struct instruction *instruction, struct cpu_state *state)
{
    for (unsigned i = 0; i < instruction->operation_count; i++) {
        const struct operation *operation = &instruction->operations[i];
        if (operation->reg == REGISTER_TARGET && operation->kind == OPERATION_ADD && operation->base >= RISCV_MEPC)
            cpu_state_forget(state, operation->base);
    }
}

/* Whether a jump to `target` leaves the code. If so, what it resumes is recorded. */
static bool leaves(struct run *run, const struct instruction *instruction, struct value target)
{
    const struct unspool_arch *arch = run->arch;
    struct cpu_state state = present_state(run);
    registers_set(&state.registers, arch->pc, target.bits);
    forget_link(instruction, &state);
    bool has_stack = arch->cross_exception ? registers_has(&state.registers, CORTEX_M_PSP)
                                           : registers_has(&state.registers, arch->sp) || (run->cpu && run->cpu->home);
    if (run->request && arch->cross_exception)
        drop_thumb_bit(run);
    const char *why = NULL;
    enum crossing crossing =
        arch->cross_exception
            ? arch->cross_exception(&(struct unspool_memory){read_as_stored, run}, &state.registers, &why)
            : CROSSING_NONE;
    bool is_return = instruction->traits & TRAIT_EXCEPTION_RETURN ||
                     (run->request && !arch->cross_exception && target.trust == SURE);
    if (crossing == CROSSING_DONE || (is_return && has_stack && target.trust == SURE))
        record(run, &state);
    else if (crossing == CROSSING_FAILED && has_stack)
        run->why = why;
    return crossing != CROSSING_NONE || is_return;
}

static void switch_mode(struct run *run, const struct instruction *instruction)
{
    struct value status = TAKE(run->path.registers[SYSTEM_MODE], (struct value){0});
    for (unsigned i = 0; i < instruction->operation_count; i++)
        if (instruction->operations[i].reg == SYSTEM_MODE)
            run->path.cpu_mode =
                (uint16_t)(status.trust ? privileged_mode_of(run->cpu, status.bits) : CPU_MODE_UNKNOWN);
}

/* An Xtensa kernel leaves a task's frame by the routine that the frame names, and reaches that with a return. */
static bool is_exit_routine(struct run *run, struct code_point at)
{
    struct instruction next = {.flow = FLOW_NEXT};
    for (unsigned count = 0; count < EXIT_ROUTINE_LIMIT && run->cpu == &privileged_xtensa && next.flow == FLOW_NEXT &&
                             code_decode(&run->code, at, &next) == STATUS_OK;
         count++) {
        if (next.traits & TRAIT_EXCEPTION_RETURN)
            return true;
        at.address += next.length;
    }
    return false;
}

static bool branch(struct run *run, const struct instruction *instruction)
{
    struct path *path = &run->path;
    bool is_direct = instruction->flow == FLOW_JUMP || instruction->flow == FLOW_CALL;
    struct value pointer = path->registers[REGISTER_TARGET];
    struct code_point target = is_direct ? (struct code_point){instruction->target, instruction->target_mode}
                                         : arch_code_pointer(run->arch, pointer.bits, path->mode);
    if (instruction_is_call(instruction)) {
        call(run, instruction, is_direct || pointer.trust ? &target : NULL);
        return true;
    }
    bool is_plain_return = instruction->flow == FLOW_RETURN && !(instruction->traits & TRAIT_EXCEPTION_RETURN);
    if (instruction->flow == FLOW_RETURN && path->depth > 0)
        path->depth--;
    else if (!is_direct && !(is_plain_return && pointer.trust && is_exit_routine(run, target)) &&
             (!pointer.trust || leaves(run, instruction, pointer) || instruction->flow == FLOW_RETURN))
        return false;
    bool is_stuck = target.address == path->address;
    go(path, target);
    return !is_stuck;
}

/* False when the path ends. */
static bool step(struct run *run)
{
    struct path *path = &run->path;
    struct instruction instruction;
    if (path->cpu_mode == CPU_MODE_UNKNOWN ||
        !privileged_decode(&run->code, (struct code_point){path->address, path->mode}, path->cpu_mode, &instruction) ||
        instruction.flow >= FLOW_SYSTEM_CALL || path->store_count + INSTRUCTION_MAX_OPERATIONS > STORE_LIMIT)
        return false;
    bool is_predicated = instruction.traits & TRAIT_PREDICATED, is_open = false;
    bool holds = !is_predicated || condition_holds(run, &instruction, &is_open);
    if (holds) {
        operate_all(run, &instruction);
        switch_mode(run, &instruction);
    }
    if (!is_predicated && instruction.flow != FLOW_NEXT)
        holds = condition_holds(run, &instruction, &is_open);
    bool goes_on = true;
    if (holds && instruction.flow != FLOW_NEXT)
        goes_on = branch(run, &instruction);
    else
        move_past(path, &instruction);
    clobber(run, ~(BIT(REGISTER_LIMIT) - 1) & ~BIT(REGISTER_FLAGS));
    path->local_flags = (struct flags){0};
    /* Both ways wait their turn, so that a loop on an unknown value is seen to repeat itself. */
    if (goes_on && is_open)
        keep_for_later(run, path);
    return goes_on && !is_open;
}

static struct run *begin(struct unspool_space *space, const struct unspool_memory *memory, struct code_point start)
{
    struct run *run = calloc(1, sizeof *run);
    if (run) {
        run->arch = unspool_space_arch(space);
        run->cpu = privileged_cpu_of(run->arch);
        code_reader_begin(&run->code, space, memory);
        go(&run->path, (struct code_point){start.address, start.mode & MODE_DECODER_MASK});
        if (start.mode & MODE_CONDITION_KNOWN && run->arch->condition_holds)
            run->path.flags.real = (uint16_t)(start.mode >> MODE_CONDITION_SHIFT);
    }
    return run;
}

static bool finish(struct run *run)
{
    for (unsigned steps = 0; steps < STEP_LIMIT; steps++) {
        if (step(run))
            continue;
        if (run->pending_count == 0)
            break;
        run->path = run->pending[--run->pending_count];
    }
    return registers_has(&run->result.registers, run->arch->pc);
}

/* A kernel's switch runs in supervisor mode, or on the stack of the level that the kernel has. */
static unsigned mode_of_switch(const struct unspool_arch *arch, unsigned present)
{
    if (arch == &arch_aarch64)
        return present == CPU_MODE_UNKNOWN || present == 0 ? AARCH64_EL1H : present | 1;
    return arch == &arch_arm ? ARM_SUPERVISOR : 0;
}

bool resume_task(struct unspool_space *space, const struct task_switch *request, struct unspool_registers *registers,
                 const char **why)
{
    const struct unspool_arch *arch = unspool_space_arch(space);
    AUTO_FREE struct run *run = begin(space, space_memory(space), arch_code_pointer(arch, request->code, 0));
    *why = "out of memory";
    if (!run)
        return false;
    run->request = request;
    run->why = "the kernel's context switch cannot be followed for it";
    struct value *start = run->path.registers;
    run->path.cpu_mode = (uint16_t)mode_of_switch(arch, request->cpu_mode);
    *place_of(run, arch->sp) = make(run, SCRATCH_STACK, CONSTANT);
    if (arch->cross_exception) {
        start[arch->link] = make(run, RETURN_TO_TASK, CONSTANT);
    } else if (run->cpu != &privileged_riscv) {
        start[0] = make(run, request->task, request->variable ? UNKNOWN : SURE);
    } else {
        start[RISCV_GP] = make(run, request->global_base, request->global_base ? CONSTANT : UNKNOWN);
        start[RISCV_A0] = make(run, request->task, request->variable ? UNKNOWN : SURE);
    }
    bool is_found = finish(run);
    *registers = cpu_state_view(arch, &run->result);
    is_found &= registers_has(registers, arch->sp);
    if (is_found && run->cpu == &privileged_riscv && request->global_base && !registers_has(registers, RISCV_GP))
        registers_set(registers, RISCV_GP, request->global_base);
    *why = run->why;
    return is_found;
}

static struct run *begin_in(struct unspool_space *space, const struct unspool_memory *memory,
                            const struct cpu_state *handler)
{
    struct run *run = begin(space, memory, arch_interrupted_at(unspool_space_arch(space), &handler->registers));
    if (!run)
        return NULL;
    uint64_t value;
    run->path.cpu_mode = (uint16_t)handler->mode;
    for (unsigned reg = 0; reg < SYSTEM_MODE; reg++)
        if (cpu_state_get(handler, reg, &value))
            run->path.registers[reg] = make(run, value, SURE);
    return run;
}

bool resume_from_state(struct unspool_space *space, const struct unspool_memory *memory,
                       const struct cpu_state *handler, struct cpu_state *resumed)
{
    AUTO_FREE struct run *run = begin_in(space, memory, handler);
    if (!run || !finish(run))
        return false;
    *resumed = run->result;
    return true;
}

struct pending_stores resume_list_stores(struct unspool_space *space, const struct unspool_registers *handler)
{
    struct pending_stores stores = {0};
    struct cpu_state state =
        cpu_state_of_frame(unspool_space_arch(space), handler, &(struct system_registers){0}, CPU_MODE_UNKNOWN);
    AUTO_FREE struct run *run = begin_in(space, space_memory(space), &state);
    if (run) {
        run->stores = &stores;
        finish(run);
    }
    return stores;
}

bool resume_from_trap(struct unspool_space *space, const struct unspool_memory *memory,
                      const struct unspool_registers *handler, struct unspool_registers *registers)
{
    const struct unspool_arch *arch = unspool_space_arch(space);
    struct cpu_state state = cpu_state_of_frame(arch, handler, &(struct system_registers){0}, CPU_MODE_UNKNOWN);
    if (!resume_from_state(space, memory, &state, &state))
        return false;
    *registers = cpu_state_view(arch, &state);
    return registers_has(registers, arch->sp);
}
