/* million COUNT: generates that many x86-64 procedures, registers them with us and with libunwind, and prints the cost
 * of that and of finding one, in CPU nanoseconds. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unspool.h>
#include <unspool/jit.h>

/* sub $8,%rsp; call *%rdi; add $8,%rsp; ret */
static const uint8_t body[] = {0x48, 0x83, 0xec, 0x08, 0xff, 0xd7, 0x48, 0x83, 0xc4, 0x08, 0xc3};
static const uint8_t instructions[] = {0x0c, 7, 8, 0x90, 1, 0x44, 0x0e, 16, 0x0e, 8};
static struct unspool_self *self;
static uint8_t *code;
static size_t count;

/* The time since the last call. */
static double lap(void)
{
    static double last;
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    double before = last;
    last = (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
    return last - before;
}

static uint8_t *scattered_procedure(size_t round)
{
    return code + (round * 2654435761U % count) * sizeof body;
}

static void walk(void)
{
    uint64_t pcs[16];
    if (unspool_self_backtrace(self, NULL, pcs, 16) < 5)
        abort();
}

static void measure_ours(void)
{
    enum {
        LOOKUPS = 2000,
        REGISTRATIONS = 100000
    };
    static const struct unspool_jit_description description = {instructions, 8, 2, 1, 16, -8};
    struct unspool_jit_procedure *procedures = calloc(count, sizeof *procedures);
    for (size_t i = 0; i < count; i++)
        procedures[i] = (struct unspool_jit_procedure){(uint32_t)(i * sizeof body), UNSPOOL_JIT_INFO(0, 0)};
    struct unspool_jit_block block = {.code = code,
                                      .procedures = procedures,
                                      .descriptions = &description,
                                      .code_size = (uint32_t)(count * sizeof body),
                                      .procedure_count = (uint32_t)count,
                                      .description_count = 1};
    lap();
    for (int i = 0; i < REGISTRATIONS; i++) {
        unspool_jit_register(&block);
        unspool_jit_cancel(&block);
    }
    double registration = lap() / REGISTRATIONS;
    unspool_jit_register(&block);
    if (unspool_self_create(NULL, &self) != UNSPOOL_OK)
        abort();
    lap();
    for (size_t i = 0; i < LOOKUPS; i++)
        ((void (*)(void (*)(void)))scattered_procedure(i))(walk);
    printf("unspool %zu %f %f\n", sizeof *procedures, registration, lap() / LOOKUPS);
    unspool_jit_cancel(&block);
    free(procedures);
}

static void measure_libunwind(void)
{
    enum {
        LOOKUPS = 20
    };
    unw_dyn_info_t *infos = calloc(count, sizeof *infos);
    for (size_t i = 0; i < count; i++)
        infos[i] = (unw_dyn_info_t){.start_ip = (uintptr_t)code + i * sizeof body,
                                    .end_ip = (uintptr_t)code + (i + 1) * sizeof body};
    lap();
    for (size_t i = 0; i < count; i++)
        _U_dyn_register(&infos[i]);
    double registration = lap();
    for (size_t i = 1; i <= LOOKUPS; i++) {
        unw_proc_info_t found;
        if (unw_get_proc_info_by_ip(unw_local_addr_space, (uintptr_t)scattered_procedure(i), &found, NULL) != 0)
            abort();
    }
    double lookup = lap() / LOOKUPS;
    for (size_t i = 0; i < count; i++)
        _U_dyn_cancel(&infos[i]);
    printf("libunwind %zu %f %f\n", sizeof *infos, registration + lap(), lookup);
    free(infos);
}

int main(int argc, char **argv)
{
    count = argc > 1 ? strtoul(argv[1], NULL, 10) : 1000000;
    code = mmap(NULL, count * sizeof body, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        return 1;
    for (size_t i = 0; i < count; i++)
        memcpy(code + i * sizeof body, body, sizeof body);
    measure_ours();
    measure_libunwind();
    return 0;
}
