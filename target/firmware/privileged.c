#include "target/firmware/privileged.h"

#include "arch/aarch64/aarch64.h"
#include "arch/arm/arm.h"
#include "arch/emit.h"
#include "arch/riscv/riscv.h"
#include "arch/xtensa/xtensa.h"
#include "base/cursor.h"

#include <string.h>
#include <strings.h>

const struct privileged_cpu *privileged_cpu_of(const struct unspool_arch *arch)
{
    return arch == &arch_arm                                ? &privileged_arm
           : arch == &arch_aarch64                          ? &privileged_aarch64
           : arch == &arch_xtensa_call0                     ? &privileged_xtensa
           : arch == &arch_riscv32 || arch == &arch_riscv64 ? &privileged_riscv
                                                            : NULL;
}

unsigned privileged_register_named(const struct privileged_cpu *cpu, const char *name)
{
    size_t length = strlen(name);
    for (unsigned i = 0; cpu && i < SYSTEM_LIMIT; i++)
        for (const char *known = cpu->names[i]; known && *known; known += *known == '|') {
            size_t known_length = strcspn(known, "|");
            if (known_length == length && strncasecmp(known, name, length) == 0)
                return SYSTEM_FIRST + i;
            known += known_length;
        }
    return REGISTER_NONE;
}

unsigned privileged_mode_of(const struct privileged_cpu *cpu, uint64_t status)
{
    unsigned mode = (unsigned)(status & cpu->mode_mask);
    return cpu->modes >> mode & 1 ? mode : CPU_MODE_UNKNOWN;
}

bool privileged_decode(struct code_reader *code, struct code_point at, unsigned mode, struct instruction *instruction)
{
    const struct privileged_cpu *cpu = privileged_cpu_of(code->arch);
    struct unspool_memory memory = code_as_memory(code);
    uint64_t word;
    if (code_decode(code, at, instruction) != STATUS_OK)
        return false;
    if (!cpu || instruction->length <= 2 || instruction->length > 4 ||
        !memory_read_integer(&memory, code->arch, at.address, instruction->length, &word))
        return true;
    if (cpu == &privileged_arm && at.mode & ARM_MODE_THUMB)
        word = word << 16 | word >> 16;
    cpu->describe((uint32_t)word, at, mode, instruction);
    return true;
}

void privileged_restore_status(const struct privileged_cpu *cpu, struct instruction *instruction, unsigned saved)
{
    emit_add(instruction, cpu->status, saved, 0);
    emit_add(instruction, SYSTEM_MODE, saved, 0);
    instruction->flow = FLOW_RETURN;
    instruction->traits |= TRAIT_EXCEPTION_RETURN;
}

void privileged_add_entry(struct vector_search *search, struct trap_entry entry)
{
    for (size_t i = 0; i < search->found.count; i++)
        if (search->found.items[i].at.address == entry.at.address && search->found.items[i].link == entry.link)
            return;
    if (!ARRAY_ADD(&search->found, entry))
        return;
}

bool cpu_state_get(const struct cpu_state *state, unsigned reg, uint64_t *value)
{
    bool is_known =
        reg < REGISTER_LIMIT ? registers_has(&state->registers, reg) : (state->system.known & system_bit(reg)) != 0;
    if (is_known)
        *value = reg < REGISTER_LIMIT ? state->registers.value[reg] : state->system.value[reg - SYSTEM_FIRST];
    return is_known;
}

void cpu_state_set(struct cpu_state *state, unsigned reg, uint64_t value)
{
    if (reg < REGISTER_LIMIT)
        registers_set(&state->registers, reg, value);
    else if (is_system_register(reg))
        state->system.value[reg - SYSTEM_FIRST] = value;
    state->system.known |= system_bit(reg);
}

void cpu_state_forget(struct cpu_state *state, unsigned reg)
{
    state->registers.known &= reg < REGISTER_LIMIT ? ~BIT(reg) : UINT64_MAX;
    state->system.known &= ~system_bit(reg);
}

struct cpu_state cpu_state_of_frame(const struct unspool_arch *arch, const struct unspool_registers *registers,
                                    const struct system_registers *system, unsigned mode)
{
    const struct privileged_cpu *cpu = privileged_cpu_of(arch);
    struct cpu_state state = {.system = *system, .mode = cpu && cpu->home ? mode : 0};
    if (cpu && registers_has(registers, cpu->status))
        state.mode = privileged_mode_of(cpu, registers->value[cpu->status]);
    for (unsigned reg = 0; reg < arch->register_count; reg++) {
        unsigned home = privileged_home(cpu, state.mode, reg);
        cpu_state_forget(&state, home);
        if (registers_has(registers, reg))
            cpu_state_set(&state, home, registers->value[reg]);
    }
    FOR_EACH_BIT (index, system->known) {
        unsigned name = SYSTEM_FIRST + (unsigned)index, home = privileged_home(cpu, state.mode, name);
        if (home != name) {
            cpu_state_set(&state, home, system->value[index]);
            cpu_state_forget(&state, name);
        }
    }
    return state;
}

struct unspool_registers cpu_state_view(const struct unspool_arch *arch, const struct cpu_state *state)
{
    struct unspool_registers view = {0};
    uint64_t value;
    for (unsigned reg = 0; reg < arch->register_count; reg++)
        if (cpu_state_get(state, privileged_home(privileged_cpu_of(arch), state->mode, reg), &value))
            registers_set(&view, reg, value);
    return view;
}

void cpu_state_intersect(struct cpu_state *state, const struct cpu_state *other)
{
    uint64_t ours, theirs;
    for (unsigned reg = 0; reg < SYSTEM_MODE; reg++)
        if (cpu_state_get(state, reg, &ours) && (!cpu_state_get(other, reg, &theirs) || ours != theirs))
            cpu_state_forget(state, reg);
    state->mode = state->mode == other->mode ? state->mode : CPU_MODE_UNKNOWN;
}
