/* FreeRTOS's books. PADDING moves a task's members, as an MPU's settings do. */
#pragma once

typedef struct item {
    uint32_t xItemValue;
    struct item *pxNext, *pxPrevious;
    void *pvOwner;
    struct list *pxContainer;
} ListItem_t;

typedef struct list {
    uint32_t uxNumberOfItems;
    struct item *pxIndex;
    struct {
        uint32_t xItemValue;
        struct item *pxNext, *pxPrevious;
    } xListEnd;
} List_t;

typedef struct task {
    uint32_t *pxTopOfStack;
#ifdef PADDING
    uint32_t settings[PADDING];
#endif
    ListItem_t xStateListItem, xEventListItem;
    uint32_t uxPriority;
    uint32_t *pxStack;
    char pcTaskName[16];
} TCB_t;

typedef struct queue {
    void *pcHead, *pcWriteTo, *holder, *depth;
    List_t xTasksWaitingToSend, xTasksWaitingToReceive;
    uint32_t uxMessagesWaiting, uxLength, uxItemSize;
} Queue_t;

struct mutex {
    Queue_t queue;
};

#ifdef TWO_CORES
static inline __attribute__((always_inline)) unsigned core(void)
{
    unsigned number;
    __asm__ volatile("csrr %0, mhartid" : "=r"(number));
    return number;
}

TCB_t *volatile pxCurrentTCBs[2];
#define CURRENT pxCurrentTCBs[core()]
#else
TCB_t *volatile pxCurrentTCB;
#define CURRENT pxCurrentTCB
#endif
List_t pxReadyTasksLists[4], xDelayedTaskList1, xDelayedTaskList2, xPendingReadyList, xSuspendedTaskList;
List_t *pxDelayedTaskList, *pxOverflowDelayedTaskList;
volatile uint32_t uxCurrentNumberOfTasks, xSchedulerRunning, uxTopUsedPriority;

#define NEXT CURRENT
#define SAVED_SP pxTopOfStack
#define FILL 0xa5a5a5a5
#ifdef __arm__
#define SWITCH switch_tasks /* only the vector table names it */
#else
#define SWITCH freertos_risc_v_trap_handler
#endif

static void append(List_t *list, ListItem_t *item)
{
    ListItem_t *end = (ListItem_t *)&list->xListEnd;
    item->pxNext = end;
    item->pxPrevious = end->pxPrevious;
    end->pxPrevious = end->pxPrevious->pxNext = item;
    item->pxContainer = list;
    list->uxNumberOfItems++;
}

static void move(ListItem_t *item, List_t *list)
{
    item->pxPrevious->pxNext = item->pxNext;
    item->pxNext->pxPrevious = item->pxPrevious;
    item->pxContainer->uxNumberOfItems--;
    append(list, item);
}

static void clear(List_t *list)
{
    list->xListEnd.xItemValue = UINT32_MAX;
    list->pxIndex = list->xListEnd.pxNext = list->xListEnd.pxPrevious = (ListItem_t *)&list->xListEnd;
}

static void book_objects(struct mutex *first, struct mutex *second, struct queue *queue)
{
    for (unsigned i = 0; i < 4; i++)
        clear(&pxReadyTasksLists[i]);
    clear(pxDelayedTaskList = &xDelayedTaskList1);
    clear(pxOverflowDelayedTaskList = &xDelayedTaskList2);
    clear(&xPendingReadyList);
    clear(&xSuspendedTaskList);
    uxTopUsedPriority = 3;
    Queue_t *queues[] = {&first->queue, &second->queue, queue};
    for (unsigned i = 0; i < 3; i++) {
        clear(&queues[i]->xTasksWaitingToSend);
        clear(&queues[i]->xTasksWaitingToReceive);
    }
    queue->pcHead = queue;
    queue->uxItemSize = 4;
}

static void book_task(TCB_t *task, const char *name, unsigned priority, uint32_t *stack, size_t size)
{
    (void)size;
    copy_name(task->pcTaskName, name);
    task->uxPriority = priority;
    task->pxStack = stack;
    task->xStateListItem.pvOwner = task->xEventListItem.pvOwner = task;
    append(&pxReadyTasksLists[priority], &task->xStateListItem);
    uxCurrentNumberOfTasks++;
}

static void book_start(void)
{
    xSchedulerRunning = 1;
}

static void book_owner(struct mutex *mutex, struct task *task)
{
    mutex->queue.holder = task;
}

static void book_wait_for_queue(struct task *task, struct queue *queue)
{
    move(&task->xStateListItem, &xSuspendedTaskList);
    append(&queue->xTasksWaitingToReceive, &task->xEventListItem);
}

static void book_wait_for_mutex(struct task *task, struct mutex *mutex)
{
    book_wait_for_queue(task, &mutex->queue);
}

static void book_sleep(struct task *task)
{
    move(&task->xStateListItem, &xDelayedTaskList1);
}
