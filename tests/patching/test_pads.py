"""Generated code against the interpreter, and moved instructions against the same in place."""
import platform
import re

import pytest

from support.tools import BUILD, ROOT, SEED, require, run

SOURCES = ("tests/patching/*.c", "target/debug/patching/pad.c", "target/debug/patching/compile.c",
           "target/debug/patching/aarch64.c", "target/debug/agent/*.c", "arch/aarch64/*.c", "arch/arch.c",
           "arch/opcode_table.c", "base/buffer.c", "base/cursor.c")


def check(count, *command):
    report = run(*command, SEED, count).stdout
    agreed, failed, _, refused = map(int, re.findall(r"\d+", report))
    assert agreed > 0.7 * count and failed > 0.05 * count and refused < 0.01 * count, report


@pytest.mark.skipif(platform.machine() not in ("x86_64", "aarch64"), reason="this CPU has no code generator")
def test_on_this_cpu():
    check(10000, BUILD / "tests" / "patching" / "check_pads")


@pytest.mark.cross
def test_on_aarch64(tmp_path):
    run(require("aarch64-linux-gnu-gcc"), "-static", "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/include",
        "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "-o", tmp_path / "check_pads",
        *(path for pattern in SOURCES for path in ROOT.glob(pattern)))
    check(3000, require("qemu-aarch64"), tmp_path / "check_pads")
