/* Six tasks, of which two deadlock and one never starts. The last to run calls `settled`.
 *
 * With FAULTS that task faults instead, and the handler calls it. With OVERFLOWS, "net" waits beyond its stack's end.
 * USES_FPU has that last task use the FPU, and SAVES_LINK push lr. SPARE_TASKS adds tasks that never start.
 * With TWO_CORES, a second core takes "spare" once the first has made its last switch. */
#include "kernel.h"

#ifndef SPARE_TASKS
#define SPARE_TASKS 1
#endif

enum {
    STACK_WORDS = 160,
    STARTED_TASKS = 5,
};

volatile uint32_t sink, may_go_on;
volatile float gain;

FUNCTION void settled(void)
{
    while (!may_go_on)
        sink++;
}

int main(void);
void schedule(void);

#ifdef __arm__
#include "port_cortex_m.h"
#elif defined __XTENSA__
#include "port_xtensa.h"
#else
#include "port_riscv.h"
#endif

struct task tasks[STARTED_TASKS + SPARE_TASKS];
struct mutex bus_lock, log_lock;
struct queue inbox;
static uint32_t first_task[sizeof(struct task) / 4], turn;

/* Each is a variable, as FreeRTOS records no size. The one that overflows has room below it. */
#define STACK(name) __attribute__((aligned(16), used)) uint32_t name[STACK_WORDS]
STACK(boot_stack);
STACK(net_stack);
STACK(sensor_stack);
STACK(logger_stack);
STACK(dsp_stack);
STACK(idle_stack);
STACK(spare_stack);

FUNCTION void schedule(void)
{
    static const uint8_t order[] = {0, 1, 0, 1, 2, 3, 4};
#ifdef TWO_CORES
    if (core()) {
        NEXT = &tasks[STARTED_TASKS];
        return;
    }
#endif
    NEXT = &tasks[order[turn < sizeof order - 1 ? turn++ : turn]];
}

FUNCTION void yield(void)
{
    port_switch();
}

FUNCTION void take_both(struct mutex *first, struct mutex *second)
{
    book_owner(first, CURRENT);
    yield();
    book_wait_for_mutex(CURRENT, second);
    yield();
    NO_TAIL_CALL();
}

FUNCTION void sensor(void)
{
    take_both(&bus_lock, &log_lock);
    NO_TAIL_CALL();
}

FUNCTION void logger(void)
{
    take_both(&log_lock, &bus_lock);
    NO_TAIL_CALL();
}

FUNCTION void receive(void)
{
#ifdef OVERFLOWS
    volatile uint32_t packet[STACK_WORDS];
    packet[0] = 0;
#endif
    book_wait_for_queue(CURRENT, &inbox);
    yield();
    NO_TAIL_CALL();
}

FUNCTION void net(void)
{
    receive();
    NO_TAIL_CALL();
}

FUNCTION void filter(void)
{
#ifdef __ARM_FP
    gain *= 1.5F;
#endif
    book_sleep(CURRENT);
    yield();
    NO_TAIL_CALL();
}

FUNCTION void dsp(void)
{
    filter();
    NO_TAIL_CALL();
}

#ifdef TWO_CORES
volatile uint32_t may_join, has_joined;

FUNCTION void join(void)
{
    while (!may_join)
        continue;
    port_start(NULL);
    CURRENT = (struct task *)first_task;
    yield();
}

FUNCTION void spin(void)
{
    while (!may_go_on)
        has_joined = 1;
}
#endif

FUNCTION void tidy(void)
{
#ifdef TWO_CORES
    for (may_join = 1; !has_joined;)
        continue;
#endif
#ifdef USES_FPU
    gain *= 1.5F;
#endif
#ifdef SAVES_LINK
    __asm__ volatile("" ::: "lr");
#endif
#ifdef FAULTS
    port_fault();
#else
    settled();
#endif
    NO_TAIL_CALL();
}

FUNCTION void idle(void)
{
    tidy();
    NO_TAIL_CALL();
}

FUNCTION void spare(void)
{
#ifdef TWO_CORES
    spin();
#endif
    yield();
    NO_TAIL_CALL();
}

static void create(struct task *task, const char *name, void (*entry)(void), unsigned priority, uint32_t *stack)
{
    for (unsigned i = 0; i < STACK_WORDS; i++)
        ((volatile uint32_t *)stack)[i] = FILL;
    task->SAVED_SP = port_first_context(stack + STACK_WORDS, entry);
    book_task(task, name, priority, stack, STACK_WORDS * sizeof *stack);
}

FUNCTION void start_scheduler(void)
{
    port_start(boot_stack + STACK_WORDS / 2);
    CURRENT = (struct task *)first_task;
    book_start();
    yield();
    NO_TAIL_CALL();
}

FUNCTION int main(void)
{
    book_objects(&bus_lock, &log_lock, &inbox);
    create(&tasks[0], "sensor", sensor, 2, sensor_stack);
    create(&tasks[1], "logger", logger, 2, logger_stack);
    create(&tasks[2], "net", net, 3, net_stack);
    create(&tasks[3], "dsp", dsp, 1, dsp_stack);
    create(&tasks[4], "idle", idle, 0, idle_stack);
    for (unsigned i = 0; i < SPARE_TASKS; i++)
        create(&tasks[STARTED_TASKS + i], "spare", spare, 0, spare_stack);
    start_scheduler();
    return 0;
}
