"""Shapes of code that mislead a simpler emulator, in assembly whose CFI gives the right row at every instruction."""
import json

import pytest

from support.tools import UNSPOOL, backtrace, compile_program, run


@pytest.mark.parametrize("source, triple", [
    ("x86_64.S", "x86_64-linux-gnu"),
    ("i386.S", "i686-linux-gnu"),
    pytest.param("powerpc.S", "powerpc64le-linux-gnu", marks=pytest.mark.cross),
    pytest.param("parisc.S", "hppa-linux-gnu", marks=pytest.mark.cross),
])
def test_emulation_agrees_at_every_instruction(source, triple):
    library = compile_program(f"emulation/{source}", cc=f"{triple}-gcc", flags=("-shared", "-nostdlib"))
    report = json.loads(run(UNSPOOL, "audit", "--json", "--declined", library).stdout)
    for counts in report["starts_known"], report["starts_unknown"]:
        assert counts["findings"] == [] and counts["agree"] > 5


@pytest.mark.parametrize("number", range(5), ids=["misaligned", "moving-sp", "scratch", "switch", "interpreter"])
def test_a_stripped_program_is_unwound_from_each_shape(number):
    program = compile_program("emulation/crash_in_shape.c", "emulation/x86_64.S", "emulation/x86_64_walked.S",
                              flags=("-O2", "-s"))

    def offsets(methods):
        thread, = backtrace("--no-source", "--methods", methods, "--", program, number, check=False)["threads"]
        assert thread["end"] == "outermost"
        return [frame["offset"] for frame in thread["frames"]]

    assert offsets("emulation") == offsets("cfi")
