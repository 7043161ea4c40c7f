"""Each idiom of ARM, Thumb and AArch64 code unwinds at every one of its instructions."""
import pytest

from truth.corpus import cross
from truth.harness import VARIANTS, Recording

pytestmark = pytest.mark.cross

ARMV8_5 = "-cpu max,pauth-impdef=on,sve-default-vector-length=48"
PROGRAMS = [
    cross("arm-idioms", "-O2 -static -fno-pie", "arm_idioms.S"),
    cross("aarch64-idioms", "-O2 -static", "aarch64_idioms.S", emulator_options=ARMV8_5),
    cross("aarch64-sve", "-O2 -static -march=armv8.2-a+sve", "sve.c", emulator_options=ARMV8_5),
    cross("aarch64-sve-clang", "-O2 -static -march=armv8.2-a+sve", "sve.c", "clang", ARMV8_5),
]


# The tables that gcc 12 and clang 14 write for SVE frames are themselves wrong at some instructions.
@pytest.mark.parametrize("program, variant", [
    pytest.param(program, variant, id=f"{program.name}-{variant}") for program in PROGRAMS for variant in VARIANTS
    if not ("sve" in program.name and variant == "built")])
def test_every_instruction(program, variant):
    stops = Recording(program).replay(variant).stops
    assert len(stops) > 2000
    # crt1.o's jump to main lies under _start's table entry, which calls it the outermost frame.
    assert [stop for stop in stops if stop.verdict != "exact" and stop.function != "_start"] == []
