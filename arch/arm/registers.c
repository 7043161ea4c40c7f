#include "arch/arm/arm.h"

enum {
    NOTE_PRSTATUS = 1,
    NOTE_VFP = 0x400,
    NOTE_TLS = 0x401,
    DWARF_D0 = 256,
};

/* clang-format off */
#define CORE(name, n, type, role) {name, type, NULL, role, 32, n, n, 0, 4 * (n), NOTE_PRSTATUS}
#define R_AS(n, role) CORE("r" #n, n, "uint32", role)
#define R(n) R_AS(n, NULL)
#define R0_TO_PC \
    R_AS(0, "arg1"), R_AS(1, "arg2"), R_AS(2, "arg3"), R_AS(3, "arg4"), R(4), R(5), R(6), R(7), R(8), R(9), R(10), \
    R_AS(11, "fp"), R(12), CORE("sp", ARM_SP, "data_ptr", "sp"), CORE("lr", ARM_LR, NULL, "ra"), \
    CORE("pc", ARM_PC, "code_ptr", "pc")
#define STATUS(name) {name, NULL, NULL, "flags", 32, DWARF_NONE, ARM_STATUS, 0, 64, NOTE_PRSTATUS}
#define D(n) {"d" #n, "ieee_double", NULL, NULL, 64, DWARF_D0 + (n), REGISTER_NONE, 0, 8 * (n), NOTE_VFP}
#define D0_TO_D15 D(0), D(1), D(2), D(3), D(4), D(5), D(6), D(7), D(8), D(9), D(10), D(11), D(12), D(13), D(14), D(15)
#define FPSCR {"fpscr", NULL, "float", NULL, 32, DWARF_NONE, REGISTER_NONE, 0, 256, NOTE_VFP}
#define STACK(name, number) {name, "data_ptr", "system", NULL, 32, DWARF_NONE, number, 0, 0, NOTE_NONE}

static const struct register_info core[] = {R0_TO_PC, STATUS("cpsr")};
static const struct register_info vfp_d16[] = {D0_TO_D15, FPSCR};
static const struct register_info vfp[] = {
    D0_TO_D15, D(16), D(17), D(18), D(19), D(20), D(21), D(22), D(23),
    D(24), D(25), D(26), D(27), D(28), D(29), D(30), D(31), FPSCR,
};
static const struct register_info tls[] = {
    {"tpidruro", "data_ptr", NULL, "tp", 32, DWARF_NONE, REGISTER_NONE, 0, 0, NOTE_TLS},
};

static const struct register_info m_profile[] = {R0_TO_PC, STATUS("xpsr")};
static const struct register_info m_system[] = {STACK("msp", CORTEX_M_MSP), STACK("psp", CORTEX_M_PSP)};
static const struct register_info m_security[] = {
    STACK("msp_ns", CORTEX_M_MSP_NONSECURE), STACK("psp_ns", CORTEX_M_PSP_NONSECURE),
    STACK("msp_s", CORTEX_M_MSP_SECURE), STACK("psp_s", CORTEX_M_PSP_SECURE),
};
/* clang-format on */

const struct register_feature arm_features[ARM_FEATURE_COUNT] = {
    [ARM_FEATURE_CORE] = {"org.gnu.gdb.arm.core", NULL, core, COUNT_OF(core), false},
    [ARM_FEATURE_VFP] = {"org.gnu.gdb.arm.vfp", NULL, vfp, COUNT_OF(vfp), true},
    [ARM_FEATURE_NEON] = {"org.gnu.gdb.arm.neon", NULL, vfp, 0, true},
    [ARM_FEATURE_TLS] = {"org.gnu.gdb.arm.tls", NULL, tls, COUNT_OF(tls), true},
};

const struct register_feature arm_feature_vfp_d16 = {"org.gnu.gdb.arm.vfp", NULL, vfp_d16, COUNT_OF(vfp_d16), true};

const struct register_feature cortex_m_features[CORTEX_M_FEATURE_COUNT] = {
    {"org.gnu.gdb.arm.m-profile", NULL, m_profile, COUNT_OF(m_profile), false},
    {"org.gnu.gdb.arm.m-system", NULL, m_system, COUNT_OF(m_system), true},
    {"org.gnu.gdb.arm.secext", NULL, m_security, COUNT_OF(m_security), true},
};
