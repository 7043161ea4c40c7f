/* RISC-V, PowerPC, MIPS and PA-RISC: what no run under qemu-user shows, such as real kernels' signal frames. */
#include "tests/unit/unit.h"

#include "arch/mips/mips.h"
#include "base/cursor.h"

#include <string.h>

#define WORDS(...) (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)

enum {
    CODE = 0x40000,
};

static const char *const names[] = {"riscv64", "riscv32", "ppc64le", "ppc64", "mips64el",
                                    "mips64",  "mipsel",  "mips",    "hppa"};
static const struct unspool_arch *arch;
static uint8_t code[128];
static struct row row;
static struct instruction instruction;

static size_t read_code(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context;
    if (address < CODE || address + size > CODE + sizeof code)
        return 0;
    memcpy(buffer, code + (address - CODE), size);
    return size;
}

static void load(const char *name, const uint32_t *words, size_t count)
{
    arch = arch_by_name(name);
    memset(code, 0, sizeof code);
    for (size_t i = 0; i < count; i++)
        bytes_store(code + 4 * i, 4, arch->big_endian, words[i]);
}

static bool is_trampoline(unsigned offset)
{
    const struct unspool_memory memory = {read_code, NULL};
    return arch->signal_row(arch, &memory, (struct code_point){CODE + offset, 0}, &row);
}

static void assert_saved(struct rule rule, unsigned base, int32_t offset)
{
    assert_int_equal(rule.kind, RULE_SAVED);
    assert_int_equal(rule.base, base);
    assert_int_equal(rule.offset, offset);
}

/* At the instruction at `offset`, the interrupted pc and SP are this far from SP. */
static void assert_context(unsigned offset, int32_t pc, int32_t sp)
{
    assert_true(is_trampoline(offset));
    assert_true(row.flags & ROW_SIGNAL_FRAME);
    assert_saved(row.return_address, arch->sp, pc);
    assert_saved(row.rules[arch->sp], arch->sp, sp);
    assert_true(row.described & BIT(arch->link));
    assert_int_equal(row.described & arch->preserved, arch->preserved);
}

static enum status decode(size_t size)
{
    return arch->decode(arch, (struct span){code, size}, (struct code_point){CODE, 0}, &instruction);
}

TEST(riscv_signal_frames)
{
    load("riscv64", WORDS(0x08b00893, 0x00000073));
    assert_context(0, 304, 320);
    assert_context(4, 304, 320);
    assert_false(is_trampoline(2));
    assert_false(is_trampoline(8));
    load("riscv32", WORDS(0x08b00893, 0x00000073));
    assert_context(4, 288, 296);
    load("riscv64", WORDS(0x05d00893, 0x00000073));
    assert_false(is_trampoline(4));
}

TEST(powerpc_kernel_trampoline_pops_the_handlers_frame)
{
    load("ppc64le", WORDS(0x4e800421, 0x38210080, 0x380000ac, 0x44000002));
    assert_context(0, 128 + 488, 128 + 240);
    assert_context(4, 128 + 488, 128 + 240);
    assert_context(8, 488, 240);
    assert_context(12, 488, 240);
    load("ppc64", WORDS(0x60000000, 0x38210080, 0x380000ac, 0x44000002));
    assert_false(is_trampoline(0));
    assert_context(4, 128 + 488, 128 + 240);
}

TEST(mips_contexts_hold_64_bits_in_every_abi)
{
    load("mipsel", WORDS(0x24021017, 0x0000000c, 0x24021061, 0x0000000c));
    assert_context(4, 32, 40 + 29 * 8);
    assert_context(8, 184, 192 + 29 * 8);
    load("mips", WORDS(0x24021017, 0x0000000c, 0x2402145b, 0x0000000c));
    assert_context(0, 36, 44 + 29 * 8);
    assert_false(is_trampoline(8));
    load("mips64", WORDS(0x2402145b, 0x0000000c));
    assert_context(0, 768, 192 + 29 * 8);
    load("mipsn32", WORDS(0x24021843, 0x0000000c, 0x24021061, 0x0000000c));
    assert_context(0, 756, 180 + 29 * 8);
    assert_false(is_trampoline(8));
}

#define PARISC_TRAMPOLINE(in_system_call) 0x34190000 | (in_system_call) << 1, 0x3414015a, 0xe4008200, 0x08000240

TEST(parisc_vdso_says_where_either_kernel_put_the_context)
{
    const int32_t distances[] = {-608, -672}; /* from a 32-bit kernel, and from a 64-bit one */
    for (size_t i = 0; i < COUNT_OF(distances); i++) {
        load("hppa", WORDS((uint32_t)distances[i], 0x08000240, PARISC_TRAMPOLINE(0), PARISC_TRAMPOLINE(1)));
        assert_false(is_trampoline(4));
        for (unsigned offset = 8; offset < 40; offset += 4)
            assert_context(offset, distances[i] + 400, distances[i] + 124);
    }
    load("hppa", WORDS(0x08000240, 0x08000240, PARISC_TRAMPOLINE(0)));
    assert_false(is_trampoline(8));
}

TEST(parisc_trampoline_on_the_stack)
{
    load("hppa", WORDS(0, 0, 0, 0, 0, PARISC_TRAMPOLINE(1)));
    assert_true(is_trampoline(24));
    assert_saved(row.return_address, REGISTER_NONE, CODE + 192 + 400);
}

TEST(parisc_queue_and_status_give_the_mode)
{
    arch = arch_by_name("hppa");
    unsigned next = arch_register_by_name(arch, "pcoqt")->number;
    struct unspool_registers registers = {0};
    registers_set(&registers, arch->pc, CODE | 3);
    assert_int_equal(arch_interrupted_at(arch, &registers).address, CODE);
    assert_int_equal(arch_interrupted_at(arch, &registers).mode, 0);
    registers_set(&registers, next, (CODE + 4) | 3);
    assert_int_equal(arch_interrupted_at(arch, &registers).mode, 0);
    registers_set(&registers, next, (CODE + 64) | 3);
    assert_int_equal(arch_interrupted_at(arch, &registers).mode, MODE_IN_DELAY_SLOT);
    registers_set(&registers, arch_register_by_name(arch, "flags")->number, 0x0024000f);
    assert_int_equal(arch_interrupted_at(arch, &registers).mode, MODE_IN_DELAY_SLOT | MODE_NULLIFIED);
}

TEST(riscv_trap_return_goes_through_mepc)
{
    load("riscv32", WORDS(0x30200073));
    assert_int_equal(decode(4), STATUS_OK);
    assert_int_equal(instruction.flow, FLOW_RETURN);
    assert_true(instruction.traits & TRAIT_EXCEPTION_RETURN);
    assert_int_equal(instruction.operations[0].base, arch->trap_return_address);
    load("riscv32", WORDS(0x341022f3)); /* csrr t0,mepc */
    assert_int_equal(decode(4), STATUS_OK);
    assert_int_equal(instruction.operations[0].reg, 5);
    assert_int_equal(instruction.operations[0].base, arch->trap_return_address);
}

TEST(powerpc_prefix_makes_a_load_relative)
{
    load("ppc64le", WORDS(0x04100001, 0xe5800008)); /* pld r12,0x10008(0),1 */
    assert_int_equal(decode(7), STATUS_UNREADABLE);
    assert_int_equal(decode(8), STATUS_OK);
    assert_int_equal(instruction.length, 8);
    assert_true(instruction.traits & TRAIT_USES_PC);
    assert_int_equal(instruction.operations[0].kind, OPERATION_LOAD);
    assert_int_equal(instruction.operations[0].base, REGISTER_NONE);
    assert_int_equal(instruction.operations[0].immediate, CODE + 0x10008);
}

TEST(powerpc_traceback_table_is_passed_over_whole)
{
    load("ppc64", WORDS(0, 0x00000001, 0x80020000));
    assert_int_equal(decode(16), STATUS_OK);
    assert_int_equal(instruction.length, 12);
    assert_true(instruction.traits & TRAIT_PADDING);
    load("ppc64le", WORDS(0, 0x60000000, 0x60000000));
    assert_int_equal(decode(16), STATUS_OK);
    assert_int_equal(instruction.length, 4);
}

TEST(breakpoints_trap_and_are_never_read_past_their_end)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        arch = arch_by_name(names[i]);
        struct span bytes = arch->breakpoint(arch, 4, 0);
        memcpy(code, bytes.data, bytes.size);
        assert_int_equal(decode(bytes.size), STATUS_OK);
        assert_int_equal(instruction.flow, FLOW_TRAP);
        assert_int_equal(decode(bytes.size - 1), STATUS_UNREADABLE);
        assert_int_equal(decode(0), STATUS_UNREADABLE);
        assert_int_equal(arch->breakpoint(arch, 6, 0).size, 0);
    }
}

/* The offset of a register in a `g` packet that no description governs. */
static size_t default_offset(const char *cpu, const char *name)
{
    size_t offset = 0;
    arch = arch_by_name(cpu);
    for (const struct register_feature *part = arch->features; part < arch->features + arch->feature_count; part++)
        for (size_t i = 0; i < part->count && !part->optional; offset += part->registers[i++].bits / 8U)
            if (strcmp(part->registers[i].name, name) == 0)
                return offset;
    return SIZE_MAX;
}

/* The figures are from gdb's `maint print remote-registers`. */
TEST(tables_follow_gdbs_default_layout)
{
    assert_int_equal(default_offset("riscv64", "pc"), 256);
    assert_int_equal(default_offset("ppc64", "lr"), 532);
    assert_int_equal(default_offset("ppc64le", "fpscr"), 552);
    assert_int_equal(default_offset("mips64", "pc"), 296);
    assert_int_equal(default_offset("mipsel", "fir"), 284);
    assert_int_equal(default_offset("hppa", "pcoqt"), 140);
    assert_int_equal(default_offset("hppa", "fr31R"), 508);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        arch = arch_by_name(names[i]);
        for (unsigned number = 0; number < arch->register_count; number++)
            assert_non_null(arch_register_by_number(arch, number));
    }
}

static enum status decode_in(uint32_t mode)
{
    return arch->decode(arch, (struct span){code, 8}, (struct code_point){CODE, mode}, &instruction);
}

TEST(mips_reads_one_halfword_by_the_mode)
{
    load("mips", WORDS(0xe8200c00));
    assert_int_equal(decode_in(MIPS_MODE_COMPRESSED), STATUS_OK);
    assert_true(instruction.flow == FLOW_RETURN && instruction_extent(&instruction) == 4);
    assert_int_equal(decode_in(MIPS_MODE_COMPRESSED | MIPS_MODE_MICRO), STATUS_OK);
    assert_true(instruction.flow == FLOW_NEXT && instruction.next_mode == MIPS_MODE_COMPRESSED);
    assert_int_equal(decode_in(MIPS_MODE_OCTEON), STATUS_OK);
    assert_true(instruction.flow == FLOW_JUMP && instruction.target == CODE + 4 + 0x3000);
    assert_int_equal(decode_in(MIPS_MODE_RELEASE_6), STATUS_UNSUPPORTED);
    assert_memory_equal(arch->breakpoint(arch, 0, MIPS_MODE_COMPRESSED).data, "\xe8\xa5", 2);
}

TEST(mips_float_pairs_share_a_slot_in_o32)
{
    assert_int_equal(arch_register_by_name(arch_by_name("mipsel"), "f3")->offset, 20);
    assert_int_equal(arch_register_by_name(arch_by_name("mips"), "f2")->offset, 20);
    assert_int_equal(arch_register_by_name(arch_by_name("mips"), "f3")->offset, 16);
    assert_int_equal(arch_register_by_name(arch_by_name("mips64"), "f3")->offset, 24);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(riscv_signal_frames),
        cmocka_unit_test(powerpc_kernel_trampoline_pops_the_handlers_frame),
        cmocka_unit_test(mips_contexts_hold_64_bits_in_every_abi),
        cmocka_unit_test(parisc_vdso_says_where_either_kernel_put_the_context),
        cmocka_unit_test(parisc_trampoline_on_the_stack),
        cmocka_unit_test(parisc_queue_and_status_give_the_mode),
        cmocka_unit_test(riscv_trap_return_goes_through_mepc),
        cmocka_unit_test(powerpc_prefix_makes_a_load_relative),
        cmocka_unit_test(powerpc_traceback_table_is_passed_over_whole),
        cmocka_unit_test(breakpoints_trap_and_are_never_read_past_their_end),
        cmocka_unit_test(tables_follow_gdbs_default_layout),
        cmocka_unit_test(mips_reads_one_halfword_by_the_mode),
        cmocka_unit_test(mips_float_pairs_share_a_slot_in_o32),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
