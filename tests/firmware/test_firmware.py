"""Bare-metal backtraces: through QEMU's stub, through a probe that has more registers, and from a RAM dump."""
import functools
import re
import shlex
import socket
import struct
import subprocess
import threading

import pytest

from support.chips import CHIPS, CORE_REGISTERS, STATUS_REGISTERS, binutil, build, connect, read_state
from support.debugging import Client, gdb, symbol_address
from support.scenes import until
from support.tools import UNSPOOL, backtrace, functions, require, run

pytestmark = pytest.mark.boards

ROM_OFFSET = 0x20000

HANDLERS = ["hard_fault", "crash", "inner_interrupt", "outer_work", "outer_interrupt"]
THREAD = ["wait_for_work", "application", "main", "reset"]


class Board:
    """Firmware that has run into its fault under QEMU."""

    def __init__(self, spawn, directory, chip, *flags, rom=False):
        self.chip, self.directory = CHIPS[chip], directory
        self.stub = directory / "stub"
        options = ["-semihosting-config", "enable=on,target=native", "-serial", "null"] if self.chip.is_arm else \
            ["-serial", "stdio"]
        if rom:
            address = self.chip.flash + ROM_OFFSET
            run(binutil(self.chip, "objcopy"), "-Obinary", build(self.chip, "rom.c", address, ()), directory / "rom")
            options += ["-device", f"loader,file={directory / 'rom'},addr={address},force-raw=on"]
            flags += (f"-DROM={address + self.chip.is_arm}",)
        self.elf = build(self.chip, "cortex_m.c" if self.chip.is_arm else "riscv.c", self.chip.flash, flags)
        qemu = spawn(require(f"qemu-system-{self.chip.cpu}"), "-M", *self.chip.machine.split(),
                     "-display", "none", "-monitor", "none", "-nic", "none", *options, "-kernel", self.elf,
                     "-gdb", f"unix:{self.stub},server=on,wait=off", stderr=subprocess.STDOUT)
        self.psp = int(next(line for line in qemu.stdout if re.fullmatch(r"[0-9a-f]+\n", line)), 16)
        # It prints that line a few instructions before it waits, and traces are compared with each other.
        listing = run(binutil(self.chip, "objdump"), "-d", self.elf).stdout
        waits = {int(address, 16) for address in re.findall(r"\twfi\n *(\w+):", listing)}
        until(lambda: int(self.trace()["frames"][0]["pc"], 16) in waits, "the firmware wait")

    def trace(self, *options, exe=None):
        return trace("--remote", f"unix:{self.stub}", "--exe", exe or self.elf, *options)

    def snapshot(self):
        with connect(self.stub) as client:
            return read_state(client, self.chip)

    def dump_options(self):
        registers, ram = self.snapshot()
        (self.directory / "field dump.bin").write_bytes(ram)
        return ["--exe", self.elf, "--memory", f"{self.chip.ram:x}={self.directory / 'field dump.bin'}",
                *(f"--set-register={name}={value:#x}" for name, value in registers.items())]

    def stripped(self):
        run(binutil(self.chip, "strip"), self.elf, "-o", self.directory / "stripped")
        return self.directory / "stripped"


class Probe:
    """A stub that, like OpenOCD, describes msp and psp. It serves a board's snapshot and notes every read."""

    def __init__(self, board):
        registers, ram = board.snapshot()
        self.registers = {name: registers[name] for name in CORE_REGISTERS} | {"msp": registers["sp"], "psp": board.psp}
        run(binutil(board.chip, "objcopy"), "-Obinary", "-j.text", board.elf, board.directory / "flash")
        self.regions = {board.chip.ram: ram, board.chip.flash: (board.directory / "flash").read_bytes(),
                        **{address: struct.pack("<I", registers[name]) for name, address in STATUS_REGISTERS.items()}}
        self.reads = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with self.listener, Client(self.listener.accept()[0]) as peer:
            while (packet := peer.receive()) is not None:
                peer.socket.sendall(b"+")
                peer.send(self.answer(packet))

    def answer(self, packet):
        values = [struct.pack("<I", value).hex() for value in self.registers.values()]
        if packet.startswith("qXfer:features:read:target.xml:"):
            entries = [f'<reg name="{name}" bitsize="32"/>' for name in self.registers]
            return (f'l<target><feature name="org.gnu.gdb.arm.m-profile">{"".join(entries[:-2])}</feature>'
                    f'<feature name="org.gnu.gdb.arm.m-system">{"".join(entries[-2:])}</feature></target>')
        if match := re.fullmatch(r"m([0-9a-f]+),([0-9a-f]+)", packet):
            address, size = int(match[1], 16), int(match[2], 16)
            self.reads.append((address, size))
            return next((data[address - start:][:size].hex() for start, data in self.regions.items()
                         if 0 <= address - start < len(data)), "E0e")
        if match := re.fullmatch(r"p([0-9a-f]+)", packet):
            return values[int(match[1], 16)]
        return {"?": "S05", "g": "".join(values[:-2]), "D": "OK",
                "qSupported": "PacketSize=1000;qXfer:features:read+"}.get(packet.split(":")[0], "")


def trace(*arguments):
    [thread] = backtrace(*arguments)["threads"]
    return thread


def assert_whole(thread, names, interrupted):
    assert functions(thread) == names
    assert [frame["function"] for frame in thread["frames"] if frame["method"] == "exception"] == interrupted
    assert all(frame["pc_kind"] == "exact" for frame in thread["frames"] if frame["method"] == "exception")
    assert thread["end"] == "outermost"


def places(thread):
    return [(frame["pc"], frame["sp"]) for frame in thread["frames"]]


@pytest.fixture
def board(spawn, tmp_path):
    return functools.partial(Board, spawn, tmp_path)


@pytest.mark.parametrize("flags", ["-Os", "-O0 -g", "-O2 -funwind-tables -Wl,--unresolved-symbols=ignore-all"])
@pytest.mark.parametrize("chip", ["m0", "m3", "m4f", "m33"])
def test_nested_exceptions(board, chip, flags):
    running = board(chip, *flags.split())
    thread = running.trace()
    assert_whole(thread, HANDLERS + THREAD, ["crash", "outer_work", "wait_for_work"])
    assert int(thread["frames"][-1]["sp"], 16) == symbol_address(running.elf, "main_stack_top")
    assert places(running.trace(exe=running.stripped())) == places(thread)
    assert places(trace(*running.dump_options())) == places(thread)


@pytest.mark.parametrize("flags", ["-Os", "-Os -g"])
def test_a_task_ends_at_its_own_function(board, flags):
    running = board("m3", "-DTASK", "-DIN_THREAD", "-DPROCESS_STACK", "-DREADS_PSP", *flags.split())
    assert_whole(running.trace(), ["examine", "crash", "wait_for_work", "application"], ["crash"])


@pytest.mark.parametrize("chip", ["m0", "m3"])
def test_unknown_process_stack_stops_with_the_reason_until_it_is_given(board, chip):
    running = board(chip, "-DPROCESS_STACK")
    thread = running.trace()
    assert functions(thread) == HANDLERS
    assert thread["end"] == "no-method" and "--set-register psp=" in thread["end_detail"]
    thread = running.trace("--set-register", f"PSP={running.psp:x}")
    assert_whole(thread, HANDLERS + THREAD, ["crash", "outer_work", "wait_for_work"])
    assert int(thread["frames"][-1]["sp"], 16) == symbol_address(running.elf, "process_stack_top")


@pytest.mark.parametrize("chip", ["m4f", "m33"])
def test_process_stack_is_found_by_its_floating_point_state(board, chip):
    running = board(chip, "-DPROCESS_STACK")
    thread = running.trace()
    assert_whole(thread, HANDLERS + THREAD, ["crash", "outer_work", "wait_for_work"])
    assert int(thread["frames"][-1]["sp"], 16) == symbol_address(running.elf, "process_stack_top")


@pytest.mark.parametrize("level", ["-Os", "-O0"])
@pytest.mark.parametrize("chip", ["m0", "m3"])
def test_process_stack_is_found_in_the_handler(board, chip, level):
    running = board(chip, "-DPROCESS_STACK", "-DIN_THREAD", "-DREADS_PSP", level)
    assert_whole(running.trace(), ["examine", "crash", *THREAD], ["crash"])
    assert_whole(trace(*running.dump_options()), ["examine", "crash", *THREAD], ["crash"])


def test_a_main_stack_frame_in_the_handler_is_not_taken_for_the_process_stack(board):
    thread = board("m3", "-DPROCESS_STACK", "-DREADS_PSP").trace()
    assert functions(thread) == ["examine", *HANDLERS[1:]]
    assert "psp" in thread["end_detail"]


def test_probe_that_has_psp_is_asked_for_no_peripheral(board):
    """At -O0 the stack and the registers hold peripherals' addresses."""
    probe = Probe(running := board("m3", "-DPROCESS_STACK", "-O0"))
    assert_whole(trace("--remote", probe.address, "--exe", running.elf), HANDLERS + THREAD,
                 ["crash", "outer_work", "wait_for_work"])
    outside = [(address, size) for address, size in probe.reads if address + size > 0x40000000]
    assert outside and all(address in STATUS_REGISTERS.values() and size == 4 for address, size in outside)


@pytest.mark.parametrize("chip, fault, sentence, first", [
    ("m3", "sink=100/sink", "HardFault, escalated from a UsageFault: a division by zero", "crash"),
    ("m3", "sink=WORD_AT(0x90000000)", "from a BusFault: a bus error on a data access at 0x90000000", "crash"),
    ("m3", "((void(*)(void))0x90000001)();NO_TAIL_CALL()", "a bus error on an instruction fetch", None),
    ("m33", '__asm__ volatile("udf #1")', "UsageFault: an undefined instruction", "crash"),
    ("m0", '__asm__ volatile("udf #1")', "HardFault", "crash"),
    ("rv32", "WORD_AT(0x8)=1", "the last trap was a store access fault at 0x8", "crash"),
])
def test_fault_sentence(board, chip, fault, sentence, first):
    running = board(chip, f"-DFAULT={fault}")
    assert sentence in run(UNSPOOL, "bt", "--remote", f"unix:{running.stub}", "--exe", running.elf).stdout
    assert sentence in run(UNSPOOL, "bt", *running.dump_options()).stdout
    thread = running.trace()
    assert next(frame for frame in thread["frames"] if frame["method"] == "exception")["function"] == first
    assert "crash" in functions(thread) and thread["end"] == "outermost"


@pytest.mark.parametrize("level", ["-Os", "-O0 -g"])
@pytest.mark.parametrize("kind, handlers, interrupted", [
    ("RETURNS", ["halt", "trap", "crash"], ["crash"]),
    ("NEVER_RETURNS", ["halt", "trap", "crash"], ["crash"]),
    ("NESTED", ["halt", "dispatch", "trap", "crash", "dispatch", "trap"], ["crash", "work"]),
])
def test_riscv_trap(board, kind, handlers, interrupted, level):
    running = board("rv32", f"-D{kind}", *level.split())
    thread = running.trace()
    assert_whole(thread, [*handlers, "work", *THREAD[1:]], interrupted)
    assert places(running.trace(exe=running.stripped())) == places(thread)
    assert places(trace(*running.dump_options())) == places(thread)


@pytest.mark.parametrize("fault, handlers", [("unimp", ["halt", "dispatch", "trap"]), ("ecall", ["halt"])])
def test_a_function_that_a_trap_handler_both_calls_and_jumps_to(board, fault, handlers):
    running = board("rv32", "-DSHARED", "-DNEVER_RETURNS", f'-DFAULT=__asm__("{fault}")')
    assert_whole(running.trace(), [*handlers, "crash", "work", *THREAD[1:]], ["crash"])


@pytest.mark.parametrize("chip, caller", [("m3", "wait_for_work"), ("rv32", "work")])
def test_rom_that_is_in_no_file(board, chip, caller):
    thread = board(chip, rom=True).trace()
    assert functions(thread)[-6:] == [caller, None, None, *THREAD[1:]]
    assert thread["end"] == "outermost"


def test_a_dump_as_a_crash_log_spells_it(board):
    running = board("m3")
    options = running.dump_options()
    registers = dict(option.split("=")[1:] for option in options[4:])
    registers["pc"] = hex(int(registers["pc"], 16) | 1)
    typed = [f"--Set-Register=${name.upper()} = {int(value, 16):08X}\r" for name, value in registers.items()]
    assert trace(*options[:4], *typed) == trace(*options)


def test_the_load_address_is_where_the_first_segment_lies(board):
    running = board("rv32", "-DRETURNS")
    given = "--load-address", hex(running.chip.flash)
    assert places(trace(*running.dump_options(), *given)) == places(running.trace(*given)) == places(running.trace())


def test_bad_dumps_get_one_line_that_names_the_cause(tmp_path):
    elf = build(CHIPS["m3"], "cortex_m.c", 0, ())
    (tmp_path / "ram").write_bytes(bytes(64))
    (tmp_path / "empty").touch()
    usual = ["--exe", elf, "--set-register=R15=100", "--set-register=r13=0x20000000"]
    for arguments, cause in [
        (usual[:3], "--set-register sp="),
        ([*usual, "--set-register=r16=0"], "no register named 'r16'"),
        ([*usual, "--set-register=lr=100000000"], "does not fit in 32 bits"),
        ([*usual, "--memory=0=missing"], "missing: No such file"),
        ([*usual, "--memory=0=empty"], "empty is empty"),
        ([*usual, "--memory=fffffff0=ram"], "does not fit"),
        ([*usual, "--memory=20000000=ram", "--memory=20000020=ram"], "overlap at 0x20000020"),
        ([*usual, "--arch=riscv32"], "is for arm, not riscv32"),
        ([*usual, "--set-register=cfsr=100000000"], "does not fit in 32 bits"),
        (["--exe=ram", *usual[2:]], "not an ELF file"),
    ]:
        result = run(UNSPOOL, "bt", *arguments, check=False, cwd=tmp_path)
        assert result.returncode == 1 and cause in result.stderr and result.stderr.count("\n") == 1, result


def test_plain_gdb_unwinds_a_dump_of_stripped_firmware(board):
    running = board("m3")
    expected = [int(frame["pc"], 16) for frame in running.trace()["frames"]]
    options = [running.stripped() if word == running.elf else word for word in running.dump_options()]
    text = gdb(f"target remote | {shlex.join(map(str, [UNSPOOL, 'serve', '-', *options]))}", "bt",
               program=running.stripped(), gdb="gdb-multiarch")
    found = [int(pc, 16) for pc in re.findall(r"^#\d+ +(0x\w+)", text, re.M)]
    assert "[unspool]" in text and found == expected
