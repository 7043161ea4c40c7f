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

#define ROLE(n, generic) {"r" #n, "uint64", NULL, generic, 64, n, n, 0, (n) * 8, NT_PRSTATUS}
#define R(n) ROLE(n, NULL)
static const struct register_info general[] = {
    R(0), ROLE(1, "sp"), R(2), ROLE(3, "arg1"), ROLE(4, "arg2"), ROLE(5, "arg3"), ROLE(6, "arg4"), ROLE(7, "arg5"),
    ROLE(8, "arg6"), ROLE(9, "arg7"), ROLE(10, "arg8"), R(11), R(12), ROLE(13, "tp"), FROM_14_TO_31(R),
};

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

#define FEATURES(vectors) { \
    {"org.gnu.gdb.power.core", NULL, general, COUNT_OF(general), false}, \
    {"org.gnu.gdb.power.fpu", NULL, floats, COUNT_OF(floats), false}, \
    {"org.gnu.gdb.power.core", NULL, special, COUNT_OF(special), false}, \
    {"org.gnu.gdb.power.fpu", NULL, float_status, COUNT_OF(float_status), false}, \
    {"org.gnu.gdb.power.linux", NULL, kernel, COUNT_OF(kernel), true}, \
    {"org.gnu.gdb.power.altivec", vector_types, vectors, COUNT_OF(vectors), true}, \
    {"org.gnu.gdb.power.vsx", NULL, vsx, COUNT_OF(vsx), true}}
/* clang-format on */

static const struct register_info special[] = {
    {"pc", "code_ptr", NULL, "pc", 64, DWARF_NONE, POWERPC_PC, 0, POWERPC_SLOT_PC * 8, NT_PRSTATUS},
    {"msr", "uint64", NULL, NULL, 64, DWARF_NONE, REGISTER_NONE, 0, 33 * 8, NT_PRSTATUS},
    {"cr", "uint32", NULL, "flags", 32, DWARF_NONE, REGISTER_NONE, 8, 38 * 8, NT_PRSTATUS},
    {"lr", "code_ptr", NULL, "ra", 64, DWARF_LR, POWERPC_LR, 0, POWERPC_SLOT_LR * 8, NT_PRSTATUS},
    {"ctr", "uint64", NULL, NULL, 64, DWARF_CTR, POWERPC_CTR, 0, POWERPC_SLOT_CTR * 8, NT_PRSTATUS},
    {"xer", "uint32", NULL, NULL, 32, DWARF_XER, REGISTER_NONE, 8, 37 * 8, NT_PRSTATUS},
};

static const struct register_info float_status[] = {
    {"fpscr", NULL, "float", NULL, 32, DWARF_NONE, REGISTER_NONE, 8, 256, NT_PRFPREG},
};

/* gdb clears these when it moves the pc, so that the kernel does not restart a system call there. */
static const struct register_info kernel[] = {
    {"orig_r3", NULL, NULL, NULL, 64, DWARF_NONE, REGISTER_NONE, 0, 34 * 8, NT_PRSTATUS},
    {"trap", NULL, NULL, NULL, 64, DWARF_NONE, REGISTER_NONE, 0, 40 * 8, NT_PRSTATUS},
};

static const char vector_types[] =
    "<vector id=\"v4f\" type=\"ieee_single\" count=\"4\"/><vector id=\"v4i32\" type=\"int32\" count=\"4\"/>"
    "<vector id=\"v8i16\" type=\"int16\" count=\"8\"/><vector id=\"v16i8\" type=\"int8\" count=\"16\"/>"
    "<union id=\"vec128\"><field name=\"uint128\" type=\"uint128\"/><field name=\"v4_float\" type=\"v4f\"/>"
    "<field name=\"v4_int32\" type=\"v4i32\"/><field name=\"v8_int16\" type=\"v8i16\"/>"
    "<field name=\"v16_int8\" type=\"v16i8\"/></union>";

static const struct register_info vectors_little[] = VECTORS(false);
static const struct register_info vectors_big[] = VECTORS(true);

const struct register_feature ppc64le_features[] = FEATURES(vectors_little);
const struct register_feature ppc64_features[] = FEATURES(vectors_big);
