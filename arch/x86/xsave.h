/* The floating-point and vector state as the kernel gives it, by ptrace or in a core. */
#pragma once

#include "arch/register_sets.h"
#include "arch/x86/x86.h"

enum {
    FXSAVE_SIZE = 512,
    XSAVE_ENABLED = 464, /* the kernel's copy of XCR0 */
    XSAVE_IN_USE = 512,  /* XSTATE_BV: a component whose bit is clear is all zero, whatever its bytes say */
    XSAVE_HEADER_END = 576,
    XSAVE_TABLE_SIZE = XSAVE_PKRU + 8,
    XSAVE_COMPONENT_COUNT = 7,
};

/* An optional part of the XSAVE area. */
struct xsave_component {
    unsigned bit; /* in XCR0 */
    enum x86_feature feature;
    size_t table_offset;
    size_t size;
};

extern const struct xsave_component xsave_components[XSAVE_COMPONENT_COUNT];

/* The features of a CPU with that area, which may be empty. */
uint32_t xsave_features(const struct unspool_arch *arch, struct span area);

/* Whether an area has that component, at `offset`. */
bool xsave_holds(struct span area, const struct xsave_component *component, size_t offset);

/* Lays an area out as the register table has it. `offsets` says where the CPU keeps each component. */
void xsave_arrange(struct span area, const size_t offsets[XSAVE_COMPONENT_COUNT], uint8_t table[XSAVE_TABLE_SIZE]);

/* FXSAVE says only which physical registers are empty; debuggers show the two bits for each that FSAVE gives. */
void fxsave_widen_tags(uint8_t fxsave[FXSAVE_SIZE]);
void fxsave_narrow_tags(uint8_t fxsave[FXSAVE_SIZE]);

/* A 32-bit program's thread pointer is the base of the descriptor in NT_386_TLS that %gs selects; or 0. */
uint64_t i386_thread_pointer(struct span descriptors, uint64_t selector);

extern const struct register_set_quirks x86_register_sets;
