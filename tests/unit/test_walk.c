/* The walk over a made-up x86-64 target, whose code has no tables and no symbols. */
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>
#include <unspool.h>

enum {
    CODE = 0x10000,
    STACK = 0x70000,
    STACK_WORDS = 512,
    /* Places in `code`. */
    AFTER_RECURSION = CODE + 0x0a,
    LEAF = CODE + 0x10,
    AFTER_LEAF = CODE + 0x29,
    TRAMPOLINE = CODE + 0x30,
    /* Words of the kernel's signal frame. */
    SIGNAL_RSP = 20,
    SIGNAL_RIP = 21,
};

// clang-format off
static const uint8_t code[0x40] = {
    0x53, 0x48, 0x83, 0xec, 0x10, 0xe8, 0xf6, 0xff, 0xff, 0xff, /* push %rbx; sub $16,%rsp; call itself */
    0x48, 0x83, 0xc4, 0x10, 0x5b, 0xc3,                         /* add $16,%rsp; pop %rbx; ret */
    [0x10] = 0x31, 0xc0, 0xc3,                                  /* xor %eax,%eax; ret */
    [0x20] = 0x48, 0x83, 0xec, 0x08, 0xe8, 0xe7, 0xff, 0xff, 0xff, /* sub $8,%rsp; call the leaf */
    0x48, 0x83, 0xc4, 0x08, 0xc3,                               /* add $8,%rsp; ret */
    [0x30] = 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05,       /* rt_sigreturn */
};
// clang-format on

struct target {
    uint64_t stack[STACK_WORDS];
    struct unspool_space *space;
    void *memory;
    struct unspool_walker *walker;
};

static size_t read_target(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct target *target = context;
    bool is_code = address - CODE < sizeof code;
    uint64_t offset = address - (is_code ? CODE : STACK);
    size_t limit = is_code ? sizeof code : sizeof target->stack;
    if (offset >= limit)
        return 0;
    size = size < limit - offset ? size : limit - (size_t)offset;
    memcpy(buffer, (is_code ? code : (const uint8_t *)target->stack) + offset, size);
    return size;
}

static int set_up(void **state)
{
    struct target *target = *state = calloc(1, sizeof *target);
    struct unspool_accessors accessors = {.memory = {read_target, target}};
    struct unspool_space_options options = {.flags = UNSPOOL_SPACE_ALL_MAPPED};
    assert_int_equal(unspool_space_create(unspool_arch_by_name("x86_64"), &accessors, &options, &target->space),
                     UNSPOOL_OK);
    struct unspool_mapping mapping = {CODE, CODE + sizeof code, 0, UNSPOOL_READ | UNSPOOL_EXECUTE, NULL};
    assert_int_equal(unspool_space_add_mapping(target->space, &mapping), UNSPOOL_OK);
    target->memory = malloc(UNSPOOL_WALKER_MINIMUM_SIZE);
    target->walker = unspool_walker_create(target->memory, UNSPOOL_WALKER_MINIMUM_SIZE);
    return 0;
}

static int tear_down(void **state)
{
    struct target *target = *state;
    unspool_space_destroy(target->space);
    free(target->memory);
    free(target);
    return 0;
}

static struct unspool_registers stopped_at(const struct target *target, uint64_t pc)
{
    const struct unspool_arch *arch = unspool_space_arch(target->space);
    int pc_number = unspool_register_number(arch, "pc");
    int sp_number = unspool_register_number(arch, "sp");
    struct unspool_registers registers = {.known = UINT64_C(1) << pc_number | UINT64_C(1) << sp_number};
    registers.value[pc_number] = pc;
    registers.value[sp_number] = STACK;
    return registers;
}

static size_t walk(struct target *target, uint64_t pc, const struct unspool_walk_options *options,
                   struct unspool_frame *frames)
{
    struct unspool_registers registers = stopped_at(target, pc);
    size_t count = 0;
    unspool_walk_begin(target->walker, target->space, &registers, options);
    while (count < STACK_WORDS && unspool_walk_step(target->walker, &frames[count]))
        count++;
    return count;
}

static void fill_with_recursion(struct target *target)
{
    for (size_t i = 0; i < STACK_WORDS; i += 4) {
        target->stack[i + 2] = 1000 + i;
        target->stack[i + 3] = AFTER_RECURSION;
    }
}

static void recursion_is_listed_until_the_stack_runs_out(void **state)
{
    struct target *target = *state;
    struct unspool_frame frames[STACK_WORDS];
    fill_with_recursion(target);
    assert_int_equal(walk(target, AFTER_RECURSION, NULL, frames), STACK_WORDS / 4 + 1);
    assert_int_equal(unspool_walk_end(target->walker, NULL), UNSPOOL_END_UNREADABLE);
    assert_int_equal(frames[7].cfa, STACK + 8 * 32);
    assert_int_equal(frames[7].lookup_pc, AFTER_RECURSION - 1);
    assert_int_equal(frames[7].method, UNSPOOL_METHOD_EMULATION);

    struct unspool_walk_options options = {.max_frames = 3, .skip_frames = 2};
    assert_int_equal(walk(target, AFTER_RECURSION, &options, frames), 3);
    assert_int_equal(unspool_walk_end(target->walker, NULL), UNSPOOL_END_FRAME_LIMIT);
    int rbx = unspool_register_number(unspool_space_arch(target->space), "rbx");
    assert_int_equal(unspool_walk_registers(target->walker)->value[rbx], 1000 + 3 * 4);
}

static void a_call_that_cannot_lead_here_is_no_caller(void **state)
{
    struct target *target = *state;
    struct unspool_frame frames[STACK_WORDS];
    const char *detail;
    target->stack[0] = AFTER_LEAF;
    assert_int_equal(walk(target, LEAF, NULL, frames), 2);
    target->stack[0] = AFTER_RECURSION;
    assert_int_equal(walk(target, LEAF, NULL, frames), 1);
    assert_int_equal(unspool_walk_end(target->walker, &detail), UNSPOOL_END_NO_METHOD);
    assert_non_null(strstr(detail, "cannot lead here"));
}

static void signal_frames_that_name_each_other_are_a_loop(void **state)
{
    struct target *target = *state;
    struct unspool_frame frames[STACK_WORDS];
    for (size_t frame = 0; frame < 3; frame++) {
        target->stack[frame * 100 + SIGNAL_RSP] = STACK + (frame + 1) % 3 * 100 * 8;
        target->stack[frame * 100 + SIGNAL_RIP] = TRAMPOLINE;
    }
    assert_in_range(walk(target, TRAMPOLINE, NULL, frames), 3, 9);
    assert_int_equal(unspool_walk_end(target->walker, NULL), UNSPOOL_END_LOOP);
    assert_true(frames[0].is_trampoline && frames[1].exact_pc);
}

/* Whatever is on the stack, a warm walker and its shortcuts give what a new one does. */
static void no_trace_depends_on_earlier_ones(void **state)
{
    static const uint64_t likely[] = {
        AFTER_RECURSION, AFTER_RECURSION, AFTER_RECURSION, AFTER_LEAF, TRAMPOLINE, LEAF, STACK + 64, 0};
    struct target *target = *state;
    struct target cold = *target;
    struct unspool_frame frames[STACK_WORDS];
    uint64_t pcs[STACK_WORDS];
    unsigned seed = 1;
    size_t longest = 0;
    cold.memory = malloc(UNSPOOL_WALKER_MINIMUM_SIZE);
    for (unsigned round = 0; round < 2000; round++) {
        for (size_t i = 0; i < STACK_WORDS; i++)
            target->stack[i] = likely[rand_r(&seed) % (rand_r(&seed) % 4 ? 3 : 8)];
        uint64_t pc = CODE + (unsigned)rand_r(&seed) % (sizeof code + 2);
        cold.walker = unspool_walker_create(cold.memory, UNSPOOL_WALKER_MINIMUM_SIZE);
        size_t count = walk(&cold, pc, &(struct unspool_walk_options){.max_frames = STACK_WORDS - 1}, frames);
        struct unspool_registers registers = stopped_at(target, pc);
        struct unspool_walk_options options = {.stack = {target->stack, STACK, round % 2 * sizeof target->stack}};
        assert_int_equal(unspool_backtrace(target->walker, target->space, &registers, &options, pcs, STACK_WORDS - 1),
                         count);
        assert_int_equal(unspool_walk_end(target->walker, NULL), unspool_walk_end(cold.walker, NULL));
        for (size_t i = 0; i < count; i++)
            assert_int_equal(pcs[i], frames[i].pc);
        longest = count > longest ? count : longest;
    }
    assert_true(longest > 10);
    free(cold.memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(recursion_is_listed_until_the_stack_runs_out, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_call_that_cannot_lead_here_is_no_caller, set_up, tear_down),
        cmocka_unit_test_setup_teardown(signal_frames_that_name_each_other_are_a_loop, set_up, tear_down),
        cmocka_unit_test_setup_teardown(no_trace_depends_on_earlier_ones, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
