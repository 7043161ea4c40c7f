"""Frames beyond damage to the stack. `make truth-damage` takes every CPU, and prints the figures."""
import pytest

from truth.corpus import PROGRAMS
from truth.harness import Recording

pytestmark = pytest.mark.plain_build
TARGET = (95, 1)  # the least share that is recovered and the most that is false, in percent
SAMPLED = ("x86_64-lua-shared", "aarch64-static", "arm-static")

# Old chains among a live function's locals pass every check. On i386, a realigned main is also lost with its frame
# pointer. A result that is any worse fails.
KNOWN_MISSES = {"x86_64-static": (95, 1.5), "x86_64-clang-O2": (94, 3), "i386-static": (85, 3.5),
                "mipsel-static": (95, 1.6), "hppa-static": (95, 10)}
OTHERS = ("x86_64-musl-static", "riscv64-static", "ppc64le-static", "ppc64-static", "ppc-static", "mips64el-static",
          "arm-thumb1", *KNOWN_MISSES)


def parameter(program):
    marks = [pytest.mark.full] if program.name in OTHERS else [pytest.mark.cross] if program.emulator else []
    return pytest.param(program, id=program.name, marks=marks)


@pytest.mark.parametrize("program", [parameter(program) for program in PROGRAMS if program.name in SAMPLED + OTHERS])
def test_recovery_from_two_overwritten_frames(program):
    lines = Recording(program).run_replay("built", "--one-in=48", "--seed=1", "--damage=1").splitlines()
    intact, recovered, false = (sum(column) for column in zip(*(map(int, line.split()[1:]) for line in lines)))
    print(f"{program.name}: {recovered} of {intact} frames, and {false} false")
    least, most = KNOWN_MISSES.get(program.name, TARGET)
    assert intact > 100 and 100 * recovered >= least * intact and 100 * false < most * recovered
