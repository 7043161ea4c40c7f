"""Frames beyond damage to the stack. `make truth-damage` takes every CPU, and prints the figures."""
from pathlib import Path

import pytest

from truth.busy import BUSY, BusyRecording
from truth.corpus import PROGRAMS
from truth.harness import Recording

pytestmark = pytest.mark.plain_build
FRAMES, WILD_SP = 1, 2  # kinds of damage
RECOVERED_FLOOR, FALSE_CEILING = 95, 1  # in percent
STOPS = 250  # of each program

REAL = "python perl luajit cc1 sqlite openssl-req rust fortran ruby php tcl guile jq ocaml ada 7z git".split()
BY_CPU = {
    "x86_64": "static pie O0 Os O3-hardened clang-O2 musl-static c++-static c++-clang zlib-shared lua-shared",
    "i386": "static pie Os clang-O2 c++-static",
    "aarch64": "static pie clang",
    "arm": "static pie armel thumb1",
    "riscv64": "static pie",
    "riscv32": "O2 Os zcmp",
    "ppc64le": "static pie",
    "ppc64": "static elfv2",
    "ppc": "static pie O0 clang bss-plt",
    "mips64el": "static",
    "mips64": "static octeon",
    "mipsn32": "static",
    "mipsel": "static pie mips16-static mips16-O0 micromips",
    "mips": "static mips16 micromips",
    "hppa": "static pie",
    "xtensa-call0": "Os O2",
}


def recordings(names):
    return [Recording(program) for program in PROGRAMS if program.name in names]


def measure(recorded, kind, stops=STOPS):
    """The frames beyond the damage, those of them that are recovered, and the false ones."""
    rows = []
    for recording in recorded:
        output = recording.run_replay("built", f"--one-in={max(recording.stop_count // stops, 1)}", f"--damage={kind}")
        rows += [map(int, line.split()[1:]) for line in output.splitlines()]
    intact, recovered, false = map(sum, zip(*rows))
    print(f"{intact} frames, {100 * recovered / intact:.1f}% recovered, {100 * false / recovered:.2f}% false ({false})")
    assert intact > 200
    return intact, recovered, false


def programs_of(cpu):
    return [f"{cpu}-{build}" for build in BY_CPU[cpu].split()]


def check_recovery(intact, recovered, false):
    assert 100 * recovered >= RECOVERED_FLOOR * intact and 100 * false < FALSE_CEILING * recovered


@pytest.mark.parametrize("names", ["x86_64-lua-shared",
                                   pytest.param("aarch64-static arm-static", marks=pytest.mark.cross)])
def test_recovery_from_two_overwritten_frames(names):
    check_recovery(*measure(recordings(names.split()), FRAMES, 200))


@pytest.mark.cross
def test_a_wild_sp_does_not_lead_into_old_frames():
    """Lua seeds its tables by the clock, so its share differs from one recording to the next. The full run has it."""
    _, recovered, false = measure(recordings(["arm-static"]), WILD_SP, 200)
    assert 100 * false < FALSE_CEILING * recovered


@pytest.mark.full
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("cpu", BY_CPU)
def test_recovery_on_every_cpu(cpu):
    check_recovery(*measure(recordings(programs_of(cpu)), FRAMES))


@pytest.mark.full
@pytest.mark.timeout(3600)
def test_a_wild_sp_on_every_cpu():
    names = ["x86_64-lua-shared", *(programs_of(cpu)[0] for cpu in BY_CPU)]
    _, recovered, false = measure(recordings(names), WILD_SP)
    assert 100 * false < FALSE_CEILING * recovered


class InstalledProgram(BusyRecording):
    """With its files as they are installed."""

    def root(self, variant):
        return super().root(variant) if variant == "stripped" else Path("/")


@pytest.mark.full
@pytest.mark.timeout(3600)
def test_recovery_in_real_programs():
    check_recovery(*measure([InstalledProgram(program) for program in BUSY if program.name in REAL], FRAMES, 100))
