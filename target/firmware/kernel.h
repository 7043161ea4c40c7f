/* What a kernel's reader supplies, and the tools that it is given. Each kernel is one file, and one line in rtos.c. */
#pragma once

#include "arch/arch.h"
#include "target/firmware/debug_types.h"

#include <unspool/space.h>

enum {
    TASK_LIMIT = 1024,
    TASK_NAME_SIZE = 48,
    CORE_LIMIT = 8,
    KERNEL_FIELD_LIMIT = 32,
    KERNEL_VARIABLE_LIMIT = 16,
    KERNEL_SWITCH_LIMIT = 8,
    STACK_SIZE_LIMIT = 16 << 20,
};

struct task_wait {
    const char *kind; /* as in the JSON output; NULL if the task waits for nothing that is known */
    uint64_t address; /* 0 for a wait that has no object */
    uint64_t owner;   /* a task, or 0 */
    char name[TASK_NAME_SIZE];
};

struct task {
    uint64_t address; /* of its control block */
    char name[TASK_NAME_SIZE];
    const char *state; /* "ready", "blocked", "suspended" or "ended"; NULL if the kernel does not say */
    int32_t priority;
    uint64_t saved_sp;
    struct range stack; /* `end` is 0 if it is not known, and so may `start` be */
    struct task_wait wait;
};

/* A member of one of the kernel's structures, and where it lies in a 32-bit build with the default options. */
struct field_spec {
    const char *type;
    const char *path;
    struct field usual;
};

struct rtos {
    const struct kernel *kernel;
    const struct unspool_arch *arch;
    struct image *exe;
    uint64_t bias;
    struct debug_types *types; /* NULL without DWARF */
    struct field fields[KERNEL_FIELD_LIMIT];
    struct range variables[KERNEL_VARIABLE_LIMIT]; /* empty for one that this build lacks */
    instance_list instances;
    uint64_t switches[KERNEL_SWITCH_LIMIT]; /* code pointers, or 0 */
    struct range root;
    uint64_t global_base;

    /* These hold until the chip runs. */
    struct unspool_space *space;
    unsigned cpu_mode;
    ARRAY(struct task) tasks;
    struct buffer problems; /* a sentence on each line */
};

struct kernel {
    const char *name;
    const char *const *variables;    /* ends with NULL. The first two identify it. "a|b" takes either name */
    const struct field_spec *fields; /* ends with a NULL type */
    const char *const *object_types; /* the tags of the structures to look for in its variables; may be NULL */
    bool needs_types;
    const char *const *switches; /* the names that its ports give the routine which resumes a task */
    const char *root;            /* the function in which it starts a task, in a port that has one */
    bool schedules_in_switch;    /* that routine calls the scheduler, which sets the variable below */
    uint8_t stack_fill;          /* what it may fill a new stack with */

    /* The address of the pointer that the switch takes its task from; 0 if that is the routine's argument. */
    uint64_t (*next_variable)(const struct rtos *rtos);
    /* 0 if a core runs no task, or if that cannot be read. */
    uint64_t (*running)(struct rtos *rtos, unsigned core);
    /* Calls `rtos_add_task` for each. */
    void (*list)(struct rtos *rtos);
    /* Fills in a task from its control block. False if that is not one. */
    bool (*describe)(struct rtos *rtos, struct task *task);
    /* Fills in what it waits for, and any more that takes further reads. */
    void (*examine)(struct rtos *rtos, struct task *task);
};

extern const struct kernel freertos_kernel, threadx_kernel, zephyr_kernel;

/* `field` and `variable` are indexes into the kernel's own lists. */
static inline bool rtos_has_field(const struct rtos *rtos, unsigned field)
{
    return rtos->fields[field].size > 0;
}

static inline uint64_t rtos_variable(const struct rtos *rtos, unsigned variable)
{
    return rtos->variables[variable].start;
}

static inline uint64_t rtos_variable_size(const struct rtos *rtos, unsigned variable)
{
    return rtos->variables[variable].end - rtos->variables[variable].start;
}

MUST_CHECK bool rtos_read_word(const struct rtos *rtos, uint64_t address, uint64_t *value);
MUST_CHECK bool rtos_read_field(const struct rtos *rtos, uint64_t object, unsigned field, uint64_t *value);

/* These give 0 for what cannot be read, or is not in this build. */
uint64_t rtos_word(const struct rtos *rtos, uint64_t address);
uint64_t rtos_field(const struct rtos *rtos, uint64_t object, unsigned field);

/* Text of at most `limit` bytes, from memory or else from the ELF file; empty if it cannot be read. */
void rtos_read_name(const struct rtos *rtos, uint64_t address, size_t limit, char name[TASK_NAME_SIZE]);

/* The variable that holds `address`. */
bool rtos_object_at(const struct rtos *rtos, uint64_t address, struct image_symbol *symbol);

/* The structure among `object_types` that starts at or before `address` and nearest to it, or NULL. */
const struct instance *rtos_instance_before(const struct rtos *rtos, uint64_t address);

/* Gives the task at `address`, described if it is new. NULL if there is none there. It lives until the next is added.
 */
struct task *rtos_add_task(struct rtos *rtos, uint64_t address);
struct task *rtos_find_task(const struct rtos *rtos, uint64_t address);

PRINTF_LIKE(2) void rtos_note_problem(struct rtos *rtos, const char *format, ...);
