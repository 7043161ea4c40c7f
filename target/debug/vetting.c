#include "target/debug/vetting.h"

#include "target/inspect.h"
#include "target/linux/process_view.h"

#include <errno.h>
#include <inttypes.h>

enum {
    LEAD_IN = 96, /* bytes, in which decoding falls into step from any start */
};

/* A client on the same machine, or one that was given a file, does not ask us for the program. */
static bool runs_replaced_program(const struct process *process)
{
    AUTO_BUFFER struct buffer path = {0};
    return process->attached && process_program_path(process, &path) && path_is_deleted(path.data);
}

/* True only if decoding passes over the address from every start. */
static bool is_inside_instruction(struct process *process, uint64_t address)
{
    const struct unspool_arch *arch = process->cpu.arch;
    uint8_t code[LEAD_IN + INSTRUCTION_MAX_LENGTH];
    uint64_t first = address - LEAD_IN;
    if (arch_code_pointer(arch, 1, 0).mode != 0 || process_read(process, first, code, sizeof code) != sizeof code)
        return false;
    size_t unit = MAX(arch->instruction_alignment, 1);
    for (size_t start = 0; start < INSTRUCTION_MAX_LENGTH; start += unit) {
        size_t at = start;
        for (struct instruction instruction; at < LEAD_IN;) {
            struct span rest = {code + at, sizeof code - at};
            bool is_valid = arch->decode(arch, rest, (struct code_point){first + at, 0}, &instruction) == STATUS_OK;
            at += is_valid ? instruction.length : unit;
        }
        if (at == LEAD_IN)
            return false;
    }
    return true;
}

struct trap *vet_and_plant(struct process *process, uint64_t address, unsigned kind)
{
    const struct unspool_arch *arch = process->cpu.arch;
    struct unspool_memory memory = process_memory(process);
    struct trap_choice choice = {.code = arch->breakpoint(arch, kind, 0)};
    const char *problem = NULL;
    if (!host_choose_trap(&process->cpu, &memory, address, kind, &choice))
        problem =
            "the code there is of the other instruction set; load its symbols, or use gdb's \"set arm force-mode\"";
    else if (runs_replaced_program(process) && is_inside_instruction(process, address))
        problem = "it is inside an instruction, and the program's file has been replaced since it started";
    if (!problem)
        return trap_table_plant_choice(traps_through(process), address, choice);
    target_warn(process->target, "refused a breakpoint at 0x%" PRIx64 ": %s", address, problem);
    errno = ENOEXEC;
    return NULL;
}
