"""Stacks that other tools get wrong. Each must come out right from the live process and from its core alike."""
import signal

import pytest

from support.scenes import CALLERS, assert_whole, crash, dump_core, holds_run, scenes, waiting
from support.tools import backtrace, functions, run

NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


@pytest.fixture(params=["live", "core"])
def look(request, spawn, tmp_path):
    """Starts a scene that waits, and gives its first thread."""
    def first_thread(*command):
        process = waiting(spawn, *command, cwd=tmp_path)
        target = [process.pid] if request.param == "live" else ["--core", dump_core(process, tmp_path, signal.SIGABRT)]
        return backtrace("--no-source", *target)["threads"][0]
    return first_thread


@pytest.fixture(params=["launched", "core"])
def look_at_crash(request, spawn, tmp_path):
    def first_thread(*command):
        target = ["--", *command] if request.param == "launched" else ["--core", crash(spawn, tmp_path, *command)]
        return backtrace("--no-source", *target, check=False, cwd=tmp_path)["threads"][0]
    return first_thread


def methods(thread):
    return {frame["function"]: frame["method"] for frame in thread["frames"]}


@pytest.mark.parametrize("linking", ["-static", "-pie"])
@pytest.mark.parametrize("scene, innermost", [("read", "await_input"), ("condition", "await_condition"),
                                              ("handler", "raise_signal")])
def test_musl(look, linking, scene, innermost):
    thread = look(scenes("-g", linking, cc="musl-gcc"), scene)
    assert_whole(thread, innermost)
    assert "memset" not in functions(thread), "an address past a symbol's end took its name"
    assert scene != "handler" or holds_run(functions(thread), ["await_input", "handler"])


@pytest.mark.parametrize("pointer", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_no_tables_with_symbols_and_stripped(look, spawn, tmp_path, pointer):
    program = scenes(*NO_TABLES, pointer)
    reference = backtrace("--no-source", waiting(spawn, program, "read").pid)["threads"][0]
    assert_whole(reference, "await_input")
    assert methods(reference)["main"] == "emulation"

    run("strip", program, "-o", tmp_path / "stripped")
    thread = look(tmp_path / "stripped", "read")
    assert [frame["offset"] for frame in thread["frames"]] == [frame["offset"] for frame in reference["frames"]]
    assert not set(functions(thread)) & set(CALLERS) and thread["end"] == "outermost"


def test_a_handler_on_its_own_stack(look):
    thread = look(scenes(), "handler")
    assert_whole(thread, "raise_signal")
    after_trampoline = thread["frames"][functions(thread).index("handler") + 2]
    assert (after_trampoline["method"], after_trampoline["pc_kind"]) == ("signal", "exact")


def test_a_null_call_seen_from_its_handler(look):
    thread = look(scenes(), "null", 1)
    assert_whole(thread, None, "call_null")
    assert methods(thread)["call_null"] == "bad-call" and "handler" in functions(thread)


def test_a_null_call_that_kills(look_at_crash):
    thread = look_at_crash(scenes(), "null")
    assert_whole(thread, None, "call_null")
    assert (thread["signal"], thread["fault_address"], thread["frames"][0]["pc"]) == ("SIGSEGV", "0x0", "0x0")


def test_a_stack_overflow(look_at_crash):
    thread = look_at_crash(scenes(), "descend")
    assert_whole(thread, "recurse", "descend")
    assert functions(thread).count("recurse") > 100_000


def test_inside_the_vdso(look):
    thread = look(scenes(), "vdso", 1)
    assert_whole(thread, "fault_in_vdso")
    frame = thread["frames"][functions(thread).index("fault_in_vdso") - 1]
    assert frame["module"] == "[vdso]" and frame["function"].endswith("time")
