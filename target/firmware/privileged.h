/* What a CPU's privileged code can do, and a program's cannot: banked registers, the registers that a trap writes, and
 * the instructions that move them. The unwinder knows none of this. Each CPU is one file, privileged_NAME.c. */
#pragma once

#include "base/buffer.h"
#include "unwind/code.h"

/* Register numbers, which go on from the decoder's. */
enum {
    SYSTEM_FIRST = 64,
    SYSTEM_LIMIT = 52,
    SYSTEM_MODE = SYSTEM_FIRST + SYSTEM_LIMIT, /* what is written here switches modes when the instruction ends */
    SYSTEM_END,
    CPU_MODE_UNKNOWN = 0xff,
};

struct system_registers {
    uint64_t known; /* bit 0 is SYSTEM_FIRST's */
    uint64_t value[SYSTEM_LIMIT];
};

/* A banked register is held only by its bank. */
struct cpu_state {
    struct unspool_registers registers;
    struct system_registers system;
    unsigned mode;
};

/* One place where the hardware enters a handler. A register that it lacks is REGISTER_NONE. */
struct trap_entry {
    struct code_point at;
    const char *name; /* of a fault; NULL for an interrupt, or where `cause` tells */
    uint8_t mode;
    uint8_t link;
    uint8_t saved_status;
    uint8_t cause;
    uint8_t address;
    uint8_t link_offsets[2]; /* how far `link` is past the interrupted instruction, in ARM code and in Thumb */
    uint8_t from_mode;       /* the only one that it is entered from, or CPU_MODE_UNKNOWN */
    bool is_system_call;
    const char *refusal; /* why the interrupted code cannot be shown, if so */
};

typedef ARRAY(struct trap_entry) trap_entries;

struct vector_search {
    struct code_reader *code;
    const struct cpu_state *state;
    const uint64_t *guesses; /* where the ELF file may have its vectors */
    size_t guess_count;
    trap_entries found;
};

struct privileged_cpu {
    const char *const *names; /* SYSTEM_LIMIT of them, each NULL or "a|b" */
    /* For a stub with no description: each one's word in the reply to `g`, or 0. NULL if that holds none. */
    const uint8_t *places_in_reply;
    uint64_t stack_pointers; /* this and the next are masks like `known` */
    uint64_t vector_bases;
    uint8_t links[4]; /* where a trap leaves the pc, if that is never an ordinary register; else 0 */
    uint8_t status;   /* the unwinder's register that holds the mode, or REGISTER_NONE */
    uint8_t mode_mask;
    uint32_t modes;       /* a bit for each that there is */
    uint32_t reset_modes; /* and for each that firmware may start in */

    /* Where a mode keeps a register: in a bank, or else in itself. It also resolves a name such as `spsr`. */
    unsigned (*home)(unsigned mode, unsigned reg);
    /* Corrects what the decoder made of an instruction. A 32-bit Thumb one has its first halfword on top. */
    void (*describe)(uint32_t word, struct code_point at, unsigned mode, struct instruction *instruction);
    void (*find_entries)(struct vector_search *search);
};

extern const struct privileged_cpu privileged_arm, privileged_aarch64, privileged_riscv, privileged_xtensa;

/* NULL for a CPU whose traps are crossed in some other way, or not at all. */
const struct privileged_cpu *privileged_cpu_of(const struct unspool_arch *arch);

/* REGISTER_NONE if the CPU, which may be NULL, has no system register of that name in either case. */
unsigned privileged_register_named(const struct privileged_cpu *cpu, const char *name);

static inline unsigned privileged_home(const struct privileged_cpu *cpu, unsigned mode, unsigned reg)
{
    return cpu && cpu->home && mode != CPU_MODE_UNKNOWN ? cpu->home(mode, reg) : reg;
}

/* CPU_MODE_UNKNOWN for a status that names none. */
unsigned privileged_mode_of(const struct privileged_cpu *cpu, uint64_t status);

/* As `code_decode`, with the system registers. */
MUST_CHECK bool privileged_decode(struct code_reader *code, struct code_point at, unsigned mode,
                                  struct instruction *instruction);

/* For `describe`: the operations that restore a saved status, and with it the mode. */
void privileged_restore_status(const struct privileged_cpu *cpu, struct instruction *instruction, unsigned saved);

/* For `find_entries`. Running out of memory only leaves a handler unknown. */
void privileged_add_entry(struct vector_search *search, struct trap_entry entry);

static inline bool is_system_register(unsigned reg)
{
    return reg >= SYSTEM_FIRST && reg < SYSTEM_MODE;
}

static inline uint64_t system_bit(unsigned reg)
{
    return is_system_register(reg) ? BIT(reg - SYSTEM_FIRST) : 0;
}

/* These take any register's home. */
bool cpu_state_get(const struct cpu_state *state, unsigned reg, uint64_t *value);
void cpu_state_set(struct cpu_state *state, unsigned reg, uint64_t value);
void cpu_state_forget(struct cpu_state *state, unsigned reg);

/* The state in which a frame has these registers. Its bank holds only what the frame does. `mode` serves if the frame
 * has no status register. */
struct cpu_state cpu_state_of_frame(const struct unspool_arch *arch, const struct unspool_registers *registers,
                                    const struct system_registers *system, unsigned mode);

/* The registers that code sees in the state's mode. */
struct unspool_registers cpu_state_view(const struct unspool_arch *arch, const struct cpu_state *state);

/* Keeps only what `other` has too. */
void cpu_state_intersect(struct cpu_state *state, const struct cpu_state *other);
