"""Names and lines where more than one function claims an address."""
import json
import re

import pytest

from support.scenes import forbid_cores, line_of, places
from support.tools import UNSPOOL, backtrace, compile_program, require, run

FRUIT = ["apple", "mango", "peach", "zebra"]


def crash_trace(*command):
    return json.loads(run(UNSPOOL, "bt", "--json", "--", *command, check=False, preexec_fn=forbid_cores).stdout)


@pytest.mark.parametrize("cc, flags", [("gcc", "-fuse-ld=gold -fno-ipa-icf"), ("gcc", "-fuse-ld=lld -fno-ipa-icf"),
                                       ("gcc", "-fuse-ld=gold -fno-ipa-icf -gdwarf-4"), ("clang", "-fuse-ld=lld")])
def test_a_folded_function_is_the_one_that_was_called(cc, flags):
    require("ld." + re.search(r"ld=(\w+)", flags)[1])
    program = compile_program("programs/folded/main.c", "programs/folded/one.c", "programs/folded/two.c", cc=cc,
                              flags=["-O2", "-g", "-ffunction-sections", "-Wl,--icf=all", *flags.split()])
    assert len(set(re.findall(rf"(\w+) T (?:{'|'.join(FRUIT)})", run("nm", program).stdout))) == 1
    expected = {}
    for name in FRUIT:
        file, line = line_of(name, "../folded/one.c", "../folded/two.c")
        expected[name] = (name, file.split("/")[-1], line)
    assert {name: places(crash_trace(program, name)["threads"][0])[1] for name in FRUIT} == expected
    assert places(crash_trace(program, "by a pointer")["threads"][0])[1] in expected.values()


@pytest.mark.cross
@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("text", ["0", "0x10"])
def test_code_at_address_zero_is_told_from_what_was_discarded(tmp_path, flags, text):
    program = compile_program("programs/at_zero.c", cc="arm-none-eabi-gcc", flags=[
        "-mcpu=cortex-m7", "-O2", flags, "-fno-toplevel-reorder", "-ffunction-sections", "-nostdlib", "-e", "reset",
        f"-Wl,--gc-sections,-Ttext={text},-Tbss=0x20000000"])
    symbols = {name: int(value, 16) for value, name in re.findall(r"(\w+) T (\w+)", run("nm", program).stdout)}
    assert symbols["first"] & ~1 == int(text, 0) and "unused_long" not in symbols
    (tmp_path / "ram").write_bytes(bytes(64))
    for levels in ["poke", "first"], ["second"]:
        registers = {"pc": (symbols[levels[-1]] & ~1) + 6, "sp": 0x20000020, "lr": 0xffffffff, "xpsr": 1 << 24}
        trace = backtrace("--exe", program, "--memory", f"0x20000000={tmp_path}/ram",
                          *(f"--set-register={name}={value:x}" for name, value in registers.items()))
        assert places(trace["threads"][0]) == [(name, "at_zero.c", line_of(name, "../at_zero.c")[1]) for name in levels]
