/* Every decoder, and the emulator over it. The first byte picks the CPU, the second the mode, and the third where the
 * pc is. The rest is both the code and the stack. */
#include "tests/fuzz/fuzz.h"

#include "arch/execute.h"
#include "tests/fuzz/made_up.h"
#include "unwind/cause/cause.h"

#include <string.h>
#include <unspool/walk.h>

enum {
    HEADER_SIZE = 3,
    DECODE_LIMIT = 256,
    FRAME_LIMIT = 32,
};

static bool is_value(const struct unspool_arch *arch, unsigned reg)
{
    return reg < arch->register_count || (reg >= REGISTER_TARGET && reg < REGISTER_VALUE_LIMIT) || reg == REGISTER_NONE;
}

static void check_operation(const struct unspool_arch *arch, const struct operation *operation)
{
    bool is_flags = operation->reg >= REGISTER_FLAGS && operation->reg <= REGISTER_LOCAL_FLAGS;
    FUZZ_REQUIRE(operation->kind <= OPERATION_CLOBBER && operation->shift < 64);
    FUZZ_REQUIRE(operation->kind == OPERATION_COMPARE ? is_flags : is_value(arch, operation->reg));
    FUZZ_REQUIRE(is_value(arch, operation->base) && is_value(arch, operation->index));
    FUZZ_REQUIRE(operation->kind == OPERATION_SCRIBBLE || operation->size <= 8);
}

/* A decoder may look ahead, but never claims more bytes than it was given. */
static void check_decoder(const struct unspool_arch *arch, struct span code, struct code_point at,
                          const struct unspool_memory *memory)
{
    struct instruction found, again;
    if (arch->decode(arch, code, at, &found) != STATUS_OK)
        return;
    FUZZ_REQUIRE(found.length > 0 && found.length <= code.size && found.flow <= FLOW_TRAP);
    FUZZ_REQUIRE(found.operation_count <= INSTRUCTION_MAX_OPERATIONS && found.condition <= CONDITION_NOT_OTHER);
    for (unsigned i = 0; i < found.operation_count; i++)
        check_operation(arch, &found.operations[i]);
    code.size = found.length - 1U;
    FUZZ_REQUIRE(arch->decode(arch, code, at, &again) != STATUS_OK || again.length <= code.size);
    struct unspool_registers registers = made_up_registers(arch);
    execute_forecast(arch, &found, at, memory, &registers);
}

/* What a backtrace asks besides: tail calls, frames beyond damage, and the cause of a death. */
static void check_inferences(struct unspool_walker *walker, struct unspool_space *space,
                             const struct unspool_registers *registers, const uint8_t *header)
{
    struct unspool_frame frame;
    struct unspool_damage damage;
    unspool_walk_begin(walker, space, registers, &(struct unspool_walk_options){.max_frames = FRAME_LIMIT});
    while (unspool_walk_step(walker, &frame))
        unspool_walk_tail_call(walker);
    if (unspool_walk_recover(walker, &damage))
        FUZZ_REQUIRE(unspool_walk_step(walker, &frame) && frame.method == UNSPOOL_METHOD_SEARCH);
    struct death death = {.signal = header[1] & 2 ? FATAL_ABRT : FATAL_SEGV, .signal_name = "a signal"};
    struct cause cause;
    if (cause_find(walker, space, registers, &death, &cause))
        FUZZ_REQUIRE(cause.kind && strlen(cause.text) > 0);
}

static void check_walk(const struct unspool_arch *arch, const struct unspool_accessors *accessors, size_t size,
                       const uint8_t *header)
{
    static uint8_t memory[4 * UNSPOOL_WALKER_MINIMUM_SIZE];
    struct unspool_space *space;
    struct unspool_space_options options = {.flags =
                                                header[1] & 0x80 ? UNSPOOL_SPACE_BARE_METAL : UNSPOOL_SPACE_ALL_MAPPED};
    struct unspool_mapping mapping = {MADE_UP_BASE, MADE_UP_BASE + size, 0, UNSPOOL_READ | UNSPOOL_EXECUTE, NULL};
    FUZZ_REQUIRE(unspool_space_create(arch, accessors, &options, &space) == UNSPOOL_OK);
    FUZZ_REQUIRE(unspool_space_add_mapping(space, &mapping) == UNSPOOL_OK);
    struct unspool_registers registers = made_up_registers(arch);
    registers.value[arch->pc] = MADE_UP_BASE + (unsigned)header[2] * arch->instruction_alignment;
    int status = unspool_register_number(arch, "cpsr");
    if (status >= 0)
        registers.value[status] = header[1] & 1 ? 0x20 : 0;

    struct unspool_walker *walker = unspool_walker_create(memory, sizeof memory);
    uint64_t pcs[FRAME_LIMIT];
    size_t count = unspool_backtrace(walker, space, &registers, NULL, pcs, COUNT_OF(pcs));
    FUZZ_REQUIRE(count > 0 && unspool_walk_end(walker, NULL) != UNSPOOL_END_NONE);
    uint64_t cached[FRAME_LIMIT];
    FUZZ_REQUIRE(unspool_backtrace(walker, space, &registers, NULL, cached, COUNT_OF(cached)) == count);
    FUZZ_REQUIRE(memcmp(pcs, cached, count * sizeof *pcs) == 0);
    check_inferences(walker, space, &registers, header);
    unspool_space_destroy(space);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= HEADER_SIZE)
        return 0;
    const struct unspool_arch *arch = made_up_arch(data[0]);
    struct span bytes = {data + HEADER_SIZE, size - HEADER_SIZE};
    struct unspool_accessors accessors = {.memory = {made_up_read, &bytes}};
    uint32_t mode = arch_code_pointer(arch, data[1] & 1, 0).mode;
    for (size_t offset = 0; offset < MIN(bytes.size, DECODE_LIMIT); offset += arch->instruction_alignment)
        check_decoder(arch, (struct span){bytes.data + offset, bytes.size - offset},
                      (struct code_point){MADE_UP_BASE + offset, mode}, &accessors.memory);
    check_walk(arch, &accessors, bytes.size, data);
    return 0;
}

/* For each CPU and mode, random bytes that decode, so that runs get far enough to meet calls and joins. */
void fuzz_make_seeds(void)
{
    unsigned short random[3] = {1};
    for (unsigned choice = 0; arch_registry[choice / 2]; choice++) {
        const struct unspool_arch *arch = arch_registry[choice / 2];
        uint8_t seed[512] = {(uint8_t)(choice / 2), choice % 2 || arch->bare_metal_only};
        struct code_point at = {MADE_UP_BASE, arch_code_pointer(arch, seed[1], 0).mode};
        for (size_t size = HEADER_SIZE; size + INSTRUCTION_MAX_LENGTH <= sizeof seed;) {
            struct instruction instruction;
            for (size_t i = 0; i < INSTRUCTION_MAX_LENGTH; i++)
                seed[size + i] = (uint8_t)nrand48(random);
            if (arch->decode(arch, (struct span){seed + size, INSTRUCTION_MAX_LENGTH}, at, &instruction) == STATUS_OK)
                size += instruction.length;
        }
        fuzz_seed(seed, sizeof seed);
    }
}
