/* Facts about each CPU and its ABI: constant tables and pure functions. docs/porting.md walks through adding one. */
#pragma once

#include "arch/instruction.h"
#include "arch/register_table.h"
#include "arch/row.h"
#include "base/status.h"

#include <unspool/target.h>

/* What crossing a hardware exception found. */
enum crossing {
    CROSSING_NONE, /* this return address is an ordinary one */
    CROSSING_DONE,
    CROSSING_OUTERMOST, /* the value that reset leaves in the link register */
    CROSSING_FAILED,
};

/* The function that code built with -pg calls, where that does not keep to the ABI: it gives the link register back. */
struct profiling_hook {
    const char *name;  /* NULL if it is an ordinary function */
    uint8_t popped;    /* bytes that it takes off its caller's stack */
    uint8_t link_from; /* the register that the link comes back from; REGISTER_NONE for the stack */
    uint8_t link_slot; /* and then its distance from SP */
};

/* A frame-pointer chain. Offsets are from the frame pointer. */
struct frame_layout {
    uint8_t frame_pointer;
    uint32_t mode_mask; /* the layout applies where (mode & mode_mask) == mode */
    uint32_t mode;
    int16_t cfa_offset;
    int16_t return_offset;
    int16_t saved_pointer_offset;
    bool inexact_cfa; /* the record can lie anywhere in the frame */
    bool back_chain;  /* the pointer is SP and the word there is the CFA; `return_offset` is from the CFA */
};

/* One CPU in one byte order and ABI. The port numbers the registers that unwinding needs from 0 to `register_count`.
 * A member that names a register is REGISTER_NONE where the CPU has no such thing, and a hook may be NULL unless it
 * says otherwise. */
struct unspool_arch {
    const char *name;     /* in JSON and messages */
    const char *gdb_name; /* <architecture> in a target description */
    const char *triple;   /* for lldb */
    uint16_t elf_machine;
    uint8_t address_size;
    bool big_endian;
    bool bare_metal_only; /* never chosen from an ELF header alone */

    /* See arch/abi.h. */
    const struct elf_abi *elf_abi;
    const struct gdb_facts *gdb;
    const struct linux_abi *linux_abi;   /* NULL for a CPU that Linux does not run on */
    const struct firmware_abi *firmware; /* NULL for one whose firmware is not understood */

    const struct register_feature *features;
    uint8_t feature_count;
    uint8_t register_count;
    uint8_t pc;
    uint8_t sp;
    uint8_t link;                /* where an ordinary call leaves its return address; REGISTER_NONE if it is pushed */
    uint8_t global_pointer;      /* holds one value throughout a module, and addresses its GOT or TOC */
    uint8_t entry_address;       /* holds a function's own address on entry, in position-independent code */
    uint8_t trap_return_address; /* where a hardware trap leaves the interrupted pc */
    uint8_t trap_vector;         /* where there is such a register: holds the address that a trap goes to */
    uint8_t system_call_number;
    uint8_t system_call_result;
    uint64_t preserved; /* the callee-saved registers, less SP and the link register */
    uint64_t ambient;   /* not part of any frame, so the same in all: thread pointer, vector length, other stacks */

    /* Any that holds the GOT's address when a PLT stub is entered, but is otherwise free. */
    uint64_t stub_got_registers;

    bool stack_grows_up;
    bool callee_pops;              /* a callee may return with SP moved past its arguments */
    bool noreturn_saves_only_link; /* compilers let a function that never returns lose the preserved registers */
    bool function_descriptors; /* a function's symbol and pointer name a descriptor whose first word is its address */
    uint16_t red_zone;         /* bytes beyond SP that a signal leaves alone */
    uint8_t call_alignment;    /* of SP at a call, where a call pushes the return address; 0 elsewhere */
    uint8_t resolver_words;    /* words that a lazy PLT leaves pushed when it jumps through GOT[2] to the resolver */
    uint32_t global_pointer_bias; /* `global_pointer` less the address of the GOT */
    struct profiling_hook profiling_hook;

    /* System calls after which the next instruction does not run with this stack: 0 ends each list. */
    uint16_t exit_calls[5];  /* exit, exit_group, sigreturn, rt_sigreturn */
    uint16_t clone_calls[3]; /* clone, clone3: the child goes on with another stack */

    /* Where instructions vary in length: the first bytes of direct calls and long jumps, so that a search for them need
     * not decode everything. 0 ends it. */
    uint8_t long_branch_bytes[4];
    uint32_t transient_mode; /* the bits of a mode that are never set at a function's start (IT state) */
    uint8_t instruction_alignment;
    uint8_t call_lengths[8]; /* how far before a return address its call can start, delay slot included; 0 ends it */

    /* Required. STATUS_CORRUPT for bytes that are no instruction, STATUS_UNREADABLE if `code` ends too soon. Any valid
     * instruction gets its right length and flow, and at least clobbers each numbered register that it may write. */
    enum status (*decode)(const struct unspool_arch *arch, struct span code, struct code_point at,
                          struct instruction *out);

    /* Where a return address, function pointer or symbol value leads, without its mode, privilege or signature bits.
     * `mode` is that of the code which holds the pointer. */
    struct code_point (*code_pointer)(uint64_t value, uint32_t mode);

    /* Where a stopped thread or an interrupted frame is, with the MODE_ bits that apply. */
    struct code_point (*interrupted_at)(const struct unspool_registers *registers);

    /* For predicated instructions: whether `condition` holds under the four bits at MODE_CONDITION_SHIFT. */
    bool (*condition_holds)(enum condition condition, unsigned flags);

    /* If `at` is any instruction of a Linux signal trampoline, gives a ROW_SIGNAL_FRAME row that restores each
     * register from the kernel's frame. The row may depend on code only, and `code` reads that. */
    bool (*signal_row)(const struct unspool_arch *arch, const struct unspool_memory *code, struct code_point at,
                       struct row *row);

    /* For CPUs that stack registers in hardware. `registers` is a caller's, with the raw return address as its pc; on
     * CROSSING_DONE it is the interrupted frame's. On CROSSING_FAILED, `why` is a constant sentence. */
    enum crossing (*cross_exception)(const struct unspool_memory *memory, struct unspool_registers *registers,
                                     const char **why);

    const struct frame_layout *frame_layouts; /* tried in order */
    uint8_t frame_layout_count;

    /* The software breakpoint for a `Z0` packet's kind, in memory order; `kind` 0 asks for the one that suits `mode`.
     * Required. Empty for a kind that the CPU does not have. */
    struct span (*breakpoint)(const struct unspool_arch *arch, unsigned kind, uint32_t mode);
    uint8_t breakpoint_pc_advance; /* how far past the breakpoint the pc is when it traps */
};

/* Every CPU in this build, ending with NULL. */
extern const struct unspool_arch *const arch_registry[];

const struct unspool_arch *arch_by_name(const char *name);
const struct unspool_arch *arch_by_elf(unsigned machine, unsigned address_size, bool big_endian);

/* Declares `info` and runs it over a CPU's register table. */
#define FOR_EACH_REGISTER(info, arch)                                   \
    for (const struct register_feature *feature = (arch)->features;     \
         feature < (arch)->features + (arch)->feature_count; feature++) \
        for (const struct register_info *info = feature->registers; info < feature->registers + feature->count; info++)

/* The table entry for one of the unwinder's registers, or for a name in either letter case; NULL if there is none. */
const struct register_info *arch_register_by_number(const struct unspool_arch *arch, unsigned number);
const struct register_info *arch_register_by_name(const struct unspool_arch *arch, const char *name);

/* The unwinder's number for a DWARF register, or REGISTER_NONE. */
unsigned arch_register_from_dwarf(const struct unspool_arch *arch, uint64_t dwarf);

/* Takes the unwinder's registers that a register set holds, from ptrace or a core's note. */
void arch_registers_from_note(const struct unspool_arch *arch, uint32_t note, struct span bytes,
                              struct unspool_registers *registers);

/* The hooks of the same names, or what a CPU without them does. */
struct code_point arch_code_pointer(const struct unspool_arch *arch, uint64_t value, uint32_t mode);
struct code_point arch_interrupted_at(const struct unspool_arch *arch, const struct unspool_registers *registers);

static inline uint64_t arch_wrap(const struct unspool_arch *arch, uint64_t address)
{
    return zero_extend(address, arch->address_size * 8U);
}

/* A mask of the registers that the port numbers. */
static inline uint64_t arch_all_registers(const struct unspool_arch *arch)
{
    return BIT(arch->register_count) - 1;
}

/* The mode in which the function that is now in `mode` began. */
static inline uint32_t arch_start_mode(const struct unspool_arch *arch, uint32_t mode)
{
    return mode & MODE_DECODER_MASK & ~arch->transient_mode;
}

/* The inverse of `arch_code_pointer`, for a function's start. */
static inline uint64_t arch_pointer_to(const struct unspool_arch *arch, struct code_point at)
{
    return at.address | (arch_code_pointer(arch, 0, at.mode).mode != at.mode);
}

/* Bytes that a call pushes. */
static inline int32_t arch_call_pushes(const struct unspool_arch *arch)
{
    return arch->link == REGISTER_NONE ? arch->address_size : 0;
}

/* What `noreturn_saves_only_link` puts at risk: frame pointers are saved all the same. */
static inline uint64_t arch_optional_saves(const struct unspool_arch *arch)
{
    uint64_t optional = arch->preserved;
    for (unsigned i = 0; i < arch->frame_layout_count; i++)
        optional &= ~BIT(arch->frame_layouts[i].frame_pointer);
    return optional;
}

static inline bool registers_has(const struct unspool_registers *registers, unsigned number)
{
    return (registers->known >> number) & 1;
}

static inline void registers_set(struct unspool_registers *registers, unsigned number, uint64_t value)
{
    registers->value[number] = value;
    registers->known |= BIT(number);
}

static inline bool memory_read(const struct unspool_memory *memory, uint64_t address, void *buffer, size_t size)
{
    return memory->read(memory->context, address, buffer, size) == size;
}

/* Reads an integer of 1 to 8 bytes in the CPU's byte order. */
MUST_CHECK bool memory_read_integer(const struct unspool_memory *memory, const struct unspool_arch *arch,
                                    uint64_t address, unsigned size, uint64_t *value);

/* For `signal_row`: whether `address` is where one of the instructions of `sequence` starts, with the whole sequence
 * in memory. Bit n of `starts` marks an instruction at offset n, and `offset` gets the one that matched. */
bool memory_matches_sequence(const struct unspool_memory *code, uint64_t address, struct span sequence, uint64_t starts,
                             unsigned *offset);
