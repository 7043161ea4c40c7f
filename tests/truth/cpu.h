/* What the truth needs to know about each CPU. It shares nothing with arch/, which is what it tests. */
#pragma once

#include "base/common.h"

enum {
    CPU_REGISTER_LIMIT = 40,
    CPU_NO_REGISTER = -1,
};

enum step_kind {
    STEP_PLAIN,
    STEP_PUSHING_CALL,
    STEP_LINKING_CALL, /* one in a form that is never used just to read the pc */
    STEP_INDIRECT,     /* a return, or a jump to a computed address */
    STEP_SYSTEM_CALL,
    STEP_LOAD_LINKED,
    STEP_STORE_CONDITIONAL,
};

enum family {
    FAMILY_X86,
    FAMILY_AARCH64,
    FAMILY_ARM,
    FAMILY_RISCV,
    FAMILY_POWERPC,
    FAMILY_MIPS,
    FAMILY_PARISC,
    FAMILY_XTENSA,
};

/* A register that does not lie at its index times the word size in a `g` reply. */
struct displaced_register {
    int index;
    unsigned offset;
    unsigned size;
};

struct cpu_model {
    enum family family;
    const char *names; /* gdb's, in the order of `struct machine_state`, with spaces between */
    int pc;
    int sp;
    int links[2]; /* the usual link register, and the one for millicode */
    uint64_t callee_saved;
    uint64_t pc_tag_bits;   /* instruction set or privilege */
    struct range gateway;   /* addresses that enter the kernel, with no code that a tracer could read */
    unsigned delay_slot;    /* in bytes */
    unsigned register_size; /* where it is more than a word, of which only the low word is compared */
    struct displaced_register displaced[3];
    int constant_index; /* of a last register that never changes and is not in `g`; or 0 */
    const char *constant_request;
};

struct cpu {
    const char *name; /* as `unspool_arch_by_name` takes it */
    const struct cpu_model *model;
    unsigned word_size;
    bool big_endian;
    bool has_micromips; /* or else an odd pc is in MIPS16 code */
};

struct machine_state {
    uint64_t value[CPU_REGISTER_LIMIT];
};

struct step {
    enum step_kind kind;
    unsigned length; /* 0 on x86, where a call pushes its own end */
    unsigned slot;   /* the bytes that a call's return address skips */
};

const struct cpu *cpu_by_name(const char *name);

/* Copies the name of a register; false past the last. */
bool cpu_register_name(const struct cpu *cpu, int index, char name[16]);

/* How many registers a `g` reply holds. */
int cpu_register_count(const struct cpu *cpu);

/* Where a register lies in QEMU's `g` reply, once its target description was read. */
struct displaced_register cpu_register_place(const struct cpu *cpu, int index);

/* `code` holds 16 bytes from the pc. */
struct step cpu_classify(const struct cpu *cpu, const struct machine_state *state, const uint8_t *code);

/* On PA-RISC, the instruction that runs after the one at the pc. */
uint64_t cpu_queued_pc(const struct cpu *cpu, const struct machine_state *state);

static inline unsigned cpu_register_size(const struct cpu *cpu)
{
    return MAX(cpu->model->register_size, cpu->word_size);
}

static inline uint64_t cpu_address(const struct cpu *cpu, uint64_t pointer)
{
    return pointer & ~cpu->model->pc_tag_bits;
}

static inline uint64_t cpu_pc(const struct cpu *cpu, const struct machine_state *state)
{
    return cpu_address(cpu, state->value[cpu->model->pc]);
}

static inline uint64_t cpu_sp(const struct cpu *cpu, const struct machine_state *state)
{
    return state->value[cpu->model->sp];
}

/* Whether stack address `a` belongs to a newer frame than `b`. */
static inline bool cpu_is_inner(const struct cpu *cpu, uint64_t a, uint64_t b)
{
    return cpu->model->family == FAMILY_PARISC ? a > b : a < b;
}
