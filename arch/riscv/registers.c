/* gdb's riscv features. NT_PRSTATUS holds the pc and then x1 to x31; NT_PRFPREG holds 32 doubles and then fcsr. */
#include "arch/riscv/riscv.h"

#include <elf.h>

/* clang-format off */
#define X(size, n, name, type, generic) {name, type, NULL, generic, (size) * 8, n, n, 0, (n) * (size), NT_PRSTATUS}
#define PLAIN(size, n, name) X(size, n, name, NULL, NULL)
#define ARGUMENT(size, n, name, role) X(size, n, name, NULL, role)
#define CPU_REGISTERS(size) { \
    {"zero", NULL, NULL, NULL, (size) * 8, 0, REGISTER_NONE, 0, 0, NOTE_NONE}, \
    X(size, 1, "ra", "code_ptr", "ra"), X(size, 2, "sp", "data_ptr", "sp"), X(size, 3, "gp", "data_ptr", NULL), \
    X(size, 4, "tp", "data_ptr", "tp"), PLAIN(size, 5, "t0"), PLAIN(size, 6, "t1"), PLAIN(size, 7, "t2"), \
    X(size, 8, "fp", "data_ptr", "fp"), PLAIN(size, 9, "s1"), \
    ARGUMENT(size, 10, "a0", "arg1"), ARGUMENT(size, 11, "a1", "arg2"), ARGUMENT(size, 12, "a2", "arg3"), \
    ARGUMENT(size, 13, "a3", "arg4"), ARGUMENT(size, 14, "a4", "arg5"), ARGUMENT(size, 15, "a5", "arg6"), \
    ARGUMENT(size, 16, "a6", "arg7"), ARGUMENT(size, 17, "a7", "arg8"), \
    PLAIN(size, 18, "s2"), PLAIN(size, 19, "s3"), PLAIN(size, 20, "s4"), PLAIN(size, 21, "s5"), PLAIN(size, 22, "s6"), \
    PLAIN(size, 23, "s7"), PLAIN(size, 24, "s8"), PLAIN(size, 25, "s9"), PLAIN(size, 26, "s10"), \
    PLAIN(size, 27, "s11"), PLAIN(size, 28, "t3"), PLAIN(size, 29, "t4"), PLAIN(size, 30, "t5"), PLAIN(size, 31, "t6"), \
    {"pc", "code_ptr", NULL, "pc", (size) * 8, DWARF_NONE, RISCV_PC, 0, 0, NT_PRSTATUS}}

#define F(n, name) {name, "riscv_double", NULL, NULL, 64, 32 + (n), REGISTER_NONE, 0, (n) * 8, NT_PRFPREG}
static const struct register_info float_registers[] = {
    F(0, "ft0"), F(1, "ft1"), F(2, "ft2"), F(3, "ft3"), F(4, "ft4"), F(5, "ft5"), F(6, "ft6"), F(7, "ft7"),
    F(8, "fs0"), F(9, "fs1"), F(10, "fa0"), F(11, "fa1"), F(12, "fa2"), F(13, "fa3"), F(14, "fa4"), F(15, "fa5"),
    F(16, "fa6"), F(17, "fa7"), F(18, "fs2"), F(19, "fs3"), F(20, "fs4"), F(21, "fs5"), F(22, "fs6"), F(23, "fs7"),
    F(24, "fs8"), F(25, "fs9"), F(26, "fs10"), F(27, "fs11"), F(28, "ft8"), F(29, "ft9"), F(30, "ft10"), F(31, "ft11"),
    {"fcsr", NULL, "float", NULL, 32, DWARF_NONE, REGISTER_NONE, 0, 256, NT_PRFPREG},
};

/* Only an emulator's or a probe's stub has these, though a core has vlenb, after four other words of its vector note.
 * The psABI numbers a control register as 4096 plus its address. */
#define NOTE_VECTOR 0x901
#define CSR(size, name, address, number) {name, NULL, NULL, NULL, (size) * 8, 4096 + (address), number, 0, 0, NOTE_NONE}
#define CONTROL_REGISTERS(size) { \
    CSR(size, "mtvec", 0x305, RISCV_MTVEC), CSR(size, "mepc", 0x341, RISCV_MEPC), \
    {"vlenb", NULL, NULL, NULL, (size) * 8, 4096 + 0xc22, RISCV_VLENB, 0, 4 * (size), NOTE_VECTOR}, \
    CSR(size, "mcause", 0x342, RISCV_MCAUSE), CSR(size, "mtval", 0x343, RISCV_MTVAL)}

#define FEATURES(cpu, control) { \
    {"org.gnu.gdb.riscv.cpu", NULL, cpu, COUNT_OF(cpu), false}, \
    {"org.gnu.gdb.riscv.fpu", float_types, float_registers, COUNT_OF(float_registers), true}, \
    {"org.gnu.gdb.riscv.csr", NULL, control, COUNT_OF(control), true}}
/* clang-format on */

static const char float_types[] = "<union id=\"riscv_double\"><field name=\"float\" type=\"ieee_single\"/>"
                                  "<field name=\"double\" type=\"ieee_double\"/></union>";

static const struct register_info cpu_64[] = CPU_REGISTERS(8);
static const struct register_info cpu_32[] = CPU_REGISTERS(4);
static const struct register_info control_64[] = CONTROL_REGISTERS(8);
static const struct register_info control_32[] = CONTROL_REGISTERS(4);

const struct register_feature riscv64_features[] = FEATURES(cpu_64, control_64);
const struct register_feature riscv32_features[] = FEATURES(cpu_32, control_32);
