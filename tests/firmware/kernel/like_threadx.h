/* ThreadX's books, with its usual layout. */
#pragma once

typedef struct task {
    uint32_t tx_thread_id, runs;
    uint32_t *tx_thread_stack_ptr, *tx_thread_stack_start, *stack_end;
    uint32_t tx_thread_stack_size, scheduling[4];
    const char *tx_thread_name;
    uint32_t tx_thread_priority, tx_thread_state, timing[14];
    void *tx_thread_suspend_control_block;
    uint32_t suspension[6];
    struct task *tx_thread_created_next, *tx_thread_created_previous;
} TX_THREAD;

typedef struct mutex {
    uint32_t id;
    const char *tx_mutex_name;
    uint32_t depth;
    struct task *tx_mutex_owner;
} TX_MUTEX;

struct queue {
    uint32_t id;
    const char *name;
};

TX_THREAD *volatile _tx_thread_current_ptr, *volatile _tx_thread_execute_ptr, *_tx_thread_created_ptr;
uint32_t _tx_thread_created_count;

#define CURRENT _tx_thread_current_ptr
#define NEXT _tx_thread_execute_ptr
#define SAVED_SP tx_thread_stack_ptr
#define FILL 0xefefefef
#define SWITCH PendSV_Handler

static void book_objects(TX_MUTEX *first, TX_MUTEX *second, struct queue *queue)
{
    first->tx_mutex_name = "bus_lock";
    second->tx_mutex_name = "log_lock";
    queue->name = "inbox";
}

static void book_task(TX_THREAD *task, const char *name, unsigned priority, uint32_t *stack, size_t size)
{
    task->tx_thread_id = 0x54485244;
    task->tx_thread_name = name;
    task->tx_thread_priority = priority;
    task->tx_thread_stack_start = stack;
    task->tx_thread_stack_size = size;
    if (!_tx_thread_created_count++)
        _tx_thread_created_ptr = task->tx_thread_created_previous = task;
    TX_THREAD *first = _tx_thread_created_ptr, *last = first->tx_thread_created_previous;
    task->tx_thread_created_next = first;
    task->tx_thread_created_previous = last;
    first->tx_thread_created_previous = last->tx_thread_created_next = task;
}

static void book_start(void)
{
}

static void book_owner(struct mutex *mutex, struct task *task)
{
    mutex->tx_mutex_owner = task;
}

static void book_wait_for_mutex(struct task *task, struct mutex *mutex)
{
    task->tx_thread_state = 13;
    task->tx_thread_suspend_control_block = mutex;
}

static void book_wait_for_queue(struct task *task, struct queue *queue)
{
    task->tx_thread_state = 5;
    task->tx_thread_suspend_control_block = queue;
}

static void book_sleep(struct task *task)
{
    task->tx_thread_state = 4;
}
