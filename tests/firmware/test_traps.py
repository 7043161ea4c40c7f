"""CPUs that leave the saving to each handler: Cortex-A and Cortex-R, AArch64, RISC-V's supervisor mode and the
ESP8266. The truth for a handler's callers is the trace that was taken just before its trap."""
import json
import os
import random
import re
import struct

import pytest

from support.chips import CHIPS, RAM_SIZE, HaltedChip, binutil, build, connect
from support.debugging import Server, gdb
from support.tools import UNSPOOL, backtrace, functions, run

pytestmark = pytest.mark.boards

PROGRAMS = {"a8": "cortex_a.c", "r5": "cortex_a.c", "a53": "aarch64.c", "rv32": "supervisor.c", "rv64": "supervisor.c",
            "lx106": "esp8266.c"}
CALLERS = {"serve_fiq": "fiq_entry", "serve_irq": "irq_entry synchronous", "serve_machine": "machine_entry",
           "save": "synchronous", "serve_call": "call_entry synchronous", "halt": "abort_entry synchronous",
           "serve_undefined": "undefined_entry prefetch_entry"}
MODES = {"usr": 0x1f, "fiq": 0x11, "irq": 0x12, "svc": 0x13, "abt": 0x17, "und": 0x1b}
TRAPPING = "work", "serve_call", "serve_irq", "halt"
PC, CPSR = "f", "19"
PC_LAYOUTS = {"arm": "<60xI", "aarch64": "<256xQ", "riscv32": "<128xI", "riscv64": "<256xQ", "xtensa": "<64xI"}
LX106 = {f"a{number}": number for number in range(16)} | {
    "pc": 16, "ps": 21, "epc1": 28, "excsave1": 34, "vecbase": 41, "exccause": 42, "excvaddr": 48}
READ_SPSR = struct.pack("<I", 0xe14f0000).hex()
SPARE_ADDRESS = 0x200000


def word(value):
    return struct.pack("<I", value).hex()


def banks(client):
    """What a probe shows of a 32-bit ARM, and QEMU's stub does not. Like a probe, this has the CPU fetch them."""
    before = client.ask("g")
    values = {}
    client.ask("Qqemu.sstep=7")
    client.ask(f"M{SPARE_ADDRESS:x},4:{READ_SPSR}")
    for name, mode in MODES.items():
        client.ask(f"P{CPSR}={word(mode | 0x1c0)}")
        if name != "usr":
            client.ask(f"P{PC}={word(SPARE_ADDRESS)}")
            client.ask("s")
        core = struct.unpack_from("<15I", bytes.fromhex(client.ask("g")))
        values |= {f"sp_{name}": core[13], f"lr_{name}": core[14]}
        values |= {f"spsr_{name}": core[0]} if name != "usr" else {}
        values |= {f"r{number}_{name}": core[number] for number in range(8, 13) if name in ("usr", "fiq")}
    for number, value in (CPSR, before[-8:]), (0, before[:8]), (PC, before[120:128]):
        client.ask(f"P{number}={value}")
    client.ask("Qqemu.sstep=1")
    assert client.ask("g") == before
    return values


def all_registers(halted):
    """By the stub's own names, with those of the system that concern traps."""
    wanted = r"[a-z]\w{0,3}\d*|zero|[ms](epc|cause|tval|tvec|scratch)|(SP|ELR|SPSR|ESR|FAR)_EL[01]|VBAR|[DI]FAR"
    values, number = {}, 0
    with connect(halted.stub) as client:
        if halted.chip.cpu == "xtensa":
            words = struct.unpack_from("<50I", bytes.fromhex(client.ask("g")))
            return {name: words[place] for name, place in LX106.items()}
        for document in re.findall(r'href="(.*?)"', client.read_object("features", "target.xml", 0x400)):
            text = client.read_object("features", document, 0x400)
            for name, rest in re.findall(r'<reg name="(\w+)"([^>]*)', text):
                number = int(told[1]) if (told := re.search(r'regnum="(\d+)"', rest)) else number
                if re.fullmatch(wanted, name) and not re.search("fpu|neon|vfp|virtual", document):
                    values[name] = int.from_bytes(bytes.fromhex(client.ask(f"p{number:x}")), "little")
                number += 1
        return values | (banks(client) if halted.chip.is_arm else {})


def write_block(path, values):
    path.write_text("".join(f"{name} = {value:#x}\n" for name, value in values.items()))
    return ["--registers", path]


def as_dump(halted, values):
    with connect(halted.stub) as client:
        ram = "".join(client.ask(f"m{halted.chip.ram + at:x},400") for at in range(0, RAM_SIZE, 0x400))
    (halted.directory / "ram").write_bytes(bytes.fromhex(ram))
    registers = write_block(halted.directory / "all", values)
    return ["--memory", f"{halted.chip.ram:x}={halted.directory / 'ram'}", *registers]


class Thread(dict):
    def __repr__(self):
        frames = [f"{frame['function']} {frame['pc']} {frame['sp']} {frame['method']}" for frame in self["frames"]]
        return f"{' < '.join(frames)}; {self['end']}: {self['end_detail']}"


def trace(*arguments):
    return Thread(backtrace("--no-source", *arguments)["threads"][0])


def places(thread):
    return [(int(frame["pc"], 16), frame["sp"]) for frame in thread["frames"]]


def start(spawn, directory, chip, *flags):
    halted = HaltedChip(spawn, directory, chip, build(CHIPS[chip], PROGRAMS[chip], CHIPS[chip].flash, flags))
    run(binutil(halted.chip, "strip"), halted.elf, "-o", directory / "stripped")
    return halted


def assert_interrupted(thread, truth):
    """Beneath the innermost handler lies `truth`. After a system call, the pc may be that of the next instruction."""
    depth = len(thread["frames"]) - len(truth)
    names, found = functions(thread), places(thread)
    assert depth == 1 or (depth == 2 and names[1] in CALLERS[names[0]].split()), str(thread)
    assert thread["frames"][depth]["method"] == "exception" and thread["end"] == "outermost", str(thread)
    assert found[depth][0] - truth[0][0] in (0, 2, 3, 4) and found[depth][1] == truth[0][1], f"{thread}\n{truth}"
    assert found[depth + 1:] == truth[1:], f"{thread}\n{truth}"


def assert_honest(thread, whole):
    """Where an entry cannot be undone, the interrupted pc is the one that the handler will return to."""
    found = places(thread)
    for frame, (pc, sp), truth in zip(thread["frames"], found, places(whole)):
        assert pc - truth[0] in ((0, 2, 3, 4) if frame["method"] == "exception" else (0,)), f"{thread}\n{whole}"
        assert sp in (None, truth[1]), f"{thread}\n{whole}"
    assert len(found) <= len(whole["frames"])
    assert len(found) == len(whole["frames"]) or thread["end"] != "outermost" and thread["end_detail"], str(thread)


def assert_same(thread, whole):
    assert places(thread) == places(whole), f"{thread}\n{whole}"


def function_at(symbols, pc):
    return next((name for start, size, name in symbols if 0 <= pc - start < size), None)


def step_through(halted, share):
    """Checks each instruction of the functions that trap, and that share of the handlers' others, up to `halt`."""
    halted.run_to("work")
    with connect(halted.stub) as client:
        assert client.ask("Qqemu.sstep=1") == "OK"  # interrupts are taken
    symbols = [(int(at, 16) & ~1, int(size, 16), name) for at, size, name in
               re.findall(r"(\w+) (\w+) [tT] (\w+)", run(binutil(halted.chip, "nm"), "-S", halted.elf).stdout)]
    choice = random.Random(os.environ.get("UNSPOOL_SEED", "1"))
    beneath, last, name, stripped = [], None, None, halted.directory / "stripped"
    for _ in range(400):
        with connect(halted.stub) as client:
            pc, = struct.unpack_from(PC_LAYOUTS[halted.chip.cpu], bytes.fromhex(client.ask("g")))
            before, name = name, function_at(symbols, pc)
            if name in ("vectors", "machine_entry") and before not in (name, "serve_machine"):
                beneath.append(last)
            is_checked = choice.random() < share or name in TRAPPING
            given = write_block(halted.directory / "banks", banks(client)) if is_checked and halted.chip.is_arm else []
        if is_checked:
            whole = trace("--remote", halted.address, "--exe", halted.elf, *given)
            last = places(whole)
            if beneath and pc - beneath[-1][0][0] in (0, 2, 3, 4) and last[0][1] == beneath[-1][0][1]:
                beneath.pop()
            if beneath:
                assert_interrupted(whole, beneath[-1])
            else:
                assert functions(whole)[:3] == ["work", "application", "main"], str(whole)
                assert whole["end"] == "outermost", str(whole)
        if is_checked and (choice.random() < share or name == "halt"):
            assert_honest(trace("--remote", halted.address, "--exe", stripped), whole)
            assert_same(trace("--remote", halted.address, "--exe", stripped, *given), whole)
            assert_same(trace("--exe", halted.elf, *as_dump(halted, all_registers(halted))), whole)
        if name == "halt":
            return
        halted.step()
    raise AssertionError("the last handler was not reached")


@pytest.mark.parametrize("chip, flags, share, fault", [
    ("r5", "-Os", 0.1, "a data abort at 0x1"),
    ("a53", "-Os", 0.1, "a data abort at 0xb000000"),
    ("rv32", "-Os -g", 0.1, "a load access fault at 0xb000000"),
    ("lx106", "-Os", 0.1, "a misaligned load or store at 0x3ffc0001"),
    *(pytest.param(chip, flags, 1, fault, marks=pytest.mark.full) for chip, flags, fault in [
        ("a8", "-Os", "a data abort at 0x1"), ("a8", "-O0 -g", "a data abort"), ("r5", "-O2 -g", "a data abort"),
        ("a53", "-O2 -g -DAT_LEVEL_1", "a data abort"), ("a53", "-O0", "a data abort"),
        ("lx106", "-O2 -g", "a misaligned"), ("lx106", "-O0", "a misaligned"),
        ("rv64", "-Os", "a load access fault"), ("rv32", "-O0", "a load access fault")])])
def test_every_instruction(spawn, tmp_path, chip, flags, share, fault):
    halted = start(spawn, tmp_path, chip, *flags.split())
    step_through(halted, share)
    thread = trace("--remote", halted.address, "--exe", halted.elf)
    assert functions(thread)[2:5] == ["work", "application", "main"] and thread["end"] == "outermost"
    assert thread["cause"]["kind"] == "fault" and fault in thread["cause"]["text"]


def test_a_missing_bank_is_named(spawn, tmp_path):
    halted = start(spawn, tmp_path, "a8").run_to("serve_irq")
    thread = trace("--remote", halted.address, "--exe", halted.elf)
    assert functions(thread) == ["serve_irq", "irq_entry", "serve_call", "call_entry", "work"]
    assert "--set-register sp_usr=VALUE" in thread["end_detail"] and thread["frames"][-1]["sp"] is None
    with connect(halted.stub) as client:
        values = banks(client)
    options = ["--remote", halted.address, "--exe", halted.elf, f"--set-register=R13_USR={values['sp_usr']:#x}"]
    assert "--set-register lr_usr=VALUE" in trace(*options)["end_detail"]
    thread = trace(*options, f"--set-register=lr_usr={values['lr_usr']:#x}")
    assert functions(thread)[4:] == ["work", "application", "main", "reset"]


def test_the_mode_is_found_without_a_saved_status(spawn, tmp_path):
    halted = start(spawn, tmp_path, "r5").run_to("serve_undefined")
    thread = trace("--remote", halted.address, "--exe", halted.elf)
    assert functions(thread) == ["serve_undefined", "undefined_entry", "work"] and "spsr_und" in thread["end_detail"]
    values = {name: value for name, value in all_registers(halted).items() if "spsr" not in name}
    assert functions(trace("--exe", halted.elf, *as_dump(halted, values)))[2:5] == ["work", "application", "main"]


def test_a_report_with_no_pc(spawn, tmp_path):
    halted = start(spawn, tmp_path, "a53").run_to("halt")
    values = all_registers(halted)
    whole = trace("--exe", halted.elf, *as_dump(halted, values))
    report = {"ELR": values["ELR_EL1"], "SP": values["SP_EL0"], "LR": places(whole)[3][0],
              "x29": values["x29"]}
    assert places(trace("--exe", halted.elf, *as_dump(halted, report))) == places(whole)[2:]


@pytest.mark.parametrize("chip, stop", [
    ("r5", "serve_irq"), ("a8", "halt"), ("a53", "serve_irq"), ("rv32", "serve_irq")])
def test_gdb_gets_the_same_frames(spawn, tmp_path, chip, stop):
    halted = start(spawn, tmp_path, chip).run_to(stop)
    dump = ["--exe", halted.directory / "stripped", *as_dump(halted, all_registers(halted))]
    with Server("127.0.0.1:0", *dump, program=(UNSPOOL, "serve")) as server:
        output = gdb("set osabi none", f"target remote {server.address}", "bt", program=dump[1], gdb="gdb-multiarch")
    thread = trace(*dump)
    assert [int(pc, 16) for pc in re.findall(r"^#\d+ +(0x\w+)", output, re.M)] == [pc for pc, _ in places(thread)]
    assert output.count("<signal handler called>") == [frame["method"] for frame in thread["frames"]].count("exception")


def test_an_esp8266s_panic_text_is_a_block_of_registers(spawn, tmp_path):
    halted = start(spawn, tmp_path, "lx106").run_to("halt")
    memory = as_dump(halted, {})[:2]
    _, _, (pc, sp), (link, _), *_ = whole = places(trace("--remote", halted.address, "--exe", halted.elf))
    (tmp_path / "panic").write_text(
        f"Core 0 register dump:\nPC      : {pc:#010x}  PS      : 0x00000030  A0      : {link:#010x}  A1      : {sp}\n"
        f"SAR     : 0x00000000  EXCCAUSE: 0x00000009\n\nBacktrace: {pc:#010x}:{sp}\n")
    result = run(UNSPOOL, "bt", "--exe", halted.elf, "--core", tmp_path / "panic", check=False)
    assert result.returncode == 1 and "give it with --registers" in result.stderr
    thread = trace("--exe", halted.elf, "--registers", tmp_path / "panic", *memory)
    assert places(thread) == whole[2:] and "misaligned" in thread["cause"]["text"]


@pytest.mark.parametrize("chip, device", [("a8", 0x16000000), ("a53", 0x09000000), ("rv32", 0x10000000)])
@pytest.mark.parametrize("register", ["link", "sp"])
def test_damage_leads_to_no_device(spawn, tmp_path, chip, device, register):
    """Each is the board's UART, whose first register gives up a character when it is read."""
    halted = start(spawn, tmp_path, chip).run_to("application")
    name = {"link": "ra" if chip == "rv32" else "lr", "sp": "sp"}[register]
    result = run("strace", "-e", "trace=write,sendto", "-s", "64", UNSPOOL, "bt", "--json", "--remote", halted.address,
                 "--exe", halted.elf, f"--set-register={name}={device + 4:#x}")
    reads = [int(address, 16) for address in re.findall(r"\$[mx]([0-9a-f]+),", result.stderr)]
    assert reads and not [address for address in reads if abs(address - device) < 0x10000]
    assert json.loads(result.stdout)["threads"][0]["end"] != "outermost"
