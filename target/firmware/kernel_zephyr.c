/* Zephyr. It lists its threads only if it was built to, so DWARF also finds those that are variables or lie in one. */
#include "target/firmware/kernel.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const variables[] = {"_kernel", "z_main_thread", NULL};

enum {
    KERNEL_CPU,
    KERNEL_CURRENT,
    KERNEL_NEXT,
    KERNEL_THREADS,
    KERNEL_CPUS,
    THREAD_STATE,
    THREAD_PRIORITY,
    THREAD_PENDED_ON,
    THREAD_TIMEOUT,
    THREAD_SP,
    THREAD_JOINERS,
    THREAD_NEXT,
    THREAD_NAME,
    THREAD_STACK,
    THREAD_STACK_SIZE,
    MUTEX_OWNER,
    MUTEX_COUNT,
};

static const struct field_spec fields[] = {
    {"_cpu", "", {0}},
    {"z_kernel", "cpus.current", {0}},
    {"z_kernel", "ready_q.cache", {0}},
    {"z_kernel", "threads", {0}},
    {"z_kernel", "cpus", {0}},
    {"k_thread", "base.thread_state", {0}},
    {"k_thread", "base.prio", {0}},
    {"k_thread", "base.pended_on", {0}},
    {"k_thread", "base.timeout.node.next", {0}},
    {"k_thread", "callee_saved.psp|callee_saved.sp", {0}},
    {"k_thread", "join_queue", {0}},
    {"k_thread", "next_thread", {0}},
    {"k_thread", "name", {0}},
    {"k_thread", "stack_info.start", {0}},
    {"k_thread", "stack_info.size", {0}},
    {"k_mutex", "owner", {0}},
    {"k_mutex", "lock_count", {0}},
    {0},
};

enum {
    TYPE_THREAD,
    TYPE_MUTEX,
};

static const char *const object_types[] = {"k_thread",   "k_mutex", "k_sem",     "k_msgq",  "k_queue",
                                           "k_pipe",     "k_stack", "k_condvar", "k_event", "k_timer",
                                           "k_mem_slab", "k_heap",  NULL};
static const char *const wait_kinds[] = {"join",  "mutex",     "semaphore", "queue", "queue",  "queue",
                                         "queue", "condition", "event",     "timer", "memory", "memory"};

enum {
    STATE_DUMMY = 1 << 0,
    STATE_PENDING = 1 << 1,
    STATE_SLEEPING = 1 << 2, /* or not yet started */
    STATE_DEAD = 1 << 3,
    STATE_SUSPENDED = 1 << 4,
};

/* K_THREAD_DEFINE adds a prefix to the user's name. */
static void name_by_variable(const struct rtos *rtos, struct task *task)
{
    const struct instance *instance = rtos_instance_before(rtos, task->address);
    if (instance && instance->address == task->address && sscanf(instance->name, "_k_thread_obj_%47s", task->name) != 1)
        snprintf(task->name, sizeof task->name, "%s", instance->name);
}

static bool describe(struct rtos *rtos, struct task *task)
{
    uint64_t thread = task->address, state = rtos_field(rtos, thread, THREAD_STATE);
    task->saved_sp = rtos_field(rtos, thread, THREAD_SP);
    if (!task->saved_sp || state & (STATE_DUMMY | STATE_DEAD))
        return false;
    rtos_read_name(rtos, thread + rtos->fields[THREAD_NAME].offset, rtos->fields[THREAD_NAME].size, task->name);
    if (!task->name[0])
        name_by_variable(rtos, task);
    task->priority = (int32_t)sign_extend(rtos_field(rtos, thread, THREAD_PRIORITY), 8);
    task->stack.start = rtos_field(rtos, thread, THREAD_STACK);
    task->stack.end = task->stack.start + rtos_field(rtos, thread, THREAD_STACK_SIZE);
    task->wait.address = state & STATE_PENDING ? rtos_field(rtos, thread, THREAD_PENDED_ON) : 0;
    bool is_held = state & (STATE_SLEEPING | STATE_SUSPENDED);
    task->wait.kind = state & STATE_PENDING                                 ? "object"
                      : is_held && rtos_field(rtos, thread, THREAD_TIMEOUT) ? "sleep"
                                                                            : NULL;
    task->state = task->wait.kind ? "blocked" : is_held ? "suspended" : "ready";
    return true;
}

static bool holds(struct rtos *rtos, const struct instance *instance, uint64_t address)
{
    struct field whole;
    return instance && debug_types_field(rtos->types, object_types[instance->type], "", &whole) &&
           address - instance->address < whole.size;
}

/* An object that is in no variable is taken for a mutex if another thread owns it. */
static void examine(struct rtos *rtos, struct task *task)
{
    struct task_wait *wait = &task->wait;
    uint64_t queue = wait->address, owner = rtos_field(rtos, queue, MUTEX_OWNER);
    const struct instance *instance = rtos_instance_before(rtos, queue);
    if (!queue)
        return;
    if (rtos_has_field(rtos, THREAD_JOINERS) && rtos_find_task(rtos, queue - rtos->fields[THREAD_JOINERS].offset)) {
        *wait = (struct task_wait){.kind = "join", .owner = queue - rtos->fields[THREAD_JOINERS].offset};
    } else if (holds(rtos, instance, queue)) {
        *wait = (struct task_wait){wait_kinds[instance->type], instance->address,
                                   instance->type == TYPE_MUTEX ? owner : 0, ""};
        snprintf(wait->name, sizeof wait->name, "%s", instance->name);
    } else if (owner != task->address && rtos_find_task(rtos, owner) &&
               rtos_field(rtos, queue, MUTEX_COUNT) - 1 < TASK_LIMIT) {
        *wait = (struct task_wait){"mutex", queue, owner, ""};
    }
}

static void list(struct rtos *rtos)
{
    uint64_t thread = rtos_field(rtos, rtos_variable(rtos, 0), KERNEL_THREADS);
    for (unsigned count = 0; count < TASK_LIMIT && rtos_add_task(rtos, thread); count++)
        thread = rtos_field(rtos, thread, THREAD_NEXT);
    if (thread)
        rtos_note_problem(
            rtos, "the list of threads breaks off or repeats itself at 0x%" PRIx64 ", so threads may be missing",
            thread);
    for (size_t i = 0; i < rtos->instances.count; i++)
        if (rtos->instances.items[i].type == TYPE_THREAD)
            rtos_add_task(rtos, rtos->instances.items[i].address);
}

static uint64_t running(struct rtos *rtos, unsigned core)
{
    uint64_t offset = (uint64_t)core * rtos->fields[KERNEL_CPU].size;
    return offset < rtos->fields[KERNEL_CPUS].size ? rtos_field(rtos, rtos_variable(rtos, 0) + offset, KERNEL_CURRENT)
                                                   : 0;
}

/* Only a Cortex-M switches in an exception. Other CPUs call a function, with the new thread as its argument. */
static uint64_t next_variable(const struct rtos *rtos)
{
    return rtos->arch->cross_exception ? rtos_variable(rtos, 0) + rtos->fields[KERNEL_NEXT].offset : 0;
}

const struct kernel zephyr_kernel = {
    .name = "Zephyr",
    .variables = variables,
    .fields = fields,
    .object_types = object_types,
    .needs_types = true,
    .switches = (const char *const[]){"z_arm_pendsv", "z_riscv_switch", "z_arm64_context_switch", NULL},
    .root = "z_thread_entry",
    .stack_fill = 0xaa,
    .next_variable = next_variable,
    .running = running,
    .list = list,
    .describe = describe,
    .examine = examine,
};
