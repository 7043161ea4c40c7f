/* A CPU's registers as debuggers and the kernel know them. One table yields the target description, the `g` packet,
 * the core-note layout and the DWARF numbering. */
#pragma once

#include "arch/instruction.h"

enum {
    DWARF_NONE = -1,
    NOTE_NONE = 0,
};

struct register_info {
    const char *name;    /* gdb's */
    const char *type;    /* in a target description; NULL for "int" */
    const char *group;   /* NULL for gdb's default */
    const char *generic; /* lldb's role for it ("pc", "sp", "fp", "ra", "flags", "tp", "arg1"...), or NULL */
    uint16_t bits;
    int16_t dwarf;       /* or DWARF_NONE */
    uint8_t number;      /* the unwinder's number for it, or REGISTER_NONE */
    uint8_t stored_size; /* bytes that it takes in its note, where that is not bits / 8; else 0 */
    uint16_t offset;     /* in its note; for NT_PRSTATUS, in the register block, as PTRACE_GETREGSET gives it */
    uint32_t note;       /* the NT_ type of the register set that holds it, or NOTE_NONE */
};

/* One <feature> of a target description. In order, the features that a target has are its `g` packet. */
struct register_feature {
    const char *name;
    const char *types; /* XML for the types that its registers name, or NULL */
    const struct register_info *registers;
    uint16_t count;
    bool optional; /* not part of gdb's default layout for a stub that sends no description */
};
