/* gdb's fixed `g` packet for 32-bit PA-RISC: it takes no target description for this CPU. NT_PRSTATUS is the kernel's
 * `struct user_regs_struct`, and gdb sees each of NT_PRFPREG's doubles as two words. */
#include "arch/parisc/parisc.h"

#include <elf.h>

/* clang-format off */
#define NUMBERED(name, number, generic, dwarf, slot) \
    {name, "uint32", NULL, generic, 32, dwarf, number, 0, (slot) * 4, NT_PRSTATUS}
#define NAMED(name, n, generic) NUMBERED(name, n, generic, n, n)
#define R(n) NAMED("r" #n, n, NULL)
#define OTHER(name, slot) NUMBERED(name, REGISTER_NONE, NULL, DWARF_NONE, slot)
#define FLOAT_WORD(name, type, slot) {name, type, "float", NULL, 32, DWARF_NONE, REGISTER_NONE, 0, (slot) * 4, NT_PRFPREG}
#define FPE(n) FLOAT_WORD("fpe" #n, "uint32", n)
#define FR(n) FLOAT_WORD("fr" #n, "ieee_single", 2 * (n)), FLOAT_WORD("fr" #n "R", "ieee_single", 2 * (n) + 1)

static const struct register_info registers[] = {
    NUMBERED("flags", PARISC_PSW, "flags", DWARF_NONE, 0), R(1), NAMED("rp", 2, "ra"), NAMED("r3", 3, "fp"),
    R(4), R(5), R(6), R(7), R(8), R(9), R(10), R(11), R(12), R(13), R(14), R(15), R(16), R(17), R(18), R(19), R(20),
    R(21), R(22), NAMED("r23", 23, "arg4"), NAMED("r24", 24, "arg3"), NAMED("r25", 25, "arg2"), NAMED("r26", 26, "arg1"),
    NAMED("dp", 27, NULL), NAMED("ret0", 28, NULL), NAMED("ret1", 29, NULL), NAMED("sp", 30, "sp"), R(31),
    OTHER("sar", 44),
    NUMBERED("pcoqh", PARISC_PC, "pc", DWARF_NONE, 40), OTHER("pcsqh", 42),
    NUMBERED("pcoqt", PARISC_NEXT_PC, NULL, DWARF_NONE, 41), OTHER("pcsqt", 43),
    OTHER("eiem", 63), OTHER("iir", 45), OTHER("isr", 46), OTHER("ior", 47), OTHER("ipsw", 48), OTHER("goto", 64),
    OTHER("sr4", 36), OTHER("sr0", 32), OTHER("sr1", 33), OTHER("sr2", 34), OTHER("sr3", 35), OTHER("sr5", 37),
    OTHER("sr6", 38), OTHER("sr7", 39),
    OTHER("cr0", 49), OTHER("cr8", 58), OTHER("cr9", 59), OTHER("ccr", 62), OTHER("cr12", 60), OTHER("cr13", 61),
    OTHER("cr24", 50), OTHER("cr25", 51), OTHER("cr26", 52),
    /* cr27, the thread pointer, to cr30 */
    NUMBERED("mpsfu_high", REGISTER_NONE, "tp", DWARF_NONE, 53), OTHER("mpsfu_low", 54), OTHER("mpsfu_ovflo", 55),
    OTHER("pad", 56),
    FLOAT_WORD("fpsr", "uint32", 0), FPE(1), FPE(2), FPE(3), FPE(4), FPE(5), FPE(6), FPE(7),
    FR(4), FR(5), FR(6), FR(7), FR(8), FR(9), FR(10), FR(11), FR(12), FR(13), FR(14), FR(15), FR(16), FR(17), FR(18),
    FR(19), FR(20), FR(21), FR(22), FR(23), FR(24), FR(25), FR(26), FR(27), FR(28), FR(29), FR(30), FR(31),
};
/* clang-format on */

const struct register_feature hppa_features[] = {{"org.unspool.hppa", NULL, registers, COUNT_OF(registers), false}};
