/* gdb's mips features, in the order of its default `g` packet, which interleaves the cpu and cp0 features. Offsets are
 * those of <asm/reg.h>: o32's register block starts with six unused words. */
#include "arch/mips/mips.h"

#include <elf.h>

enum {
    NOTE_DSP = 0x800,
    DWARF_F0 = 32,
    DWARF_HI = 64,
    DWARF_LO = 65,
    FCSR_OFFSET = 256,
};

/* clang-format off */
#define SLOT(size, n) ((size) == 4 ? ((n) + 6) * 4 : (n) * 8)
#define ROLE(size, n, generic) {"r" #n, NULL, NULL, generic, (size) * 8, n, n, 0, SLOT(size, n), NT_PRSTATUS}
#define R(size, n) ROLE(size, n, NULL)
#define GENERAL(size) { \
    {"r0", NULL, NULL, NULL, (size) * 8, 0, REGISTER_NONE, 0, 0, NOTE_NONE}, \
    R(size, 1), R(size, 2), R(size, 3), \
    ROLE(size, 4, "arg1"), ROLE(size, 5, "arg2"), ROLE(size, 6, "arg3"), ROLE(size, 7, "arg4"), \
    R(size, 8), R(size, 9), R(size, 10), R(size, 11), R(size, 12), R(size, 13), R(size, 14), R(size, 15), \
    R(size, 16), R(size, 17), R(size, 18), R(size, 19), R(size, 20), R(size, 21), R(size, 22), R(size, 23), \
    R(size, 24), R(size, 25), R(size, 26), R(size, 27), R(size, 28), \
    ROLE(size, 29, "sp"), ROLE(size, 30, "fp"), ROLE(size, 31, "ra")}

#define OTHER(size, name, slot, dwarf) \
    {name, NULL, NULL, NULL, (size) * 8, dwarf, REGISTER_NONE, 0, SLOT(size, slot), NT_PRSTATUS}
#define SPECIAL(size) { \
    OTHER(size, "status", 36, DWARF_NONE), \
    OTHER(size, "lo", 32, DWARF_LO), OTHER(size, "hi", 33, DWARF_HI), \
    OTHER(size, "badvaddr", 35, DWARF_NONE), OTHER(size, "cause", 37, DWARF_NONE), \
    {"pc", NULL, NULL, "pc", (size) * 8, DWARF_NONE, MIPS_PC, 0, SLOT(size, 34), NT_PRSTATUS}}

/* The kernel keeps 64 bits for each register. In o32 a pair shares the even one's, with the odd one in its high half. */
#define F(size, big, n) { \
    "f" #n, (size) == 8 ? "ieee_double" : "ieee_single", NULL, NULL, (size) * 8, DWARF_F0 + (n), REGISTER_NONE, 0, \
    (size) == 8 ? (n) * 8 : (n) / 2 * 16 + ((n) + (big)) % 2 * 4, NT_PRFPREG}
#define FLOAT_CONTROL(size, name, offset) \
    {name, NULL, "float", NULL, (size) * 8, DWARF_NONE, REGISTER_NONE, (size) == 8 ? 4 : 0, offset, NT_PRFPREG}
#define FLOATS(size, big) { \
    F(size, big, 0), F(size, big, 1), F(size, big, 2), F(size, big, 3), F(size, big, 4), F(size, big, 5), \
    F(size, big, 6), F(size, big, 7), F(size, big, 8), F(size, big, 9), F(size, big, 10), F(size, big, 11), \
    F(size, big, 12), F(size, big, 13), F(size, big, 14), F(size, big, 15), F(size, big, 16), F(size, big, 17), \
    F(size, big, 18), F(size, big, 19), F(size, big, 20), F(size, big, 21), F(size, big, 22), F(size, big, 23), \
    F(size, big, 24), F(size, big, 25), F(size, big, 26), F(size, big, 27), F(size, big, 28), F(size, big, 29), \
    F(size, big, 30), F(size, big, 31), \
    FLOAT_CONTROL(size, "fcsr", FCSR_OFFSET), FLOAT_CONTROL(size, "fir", FCSR_OFFSET + 4)}

#define DSP(size, name, slot) {name, NULL, NULL, NULL, (size) * 8, DWARF_NONE, REGISTER_NONE, 0, (slot) * (size), NOTE_DSP}
#define DSPS(size) { \
    DSP(size, "hi1", 0), DSP(size, "lo1", 1), DSP(size, "hi2", 2), DSP(size, "lo2", 3), DSP(size, "hi3", 4), \
    DSP(size, "lo3", 5), \
    {"dspctl", NULL, NULL, NULL, 32, DWARF_NONE, REGISTER_NONE, (size) == 8 ? 8 : 0, 6 * (size), NOTE_DSP}}

/* The kernel's note that a system call is to be restarted. No register set holds it, so the server keeps it in
 * a word of NT_PRSTATUS that the kernel leaves unused. */
#define RESTART(size) \
    {{"restart", NULL, "system", NULL, (size) * 8, DWARF_NONE, REGISTER_NONE, 0, SLOT(size, 38), NT_PRSTATUS}}

#define FEATURES(bits, floats) { \
    {"org.gnu.gdb.mips.cpu", NULL, general_##bits, COUNT_OF(general_##bits), false}, \
    {"org.gnu.gdb.mips.cp0", NULL, special_##bits, 1, false}, \
    {"org.gnu.gdb.mips.cpu", NULL, special_##bits + 1, 2, false}, \
    {"org.gnu.gdb.mips.cp0", NULL, special_##bits + 3, 2, false}, \
    {"org.gnu.gdb.mips.cpu", NULL, special_##bits + 5, 1, false}, \
    {"org.gnu.gdb.mips.fpu", NULL, floats, COUNT_OF(floats), false}, \
    {"org.gnu.gdb.mips.dsp", NULL, dsp_##bits, COUNT_OF(dsp_##bits), true}, \
    {"org.gnu.gdb.mips.linux", NULL, restart_##bits, 1, true}}
/* clang-format on */

static const struct register_info general_64[] = GENERAL(8);
static const struct register_info general_32[] = GENERAL(4);
static const struct register_info special_64[] = SPECIAL(8);
static const struct register_info special_32[] = SPECIAL(4);
static const struct register_info floats_64[] = FLOATS(8, 0);
static const struct register_info floats_32_little[] = FLOATS(4, 0);
static const struct register_info floats_32_big[] = FLOATS(4, 1);
static const struct register_info dsp_64[] = DSPS(8);
static const struct register_info dsp_32[] = DSPS(4);
static const struct register_info restart_64[] = RESTART(8);
static const struct register_info restart_32[] = RESTART(4);

const struct register_feature mips64_features[] = FEATURES(64, floats_64);
const struct register_feature mipsel_features[] = FEATURES(32, floats_32_little);
const struct register_feature mips_features[] = FEATURES(32, floats_32_big);
