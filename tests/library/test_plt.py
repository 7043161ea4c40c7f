"""PLT stubs are named as objdump names them."""
import json
import re

import pytest

from support.scenes import build_id
from support.tools import UNSPOOL, compile_program, require, run

CROSS = [("aarch64", "aarch64-linux-gnu-", ""), ("aarch64", "aarch64-linux-gnu-", "-Wl,-z,pac-plt"),
         ("arm", "arm-linux-gnueabihf-", ""), ("riscv64", "riscv64-linux-gnu-", "")]


@pytest.mark.parametrize("cpu, prefix, flags", [
    ("x86_64", "", "-Wl,-z,lazy"), ("x86_64", "", "-no-pie -Wl,-z,ibtplt"), ("i386", "i686-linux-gnu-", ""),
    *(pytest.param(*row, marks=pytest.mark.cross) for row in CROSS),
])
def test_stubs(cpu, prefix, flags):
    program = compile_program("programs/scenes/scenes.c", "programs/scenes/library.c", cc=f"{prefix}gcc",
                              flags=["-O1", "-pthread", "-s", "-Wl,--build-id", *flags.split()])
    listing = run(require(f"{prefix}objdump"), "-d", program).stdout
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:$", listing, re.M)
    assert len(stubs) > 10
    # Every stub is longer than this.
    expected = {hex(int(start, 16) + offset): name for start, name in stubs for offset in (0, 5)}
    expected[hex(int(re.search(r"section \.plt:\n\n(\w+)", listing)[1], 16))] = None
    trace = {"schema": 1, "arch": cpu,
             "modules": [{"path": str(program), "build_id": build_id(program), "load_bias": "0"}],
             "threads": [{"tid": 1, "frames": [{"pc": pc, "offset": pc, "pc_kind": "exact", "module": str(program)}
                                               for pc in expected]}]}
    [thread] = json.loads(run(UNSPOOL, "symbolize", "--json", input=json.dumps(trace)).stdout)["threads"]
    assert {hex(int(frame["pc"], 16)): frame["function"] for frame in thread["frames"]} == expected
