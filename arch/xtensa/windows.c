/* The windowed ABI. A frame's a0 is its return address, with the size of the call in the top two bits. Its caller's a0
 * and a1 are still in the register file, or else have been spilled to the 16 bytes below this frame's SP. */
#include "arch/xtensa/xtensa.h"

#include "base/cursor.h"

enum {
    PANE = 4, /* the file rotates by this many registers at a time */
    SAVED_A0 = -16,
    SAVED_SP = -12,
    STACK_ALIGNMENT = 16,
    ADDRESS_BITS = 30,
    PS_WINDOWS_ON = 1 << 18,
    DISPATCHER_LIMIT = 192, /* bytes from where it makes up its return address to its last call */
};

/* The words of ESP-IDF's XtExcFrame, and the start of its XtSolFrame, which a task that yields leaves. */
enum {
    CONTEXT_EXIT,
    CONTEXT_PC,
    CONTEXT_PS,
    CONTEXT_A0,
    CONTEXT_SIZE_LIMIT = 512, /* bytes, with what the core's options add */
    SOLICITED_SIZE = 32,
};

/* Where Espressif's chips have code: a return address that cannot be checked is believed only there. */
static const struct range rom = {0x40000000, 0x40070000}, instruction_bus = {0x40000000, 0x44000000};

static bool read_value(const struct unspool_memory *memory, uint64_t address, unsigned size, uint64_t *value)
{
    return memory_read_integer(memory, &arch_xtensa, (uint32_t)address, size, value);
}

static void load_register(const struct unspool_memory *stack, uint64_t address, struct unspool_registers *registers,
                          unsigned number)
{
    uint64_t value;
    if (read_value(stack, address, 4, &value))
        registers_set(registers, number, value);
}

static unsigned call_size(uint64_t link)
{
    return (uint32_t)link >> ADDRESS_BITS;
}

/* A return stays in the gigabyte that it is in. */
static uint64_t return_address(uint64_t link, uint64_t pc)
{
    return pc >> ADDRESS_BITS << ADDRESS_BITS | zero_extend(link, ADDRESS_BITS);
}

/* WINDOWSTART marks the pane at which each frame in the file begins. A caller that is not where the return address
 * says is counted, and left unknown. */
static void take_live_callers(const struct window_file *file, unsigned panes, struct unspool_registers *registers)
{
    unsigned pane = (unsigned)registers->value[XTENSA_WINDOWBASE] % panes, count = 0;
    uint64_t others = zero_extend(registers->value[XTENSA_WINDOWSTART], panes) & ~BIT(pane);
    for (uint64_t link = registers->value[XTENSA_A0]; others; others &= ~BIT(pane)) {
        pane = (pane + panes - call_size(link)) % panes;
        unsigned number = XTENSA_FIRST_LIVE + count++, first = PANE * pane;
        if (!(others & BIT(pane)) || (file->known >> first & 3) != 3)
            break;
        link = file->value[first];
        registers_set(registers, number, (uint64_t)file->value[first + 1] << 32 | link);
    }
    registers_set(registers, XTENSA_LIVE_COUNT, count);
}

static void take_file(const struct window_file *file, struct unspool_registers *registers)
{
    if (!file->known || !registers_has(registers, XTENSA_WINDOWBASE) || !registers_has(registers, XTENSA_WINDOWSTART))
        return;
    /* The running frame is always in the file, so these are not the registers of a core that is laid out this way. */
    uint64_t base = registers->value[XTENSA_WINDOWBASE], start = registers->value[XTENSA_WINDOWSTART];
    if (base >= WINDOW_FILE_LIMIT / PANE || start >> WINDOW_FILE_LIMIT / PANE || !(start & BIT(base)))
        return;
    unsigned size = file->known >> WINDOW_FILE_LIMIT / 2 ? WINDOW_FILE_LIMIT : WINDOW_FILE_LIMIT / 2;
    for (unsigned number = 0; number < XTENSA_VISIBLE_COUNT; number++) {
        uint64_t physical = (base * PANE + number) % size;
        if (file->known & BIT(physical))
            registers_set(registers, number, file->value[physical]);
    }
    registers->known &= BIT(XTENSA_LIVE_COUNT) - 1;
    take_live_callers(file, size / PANE, registers);
}

static void put_physical(struct window_file *file, unsigned index, uint64_t value)
{
    file->value[index % WINDOW_FILE_LIMIT] = (uint32_t)value;
    file->known |= BIT(index % WINDOW_FILE_LIMIT);
}

/* A debugger takes a frame whose PS shows an exception for a vector's. Saved registers show the one that saved them. */
static void give_file(struct unspool_registers *registers, struct window_file *file)
{
    const unsigned panes = WINDOW_FILE_LIMIT / PANE;
    bool is_saved = !registers_has(registers, XTENSA_WINDOWSTART) || !registers->value[XTENSA_WINDOWSTART];
    unsigned pane = is_saved ? 0 : (unsigned)registers->value[XTENSA_WINDOWBASE] % panes;
    uint64_t start = BIT(pane), link = registers->value[XTENSA_A0];
    *file = (struct window_file){0};
    FOR_EACH_BIT (number, registers->known & (BIT(XTENSA_VISIBLE_COUNT) - 1))
        put_physical(file, pane * PANE + (unsigned)number, registers->value[number]);
    registers_set(registers, XTENSA_WINDOWBASE, pane);
    FOR_EACH_BIT (number, registers->known & ~(BIT(XTENSA_FIRST_LIVE) - 1)) {
        pane = (pane + panes - call_size(link)) % panes;
        start |= BIT(pane);
        put_physical(file, pane * PANE, link = (uint32_t)registers->value[number]);
        put_physical(file, pane * PANE + 1, registers->value[number] >> 32);
    }
    registers_set(registers, XTENSA_WINDOWSTART, start);
    if (is_saved)
        registers->value[XTENSA_PS] &= ~(uint64_t)XTENSA_PS_EXCEPTION;
}

/* The kernel spills every window before it leaves a task. */
static bool take_context(const struct unspool_memory *stack, uint64_t top, struct unspool_registers *registers)
{
    uint64_t exit, pc;
    if (!read_value(stack, top, 4, &exit) || !read_value(stack, top + 4UL * CONTEXT_PC, 4, &pc))
        return false;
    *registers = (struct unspool_registers){0};
    registers_set(registers, XTENSA_LIVE_COUNT, 0);
    registers_set(registers, XTENSA_PC, exit ? pc : return_address(pc, instruction_bus.start));
    if (!exit) {
        registers_set(registers, XTENSA_PS, PS_WINDOWS_ON);
        registers_set(registers, XTENSA_SP, (uint32_t)(top + SOLICITED_SIZE));
        load_register(stack, top + (uint64_t)SAVED_A0, registers, XTENSA_A0);
        return true;
    }
    load_register(stack, top + 4UL * CONTEXT_PS, registers, XTENSA_PS);
    for (unsigned number = 0; number < XTENSA_VISIBLE_COUNT; number++)
        load_register(stack, top + 4UL * (CONTEXT_A0 + number), registers, number);
    return registers_has(registers, XTENSA_SP);
}

static struct window_step stop(enum unspool_end end, const char *why)
{
    return (struct window_step){.end = end, .why = why};
}

static struct window_step refuse(const char *why)
{
    return stop(UNSPOOL_END_NO_METHOD, why);
}

static bool is_readable(const struct window_view *view, uint64_t address)
{
    uint64_t byte;
    return read_value(view->code, address, 1, &byte);
}

/* What the `entry` at an address takes from the stack; 0 if there is none. */
static uint64_t frame_size_at(const struct window_view *view, uint64_t address)
{
    uint64_t word;
    return address % 4 == 0 && read_value(view->code, address, 3, &word) && (word & 0xfff) == 0x136 ? (word >> 12) * 8
                                                                                                    : 0;
}

static bool decode_before(const struct window_view *view, uint64_t end, struct instruction *out)
{
    uint8_t bytes[XTENSA_CALL_LENGTH];
    struct code_point at = {(uint32_t)(end - sizeof bytes), 0};
    return memory_read(view->code, at.address, bytes, sizeof bytes) &&
           xtensa_decode(&arch_xtensa, (struct span){bytes, sizeof bytes}, at, out) == STATUS_OK &&
           out->length == sizeof bytes;
}

struct call {
    bool is_seen;    /* the code before the return address can be read */
    unsigned size;   /* 0 if that is no windowed call */
    uint64_t target; /* 0 if it is not known */
    bool is_direct;
};

/* A far call is a literal's load and then a call through it, though a branch may join the code between the two. */
static struct call call_before(const struct window_view *view, uint64_t address)
{
    struct call call = {.is_seen = is_readable(view, address - XTENSA_CALL_LENGTH)};
    struct instruction last, load;
    if (!decode_before(view, address, &last) || (last.flow != FLOW_CALL && last.flow != FLOW_CALL_INDIRECT))
        return call;
    call.size = last.link / PANE;
    call.is_direct = last.flow == FLOW_CALL;
    if (call.is_direct)
        call.target = last.target;
    else if (decode_before(view, address - XTENSA_CALL_LENGTH, &load) && load.operation_count == 2 &&
             load.operations[0].kind == OPERATION_SET && load.operations[1].reg == last.operations[0].base &&
             !read_value(view->code, (uint64_t)load.operations[0].immediate, 4, &call.target))
        call.target = 0;
    return call;
}

/* This ABI has no tail calls, so a direct call names the very function that is running. */
static const char *objection_to_call(const struct window_view *view, uint64_t pc, uint64_t address, uint64_t frame_size)
{
    struct call call = call_before(view, address);
    bool has_no_code = !range_holds(rom, pc) && !is_readable(view, pc - 1) && !is_readable(view, pc);
    if (!call.is_seen)
        return range_holds(has_no_code ? instruction_bus : rom, address)
                   ? NULL
                   : "the return address is neither in known code nor in the chip's ROM";
    if (!call.size)
        return "the return address does not follow a windowed call";
    return call.is_direct && (call.target > pc || frame_size_at(view, call.target) > frame_size)
               ? "the call before the return address cannot lead here"
               : NULL;
}

/* False if the caller's a1 cannot be had. */
static bool pop_window(const struct window_view *view, const struct unspool_registers *callee,
                       struct unspool_registers *caller)
{
    uint64_t count = callee->value[XTENSA_LIVE_COUNT], sp = callee->value[XTENSA_SP];
    *caller = (struct unspool_registers){0};
    registers_set(caller, XTENSA_LIVE_COUNT, count ? count - 1 : 0);
    if (!count) {
        load_register(view->stack, sp + (uint64_t)SAVED_A0, caller, XTENSA_A0);
        load_register(view->stack, sp + (uint64_t)SAVED_SP, caller, XTENSA_SP);
    } else if (registers_has(callee, XTENSA_FIRST_LIVE)) {
        registers_set(caller, XTENSA_A0, (uint32_t)callee->value[XTENSA_FIRST_LIVE]);
        registers_set(caller, XTENSA_SP, callee->value[XTENSA_FIRST_LIVE] >> 32);
    }
    for (unsigned number = XTENSA_FIRST_LIVE + 1; number < REGISTER_LIMIT; number++)
        if (registers_has(callee, number))
            registers_set(caller, number - 1, callee->value[number]);
    return registers_has(caller, XTENSA_SP);
}

/* Before it calls a handler, ESP-IDF's dispatcher makes its a0 look like a return to the interrupted instruction: it
 * reads an EPC register into it, and soon ends with `addx2 a0, aN, a0`. */
static bool is_in_dispatcher(const struct window_view *view, uint64_t pc)
{
    bool is_marked = false;
    uint64_t word;
    for (uint64_t at = pc - 3; pc - at < DISPATCHER_LIMIT && read_value(view->code, at, 3, &word); at--) {
        if (frame_size_at(view, at))
            return false;
        if (is_marked && (word & 0xfff8ff) == 0x03b000)
            return true;
        is_marked |= (word & 0xfff0ff) == 0x900000;
    }
    return false;
}

/* The interrupted registers lie below their own SP, at a distance that depends on the core. A printed backtrace has
 * none of them. */
static struct window_step cross_interrupt(const struct window_view *view, struct window_step step)
{
    uint64_t sp = step.caller.value[XTENSA_SP];
    bool has_stack = false;
    step.method = UNSPOOL_METHOD_EXCEPTION;
    step.why = "the interrupt dispatcher has chained its frame to the interrupted one";
    for (uint64_t size = STACK_ALIGNMENT; size <= CONTEXT_SIZE_LIMIT; size += STACK_ALIGNMENT) {
        struct unspool_registers saved;
        uint64_t word;
        has_stack |= read_value(view->stack, sp - size + 4UL * CONTEXT_PS, 4, &word);
        if (read_value(view->stack, sp - size + 4UL * (CONTEXT_A0 + XTENSA_SP), 4, &word) && word == sp &&
            take_context(view->stack, sp - size, &saved) && saved.value[XTENSA_SP] == sp &&
            saved.value[XTENSA_A0] == step.caller.value[XTENSA_A0] &&
            zero_extend(saved.value[XTENSA_PC] ^ step.caller.value[XTENSA_PC], ADDRESS_BITS) == 0) {
            step.caller = saved;
            return step;
        }
    }
    return has_stack || sp % STACK_ALIGNMENT || !sp
               ? refuse("the interrupt dispatcher does not lead to the registers that it saved")
               : step;
}

static struct window_step leave_frame(const struct window_view *view, const struct unspool_registers *callee,
                                      bool exact_pc)
{
    uint64_t link = callee->value[XTENSA_A0], pc = callee->value[XTENSA_PC], sp = callee->value[XTENSA_SP];
    if (!registers_has(callee, XTENSA_A0))
        return stop(UNSPOOL_END_UNREADABLE, "the stack that holds the return address cannot be read");
    if (!link)
        return stop(UNSPOOL_END_OUTERMOST, NULL);
    if (!call_size(link))
        return refuse("the return address is not that of a windowed call");
    bool is_live = callee->value[XTENSA_LIVE_COUNT];
    struct window_step step = {.method = UNSPOOL_METHOD_FRAME_POINTER,
                               .why = is_live ? "the caller's window is still in the register file"
                                              : "the caller's window was spilled below this frame"};
    if (!pop_window(view, callee, &step.caller))
        return is_live ? refuse("the register file does not hold the window that the return address names")
                       : stop(UNSPOOL_END_UNREADABLE, "the stack that holds the caller's window cannot be read");
    uint64_t address = return_address(link, pc), caller_sp = step.caller.value[XTENSA_SP];
    registers_set(&step.caller, XTENSA_PC, address);
    if (is_in_dispatcher(view, pc))
        return exact_pc ? refuse("the interrupt dispatcher is between handlers") : cross_interrupt(view, step);
    if (caller_sp <= sp || (caller_sp - sp) % STACK_ALIGNMENT)
        return refuse("the caller's window holds no stack pointer above this frame");
    const char *objection = objection_to_call(view, pc, address, caller_sp - sp);
    return objection ? refuse(objection) : step;
}

/* Until `entry` has run, the window is the caller's. A wild call may have left the caller's gigabyte. */
static struct window_step undo_call(const struct window_view *view, const struct unspool_registers *callee,
                                    uint64_t link, enum unspool_method method)
{
    if (!link && method != UNSPOOL_METHOD_BAD_CALL)
        return stop(UNSPOOL_END_OUTERMOST, NULL);
    uint64_t pc = callee->value[XTENSA_PC], address = return_address(link, pc);
    if (!is_readable(view, address - 1))
        address = return_address(link, instruction_bus.start);
    const char *objection = objection_to_call(view, pc, address, UINT64_MAX);
    struct window_step step = {.method = method, .why = "the call has yet to rotate the window", .caller = *callee};
    step.caller.known &= ~(BIT(XTENSA_EXCCAUSE) | BIT(XTENSA_EXCVADDR));
    registers_set(&step.caller, XTENSA_PC, address);
    return objection ? refuse(objection) : step;
}

/* With no code to look at, the register that a call would just have set may instead be left from an earlier one. */
static struct window_step leave_unseen(const struct window_view *view, const struct unspool_registers *callee,
                                       uint64_t link)
{
    uint64_t pc = callee->value[XTENSA_PC], address = return_address(link, pc);
    struct call last = call_before(view, address);
    if (last.target == pc)
        return undo_call(view, callee, link, UNSPOOL_METHOD_FRAME_POINTER);
    struct call own = call_before(view, return_address(callee->value[XTENSA_A0], pc));
    bool is_left_over = last.is_seen ? !last.size || last.target || (own.target && !is_readable(view, own.target))
                                     : address == pc || !range_holds(instruction_bus, address);
    return is_left_over ? leave_frame(view, callee, true)
                        : refuse("the code is in no file, and may have been stopped before its `entry`: give --rom");
}

static struct window_step leave_interrupted(const struct window_view *view, const struct unspool_registers *callee)
{
    uint64_t pc = callee->value[XTENSA_PC];
    unsigned size = bit_field((uint32_t)callee->value[XTENSA_PS], 17, 16);
    uint64_t link = callee->value[(size_t)PANE * size];
    bool has_link = registers_has(callee, XTENSA_PS) && size && registers_has(callee, PANE * size);
    bool was_called = has_link && call_size(link) == size;
    if (frame_size_at(view, pc))
        return was_called || (has_link && !link)
                   ? undo_call(view, callee, link, UNSPOOL_METHOD_FRAME_POINTER)
                   : refuse("the function is at its `entry`, and the register that its call linked is not known");
    if (is_readable(view, pc))
        return leave_frame(view, callee, true);
    if (!range_holds(instruction_bus, pc))
        return was_called ? undo_call(view, callee, link, UNSPOOL_METHOD_BAD_CALL)
                          : refuse("the pc is not in code, and no call led there");
    return was_called && pc % 4 == 0 ? leave_unseen(view, callee, link) : leave_frame(view, callee, true);
}

/* Registers with no file come from a handler that has spilled the windows only if they show the exception. */
static struct window_step step_out(const struct window_view *view, const struct unspool_registers *callee,
                                   bool exact_pc)
{
    struct unspool_registers frame = *callee;
    uint64_t ps = registers_has(callee, XTENSA_PS) ? callee->value[XTENSA_PS] : PS_WINDOWS_ON;
    if (!registers_has(callee, XTENSA_SP))
        return stop(UNSPOOL_END_UNREADABLE, "the stack pointer is not known");
    if (!registers_has(callee, XTENSA_LIVE_COUNT)) {
        if (!(ps & XTENSA_PS_EXCEPTION))
            return refuse("callers may still be in the register file: give windowbase, windowstart and ar0 to ar63");
        registers_set(&frame, XTENSA_LIVE_COUNT, 0);
    } else if (exact_pc && registers_has(callee, XTENSA_WINDOWSTART) && callee->value[XTENSA_WINDOWSTART] &&
               (ps & (XTENSA_PS_EXCEPTION | PS_WINDOWS_ON)) != PS_WINDOWS_ON) {
        return refuse("the CPU is in an exception vector or has its windows off, so a0 is no return address");
    }
    return exact_pc ? leave_interrupted(view, &frame) : leave_frame(view, &frame, false);
}

/* A dump starts at a yielding task's SP, just above its first return address. The next one is there. */
static struct window_step skip(const struct window_view *view, const struct unspool_registers *callee)
{
    struct unspool_registers lost;
    struct window_step step = {.method = UNSPOOL_METHOD_SEARCH};
    bool is_found = !registers_has(callee, XTENSA_A0) && registers_has(callee, XTENSA_LIVE_COUNT) &&
                    pop_window(view, callee, &lost) && call_size(lost.value[XTENSA_A0]) &&
                    pop_window(view, &lost, &step.caller) && callee->value[XTENSA_SP] < lost.value[XTENSA_SP] &&
                    lost.value[XTENSA_SP] < step.caller.value[XTENSA_SP];
    if (!is_found)
        return refuse(NULL);
    registers_set(&step.caller, XTENSA_PC, return_address(lost.value[XTENSA_A0], callee->value[XTENSA_PC]));
    return call_before(view, step.caller.value[XTENSA_PC]).size ? step : refuse(NULL);
}

const struct register_windows xtensa_windows = {"ar", take_file, give_file, take_context, step_out, skip};
