"""The programs whose stops are recorded."""
from dataclasses import dataclass


@dataclass(frozen=True)
class Program:
    name: str
    cpu: str
    compiler: str
    flags: str
    workloads: str
    emulator: str = ""
    quick: bool = False  # part of `make check` or `make check-cross`


# CPU: (GNU triple, emulator).
PORTS = {
    "aarch64": ("aarch64-linux-gnu", "qemu-aarch64"),
    "arm": ("arm-linux-gnueabihf", "qemu-arm"),
    "riscv64": ("riscv64-linux-gnu", "qemu-riscv64"),
    "ppc64le": ("powerpc64le-linux-gnu", "qemu-ppc64le"),
    "ppc64": ("powerpc64-linux-gnu", "qemu-ppc64"),
    "ppc": ("powerpc-linux-gnu", "qemu-ppc"),
    "mips64el": ("mips64el-linux-gnuabi64", "qemu-mips64el"),
    "mips64": ("mips64-linux-gnuabi64", "qemu-mips64"),
    "mipsel": ("mipsel-linux-gnu", "qemu-mipsel"),
    "mips": ("mips-linux-gnu", "qemu-mips"),
    "hppa": ("hppa-linux-gnu", "qemu-hppa"),
}

# n32 is an option of the 64-bit compilers.
N32 = {"mipsn32el": ("mips64el-linux-gnuabi64", "qemu-mipsn32el"), "mipsn32": ("mips64-linux-gnuabi64", "qemu-mipsn32")}

OWN = "shapes.c algorithms.c"
COMMON = f"{OWN} text.c signals.c"
WIDE = f"{COMMON} system.c threads.c"
BARE = f"{OWN} freestanding.c"
HARDENED = "-fstack-protector-strong -fstack-clash-protection -fcf-protection -D_FORTIFY_SOURCE=2"
I386 = "i686-linux-gnu-gcc"
CLANG_I386 = "clang --target=i686-linux-gnu"
# QEMU's CPUs with microMIPS and its Octeon have no FPU, which Debian's C library needs.
BARE_MIPS = "-msoft-float -static -nostdlib -ffreestanding -fno-pie -fno-pic -mno-abicalls -G0"
LUA = "-llua5.4"


def native(name, compiler, flags, workloads, quick=False):
    cpu = name.split("-")[0]
    return Program(name, cpu, compiler, flags + " -lm", workloads, quick=quick)


def cross(name, flags, workloads=COMMON, compiler=None, emulator_options="", quick=False):
    cpu = name.split("-")[0]
    triple, emulator = (PORTS | N32)[cpu]
    compiler = f"clang --target={triple}" if compiler == "clang" else compiler or f"{triple}-gcc"
    emulator += f" -L /usr/{triple} {emulator_options}"
    return Program(name, cpu, compiler, flags + " -lm", workloads, emulator, quick)


PROGRAMS = [
    native("x86_64-static", "gcc", "-O2 -static", WIDE, quick=True),
    native("x86_64-pie", "gcc", "-O2 -fPIE -pie -Wl,-z,lazy", WIDE + " loader.c"),
    native("x86_64-O0", "gcc", "-O0 -fno-pie -no-pie", f"{OWN} signals.c"),
    native("x86_64-Os", "gcc", "-Os -static-pie", f"{OWN} signals.c"),
    native("x86_64-O3-hardened", "gcc", f"-O3 {HARDENED} -fno-plt", f"{OWN} signals.c"),
    native("x86_64-clang-O2", "clang", "-O2 -Wl,-z,lazy", f"{OWN} signals.c", quick=True),
    native("x86_64-clang-O0", "clang", "-O0 -static", OWN),
    native("x86_64-clang-Os", "clang", "-Os -fno-pie -no-pie -fstack-clash-protection", OWN),
    native("x86_64-clang-masked", "clang", "-O2 -mspeculative-load-hardening", OWN),
    native("x86_64-musl-static", "musl-gcc", "-O2 -static", WIDE, quick=True),
    native("x86_64-musl-pie", "musl-gcc", "-Os", WIDE),
    native("x86_64-c++-static", "g++", "-O2 -static-pie", "containers.cc"),
    native("x86_64-c++-clang", "clang++", "-O3 -Wl,-z,now", "containers.cc"),
    native("x86_64-c++-throw", "g++", "-O2 -static-pie", "throws.cc"),
    native("x86_64-zlib-static", "gcc", "-O2 -static -lz", "zlib.c"),
    native("x86_64-zlib-shared", "gcc", "-O2 -lz", "zlib.c"),
    native("x86_64-sqlite-static", "gcc", "-O2 -static -lsqlite3", "sqlite.c"),
    native("x86_64-sqlite-shared", "gcc", "-O2 -lsqlite3", "sqlite.c"),
    native("x86_64-lua-static", "gcc", f"-O2 -static {LUA}", "lua.c"),
    native("x86_64-lua-shared", "gcc", f"-O2 {LUA}", "lua.c", quick=True),
    Program("x86_64-rust", "x86_64", "/usr/bin/rustc", "-O", "panics.rs"),
    Program("x86_64-pascal", "x86_64", "fpc", "-O2 -g", "lists.pas"),
    native("i386-static", I386, "-O2 -static", WIDE, quick=True),
    native("i386-pie", I386, "-O2 -fPIE -pie -Wl,-z,lazy", WIDE + " loader.c"),
    native("i386-O0", I386, "-O0 -fno-pie -no-pie", f"{OWN} signals.c"),
    native("i386-Os", I386, "-Os -fno-pie -static", f"{OWN} signals.c"),
    native("i386-O3-hardened", I386, f"-O3 -msse2 {HARDENED}", OWN),
    native("i386-clang-O2", CLANG_I386, "-O2 -static", f"{OWN} signals.c"),
    native("i386-c++-static", "i686-linux-gnu-g++", "-O2 -static-pie", "containers.cc"),

    *(cross(f"{cpu}-static", "-O2 -static", quick=cpu not in ("mipsel", "mips64")) for cpu in PORTS),
    *(cross(f"{cpu}-pie", "-Os -fPIE -pie -Wl,-z,lazy", f"{OWN} signals.c") for cpu in PORTS),
    *(cross(f"{cpu}-O0", "-O0 -static", "shapes.c") for cpu in "aarch64 arm riscv64 ppc64le ppc mips hppa".split()),
    *(cross(f"{cpu}-clang", "-O2 -static", OWN, "clang") for cpu in ("aarch64", "arm", "ppc64le", "ppc", "mipsel")),
    cross("aarch64-outlined", "-Oz -moutline -static", OWN, "clang"),
    cross("aarch64-hardened", "-O3 -static -mbranch-protection=standard -fstack-clash-protection -march=armv8.3-a+sve",
          OWN, emulator_options="-cpu max,pauth-impdef=on"),
    cross("aarch64-masked", "-O2 -mtrack-speculation", OWN),
    # As -pg, but with no start-up code to set a timer and write a file.
    *(cross(f"{cpu}-profiled", "-O2 -Wp,-p", OWN, quick=cpu == "arm") for cpu in ("arm", "mips64el")),
    cross("arm-armel", "-O2 -static", compiler="arm-linux-gnueabi-gcc"),
    cross("mipsn32-static", "-O2 -mabi=n32 -static", quick=True),
    cross("mipsn32el-static", "-O2 -mabi=n32 -static"),
    cross("mipsn32el-pie", "-Os -mabi=n32 -fPIE -pie -Wl,-z,lazy", f"{OWN} signals.c"),
    cross("mipsn32-O0", "-O0 -mabi=n32 -static", "shapes.c"),
    cross("mips-mips16", "-Os -mips16 -minterlink-mips16 -Wl,-z,lazy", f"{OWN} signals.c", quick=True),
    cross("mipsel-mips16-static", "-O2 -mips16 -minterlink-mips16 -static -fno-pie -mno-shared -mplt", OWN),
    cross("mipsel-mips16-O0", "-O0 -mips16 -static", "shapes.c"),
    cross("mipsel-micromips", f"-Os -mmicromips {BARE_MIPS}", BARE, emulator_options="-cpu M14Kc", quick=True),
    cross("mips-micromips", f"-O2 -mmicromips {BARE_MIPS}", BARE, emulator_options="-cpu M14Kc"),
    cross("mips64-octeon", f"-O2 -march=octeon {BARE_MIPS}", BARE, emulator_options="-cpu Octeon68XX"),
    cross("ppc-soft-float", "-Os -msoft-float -mcpu=405 -static -nostdlib -ffreestanding -fno-pie -lgcc", BARE),
    cross("ppc-bss-plt", "-O2 -mbss-plt -fpic -Wl,-z,lazy,--no-warn-rwx-segments", OWN),
    cross("ppc64-elfv2", "-O2 -mabi=elfv2 -static -nostdlib -ffreestanding -fno-pie", BARE),
    cross("riscv64-save-restore", "-Os -msave-restore -static", OWN),
    Program("arm-thumb1", "arm", "arm-none-eabi-gcc", "-Os -mthumb -mcpu=cortex-m0 -nostartfiles -specs=nosys.specs "
            "-lm", f"{BARE} newlib.c", "qemu-arm", quick=True),
    *(Program(f"xtensa-call0{level}", "xtensa-call0", "xtensa-lx106-elf-gcc", f"{level} -ffreestanding -nostdlib "
              "-L/usr/lib/xtensa-lx106-elf/lib -lc -lgcc", f"{OWN} lx106.c", "qemu-xtensa -xtensa-abi-call0 -cpu lx106",
              quick=level == "-Os") for level in ("-Os", "-O2", "-O0")),
    Program("riscv32-O2", "riscv32", "riscv64-linux-gnu-gcc", "-O2 -march=rv32imac -mabi=ilp32 -static -nostdlib "
            "-ffreestanding -fno-pie", BARE, "qemu-riscv32", quick=True),
    Program("riscv32-zcmp", "riscv32", "clang-19 --target=riscv32-unknown-elf", "-Os -march=rv32imac_zcmp -nostdlib "
            "-ffreestanding -fuse-ld=lld", BARE, "qemu-riscv32", quick=True),
    Program("riscv32-e", "riscv32", "riscv64-linux-gnu-gcc", "-Os -march=rv32emc -mabi=ilp32e -static -nostdlib "
            "-ffreestanding -fno-pie", BARE, "qemu-riscv32"),
    Program("riscv32-Os", "riscv32", "riscv64-linux-gnu-gcc", "-Os -march=rv32im -mabi=ilp32 -static -nostdlib "
            "-ffreestanding -fno-pie", BARE, "qemu-riscv32"),
]
