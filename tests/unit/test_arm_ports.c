/* The parts of the ARM and AArch64 ports that objdump and QEMU cannot check: modes, signal frames, exception frames. */
#include "tests/unit/unit.h"

#include "arch/aarch64/aarch64.h"
#include "arch/arm/cortex_m.h"
#include "base/cursor.h"

#include <string.h>

enum {
    RAM = 0x20000000,
    FRAME = RAM + 0x100,
    PC = 0x1234
};

static uint8_t ram[0x400];
static uint32_t fpccr;

static size_t read_ram(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context;
    if (address == CORTEX_M_FPCCR)
        bytes_store(buffer, size, false, fpccr);
    else if (address - RAM <= sizeof ram - size)
        memcpy(buffer, ram + (address - RAM), size);
    else
        return 0;
    return size;
}

static const struct unspool_memory memory = {read_ram, NULL};

static void put(uint64_t address, uint32_t word)
{
    bytes_store(ram + (address - RAM), 4, false, word);
}

static struct instruction decoded(const struct unspool_arch *arch, uint32_t word, uint32_t mode)
{
    struct instruction instruction;
    put(RAM, word);
    assert_int_equal(arch->decode(arch, (struct span){ram, 4}, (struct code_point){RAM, mode}, &instruction),
                     STATUS_OK);
    return instruction;
}

TEST(signatures_are_stripped_to_the_address_size)
{
    struct unspool_registers registers = {0};
    assert_int_equal(arch_code_pointer(&arch_aarch64, 0x002affffb7001234, 0).address, 0xffffb7001234);
    assert_int_equal(arch_code_pointer(&arch_aarch64, 0x12aa800008001234, 0).address, 0xffff800008001234);
    registers_set(&registers, AARCH64_CODE_MASK, 0x007fff8000000000);
    uint32_t mode = arch_interrupted_at(&arch_aarch64, &registers).mode;
    assert_int_equal(arch_code_pointer(&arch_aarch64, 0x002a5affb7001234, mode).address, 0x7fb7001234);
}

TEST(scalable_frames_follow_the_vector_length)
{
    const uint32_t addvl_sp_minus_3 = 0x043f57bf;
    struct unspool_registers registers = {0};
    registers_set(&registers, AARCH64_VG, 8);
    struct instruction known =
        decoded(&arch_aarch64, addvl_sp_minus_3, arch_interrupted_at(&arch_aarch64, &registers).mode);
    assert_int_equal(known.operations[0].kind, OPERATION_ADD);
    assert_int_equal(known.operations[0].immediate, -3 * 64);
    assert_int_equal(decoded(&arch_aarch64, addvl_sp_minus_3, 0).operations[0].kind, OPERATION_CLOBBER);
}

TEST(sve_offsets_are_the_kernels)
{
    static struct aarch64_sve_description sve;
    aarch64_describe_sve(2, &sve);
    assert_memory_equal(sve.registers, aarch64_features[AARCH64_FEATURE_SVE].registers, sizeof sve.registers);
    aarch64_describe_sve(AARCH64_MAX_GRANULES, &sve);
    assert_int_equal(sve.registers[31].offset, 16 + 31 * 256);
    assert_int_equal(sve.registers[32].offset + 16, 8768); /* fpsr opens the set's last 16 bytes */
    assert_non_null(strstr(sve.types, "<vector id=\"svep\" type=\"uint8\" count=\"32\"/>"));
}

TEST(an_it_block_predicates_its_instructions_in_turn)
{
    const uint16_t itet_gt = 0xbfca, adds = 0x3001;
    const enum condition expected[] = {CONDITION_GREATER, CONDITION_LESS_OR_EQUAL, CONDITION_GREATER, CONDITION_ALWAYS};
    struct unspool_registers registers = {0};
    uint32_t mode = decoded(&arch_arm, itet_gt, ARM_MODE_THUMB).next_mode;
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        registers_set(&registers, ARM_STATUS, arm_status_with_mode(0, mode));
        assert_int_equal(arch_interrupted_at(&arch_arm, &registers).mode & MODE_DECODER_MASK, mode);
        struct instruction instruction = decoded(&arch_arm, adds, mode);
        assert_int_equal(instruction.condition, expected[i]);
        assert_int_equal(instruction.operations[0].kind, i < 3 ? OPERATION_ADD : OPERATION_COMPARE);
        mode = instruction.next_mode;
    }
}

TEST(each_arm_trampoline_is_known_at_both_instructions)
{
    const struct {
        uint32_t words[2], mode, second;
        int32_t saved_pc;
    } cases[] = {
        {{0x0777f04f, 0xdf00}, ARM_MODE_THUMB, 4, 92},
        {{0xdf0027ad, 0}, ARM_MODE_THUMB, 2, 220},
        {{0xe3a070ad, 0xef000000}, 0, 4, 220},
        {{0xe3a07077, 0xef900077}, 0, 4, 92},
    };
    struct row row;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put(FRAME, cases[i].words[0]);
        put(FRAME + 4, cases[i].words[1]);
        for (uint32_t offset = 0; offset <= cases[i].second; offset += cases[i].second) {
            struct code_point at = {FRAME + offset, cases[i].mode};
            assert_true(arch_arm.signal_row(&arch_arm, &memory, at, &row));
            assert_int_equal(row.return_address.offset, cases[i].saved_pc);
            assert_int_equal(row.rules[ARM_STATUS].offset, cases[i].saved_pc + 4);
            at.mode ^= ARM_MODE_THUMB;
            assert_false(arch_arm.signal_row(&arch_arm, &memory, at, &row));
        }
    }
}

static void put_frame(uint64_t address, uint32_t xpsr)
{
    put(address + 24, PC);
    put(address + 28, CORTEX_M_XPSR_THUMB | xpsr);
}

static enum crossing cross(uint32_t link, struct unspool_registers *registers, const char **why)
{
    registers_set(registers, ARM_PC, link);
    return cortex_m_cross_exception(&memory, registers, why);
}

TEST(each_kind_of_exception_frame_has_its_size)
{
    const struct {
        uint32_t link, stack, xpsr, fpccr, before, size;
    } cases[] = {
        {0xfffffff1, ARM_SP, 15, 0, 0, 32},
        {0xfffffff9, ARM_SP, CORTEX_M_XPSR_PADDED, 0, 0, 36},
        {0xffffffed, CORTEX_M_PSP, 0, 0, 0, 104},
        {0xffffffed, CORTEX_M_PSP_SECURE, 0, 1 << 26, 0, 168},
        {0xffffffbc, CORTEX_M_PSP, 0, 0, 0, 32},                  /* all non-secure */
        {0xffffffac, CORTEX_M_PSP_NONSECURE, 0, 1 << 26, 0, 104}, /* where the secure bit does not count */
        {0xffffffb9, CORTEX_M_MSP_NONSECURE, 0, 0, 0, 32},        /* a secure handler over non-secure code */
        {0xfffffffc, CORTEX_M_PSP_SECURE, 0, 0, 40, 72},          /* and the reverse */
        {0xffffffd9, ARM_SP, 0, 0, 40, 72},                       /* tail-chained from a non-secure handler */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct unspool_registers registers = {0};
        const char *why = NULL;
        memset(ram, 0, sizeof ram);
        fpccr = cases[i].fpccr;
        put(FRAME, 0xfefa125b);
        put(FRAME + 8, 44);
        put_frame(FRAME + cases[i].before, cases[i].xpsr);
        assert_int_equal(cross(cases[i].link, &registers, &why), CROSSING_FAILED);
        assert_non_null(strstr(why, "not known"));
        registers_set(&registers, ARM_SP, RAM);
        registers_set(&registers, cases[i].stack, FRAME);
        assert_int_equal(cross(cases[i].link, &registers, &why), CROSSING_DONE);
        assert_int_equal(registers.value[ARM_PC], PC);
        assert_int_equal(registers.value[ARM_SP], FRAME + cases[i].size);
        assert_int_equal(registers.value[4], cases[i].before ? 44 : 0);
    }
}

TEST(what_is_no_exception_frame_is_refused)
{
    struct unspool_registers registers = {0};
    const char *why = NULL;
    memset(ram, 0, sizeof ram);
    registers_set(&registers, ARM_SP, FRAME);
    assert_int_equal(cross(PC + 1, &registers, &why), CROSSING_NONE);
    assert_int_equal(cross(0xffffffff, &registers, &why), CROSSING_OUTERMOST);
    assert_int_equal(cross(0xfffffff9, &registers, &why), CROSSING_FAILED); /* zeros */
    put_frame(FRAME, 11);
    assert_int_equal(cross(0xfffffff9, &registers, &why), CROSSING_FAILED); /* a handler, where thread mode should be */
    assert_int_equal(cross(0xffffffd1, &registers, &why), CROSSING_FAILED);
    assert_non_null(strstr(why, "signature"));
    registers_set(&registers, ARM_SP, RAM - 16);
    assert_int_equal(cross(0xfffffff1, &registers, &why), CROSSING_FAILED);
    assert_non_null(strstr(why, "cannot be read"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signatures_are_stripped_to_the_address_size),
        cmocka_unit_test(scalable_frames_follow_the_vector_length),
        cmocka_unit_test(sve_offsets_are_the_kernels),
        cmocka_unit_test(an_it_block_predicates_its_instructions_in_turn),
        cmocka_unit_test(each_arm_trampoline_is_known_at_both_instructions),
        cmocka_unit_test(each_kind_of_exception_frame_has_its_size),
        cmocka_unit_test(what_is_no_exception_frame_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
