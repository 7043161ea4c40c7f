/* Zcmp and Zcmt, which take the encodings of c.fsdsp and have no full-sized forms. */
#include "arch/emit.h"
#include "arch/riscv/riscv.h"

enum {
    /* Bits 12 to 8. */
    PUSH = 0x18,
    POP = 0x1a,
    POP_RETURN_ZERO = 0x1c,
    POP_RETURN = 0x1e,

    SHORTEST_LIST = 4, /* ra alone */
    LONGEST_LIST = 15, /* s10 is never saved without s11 */
    FIRST_LINKING_ENTRY = 32,
    STACK_ALIGNMENT = 16,
};

static unsigned saved_register(unsigned number)
{
    return number < 2 ? RISCV_FP + number : RISCV_S2 + number - 2;
}

/* The list lies at the top of the frame, with ra lowest. */
static enum status push_or_pop(const struct unspool_arch *arch, uint16_t half, struct instruction *out)
{
    unsigned form = bit_field(half, 12, 8), list = bit_field(half, 7, 4);
    if (list < SHORTEST_LIST)
        return STATUS_CORRUPT;
    unsigned count = list - SHORTEST_LIST + 1 + (list == LONGEST_LIST);
    int64_t list_size = (int64_t)count * arch->address_size;
    int64_t frame = ((list_size + STACK_ALIGNMENT - 1) / STACK_ALIGNMENT + bit_field(half, 3, 2)) * STACK_ALIGNMENT;
    for (unsigned i = 0; i < count; i++) {
        unsigned reg = i ? saved_register(i - 1) : RISCV_RA;
        int64_t from_top = (int64_t)i * arch->address_size - list_size;
        if (form == PUSH)
            emit_store(out, reg, RISCV_SP, from_top);
        else
            emit_load(out, reg, RISCV_SP, frame + from_top);
    }
    emit_add(out, RISCV_SP, RISCV_SP, form == PUSH ? -frame : frame);
    if (form == POP_RETURN_ZERO)
        emit_set(out, RISCV_A0, 0);
    if (form >= POP_RETURN_ZERO) {
        emit_add(out, REGISTER_TARGET, RISCV_RA, 0);
        out->flow = FLOW_RETURN;
    }
    return STATUS_OK;
}

/* cm.mvsa01 and cm.mva01s. */
static enum status move_pair(uint16_t half, struct instruction *out)
{
    const unsigned saved[] = {saved_register(bit_field(half, 9, 7)), saved_register(bit_field(half, 4, 2))};
    bool to_arguments = bit_field(half, 6, 6);
    if (!bit_field(half, 5, 5) || (!to_arguments && saved[0] == saved[1]))
        return STATUS_CORRUPT;
    for (unsigned i = 0; i < COUNT_OF(saved); i++)
        emit_add(out, to_arguments ? RISCV_A0 + i : saved[i], to_arguments ? saved[i] : RISCV_A0 + i, 0);
    return STATUS_OK;
}

/* cm.jt and cm.jalt. The table's address is in a control register, so only the file can tell the target. */
static enum status jump_by_table(uint16_t half, uint64_t address, struct instruction *out)
{
    emit_clobber(out, REGISTER_TARGET);
    out->flow = FLOW_JUMP_INDIRECT;
    out->table_entry = (uint16_t)(bit_field(half, 9, 2) + 1);
    if (bit_field(half, 9, 2) >= FIRST_LINKING_ENTRY) {
        emit_set(out, RISCV_RA, address + out->length);
        out->flow = FLOW_CALL_INDIRECT;
        out->link = RISCV_RA;
        out->traits |= TRAIT_USES_PC;
    }
    return STATUS_OK;
}

enum status riscv_decode_zcm(const struct unspool_arch *arch, uint16_t half, uint64_t address, struct instruction *out)
{
    switch (bit_field(half, 12, 10)) {
    case 0:
        return jump_by_table(half, address, out);
    case 3:
        return move_pair(half, out);
    case 6:
    case 7:
        return bit_field(half, 8, 8) ? STATUS_CORRUPT : push_or_pop(arch, half, out);
    default:
        return STATUS_CORRUPT;
    }
}
