/* The CPU that this code was compiled for: how a thread gets at its own registers, and at a signal's. */
#pragma once

#include "arch/arch.h"

/* HOST_SAVE stores SP and the callee-saved registers at operand 0, in the order of the DWARF numbers in HOST_SAVED. */
/* clang-format off */
#if defined __x86_64__
#define HOST_MACHINE EM_X86_64
#define HOST_SAVED 7, 3, 6, 12, 13, 14, 15
#define HOST_SAVE ".set .Lat, 0\n .irp r, rsp, rbx, rbp, r12, r13, r14, r15\n" \
                  "mov %%\\r, .Lat(%0)\n .set .Lat, .Lat + 8\n .endr"
#elif defined __i386__
#define HOST_MACHINE EM_386
#define HOST_SAVED 4, 3, 5, 6, 7
#define HOST_SAVE "mov %%esp, (%0)\n mov %%ebx, 4(%0)\n mov %%ebp, 8(%0)\n mov %%esi, 12(%0)\n mov %%edi, 16(%0)"
#elif defined __aarch64__
#define HOST_MACHINE EM_AARCH64
#define HOST_SAVED 31, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
#define HOST_SAVE "mov x16, sp\n str x16, [%0]\n .irp r, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29\n" \
                  "str x\\r, [%0, (\\r - 18) * 8]\n .endr"
#define HOST_SAVE_CLOBBERS , "x16"
#elif defined __arm__
#define HOST_MACHINE EM_ARM
#define HOST_SAVED 13, 4, 5, 6, 7, 8, 9, 10, 11
#define HOST_SAVE "str sp, [%0]\n .irp n, 4, 5, 6, 7, 8, 9, 10, 11\n str r\\n, [%0, #(\\n - 3) * 4]\n .endr"
#elif defined __riscv
#define HOST_MACHINE EM_RISCV
#define HOST_SAVED 2, 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27
#define HOST_STORE(number, offset) HOST_BY_SIZE("sw", "sd") " x" number ", " offset "(%0)"
#elif defined __powerpc64__
#define HOST_MACHINE EM_PPC64
#define HOST_SAVED 1, 2, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
#define HOST_STORE(number, offset) "std " number ", " offset "(%0)"
#define HOST_ADDRESS_CONSTRAINT "b"
#elif defined __powerpc__
#define HOST_MACHINE EM_PPC
#define HOST_SAVED 1, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
#define HOST_STORE(number, offset) "stw " number ", " offset "(%0)"
#define HOST_ADDRESS_CONSTRAINT "b"
#elif defined __mips__
#define HOST_MACHINE EM_MIPS
#define HOST_SAVED 29, 16, 17, 18, 19, 20, 21, 22, 23, 28, 30
#define HOST_STORE(number, offset) HOST_BY_SIZE("sw", "sd") " $" number ", " offset "(%0)"
#elif defined __hppa__
#define HOST_MACHINE EM_PARISC
#define HOST_SAVED 30, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18
#define HOST_STORE(number, offset) "stw " number ", " offset "(%0)"
#endif

#if __SIZEOF_POINTER__ == 8
#define HOST_BY_SIZE(narrow, wide) wide
#else
#define HOST_BY_SIZE(narrow, wide) narrow
#endif
#define HOST_QUOTE(...) #__VA_ARGS__
#define HOST_TEXT(...) HOST_QUOTE(__VA_ARGS__)

#ifdef HOST_STORE
#define HOST_SAVE " .set .Lat, 0\n .irp n, " HOST_TEXT(HOST_SAVED) "\n " HOST_STORE("\\n", ".Lat") \
                  "\n .set .Lat, .Lat + " HOST_BY_SIZE("4", "8") "\n .endr"
#endif
/* clang-format on */
#ifndef HOST_SAVE_CLOBBERS
#define HOST_SAVE_CLOBBERS
#endif
#ifndef HOST_ADDRESS_CONSTRAINT
#define HOST_ADDRESS_CONSTRAINT "r"
#endif

enum {
    HOST_SAVED_COUNT = sizeof((uint8_t[]){HOST_SAVED}),
};

/* The registers of a function at one of its calls. They hold only while that function has not returned. */
struct host_capture {
    uintptr_t saved[HOST_SAVED_COUNT];
    uintptr_t return_address;
};

/* NULL if the build left the host's own port out. */
const struct unspool_arch *host_arch(void);

uintptr_t host_return_address(void);

static inline __attribute__((always_inline)) void host_capture(struct host_capture *capture)
{
    capture->return_address = host_return_address();
    __asm__ volatile(HOST_SAVE : : HOST_ADDRESS_CONSTRAINT(capture->saved) : "memory" HOST_SAVE_CLOBBERS);
}

/* Where the unwinder's registers are kept. It is worked out once, which takes longer than a warm walk. */
struct host_layout {
    uint8_t saved_numbers[HOST_SAVED_COUNT]; /* of each of a capture's `saved` */
    uint8_t pc_number;
    uint64_t in_context; /* a mask of those that a ucontext_t has */
    uint16_t context_offsets[REGISTER_LIMIT];
    uint64_t
        vector_size;    /* RISC-V's vlenb; on AArch64 only whether there is SVE, since each thread has its own length */
    uint64_t code_mask; /* the bits of a pointer that AArch64 signs */
};

/* These are async-signal-safe. `context` is a ucontext_t. */
void host_layout_make(struct host_layout *layout);
void host_context_registers(const struct host_layout *layout, const void *context, struct unspool_registers *registers);

/* Adds what no context or sample holds, but the CPU can be asked: the length of its vectors and the width of its
 * addresses. It leaves alone what is known already. */
#if defined __aarch64__ || defined __riscv
void host_add_ambient(const struct host_layout *layout, struct unspool_registers *registers);
#else
static inline void host_add_ambient(const struct host_layout *layout, struct unspool_registers *registers)
{
    (void)layout, (void)registers;
}
#endif

static inline void host_capture_registers(const struct host_layout *layout, const struct host_capture *capture,
                                          struct unspool_registers *registers)
{
    registers->known = 0;
    for (size_t i = 0; i < HOST_SAVED_COUNT; i++)
        registers_set(registers, layout->saved_numbers[i], capture->saved[i]);
    registers_set(registers, layout->pc_number, capture->return_address);
    host_add_ambient(layout, registers);
}
