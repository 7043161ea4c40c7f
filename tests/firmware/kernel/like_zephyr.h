/* Zephyr's books, as a default build has them: there is no list of threads. */
#pragma once

struct k_thread {
    struct {
        void *pended_on;
        uint8_t thread_state;
        union {
            int8_t prio;
            uint16_t preempt;
        };
        struct {
            struct {
                void *next;
            } node;
        } timeout;
    } base;
    struct {
        uint32_t *sp;
    } callee_saved;
    char name[12];
    struct {
        uint32_t *start;
        size_t size;
    } stack_info;
};

struct k_mutex {
    void *waiters[2];
    struct k_thread *owner;
    uint32_t lock_count;
};

struct k_msgq {
    void *waiters[2];
};

struct task {
    struct k_thread thread;
};

struct mutex {
    struct k_mutex lock;
};

struct queue {
    struct k_msgq messages;
};

struct z_kernel {
    struct _cpu {
        uint32_t nested;
        struct task *volatile current;
    } cpus[1];
    struct {
        struct task *volatile cache;
    } ready_q;
} _kernel;

struct k_thread z_main_thread;

#define CURRENT _kernel.cpus[0].current
#define NEXT _kernel.ready_q.cache
#define SAVED_SP thread.callee_saved.sp
#define FILL 0xaaaaaaaa
#ifdef __arm__
#define SWITCH z_arm_pendsv
#else
#define SWITCH z_riscv_switch
#define SWITCH_IS_CALLED
#endif

static void book_objects(struct mutex *first, struct mutex *second, struct queue *queue)
{
    (void)first, (void)second, (void)queue;
}

static void book_task(struct task *task, const char *name, unsigned priority, uint32_t *stack, size_t size)
{
    copy_name(task->thread.name, name);
    task->thread.base.prio = (int8_t)priority;
    task->thread.stack_info.start = stack;
    task->thread.stack_info.size = size;
}

static void book_start(void)
{
}

static void book_owner(struct mutex *mutex, struct task *task)
{
    mutex->lock.owner = &task->thread;
}

static void pend(struct task *task, void *waiters)
{
    task->thread.base.thread_state = 2;
    task->thread.base.pended_on = waiters;
}

static void book_wait_for_mutex(struct task *task, struct mutex *mutex)
{
    pend(task, mutex);
}

static void book_wait_for_queue(struct task *task, struct queue *queue)
{
    pend(task, queue);
}

static void book_sleep(struct task *task)
{
    task->thread.base.thread_state = 4;
    task->thread.base.timeout.node.next = task;
}
