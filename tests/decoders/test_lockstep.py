"""The decoder, the emulation and the software step against this machine's own CPU."""
import re

import pytest

from support.tools import BUILD, run


@pytest.mark.plain_build
def test_lockstep():
    report = run(BUILD / "tests" / "decoders" / "lockstep").stdout
    steps, emulated, _, signal_returns = map(int, re.findall(r"\d+", report))
    assert steps > 3000 and emulated > steps // 3 and signal_returns == 2, report
