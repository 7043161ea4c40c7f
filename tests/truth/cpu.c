#include "tests/truth/cpu.h"

#include "base/cursor.h"

#include <stdio.h>
#include <string.h>

#define BITS(low, high) (BIT((high) + 1) - BIT(low))
#define NONE CPU_NO_REGISTER

enum {
    ARM_CPSR = 16,
    ARM_THUMB = 1 << 5,
    PARISC_QUEUED_PC = 35,
};

static const struct cpu_model x86_64 = {
    .family = FAMILY_X86,
    .names = "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip eflags",
    .pc = 16,
    .sp = 7,
    .links = {NONE, NONE},
    .callee_saved = BIT(1) | BIT(6) | BITS(12, 15),
    .displaced = {{17, 136, 4}},
};

static const struct cpu_model x86_32 = {
    .family = FAMILY_X86,
    .names = "eax ecx edx ebx esp ebp esi edi eip eflags",
    .pc = 8,
    .sp = 4,
    .links = {NONE, NONE},
    .callee_saved = BIT(3) | BITS(5, 7),
};

static const struct cpu_model aarch64 = {
    .family = FAMILY_AARCH64,
    .names = "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 x21 x22 x23 x24 x25 x26 x27 "
             "x28 x29 x30 sp pc cpsr vg",
    .pc = 32,
    .sp = 31,
    .links = {30, NONE},
    .callee_saved = BITS(19, 29),
    .displaced = {{33, 264, 4}},
    .constant_index = 34,
    .constant_request = "p55",
};

static const struct cpu_model arm = {
    .family = FAMILY_ARM,
    .names = "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr pc cpsr",
    .pc = 15,
    .sp = 13,
    .links = {14, NONE},
    .callee_saved = BITS(4, 11),
    .pc_tag_bits = 1,
    .gateway = {0xffff0000, 0xffff1000},
};

static const struct cpu_model riscv = {
    .family = FAMILY_RISCV,
    .names = "zero ra sp gp tp t0 t1 t2 fp s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6 pc",
    .pc = 32,
    .sp = 2,
    .links = {1, 5},
    .callee_saved = BITS(8, 9) | BITS(18, 27),
};

#define R0_TO_R31                                                                                                    \
    "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 r13 r14 r15 r16 r17 r18 r19 r20 r21 r22 r23 r24 r25 r26 r27 r28 r29 " \
    "r30 r31"

static const struct cpu_model powerpc = {
    .family = FAMILY_POWERPC,
    .names = R0_TO_R31 " pc msr cr lr ctr",
    .pc = 32,
    .sp = 1,
    .links = {35, NONE},
    .callee_saved = BITS(14, 31),
    .displaced = {{34, 272, 4}, {35, 276, 8}, {36, 284, 8}},
};

static const struct cpu_model powerpc_32 = {
    .family = FAMILY_POWERPC,
    .names = R0_TO_R31 " pc msr cr lr ctr",
    .pc = 32,
    .sp = 1,
    .links = {35, NONE},
    .callee_saved = BITS(14, 31),
};

static const struct cpu_model mips = {
    .family = FAMILY_MIPS,
    .names = R0_TO_R31 " status lo hi badvaddr cause pc",
    .pc = 37,
    .sp = 29,
    .links = {31, NONE},
    .callee_saved = BITS(16, 23) | BIT(30),
    .pc_tag_bits = 1,
    .delay_slot = 4,
};

static const struct cpu_model mips_n32 = {
    .family = FAMILY_MIPS,
    .names = R0_TO_R31 " status lo hi badvaddr cause pc",
    .pc = 37,
    .sp = 29,
    .links = {31, NONE},
    .callee_saved = BITS(16, 23) | BIT(30),
    .pc_tag_bits = 1,
    .delay_slot = 4,
    .register_size = 8,
};

static const struct cpu_model parisc = {
    .family = FAMILY_PARISC,
    .names = "flags r1 rp r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 r13 r14 r15 r16 r17 r18 r19 r20 r21 r22 r23 r24 r25 r26 dp "
             "ret0 ret1 sp r31 sar pcoqh pcsqh pcoqt",
    .pc = 33,
    .sp = 30,
    .links = {2, 31},
    .callee_saved = BITS(3, 18),
    .pc_tag_bits = 3,
    .gateway = {0xb0, 0x1000},
    .delay_slot = 4,
};

static const struct cpu_model xtensa = {
    .family = FAMILY_XTENSA,
    .names = "a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 a10 a11 a12 a13 a14 a15 pc",
    .pc = 16,
    .sp = 1,
    .links = {0, NONE},
    .callee_saved = BITS(12, 15),
};

static const struct cpu cpus[] = {
    {"x86_64", &x86_64, 8, false, false},       {"i386", &x86_32, 4, false, false},
    {"aarch64", &aarch64, 8, false, false},     {"arm", &arm, 4, false, false},
    {"riscv64", &riscv, 8, false, false},       {"riscv32", &riscv, 4, false, false},
    {"ppc64le", &powerpc, 8, false, false},     {"ppc64", &powerpc, 8, true, false},
    {"mips64el", &mips, 8, false, false},       {"mips64", &mips, 8, true, false},
    {"mipsel", &mips, 4, false, false},         {"mips", &mips, 4, true, false},
    {"hppa", &parisc, 4, true, false},          {"ppc", &powerpc_32, 4, true, false},
    {"xtensa-call0", &xtensa, 4, false, false}, {"mipsn32el", &mips_n32, 4, false, false},
    {"mipsn32", &mips_n32, 4, true, false},
};

const struct cpu *cpu_by_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(cpus); i++)
        if (strcmp(cpus[i].name, name) == 0)
            return &cpus[i];
    return NULL;
}

bool cpu_register_name(const struct cpu *cpu, int index, char name[16])
{
    const char *rest = cpu->model->names;
    for (; index > 0 && rest; index--)
        rest = strchr(rest + 1, ' ');
    return rest && sscanf(rest, "%15s", name) == 1;
}

int cpu_register_count(const struct cpu *cpu)
{
    int count = 0;
    for (char name[16]; cpu_register_name(cpu, count, name);)
        count++;
    return cpu->model->constant_index ? cpu->model->constant_index : count;
}

struct displaced_register cpu_register_place(const struct cpu *cpu, int index)
{
    for (size_t i = 0; i < COUNT_OF(cpu->model->displaced); i++)
        if (cpu->model->displaced[i].size && cpu->model->displaced[i].index == index)
            return cpu->model->displaced[i];
    return (struct displaced_register){index, (unsigned)index * cpu_register_size(cpu), cpu_register_size(cpu)};
}

uint64_t cpu_queued_pc(const struct cpu *cpu, const struct machine_state *state)
{
    return cpu_address(cpu, state->value[PARISC_QUEUED_PC]);
}

struct pattern {
    uint32_t mask;
    uint32_t value;
    enum step_kind kind;
};

/* Each list ends with a pattern that matches anything. Most calls that link are told by their effect alone. */
static const struct pattern aarch64_patterns[] = {
    {0xfc000000, 0x94000000, STEP_LINKING_CALL},      {0xfe000000, 0xd6000000, STEP_INDIRECT},
    {0xffe0001f, 0xd4000001, STEP_SYSTEM_CALL},       {0x3fe00000, 0x08400000, STEP_LOAD_LINKED},
    {0x3fe00000, 0x08000000, STEP_STORE_CONDITIONAL}, {0},
};

static const struct pattern arm_patterns[] = {
    {0xff000000, 0xeb000000, STEP_LINKING_CALL},
    {0x0f000000, 0x0f000000, STEP_SYSTEM_CALL},
    {0x0f900ff0, 0x01900f90, STEP_LOAD_LINKED},
    {0x0f900ff0, 0x01800f90, STEP_STORE_CONDITIONAL},
    {0x0e108000, 0x08108000, STEP_INDIRECT}, /* ldm with pc */
    {0x0800f000, 0x0000f000, STEP_INDIRECT}, /* bx, and any load or arithmetic into pc */
    {0},
};

static const struct pattern thumb_narrow_patterns[] = {
    {0xff00, 0xdf00, STEP_SYSTEM_CALL},
    {0xff80, 0x4780, STEP_LINKING_CALL},
    {0xff00, 0x4700, STEP_INDIRECT}, /* bx */
    {0xff87, 0x4687, STEP_INDIRECT}, /* mov pc */
    {0xff00, 0xbd00, STEP_INDIRECT}, /* pop with pc */
    {0},
};

static const struct pattern thumb_wide_patterns[] = {
    {0xf800d000, 0xf000d000, STEP_LINKING_CALL},
    {0xfff00000, 0xe8500000, STEP_LOAD_LINKED},
    {0xfff000c0, 0xe8d00040, STEP_LOAD_LINKED},
    {0xfff00000, 0xe8400000, STEP_STORE_CONDITIONAL},
    {0xfff000c0, 0xe8c00040, STEP_STORE_CONDITIONAL},
    {0xfe508000, 0xe8108000, STEP_INDIRECT}, /* ldm with pc */
    {0xff70f000, 0xf850f000, STEP_INDIRECT}, /* ldr pc */
    {0},
};

static const struct pattern riscv_patterns[] = {
    {0x00000fff, 0x000000ef, STEP_LINKING_CALL},      {0x0000e003, 0x00002001, STEP_LINKING_CALL},
    {0x0000007f, 0x00000067, STEP_INDIRECT},          {0x0000e07f, 0x00008002, STEP_INDIRECT},
    {0xffffffff, 0x00000073, STEP_SYSTEM_CALL},       {0xf800007f, 0x1000002f, STEP_LOAD_LINKED},
    {0xf800007f, 0x1800002f, STEP_STORE_CONDITIONAL}, {0},
};

static const struct pattern powerpc_patterns[] = {
    {0xfc0003fe, 0x4c000020, STEP_INDIRECT},
    {0xfc000000, 0x44000000, STEP_SYSTEM_CALL},
    {0xfc00077e, 0x7c000028, STEP_LOAD_LINKED},
    {0xfc00077f, 0x7c00012d, STEP_STORE_CONDITIONAL},
    {0},
};

static const struct pattern mips_patterns[] = {
    {0xfc00003e, 0x00000008, STEP_INDIRECT},
    {0xfc00003f, 0x0000000c, STEP_SYSTEM_CALL},
    {0xec000000, 0xc0000000, STEP_LOAD_LINKED},
    {0xec000000, 0xe0000000, STEP_STORE_CONDITIONAL},
    {0},
};

static const struct pattern parisc_patterns[] = {
    {0xfc00c000, 0xe800c000, STEP_INDIRECT}, /* bv, bve */
    {0xf8000000, 0xe0000000, STEP_INDIRECT}, /* be */
    {0},
};

static const struct pattern xtensa_patterns[] = {
    {0x00003f, 0x000005, STEP_LINKING_CALL}, {0xfff0ff, 0x0000c0, STEP_LINKING_CALL},
    {0xfff0df, 0x000080, STEP_INDIRECT}, /* ret, jx */
    {0x00ffff, 0x00f00d, STEP_INDIRECT}, /* ret.n */
    {0xffffff, 0x005000, STEP_SYSTEM_CALL},  {0},
};

static struct step match(const struct pattern *pattern, uint64_t word, unsigned length)
{
    while ((word & pattern->mask) != pattern->value)
        pattern++;
    return (struct step){.kind = pattern->kind, .length = length};
}

static struct step classify_x86(const struct cpu *cpu, const uint8_t *code)
{
    static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    unsigned at = 0;
    while (at < 14 && (memchr(prefixes, code[at], sizeof prefixes) || (cpu->word_size == 8 && code[at] >> 4 == 4)))
        at++;
    unsigned extension = (code[at + 1] >> 3) & 7;
    bool reads_pc = memcmp(code, "\xe8\0\0\0\0", 5) == 0 && (code[5] & 0xf8) == 0x58; /* call 1f; 1: pop */
    if ((code[at] == 0xe8 && !reads_pc) || (code[at] == 0xff && extension == 2))
        return (struct step){.kind = STEP_PUSHING_CALL};
    if (code[at] == 0xc2 || code[at] == 0xc3 || (code[at] == 0xff && extension == 4))
        return (struct step){.kind = STEP_INDIRECT};
    return (struct step){.kind = STEP_PLAIN};
}

static struct step classify_thumb(const uint8_t *code)
{
    uint64_t first = bytes_load(code, 2, false);
    if (first < 0xe800)
        return match(thumb_narrow_patterns, first, 2);
    return match(thumb_wide_patterns, first << 16 | bytes_load(code + 2, 2, false), 4);
}

/* clang also reads the pc with `bl .+4`. A function begins by saving the link or making its frame. */
static bool calls_what_follows(const struct cpu *cpu, const uint8_t *code)
{
    uint64_t next = bytes_load(code + 4, 4, cpu->big_endian);
    return bytes_load(code, 4, cpu->big_endian) == 0x48000005 && (next == 0x7c0802a6 || next >> 16 == 0x9421);
}

static struct step classify_mips16(uint64_t first)
{
    if (first >> 11 == 0x03)
        return (struct step){STEP_LINKING_CALL, 4, 2};
    if ((first & 0xf81f) == 0xe800)
        return (struct step){STEP_INDIRECT, 2, first & 0x80 ? 0 : 2};
    return (struct step){STEP_PLAIN, first >> 11 == 0x1e ? 4 : 2, 0};
}

static struct step classify_micromips(uint64_t first, uint64_t second)
{
    unsigned major = (unsigned)(first >> 10), rt = first >> 5 & 31;
    if (major == 0x11 && (rt >> 2 == 3 || rt == 0x18))
        return (struct step){STEP_INDIRECT, 2, rt == 0x0e ? 4 : rt == 0x0d || rt == 0x18 ? 0 : 2};
    if (major % 8 - 1 < 3)
        return (struct step){STEP_PLAIN, 2, 0};
    if (major == 0 && (second & 0xafff) == 0x0f3c)
        return (struct step){STEP_INDIRECT, 4, second & 0x4000 ? 2 : 4};
    if (major == 0x1d || (major == 0x10 && (rt | 2) == 0x13))
        return (struct step){STEP_PLAIN, 4, 2};
    return (struct step){STEP_PLAIN, 4, major >> 1 == 0x1e || (major == 0x10 && (rt | 2) == 3) ? 4 : 0};
}

static struct step classify_fixed(const struct cpu *cpu, const struct machine_state *state, const uint8_t *code)
{
    static const struct pattern *const patterns[] = {
        [FAMILY_AARCH64] = aarch64_patterns, [FAMILY_ARM] = arm_patterns,   [FAMILY_RISCV] = riscv_patterns,
        [FAMILY_POWERPC] = powerpc_patterns, [FAMILY_MIPS] = mips_patterns, [FAMILY_PARISC] = parisc_patterns,
    };
    enum family family = cpu->model->family;
    if (family == FAMILY_X86)
        return classify_x86(cpu, code);
    if (family == FAMILY_XTENSA)
        return match(xtensa_patterns, bytes_load(code, 3, false), code[0] & 8 ? 2 : 3);
    if (family == FAMILY_ARM && (state->value[ARM_CPSR] & ARM_THUMB))
        return classify_thumb(code);
    if (family == FAMILY_POWERPC && calls_what_follows(cpu, code))
        return (struct step){STEP_LINKING_CALL, 4, 0};
    /* cm.popret and cm.popretz */
    if (family == FAMILY_RISCV && cpu->word_size == 4 && (bytes_load(code, 2, false) & 0xfd03) == 0xbc02)
        return (struct step){STEP_INDIRECT, 2, 0};
    bool compressed = family == FAMILY_RISCV && (code[0] & 3) != 3;
    return match(patterns[family], bytes_load(code, 4, cpu->big_endian), compressed ? 2 : 4);
}

struct step cpu_classify(const struct cpu *cpu, const struct machine_state *state, const uint8_t *code)
{
    uint64_t first = bytes_load(code, 2, cpu->big_endian), second = bytes_load(code + 2, 2, cpu->big_endian);
    if (cpu->model->family == FAMILY_MIPS && state->value[cpu->model->pc] % 2)
        return cpu->has_micromips ? classify_micromips(first, second) : classify_mips16(first);
    struct step step = classify_fixed(cpu, state, code);
    step.slot = cpu->model->delay_slot;
    return step;
}
