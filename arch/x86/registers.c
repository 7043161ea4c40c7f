/* Register tables for x86-64 and i386. DWARF numbers are the psABIs'; offsets are those of the kernel's
 * user_regs_struct and of the FXSAVE and XSAVE areas. */
#include "arch/x86/x86.h"

#include <elf.h>

/* clang-format off */
#define FLAG(name, bit) "<field name=\"" name "\" start=\"" #bit "\" end=\"" #bit "\"/>"
#define VECTOR(id, type, count) "<vector id=\"" id "\" type=\"" type "\" count=\"" #count "\"/>"
#define FIELD(name, type) "<field name=\"" name "\" type=\"" type "\"/>"
#define BITS(name, start, end) "<field name=\"" name "\" start=\"" #start "\" end=\"" #end "\"/>"

#define CORE_TYPES                                                                                      \
    "<flags id=\"i386_eflags\" size=\"4\">"                                                             \
    FLAG("CF", 0) FLAG("", 1) FLAG("PF", 2) FLAG("AF", 4) FLAG("ZF", 6) FLAG("SF", 7) FLAG("TF", 8)     \
    FLAG("IF", 9) FLAG("DF", 10) FLAG("OF", 11) FLAG("NT", 14) FLAG("RF", 16) FLAG("VM", 17)            \
    FLAG("AC", 18) FLAG("VIF", 19) FLAG("VIP", 20) FLAG("ID", 21) "</flags>"

#define XMM_TYPES                                                                                       \
    VECTOR("v8bf16", "bfloat16", 8) VECTOR("v8h", "ieee_half", 8) VECTOR("v4f", "ieee_single", 4)       \
    VECTOR("v2d", "ieee_double", 2) VECTOR("v16i8", "int8", 16) VECTOR("v8i16", "int16", 8)             \
    VECTOR("v4i32", "int32", 4) VECTOR("v2i64", "int64", 2)                                             \
    "<union id=\"vec128\">" FIELD("v8_bfloat16", "v8bf16") FIELD("v8_half", "v8h")                      \
    FIELD("v4_float", "v4f") FIELD("v2_double", "v2d") FIELD("v16_int8", "v16i8")                       \
    FIELD("v8_int16", "v8i16") FIELD("v4_int32", "v4i32") FIELD("v2_int64", "v2i64")                    \
    FIELD("uint128", "uint128") "</union>"

#define SSE_TYPES                                                                                       \
    XMM_TYPES "<flags id=\"i386_mxcsr\" size=\"4\">"                                                    \
    FLAG("IE", 0) FLAG("DE", 1) FLAG("ZE", 2) FLAG("OE", 3) FLAG("UE", 4) FLAG("PE", 5) FLAG("DAZ", 6)  \
    FLAG("IM", 7) FLAG("DM", 8) FLAG("ZM", 9) FLAG("OM", 10) FLAG("UM", 11) FLAG("PM", 12)              \
    FLAG("FZ", 15) "</flags>"

#define MPX_TYPES(last_base_bit)                                                                        \
    "<struct id=\"br128\">" FIELD("lbound", "uint64") FIELD("ubound_raw", "uint64") "</struct>"         \
    "<struct id=\"_bndstatus\" size=\"8\">" BITS("bde", 2, last_base_bit) BITS("error", 0, 1)           \
    "</struct><union id=\"status\">" FIELD("raw", "data_ptr") FIELD("status", "_bndstatus") "</union>"  \
    "<struct id=\"_bndcfgu\" size=\"8\">" BITS("base", 12, last_base_bit) BITS("reserved", 2, 11)       \
    BITS("preserved", 1, 1) BITS("enabled", 0, 0) "</struct>"                                           \
    "<union id=\"cfgu\">" FIELD("raw", "data_ptr") FIELD("config", "_bndcfgu") "</union>"

#define AVX512_TYPES XMM_TYPES VECTOR("v2ui128", "uint128", 2)

#define EACH_OF_FIRST_8(row) row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)
#define EACH_OF_FIRST_16(row) EACH_OF_FIRST_8(row), row(8), row(9), row(10), row(11), row(12), row(13), row(14), row(15)
#define EACH_OF_UPPER_16(row) row(16), row(17), row(18), row(19), row(20), row(21), row(22), row(23), \
                              row(24), row(25), row(26), row(27), row(28), row(29), row(30), row(31)

/* `slot` counts words of the user_regs_struct. */
#define WORD_64(name, type, generic, bits, dwarf, number, slot) \
    {name, type, NULL, generic, bits, dwarf, number, (bits) == 64 ? 0 : 8, (slot) * 8, NT_PRSTATUS}
#define WORD_32(name, type, generic, dwarf, number, slot) \
    {name, type, NULL, generic, 32, dwarf, number, 0, (slot) * 4, NT_PRSTATUS}
#define STATE(name, type, group, bits, dwarf, stored_size, offset, note) \
    {name, type, group, NULL, bits, dwarf, REGISTER_NONE, stored_size, offset, note}
#define EXTENDED(name, type, bits, dwarf, offset) STATE(name, type, NULL, bits, dwarf, 0, offset, NT_X86_XSTATE)

/* FXSAVE keeps one bit of each tag, so whoever serves `ftag` must widen it. */
#define X87_CONTROL(note, selector_size)                                    \
    STATE("fctrl", NULL, "float", 32, DWARF_NONE, 2, 0, note),              \
    STATE("fstat", NULL, "float", 32, DWARF_NONE, 2, 2, note),              \
    STATE("ftag", NULL, "float", 32, DWARF_NONE, 2, 4, note),               \
    STATE("fiseg", NULL, "float", 32, DWARF_NONE, selector_size, 12, note), \
    STATE("fioff", NULL, "float", 32, DWARF_NONE, 0, 8, note),              \
    STATE("foseg", NULL, "float", 32, DWARF_NONE, selector_size, 20, note), \
    STATE("fooff", NULL, "float", 32, DWARF_NONE, 0, 16, note),             \
    STATE("fop", NULL, "float", 32, DWARF_NONE, 2, 6, note)

#define ST_64(n) STATE("st" #n, "i387_ext", NULL, 80, 33 + (n), 0, 32 + 16 * (n), NT_PRFPREG)
#define ST_32(n) STATE("st" #n, "i387_ext", NULL, 80, 11 + (n), 0, 32 + 16 * (n), NT_PRXFPREG)
#define XMM_64(n) STATE("xmm" #n, "vec128", NULL, 128, 17 + (n), 0, 160 + 16 * (n), NT_PRFPREG)
#define XMM_32(n) STATE("xmm" #n, "vec128", NULL, 128, 21 + (n), 0, 160 + 16 * (n), NT_PRXFPREG)
#define YMM_HIGH(n) EXTENDED("ymm" #n "h", "uint128", 128, DWARF_NONE, XSAVE_YMM_HIGH + 16 * (n))
#define BOUND(n) EXTENDED("bnd" #n "raw", "br128", 128, DWARF_NONE, XSAVE_BOUNDS + 16 * (n))
#define OPMASK_64(n) EXTENDED("k" #n, "uint64", 64, 118 + (n), XSAVE_OPMASK + 8 * (n))
#define OPMASK_32(n) EXTENDED("k" #n, "uint64", 64, 93 + (n), XSAVE_OPMASK + 8 * (n))
#define ZMM_HIGH(n) EXTENDED("zmm" #n "h", "v2ui128", 256, DWARF_NONE, XSAVE_ZMM_HIGH + 32 * (n))
#define UPPER_XMM(n) EXTENDED("xmm" #n, "vec128", 128, 51 + (n), XSAVE_UPPER_ZMM + 64 * ((n) - 16))
#define UPPER_YMM(n) EXTENDED("ymm" #n "h", "uint128", 128, DWARF_NONE, XSAVE_UPPER_ZMM + 64 * ((n) - 16) + 16)
#define UPPER_ZMM(n) EXTENDED("zmm" #n "h", "v2ui128", 256, DWARF_NONE, XSAVE_UPPER_ZMM + 64 * ((n) - 16) + 32)
/* clang-format on */

static const struct register_info core_64[] = {
    WORD_64("rax", "int64", NULL, 64, 0, X86_AX, 10),
    WORD_64("rbx", "int64", NULL, 64, 3, X86_BX, 5),
    WORD_64("rcx", "int64", "arg4", 64, 2, X86_CX, 11),
    WORD_64("rdx", "int64", "arg3", 64, 1, X86_DX, 12),
    WORD_64("rsi", "int64", "arg2", 64, 4, X86_SI, 13),
    WORD_64("rdi", "int64", "arg1", 64, 5, X86_DI, 14),
    WORD_64("rbp", "data_ptr", "fp", 64, 6, X86_BP, 4),
    WORD_64("rsp", "data_ptr", "sp", 64, 7, X86_SP, 19),
    WORD_64("r8", "int64", "arg5", 64, 8, X86_R8, 9),
    WORD_64("r9", "int64", "arg6", 64, 9, X86_R9, 8),
    WORD_64("r10", "int64", NULL, 64, 10, X86_R10, 7),
    WORD_64("r11", "int64", NULL, 64, 11, X86_R11, 6),
    WORD_64("r12", "int64", NULL, 64, 12, X86_R12, 3),
    WORD_64("r13", "int64", NULL, 64, 13, X86_R13, 2),
    WORD_64("r14", "int64", NULL, 64, 14, X86_R14, 1),
    WORD_64("r15", "int64", NULL, 64, 15, X86_R15, 0),
    WORD_64("rip", "code_ptr", "pc", 64, 16, X86_64_PC, 16),
    WORD_64("eflags", "i386_eflags", "flags", 32, 49, X86_64_EFLAGS, 18),
    WORD_64("cs", "int32", NULL, 32, 51, REGISTER_NONE, 17),
    WORD_64("ss", "int32", NULL, 32, 52, REGISTER_NONE, 20),
    WORD_64("ds", "int32", NULL, 32, 53, REGISTER_NONE, 23),
    WORD_64("es", "int32", NULL, 32, 50, REGISTER_NONE, 24),
    WORD_64("fs", "int32", NULL, 32, 54, REGISTER_NONE, 25),
    WORD_64("gs", "int32", NULL, 32, 55, REGISTER_NONE, 26),
    EACH_OF_FIRST_8(ST_64),
    X87_CONTROL(NT_PRFPREG, 0),
};

static const struct register_info core_32[] = {
    WORD_32("eax", "int32", NULL, 0, X86_AX, 6),
    WORD_32("ecx", "int32", NULL, 1, X86_CX, 1),
    WORD_32("edx", "int32", NULL, 2, X86_DX, 2),
    WORD_32("ebx", "int32", NULL, 3, X86_BX, 0),
    WORD_32("esp", "data_ptr", "sp", 4, X86_SP, 15),
    WORD_32("ebp", "data_ptr", "fp", 5, X86_BP, 5),
    WORD_32("esi", "int32", NULL, 6, X86_SI, 3),
    WORD_32("edi", "int32", NULL, 7, X86_DI, 4),
    WORD_32("eip", "code_ptr", "pc", 8, I386_PC, 12),
    WORD_32("eflags", "i386_eflags", "flags", 9, I386_EFLAGS, 14),
    WORD_32("cs", "int32", NULL, 41, REGISTER_NONE, 13),
    WORD_32("ss", "int32", NULL, 42, REGISTER_NONE, 16),
    WORD_32("ds", "int32", NULL, 43, REGISTER_NONE, 7),
    WORD_32("es", "int32", NULL, 40, REGISTER_NONE, 8),
    WORD_32("fs", "int32", NULL, 44, REGISTER_NONE, 9),
    WORD_32("gs", "int32", NULL, 45, REGISTER_NONE, 10),
    EACH_OF_FIRST_8(ST_32),
    X87_CONTROL(NT_PRXFPREG, 2),
};

static const struct register_info sse_64[] = {
    EACH_OF_FIRST_16(XMM_64),
    STATE("mxcsr", "i386_mxcsr", "vector", 32, 64, 0, 24, NT_PRFPREG),
};

static const struct register_info sse_32[] = {
    EACH_OF_FIRST_8(XMM_32),
    STATE("mxcsr", "i386_mxcsr", "vector", 32, 39, 0, 24, NT_PRXFPREG),
};

static const struct register_info linux_64[] = {
    {"orig_rax", NULL, "system", NULL, 64, DWARF_NONE, REGISTER_NONE, 0, 15 * 8, NT_PRSTATUS},
};

static const struct register_info linux_32[] = {
    {"orig_eax", NULL, "system", NULL, 32, DWARF_NONE, REGISTER_NONE, 0, 11 * 4, NT_PRSTATUS},
};

static const struct register_info segments[] = {
    WORD_64("fs_base", NULL, "tp", 64, 58, REGISTER_NONE, 21),
    WORD_64("gs_base", NULL, NULL, 64, 59, REGISTER_NONE, 22),
};

static const struct register_info avx[] = {EACH_OF_FIRST_16(YMM_HIGH)};

static const struct register_info mpx[] = {
    BOUND(0),
    BOUND(1),
    BOUND(2),
    BOUND(3),
    EXTENDED("bndcfgu", "cfgu", 64, DWARF_NONE, XSAVE_BOUND_CONTROL),
    EXTENDED("bndstatus", "status", 64, DWARF_NONE, XSAVE_BOUND_CONTROL + 8),
};

static const struct register_info avx512_64[] = {
    EACH_OF_UPPER_16(UPPER_XMM), EACH_OF_UPPER_16(UPPER_YMM), EACH_OF_FIRST_8(OPMASK_64),
    EACH_OF_FIRST_16(ZMM_HIGH),  EACH_OF_UPPER_16(UPPER_ZMM),
};

static const struct register_info avx512_32[] = {EACH_OF_FIRST_8(OPMASK_32), EACH_OF_FIRST_8(ZMM_HIGH)};

static const struct register_info pkeys[] = {EXTENDED("pkru", "uint32", 32, DWARF_NONE, XSAVE_PKRU)};

static const struct register_info shadow_stack[] = {
    STATE("pl3_ssp", "data_ptr", NULL, 64, DWARF_NONE, 0, 0, NOTE_X86_SHADOW_STACK)};

const struct register_feature x86_64_features[] = {
    {"org.gnu.gdb.i386.core", CORE_TYPES, core_64, COUNT_OF(core_64), false},
    {"org.gnu.gdb.i386.sse", SSE_TYPES, sse_64, COUNT_OF(sse_64), false},
    {"org.gnu.gdb.i386.linux", NULL, linux_64, COUNT_OF(linux_64), false},
    {"org.gnu.gdb.i386.segments", NULL, segments, COUNT_OF(segments), false},
    {"org.gnu.gdb.i386.avx", NULL, avx, COUNT_OF(avx), true},
    {"org.gnu.gdb.i386.mpx", MPX_TYPES(63), mpx, COUNT_OF(mpx), true},
    {"org.gnu.gdb.i386.avx512", AVX512_TYPES, avx512_64, COUNT_OF(avx512_64), true},
    {"org.gnu.gdb.i386.pkeys", NULL, pkeys, COUNT_OF(pkeys), true},
    {"org.gnu.gdb.i386.pl3_ssp", NULL, shadow_stack, COUNT_OF(shadow_stack), true},
};

const struct register_feature i386_features[] = {
    {"org.gnu.gdb.i386.core", CORE_TYPES, core_32, COUNT_OF(core_32), false},
    {"org.gnu.gdb.i386.sse", SSE_TYPES, sse_32, COUNT_OF(sse_32), false},
    {"org.gnu.gdb.i386.linux", NULL, linux_32, COUNT_OF(linux_32), false},
    {"org.gnu.gdb.i386.avx", NULL, avx, 8, true},
    {"org.gnu.gdb.i386.mpx", MPX_TYPES(31), mpx, COUNT_OF(mpx), true},
    {"org.gnu.gdb.i386.avx512", AVX512_TYPES, avx512_32, COUNT_OF(avx512_32), true},
    {"org.gnu.gdb.i386.pkeys", NULL, pkeys, COUNT_OF(pkeys), true},
};
