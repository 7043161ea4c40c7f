"""An RTOS's tasks. The kernel is tests/firmware/kernel, which saves registers in a layout that no table has."""
import json

import pytest

from support.chips import HaltedChip, binutil, build_tasks, dump_options
from support.debugging import symbol_address
from support.tools import UNSPOOL, backtrace, functions, run

pytestmark = pytest.mark.boards

STACK_SIZE = 640
TRACES = {
    "idle": ["settled", "tidy", "idle"],
    "sensor": ["yield", "take_both", "sensor"],
    "logger": ["yield", "take_both", "logger"],
    "net": ["yield", "receive", "net"],
    "dsp": ["yield", "filter", "dsp"],
    "spare": ["spare"],
}


@pytest.fixture
def start(spawn, tmp_path):
    return lambda chip, *how: HaltedChip(spawn, tmp_path, chip, build_tasks(chip, *how))


def by_name(trace):
    return {thread["name"]: thread for thread in trace["threads"]}


def whole_traces(trace):
    assert {thread["end"] for thread in trace["threads"]} == {"outermost"}
    return {name: functions(thread) for name, thread in by_name(trace).items()}


@pytest.mark.parametrize("chip, kernel, flags", [
    ("m0", "freertos", "-g"),
    ("m3", "freertos", "-g -O0"),
    ("m4f", "freertos", "-g -DPADDING=9"),
    ("m33", "freertos", "-g"),
    ("rv32", "freertos", "-g -O0"),
    ("m4f", "threadx", "-g -O0"),
    ("m3", "threadx", ""),
    ("m4f", "zephyr", "-g"), ])
def test_every_task_with_what_it_waits_for(start, chip, kernel, flags):
    halted = start(chip, kernel, flags).run_to("settled")
    trace = halted.trace()
    tasks = by_name(trace)
    assert whole_traces(trace) == TRACES and trace["warnings"] == []
    assert trace["threads"][0]["name"] == "idle" and tasks["sensor"]["tid"] == symbol_address(halted.elf, "tasks")
    assert {name: (task["state"], task["priority"]) for name, task in tasks.items()} == {
        "idle": ("running", 0), "sensor": ("blocked", 2), "logger": ("blocked", 2), "net": ("blocked", 3),
        "dsp": ("blocked", 1), "spare": ("ready", 0)}
    waits = tasks["sensor"]["waits"]
    assert (waits["kind"], waits["owner"]) == ("mutex", tasks["logger"]["tid"]) and waits["name"].startswith("log_lock")
    assert int(waits["address"], 16) == symbol_address(halted.elf, "log_lock")
    assert (tasks["net"]["waits"]["kind"], tasks["dsp"]["waits"]["kind"]) == ("queue", "sleep")
    assert [sorted(cycle) for cycle in trace["deadlocks"]] == [[tasks["sensor"]["tid"], tasks["logger"]["tid"]]]
    for name, task in tasks.items():
        in_frames = symbol_address(halted.elf, f"{name}_stack") + STACK_SIZE - int(task["frames"][0]["sp"], 16)
        assert in_frames <= task["stack"]["used"] <= task["stack"]["peak"] < task["stack"]["size"] == STACK_SIZE
        assert "cause" not in task
    assert backtrace(*dump_options(halted))["threads"] == trace["threads"]


def test_a_switch_that_is_a_call_and_a_kernels_own_root(start):
    traces = whole_traces(start("rv32", "zephyr").run_to("settled").trace())
    assert traces == {name: [*frames, "z_thread_entry"]
                      for name, frames in TRACES.items()} | {"spare": ["z_thread_entry"]}


@pytest.mark.parametrize("chip, flags", [("m4f", "-DPADDING=9"), ("rv32", "")])
def test_freertos_needs_no_dwarf(start, chip, flags):
    trace = start(chip, "freertos", flags).run_to("settled").trace()
    assert whole_traces(trace) == TRACES and len(trace["deadlocks"]) == 1


def test_an_esp8266(start):
    trace = start("lx106").run_to("settled").trace()
    assert whole_traces(trace) == TRACES and len(trace["deadlocks"]) == 1 and trace["warnings"] == []


@pytest.mark.parametrize("flags", ["-g", ""])
def test_two_cores(start, flags):
    """What "spare" last saved is from before it ran."""
    halted = start("rv32-smp", "freertos", flags).run_to("settled")
    trace = halted.trace()
    assert whole_traces(trace) == TRACES | {"spare": ["spin", "spare"]} and trace["warnings"] == []
    assert [thread["name"] for thread in trace["threads"] if thread["state"] == "running"] == ["idle", "spare"]
    tasks = by_name(backtrace(*dump_options(halted)))
    running = [name for name in ("idle", "spare") if tasks[name]["frames"]]
    assert len(running) == 1 and functions(tasks[running[0]]) == functions(by_name(trace)[running[0]])
    other = tasks["spare" if running == ["idle"] else "idle"]
    assert other["state"] == "running" and "a core whose registers are not known" in other["note"]


def test_text_and_a_saved_trace(start):
    halted = start("m3").run_to("settled")
    text = run(UNSPOOL, "bt", "--remote", halted.address, "--exe", halted.elf).stdout
    trace = halted.trace()
    sensor, logger = (by_name(trace)[name] for name in ("sensor", "logger"))
    assert (
        f'Thread {sensor["tid"]:#x} "sensor"\n'
        f'  blocked, priority 2, {sensor["stack"]["used"]} of 640 bytes of stack ({sensor["stack"]["peak"]} at most)\n'
        f'  waits: mutex "log_lock" at {sensor["waits"]["address"]}, held by thread {logger["tid"]:#x} "logger"\n'
    ) in text
    assert text.startswith("Deadlock: thread ") and text.count(",\n  which waits for mutex ") == 1
    assert run(UNSPOOL, "symbolize", "-", input=json.dumps(trace)).stdout == text
    assert [functions(thread)
            for thread in halted.trace("--thread", hex(logger["tid"]))["threads"]] == [TRACES["logger"]]


def test_rtos_overrides_detection(start):
    halted = start("m3").run_to("settled")
    assert [functions(thread) for thread in halted.trace("--rtos", "none")["threads"]] == [TRACES["idle"]]
    assert whole_traces(halted.trace("--rtos", "FreeRTOS")) == TRACES
    for name, cause in ("threadx", "_tx_thread_current_ptr"), ("vxworks", "--rtos takes freertos"):
        result = run(UNSPOOL, "bt", "--remote", halted.address, "--exe", halted.elf, "--rtos", name, check=False)
        assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize("chip", ["m3", "rv32"])
def test_an_overflowed_stack_is_called_that(start, chip):
    trace = start(chip, "freertos", "-g -DOVERFLOWS").run_to("settled").trace()
    assert whole_traces(trace) == TRACES
    assert {thread["name"]: thread["cause"]["kind"]
            for thread in trace["threads"] if "cause" in thread} == {"net": "stack-overflow"}
    assert by_name(trace)["net"]["stack"]["used"] > STACK_SIZE


def test_an_overflow_that_is_over_shows_in_the_filling(start):
    halted = start("m3").run_to("settled")
    trace = backtrace(*dump_options(halted, [(symbol_address(halted.elf, "dsp_stack"), 0)]))
    assert [thread["name"] for thread in trace["threads"] if "cause" in thread] == ["dsp"]


@pytest.mark.parametrize("chip, flags, handlers", [
    ("m3", "", ["fault_handler"]),
    ("m0", "-DLOSES_RETURN", ["fault_handler"]),
    ("m4f", "-DLOSES_RETURN", ["fault_handler"]),
    ("rv32", "", ["dispatch", "freertos_risc_v_trap_handler"]), ])
def test_a_fault_is_blamed_on_its_task(start, chip, flags, handlers):
    """QEMU's stub has no psp, and the RISC-V handler is on a stack of its own."""
    trace = start(chip, "freertos", f"-g -DFAULTS {flags}").run_to("settled").trace()
    assert whole_traces(trace) == TRACES | {"idle": ["settled", *handlers, "tidy", "idle"]}
    assert [(thread["name"], thread["cause"]["kind"]) for thread in trace["threads"] if "cause" in thread] == [
        ("idle", "fault")]


def test_before_the_scheduler_starts(start):
    halted = start("m3").run_to("main")
    assert [functions(thread) for thread in halted.trace()["threads"]] == [["main", "reset"]]
    trace = halted.run_to("start_scheduler").trace()
    assert whole_traces(trace) == {None: ["start_scheduler", "main", "reset"], **{name: [name] for name in TRACES}}
    assert trace["warnings"] == ["FreeRTOS: the scheduler has not started"]


@pytest.mark.parametrize("link", ["itself", "nothing", "a device", "a stack"])
def test_a_corrupt_list_loses_nothing_that_is_sound(start, link):
    halted = start("m3").run_to("settled")
    item = by_name(halted.trace())["sensor"]["tid"] + 4
    target = {"itself": item, "nothing": 0, "a device": 0x40000000, "a stack": symbol_address(halted.elf,
                                                                                              "dsp_stack")}[link]
    trace = backtrace(*dump_options(halted, [(item + 4, target)]))
    assert whole_traces(trace) == TRACES
    assert len(trace["warnings"]) == 1 and "(xSuspendedTaskList) is corrupt" in trace["warnings"][0]


def test_a_task_whose_saved_state_is_damaged_has_no_frames(start):
    halted = start("m3").run_to("settled")
    net = by_name(halted.trace())["net"]["tid"]
    tasks = by_name(backtrace(*dump_options(halted, [(net, symbol_address(halted.elf, "net_stack"))])))
    assert tasks["net"]["frames"] == [] and "its registers are not known" in tasks["net"]["note"]
    assert functions(tasks["dsp"]) == TRACES["dsp"]


@pytest.mark.parametrize("chip, switch, flags", [
    ("m4f", "switch_tasks", "-g"), ("m0", "switch_tasks", "-g -O0"), ("rv32", "freertos_risc_v_trap_handler", "-g"),
    pytest.param("lx106", "exception", "-g", marks=pytest.mark.full),
])
def test_every_instruction_of_a_context_switch(start, chip, switch, flags):
    """It is the switch from "dsp" to "idle", which has yet to run."""
    halted = start(chip, "freertos", flags).run_to("filter").run_to(switch)
    expected = TRACES | {"idle": ["idle"]}
    kernel = {switch, "dispatch", "schedule", "_xt_int_exit", "leave_frame"}
    for steps in range(400):
        trace = halted.trace()
        if functions(trace["threads"][0])[0] not in kernel:
            break
        assert {name: [function for function in frames if function not in kernel]
                for name, frames in whole_traces(trace).items()} == expected, trace["threads"][0]
        halted.step()
    assert steps > 30 and functions(trace["threads"][0]) == ["idle"]


def test_a_task_that_is_given_up_before_it_is_saved(start):
    """Its control block still leads to its first registers, and QEMU's stub has no psp."""
    halted = start("m4f", "threadx", "-g -DGIVES_UP_FIRST").run_to("filter").run_to("PendSV_Handler")
    for _ in range(20):
        dsp = by_name(halted.trace())["dsp"]
        assert [name for name in functions(dsp) if name != "PendSV_Handler"] == TRACES["dsp"], dsp
        halted.step()


def test_a_stripped_file_still_gives_the_running_trace(start):
    halted = start("rv32", "freertos", "-g -DFAULTS").run_to("settled")
    run(binutil(halted.chip, "strip"), halted.elf, "-o", halted.directory / "stripped")
    [thread] = backtrace("--remote", halted.address, "--exe", halted.directory / "stripped")["threads"]
    assert [frame["pc"] for frame in thread["frames"]] == \
        [frame["pc"] for frame in halted.trace()["threads"][0]["frames"] if not frame["inlined"]]
