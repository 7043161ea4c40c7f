"""Firmware for QEMU's microcontrollers, and a way to run it to a chosen place."""
import re
import socket
import struct
from typing import NamedTuple

from support.debugging import TIMEOUT, Client, symbol_address
from support.scenes import until
from support.tools import ROOT, backtrace, compile_program, require

RAM_SIZE = 0x3000
CORE_REGISTERS = [f"r{number}" for number in range(13)] + ["sp", "lr", "pc", "xpsr"]
RISCV_REGISTERS = ["zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", *(f"a{n}" for n in range(8)),
                   *(f"s{n}" for n in range(2, 12)), "t3", "t4", "t5", "t6", "pc"]
STATUS_REGISTERS = {"vtor": 0xe000ed08, "cfsr": 0xe000ed28, "hfsr": 0xe000ed2c, "mmfar": 0xe000ed34,
                    "bfar": 0xe000ed38, "sfsr": 0xe000ede4, "sfar": 0xe000ede8, "fpccr": 0xe000ef34,
                    "fpcar": 0xe000ef38}


class Chip(NamedTuple):
    machine: str
    flags: str
    flash: int = 0
    ram: int = 0x20000000
    cpu: str = "arm"

    @property
    def is_arm(self):
        return self.cpu == "arm"

    @property
    def triple(self):
        return {"arm": "arm-none-eabi", "aarch64": "aarch64-linux-gnu", "xtensa": "xtensa-lx106-elf"}.get(
            self.cpu, "riscv64-linux-gnu")


CHIPS = {
    "m0": Chip("microbit", "-mcpu=cortex-m0"),
    "m3": Chip("mps2-an385", "-mcpu=cortex-m3"),
    "m4f": Chip("mps2-an386", "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16"),
    "m33": Chip("mps2-an505", "-mcpu=cortex-m33 -mfloat-abi=hard -mfpu=fpv5-sp-d16", 0x10000000, 0x38000000),
    "rv32": Chip("virt -bios none", "-march=rv32imac_zicsr -mabi=ilp32 -static -fno-pie", 0x80000000, 0x80100000,
                 "riscv32"),
    "rv32-smp": Chip("virt -bios none -smp 2", "-march=rv32imac_zicsr -mabi=ilp32 -static -fno-pie -DTWO_CORES",
                     0x80000000, 0x80100000, "riscv32"),
    "rv64": Chip("virt -bios none", "-march=rv64imac_zicsr -mabi=lp64 -mcmodel=medany -static -fno-pie", 0x80000000,
                 0x80100000, "riscv64"),
    "a8": Chip("integratorcp -cpu cortex-a8 -audiodev none,id=silence", "-mcpu=cortex-a8 -marm", 0, 0x100000),
    "r5": Chip("integratorcp -cpu cortex-r5 -audiodev none,id=silence", "-mcpu=cortex-r5 -mthumb", 0, 0x100000),
    "a53": Chip("virt -cpu cortex-a53", "-static -fno-pie -mgeneral-regs-only", 0x40200000, 0x40300000, "aarch64"),
    "lx106": Chip("sim -cpu lx106", "-mtext-section-literals", 0x40100000, 0x3ffc0000, "xtensa"),
}


def build(chip, source, flash, flags):
    return compile_program(
        f"firmware/{source}", cc=f"{chip.triple}-gcc",
        flags=("-Os", "-nostdlib", "-ffreestanding", "-fno-asynchronous-unwind-tables", *chip.flags.split(), *flags,
               f"-Wl,--build-id=none,--defsym=FLASH={flash},--defsym=RAM={chip.ram}",
               "-T", ROOT / "tests/firmware/firmware.ld"))


def build_tasks(chip, kernel="freertos", flags="-g"):
    """tests/firmware/kernel, with the books of one of the real kernels."""
    return build(CHIPS[chip], "kernel/tasks.c", CHIPS[chip].flash,
                 (f'-DLIKE="like_{kernel}.h"', "-fno-strict-aliasing", "-fno-toplevel-reorder", *flags.split()))


def binutil(chip, name):
    return require(f"{chip.triple}-{name}")


def read_state(client, chip):
    """The registers by name, status registers included, and the RAM."""
    names = CORE_REGISTERS if chip.is_arm else RISCV_REGISTERS
    registers = dict(zip(names, struct.unpack_from(f"<{len(names)}I", bytes.fromhex(client.ask("g")))))
    if chip.is_arm:
        requests = {name: f"m{address:x},4" for name, address in STATUS_REGISTERS.items()}
    else:
        described = client.read_object("features", "riscv-csr.xml", 0x400)
        requests = {name: f"p{int(number):x}" for name, number in
                    re.findall(r'"(mepc|mcause|mtval|mtvec)"[^>]*regnum="(\d+)"', described)}
    for name, request in requests.items():
        registers[name] = int.from_bytes(bytes.fromhex(client.ask(request)), "little")
    return registers, bytes.fromhex("".join(client.ask(f"m{chip.ram + at:x},400") for at in range(0, RAM_SIZE, 0x400)))


def dump_options(chip, changes=()):
    """The chip's state as a dump, with some of its words replaced."""
    registers, ram = chip.state()
    ram = bytearray(ram)
    for address, value in changes:
        struct.pack_into("<I", ram, address - chip.chip.ram, value)
    (chip.directory / "ram").write_bytes(ram)
    return ["--exe", chip.elf, "--memory", f"{chip.chip.ram:x}={chip.directory / 'ram'}",
            *(f"--set-register={name}={value:#x}" for name, value in registers.items())]


def connect(path):
    """A client of QEMU's stub, which halts the chip."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(TIMEOUT)
    until(lambda: connection.connect_ex(str(path)) == 0, "QEMU's stub")
    client = Client(connection)
    client.send("qXfer:features:read:target.xml:0,1")
    while client.receive() not in ("m<", ""):
        pass  # the stop that connecting caused
    return client


class HaltedChip:
    """Firmware under QEMU that runs only when it is told to. Between these calls its stub, at `address`, is free."""

    def __init__(self, spawn, directory, chip, elf):
        self.chip, self.elf, self.directory = CHIPS[chip], elf, directory
        self.stub = directory / "stub"
        self.address = f"unix:{self.stub}"
        # An Xtensa's reset forgets the entry point of a kernel.
        load = ["-device", f"loader,file={elf},cpu-num=0"] if self.chip.cpu == "xtensa" else ["-kernel", elf]
        spawn(require(f"qemu-system-{self.chip.cpu}"), "-M", *self.chip.machine.split(), "-display", "none",
              "-monitor", "none", "-nic", "none", "-serial", "null", *load, "-S", "-gdb",
              f"{self.address},server=on,wait=off")

    def run_to(self, function, times=1):
        point = f"0,{symbol_address(self.elf, function) & ~1:x},2"
        with connect(self.stub) as client:
            for time in range(times):
                assert time == 0 or client.ask("s").startswith("T05")
                assert client.ask(f"Z{point}") == "OK" and client.ask("c").startswith("T05")
                client.ask(f"z{point}")
        return self

    def step(self):
        with connect(self.stub) as client:
            assert client.ask("s").startswith("T05")

    def state(self):
        with connect(self.stub) as client:
            return read_state(client, self.chip)

    def trace(self, *options):
        return backtrace("--remote", self.address, "--exe", self.elf, *options)
