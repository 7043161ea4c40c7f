/* A trap's entry, undone and then run to its return. The first byte picks the CPU, the second the handler's pc, and the
 * third its mode. The rest is the chip's memory, with the vectors first. */
#include "tests/fuzz/fuzz.h"

#include "target/firmware/resume.h"
#include "target/firmware/retrace.h"
#include "tests/fuzz/made_up.h"

#include <string.h>

enum {
    HEADER_SIZE = 3,
    MEMORY_SIZE = 512,
};

static const char *const cpus[] = {"arm", "aarch64", "riscv32", "riscv64", "xtensa-call0"};

static const struct system_registers *same_registers(void *context)
{
    return context;
}

static void check_handler(struct unspool_space *space, const struct survey_frame *frames, size_t count, unsigned mode)
{
    const struct unspool_arch *arch = unspool_space_arch(space);
    const struct privileged_cpu *cpu = privileged_cpu_of(arch);
    struct system_registers system = {.known = BIT(SYSTEM_LIMIT) - 1};
    for (unsigned i = 0; i < SYSTEM_LIMIT; i++)
        system.value[i] = MADE_UP_BASE + (cpu->vector_bases & BIT(i) ? 0 : 8 * i);
    struct cpu_state state = cpu_state_of_frame(arch, &frames->registers, &system, mode), resumed;
    struct code_reader code;
    code_reader_begin(&code, space, space_memory(space));
    struct vector_search vectors = {&code, &state, .guess_count = 0};
    cpu->find_entries(&vectors);
    struct retrace_request request = {space, frames, count, same_registers, &system, state.mode, UINT64_MAX};
    struct retraced found;
    FUZZ_REQUIRE(!retrace(&request, &vectors.found, &found) || found.frame < count);
    free(vectors.found.items);
    retrace_from_reset(space, (struct code_point){MADE_UP_BASE, 0}, frames);
    FUZZ_REQUIRE(!resume_from_state(space, space_memory(space), &state, &resumed) ||
                 registers_has(&resumed.registers, arch->pc));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct unspool_arch *arch = size > HEADER_SIZE ? unspool_arch_by_name(cpus[data[0] % COUNT_OF(cpus)]) : NULL;
    if (!arch)
        return 0;
    const struct privileged_cpu *cpu = privileged_cpu_of(arch);
    struct span bytes = {data + HEADER_SIZE, size - HEADER_SIZE};
    struct unspool_accessors accessors = {.memory = {made_up_read, &bytes}};
    struct unspool_space_options options = {.flags = UNSPOOL_SPACE_BARE_METAL};
    struct unspool_space *space;
    FUZZ_REQUIRE(unspool_space_create(arch, &accessors, &options, &space) == UNSPOOL_OK);
    struct survey_frame frames[2] = {0};
    for (unsigned i = 0; i < COUNT_OF(frames); i++) {
        frames[i].frame = (struct unspool_frame){.pc = MADE_UP_BASE + data[1] + 8U * i, .exact_pc = i == 0};
        frames[i].registers = made_up_registers(arch);
        frames[i].registers.value[arch->pc] = frames[i].frame.pc;
        if (cpu->status != REGISTER_NONE)
            frames[i].registers.value[cpu->status] = data[2];
    }
    check_handler(space, frames, COUNT_OF(frames), privileged_mode_of(cpu, data[2]));
    unspool_space_destroy(space);
    return 0;
}

/* Each vector leads to code that saves a register and the trap's own, and returns. */
void fuzz_make_seeds(void)
{
    static const struct {
        uint8_t mode, offset;
        uint32_t filler, code[4];
    } handlers[COUNT_OF(cpus)] = {
        /* b .+32 | push {r0, lr}; mrs r0, spsr; bl .; ldm sp!, {r0, pc}^ */
        {0x12, 0x38, 0xea000006, {0xe92d4001, 0xe14f0000, 0xebfffffe, 0xe8fd8001}},
        /* stp x0, x1, [sp, #-16]!; mrs x0, elr_el1; bl .; eret */
        {0x05, 0, 0, {0xa9bf07e0, 0xd5384020, 0x94000000, 0xd69f03e0}},
        /* csrrw sp, sscratch, sp; sw ra, 0(sp); jal .; sret */
        {0, 0, 0, {0x14011173, 0x00112023, 0x000000ef, 0x10200073}},
        {0, 0, 0, {0x14011173, 0x00113023, 0x000000ef, 0x10200073}},
        /* wsr a0, excsave1; rsr a0, epc1; s32i.n a0, a1, 0; rfe */
        {0, 0x50, 0, {0x0013d100, 0x010903b1, 0x00003000, 0}},
    };
    for (size_t cpu = 0; cpu < COUNT_OF(cpus); cpu++) {
        uint8_t seed[HEADER_SIZE + MEMORY_SIZE] = {(uint8_t)cpu, (uint8_t)(handlers[cpu].offset + 8),
                                                   handlers[cpu].mode};
        for (size_t at = 0; at < MEMORY_SIZE; at += 4)
            memcpy(seed + HEADER_SIZE + at, &handlers[cpu].filler, 4);
        memcpy(seed + HEADER_SIZE + handlers[cpu].offset, handlers[cpu].code, sizeof handlers[cpu].code);
        fuzz_seed(seed, sizeof seed);
    }
}
