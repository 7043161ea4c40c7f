/* A kernel's lists, control blocks and context switch. The first byte picks the kernel, and the second the CPU. The
 * rest is the chip's memory: the kernel's variables, then the switch's code, then anything. */
#include "tests/fuzz/fuzz.h"

#include "target/firmware/resume.h"
#include "target/firmware/rtos.h"
#include "tests/fuzz/made_up.h"

#include <string.h>

enum {
    HEADER_SIZE = 2,
    VARIABLE_SIZE = 20,
    CODE_OFFSET = KERNEL_VARIABLE_LIMIT * VARIABLE_SIZE,
    TASK_OFFSET = 512,
    MEMORY_SIZE = 1024,
};

static const struct kernel *const kernels[] = {&freertos_kernel, &threadx_kernel, &zephyr_kernel};
static const char *const cpus[] = {"cortex-m", "riscv32"};

/* A kernel that has no usual layout gets a word for each field. */
static struct rtos *make_rtos(const struct kernel *kernel, const struct unspool_arch *arch)
{
    struct rtos *rtos = calloc(1, sizeof *rtos);
    FUZZ_REQUIRE(rtos);
    rtos->kernel = kernel;
    rtos->arch = arch;
    for (unsigned i = 0; kernel->variables[i]; i++)
        rtos->variables[i] = (struct range){MADE_UP_BASE + i * VARIABLE_SIZE, MADE_UP_BASE + (i + 1) * VARIABLE_SIZE};
    for (unsigned i = 0; kernel->fields[i].type; i++)
        rtos->fields[i] = kernel->needs_types ? (struct field){4 * i, 4} : kernel->fields[i].usual;
    return rtos;
}

static void check_tasks(struct rtos *rtos)
{
    rtos->kernel->list(rtos);
    rtos_add_task(rtos, rtos_running(rtos, 0));
    rtos_examine(rtos);
    FUZZ_REQUIRE(rtos->tasks.count <= TASK_LIMIT);
    for (size_t i = 0; i < rtos->tasks.count; i++) {
        const struct task *task = &rtos->tasks.items[i];
        struct unspool_registers registers;
        const char *why = NULL;
        FUZZ_REQUIRE(rtos_find_task(rtos, task->address) == task && memchr(task->name, '\0', sizeof task->name));
        FUZZ_REQUIRE(!task->stack.end || task->stack.end - task->stack.start <= STACK_SIZE_LIMIT);
        FUZZ_REQUIRE(rtos_saved_registers(rtos, task, &registers, &why) || why);
        rtos_untouched_stack(rtos, task);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct unspool_arch *arch = size > HEADER_SIZE ? unspool_arch_by_name(cpus[data[1] % COUNT_OF(cpus)]) : NULL;
    if (!arch)
        return 0;
    struct span bytes = {data + HEADER_SIZE, size - HEADER_SIZE};
    struct unspool_accessors accessors = {.memory = {made_up_read, &bytes}};
    struct unspool_space_options options = {.flags = UNSPOOL_SPACE_BARE_METAL};
    struct unspool_space *space;
    FUZZ_REQUIRE(unspool_space_create(arch, &accessors, &options, &space) == UNSPOOL_OK);
    struct rtos *rtos = make_rtos(kernels[data[0] % COUNT_OF(kernels)], arch);
    rtos_begin(rtos, space, (MADE_UP_BASE + CODE_OFFSET) | arch->bare_metal_only);
    check_tasks(rtos);

    struct unspool_registers handler = made_up_registers(arch), resumed;
    handler.value[arch->pc] = MADE_UP_BASE + CODE_OFFSET;
    FUZZ_REQUIRE(!resume_from_trap(space, &accessors.memory, &handler, &resumed) || registers_has(&resumed, arch->pc));
    rtos_close(rtos);
    unspool_space_destroy(space);
    return 0;
}

/* Each word points at another, and the code is the shortest switch that loads a stack pointer and returns. */
void fuzz_make_seeds(void)
{
    static const uint8_t switches[][16] = {
        /* movw r0, #0; movt r0, #1; ldr r0, [r0]; msr psp, r0; bx lr */
        {0x40, 0xf2, 0x00, 0x00, 0xc0, 0xf2, 0x01, 0x00, 0x00, 0x68, 0x80, 0xf3, 0x09, 0x88, 0x70, 0x47},
        /* lui a0, 0x10; lw sp, 0(a0); lw a0, 0(sp); csrw mepc, a0; mret */
        {0x41, 0x65, 0x03, 0x21, 0x05, 0x00, 0x02, 0x45, 0x73, 0x10, 0x15, 0x34, 0x73, 0x00, 0x20, 0x30},
    };
    unsigned short random[3] = {1};
    for (unsigned choice = 0; choice < 8 * COUNT_OF(kernels) * COUNT_OF(cpus); choice++) {
        uint8_t seed[HEADER_SIZE + MEMORY_SIZE] = {(uint8_t)(choice / 2), choice % 2};
        uint32_t words[MEMORY_SIZE / 4], *task = &words[TASK_OFFSET / 4];
        for (size_t i = 0; i < COUNT_OF(words); i++)
            words[i] = MADE_UP_BASE + 4 * (uint32_t)((size_t)nrand48(random) % COUNT_OF(words));
        words[0] = task[4] = task[9] = MADE_UP_BASE + TASK_OFFSET; /* it runs, and owns both of FreeRTOS's items */
        if (kernels[seed[0] % COUNT_OF(kernels)] == &threadx_kernel)
            memcpy(task, "DRHT", 4);
        memcpy(seed + HEADER_SIZE, words, sizeof words);
        memcpy(seed + HEADER_SIZE + CODE_OFFSET, switches[choice % 2], sizeof switches[0]);
        fuzz_seed(seed, sizeof seed);
    }
}
