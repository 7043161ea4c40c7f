"""Each CPU's own idioms, in assembly that has no CFI: the trace must be exact at every instruction of them."""
from pathlib import Path

import pytest

from truth.corpus import cross
from truth.harness import Recording

HERE = Path(__file__).parent
SOURCES = {"riscv64": "riscv.S", "ppc64le": "powerpc.S", "ppc64": "powerpc.S", "mips": "mips.S", "mips64el": "mips.S",
           "hppa": "parisc.S"}
IDIOMS = {cpu: cross(f"{cpu}-idioms", "-O2 -Wl,-z,now", str(HERE / source)) for cpu, source in SOURCES.items()}


@pytest.mark.cross
@pytest.mark.parametrize("cpu", IDIOMS)
def test_idioms(cpu):
    recording = Recording(IDIOMS[cpu])
    for variant in ("tableless", "stripped"):
        score = recording.replay(variant)
        misses = [stop for stop in score.stops if stop.verdict != "exact" and stop.place.startswith("program")]
        assert not misses and score.share("exact") >= 99, "\n".join([variant, *score.misses(20)])
