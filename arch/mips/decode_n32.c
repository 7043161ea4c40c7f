/* n32 runs MIPS64 code with 32-bit pointers. This restates what an instruction does to the low halves of registers. */
#include "arch/mips/decoder.h"

#include "arch/abi.h"

enum {
    HALF = 4,
};

/* A doubleword shift moves bits between the halves. A left one loses none that we hold, but would leave a constant
 * that compares unlike the whole register. */
static bool mixes_halves(const struct operation *operation)
{
    return operation->kind == OPERATION_ALU && operation->size == 0 &&
           (operation->alu == ALU_SHIFT_LEFT || operation->alu == ALU_SHIFT_RIGHT ||
            operation->alu == ALU_SHIFT_RIGHT_SIGNED);
}

static void narrow(const struct unspool_arch *arch, struct instruction *out, struct operation *operation)
{
    bool is_access = operation->kind == OPERATION_LOAD || operation->kind == OPERATION_STORE;
    if (mixes_halves(operation)) {
        *operation = (struct operation){.kind = OPERATION_CLOBBER,
                                        .reg = REGISTER_NONE,
                                        .base = REGISTER_NONE,
                                        .index = REGISTER_NONE,
                                        .immediate = (int64_t)(BIT(operation->reg) & ~BIT(REGISTER_NONE))};
    } else if (is_access && operation->size > HALF) {
        if (operation->kind == OPERATION_STORE)
            emit_scribble(out, operation->base, operation->immediate + HALF - arch_low_half_offset(arch), HALF);
        operation->immediate += arch_low_half_offset(arch);
        with_size(operation, HALF, false);
    } else if (operation->kind == OPERATION_SET) {
        operation->immediate = (int64_t)arch_wrap(arch, (uint64_t)operation->immediate);
    } else if (operation->size == HALF && operation->kind != OPERATION_SCRIBBLE) {
        with_size(operation, is_access ? HALF : 0, false);
    }
}

enum status mips_n32_decode(const struct unspool_arch *arch, struct span code, struct code_point at,
                            struct instruction *out)
{
    TRY(mips_decode(arch->big_endian ? &arch_mips64 : &arch_mips64el, code, at, out));
    for (size_t i = 0, count = out->operation_count; i < count; i++)
        narrow(arch, out, &out->operations[i]);
    out->target = arch_wrap(arch, out->target);
    /* The high halves change too, so a live program has to run the instruction itself. */
    if (out->operation_count > 0)
        fetched_incomplete(&(struct fetched){.out = out});
    return STATUS_OK;
}
