"""The choice among rungs, and what the judge refuses."""
import os
import signal

import pytest

from support.ladder import copy_without_tables, ladder
from support.scenes import states, until, waiting
from support.tools import BUILD, ROOT, UNSPOOL, backtrace, compile_program, functions, require, run


def thread_of(process, *options):
    return backtrace("--no-source", *options, process.pid)["threads"][0]


def from_block(thread):
    names = functions(thread)
    return names[names.index("block"):]


def test_each_frame_gets_the_rung_that_suits_it(spawn):
    thread = thread_of(waiting(spawn, ladder(), "mixed"))
    methods = {frame["function"]: frame["method"] for frame in thread["frames"]}
    names = functions(thread)
    assert names[names.index("with_cfi"):][:5] == ["with_cfi", "undecodable", "before_undecodable", "without_tables",
                                                   "main"]
    # A frame's method is how it was found from its callee.
    assert [methods[name] for name in ("handler", "undecodable", "before_undecodable", "without_tables", "main")] == \
        ["cfi", "cfi", "frame-pointer", "cfi", "emulation"]
    interrupted = thread["frames"][names.index("handler") + 2]
    assert (interrupted["method"], interrupted["pc_kind"]) == ("signal", "exact")
    assert (names[-1], thread["end"]) == ("_start", "outermost")


@pytest.mark.parametrize("methods, last", [("cfi", "undecodable"), ("cfi,frame-pointer", "without_tables")])
def test_without_a_rung_the_trace_ends_where_it_was_needed(spawn, methods, last):
    thread = thread_of(waiting(spawn, ladder(), "mixed"), "--methods", methods)
    assert (functions(thread)[-1], thread["end"]) == (last, "no-method")


def test_a_wrong_table_loses_to_emulation(spawn):
    process = waiting(spawn, ladder(), "wrong-table")
    thread = thread_of(process)
    assert from_block(thread)[:3] == ["block", "with_wrong_table", "main"] and thread["end"] == "outermost"
    assert "passed over cfi: the return address is not in code" in run(UNSPOOL, "bt", "--explain", process.pid).stdout


@pytest.mark.parametrize("scene", ["stale-table", "stale-table-large", "stale-table-library"])
def test_a_table_that_lands_on_an_old_return_address_is_held_to_the_call_test(spawn, scene):
    process = waiting(spawn, ladder(), scene)
    thread = thread_of(process)
    assert from_block(thread)[:3] == ["block", "with_stale_table", "main"] and thread["end"] == "outermost"
    assert "passed over cfi: the call before the return address cannot lead here" in \
        run(UNSPOOL, "bt", "--explain", process.pid).stdout


def test_a_rung_that_loses_leaves_no_ending_behind(spawn):
    thread = thread_of(waiting(spawn, ladder(), "three-opinions"))
    assert from_block(thread)[:3] == ["block", "with_three_opinions", "main"] and thread["end"] == "outermost"


def test_a_frame_of_fixed_size_needs_no_frame_pointer(spawn):
    thread = thread_of(waiting(spawn, ladder(), "lost-frame-pointer"))
    assert from_block(thread)[:3] == ["block", "with_lost_frame_pointer", "main"] and thread["end"] == "outermost"


@pytest.mark.parametrize("methods, rule", [("cfi,emulation", "the table says"),
                                           ("emulation", "the code runs from a program's")])
def test_explain_names_the_rule_that_made_a_frame_outermost(spawn, methods, rule):
    process = waiting(spawn, ladder(), "litter")
    thread = thread_of(process, "--explain", "--methods", methods)
    assert f"outermost: {rule}" in thread["frames"][-1]["explain"]


@pytest.mark.parametrize("scene", ["litter", "wrong-table"])
def test_stale_return_addresses_are_no_frames_even_when_stripped(spawn, tmp_path, scene):
    def offsets(program):
        return [frame["offset"] for frame in thread_of(waiting(spawn, program, scene))["frames"]]

    assert "litter" not in functions(thread_of(waiting(spawn, ladder(), scene)))
    copy_without_tables(ladder(), tmp_path / "stripped", strip=True)
    assert offsets(tmp_path / "stripped") == offsets(ladder())


@pytest.mark.parametrize("scene, detail", [("smashed", "not in code"), ("zeroed", "is zero")])
def test_a_smashed_stack_ends_with_its_reason(spawn, scene, detail):
    thread = thread_of(waiting(spawn, ladder(), scene))
    assert (from_block(thread), thread["end"]) == (["block", "smash"], "no-method")
    assert detail in thread["end_detail"]


def test_noise_yields_no_false_frame(spawn):
    thread = thread_of(waiting(spawn, ladder(), "noise"))
    names = from_block(thread)
    assert names[:2] == ["block", None]
    assert names[2:3] == ["main"] or (len(names) == 2 and thread["end"] == "no-method" and thread["end_detail"])


@pytest.mark.parametrize("cc", ["gcc", "i686-linux-gnu-gcc"])
@pytest.mark.parametrize("methods", ["cfi", "emulation"])
def test_a_coroutine_ends_at_its_planted_root(cc, methods):
    program = compile_program("programs/coroutine.c", cc=cc, flags=("-O2", "-static"))
    thread = backtrace("--no-source", "--methods", methods, "--", program, check=False)["threads"][0]
    assert (functions(thread)[:-1], thread["end"]) == (["job", "in_coroutine"], "outermost"), thread


@pytest.mark.parametrize("code", [".byte 0xff, 0xff", "ud2", "jmp . + 0x10000000", "mov $15, %eax; nop; syscall"],
                         ids=["no instruction", "trap", "unreadable", "unknown trampoline"])
def test_a_damaged_return_address_is_no_planted_root(code):
    program = compile_program("programs/coroutine.c", flags=("-O1", "-static", f'-DSMASHED="{code}"'))
    thread = backtrace("--no-source", "--methods", "cfi,emulation", "--", program, check=False)["threads"][0]
    assert "in_coroutine" in functions(thread) and thread["end"] == "no-method", thread


@pytest.fixture(scope="module")
def go_program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    run(require("go"), "build", "-o", folder / "parked", ROOT / "tests/programs/parked.go",
        env={**os.environ, "GOCACHE": str(BUILD / "tests" / "go-cache")})
    return folder / "parked"


def parked(spawn, program):
    """Once one goroutine waits for input, and some thread has been parked on its own stack."""
    process = spawn(program)
    assert process.stdout.readline() == "ready\n"
    until(lambda: states(process.pid) == {"S"}, "the program block")
    process.send_signal(signal.SIGSTOP)
    until(lambda: states(process.pid) == {"T"}, "the program stop")
    return process


def test_go_is_not_followed_across_a_switch_of_stacks_and_has_roots_without_tables(spawn, go_program):
    process = parked(spawn, go_program)
    threads = backtrace("--no-source", process.pid)["threads"]
    ends = {functions(thread)[-1].removesuffix(".abi0"): thread for thread in threads}
    assert ends["runtime.goexit"]["end"] == "outermost"
    assert all("runtime.mcall" not in functions(thread)[:-1] for thread in threads)
    assert "switching stacks" in ends["runtime.mcall"]["end_detail"]
    guessed = thread_of(process, "--methods", "emulation,frame-pointer", "--thread", ends["runtime.goexit"]["tid"])
    assert (functions(guessed), guessed["end"]) == (functions(ends["runtime.goexit"]), "outermost")
