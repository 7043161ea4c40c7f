"""The dumps that devices write, as users have them. Each holds tests/firmware/kernel, stopped in `settled`."""
import hashlib
import itertools
import json
import struct

import pytest

from support import crash_dumps as dumps
from support.chips import HaltedChip, binutil, build_tasks
from support.debugging import symbol_address
from support.tools import UNSPOOL, backtrace, functions, run

pytestmark = pytest.mark.boards

RUNNING = ["settled", "tidy", "idle"]
ESP_TASKS = {"idle": RUNNING, "net": ["yield", "receive", "net"], "dsp": ["yield", "filter", "dsp"]}


class State:
    def __init__(self, spawn, directory, chip, kernel="freertos", flags="-g -O0"):
        self.halted = HaltedChip(spawn, directory, chip, build_tasks(chip, kernel, flags)).run_to("settled")
        self.elf, self.directory, self.start = self.halted.elf, directory, self.halted.chip.ram
        self.registers, self.ram = self.halted.state()
        self.tasks = {thread["name"]: thread for thread in self.halted.trace("--registers")["threads"]}

    def piece(self, address, size):
        return address, self.ram[address - self.start:][:size]

    def stack(self, name):
        sp = int(self.tasks[name]["frames"][0]["sp"], 16)
        return self.piece(sp, symbol_address(self.elf, f"{name}_stack") + 640 - sp)

    def file(self, content, name="dump"):
        (self.directory /
         name).write_bytes(content if isinstance(content, bytes) else "\n".join([*content, ""]).encode())
        return self.directory / name

    def read(self, content, *options):
        return backtrace("--core", self.file(content), "--exe", self.elf, *options)

    def refusal(self, content, *options):
        result = run(UNSPOOL, "bt", "--core", self.file(content), *(options or ("--exe", self.elf)), check=False)
        assert result.returncode == 1 and result.stdout == "" and result.stderr.count("\n") == 1, result
        return result.stderr

    def esp_tasks(self):
        tasks = []
        for name in ESP_TASKS:
            innermost = next(frame for frame in self.tasks[name]["frames"] if not frame["inlined"])
            known = {key: int(value, 16) for key, value in innermost["registers"].items()}
            registers = dict.fromkeys(dumps.ESP_REGISTERS, 0) | known | {"s0": known["fp"]}
            tasks.append(
                (self.tasks[name]["tid"], registers, [self.piece(self.tasks[name]["tid"], 68),
                                                      self.stack(name)]))
        return tasks

    def esp_elf(self, digest=None):
        tasks = self.esp_tasks()
        digest = digest or hashlib.sha256(self.elf.read_bytes()).hexdigest()
        return dumps.esp_elf(tasks[::-1], tasks[0][0], digest, "abort() was called at PC 0x42009351 on core 0")

    def esp_lines(self):
        return dumps.esp_lines(dumps.esp_container(0x102, self.esp_elf()))

    def zephyr_writes(self, **options):
        names = ["r0", "r1", "r2", "r3", "r12", "lr", "pc", "xpsr", "sp", *(f"r{number}" for number in range(4, 12))]
        return dumps.zephyr_writes(3, 2, [self.registers[name] for name in names], [
            self.piece(self.start + 0x2100, 0x100),
            self.stack("idle"),
            self.piece(self.start + 0x2000, 70)], **options)

    def crash_catcher_writes(self, **options):
        return dumps.crash_catcher_writes(self.registers, [
            self.piece(self.start + 0x2000, 70),
            self.stack("idle"), (0xe000ed28, dumps.words(1 << 25, 1 << 30, 0, 0, 0))], **options)


@pytest.fixture
def riscv(spawn, tmp_path):
    return State(spawn, tmp_path, "rv32")


@pytest.fixture
def arm(spawn, tmp_path):
    return State(spawn, tmp_path, "m3")


@pytest.fixture(params=["esp core", "esp panic", "zephyr", "crash catcher"])
def logged(request, spawn, tmp_path):
    state = State(spawn, tmp_path, "rv32" if request.param.startswith("esp") else "m3")
    return state, {
        "esp core": state.esp_lines,
        "esp panic": lambda: dumps.esp_panic_lines(state.registers, state.piece(state.registers["sp"], 128)[1]),
        "zephyr": lambda: dumps.zephyr_lines(state.zephyr_writes()),
        "crash catcher": lambda: dumps.crash_catcher_lines(state.crash_catcher_writes()),
    }[request.param]()


def traces(trace):
    return {thread["name"]: functions(thread) for thread in trace["threads"]}


def assert_running(trace, warnings=0):
    assert functions(trace["threads"][0]) == RUNNING and trace["threads"][0]["end"] == "outermost"
    assert len(trace["warnings"]) == warnings, trace["warnings"]


def test_every_esp_container(riscv):
    for version in dumps.ESP_HEADER_WORDS:
        body = riscv.esp_elf() if version >= 0x100 else dumps.esp_task_list(riscv.esp_tasks())
        writes = dumps.esp_container(version, body, *([] if version >= 0x100 else [len(ESP_TASKS), 68]))
        for content in dumps.esp_lines(writes), dumps.esp_lines(writes)[1:-1], b"".join(writes) + b"\xff" * 4096:
            trace = riscv.read(content)
            assert_running(trace)
            assert traces(trace) == ESP_TASKS, hex(version)
    crashed, *others = riscv.read(b"".join(riscv.esp_elf()))["threads"]
    assert crashed["cause"] == {"kind": "abort", "text": "abort() was called at PC 0x42009351 on core 0"}
    assert [(task["state"], task["priority"]) for task in others] == [("blocked", 1), ("blocked", 3)]


def test_a_log_as_terminals_save_it(logged):
    state, lines = logged
    clean = state.read(lines)
    assert_running(clean)
    stamped = [f"[{9.9 + number / 100:8.3f}] \x1b[1;31m{line}\x1b[0m" for number, line in enumerate(lines)]
    chatty = [text for line in lines for text in (line, "I (312) wifi: retry 00000010", "tick")]
    timed = ["\0\xfe boot", *(f"12:00:0{number % 10}.5 -> {line}" for number, line in enumerate(chatty))]
    encodings = [("\r\n", "ascii"), ("\r", "ascii"), ("\r\r\n", "utf-16"), ("\n", "utf-8-sig")]
    for content in [stamped, chatty, timed, *(ending.join(lines).encode(name) for ending, name in encodings)]:
        assert state.read(content) == clean
    piped = run(UNSPOOL, "bt", "--json", "--core", "-", "--exe", state.elf, input="\n".join(lines))
    assert json.loads(piped.stdout) == clean


def test_a_lost_line_or_a_cut_never_gives_a_wrong_frame(logged):
    state, lines = logged
    whole = {thread["tid"]: [frame["pc"] for frame in thread["frames"]] for thread in state.read(lines)["threads"]}
    complete = 0
    for index in range(1, len(lines) - 1):
        for content in [
                lines[:index] + lines[index + 1:], *([[*lines[:index], lines[index][:-9]]] if index % 3 == 0 else [])]:
            result = run(UNSPOOL, "bt", "--json", "--core", state.file(content), "--exe", state.elf, check=False)
            assert result.returncode in (0, 1) and (result.returncode == 0 or result.stderr), result
            for thread in json.loads(result.stdout)["threads"] if result.returncode == 0 else []:
                pcs = [frame["pc"] for frame in thread["frames"]]
                assert any(pcs == right[:len(pcs)] for right in whole.values()), (index, thread)
                assert pcs in whole.values() or thread["end"] != "outermost"
                assert pcs in whole.values() or "damaged" in result.stderr or "register dump" in "".join(lines), (
                    index, result)
                complete += pcs in whole.values()
    assert complete > len(lines) / 4


def test_of_several_dumps_the_last_whole_one_is_taken(logged):
    state, lines = logged
    trace = state.read([
        *lines, "rst:0x1", *lines, "rst:0x1", *lines[:len(lines) * 3 // 4], lines[len(lines) * 3 // 4][:-8]])
    assert_running(trace, warnings=1)
    assert "holds 3 dumps; this is number 2, the last that is whole, at line " in trace["warnings"][0]


def test_a_core_dump_is_preferred_to_the_report_beside_it(riscv):
    panic = dumps.esp_panic_lines(riscv.registers, bytes(32))
    trace = riscv.read([*panic[:-2], *riscv.esp_lines(), *panic[-2:]])
    assert traces(trace) == ESP_TASKS and trace["warnings"] == []
    [thread] = riscv.read(panic)["threads"]
    assert thread["cause"]["text"].startswith("Guru Meditation") and thread["fault_address"] == "0x8"


def test_a_wrong_checksum_is_named(riscv, tmp_path_factory, spawn):
    arm = State(spawn, tmp_path_factory.mktemp("arm"), "m3")
    for state, content, place in [(riscv, b"".join(dumps.esp_container(0x102, riscv.esp_elf())), -1),
                                  (riscv, b"".join(dumps.esp_container(0x104, riscv.esp_elf())), -1),
                                  (arm, b"".join(arm.zephyr_writes(has_crc=True)), -1),
                                  (arm, dumps.zephyr_partition(arm.zephyr_writes()), 10)]:
        assert_running(state.read(content))
        damaged = bytearray(content)
        damaged[place] ^= 1
        trace = state.read(bytes(damaged))
        assert_running(trace, warnings=1)
        assert "its checksum is wrong" in trace["warnings"][0]


def test_what_cannot_be_read_is_refused_by_name(riscv):
    assert "another build" in riscv.refusal(b"".join(riscv.esp_elf(digest="123456789")))
    assert "not for xtensa" in riscv.refusal(dumps.esp_lines(dumps.esp_container(0x102, riscv.esp_elf(), chip=0)))
    assert "erased flash" in riscv.refusal(b"\xff" * 4096)
    assert "is not a core" in riscv.refusal(["I (312) boot: ready"])
    assert "is for arm, not riscv32" in riscv.refusal(riscv.esp_lines(), "--exe", build_tasks("m3"))
    assert "CPU number 1" in riscv.refusal(dumps.zephyr_lines(dumps.zephyr_writes(1, 1, [0] * 14, [])))


def test_zephyr_on_riscv_with_its_threads(spawn, tmp_path):
    state = State(spawn, tmp_path, "rv32", "zephyr", "-g")
    names = "ra tp t0 t1 t2 a0 a1 a2 a3 a4 a5 a6 a7 t3 t4 t5 t6 pc sp".split()
    kernel = symbol_address(state.elf, "_kernel")
    pieces = [state.piece(state.start, kernel - state.start), state.piece(kernel + 12, len(state.ram))]
    for version, registers in (1, names), (3, dumps.RISCV_REGISTERS):
        writes = dumps.zephyr_writes(4, version, [state.registers[name] for name in registers], pieces,
                                     state.piece(kernel, 12)[1])
        trace = state.read(dumps.zephyr_lines(writes))
        assert traces(trace) == {name: functions(task)
                                 for name, task in state.tasks.items()} and len(trace["deadlocks"]) == 1
    report = [
        f"E: {label:>7}: {state.registers[name]:08x}" for label, name in (("sp", "sp"), ("ra", "ra"), ("mepc", "pc"))]
    writes = dumps.zephyr_writes(4, 1, [state.registers[name] for name in names[:-1]], pieces,
                                 state.piece(kernel, 12)[1])
    assert traces(state.read([*report, "E: 0: sp: 00000000 ra: 00000000",
                              *dumps.zephyr_lines(writes)])) == traces(trace)


def test_crash_catcher_as_binary_says_why(arm):
    trace = arm.read(b"".join(arm.crash_catcher_writes(has_floats=True)) + b"\xff" * 64)
    assert_running(trace)
    assert trace["threads"][0]["note"] == "HardFault, escalated from a UsageFault: a division by zero"


def set_registers(state):
    return [f"--set-register={name}={value:x}" for name, value in state.registers.items()]


def test_memory_as_records(arm):
    raw = arm.file(arm.ram, "ram.bin")
    expected = backtrace("--exe", arm.elf, "--memory", f"{arm.start:x}={raw}", *set_registers(arm))
    for form in "ihex", "srec":
        path = arm.directory / f"ram.{form}"
        run(binutil(arm.halted.chip, "objcopy"), "-Ibinary", f"-O{form}", f"--change-addresses={arm.start}", raw, path)
        for memory in path, f"{arm.start:x}={path}":
            assert backtrace("--exe", arm.elf, "--memory", memory, *set_registers(arm)) == expected
        result = run(UNSPOOL, "bt", "--exe", arm.elf, "--memory", f"100={path}", *set_registers(arm), check=False)
        assert result.returncode == 1 and "says itself that it starts at 0x20000000" in result.stderr
        lines = path.read_text().splitlines()
        lines[-9] = lines[-9][:-3] + "7" + lines[-9][-2:]
        trace = backtrace("--exe", arm.elf, "--memory", arm.file(["# saved", *lines], "damaged"), *set_registers(arm))
        assert trace["threads"] == expected["threads"] and f"line {len(lines) - 7} has a wrong checksum" in trace[
            "warnings"][0]
    result = run(UNSPOOL, "bt", "--exe", arm.elf, "--memory", raw, *set_registers(arm), check=False)
    assert result.returncode == 1 and "--memory ADDRESS=FILE" in result.stderr


@pytest.mark.parametrize("chip", ["m3", "rv32"])
def test_a_flash_image_with_no_elf_file(spawn, tmp_path, chip):
    state = State(spawn, tmp_path, chip, flags="-g")
    run(binutil(state.halted.chip, "objcopy"), "-Oihex", "-j.text", state.elf, tmp_path / "flash.hex")
    memory = ["--memory", tmp_path / "flash.hex", "--memory", f"{state.start:x}={state.file(state.ram)}"]
    [thread] = backtrace(*memory, *set_registers(state))["threads"]
    assert [frame["pc"] for frame in thread["frames"]] == [frame["pc"] for frame in state.tasks["idle"]["frames"]]
    other = run(UNSPOOL, "bt", "--exe", build_tasks(chip), *memory, *set_registers(state))
    assert other.stderr == "" and "settled" in other.stdout
    other = run(UNSPOOL, "bt", "--exe", build_tasks(chip, flags="-O0"), *memory, *set_registers(state), check=False)
    assert other.returncode == 1 and "another build" in other.stderr and "#0" in other.stdout


def test_a_pasted_block_of_registers(arm):
    options = ["--exe", arm.elf, "--memory", f"{arm.start:x}={arm.file(arm.ram)}"]
    expected = backtrace(*options, *set_registers(arm))
    aliases = {"r12": "ip", "xpsr": "psr", "r11": "fp"}
    for style in [
            "{name} = {value:x}", "{upper:<5}: {value:08X}", "{name:<8}{value:#x}  {value}",
            "({number}) {name} (/32): {value:#010x}", "[00:00:01.200,000] <err> os: {name}/v{number}:  {value:#010x}",
            '"{upper}": "{value:#x}",', "{upper} [R{number}] = {value:x}"]:
        block = [
            "Fault at PC 0x1234 in task 'idle'",
            *(style.format(name=aliases.get(name, name), upper=name.upper(), value=value, number=number)
              for number, (name, value) in enumerate(arm.registers.items()))]
        assert backtrace(*options, "--registers", arm.file(block, "registers.txt")) == expected, style
    for block, cause in [(["pc=1", "", "r15: 0x2"], "line 1 gives r15 as 0x1, and line 3 as 0x2"),
                         (["hello"], "no register"), (["pc=100000000"], "does not fit in 32 bits")]:
        result = run(UNSPOOL, "bt", *options, "--registers", arm.file(block, "registers.txt"), check=False)
        assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize("chip, flags", [("m3", "-g -DFAULTS"), ("m4f", "-g -DFAULTS -DUSES_FPU")])
def test_the_registers_that_the_hardware_stacked(spawn, tmp_path, chip, flags):
    """A handler prints them with psp, or with an sp that still points at them."""
    state = State(spawn, tmp_path, chip, flags=flags)
    faulted = next(frame for frame in state.tasks["idle"]["frames"]
                   if frame["method"] == "exception" and not frame["inlined"])
    frame = int(faulted["sp"], 16) - (104 if chip == "m4f" else 32)
    block = [f"{name}: {faulted['registers'][name]}" for name in ("r0", "lr", "pc", "xpsr")]
    exc_return = "EXC_RETURN: " + ("ffffffed" if chip == "m4f" else "fffffffd")
    for stack, more in itertools.product([
            f"psp: {frame:x} msp: {state.registers['sp']:x}", f"sp: {frame:x}", f"sp: {faulted['sp']}"],
                                         [[], [exc_return]]):
        thread = backtrace("--exe", state.elf, "--memory", f"{state.start:x}={state.file(state.ram)}",
                           "--registers", state.file([*block, stack, *more], "registers.txt"))["threads"][0]
        assert functions(thread) == ["tidy", "idle"] and thread["frames"][0]["sp"] == faulted["sp"]


def test_a_writable_segment_that_lies_over_the_code(riscv):
    """An ESP32-C6's program has one, to keep the place of its code in the chip's map of flash."""
    elf = bytearray(riscv.elf.read_bytes())
    table, count = struct.unpack_from("<I", elf, 28)[0], struct.unpack_from("<H", elf, 44)[0]
    segments = [struct.unpack_from("<8I", elf, table + 32 * index) for index in range(count)]
    code = next(segment for segment in segments if segment[0] == 1)
    cover = (1, 0, code[2], code[2], 0, 0x10000, 6, 4)
    for order in [cover, *segments], [*segments, cover]:
        struct.pack_into("<I", elf, 28, len(elf))
        struct.pack_into("<H", elf, 44, len(order))
        covered = riscv.file(bytes(elf) + b"".join(dumps.words(*segment) for segment in order), "covered")
        assert_running(
            backtrace("--exe", covered, "--memory", f"{riscv.start:x}={riscv.file(riscv.ram)}", *set_registers(riscv)))
