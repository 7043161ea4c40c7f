"""`unspool serve`, between gdb or lldb and a chip's stub or its dump."""
import re

import pytest

from support.chips import HaltedChip, build_tasks, connect, dump_options
from support.debugging import Client, Server, gdb, hex_text, lldb, symbol_address
from support.openocd import OpenOcd
from support.probes import FEATURES, OtherProbe, requests_of_step
from support.scenes import assert_refused
from support.tools import UNSPOOL

pytestmark = pytest.mark.boards

WAITING = {"sensor": ["yield", "take_both", "sensor"], "logger": ["yield", "take_both", "logger"],
           "net": ["yield", "receive", "net"], "dsp": ["yield", "filter", "dsp"], "spare": ["spare"]}
HANDLERS = {"m3": ["settled", "fault_handler"], "m4f": ["settled", "fault_handler"],
            "rv32": ["settled", "dispatch", "freertos_risc_v_trap_handler"]}


@pytest.fixture
def start(spawn, tmp_path):
    return lambda chip, flags: HaltedChip(spawn, tmp_path, chip, build_tasks(chip, "freertos", flags))


def serving(*arguments):
    return Server("127.0.0.1:0", *arguments, program=(UNSPOOL, "serve"))


def through_gdb(elf, options, *commands, osabi="none"):
    """A gdb for one chip assumes no operating system, and gdb-multiarch Linux."""
    with serving(*options) as server:
        return gdb(f"set osabi {osabi}", f"target remote {server.address}", *commands, program=elf, gdb="gdb-multiarch")


def through_lldb(elf, options, *commands):
    with serving(*options) as server:
        return lldb(f"target create {elf}", f"gdb-remote {server.address}", *commands)


def probe(chip, address=None, elf=None):
    return ["--remote", address or chip.address, "--exe", elf or chip.elf]


def traces_of_gdb(output):
    """The last frame of each is the return address that the kernel planted."""
    threads = re.findall(r'^Thread \d+ \(Thread [\d.]+ "(\w+)".*\n((?:#.*\n)+)', output, re.M)
    return {name: re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+|<sig)", frames, re.M)[:-1] for name, frames in threads}


def traces_of_lldb(output):
    threads = re.findall(r"^[* ] thread #\d+(?:, name = '(\w*)')?.*\n((?: +(?:\* )?frame.*\n)+)",
                         output.split("bt all")[1], re.M)
    return {name: re.findall(r"`([\w<>]+)(?!.*inlined)", frames) for name, frames in threads}


def whole_traces(chip):
    return {**WAITING, "idle": [*HANDLERS[chip], "<sig", "tidy", "idle"]}


@pytest.mark.parametrize("chip, osabi", [("m3", "GNU/Linux"), ("m4f", "none"), ("rv32", "none"), ("rv32", "GNU/Linux")])
def test_gdb_sees_each_task_across_a_fault_with_no_tables(start, chip, osabi):
    halted = start(chip, "-DFAULTS")
    connect(halted.stub).socket.close()
    output = through_gdb(halted.elf, probe(halted), "break settled", "continue", "info threads", "thread apply all bt",
                         osabi=osabi)
    assert traces_of_gdb(output) == whole_traces(chip)
    assert re.search(r'"idle" hit Breakpoint 1', output) and '"net" (blocked, priority 3)' in output


@pytest.mark.parametrize("chip", ["m3", "rv32"])
def test_gdb_sees_the_same_in_a_dump(start, chip):
    halted = start(chip, "-DFAULTS").run_to("settled")
    assert traces_of_gdb(through_gdb(halted.elf, dump_options(halted), "thread apply all bt")) == whole_traces(chip)


@pytest.mark.parametrize("is_dump", [False, True])
def test_lldb_crosses_an_exception(start, is_dump):
    halted = start("m3", "-g -DFAULTS -DSAVES_LINK").run_to("settled")
    traces = traces_of_lldb(through_lldb(halted.elf, dump_options(halted) if is_dump else probe(halted), "bt all"))
    assert traces["idle"][:-1] == [*HANDLERS["m3"], "<exception>", "tidy", "idle"]
    assert {name: traces[name][:-1] for name in WAITING} == WAITING


@pytest.mark.parametrize("chip", ["m3", "rv32"])
def test_where_lldb_cannot_cross_the_task_is_a_thread_beside_the_handler(start, chip):
    halted = start(chip, "-g -DFAULTS").run_to("settled")
    traces = traces_of_lldb(through_lldb(halted.elf, probe(halted), "bt all"))
    assert traces["idle"][:-1] == ["tidy", "idle"]
    assert traces[""] == [*HANDLERS[chip], "<exception>"][:len(traces[""])]


def test_so_it_is_for_gdb_where_the_compiler_gave_the_handler_a_row(start):
    halted = start("rv32", "-g -DFAULTS").run_to("settled")
    assert traces_of_gdb(through_gdb(halted.elf, probe(halted), "thread apply all bt"))["idle"][-2:] == ["tidy", "idle"]


def test_a_stack_pointer_that_the_stub_lacks_is_right_or_unknown(start):
    halted = start("m3", "-g").run_to("settled")
    output = through_gdb(halted.elf, probe(halted), "print $msp", "print (long)$psp == (long)$sp")
    assert re.findall(r"^\$\d = (\w+)", output, re.M) == ["unknown", "1"]


def test_gdb_sees_a_task_on_each_core(start):
    halted = start("rv32-smp", "").run_to("settled")
    assert traces_of_gdb(through_gdb(halted.elf, probe(halted), "thread apply all bt")) == {
        **WAITING, "idle": ["settled", "tidy", "idle"], "spare": ["spin", "spare"]}


def test_only_the_running_task_is_stepped_or_changed(start):
    halted = start("m3", "-g").run_to("settled")
    output = through_gdb(halted.elf, probe(halted), "thread 2", "print $r4 = 7", "stepi", "print $r4 = 9", "stepi",
                         "maintenance flush register-cache", "print $r4", "thread 2", "print/x $r4", "monitor bt")
    assert "Could not write register" in output and "only a task that is running can be stepped" in output
    assert re.findall(r"^\$\d = (\w+)", output, re.M) == ["9", "9", "0xa5a5a5a5"]
    assert re.findall(r"^  #\d +0x\w+ +(\w+)", output, re.M) == ["settled", "tidy", "idle"]


def test_steps_follow_a_switch_of_tasks(start):
    halted = start("rv32", "").run_to("yield", 2)
    output = through_gdb(halted.elf, probe(halted), *["stepi"] * 130, "thread apply all bt")
    assert re.findall(r'"(\w+)" received signal SIGTRAP', output) == ["logger"]
    assert traces_of_gdb(output)["sensor"] == WAITING["sensor"]


def test_load_reset_and_breakpoints_pass_through_openocd(start):
    """The chip starts with another build, so tasks and tables come only after `load`."""
    halted = start("m3", "-g -O0").run_to("settled")
    elf = build_tasks("m3", "freertos", "")
    output = through_gdb(elf, probe(halted, OpenOcd(halted).address, elf), "monitor version", "monitor reset halt",
                         "load", "compare-sections .text", "hbreak settled", "continue", "thread apply all bt")
    assert "Open On-Chip Debugger" in output and "matched." in output
    assert traces_of_gdb(output) == {**WAITING, "idle": ["settled", "tidy", "idle"]}


def test_a_watchpoint_and_an_interrupt(start):
    halted = start("m3", "-g").run_to("settled")
    task = f"thread:{symbol_address(halted.elf, 'tasks') + 4 * 68:x};"
    point = f"2,{symbol_address(halted.elf, 'sink'):x},4"
    with serving(*probe(halted)) as server, Client(server.port) as client:
        assert client.ask("?").endswith(task) and client.ask(f"Z{point}") == "OK"
        assert re.fullmatch(rf"T05watch:\w+;{task}", client.ask("c")) and client.ask(f"z{point}") == "OK"
        client.send("c")
        client.socket.sendall(b"\3")
        assert client.receive() == f"T02{task}"


def test_flash_output_and_semihosting_reach_the_other_side_as_they_were(start):
    halted = start("m3", "-g").run_to("settled")
    stub = OtherProbe(halted, FEATURES["pyocd"],
                      {"vFlash": "OK", "c": "Fwrite,1,0,4", "F4": "T05", "qRcmd": "O" + hex_text("erased")})
    sent = ["vFlashErase:0,400", "vFlashWrite:0:a}\x03b", "vFlashDone", "c", "m0,4", "F4", "qRcmd," + hex_text("erase")]
    with serving(*probe(halted, stub.address)) as server, Client(server.port) as client:
        features = client.ask("qSupported:swbreak+")
        assert "PacketSize=800" in features and "memory-map:read+" in features and "NonStop" not in features
        replies = [client.ask(packet) for packet in sent[:-1]]
        client.send(sent[-1])
        assert client.receive() == "O" + hex_text("erased")
    assert replies[:4] == ["OK", "OK", "OK", "Fwrite,1,0,4"] and replies[5].startswith("T05thread:")
    requests = stub.finish()
    assert [request for request in requests if request in sent][-7:-1] == sent[:6]
    assert requests[-1] == sent[-1]


def test_a_chip_that_no_debugger_came_to_is_left_running(start):
    halted = start("m3", "-g").run_to("settled")
    openocd = OpenOcd(halted, is_running=True)
    with serving(*probe(halted, openocd.address)):
        assert not openocd.core.is_running
    assert openocd.finish().is_running


def test_a_step_costs_the_stub_at_most_one_more_request(start):
    halted = start("m3", "-g").run_to("settled")
    assert 1 <= requests_of_step(halted, True) <= requests_of_step(halted, False) + 1


def test_read_only_cannot_be_promised():
    assert_refused("serve", "-", "--remote", "unix:/nonexistent", "--read-only", saying="--read-only cannot", status=2)
