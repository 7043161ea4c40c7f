"""Shapes of code that mislead a simpler emulator, in assembly whose CFI gives the right row at every instruction."""
import json

import pytest

from support.tools import UNSPOOL, compile_program, run


@pytest.mark.parametrize("source, triple", [
    ("i386.S", "i686-linux-gnu"),
    pytest.param("powerpc.S", "powerpc64le-linux-gnu", marks=pytest.mark.cross),
    pytest.param("parisc.S", "hppa-linux-gnu", marks=pytest.mark.cross),
])
def test_emulation_agrees_at_every_instruction(source, triple):
    library = compile_program(f"emulation/{source}", cc=f"{triple}-gcc", flags=("-shared", "-nostdlib"))
    report = json.loads(run(UNSPOOL, "audit", "--json", "--declined", library).stdout)
    for counts in report["starts_known"], report["starts_unknown"]:
        assert counts["findings"] == [] and counts["agree"] > 5
