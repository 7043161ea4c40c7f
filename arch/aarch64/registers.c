#include "arch/aarch64/sve.h"

#include <stdio.h>

enum {
    NOTE_PRSTATUS = 1,
    NOTE_FPREGSET = 2,
    NOTE_TLS = 0x401,
    NOTE_PAC_MASK = 0x406,
    DWARF_VG = 46,
    DWARF_FFR = 47,
    DWARF_P0 = 48,
    DWARF_V0 = 64,
    DWARF_Z0 = 96,
};

/* clang-format off */
#define FIRST_16(row) row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7), \
    row(8), row(9), row(10), row(11), row(12), row(13), row(14), row(15)
#define ALL_32(row) FIRST_16(row), row(16), row(17), row(18), row(19), row(20), row(21), row(22), row(23), \
    row(24), row(25), row(26), row(27), row(28), row(29), row(30), row(31)

#define X_AS(n, role) {"x" #n, NULL, NULL, role, 64, n, n, 0, 8 * (n), NOTE_PRSTATUS}
#define X(n) X_AS(n, NULL)
#define V(n) {"v" #n, "aarch64v", NULL, NULL, 128, DWARF_V0 + (n), REGISTER_NONE, 0, 16 * (n), NOTE_FPREGSET}
#define Z(n) {"z" #n, "svev", NULL, NULL, 128, DWARF_Z0 + (n), REGISTER_NONE, 0, 16 + 16 * (n), NOTE_ARM_SVE}
#define P(n) {"p" #n, "svep", NULL, NULL, 16, DWARF_P0 + (n), REGISTER_NONE, 0, 528 + 2 * (n), NOTE_ARM_SVE}

static const struct register_info core[] = {
    X_AS(0, "arg1"), X_AS(1, "arg2"), X_AS(2, "arg3"), X_AS(3, "arg4"),
    X_AS(4, "arg5"), X_AS(5, "arg6"), X_AS(6, "arg7"), X_AS(7, "arg8"),
    X(8), X(9), X(10), X(11), X(12), X(13), X(14), X(15), X(16), X(17), X(18),
    X(19), X(20), X(21), X(22), X(23), X(24), X(25), X(26), X(27), X(28), X_AS(29, "fp"), X_AS(30, "ra"),
    {"sp", "data_ptr", NULL, "sp", 64, 31, AARCH64_SP, 0, 248, NOTE_PRSTATUS},
    {"pc", "code_ptr", NULL, "pc", 64, 32, AARCH64_PC, 0, 256, NOTE_PRSTATUS},
    {"cpsr", "cpsr_flags", NULL, "flags", 32, DWARF_NONE, AARCH64_CPSR, 0, 264, NOTE_PRSTATUS},
};

static const struct register_info fpu[] = {
    ALL_32(V),
    {"fpsr", NULL, "float", NULL, 32, DWARF_NONE, REGISTER_NONE, 0, 512, NOTE_FPREGSET},
    {"fpcr", NULL, "float", NULL, 32, DWARF_NONE, REGISTER_NONE, 0, 516, NOTE_FPREGSET},
};

/* At the shortest vector length. */
static const struct register_info sve[AARCH64_SVE_REGISTER_COUNT] = {
    ALL_32(Z),
    {"fpsr", NULL, "float", NULL, 32, DWARF_NONE, REGISTER_NONE, 0, 576, NOTE_ARM_SVE},
    {"fpcr", NULL, "float", NULL, 32, DWARF_NONE, REGISTER_NONE, 0, 580, NOTE_ARM_SVE},
    FIRST_16(P),
    {"ffr", "svep", NULL, NULL, 16, DWARF_FFR, REGISTER_NONE, 0, 560, NOTE_ARM_SVE},
    {"vg", NULL, NULL, NULL, 64, DWARF_VG, AARCH64_VG, 0, 0, NOTE_NONE},
};

static const struct register_info pauth[] = {
    {"pauth_dmask", NULL, NULL, NULL, 64, DWARF_NONE, REGISTER_NONE, 0, 0, NOTE_PAC_MASK},
    {"pauth_cmask", NULL, NULL, NULL, 64, DWARF_NONE, AARCH64_CODE_MASK, 0, 8, NOTE_PAC_MASK},
};

static const struct register_info tls[] = {
    {"tpidr", "data_ptr", NULL, "tp", 64, DWARF_NONE, REGISTER_NONE, 0, 0, NOTE_TLS},
};

static const struct register_info gcs[] = {
    {"gcspr", "data_ptr", "system", NULL, 64, DWARF_NONE, REGISTER_NONE, 0, 16, NOTE_ARM_GCS},
    {"gcs_features_enabled", NULL, "system", NULL, 64, DWARF_NONE, REGISTER_NONE, 0, 0, NOTE_ARM_GCS},
    {"gcs_features_locked", NULL, "system", NULL, 64, DWARF_NONE, REGISTER_NONE, 0, 8, NOTE_ARM_GCS},
};

#define FLAG(name, bit) "<field name=\"" name "\" start=\"" #bit "\" end=\"" #bit "\"/>"
#define VECTOR(id, type, count) "<vector id=\"" id "\" type=\"" type "\" count=\"" count "\"/>"
#define FIELD(name, type) "<field name=\"" name "\" type=\"" type "\"/>"
#define UNION(id, fields) "<union id=\"" id "\">" fields "</union>"
#define INTEGER_LANES(id, bits, count) VECTOR(id "u", "uint" #bits, count) VECTOR(id "s", "int" #bits, count)
#define INTEGER_VIEWS(id) FIELD("u", id "u") FIELD("s", id "s")
#define INTEGERS(id, bits, count) INTEGER_LANES(id, bits, count) UNION(id, INTEGER_VIEWS(id))
#define NUMBERS(id, bits, real, count) \
    VECTOR(id "f", real, count) INTEGER_LANES(id, bits, count) UNION(id, FIELD("f", id "f") INTEGER_VIEWS(id))
#define WIDTHS(id) FIELD("d", id "d") FIELD("s", id "s") FIELD("h", id "h") FIELD("b", id "b") FIELD("q", id "q")

/* A union of every way to cut a vector into lanes, given how many there are of each width. */
#define VECTOR_TYPES(name, id, q, d, s, h, b) \
    INTEGERS(id "q", 128, q) NUMBERS(id "d", 64, "ieee_double", d) NUMBERS(id "s", 32, "ieee_single", s) \
    NUMBERS(id "h", 16, "ieee_half", h) INTEGERS(id "b", 8, b) UNION(name, WIDTHS(id))
#define SVE_TYPES(q, d, s, h, b) VECTOR_TYPES("svev", "svevn", q, d, s, h, b) VECTOR("svep", "uint8", d)

static const char core_types[] =
    "<flags id=\"cpsr_flags\" size=\"4\">" FLAG("SP", 0) "<field name=\"EL\" start=\"2\" end=\"3\"/>" FLAG("nRW", 4)
    FLAG("F", 6) FLAG("I", 7) FLAG("A", 8) FLAG("D", 9) "<field name=\"BTYPE\" start=\"10\" end=\"11\"/>"
    FLAG("SSBS", 12) FLAG("IL", 20) FLAG("SS", 21) FLAG("PAN", 22) FLAG("UAO", 23) FLAG("DIT", 24) FLAG("TCO", 25)
    FLAG("V", 28) FLAG("C", 29) FLAG("Z", 30) FLAG("N", 31) "</flags>";
static const char fpu_types[] = VECTOR_TYPES("aarch64v", "vn", "1", "2", "4", "8", "16");
static const char sve_types[] = SVE_TYPES("1", "2", "4", "8", "16");
/* clang-format on */

const struct register_feature aarch64_features[AARCH64_FEATURE_COUNT] = {
    [AARCH64_FEATURE_CORE] = {"org.gnu.gdb.aarch64.core", core_types, core, COUNT_OF(core), false},
    [AARCH64_FEATURE_FPU] = {"org.gnu.gdb.aarch64.fpu", fpu_types, fpu, COUNT_OF(fpu), false},
    [AARCH64_FEATURE_SVE] = {"org.gnu.gdb.aarch64.sve", sve_types, sve, COUNT_OF(sve), true},
    [AARCH64_FEATURE_PAUTH] = {"org.gnu.gdb.aarch64.pauth", NULL, pauth, COUNT_OF(pauth), true},
    [AARCH64_FEATURE_TLS] = {"org.gnu.gdb.aarch64.tls", NULL, tls, COUNT_OF(tls), true},
    [AARCH64_FEATURE_GCS] = {"org.gnu.gdb.aarch64.gcs", NULL, gcs, 1, true},
    [AARCH64_FEATURE_GCS_LINUX] = {"org.gnu.gdb.aarch64.gcs.linux", NULL, gcs + 1, COUNT_OF(gcs) - 1, true},
};

/* The kernel stores z0 to z31, p0 to p15 and ffr, then fpsr and fpcr at the next multiple of 16. */
void aarch64_describe_sve(unsigned granules, struct aarch64_sve_description *out)
{
    _Static_assert(sizeof sve_types + 64 <= sizeof out->types, "each count may grow by two digits");
    unsigned scale = granules / 2;
    unsigned control = (SVE_HEADER_SIZE + (32 * 8 + 17) * granules + 15) & ~15U;
    for (unsigned i = 0; i < COUNT_OF(sve); i++) {
        struct register_info *info = &out->registers[i];
        *info = sve[i];
        if (info->type) {
            info->bits = (uint16_t)(info->bits * scale);
            info->offset = (uint16_t)(SVE_HEADER_SIZE + (info->offset - (unsigned)SVE_HEADER_SIZE) * scale);
        } else if (info->note == NOTE_ARM_SVE) {
            info->offset = (uint16_t)(control + info->offset % 16U);
        }
    }
    snprintf(out->types, sizeof out->types, SVE_TYPES("%1$u", "%2$u", "%3$u", "%4$u", "%5$u"), scale, 2 * scale,
             4 * scale, 8 * scale, 16 * scale);
    out->feature = aarch64_features[AARCH64_FEATURE_SVE];
    out->feature.registers = out->registers;
    out->feature.types = out->types;
}
