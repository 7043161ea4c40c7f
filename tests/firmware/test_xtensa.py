"""The windowed ABI. QEMU runs windows.S an instruction at a time, and each trace is compared with the calls that ran.
ESP-IDF's dumps are made from those states."""
import struct
from typing import NamedTuple

import pytest

from support import crash_dumps as dumps
from support.debugging import Client, Server
from support.stubs import Stub, emulated
from support.tools import UNSPOOL, backtrace, compile_program, require, run

pytestmark = pytest.mark.boards

TOOLS = "xtensa-lx106-elf-"
BUS = 0x40000000  # qemu-user has only the addresses below, so it runs a copy whose code lies that much lower
ROM = range(BUS + 0x20000, BUS + 0x21000)
FILE_SIZE = 32  # of QEMU's dc232b
WINDOWBASE, WINDOWSTART, PS = 38, 39, 42  # in its `g` packet
PS_EXCEPTION = 0x10
TASK = 0x3ffaf000


class Stop(NamedTuple):
    words: tuple
    stack: bytes
    callers: list  # of each one's return address, a0 and a1, from the innermost

    @property
    def visible(self):
        return [self.words[1 + (4 * self.words[WINDOWBASE] + number) % FILE_SIZE] for number in range(16)]

    @property
    def pcs(self):
        return [self.words[0], *(pc for pc, _, _ in self.callers)]


def build(bus, *flags):
    return compile_program("firmware/windows.S", cc=TOOLS + "gcc", flags=(
        *flags, "-nostdlib", "-Wa,--abi-windowed,--no-transform",
        f"-Wl,--abi-windowed,--no-relax,-Ttext={bus + 0xd0000:#x}",
        f"-Wl,-Tbss=0x30000000,--section-start=.rom={bus + ROM.start - BUS:#x}"))


class Program:
    def __init__(self, directory):
        self.directory = directory
        self.whole = build(BUS)
        self.exe = directory / "without-rom"
        run(TOOLS + "objcopy", "-R", ".rom", self.whole, self.exe)
        rows = map(str.split, run(TOOLS + "nm", self.whole).stdout.splitlines())
        self.symbols = {name: int(address, 16) for address, _, name in rows}
        self.base, self.top = self.symbols["stack"], self.symbols["stack_top"]
        self.stops = list(self.record())

    def record(self):
        with emulated(require("qemu-xtensa"), "-cpu", "dc232b", build(0)) as client:
            callers, is_ready = [], False
            while True:
                pc, *rest = struct.unpack_from("<43I", bytes.fromhex(client.ask("g")))
                words = BUS + pc, *rest
                if words[0] == self.symbols["done"]:
                    return
                stop = Stop(words, bytes.fromhex(client.ask(f"m{self.base:x},{self.top - self.base:x}")), callers)
                if is_ready := is_ready or words[0] == self.symbols["ready"]:
                    yield stop
                code = int.from_bytes(bytes.fromhex(client.ask(f"m{pc:x},3")), "little")
                assert client.ask("s").startswith("T05")
                if client.ask("g")[:8] == struct.pack("<I", pc).hex():
                    continue  # a window had to be spilled or filled first
                if code & 0xf == 5 or code & 0xfff0cf == 0xc0:
                    callers = [(words[0] + 3, *stop.visible[:2]), *callers]
                elif code == 0x90:
                    callers = callers[1:]

    def at(self, name, offset=0):
        return next(stop for stop in self.stops if stop.words[0] == self.symbols[name] + offset)

    def save(self, name, content):
        (self.directory / name).write_bytes(content if isinstance(content, bytes) else "\r\n".join(content).encode())
        return self.directory / name

    def copy_options(self, stop, exe, lines=None):
        lines = lines or [f"PC={stop.words[0]:08x} PS={stop.words[PS]:08x}",
                          f"WINDOW_BASE={stop.words[WINDOWBASE]:08x} WINDOW_START={stop.words[WINDOWSTART]:08x}",
                          *(f"AR{number:02}={stop.words[1 + number]:08x}" for number in range(FILE_SIZE))]
        return ["--exe", exe, "--registers", self.save("registers", lines), "--memory",
                f"{self.base:#x}={self.save('stack', stop.stack)}"]

    def trace_copy(self, *how):
        return backtrace(*self.copy_options(*how))["threads"][0]

    def trace_dump(self, content):
        return backtrace("--exe", self.exe, "--core", self.save("dump", content))["threads"]

    def spilled(self, stop):
        """The stack as a kernel leaves it, with each caller's window below the frame that it called."""
        stack = bytearray(stop.stack)
        frames = [stop.visible[:2], *(caller[1:] for caller in stop.callers)]
        for (_, sp), caller in zip(frames, frames[1:]):
            if caller[1] != sp:
                struct.pack_into("<2I", stack, sp - 16 - self.base, *caller)
        return stack

    def interrupted(self, stop, mark=0x40080000, pc=None, cause=(0, 0)):
        """The top of a task's stack, and its bytes from there."""
        stack, top = self.spilled(stop), stop.visible[1] - 192
        pc = stop.words[0] if pc is None else pc
        struct.pack_into("<22I", stack, top - self.base, mark, pc, stop.words[PS] | PS_EXCEPTION, *stop.visible, 0,
                         *cause)
        return top, bytes(stack[top - self.base:])


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return Program(tmp_path_factory.mktemp("xtensa"))


def pcs(thread):
    return [int(frame["pc"], 16) for frame in thread["frames"]]


def reader(base, memory):
    def read(match):
        offset, size = int(match[1], 16) - base, int(match[2], 16)
        return memory[offset:offset + size].hex() if 0 <= offset < len(memory) else "E01"
    return read


def assert_whole(thread, expected):
    assert (pcs(thread), thread["end"]) == (expected, "outermost"), thread


def elf_core(stacks):
    """ESP-IDF makes each note from the start of the stack, whichever kind of frame that is."""
    tasks = []
    for index, (top, stack) in enumerate(stacks):
        words = struct.unpack_from("<19I", stack)
        pc, visible = (words[1], words[3:]) if words[0] else (words[1] & 0x3fffffff, words[4:8] + (0,) * 12)
        tasks.append((TASK + 0x100 * index, [pc, words[2], *[0] * 62, *visible, *[0] * 48], [(top, stack)]))
    return dumps.esp_elf(tasks, TASK, "", "", machine=94)


def test_every_instruction_has_the_callers_that_ran(program):
    live = {bin(stop.words[WINDOWSTART]).count("1") - 1 < len(stop.callers) for stop in program.stops if stop.callers}
    assert live == {False, True} and max(len(stop.callers) for stop in program.stops) == 10
    for stop in program.stops:
        assert_whole(program.trace_copy(stop, program.whole), stop.pcs)


def test_a_rom_with_no_file_is_crossed(program):
    stops = [stop for stop in program.stops if stop.words[0] in ROM]
    assert len(stops) >= 4
    for stop in *stops, program.at("leaf"):
        assert_whole(program.trace_copy(stop, program.exe), stop.pcs)


@pytest.mark.parametrize("rotation", [0, 15])
def test_a_stub_gives_the_esp32s_register_file(program, rotation):
    stop = program.at("leaf", 3)
    base, file, start = stop.words[WINDOWBASE], [0x5a5a5a5a] * 64, 0
    for distance in range(-7, 1):
        pane, moved = (base + distance) % 8, (rotation + distance) % 16
        file[4 * moved:4 * moved + 4] = stop.words[1 + 4 * pane:5 + 4 * pane]
        start |= (stop.words[WINDOWSTART] >> pane & 1) << moved
    read = reader(program.base, stop.stack)
    registers = dumps.words(stop.words[0], *file, 0, 0, 0, 0, rotation, start, 0, 0, stop.words[PS]).hex()
    with Stub({r"\?": "S05", "g": registers, r"m(\w+),(\w+)": read, "D.*|H.*": "OK"}) as stub:
        assert_whole(backtrace("--remote", stub.address, "--exe", program.exe)["threads"][0], stop.pcs)


def test_windows_that_may_be_live_are_not_looked_for_on_the_stack(program):
    stop = program.at("leaf", 3)
    thread = program.trace_copy(stop, program.exe, [
        f"pc={stop.words[0]:#x} ps={stop.words[PS]:#x} a0={stop.visible[0]:#x} a1={stop.visible[1]:#x}"])
    assert pcs(thread) == stop.pcs[:1] and "windowstart" in thread["end_detail"]


@pytest.mark.parametrize("version", [*dumps.ESP_HEADER_WORDS, None])
def test_each_container(program, version):
    stop = program.at("leaf", 3)
    top, stack = program.interrupted(stop, 0xdeadbeef, cause=(29, 0x44))
    body = elf_core([(top, stack)])
    if version and version < 0x100:
        body = [dumps.words(TASK, top, top + len(stack)), bytes(16), stack]
    writes = dumps.esp_container(version, body, 1, 16, chip=9 * (version % 2)) if version else body
    [thread] = program.trace_dump(dumps.esp_lines(writes) if version else b"".join(writes))
    assert_whole(thread, stop.pcs)
    assert "a prohibited store at 0x44" in thread["cause"]["text"]


def test_a_task_at_its_entry_and_a_call_through_null(program):
    for stop, pc in (program.at("leaf"), program.symbols["leaf"]), (program.at("rom_each"), 0):
        [thread] = program.trace_dump(b"".join(elf_core([program.interrupted(stop, pc=pc)])))
        assert_whole(thread, [pc, *stop.pcs[1:]])


def test_a_task_that_yielded_lacks_one_frame_and_says_so(program):
    """The dump starts at the SP of `leaf`, which stands for the kernel's yield."""
    stop = program.at("leaf", 3)
    link, top = stop.visible[:2]
    stack = dumps.words(0, link, stop.words[PS], 0) + program.spilled(stop)[top + 16 - program.base:]
    [thread] = program.trace_dump(b"".join(elf_core([(top, stack)])))
    assert pcs(thread) == stop.pcs[1:2] and thread["end"] == "unreadable"
    assert pcs({"frames": thread["recovered"]}) == stop.pcs[3:]


def with_kernel(program, stop, has_yielded):
    """FreeRTOS's variables follow the stack, with one task in the ready list. The CPU runs none."""
    stack = program.spilled(stop)
    link, top = stop.visible[:2]
    if has_yielded:
        struct.pack_into("<3I", stack, top - program.base, 0, link, stop.words[PS])
    else:
        top, saved = program.interrupted(stop)
        stack[top - program.base:] = saved
    ready, task = program.top + 4, program.top + 24
    end, item = ready + 8, task + 4
    kernel = dumps.words(0, 1, end, 0xffffffff, item, item, top, 0, end, end, task, ready, 0, 0, 0, task, 0, 0,
                         program.base)
    return bytes(stack) + kernel + b"net".ljust(44, b"\0")


@pytest.mark.parametrize("has_yielded", [False, True])
def test_a_waiting_task_is_read_from_the_top_of_its_stack(program, has_yielded):
    stop = program.at("leaf", 3)
    memory = program.save("memory", with_kernel(program, stop, has_yielded))
    threads = backtrace("--exe", build(BUS, "-DKERNEL"), "--memory", f"{program.base:#x}={memory}", "--registers",
                        program.save("registers", [f"pc={program.symbols['done']:#x} a1=0x30002000"]))["threads"]
    [waiting] = [thread for thread in threads if thread["name"] == "net"]
    assert_whole(waiting, stop.pcs[has_yielded:])


def serving(*arguments):
    return Server("127.0.0.1:0", *arguments, program=(UNSPOOL, "serve"))


def served_registers(client):
    """The pc, the visible registers, PS, and the a0 and a1 of each caller in the file, as gdb would take them."""
    reply = client.ask("g")
    words = [None if reply[at] == "x" else int.from_bytes(bytes.fromhex(reply[at:at + 8]), "little")
             for at in range(0, len(reply), 8)]
    file, base, start, ps = words[1:65], words[69], words[70], words[73]
    panes = [(base - distance) % 16 for distance in range(1, 16) if start >> (base - distance) % 16 & 1]
    assert start >> base & 1
    return words[0], [file[(4 * base + n) % 64] for n in range(16)], ps, [file[4 * n:4 * n + 2] for n in panes]


def test_a_debugger_gets_the_register_file_of_a_dump(program):
    stop = program.at("leaf", 3)
    dump = program.save("dump", b"".join(elf_core([program.interrupted(stop)])))
    with serving("--exe", program.exe, "--core", dump) as server, Client(server.port) as client:
        assert served_registers(client) == (stop.words[0], stop.visible, stop.words[PS], [])
    live = bin(stop.words[WINDOWSTART]).count("1") - 1
    with serving(*program.copy_options(stop, program.exe)) as server, Client(server.port) as client:
        pc, visible, ps, callers = served_registers(client)
    assert (pc, visible[:8], ps) == (stop.words[0], stop.visible[:8], stop.words[PS])
    assert live and callers == [list(caller[1:]) for caller in stop.callers[:live]]


def test_a_debugger_gets_a_waiting_tasks_own_window(program):
    stop = program.at("leaf", 3)
    memory = with_kernel(program, stop, False)
    registers = dumps.words(program.symbols["done"], 0, 0x30002000, *[0x5a5a5a5a] * 62, 0, 0, 0, 0, 0, 1, 0, 0, 0x40020)
    with Stub({r"\?": "S05", "g": registers.hex(), r"m(\w+),(\w+)": reader(program.base, memory), "D.*|H.*": "OK"}) \
            as stub, serving("--remote", stub.address, "--exe", build(BUS, "-DKERNEL")) as server, \
            Client(server.port) as client:
        assert client.ask("?").startswith("T05") and client.ask(f"Hg{program.top + 24:x}") == "OK"
        assert served_registers(client) == (stop.words[0], stop.visible, stop.words[PS], [])


@pytest.mark.parametrize("offset", [0, 3])
def test_an_interrupt_is_crossed_from_its_own_stack(program, offset):
    stop, symbols = program.at("descend", offset), program.symbols
    sp, dispatcher_sp = 0x3ffc0100, 0x3ffc0120
    stack = bytearray(192 + 32)
    struct.pack_into("<5I", stack, 0, 0xdeadbeef, symbols["leaf"] + 3, 0x50030, symbols["dispatched"], sp)
    struct.pack_into("<2I", stack, 192 - 16, stop.words[0], dispatcher_sp)
    struct.pack_into("<2I", stack, 192 + 16, *stop.visible[:2])
    thread, _ = program.trace_dump(b"".join(elf_core([(sp - 192, bytes(stack)), program.interrupted(stop)])))
    assert_whole(thread, [symbols["leaf"] + 3, symbols["dispatched"], *stop.pcs])
    assert thread["frames"][2]["method"] == "exception"


@pytest.mark.parametrize("slot, value", [(0, 0xa5a5a5a5), (0, 0x800d0013), (0, 0x1234), (4, 0), (4, 0x30000010)])
def test_a_damaged_window_gives_no_frame(program, slot, value):
    stop = program.at("leaf", 3)
    top, stack = program.interrupted(stop)
    stack = bytearray(stack)
    struct.pack_into("<I", stack, stop.callers[1][2] - 16 + slot - top, value)
    [thread] = program.trace_dump(b"".join(elf_core([(top, bytes(stack))])))
    assert pcs(thread) == stop.pcs[:3 if slot else 4] and thread["end"] == "no-method" and thread["end_detail"]


def test_the_panic_text(program):
    stop = program.at("leaf", 3)
    pairs = [f"{pc - 3:#010x}:{sp:#010x}" for pc, sp in zip(stop.pcs, [stop.visible[1], *(c[2] for c in stop.callers)])]
    cells = [f"{name:8}: {value:#010x}  " for name, value in [
        ("PC", stop.words[0]), ("PS", stop.words[PS] | PS_EXCEPTION),
        *((f"A{number}", value) for number, value in enumerate(stop.visible)), ("SAR", 0), ("EXCCAUSE", 28),
        ("EXCVADDR", 8)]]
    registers = ["Guru Meditation Error: Core  0 panic'ed (LoadProhibited). Exception was unhandled.", "",
                 "Core  0 register dump:", *("".join(cells[at:at + 4]) for at in range(0, len(cells), 4)), ""]
    for opening, kind in (registers, "fault"), (["abort() was called at PC 0x400d0000 on core 0", ""], "abort"):
        for line in "Backtrace: " + " ".join(pairs), f"Backtrace:{pairs[0]}{' '.join(pairs[1:])} ":
            [thread] = program.trace_dump([*opening, line, "", "Rebooting..."])
            assert_whole(thread, stop.pcs)
            assert thread["cause"]["kind"] == kind
        for ending in " |<-CONTINUES", " 0x400d":
            [thread] = program.trace_dump([*opening, "Backtrace: " + " ".join(pairs[:4]) + ending])
            assert pcs(thread) == stop.pcs[:4] and thread["end"] == "unreadable"


def test_tables_are_not_made_for_windows(program):
    result = run(UNSPOOL, "audit", program.exe, check=False)
    assert result.returncode == 1 and "register windows" in result.stderr
