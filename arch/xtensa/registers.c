/* gdb is built for one Xtensa core at a time, and reads no description. The first feature of each table is the start
 * of the `g` packet of the ESP32 or the ESP8266. */
#include "arch/xtensa/xtensa.h"

/* clang-format off */
#define REGISTER(name, type, generic, dwarf, number) {name, type, NULL, generic, 32, dwarf, number, 0, 0, NOTE_NONE}
#define SPECIAL(name, number) REGISTER(name, NULL, NULL, DWARF_NONE, number)
#define UNUSED(name) SPECIAL(name, REGISTER_NONE)
#define PC REGISTER("pc", "code_ptr", "pc", DWARF_NONE, XTENSA_PC)
#define A(n) REGISTER("a" #n, NULL, NULL, n, n)
#define VISIBLE \
    REGISTER("a0", NULL, "ra", 0, XTENSA_A0), REGISTER("a1", "data_ptr", "sp", 1, XTENSA_SP), A(2), A(3), A(4), A(5), \
    A(6), A(7), A(8), A(9), A(10), A(11), A(12), A(13), A(14), A(15)
#define FOUR(tens) UNUSED("ar" tens "0"), UNUSED("ar" tens "1"), UNUSED("ar" tens "2"), UNUSED("ar" tens "3")
#define TEN(tens) FOUR(tens), UNUSED("ar" tens "4"), UNUSED("ar" tens "5"), UNUSED("ar" tens "6"), \
    UNUSED("ar" tens "7"), UNUSED("ar" tens "8"), UNUSED("ar" tens "9")

static const struct register_info windowed[] = {
    PC, TEN(""), TEN("1"), TEN("2"), TEN("3"), TEN("4"), TEN("5"), FOUR("6"),
    UNUSED("lbeg"), UNUSED("lend"), UNUSED("lcount"), UNUSED("sar"),
    SPECIAL("windowbase", XTENSA_WINDOWBASE), SPECIAL("windowstart", XTENSA_WINDOWSTART),
    UNUSED("configid0"), UNUSED("configid1"), SPECIAL("ps", XTENSA_PS),
};
static const struct register_info window[] = {
    VISIBLE, SPECIAL("exccause", XTENSA_EXCCAUSE), SPECIAL("excvaddr", XTENSA_EXCVADDR),
};

static const struct register_info call0[] = {
    VISIBLE, PC, UNUSED("sar"), UNUSED("litbase"), UNUSED("sr176"), UNUSED("sr208"), SPECIAL("ps", XTENSA_PS),
};
/* clang-format on */

const struct register_feature xtensa_features[] = {
    {"org.gnu.gdb.xtensa.core", NULL, windowed, COUNT_OF(windowed), false},
    {"org.unspool.xtensa.window", NULL, window, COUNT_OF(window), true},
};

const struct register_feature xtensa_call0_feature = {"org.gnu.gdb.xtensa.core", NULL, call0, COUNT_OF(call0), false};
