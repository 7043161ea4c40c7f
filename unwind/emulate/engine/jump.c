#include "unwind/emulate/engine/jump.h"

#include "unwind/emulate/engine/abi_checks.h"
#include "unwind/emulate/engine/exits.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/linkage.h"
#include "unwind/emulate/engine/memory.h"

enum {
    UNBOUNDED_TABLE_LIMIT = 1024,
    FUNCTION_REACH = 128 << 10, /* how far a case can be from its jump, where the function's end is not known */
    RANGE_CHECK_REACH = 64,     /* how far before its jump a range check plainly belongs to it */
    COMPUTED_JUMP_LIMIT = 256,
    POPPED_WORD_LIMIT = 5,
};

/* With the function's bounds known, a jump to another function's start is a tail call, and as good as a return. */
static void note_leaving(struct run *run, struct code_point target)
{
    struct function other;
    if (run->round > 0 || !run->emulator->function_at(run->emulator, target, &other) || !other.end)
        return;
    run->evidence.returns |= other.start.address == target.address;
}

void run_jump(struct run *run, struct code_point target, bool conditional)
{
    bool may_leave =
        function_holds(&run->function, run->address) ? !function_holds(&run->function, target.address) : !conditional;
    bool is_distant = run->kind == RUN_FROM_ENTRY && may_leave && (run->is_root || run_is_as_on_entry(run));
    if (is_distant)
        abi_check_registers(run);
    run->evidence.tail_calls |= is_distant && !run->is_root && run->state.history.outer_call;
    if (is_distant && run->function.end && !run->is_root)
        note_leaving(run, target);
    run_flow_to(run, target, is_distant ? EDGE_DISTANT : EDGE_PLAIN);
}

static bool is_near(const struct run *run, uint64_t address)
{
    if (run->kind == RUN_FROM_ENTRY && function_holds(&run->function, run->address))
        return function_holds(&run->function, address);
    return address - run->address + FUNCTION_REACH < 2U * FUNCTION_REACH;
}

static bool is_code(const struct run *run, uint64_t address)
{
    if (address % run->arch->instruction_alignment)
        return false;
    return run->module ? range_holds(module_layout(run->module)->text, address) : is_near(run, address);
}

static bool follow_table(struct run *run, struct value entry, uint32_t mode)
{
    struct symbol table = *run_symbol(run, entry.symbol);
    /* Any case leads to a return if the default does not, but a path that leaves the table is no path at all. */
    unsigned count = table.count ? table.count : run->kind == RUN_FROM_ENTRY ? UNBOUNDED_TABLE_LIMIT : 1;
    uint64_t table_end = UINT64_MAX;
    unsigned followed = 0;
    /* A switch with no default has no range check, and then the bound is that of some earlier comparison. */
    bool is_checked = (uint16_t)(run->address - run->state.history.bound_at) < RANGE_CHECK_REACH;
    run->state.history.bound = 0;
    if (!run->first_switch)
        run->first_switch = run->address;
    for (uint64_t address = table.address; followed < count && address < table_end; address += table.size, followed++) {
        uint64_t word;
        if (--run->fuel < 0 || !run_read_fixed(run, address, table.size, table.is_signed, &word))
            break;
        struct code_point target =
            arch_code_pointer(run->arch, ((word | table.made_odd) << entry.shift) + entry.offset, mode);
        bool near = is_near(run, target.address);
        if (!is_code(run, target.address) || (!table.count && !near))
            break;
        /* A table that lies among the code ends where its first case begins. */
        if (target.address > table.address)
            table_end = MIN(table_end, target.address);
        for (unsigned i = 0; near && i < table.size && is_near(run, address); i++)
            run_mark(run, address + i, TAG_DATA);
        bool is_own = table.count && !run->doubts_tables && (near || !run_is_as_on_entry(run));
        run_flow_to(run, target, is_own ? EDGE_PLAIN : EDGE_GUESSED);
        if (run->kind == RUN_FORWARD && !is_checked)
            run->state.history.marks |= MARK_UNSURE;
    }
    return followed > 0 && table.count && !run->doubts_tables && (followed == count || table_end != UINT64_MAX);
}

/* A jump into a row of equally long pieces of code. */
static bool follow_computed(struct run *run, struct value target, uint32_t mode)
{
    unsigned count = run->state.history.bound ? run->state.history.bound : target.count;
    if (!count || count > COMPUTED_JUMP_LIMIT || target.shift > 8 ||
        BIT(target.shift) < MAX(run->arch->instruction_alignment, 2U))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        struct code_point piece = arch_code_pointer(run->arch, target.offset + (i << target.shift), mode);
        if (!is_near(run, piece.address) || !is_code(run, piece.address))
            return false;
        run_flow_to(run, piece, EDGE_PLAIN);
    }
    return true;
}

static void lose_track(struct run *run)
{
    if (run->kind != RUN_FROM_ENTRY)
        return;
    run->evidence.open = true;
    abi_check_registers(run);
    abi_check_throw(run);
    run->evidence.jumps_soundly |= run->function.link == run->arch->link && !run_pushed(run) &&
                                   (abi_saved_registers(run) & BIT(run->function.link));
    run->lost_frameless_jump |= run->round == 0 && run_is_as_on_entry(run);
    if (run->round == 0 && !run->stop_key && !run_is_as_on_entry(run)) {
        struct kept_state *state = state_keep(&run->state, run->arch, run->lost_jump, run->emulator->scratch);
        run->lost_jump = state ? state : run->lost_jump;
    }
}

/* Going forward, a jump to a word that was just popped is a return in all but name. */
static bool is_return_address(const struct run *run, struct value target)
{
    if (run->kind != RUN_FORWARD)
        return value_is_initial(target, run_return_symbol(run));
    const struct unspool_arch *arch = run->arch;
    const struct symbol *word = run_loaded_word(run, target);
    if (!word || !value_based_on(run_sp(run), word->base))
        return false;
    uint64_t popped = run_sp(run).offset - word->address;
    if (arch->link == REGISTER_NONE)
        return popped == arch->address_size;
    /* Spilled arguments may be dropped with it. 32-bit code may do so with the link register untouched. */
    return popped > 0 && popped <= POPPED_WORD_LIMIT * arch->address_size &&
           (!value_based_on(run->state.registers[arch->link], arch->link) || arch->address_size == 4);
}

void run_indirect_jump(struct run *run, struct value target, uint32_t mode, bool is_return, unsigned traits)
{
    if (target.kind == VALUE_CONSTANT) {
        run_jump(run, arch_code_pointer(run->arch, target.offset, mode), false);
    } else if (target.kind == VALUE_GLOBAL) {
        linkage_jump(run, target, mode);
    } else if ((is_return && target.kind != VALUE_ENTRY) || is_return_address(run, target)) {
        if (run->kind == RUN_FROM_ENTRY)
            abi_check_return(run, target, traits);
        else
            exit_by_return(run, target, traits);
    } else {
        bool is_table = target.kind == VALUE_ENTRY && target.symbol;
        if (is_table ? follow_table(run, target, mode)
                     : target.kind == VALUE_INDEX && follow_computed(run, target, mode))
            return;
        lose_track(run);
        if (run->kind != RUN_FROM_ENTRY)
            exit_by_jump(run, target, false);
    }
}
