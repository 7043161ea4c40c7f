/* ThreadX. Every thread is in one ring, and says itself what it waits for. */
#include "target/firmware/kernel.h"

#include <inttypes.h>

enum {
    CURRENT,
    CREATED,
    CREATED_COUNT,
    EXECUTE,
};

static const char *const variables[] = {"_tx_thread_current_ptr", "_tx_thread_created_ptr", "_tx_thread_created_count",
                                        "_tx_thread_execute_ptr", NULL};

enum {
    THREAD_ID,
    THREAD_SP,
    THREAD_STACK,
    THREAD_STACK_SIZE,
    THREAD_NAME,
    THREAD_PRIORITY,
    THREAD_STATE,
    THREAD_OBJECT,
    THREAD_NEXT,
    THREAD_PREVIOUS,
    OBJECT_NAME,
    MUTEX_OWNER,
};

static const struct field_spec fields[] = {
    {"TX_THREAD", "tx_thread_id", {0, 4}},
    {"TX_THREAD", "tx_thread_stack_ptr", {8, 4}},
    {"TX_THREAD", "tx_thread_stack_start", {12, 4}},
    {"TX_THREAD", "tx_thread_stack_size", {20, 4}},
    {"TX_THREAD", "tx_thread_name", {40, 4}},
    {"TX_THREAD", "tx_thread_priority", {44, 4}},
    {"TX_THREAD", "tx_thread_state", {48, 4}},
    {"TX_THREAD", "tx_thread_suspend_control_block", {108, 4}},
    {"TX_THREAD", "tx_thread_created_next", {136, 4}},
    {"TX_THREAD", "tx_thread_created_previous", {140, 4}},
    {"TX_MUTEX", "tx_mutex_name", {4, 4}}, /* every object starts as a mutex does */
    {"TX_MUTEX", "tx_mutex_owner", {12, 4}},
    {0},
};

enum {
    THREAD_MAGIC = 0x54485244, /* "THRD" */
    STATE_SLEEP = 4,
    STATE_MUTEX = 13,
};

static const struct {
    const char *state;
    const char *wait;
} states[] = {
    {"ready", NULL},       {"ended", NULL},       {"ended", NULL},          {"suspended", NULL},
    {"blocked", "sleep"},  {"blocked", "queue"},  {"blocked", "semaphore"}, {"blocked", "event"},
    {"blocked", "memory"}, {"blocked", "memory"}, {"blocked", "object"},    {"blocked", "file"},
    {"blocked", "object"}, {"blocked", "mutex"},  {"ready", NULL},
};

static bool describe(struct rtos *rtos, struct task *task)
{
    uint64_t thread = task->address, state = rtos_field(rtos, thread, THREAD_STATE);
    if (rtos_field(rtos, thread, THREAD_ID) != THREAD_MAGIC)
        return false;
    rtos_read_name(rtos, rtos_field(rtos, thread, THREAD_NAME), TASK_NAME_SIZE, task->name);
    task->priority = (int32_t)rtos_field(rtos, thread, THREAD_PRIORITY);
    task->saved_sp = rtos_field(rtos, thread, THREAD_SP);
    task->stack.start = rtos_field(rtos, thread, THREAD_STACK);
    task->stack.end = task->stack.start + rtos_field(rtos, thread, THREAD_STACK_SIZE);
    task->state = state < COUNT_OF(states) ? states[state].state : NULL;
    task->wait.kind = state < COUNT_OF(states) ? states[state].wait : NULL;
    return true;
}

static void examine(struct rtos *rtos, struct task *task)
{
    uint64_t state = rtos_field(rtos, task->address, THREAD_STATE);
    if (!task->wait.kind || state == STATE_SLEEP)
        return;
    task->wait.address = rtos_field(rtos, task->address, THREAD_OBJECT);
    task->wait.owner = state == STATE_MUTEX ? rtos_field(rtos, task->wait.address, MUTEX_OWNER) : 0;
    rtos_read_name(rtos, rtos_field(rtos, task->wait.address, OBJECT_NAME), TASK_NAME_SIZE, task->wait.name);
}

/* True if the ring closes. */
static bool follow_ring(struct rtos *rtos, uint64_t first, unsigned link)
{
    uint64_t thread = first;
    for (unsigned count = 0; count < TASK_LIMIT && rtos_add_task(rtos, thread); count++)
        if ((thread = rtos_field(rtos, thread, link)) == first)
            return true;
    return false;
}

static void list(struct rtos *rtos)
{
    uint64_t first = rtos_word(rtos, rtos_variable(rtos, CREATED)),
             total = rtos_word(rtos, rtos_variable(rtos, CREATED_COUNT));
    if (first && !follow_ring(rtos, first, THREAD_NEXT)) {
        follow_ring(rtos, first, THREAD_PREVIOUS);
        rtos_note_problem(rtos, "the ring of threads is corrupt or is being changed");
    }
    if (total > rtos->tasks.count)
        rtos_note_problem(rtos, "the kernel counts %" PRIu64 " threads, and its ring holds %zu", total,
                          rtos->tasks.count);
}

static uint64_t running(struct rtos *rtos, unsigned core)
{
    uint64_t offset = (uint64_t)core * rtos->arch->address_size;
    return offset < rtos_variable_size(rtos, CURRENT) ? rtos_word(rtos, rtos_variable(rtos, CURRENT) + offset) : 0;
}

static uint64_t next_variable(const struct rtos *rtos)
{
    return rtos_variable(rtos, EXECUTE);
}

const struct kernel threadx_kernel = {
    .name = "ThreadX",
    .variables = variables,
    .fields = fields,
    .switches = (const char *const[]){"__tx_PendSVHandler", "PendSV_Handler", "_tx_thread_schedule", NULL},
    .root = "_tx_thread_shell_entry",
    .stack_fill = 0xef,
    .next_variable = next_variable,
    .running = running,
    .list = list,
    .describe = describe,
    .examine = examine,
};
