"""The accuracy floors, on the quick part of the corpus. `make truth` measures all of it."""
import shlex
import shutil

import pytest

from support.tools import UNSPOOL, backtrace, run
from truth.corpus import PROGRAMS
from truth.harness import VARIANTS, Recording

pytestmark = pytest.mark.plain_build
QUICK = [pytest.param(program, id=program.name, marks=[pytest.mark.cross] if program.emulator else [])
         for program in PROGRAMS if program.quick]


@pytest.mark.parametrize("program", QUICK)
def test_floors(program):
    recording = Recording(program)
    for variant in VARIANTS:
        score = recording.replay(variant, one_in=2)
        assert len(score.stops) > 600
        assert score.holds_floors(), "\n".join([f"{variant}: {score}", *score.misses(15)])

    # The command, given only ?, g and m, must find what the library did.
    exact = {stop.number for stop in score.stops if stop.verdict == "exact"}
    truths = [truth for truth in recording.truths(one_in=400) if truth.number in exact]
    for truth in truths[:3] if len(recording.files()) == 1 else []:
        stub = "| " + shlex.join(recording.stub_command("stripped", [truth]))
        # An Xtensa is always taken for a chip, and nothing in its file says that qemu-user's stack is RAM.
        options = ("--readable", "0x3ff00000-0x40000000") if program.cpu == "xtensa-call0" else ("--arch", program.cpu)
        thread, = backtrace("--remote", stub, "--exe", recording.file("stripped"), *options)["threads"]
        assert truth.verdict([int(frame["pc"], 16) for frame in thread["frames"]]) == "exact", truth


def test_the_harness_sees_misses():
    """Frame pointers alone cannot unwind optimised code, and tables that were removed cannot be found."""
    recording = Recording(next(program for program in PROGRAMS if program.name == "x86_64-static"))
    assert recording.replay("built", one_in=10, rungs=4).share("exact") < 50
    assert recording.replay("built", one_in=10, rungs=1).share("exact") > 95
    assert recording.replay("tableless", one_in=10, rungs=1).share("exact") < 1


def test_where_a_throw_is_going_is_not_shown_as_its_caller():
    recording = Recording(next(program for program in PROGRAMS if program.name == "x86_64-c++-throw"))
    for variant in "built", "stripped":
        score = recording.replay(variant)
        assert score.verdicts["gone"] and not score.verdicts["false"], "\n".join([variant, *score.misses(15)])


@pytest.mark.cross
@pytest.mark.parametrize("name", ["riscv64-static", "mips64el-static"])
def test_where_longjmp_is_going_is_not_shown_as_its_caller(name):
    recording = Recording(next(program for program in PROGRAMS if program.name == name))
    misses = [stop for stop in recording.replay("built").stops if stop.verdict != "exact"]
    assert {stop.verdict for stop in misses if stop.function.endswith("longjmp")} <= {"short", "gone"}
    assert any(stop.function.endswith("longjmp") for stop in misses)


@pytest.mark.cross
@pytest.mark.full
def test_a_table_that_omits_an_epilogue_is_not_believed_for_want_of_a_caller():
    """PowerPC's lazy resolver is reached from _start with a link of zero."""
    score = Recording(next(program for program in PROGRAMS if program.name == "ppc64le-pie")).replay("built")
    assert score.stops and not score.verdicts["false"], "\n".join(score.misses(15))


@pytest.mark.cross
@pytest.mark.full
def test_a_helper_with_many_ways_in_and_one_table_is_judged_by_its_call():
    stops = Recording(next(program for program in PROGRAMS if program.name == "riscv64-save-restore")).replay("built")
    assert {stop.verdict for stop in stops.stops if stop.function.startswith("__riscv_save_")} <= {"exact"}


@pytest.mark.cross
def test_synthesized_tables_alone_unwind_an_esp8266():
    """No gdb in Debian can read them."""
    recording = Recording(next(program for program in PROGRAMS if program.name == "xtensa-call0-Os"))
    shutil.copytree(recording.root("stripped"), recording.root("synthesized"), dirs_exist_ok=True)
    run(UNSPOOL, "synthesize", recording.file("stripped"), "--format", "elf", "-o", recording.file("synthesized"))
    score = recording.replay("synthesized", rungs=1)
    assert score.share("exact") >= 98 and not score.verdicts["false"], "\n".join([str(score), *score.misses(15)])
    print(score)


@pytest.mark.cross
def test_only_a_caller_that_was_overwritten_is_excused():
    """clang for ARM does not save the link register in a function that never returns."""
    recording = Recording(next(program for program in PROGRAMS if program.name == "arm-clang"))
    score = recording.replay("stripped")
    assert score.holds_floors() and not score.verdicts["false"], "\n".join([str(score), *score.misses(15)])
    assert {stop.function for stop in score.stops if stop.verdict == "gone"} == {"serve_forever", "fail", "give_up"}
    assert recording.replay("tableless", rungs=1).verdicts["short"] > 0.9 * len(score.stops)
