/* FreeRTOS, on one core or several. A task's state is the list that it is in, and it waits for the object whose list
 * holds its second item. */
#include "target/firmware/kernel.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    CURRENT,
    READY,
    DELAYED_1,
    DELAYED_2,
    SUSPENDED,
    TERMINATING,
    PENDING_READY,
    TASK_COUNT,
    IS_RUNNING,
    REGISTRY,
    HEAP_START,
};

static const char *const variables[] = {
    "pxCurrentTCB|pxCurrentTCBs",
    "pxReadyTasksLists",
    "xDelayedTaskList1",
    "xDelayedTaskList2",
    "xSuspendedTaskList",
    "xTasksWaitingTermination",
    "xPendingReadyList",
    "uxCurrentNumberOfTasks",
    "xSchedulerRunning",
    "xQueueRegistry",
    "xStart",
    NULL,
};

enum {
    LIST_WHOLE,
    LIST_COUNT,
    LIST_END,
    LIST_END_VALUE,
    ITEM_WHOLE,
    ITEM_VALUE,
    ITEM_NEXT,
    ITEM_PREVIOUS,
    ITEM_OWNER,
    ITEM_LIST,
    TASK_TOP,
    TASK_STATE_ITEM,
    TASK_PRIORITY,
    TASK_STACK,
    TASK_NAME,
    TASK_STACK_END,
    TASK_NOTIFY_STATE,
    QUEUE_HEAD,
    QUEUE_SENDERS,
    QUEUE_RECEIVERS,
    QUEUE_ITEM_SIZE,
};

static const struct field_spec fields[] = {
    {"List_t", "", {0, 20}},
    {"List_t", "uxNumberOfItems", {0, 4}},
    {"List_t", "xListEnd", {8, 12}},
    {"List_t", "xListEnd.xItemValue", {8, 4}},
    {"ListItem_t", "", {0, 20}},
    {"ListItem_t", "xItemValue", {0, 4}},
    {"ListItem_t", "pxNext", {4, 4}},
    {"ListItem_t", "pxPrevious", {8, 4}},
    {"ListItem_t", "pvOwner", {12, 4}},
    {"ListItem_t", "pxContainer|pvContainer", {16, 4}},
    {"TCB_t", "pxTopOfStack", {0, 4}},
    {"TCB_t", "xStateListItem|xGenericListItem", {0, 0}}, /* without DWARF it is found in each task */
    {"TCB_t", "uxPriority", {44, 4}},
    {"TCB_t", "pxStack", {48, 4}},
    {"TCB_t", "pcTaskName", {52, 16}},
    {"TCB_t", "pxEndOfStack", {0, 0}},
    {"TCB_t", "ucNotifyState", {0, 0}},
    {"Queue_t", "pcHead", {0, 4}},
    {"Queue_t", "xTasksWaitingToSend", {16, 20}},
    {"Queue_t", "xTasksWaitingToReceive", {36, 20}},
    {"Queue_t", "uxItemSize", {64, 4}},
    {0},
};

enum {
    USUAL_STATE_ITEM = 4,
    STATE_ITEM_LIMIT = 512, /* an MPU's settings come before it */
    PRIORITY_LIMIT = 1024,
    WAITING_FOR_NOTIFICATION = 1,
};

static bool is_in(const struct rtos *rtos, unsigned variable, uint64_t list)
{
    return range_holds(rtos->variables[variable], list);
}

/* Both items name their task, and the second follows the first. 0 if this is no task. */
static uint64_t state_item_of(const struct rtos *rtos, uint64_t task)
{
    bool is_known = rtos_has_field(rtos, TASK_STATE_ITEM);
    uint64_t first = is_known ? rtos->fields[TASK_STATE_ITEM].offset : USUAL_STATE_ITEM;
    for (uint64_t item = task + first; item <= task + (is_known ? first : STATE_ITEM_LIMIT); item += 4)
        if (rtos_field(rtos, item, ITEM_OWNER) == task &&
            rtos_field(rtos, item + rtos->fields[ITEM_WHOLE].size, ITEM_OWNER) == task)
            return item;
    return 0;
}

/* Where the task would start if nothing but its saved SP came before its items. */
static uint64_t usual_base(const struct rtos *rtos, uint64_t task, uint64_t state_item)
{
    return rtos_has_field(rtos, TASK_STATE_ITEM) ? task : state_item - USUAL_STATE_ITEM;
}

/* heap_2, heap_4 and heap_5 put a block's size before it, with the top bit set while it is in use. */
static uint64_t stack_end(const struct rtos *rtos, uint64_t task, uint64_t start)
{
    struct image_symbol symbol;
    uint64_t last = rtos_field(rtos, task, TASK_STACK_END), in_use = BIT(rtos->arch->address_size * 8 - 1);
    uint64_t alignment = rtos->arch->bare_metal_only ? 8 : 16; /* of stacks, and of the heap's headers */
    if (last)
        return start + (last - start) / alignment * alignment + alignment;
    bool has_symbol = rtos_object_at(rtos, start, &symbol);
    if (!rtos_variable(rtos, HEAP_START) || (has_symbol && symbol.value == start))
        return 0; /* a variable says itself how large it is */
    uint64_t block = start - alignment, size = rtos_word(rtos, block + rtos->arch->address_size);
    return size & in_use && (!has_symbol || block + size - in_use <= symbol.value + symbol.size) ? block + size - in_use
                                                                                                 : 0;
}

static bool awaits_notification(const struct rtos *rtos, uint64_t task)
{
    char states[TASK_NAME_SIZE] = "";
    for (uint32_t i = 0; i < MIN(rtos->fields[TASK_NOTIFY_STATE].size, 32U) && states[0] != WAITING_FOR_NOTIFICATION;
         i++)
        rtos_read_name(rtos, task + rtos->fields[TASK_NOTIFY_STATE].offset + i, 1, states);
    return states[0] == WAITING_FOR_NOTIFICATION;
}

/* A task that waits with no time limit is kept among the suspended ones. */
static void describe_state(const struct rtos *rtos, struct task *task, uint64_t state_item)
{
    uint64_t list = rtos_field(rtos, state_item, ITEM_LIST), event_item = state_item + rtos->fields[ITEM_WHOLE].size;
    uint64_t event_list = rtos_field(rtos, event_item, ITEM_LIST);
    bool is_delayed = is_in(rtos, DELAYED_1, list) || is_in(rtos, DELAYED_2, list);
    if (is_in(rtos, READY, list) || is_in(rtos, PENDING_READY, event_list))
        task->state = "ready";
    else if (is_in(rtos, TERMINATING, list))
        task->state = "ended";
    else if (!is_delayed && !is_in(rtos, SUSPENDED, list))
        task->state = NULL;
    else if (event_list) /* an event group marks the item's value with its top bit */
        task->wait = (struct task_wait){
            rtos_field(rtos, event_item, ITEM_VALUE) >> (rtos->fields[ITEM_VALUE].size * 8 - 1) % 64 ? "event"
                                                                                                     : "object",
            event_list, 0, ""};
    else if (awaits_notification(rtos, task->address))
        task->wait.kind = "notification";
    else if (is_delayed && rtos_has_field(rtos, TASK_STATE_ITEM))
        task->wait.kind = "sleep";
    else /* without DWARF, a wait for a notification looks the same */
        task->state = is_delayed ? "blocked" : rtos_has_field(rtos, TASK_STATE_ITEM) ? "suspended" : NULL;
    if (task->wait.kind)
        task->state = "blocked";
}

static bool describe(struct rtos *rtos, struct task *task)
{
    uint64_t state_item = state_item_of(rtos, task->address), base = usual_base(rtos, task->address, state_item);
    if (!state_item)
        return false;
    uint64_t name = base + rtos->fields[TASK_NAME].offset;
    /* The kernel's own SMP puts the task's core, from -2 up, and one more word before its name. */
    if (!rtos_has_field(rtos, TASK_STATE_ITEM) && rtos_variable_size(rtos, CURRENT) > 4 &&
        (uint32_t)rtos_word(rtos, name) + 2 < CORE_LIMIT + 2)
        name += 8;
    rtos_read_name(rtos, name, rtos->fields[TASK_NAME].size, task->name);
    task->priority = (int32_t)rtos_field(rtos, base, TASK_PRIORITY);
    task->saved_sp = rtos_field(rtos, task->address, TASK_TOP);
    task->stack.start = rtos_field(rtos, base, TASK_STACK);
    task->stack.end = stack_end(rtos, task->address, task->stack.start);
    describe_state(rtos, task, state_item);
    return true;
}

/* Follows one direction. True if that leads back to the list's end. */
static bool follow_list(struct rtos *rtos, uint64_t list, unsigned link, uint64_t *count)
{
    uint64_t end = list + rtos->fields[LIST_END].offset, item = rtos_field(rtos, end, link);
    for (*count = 0; item != end && *count < TASK_LIMIT; item = rtos_field(rtos, item, link), ++*count) {
        uint64_t owner = rtos_field(rtos, item, ITEM_OWNER);
        if (item - owner > STATE_ITEM_LIMIT + rtos->fields[TASK_STATE_ITEM].offset || !rtos_add_task(rtos, owner))
            return false;
    }
    return item == end;
}

static void read_list(struct rtos *rtos, unsigned variable, uint64_t list)
{
    uint64_t expected, count;
    if (!rtos_read_field(rtos, list, LIST_COUNT, &expected) ||
        (expected == 0 && !rtos_field(rtos, list, LIST_END_VALUE)))
        return; /* it is not in a dump, or the kernel has yet to make its first task */
    if (!follow_list(rtos, list, ITEM_NEXT, &count)) {
        follow_list(rtos, list, ITEM_PREVIOUS, &count);
        rtos_note_problem(rtos, "the list at 0x%" PRIx64 " (%s) is corrupt or cannot be read, so tasks may be missing",
                          list, variables[variable]);
    } else if (count != expected) {
        rtos_note_problem(rtos,
                          "the list at 0x%" PRIx64 " (%s) holds %" PRIu64 " tasks and counts %" PRIu64
                          ": it is being changed, or is corrupt",
                          list, variables[variable], count, expected);
    }
}

static uint64_t running(struct rtos *rtos, unsigned core)
{
    uint64_t offset = (uint64_t)core * rtos->arch->address_size, is_running;
    if (offset >= rtos_variable_size(rtos, CURRENT) ||
        (rtos_read_word(rtos, rtos_variable(rtos, IS_RUNNING), &is_running) && !is_running))
        return 0;
    return rtos_word(rtos, rtos_variable(rtos, CURRENT) + offset);
}

static void list(struct rtos *rtos)
{
    uint64_t size = rtos->fields[LIST_WHOLE].size, is_running, total;
    if (!size || rtos_variable_size(rtos, READY) % size != 0 ||
        rtos_variable_size(rtos, READY) / size > PRIORITY_LIMIT || rtos_variable_size(rtos, DELAYED_1) > size) {
        rtos_note_problem(rtos,
                          "its lists do not have the usual layout, so its tasks can be listed only with DWARF (-g)");
        return;
    }
    for (unsigned variable = READY; variable <= PENDING_READY; variable++)
        for (uint64_t count = rtos_variable_size(rtos, variable) / size; count-- > 0;)
            read_list(rtos, variable, rtos_variable(rtos, variable) + count * size);
    for (unsigned core = 0; core < CORE_LIMIT; core++)
        rtos_add_task(rtos, running(rtos, core));
    if (rtos_read_word(rtos, rtos_variable(rtos, IS_RUNNING), &is_running) && !is_running)
        rtos_note_problem(rtos, "the scheduler has not started");
    if (rtos_read_word(rtos, rtos_variable(rtos, TASK_COUNT), &total) && total > rtos->tasks.count)
        rtos_note_problem(rtos, "the kernel counts %" PRIu64 " tasks, and its lists hold %zu", total,
                          rtos->tasks.count);
}

static void name_from_registry(const struct rtos *rtos, struct task_wait *wait)
{
    uint64_t word = rtos->arch->address_size;
    for (uint64_t entry = 0; entry < MIN(rtos_variable_size(rtos, REGISTRY), (uint64_t)TASK_LIMIT * word);
         entry += 2 * word)
        if (rtos_word(rtos, rtos_variable(rtos, REGISTRY) + entry + word) == wait->address)
            rtos_read_name(rtos, rtos_word(rtos, rtos_variable(rtos, REGISTRY) + entry), TASK_NAME_SIZE, wait->name);
}

/* A queue's two lists lie side by side, and a list is known by the greatest of values at its end. A mutex is a queue
 * with no storage, and keeps its holder where a queue keeps its third pointer. */
static void examine(struct rtos *rtos, struct task *task)
{
    struct task_wait *wait = &task->wait;
    uint64_t list = wait->address, greatest = rtos_field(rtos, list, LIST_END_VALUE), head;
    if (!greatest)
        return;
    if (wait->kind[0] == 'e') {
        wait->address -= MAX(rtos->fields[ITEM_VALUE].size, 4U); /* its bits come first */
        return;
    }
    bool receives = rtos_field(rtos, list - rtos->fields[LIST_WHOLE].size, LIST_END_VALUE) == greatest;
    uint64_t queue = list - rtos->fields[receives ? QUEUE_RECEIVERS : QUEUE_SENDERS].offset;
    if (!rtos_read_field(rtos, queue, QUEUE_HEAD, &head))
        return;
    wait->address = queue;
    wait->kind = !head ? "mutex" : rtos_field(rtos, queue, QUEUE_ITEM_SIZE) ? "queue" : "semaphore";
    wait->owner = head ? 0 : rtos_word(rtos, queue + 2 * (uint64_t)rtos->arch->address_size);
    name_from_registry(rtos, wait);
}

static uint64_t next_variable(const struct rtos *rtos)
{
    return rtos_variable(rtos, CURRENT);
}

const struct kernel freertos_kernel = {
    .name = "FreeRTOS",
    .variables = variables,
    .fields = fields,
    .switches = (const char *const[]){"xPortPendSVHandler", "PendSV_Handler", "freertos_risc_v_trap_handler",
                                      "freertos_risc_v_exception_handler", "_interrupt_handler", "FreeRTOS_SWI_Handler",
                                      "_xt_int_exit", NULL},
    .root = "vPortTaskWrapper",
    .schedules_in_switch = true,
    .stack_fill = 0xa5,
    .next_variable = next_variable,
    .running = running,
    .list = list,
    .describe = describe,
    .examine = examine,
};
