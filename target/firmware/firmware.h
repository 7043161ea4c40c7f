/* What a probe's stub and a dump have in common when the target is a chip with no operating system. The target below
 * gives a thread for each CPU, and this layer makes of them the threads that are shown. */
#pragma once

#include "target/firmware/chip_registers.h"
#include "target/inspect.h"
#include "target/ops.h"
#include "target/request.h"
#include "target/space.h"
#include "unwind/elf/image.h"
#include "unwind/modules/bridges.h"

enum {
    LOWEST_TASK_ID = 256, /* a stub numbers its CPUs from 1, and gives a task its control block's address */
};

/* The innermost trap that the first CPU is handling, as far as its entry and the registers tell. */
struct trap_taken {
    const char *name;
    bool has_cause, has_address;
    uint64_t cause, address;
};

/* Starts zeroed. */
struct firmware {
    struct target *target;
    const struct unspool_arch *arch;
    struct image *exe; /* borrowed. NULL if there is none, or if it is another build than the chip's */
    uint64_t bias;
    struct chip_registers given; /* by the user, over those of a dump */
    const char *report;          /* the device's own words on why it crashed; NULL if it wrote no dump */
    unsigned exception;          /* the Cortex-M handler that wrote it, or 0 */
    bool stack_overflowed;       /* it says so */
    struct bridges bridges;
    char bridge_reasons[BRIDGE_LIMIT][160];
    struct trap_taken trap;
    /* Adds those of the wanted registers that a CPU's stub has. NULL for a dump. */
    void (*read_system)(const struct thread *cpu, uint64_t wanted, struct system_registers *system);
    range_list stack_starts; /* what `bridges` points at */
    struct rtos *rtos;       /* NULL if there is no kernel */
    bool has_checked_code;
    bool follows_pointers; /* while this is set, a guard lets by any read of what may be RAM */
};

/* The port for the ABI that an Xtensa file's note names; NULL for any other file. */
const struct unspool_arch *firmware_noted_arch(struct image *exe);

/* The same, or Cortex-M if the file's build attributes say so; otherwise NULL. */
const struct unspool_arch *firmware_arch(struct image *exe);

/* Takes --registers and then --set-register into `given`. False, with a failure, for a file that cannot be read, a name
 * that the CPU lacks or a value too wide for it. This much also serves a stub in front of a process. */
MUST_CHECK bool firmware_begin(struct firmware *firmware, struct target *target, const struct unspool_arch *arch);

/* For a new space that holds `exe`, which may be NULL: adds each --rom file, and looks for a kernel. */
MUST_CHECK bool firmware_load(struct firmware *firmware, struct image *exe, uint64_t bias);

/* At each stop, once the CPUs' threads have their registers: says why the chip faulted, finds what a walk needs to get
 * out of its handlers, and puts a kernel's tasks in the place of the CPUs. */
MUST_CHECK bool firmware_examine(struct firmware *firmware);

/* A status register, if it is among the given ones. */
bool firmware_given_status(const struct firmware *firmware, uint64_t address, uint64_t *value);

/* A Cortex-M status register, as it was given or else from the chip; 0 if neither has it. */
uint32_t firmware_status(const struct firmware *firmware, uint32_t address);

/* Whether nothing but memory can lie at an address, as far as the CPU and the ELF file tell. */
bool firmware_may_be_ram(const struct firmware *firmware, uint64_t address);

void firmware_end(struct firmware *firmware);
