/* gdb's power features, in the order of its default `g` packet, which interleaves the core and fpu features. */
#include "arch/powerpc/powerpc.h"

#include <elf.h>

enum {
    DWARF_F0 = 32,
    DWARF_LR = 65,
    DWARF_CTR = 66,
    DWARF_XER = 76,
    DWARF_VR0 = 77,
};

/* clang-format off */
#define FROM_14_TO_31(ONE) \
    ONE(14), ONE(15), ONE(16), ONE(17), ONE(18), ONE(19), ONE(20), ONE(21), ONE(22), \
    ONE(23), ONE(24), ONE(25), ONE(26), ONE(27), ONE(28), ONE(29), ONE(30), ONE(31)
#define ALL_32(ONE) \
    ONE(0), ONE(1), ONE(2), ONE(3), ONE(4), ONE(5), ONE(6), ONE(7), ONE(8), ONE(9), ONE(10), ONE(11), ONE(12), \
    ONE(13), FROM_14_TO_31(ONE)

#define ROLE(bits, n, generic) {"r" #n, "uint" #bits, NULL, generic, bits, n, n, 0, (n) * (bits) / 8, NT_PRSTATUS}
#define R_64(n) ROLE(64, n, NULL)
#define R_32(n) ROLE(32, n, NULL)
#define GENERAL(bits, r2, r13) { \
    ROLE(bits, 0, NULL), ROLE(bits, 1, "sp"), ROLE(bits, 2, r2), ROLE(bits, 3, "arg1"), ROLE(bits, 4, "arg2"), \
    ROLE(bits, 5, "arg3"), ROLE(bits, 6, "arg4"), ROLE(bits, 7, "arg5"), ROLE(bits, 8, "arg6"), ROLE(bits, 9, "arg7"), \
    ROLE(bits, 10, "arg8"), R_##bits(11), R_##bits(12), ROLE(bits, 13, r13), FROM_14_TO_31(R_##bits)}

/* `slot` counts words of the pt_regs. */
#define WORD(bits, name, type, generic, dwarf, number, slot) \
    {name, type, NULL, generic, bits, dwarf, number, 0, (slot) * (bits) / 8, NT_PRSTATUS}
#define NARROW(bits, name, generic, dwarf, slot) \
    {name, "uint32", NULL, generic, 32, dwarf, REGISTER_NONE, (bits) == 64 ? 8 : 0, (slot) * (bits) / 8, NT_PRSTATUS}
#define SPECIAL(bits) { \
    WORD(bits, "pc", "code_ptr", "pc", DWARF_NONE, POWERPC_PC, POWERPC_SLOT_PC), \
    WORD(bits, "msr", "uint" #bits, NULL, DWARF_NONE, REGISTER_NONE, 33), \
    NARROW(bits, "cr", "flags", DWARF_NONE, 38), \
    WORD(bits, "lr", "code_ptr", "ra", DWARF_LR, POWERPC_LR, POWERPC_SLOT_LR), \
    WORD(bits, "ctr", "uint" #bits, NULL, DWARF_CTR, POWERPC_CTR, POWERPC_SLOT_CTR), \
    NARROW(bits, "xer", NULL, DWARF_XER, 37)}

/* gdb clears these when it moves the pc, so that the kernel does not restart a system call there. */
#define KERNEL(bits) { \
    WORD(bits, "orig_r3", NULL, NULL, DWARF_NONE, REGISTER_NONE, 34), \
    WORD(bits, "trap", NULL, NULL, DWARF_NONE, REGISTER_NONE, 40)}

#define F(n) {"f" #n, "ieee_double", NULL, NULL, 64, DWARF_F0 + (n), REGISTER_NONE, 0, (n) * 8, NT_PRFPREG}
static const struct register_info floats[] = {ALL_32(F)};

/* The halves of vs0 to vs31 that are not the floating-point registers. */
#define VS(n) {"vs" #n "h", "uint64", NULL, NULL, 64, DWARF_NONE, REGISTER_NONE, 0, (n) * 8, NT_PPC_VSX}
static const struct register_info vsx[] = {ALL_32(VS)};

/* vscr is the low word of a 16-byte slot, and vrsave the first word of the next. */
#define VR(n) {"vr" #n, "vec128", NULL, NULL, 128, DWARF_VR0 + (n), REGISTER_NONE, 0, (n) * 16, NT_PPC_VMX}
#define VECTORS(big) { \
    ALL_32(VR), \
    {"vscr", NULL, "vector", NULL, 32, DWARF_NONE, REGISTER_NONE, 0, (big) ? 524 : 512, NT_PPC_VMX}, \
    {"vrsave", NULL, "vector", NULL, 32, DWARF_NONE, REGISTER_NONE, 0, 528, NT_PPC_VMX}}

#define FEATURES(bits, vectors) { \
    {"org.gnu.gdb.power.core", NULL, general_##bits, COUNT_OF(general_##bits), false}, \
    {"org.gnu.gdb.power.fpu", NULL, floats, COUNT_OF(floats), false}, \
    {"org.gnu.gdb.power.core", NULL, special_##bits, COUNT_OF(special_##bits), false}, \
    {"org.gnu.gdb.power.fpu", NULL, float_status, COUNT_OF(float_status), false}, \
    {"org.gnu.gdb.power.linux", NULL, kernel_##bits, COUNT_OF(kernel_##bits), true}, \
    {"org.gnu.gdb.power.altivec", vector_types, vectors, COUNT_OF(vectors), true}, \
    {"org.gnu.gdb.power.vsx", NULL, vsx, COUNT_OF(vsx), true}}
/* clang-format on */

static const struct register_info general_64[] = GENERAL(64, NULL, "tp");
static const struct register_info general_32[] = GENERAL(32, "tp", NULL);
static const struct register_info special_64[] = SPECIAL(64);
static const struct register_info special_32[] = SPECIAL(32);
static const struct register_info kernel_64[] = KERNEL(64);
static const struct register_info kernel_32[] = KERNEL(32);

static const struct register_info float_status[] = {
    {"fpscr", NULL, "float", NULL, 32, DWARF_NONE, REGISTER_NONE, 8, 256, NT_PRFPREG},
};

static const char vector_types[] =
    "<vector id=\"v4f\" type=\"ieee_single\" count=\"4\"/><vector id=\"v4i32\" type=\"int32\" count=\"4\"/>"
    "<vector id=\"v8i16\" type=\"int16\" count=\"8\"/><vector id=\"v16i8\" type=\"int8\" count=\"16\"/>"
    "<union id=\"vec128\"><field name=\"uint128\" type=\"uint128\"/><field name=\"v4_float\" type=\"v4f\"/>"
    "<field name=\"v4_int32\" type=\"v4i32\"/><field name=\"v8_int16\" type=\"v8i16\"/>"
    "<field name=\"v16_int8\" type=\"v16i8\"/></union>";

static const struct register_info vectors_little[] = VECTORS(false);
static const struct register_info vectors_big[] = VECTORS(true);

const struct register_feature ppc64le_features[] = FEATURES(64, vectors_little);
const struct register_feature ppc64_features[] = FEATURES(64, vectors_big);
const struct register_feature ppc_features[] = FEATURES(32, vectors_big);
