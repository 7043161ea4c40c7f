"""Behind debug probes: the real OpenOCD, and stubs that answer as the sources of the others say that they do."""
import json
import re

import pytest

from support.chips import CHIPS, HaltedChip, binutil, build, build_tasks, connect
from support.debugging import symbol_address
from support.openocd import DFSR, HALT_AT_BREAKPOINT, OpenOcd
from support.probes import FEATURES, OtherProbe
from support.tools import UNSPOOL, backtrace, functions, run

pytestmark = pytest.mark.boards

TASKS = {"idle", "sensor", "logger", "net", "dsp", "spare"}


@pytest.fixture
def start(spawn, tmp_path):
    return lambda chip="m3", flags="-g": HaltedChip(spawn, tmp_path, chip, build_tasks(chip, "freertos", flags)).run_to(
        "settled")


def psp_of(chip):
    interrupted = next(frame for frame in chip.trace()["threads"][0]["frames"] if frame["method"] == "exception")
    return int(interrupted["sp"], 16) - 32


@pytest.mark.parametrize("options, lines", [((), 1), (("--detach",), 0)])
def test_openocd_leaves_running_a_chip_that_ran(start, options, lines):
    chip = start()
    openocd = OpenOcd(chip, is_running=True)
    result = run(UNSPOOL, "bt", "--remote", openocd.address, "--exe", chip.elf, *options)
    assert set(re.findall(r'^Thread \w+ "(\w+)"', result.stdout, re.M)) == TASKS
    assert result.stderr.count("\n") == result.stderr.count("it is left running") == lines
    assert openocd.finish().is_running


def test_openocd_leaves_halted_a_chip_at_a_breakpoint(start):
    chip = start()
    openocd = OpenOcd(chip)
    openocd.core.private[DFSR] = HALT_AT_BREAKPOINT
    assert backtrace("--remote", openocd.address, "--exe", chip.elf)["warnings"] == []
    assert not openocd.finish().is_running


@pytest.mark.parametrize("options", [(), ("--rtos", "none")])
def test_openocds_own_tasks_and_the_one_that_faulted(start, options):
    chip = start("m3", "-g -DFAULTS")
    openocd = OpenOcd(chip, psp=psp_of(chip), target_options="-rtos FreeRTOS")
    threads = backtrace("--remote", openocd.address, "--exe", chip.elf, *options)["threads"]
    assert sorted(thread["name"] for thread in threads) == sorted(TASKS)
    assert [thread["name"] for thread in threads if "UsageFault" in (thread["note"] or "")] == ["idle"]
    assert functions(threads[0]) == ["settled", "fault_handler", "tidy", "idle"]
    if not options:  # OpenOCD's table does not fit this kernel
        assert {thread["end"] for thread in threads} == {"outermost"}


def test_openocds_zeros_for_a_failed_read_are_not_believed(start):
    chip = start("m3", "-g -DFAULTS")
    [thread] = backtrace("--remote",
                         OpenOcd(chip, psp=0x30000000).address, "--exe", chip.elf, "--rtos", "none")["threads"]
    assert thread["end_detail"] == "the exception frame cannot be read"


@pytest.mark.parametrize("probe, farewell", [("pyocd", "D"), ("probe-rs", "c"), ("black magic", "D")])
def test_each_probe_is_left_in_the_way_that_resumes_it(start, probe, farewell):
    chip = start()
    stub = OtherProbe(chip, FEATURES[probe])
    [warning] = backtrace("--remote", stub.address, "--exe", chip.elf)["warnings"]
    assert "running" in warning and stub.finish()[-1].split(";")[0] == farewell


def test_a_map_that_calls_a_device_ram_does_not_get_it_read(start):
    chip = start("rv32")
    everything = 'l<memory-map><memory type="ram" start="0" length="0x100000000"/></memory-map>'
    stub = OtherProbe(chip, FEATURES["black magic"], {"qXfer:memory-map": everything})
    backtrace("--remote", stub.address, "--exe", chip.elf, "--set-register", "sp=10000000")
    reads = [int(request[1:].split(",")[0], 16) for request in stub.finish() if request[0] == "m"]
    assert reads and min(reads) >= chip.chip.flash


def test_semihosting_is_printed_or_refused(start):
    chip = start()
    name = symbol_address(chip.elf, "tasks") + 52
    stub = OtherProbe(chip, FEATURES["black magic"],
                      {"c": f"Fwrite,1,{name:x},6", "F6,0": f"Fsystem,{name:x}/7", "F-1,1": "T05"})
    result = run(UNSPOOL, "shell", "--remote", stub.address, "--exe", chip.elf, input="continue\nbt\n")
    assert "sensor" in result.stderr and "settled" in result.stdout
    assert [request for request in stub.finish() if request[0] == "F"] == ["F6,0", "F-1,1"]


@pytest.mark.parametrize("chip", ["m3", "rv32"])
def test_another_build_is_known_by_its_code(start, chip):
    halted = start(chip)
    other = build_tasks(chip, "freertos", "-g -DFAULTS")
    result = run(UNSPOOL, "bt", "--json", "--remote", halted.address, "--exe", other, check=False)
    trace = json.loads(result.stdout)
    assert result.returncode == 1
    assert len(trace["warnings"]) == 1 and "is another build" in trace["warnings"][0]
    [thread] = trace["threads"]
    right = [frame["pc"] for frame in halted.trace()["threads"][0]["frames"]]
    assert set(functions(thread)) == {None} and [frame["pc"]
                                                 for frame in thread["frames"]] == right[:len(thread["frames"])]


def test_a_rom_has_its_own_file(spawn, tmp_path):
    chip = CHIPS["m3"]
    rom = build(chip, "rom.c", 0x20000, ())
    run(binutil(chip, "objcopy"), "-Obinary", rom, tmp_path / "rom")
    elf = build(chip, "cortex_m.c", 0, ("-DROM=0x20001", "-DIN_THREAD"))
    halted = HaltedChip(spawn, tmp_path, "m3", elf)
    with connect(halted.stub) as client:
        code = (tmp_path / "rom").read_bytes()
        assert client.ask(f"M20000,{len(code):x}:{code.hex()}") == "OK"
    [thread] = halted.run_to("crash").trace("--rom", rom)["threads"]
    assert None not in functions(thread) and thread["end"] == "outermost"
    assert [frame["module"] for frame in thread["frames"]].count(str(rom)) == 2


def test_a_profile_of_a_chip(start):
    chip = start()
    result = run(UNSPOOL, "profile", "--remote", chip.address, "--exe", chip.elf, "--duration", "0.3", "--rate", "1000")
    assert re.fullmatch(r"idle;idle;tidy;settled \d+\n", result.stdout) and "100.0% reached a root" in result.stderr
    before = chip.state()
    assert chip.state() == before  # it was found halted


def test_a_profile_through_openocd_leaves_the_chip_running(start):
    chip = start()
    openocd = OpenOcd(chip, is_running=True)
    result = run(UNSPOOL, "profile", "--remote", openocd.address, "--exe", chip.elf, "--duration", "0.3", "--rate",
                 "1000")
    assert re.fullmatch(r"idle;idle;tidy;settled \d+\n", result.stdout) and openocd.finish().is_running
