/* A handler's entry is undone if that can be, since it shows the very instruction that trapped and needs no return.
 * Once a handler has moved on to another task, only running it to its return shows anything. */
#include "target/firmware/traps.h"

#include "arch/arm/arm.h"
#include "target/files/executable.h"
#include "target/firmware/resume.h"
#include "target/firmware/retrace.h"
#include "unwind/elf/elf_bytes.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GUESS_LIMIT = 8,
    HANDLER_FRAME_LIMIT = 64,
    TABLE_ALIGNMENT = 32,
    LONGEST_INSTRUCTION = 4,
};

/* The state of one CPU, from its innermost frame outward. */
struct climb {
    struct firmware *firmware;
    const struct thread *thread;
    const struct unspool_arch *arch;
    const struct privileged_cpu *cpu;
    struct code_reader code;
    struct system_registers system;
    uint64_t unread; /* the system registers that the stub has not been asked for */
    unsigned mode;
    struct code_point reset; /* UINT64_MAX without an ELF file */
    uint64_t guesses[GUESS_LIMIT];
    size_t guess_count;
};

static void read_system(struct climb *climb, uint64_t wanted)
{
    const struct firmware *firmware = climb->firmware;
    if (firmware->read_system && (wanted &= climb->unread & ~climb->system.known))
        firmware->read_system(climb->thread, wanted, &climb->system);
    climb->unread &= ~wanted;
}

static const struct system_registers *all_of_system(void *context)
{
    struct climb *climb = context;
    read_system(climb, UINT64_MAX);
    return &climb->system;
}

static void add_guess(struct climb *climb, uint64_t address)
{
    for (size_t i = 0; i < climb->guess_count; i++)
        if (climb->guesses[i] == address)
            return;
    if (climb->guess_count < GUESS_LIMIT && address % TABLE_ALIGNMENT == 0 &&
        space_code_at(climb->code.space, address, NULL) == CODE_PRESENT)
        climb->guesses[climb->guess_count++] = address;
}

/* Few probes show a vector base. A table's shape tells only on 32-bit ARM, so elsewhere it needs a name. */
static void guess_tables(struct climb *climb)
{
    const struct firmware *firmware = climb->firmware;
    if (climb->cpu == &privileged_arm)
        add_guess(climb, firmware->exe ? executable_start(firmware->exe, true) + firmware->bias : 0);
    if (!firmware->exe || climb->cpu == &privileged_riscv)
        return;
    if (climb->cpu == &privileged_arm)
        add_guess(climb, climb->reset.address);
    struct elf_symbols symbols = elf_symbols_of_image(firmware->exe, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        struct image_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.type == STT_FILE || !symbol.name)
            continue;
        if (strcmp(symbol.name, "_UserExceptionVector") == 0)
            add_guess(climb, symbol.value + firmware->bias - 0x50);
        else if ((strcasestr(symbol.name, "vector") || strcasestr(symbol.name, "vecbase")) &&
                 !strcasestr(symbol.name, "end"))
            add_guess(climb, (symbol.value + firmware->bias) & ~UINT64_C(1));
    }
}

static bool undo_entry(struct climb *climb, const struct survey_frame *frames, size_t count, struct retraced *found)
{
    read_system(climb, climb->cpu->vector_bases);
    struct cpu_state state = cpu_state_of_frame(climb->arch, &frames->registers, &climb->system, climb->mode);
    struct vector_search vectors = {&climb->code, &state, climb->guesses, .guess_count = climb->guess_count};
    climb->cpu->find_entries(&vectors);
    struct retrace_request request = {climb->code.space,   frames, count, all_of_system, climb, state.mode,
                                      climb->reset.address};
    bool is_found = retrace(&request, &vectors.found, found);
    free(vectors.found.items);
    return is_found;
}

static bool is_trap_at(struct climb *climb, struct code_point at, enum flow flow)
{
    struct instruction instruction;
    return code_decode(&climb->code, at, &instruction) == STATUS_OK && instruction.flow == flow;
}

/* Without a status register, a symbol or the instruction that trapped has to tell. -1 if nothing does. */
static int is_thumb(struct climb *climb, const struct trap_entry *entry, const struct cpu_state *state)
{
    uint64_t pc = state->registers.value[ARM_PC], link = pc + entry->link_offsets[0], next;
    struct unspool_module *module = code_module_at(&climb->code, pc);
    struct module_function function;
    if (registers_has(&state->registers, ARM_STATUS))
        return (arch_interrupted_at(climb->arch, &state->registers).mode & ARM_MODE_THUMB) != 0;
    if (pc % 4 != 0)
        return true;
    pc = link - entry->link_offsets[1];
    if (module && module_function_before(module, pc, &function, &next) &&
        pc - (function.pointer & ~UINT64_C(1)) < function.size)
        return (function.pointer & 1) != 0;
    enum flow flow = entry->is_system_call ? FLOW_SYSTEM_CALL : FLOW_TRAP;
    bool as_thumb = is_trap_at(climb, (struct code_point){link - 2, ARM_MODE_THUMB}, flow);
    bool is_told = (entry->is_system_call || entry->link_offsets[0] != entry->link_offsets[1]) &&
                   as_thumb != is_trap_at(climb, (struct code_point){link - 4, 0}, flow);
    return is_told ? as_thumb : -1;
}

static void settle_instruction_set(struct climb *climb, const struct trap_entry *entry, struct cpu_state *state)
{
    int thumb = is_thumb(climb, entry, state);
    unsigned difference = (unsigned)(entry->link_offsets[0] - entry->link_offsets[1]);
    if (thumb > 0)
        state->registers.value[ARM_PC] += difference + !registers_has(&state->registers, ARM_STATUS);
    else if (thumb < 0 && difference)
        cpu_state_forget(state, ARM_PC);
}

/* Undoes what the hardware did. What the registers that it wrote had held before is lost. */
static struct cpu_state state_before(struct climb *climb, const struct retraced *found)
{
    const struct trap_entry *entry = &found->entry;
    struct cpu_state state = found->initial;
    uint64_t status;
    cpu_state_forget(&state, climb->cpu->status);
    state.mode = entry->from_mode;
    if (cpu_state_get(&state, entry->saved_status, &status)) {
        cpu_state_set(&state, climb->cpu->status, status);
        state.mode = privileged_mode_of(climb->cpu, status);
    }
    const uint8_t lost[] = {entry->link, entry->saved_status, entry->cause, entry->address};
    for (size_t i = 0; i < COUNT_OF(lost); i++)
        cpu_state_forget(&state, lost[i]);
    if (climb->cpu == &privileged_arm && registers_has(&state.registers, ARM_PC))
        settle_instruction_set(climb, entry, &state);
    return state;
}

static void note_fault(struct climb *climb, const struct retraced *found)
{
    struct trap_taken *trap = &climb->firmware->trap;
    if (climb->thread != climb->firmware->target->processes->threads || trap->name || trap->has_cause ||
        !found->is_entry_sure)
        return;
    trap->name = found->entry.name;
    trap->has_cause = cpu_state_get(&found->initial, found->entry.cause, &trap->cause);
    trap->has_address = cpu_state_get(&found->initial, found->entry.address, &trap->address);
}

static bool has_stack(const struct climb *climb, const struct cpu_state *state)
{
    return registers_has(&state->registers, climb->arch->pc) && state->mode != CPU_MODE_UNKNOWN &&
           cpu_state_get(state, privileged_home(climb->cpu, state->mode, climb->arch->sp), &(uint64_t){0});
}

/* A frame pointer alone may pass over a function that keeps none. */
static bool has_sure_caller(const struct climb *climb, const struct cpu_state *state)
{
    struct unspool_registers view = cpu_state_view(climb->arch, state);
    AUTO_SURVEY struct survey survey = survey_stack(climb->firmware, &view);
    return survey.frames.count > 1 ? survey.frames.items[1].frame.method != UNSPOOL_METHOD_FRAME_POINTER
                                   : survey.end == UNSPOOL_END_OUTERMOST;
}

/* Without the saved status, a mode is taken if only its stack holds a caller for the interrupted code. */
static void infer_mode(const struct climb *climb, struct cpu_state *state)
{
    struct cpu_state trial = *state;
    uint64_t tried = 0;
    unsigned count = 0;
    FOR_EACH_BIT (mode, climb->cpu->modes) {
        uint64_t stack = system_bit(privileged_home(climb->cpu, trial.mode = (unsigned)mode, climb->arch->sp));
        if (!(tried & stack) && has_stack(climb, &trial) && has_sure_caller(climb, &trial))
            state->mode = count++ ? CPU_MODE_UNKNOWN : trial.mode;
        tried |= stack;
    }
}

/* A handler moves its return address past an instruction that trapped, and the trace should show that instruction. */
static bool run_to_return(struct climb *climb, const struct survey_frame *handler, unsigned mode,
                          struct cpu_state *state)
{
    const struct unspool_arch *arch = climb->arch;
    struct cpu_state now = cpu_state_of_frame(arch, &handler->registers, all_of_system(climb), mode);
    if (!handler->frame.exact_pc && climb->cpu == &privileged_arm)
        now.registers.value[ARM_PC] |= handler->is_thumb;
    uint64_t trapped, *pc = &state->registers.value[arch->pc];
    if (now.mode == CPU_MODE_UNKNOWN || !resume_from_state(climb->code.space, climb->code.memory, &now, state))
        return false;
    const uint8_t links[] = {arch->trap_return_address, climb->cpu->links[0]};
    for (size_t i = 0; i < COUNT_OF(links) && !climb->cpu->home; i++)
        if (cpu_state_get(&now, links[i], &trapped) && *pc - trapped <= LONGEST_INSTRUCTION) {
            *pc = trapped;
            break;
        }
    return true;
}

static void end_at(struct climb *climb, uint64_t pc, uint64_t sp, const char *why)
{
    bridges_add(&climb->firmware->bridges, &(struct bridge){.pc = pc, .sp = sp, .why_not = why});
}

/* Names the register, if it is one that the user could give. */
static void end_for_want_of(struct climb *climb, uint64_t pc, uint64_t sp, const char *what, unsigned reg)
{
    struct firmware *firmware = climb->firmware;
    if (!is_system_register(reg) || firmware->bridges.count == BRIDGE_LIMIT) {
        end_at(climb, pc, sp, what);
        return;
    }
    const char *name = climb->cpu->names[reg - SYSTEM_FIRST];
    int length = (int)strcspn(name, "|");
    char *why = firmware->bridge_reasons[firmware->bridges.count];
    snprintf(why, sizeof *firmware->bridge_reasons, "%s: give it with --set-register %.*s=VALUE", what, length, name);
    end_at(climb, pc, sp, why);
}

/* Gives whether the walk may go on beyond the interrupted frame. `entry` is NULL if it is not known. */
static bool bridge(struct climb *climb, const struct unspool_frame *handler, const struct trap_entry *entry,
                   struct cpu_state *state)
{
    const struct unspool_arch *arch = climb->arch;
    if (state->mode == CPU_MODE_UNKNOWN)
        infer_mode(climb, state);
    struct unspool_registers view = cpu_state_view(arch, state);
    if (!bridges_add(&climb->firmware->bridges, &(struct bridge){handler->pc, handler->sp, view, NULL}))
        return false;
    climb->system = state->system;
    climb->mode = state->mode;
    uint64_t pc = arch_interrupted_at(arch, &view).address;
    unsigned link = privileged_home(climb->cpu, state->mode, arch->link);
    if (state->mode == CPU_MODE_UNKNOWN)
        end_for_want_of(climb, pc, 0, "the mode of the interrupted code is not known",
                        entry ? entry->saved_status : REGISTER_NONE);
    else if (!registers_has(&view, arch->sp) && !has_sure_caller(climb, state))
        end_for_want_of(climb, pc, 0, "the stack pointer of the interrupted code is not known",
                        privileged_home(climb->cpu, state->mode, arch->sp));
    else if (is_system_register(link) && !registers_has(&view, arch->link) && !(entry && entry->link == link) &&
             !has_sure_caller(climb, state))
        end_for_want_of(climb, pc, view.value[arch->sp], "the link register of the interrupted code is not known",
                        link);
    else
        return true;
    return false;
}

static bool cross_entry(struct climb *climb, const struct survey_frame *handler, const struct retraced *found)
{
    const struct unspool_frame *frame = &handler->frame;
    struct cpu_state state = state_before(climb, found), resumed;
    note_fault(climb, found);
    if (found->entry.refusal) {
        end_at(climb, frame->pc, frame->sp, found->entry.refusal);
        return false;
    }
    bool has_pc = registers_has(&state.registers, climb->arch->pc);
    if (!has_stack(climb, &state) && run_to_return(climb, handler, found->mode, &resumed) &&
        (has_stack(climb, &resumed) || !has_pc))
        return bridge(climb, frame, &found->entry, &resumed);
    if (has_pc)
        return bridge(climb, frame, &found->entry, &state);
    /* A handler that has left the trap's mode keeps the pc on that mode's stack. */
    bool has_left = climb->cpu == &privileged_arm && found->mode != found->entry.mode;
    unsigned wanted = has_left ? privileged_home(climb->cpu, found->entry.mode, ARM_SP) : found->entry.link;
    bool is_missing = !(climb->system.known & system_bit(wanted)) && (has_left || climb->cpu != &privileged_arm);
    end_for_want_of(climb, frame->pc, frame->sp,
                    !is_missing ? "this is a trap handler, and the interrupted pc was not found"
                    : has_left  ? "this is a trap handler, and the stack that holds the interrupted pc is not known"
                                : "this is a trap handler, and the interrupted pc is not known",
                    is_missing ? wanted : REGISTER_NONE);
    return false;
}

static bool follows_direct_call(struct climb *climb, const struct survey_frame *frame)
{
    struct instruction call;
    return code_call_before(&climb->code, (struct code_point){frame->frame.pc, frame->is_thumb},
                            &(struct code_point){0}, &call) == STATUS_OK &&
           call.flow == FLOW_CALL;
}

/* Looks among the frames from `*first` up to the next exception. If it gives true, `*first` is the interrupted one. */
static bool cross_next(struct climb *climb, const struct survey *survey, size_t *first)
{
    const struct survey_frame *frames = survey->frames.items + *first;
    size_t left = survey->frames.count - *first, count = 1;
    while (count < left && frames[count].frame.method != UNSPOOL_METHOD_EXCEPTION)
        count++;
    /* The walk itself knows one kind of trap, on a CPU with no banks. */
    bool is_crossed = count < left, is_trusted = is_crossed && climb->arch->trap_return_address != REGISTER_NONE;
    size_t open = MIN(count - is_trusted, (size_t)HANDLER_FRAME_LIMIT), start = *first;
    if (registers_has(&frames->registers, climb->cpu->status))
        climb->mode = privileged_mode_of(climb->cpu, frames->registers.value[climb->cpu->status]);
    struct retraced found;
    struct cpu_state state;
    if (open && undo_entry(climb, frames, open, &found)) {
        *first = start + found.frame + 1;
        return cross_entry(climb, &frames[found.frame], &found);
    }
    if (!is_crossed && survey->end == UNSPOOL_END_NO_METHOD && climb->firmware->exe &&
        retrace_from_reset(climb->code.space, climb->reset, &frames[count - 1])) {
        end_at(climb, frames[count - 1].frame.pc, frames[count - 1].frame.sp, NULL);
        return false;
    }
    bool is_root = !is_crossed && survey->end == UNSPOOL_END_OUTERMOST && climb->cpu != &privileged_riscv;
    for (size_t i = 0; i < open && !is_root; i++) {
        *first = start + i + 1;
        if ((i + 1 == count || !follows_direct_call(climb, &frames[i + 1])) &&
            run_to_return(climb, &frames[i], climb->mode, &state))
            return bridge(climb, &frames[i].frame, NULL, &state);
    }
    if (is_crossed && !is_trusted)
        end_at(climb, frames[count - 1].frame.pc, frames[count - 1].frame.sp,
               "this is a trap handler, and the interrupted registers were not found");
    *first = start + count;
    return is_trusted;
}

void traps_bridge(struct firmware *firmware, const struct thread *cpu)
{
    struct unspool_space *space = target_space(firmware->target);
    struct climb climb = {firmware, cpu, firmware->arch, privileged_cpu_of(firmware->arch), .unread = UINT64_MAX};
    if (!climb.cpu)
        return;
    if (cpu == firmware->target->processes->threads)
        climb.system = firmware->given.system;
    climb.mode = climb.cpu->home ? CPU_MODE_UNKNOWN : 0;
    code_reader_begin(&climb.code, space, space_memory(space));
    climb.reset = firmware->exe ? arch_code_pointer(climb.arch, image_header(firmware->exe)->entry + firmware->bias, 0)
                                : (struct code_point){UINT64_MAX, 0};
    guess_tables(&climb);
    for (size_t first = 0;;) {
        AUTO_SURVEY struct survey survey = survey_stack(firmware, &cpu->snapshot->registers);
        if (first >= survey.frames.count || !cross_next(&climb, &survey, &first))
            return;
    }
}
