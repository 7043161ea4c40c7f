"""Files that are past a limit, or that change while they are read, may cost names and lines but not the backtrace."""
import json
import lzma
import re
import shutil
import struct

import pytest

from support.caps import cap, capped_backtrace
from support.scenes import assert_whole, forbid_cores, scenes, waiting
from support.tools import UNSPOOL, compile_program, functions, run

pytestmark = pytest.mark.plain_build


def claim_size(program, section, size):
    """Changes the size that a compressed section says it has."""
    offset = re.search(rf"\] {section} +PROGBITS +\w+ (\w+) .* C ", run("readelf", "-SW", program).stdout)[1]
    with open(program, "r+b") as file:
        file.seek(int(offset, 16) + 8)
        file.write(struct.pack("<Q", size))


@pytest.mark.parametrize("section, size, warning", [
    (".debug_info", 2**31, r"could not all be read \(over budget\)"),
    (".debug_info", 2**30, r"could not all be read \(out of memory\)"),
    (".debug_line", 2**20, r"could not all be read \(corrupt\)"),
    (".debug_frame", 2**28 + 1, r"\.debug_frame of .* is skipped: over budget"),
])
def test_a_section_that_decompresses_to_too_much(spawn, tmp_path, section, size, warning):
    program = shutil.copy(scenes("-g", "-gz", "-fno-asynchronous-unwind-tables"), tmp_path)
    claim_size(program, section, size)
    trace = capped_backtrace(waiting(spawn, program, "read").pid)
    assert_whole(trace["threads"][0], "await_input")
    assert len(trace["warnings"]) == 1 and re.search(warning, trace["warnings"][0]), trace["warnings"]


def test_mini_debug_info_that_decompresses_to_too_much(spawn, tmp_path):
    (tmp_path / "mini.xz").write_bytes(lzma.compress(bytes(257 << 20), preset=0, check=lzma.CHECK_NONE))
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", scenes(), tmp_path / "stripped")
    trace = capped_backtrace(waiting(spawn, tmp_path / "stripped", "read").pid)
    assert trace["threads"][0]["end"] == "outermost"
    assert trace["warnings"] == [f"the MiniDebugInfo of {tmp_path}/stripped is skipped: over budget"]


def test_dwarf_that_takes_too_long():
    program = compile_program("library/slow_dwarf.S", flags=[])
    result = run(UNSPOOL, "bt", "--json", "--", program, check=False, preexec_fn=lambda: (cap(), forbid_cores()))
    trace = json.loads(result.stdout)
    assert (functions(trace["threads"][0])[0], trace["threads"][0]["end"]) == ("main", "outermost")
    assert len(trace["warnings"]) == 1 and "could not all be read (over budget)" in trace["warnings"][0]
