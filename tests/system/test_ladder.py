"""The choice among rungs, and what the judge refuses."""
import pytest

from support.ladder import copy_without_tables, ladder
from support.scenes import waiting
from support.tools import UNSPOOL, backtrace, compile_program, functions, run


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
def test_a_coroutine_ends_at_its_planted_root(cc):
    program = compile_program("programs/coroutine.c", cc=cc, flags=("-O1", "-static"))
    thread = backtrace("--no-source", "--", program, check=False)["threads"][0]
    assert (functions(thread)[-3:-1], thread["end"]) == (["abort", "in_coroutine"], "outermost"), thread


def test_a_damaged_return_address_is_no_planted_root():
    program = compile_program("programs/coroutine.c", flags=("-O1", "-static", "-DSMASHED"))
    thread = backtrace("--no-source", "--methods", "cfi,emulation", "--", program, check=False)["threads"][0]
    assert "in_coroutine" in functions(thread) and thread["end"] == "no-method", thread
