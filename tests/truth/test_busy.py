"""Emulation against the tables of real programs, at seeded traps. `make truth-busy` measures many more."""
import platform

import pytest

from truth.busy import BUSY, BusyRecording, holds_floors

pytestmark = [pytest.mark.plain_build, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")]
QUICK = [program for program in BUSY if program.quick]


@pytest.mark.parametrize("program", QUICK, ids=lambda program: program.name)
def test_emulation_agrees_with_the_tables(program):
    told, untold = BusyRecording(program).measure()
    assert len(told.stops) > 700
    assert holds_floors(told, untold), "\n".join([str(told), *told.misses(15), *untold.misses(5)])


def test_a_weaker_method_is_seen_to_miss():
    assert BusyRecording(QUICK[0]).replay("stripped", one_in=10, rungs=4).share("exact") < 50
