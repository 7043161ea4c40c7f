/* Facts about a CPU that the walk itself does not need: how its ELF files, its Linux, gdb and its firmware differ from
 * the usual. A member that is left at zero says that the CPU is like most. Each port states them in its abi.c. */
#pragma once

#include "arch/arch.h"

/* An extension that gives some encodings another meaning, so that only the file can say which is meant. One with no
 * name and no flags is a state of the CPU, which `interrupted_at` reports. */
struct file_extension {
    const char *name; /* as the file's attributes spell it; NULL if the flags in its header say so */
    uint32_t mode;    /* for the decoder, which does not pass it on to the next instruction */
    uint32_t flag_mask, flags;
    const char *refusal;   /* if the decoder does not know it: why a trace ends there */
    uint32_t segment_flag; /* in place of the header's flags: one that marks a segment of such code */
};

#define NOT_DECODED(name) "the code is " name ", which is not decoded, and no table describes it"
#define STATE_NOT_DECODED(name) "the CPU is in " name " state, which is not decoded"

struct elf_abi {
    uint32_t flag_mask, flags; /* of the header, where they tell two ABIs of one class apart */
    /* Registers have 64 bits, and pointers 32. The unwinder keeps low halves, and a row gives the place of that half.
     */
    bool has_wide_registers;
    const char *attributes_section;
    const char *jump_table_section;          /* the code pointers that an instruction's `table_entry` picks from */
    const struct file_extension *extensions; /* an empty one ends them */
    const char *got_section;                 /* what DT_PLTGOT and the global pointer address, if that is not .got */
    bool pltgot_is_not_got;                  /* DT_PLTGOT names .plt, which the global pointer does not address */
    bool has_exidx;                          /* the segment type of ARM's index means something else on other CPUs */
    bool has_mips_dynamic_tags;       /* a GOT that runs parallel to the symbols, and DT_MIPS_RLD_MAP for DT_DEBUG */
    bool marks_compressed_code;       /* by odd addresses in DWARF, and by a bit of st_other in a local symbol */
    bool relocation_symbol_leads;     /* r_info is a structure, whose first four bytes are the symbol */
    bool aligns_64_bits_to_4;         /* as a member of a structure */
    uint8_t sign_state_column;        /* of CFI, which says whether the return address is signed */
    uint16_t absolute_relocations[2]; /* the types that store 4 and 8 bytes, for a JIT's debug sections */
};

/* The TLS ABI, and where the C libraries keep a thread's vector of blocks (its DTV). */
struct tls_abi {
    bool below;            /* "variant II": blocks lie below the thread pointer */
    uint8_t header_words;  /* between the control block's address and the program's block */
    uint16_t pointer_bias; /* the thread pointer less that address */
    int8_t glibc_vector;   /* in words from that address */
    int8_t musl_vector;
    uint16_t musl_entry_bias;
};

enum signal_numbering {
    SIGNALS_USUAL,
    SIGNALS_MIPS,
    SIGNALS_PARISC,
};

enum {
    LINUX_CALL_ARGUMENTS = 6,
};

struct linux_abi {
    enum signal_numbering signals;
    bool code_precedes_errno;      /* in a siginfo */
    bool thread_pointer_is_handle; /* it is the pthread_t, in both C libraries; elsewhere the distance is private */
    struct tls_abi tls;
    uint16_t thumb_call; /* the system-call instruction of a second instruction set, whose addresses are odd */
    const struct register_set_quirks *register_sets;
    /* The registers that hold a blocked call's arguments, where the call leaves them all alone. */
    uint8_t argument_count;
    uint8_t arguments[LINUX_CALL_ARGUMENTS];
    /* For a CPU whose faults may come with no address: lists, as loads and scribbles, the memory operands that the
     * decoder has no need to describe. A `size` that is not 0 is that of a vector, whose alignment may be required. */
    void (*list_operands)(const struct unspool_arch *arch, struct span code, uint64_t address, struct instruction *out);
};

/* Registers that gdb expects from a stub with no description, though no description has them in that place. */
struct default_gap {
    const char *before;
    uint8_t registers;
    uint16_t size;
    uint16_t shortest_reply;
};

struct gdb_facts {
    struct default_gap default_gap;
    uint16_t
        widened_reply; /* a `g` reply of this size or more holds 32-bit registers in 8 bytes, as a 64-bit kernel does */
    bool announces_xml;   /* a gdb that can read a description names this CPU in qSupported */
    char numbered_prefix; /* this letter and its DWARF number also name a general register */
    const char *frame_pointer_alias;
};

enum {
    VECTOR_TABLE_LIMIT = 2048, /* bytes */
};

/* A CPU that runs with no operating system. */
struct firmware_abi {
    const struct unspool_arch *microcontroller; /* the port to use instead, if the file's attributes ask for it */
    /* The size of the table of exception vectors with which `bytes`, the start of `code`, open; else 0. May be NULL. */
    size_t (*vector_table_size)(struct span bytes, struct range code);
};

/* The unwinder's number for a register by gdb's name, or another that gdb takes, such as x2 for sp; or REGISTER_NONE.
 */
unsigned arch_register_number(const struct unspool_arch *arch, const char *name);

static inline unsigned arch_register_size(const struct unspool_arch *arch)
{
    return arch->elf_abi->has_wide_registers ? 8 : arch->address_size;
}

/* From where a register is saved to the part of it that the unwinder keeps. */
static inline int32_t arch_low_half_offset(const struct unspool_arch *arch)
{
    return arch->big_endian && arch->elf_abi->has_wide_registers ? 4 : 0;
}

/* A CPU as an ELF header gives it, whether or not it is supported. */
struct cpu {
    uint16_t machine; /* 0 if it is not known */
    uint8_t address_size;
    bool big_endian;
    uint32_t flags;
};

struct cpu_name {
    char text[64];
};

enum {
    CPU_HEADER_SIZE = 52, /* as much of a file as says that, in either class */
};

struct cpu cpu_of_header(const uint8_t header[CPU_HEADER_SIZE]);
const struct unspool_arch *cpu_arch(struct cpu cpu); /* NULL if it is not supported */
bool cpu_is(struct cpu cpu, const struct unspool_arch *arch);
struct cpu_name cpu_name(struct cpu cpu);

/* The ABI that differs from this one by `has_wide_registers`; or NULL. */
const struct unspool_arch *arch_with_wide_registers(const struct unspool_arch *arch);
