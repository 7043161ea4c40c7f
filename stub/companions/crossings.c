/* Each frame has a slot among those addresses, by the low bits of its SP. */
#include "stub/companions/crossings.h"

#include "base/build_size.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "stub/companions/files.h"
#include "target/space.h"
#include "unwind/modules/bridges.h"
#include "unwind/synthesis/encode.h"

#include <string.h>

#define SLOTS_ADDRESS UINT64_C(0xffd00000)
#define RETURN_ADDRESS UINT64_C(0xffffff80)
/* Where a Cortex-M's handlers return to, and here every CPU's. */
#define EXCEPTION_RETURN ((struct range){0xffffff00, 0xffffffff})

enum {
    FRAME_LIMIT = 4096,
    SLOT_SIZE = 1024,
    SLOT_COUNT = 1024,
    SP_BITS = 4 * SLOT_COUNT - 4,
    SP_SHIFT = 8,
    /* A slot has the caller's registers by their numbers, and then these words for the frame's own row. */
    WORD_CFA = REGISTER_LIMIT,
    WORD_SP,
    WORD_RETURN,

    OP_UNSIGNED_CONSTANT = 0x10,
    OP_AND = 0x1a,
    OP_ADD_CONSTANT = 0x23,
    OP_SHIFT_LEFT = 0x24,
    OP_LITERAL_0 = 0x30,
    OP_REGISTER_0 = 0x70,
};

static bool returns_by_magic(const struct unspool_arch *arch)
{
    return arch->cross_exception;
}

static uint64_t slot_of(uint64_t sp)
{
    return SLOTS_ADDRESS + ((sp & SP_BITS) << SP_SHIFT);
}

/* A rule about a word of the frame's slot, whose address it works out as `slot_of` does. */
static struct rule slot_rule(const struct unspool_arch *arch, struct row *row, enum rule_kind kind, unsigned word)
{
    AUTO_BUFFER struct buffer code = {0};
    int column = arch_register_by_number(arch, arch->sp)->dwarf;
    buffer_add(&code, (uint8_t[]){(uint8_t)(OP_REGISTER_0 + column), 0, OP_UNSIGNED_CONSTANT}, 3);
    encode_uleb(&code, SP_BITS);
    buffer_add(&code, (uint8_t[]){OP_AND, OP_LITERAL_0 + SP_SHIFT, OP_SHIFT_LEFT, OP_ADD_CONSTANT}, 4);
    encode_uleb(&code, SLOTS_ADDRESS + (uint64_t)word * arch->address_size);
    if (code.failed || code.size > sizeof row->expressions - row->expression_size)
        return rule_undefined();
    struct rule rule = {.kind = (uint8_t)kind, .addend = (int16_t)code.size, .offset = row->expression_size};
    memcpy(row->expressions + row->expression_size, code.data, code.size);
    row->expression_size += (uint16_t)code.size;
    return rule;
}

/* For the frame between a handler and what it interrupted. */
static void make_exception_row(const struct unspool_arch *arch, struct row *row)
{
    row_begin(row, rule_undefined(), rule_saved(BASE_CFA, (int32_t)(arch->pc * arch->address_size)), ROW_SIGNAL_FRAME);
    row->cfa = slot_rule(arch, row, RULE_VALUE_EXPRESSION, 0);
    for (unsigned reg = 0; reg < arch->register_count; reg++)
        if (reg != arch->pc)
            row_set(row, reg, rule_saved(BASE_CFA, (int32_t)(reg * arch->address_size)));
}

/* For any code that has no other row. Its CFA is the true one, since gdb checks that callers' are further out. */
static void make_handler_row(const struct unspool_arch *arch, struct row *row)
{
    row_begin(row, rule_undefined(), rule_undefined(), 0);
    row->cfa = slot_rule(arch, row, RULE_SAVED_EXPRESSION, WORD_CFA);
    row->return_address = slot_rule(arch, row, RULE_SAVED_EXPRESSION, WORD_RETURN);
    row_set(row, arch->sp, slot_rule(arch, row, RULE_SAVED_EXPRESSION, WORD_SP));
    FOR_EACH_BIT (reg, arch->preserved & ~BIT(arch->sp))
        row_set(row, (unsigned)reg, slot_rule(arch, row, RULE_SAVED_EXPRESSION, (unsigned)reg));
}

/* gdb crosses a Cortex-M's exceptions by itself. lldb takes rows only from the file that holds the pc, and only there
 * does a handler return to an address outside the firmware's. */
bool crossings_are_needed(const struct connection *connection, const struct process *process)
{
    return process->space && space_bridges(process->space) &&
           (connection->dialect == DIALECT_LLDB) == returns_by_magic(process->cpu.arch);
}

bool crossings_make_file(struct connection *connection, struct unspool_module *program, struct companion *companion)
{
    const struct unspool_arch *arch = connection->target->processes->cpu.arch;
    struct row exception, handler;
    make_exception_row(arch, &exception);
    make_handler_row(arch, &handler);
    struct given_row rows[] = {{EXCEPTION_RETURN, &exception}, {module_layout(program)->text, &handler}};
    return companion_file_of_rows(connection, program, "<exception>", rows, returns_by_magic(arch) ? 1 : 2, companion);
}

bool crossings_own(struct connection *connection, uint64_t address)
{
    bool is_ours = address - SLOTS_ADDRESS < (uint64_t)SLOT_COUNT * SLOT_SIZE || range_holds(EXCEPTION_RETURN, address);
    return !IS_SMALL_BUILD && is_ours && companions_of(connection) && companions_of(connection)->has_crossings;
}

struct frame_slot {
    uint64_t address;
    uint64_t known; /* by word */
    uint8_t bytes[SLOT_SIZE];
};

static void put_word(const struct unspool_arch *arch, struct frame_slot *slot, unsigned word, uint64_t value)
{
    bytes_store(slot->bytes + (size_t)word * arch->address_size, arch->address_size, arch->big_endian, value);
    slot->known |= BIT(word);
}

/* `caller` is NULL where our walk ends, and then so does the debugger's. */
static void fill_slot(const struct unspool_arch *arch, const struct unspool_frame *frame,
                      const struct unspool_registers *caller, bool is_exception, struct frame_slot *slot)
{
    /* With no symbols gdb tells frames apart only by this, and a leaf's is its caller's SP. */
    put_word(arch, slot, WORD_CFA, frame->has_cfa && !is_exception ? frame->cfa : frame->sp + arch->address_size);
    if (!caller)
        return;
    FOR_EACH_BIT (reg, caller->known)
        put_word(arch, slot, (unsigned)reg, caller->value[reg]);
    put_word(arch, slot, WORD_SP, is_exception ? frame->sp : caller->value[arch->sp]);
    put_word(arch, slot, WORD_RETURN, is_exception ? RETURN_ADDRESS : caller->value[arch->pc]);
}

/* On a Cortex-M the debugger has unwound the handler itself, and so comes with the SP that the handler found. A leaf
 * has its caller's SP, so elsewhere the slot is that of the first frame that needs it. */
static bool asks_for(struct connection *connection, const struct unspool_frame *frame, bool is_exception,
                     uint64_t address)
{
    struct process *process = connection->target->processes;
    if (returns_by_magic(process->cpu.arch))
        return is_exception && slot_of(frame->has_cfa ? frame->cfa : frame->sp) == address;
    return slot_of(frame->sp) == address && !companions_have_row(companions_of(connection), process, frame->lookup_pc);
}

static struct unspool_walker *begin_walk(struct thread *thread)
{
    struct unspool_walker *walker = shared_walker();
    struct unspool_registers registers;
    if (!walker || !thread_registers(thread, &registers))
        return NULL;
    unspool_walk_begin(walker, thread->process->space, &registers,
                       &(struct unspool_walk_options){.max_frames = FRAME_LIMIT});
    return walker;
}

/* For an interrupted function whose return address is still in the link register, lldb before 21 takes the CPU's
 * present value of that, and so would invent a frame. `caller` is NULL if there is none. */
static bool misleads_lldb(struct process *process, const struct unspool_frame *frame, uint64_t link,
                          const struct unspool_frame *caller)
{
    const struct unspool_arch *arch = process->cpu.arch;
    uint64_t top;
    if (!frame->has_cfa || frame->cfa == frame->sp)
        return true;
    return caller && caller->pc == arch_code_pointer(arch, link, 0).address &&
           (process_read_words(process, frame->cfa - arch->address_size, &top, 1) != STATUS_OK || top != link);
}

/* The compiler's row for a handler says that it returns to its link register, and gdb prefers that to ours. */
static bool misses_our_rows(struct connection *connection, struct process *process, const struct unspool_frame *handler)
{
    const struct companions *companions = companions_of(connection);
    if (connection->dialect == DIALECT_LLDB)
        return !companions || !returns_by_magic(process->cpu.arch);
    return !returns_by_magic(process->cpu.arch) &&
           (!companions || companions_have_row(companions, process, handler->lookup_pc));
}

bool crossings_strand(struct connection *connection, struct thread *thread, struct unspool_registers *interrupted)
{
    struct process *process = thread->process;
    struct unspool_walker *walker = begin_walk(thread);
    struct unspool_frame callee = {0}, frame, caller;
    bool is_stranded = false;
    for (bool goes_on = walker && unspool_walk_step(walker, &frame); goes_on; callee = frame, frame = caller) {
        bool is_interrupted = frame.method == UNSPOOL_METHOD_EXCEPTION;
        if (is_interrupted)
            *interrupted = *unspool_walk_registers(walker);
        caller = frame;
        goes_on = unspool_walk_step(walker, &caller);
        is_stranded |=
            is_interrupted &&
            (misses_our_rows(connection, process, &callee) ||
             (connection->dialect == DIALECT_LLDB &&
              misleads_lldb(process, &frame, interrupted->value[process->cpu.arch->link], goes_on ? &caller : NULL)));
    }
    return is_stranded;
}

static void search_thread(struct connection *connection, struct thread *thread, struct frame_slot *slot)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    struct unspool_walker *walker = begin_walk(thread);
    struct unspool_frame frame, caller;
    for (bool goes_on = walker && unspool_walk_step(walker, &frame); goes_on; frame = caller) {
        caller = frame;
        goes_on = unspool_walk_step(walker, &caller);
        bool is_exception = goes_on && caller.method == UNSPOOL_METHOD_EXCEPTION;
        if (!asks_for(connection, &frame, is_exception, slot->address))
            continue;
        struct unspool_registers registers = *unspool_walk_registers(walker);
        struct unspool_frame next;
        if (connection->dialect != DIALECT_LLDB || !misleads_lldb(thread->process, &caller, registers.value[arch->link],
                                                                  unspool_walk_step(walker, &next) ? &next : NULL))
            fill_slot(arch, &frame, goes_on ? &registers : NULL, is_exception, slot);
        return;
    }
}

/* Both read a whole line. If that fails, gdb asks for the one word, so it need never get one that is not known. */
size_t crossings_read(struct connection *connection, struct thread *likeliest, uint64_t address, void *bytes,
                      size_t size)
{
    size_t offset = (size_t)(address % SLOT_SIZE), word_size = connection->target->processes->cpu.arch->address_size;
    struct frame_slot slot = {.address = address - offset};
    /* On ARM, gdb takes a frame whose code cannot be read for a linker's stub, and looks for no row. */
    if (address == RETURN_ADDRESS && size <= sizeof(uint32_t) && connection->dialect == DIALECT_GDB) {
        memset(bytes, 0, size);
        return size;
    }
    if (range_holds(EXCEPTION_RETURN, address) || offset / word_size > WORD_RETURN)
        return 0;
    if (likeliest)
        search_thread(connection, likeliest, &slot);
    for (struct thread *thread = NULL; !slot.known && (thread = target_next_thread(connection->target, thread));)
        search_thread(connection, thread, &slot);
    size_t end = connection->dialect == DIALECT_LLDB && size > word_size && slot.known ? SLOT_SIZE : offset;
    while (end / word_size <= WORD_RETURN && slot.known & BIT(end / word_size))
        end += word_size - end % word_size;
    size = MIN(size, end - offset);
    memcpy(bytes, slot.bytes + offset, size);
    return size;
}
