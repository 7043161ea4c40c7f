"""Stock gdb and lldb with synthesized tables, on a seeded sample. `make truth-synthesis` measures every stop."""
from collections import Counter

import pytest

from truth.synthesized import EXACT_FLOOR, describe_miss, recording_of, replay

pytestmark = pytest.mark.plain_build
CROSS = [*(("gdb", name) for name in ("aarch64-static", "arm-thumb1", "riscv64-static")), ("lldb", "ppc64le-static")]


@pytest.mark.parametrize("debugger, name", [
    ("gdb", "x86_64-musl-static"), ("lldb", "x86_64-musl-static"),
    *(pytest.param(*case, marks=pytest.mark.cross) for case in CROSS)])
def test_a_debugger_reaches_the_floor(debugger, name):
    results = replay(debugger, recording_of(name), 300)
    verdicts = Counter(verdict for _, _, verdict in results)
    assert len(results) > 200
    assert verdicts["exact"] >= EXACT_FLOOR * len(results), [describe_miss(*miss) for miss in results
                                                             if miss[2] != "exact"]
