/* The A and R profiles of 32-bit ARM, and the classic cores before them. */
#include "arch/arm/arm.h"
#include "arch/emit.h"
#include "target/firmware/privileged.h"

enum {
    USER = 0x10,
    FIQ,
    IRQ,
    SUPERVISOR,
    MONITOR = 0x16,
    ABORT,
    HYPERVISOR = 0x1a,
    UNDEFINED,
    SYSTEM = 0x1f,
    MASKED = 0xc0, /* the interrupt masks, which a handler finds set or sets */
};

/* The banks have the numbers that a banked `mrs` gives them. In each, SP and the link register are neighbours. */
enum {
    R8_USER = SYSTEM_FIRST,
    SP_USER = R8_USER + 5,
    LR_USER,
    R8_FIQ = SYSTEM_FIRST + 8,
    SP_FIQ = R8_FIQ + 5,
    LR_FIQ,
    LR_IRQ = SYSTEM_FIRST + 16,
    LR_SUPERVISOR = LR_IRQ + 2,
    LR_ABORT = LR_IRQ + 4,
    LR_UNDEFINED = LR_IRQ + 6,
    LR_MONITOR = LR_IRQ + 12,
    ELR_HYPERVISOR = LR_IRQ + 14,
    SPSR_FIQ = SYSTEM_FIRST + 32, /* the others follow in the order of their link registers */
    SPSR = SPSR_FIQ + 9,          /* the current mode's */
    VBAR,
    VBAR_SECURE,
    DFAR,
    DFAR_SECURE,
    IFAR,
    IFAR_SECURE,
};

enum {
    TABLE_ALIGNMENT = 32,
    TABLE_ENTRIES = 8,
    FEWEST_JUMPS = 5,
};

#define HIGH_VECTORS 0xffff0000U

/* clang-format off */
#define NAMED(reg) [(reg) - SYSTEM_FIRST]
#define BANK(link, mode) NAMED(link) = "lr_" mode "|r14_" mode, "sp_" mode "|r13_" mode, \
    NAMED(SPSR_FIQ + ((link) - LR_FIQ) / 2) = "spsr_" mode
static const char *const names[SYSTEM_LIMIT] = {
    "r8_usr", "r9_usr", "r10_usr", "r11_usr", "r12_usr", "sp_usr|r13_usr|sp_sys", "lr_usr|r14_usr|lr_sys",
    NAMED(R8_FIQ) = "r8_fiq", "r9_fiq", "r10_fiq", "r11_fiq", "r12_fiq", "sp_fiq|r13_fiq", "lr_fiq|r14_fiq",
    NAMED(SPSR_FIQ) = "spsr_fiq",
    BANK(LR_IRQ, "irq"), BANK(LR_SUPERVISOR, "svc"), BANK(LR_ABORT, "abt"), BANK(LR_UNDEFINED, "und"),
    BANK(LR_MONITOR, "mon"),
    NAMED(ELR_HYPERVISOR) = "elr_hyp", "sp_hyp", NAMED(SPSR - 1) = "spsr_hyp",
    "spsr", "vbar", "vbar_s", "dfar", "dfar_s", "ifar", "ifar_s",
};
/* clang-format on */

static unsigned link_of(unsigned mode)
{
    static const uint8_t links[32] = {[FIQ] = LR_FIQ,
                                      [IRQ] = LR_IRQ,
                                      [SUPERVISOR] = LR_SUPERVISOR,
                                      [ABORT] = LR_ABORT,
                                      [UNDEFINED] = LR_UNDEFINED,
                                      [MONITOR] = LR_MONITOR,
                                      [HYPERVISOR] = ELR_HYPERVISOR};
    return mode < COUNT_OF(links) && links[mode] ? links[mode] : LR_USER;
}

static unsigned saved_status_beside(unsigned link)
{
    return link >= LR_FIQ ? SPSR_FIQ + (link - LR_FIQ) / 2 : SPSR;
}

static unsigned home(unsigned mode, unsigned reg)
{
    unsigned link = link_of(mode);
    if (reg == SPSR)
        return saved_status_beside(link);
    if (reg == ARM_LR)
        return mode == HYPERVISOR ? LR_USER : link;
    if (reg == ARM_SP)
        return link <= LR_FIQ ? link - 1 : link + 1;
    return reg >= 8 && reg < ARM_SP ? (mode == FIQ ? R8_FIQ : R8_USER) + reg - 8 : reg;
}

/* An instruction in either set, with the fields that lie apart in the two. */
struct system_instruction {
    struct instruction *out;
    uint32_t word;
    unsigned mode;
    bool thumb;
};

static unsigned field(const struct system_instruction *in, unsigned arm_low, unsigned thumb_low, unsigned width)
{
    unsigned low = in->thumb ? thumb_low : arm_low;
    return bit_field(in->word, low + width - 1, low);
}

static bool is_saved_status(const struct system_instruction *in)
{
    return field(in, 22, 20, 1);
}

static unsigned banked_register(const struct system_instruction *in, unsigned thumb_low)
{
    unsigned reg = SYSTEM_FIRST + (field(in, 8, 4, 1) << 4 | field(in, 16, thumb_low, 4));
    return is_saved_status(in) ? saved_status_beside(reg) : reg;
}

/* Only the mode is known of the current status, and only that decides where registers are. */
static void read_status(const struct system_instruction *in)
{
    if (is_saved_status(in))
        emit_add(in->out, field(in, 12, 8, 4), SPSR, 0);
    else
        emit_set(in->out, field(in, 12, 8, 4), in->mode | MASKED);
}

static void read_banked(const struct system_instruction *in)
{
    emit_add(in->out, field(in, 12, 8, 4), banked_register(in, 16), 0);
}

static void write_control_bits(const struct system_instruction *in, unsigned source, uint32_t constant)
{
    if (field(in, 16, 8, 1) && in->mode != USER)
        emit_add(in->out, is_saved_status(in) ? SPSR : SYSTEM_MODE, source, constant);
}

static void write_status(const struct system_instruction *in)
{
    write_control_bits(in, field(in, 0, 16, 4), 0);
}

static void write_constant_status(const struct system_instruction *in)
{
    write_control_bits(in, REGISTER_NONE, in->word & 0xff);
}

static void write_banked(const struct system_instruction *in)
{
    emit_add(in->out, banked_register(in, 8), field(in, 0, 16, 4), 0);
}

static void change_mode(const struct system_instruction *in)
{
    in->out->operation_count = 0;
    emit_set(in->out, SYSTEM_MODE, in->word & 31);
}

/* srs and rfe move a return address and a status. Thumb has only the forms "decrement before" and "increment after". */
static void move_return_state(const struct system_instruction *in, enum operation_kind kind, unsigned base,
                              unsigned link, unsigned status)
{
    bool is_up = field(in, 23, 23, 1), is_before = in->thumb ? !is_up : bit_field(in->word, 24, 24);
    int offset = (is_up ? 0 : -8) + (is_before == is_up ? 4 : 0);
    in->out->operation_count = 0;
    emit(in->out, kind, link, base, offset);
    emit(in->out, kind, status, base, offset + 4);
    if (field(in, 21, 21, 1))
        emit_add(in->out, base, base, is_up ? 8 : -8);
}

static void store_return_state(const struct system_instruction *in)
{
    move_return_state(in, OPERATION_STORE, home(in->word & 31, ARM_SP), ARM_LR, SPSR);
}

static void return_from_memory(const struct system_instruction *in)
{
    move_return_state(in, OPERATION_LOAD, field(in, 16, 16, 4), REGISTER_TARGET, REGISTER_TEMPORARY);
    privileged_restore_status(&privileged_arm, in->out, REGISTER_TEMPORARY);
}

static void return_by_saved_status(const struct system_instruction *in)
{
    privileged_restore_status(&privileged_arm, in->out, SPSR);
}

/* eret, and Thumb's `subs pc, lr`. */
static void return_by_link(const struct system_instruction *in)
{
    in->out->operation_count = 0;
    emit_add(in->out, REGISTER_TARGET, link_of(in->mode), in->thumb ? -(int)(in->word & 0xff) : 0);
    return_by_saved_status(in);
}

static void move_user_registers(const struct system_instruction *in)
{
    for (struct operation *step = in->out->operations; step < in->out->operations + in->out->operation_count; step++)
        if (step->kind == OPERATION_LOAD || step->kind == OPERATION_STORE)
            step->reg = (uint8_t)home(USER, step->reg);
}

static const struct form {
    uint32_t mask, value;
    void (*describe)(const struct system_instruction *in);
} arm_forms[] =
    {
        {0xfff3fe20, 0xf1020000, change_mode},
        {0xfe5fffe0, 0xf84d0500, store_return_state},
        {0xfe50ffff, 0xf8100a00, return_from_memory},
        {0xf0000000, 0xf0000000, NULL},
        {0x0fbf0fff, 0x010f0000, read_status},
        {0x0fb00eff, 0x01000200, read_banked},
        {0x0fb0fff0, 0x0120f000, write_status},
        {0x0fb0fef0, 0x0120f200, write_banked},
        {0x0fb0ff00, 0x0320f000, write_constant_status},
        {0x0fffffff, 0x0160006e, return_by_link},
        {0x0e508000, 0x08508000, return_by_saved_status}, /* ldm with the pc and ^ */
        {0x0e400000, 0x08400000, move_user_registers},
        {0, 0, NULL},
},
  thumb_forms[] = {
      {0xfffff900, 0xf3af8100, change_mode},
      {0xfe5fffe0, 0xe80dc000, store_return_state},
      {0xfe50ffff, 0xe810c000, return_from_memory},
      {0xffeff0ff, 0xf3ef8000, read_status},
      {0xffe0f0ef, 0xf3e08020, read_banked},
      {0xffe0f0ff, 0xf3808000, write_status},
      {0xffe0f0ef, 0xf3808020, write_banked},
      {0xffffff00, 0xf3de8f00, return_by_link},
      {0, 0, NULL},
};

static void describe(uint32_t word, struct code_point at, unsigned mode, struct instruction *instruction)
{
    struct system_instruction in = {instruction, word, mode, at.mode & ARM_MODE_THUMB};
    const struct form *form = in.thumb ? thumb_forms : arm_forms;
    while ((word & form->mask) != form->value)
        form++;
    if (form->describe)
        form->describe(&in);
    else if (instruction->traits & TRAIT_EXCEPTION_RETURN) /* movs pc, subs pc */
        return_by_saved_status(&in);
}

static bool is_table(struct code_reader *code, struct code_point base)
{
    struct instruction instruction;
    unsigned jumps = 0;
    for (unsigned i = 0; i < TABLE_ENTRIES && base.address % TABLE_ALIGNMENT == 0; i++)
        jumps += code_decode(code, (struct code_point){base.address + 4 * i, base.mode}, &instruction) == STATUS_OK &&
                 instruction.condition == CONDITION_ALWAYS && instruction.flow != FLOW_NEXT &&
                 instruction.flow <= FLOW_RETURN;
    return jumps >= FEWEST_JUMPS;
}

/* SCTLR says whether the table is Thumb code, but few stubs show it. */
static bool add_table(struct vector_search *search, uint64_t address, bool is_secure)
{
    static const struct trap_entry vectors[] = {
        {{0x04, 0}, "an undefined instruction", UNDEFINED, .link_offsets = {4, 2}},
        {{0x08, 0}, NULL, SUPERVISOR, .is_system_call = true},
        {{0x0c, 0}, "a prefetch abort", ABORT, .address = IFAR, .link_offsets = {4, 4}},
        {{0x10, 0}, "a data abort", ABORT, .address = DFAR, .link_offsets = {8, 8}},
        {{0x18, 0}, NULL, IRQ, .link_offsets = {4, 4}},
        {{0x1c, 0}, NULL, FIQ, .link_offsets = {4, 4}},
    };
    struct code_point base = {address, 0};
    if (!is_table(search->code, base) && !is_table(search->code, base = (struct code_point){address, ARM_MODE_THUMB}))
        return false;
    for (size_t i = 0; i < COUNT_OF(vectors); i++) {
        struct trap_entry entry = vectors[i];
        entry.at = (struct code_point){address + entry.at.address, base.mode};
        entry.link = (uint8_t)link_of(entry.mode);
        entry.saved_status = (uint8_t)home(entry.mode, SPSR);
        entry.cause = REGISTER_NONE;
        entry.address = entry.address ? entry.address + is_secure : REGISTER_NONE;
        entry.from_mode = CPU_MODE_UNKNOWN;
        privileged_add_entry(search, entry);
    }
    return true;
}

static void find_entries(struct vector_search *search)
{
    uint64_t base;
    bool is_told = false;
    for (unsigned reg = VBAR_SECURE; reg >= VBAR; reg--)
        is_told |= cpu_state_get(search->state, reg, &base) && add_table(search, base, reg == VBAR_SECURE);
    for (size_t i = 0; !is_told && i < search->guess_count; i++)
        add_table(search, search->guesses[i], false);
    if (!is_told && code_module_at(search->code, HIGH_VECTORS))
        add_table(search, HIGH_VECTORS, false);
}

#define OF(reg) BIT((reg)-SYSTEM_FIRST)

const struct privileged_cpu privileged_arm = {
    .names = names,
    .stack_pointers = OF(SP_USER) | OF(SP_FIQ) | OF(LR_IRQ + 1) | OF(LR_SUPERVISOR + 1) | OF(LR_ABORT + 1) |
                      OF(LR_UNDEFINED + 1) | OF(LR_MONITOR + 1) | OF(ELR_HYPERVISOR + 1),
    .vector_bases = OF(VBAR) | OF(VBAR_SECURE),
    .status = ARM_STATUS,
    .mode_mask = 31,
    .modes = (uint32_t)(BIT(USER) | BIT(FIQ) | BIT(IRQ) | BIT(SUPERVISOR) | BIT(MONITOR) | BIT(ABORT) |
                        BIT(HYPERVISOR) | BIT(UNDEFINED) | BIT(SYSTEM)),
    .reset_modes = (uint32_t)(BIT(SUPERVISOR) | BIT(HYPERVISOR)),
    .home = home,
    .describe = describe,
    .find_entries = find_entries,
};
