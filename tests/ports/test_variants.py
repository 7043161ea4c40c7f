"""For each ABI and instruction set of MIPS, PowerPC and the small chips: cores, the audit and tables."""
import json
import shutil

import pytest

from ports.crashes import CALLS, build, crash
from support.tools import UNSPOOL, backtrace, functions, run
from truth.corpus import PROGRAMS
from truth.harness import Recording

pytestmark = pytest.mark.cross
NAMES = ["mips-mips16", "mipsel-mips16-static", "mipsel-micromips", "mips-micromips", "mips64-octeon", "mipsn32-static",
         "mipsn32el-static", "ppc-static", "ppc-soft-float", "ppc64-elfv2"]
CHIPS = ["riscv32-zcmp", "riscv32-e", "xtensa-call0-O2"]
# The sweep gives no rows to much of glibc's printf_positional, or to the epilogues of libgcc's throws.
KNOWN_MISSES = {"ppc-static": 0.994}


def each_variant(is_quick, names=NAMES + CHIPS):
    return pytest.mark.parametrize("program", [
        pytest.param(program, id=program.name, marks=[] if is_quick(program) else [pytest.mark.full])
        for program in PROGRAMS if program.name in names])


@each_variant(lambda program: program.name not in ("mipsel-mips16-static", "mips-micromips"), NAMES)
def test_a_core_of_a_stripped_program(program, tmp_path):
    core, stripped, built = crash(program, tmp_path)
    sysroot = ("--sysroot", program.emulator.split()[2])
    trace = backtrace("--core", core, "--exe", stripped, *sysroot)
    bare, = trace["threads"]
    whole, = backtrace("--core", core, "--exe", built, *sysroot)["threads"]
    assert (trace["arch"], bare["signal"], bare["end"], whole["end"]) == (program.cpu, "SIGSEGV", *["outermost"] * 2)
    assert functions(whole)[:4] == CALLS and all(frame["line"] for frame in whole["frames"][:4])
    assert [frame["pc"] for frame in bare["frames"]] == [frame["pc"] for frame in whole["frames"]]
    assert {frame["method"] for frame in bare["frames"][1:4]} == {"emulation"}


@pytest.mark.plain_build
@each_variant(lambda program: program.name in ("mipsel-micromips", "mips-mips16", "ppc-soft-float", *CHIPS))
def test_the_audit(program):
    sources = [f"truth/workloads/{name}" for name in ("main.c", "shapes.c", "algorithms.c")]
    report = json.loads(run(UNSPOOL, "audit", "--json", build(program, *sources, flags="-g")).stdout)
    for counts in report["starts_known"], report["starts_unknown"]:
        # libgcc's table for its shared epilogue names the slots of registers that the function never saved.
        for finding in counts["findings"]:
            if (finding["function"] or "").startswith("_restgpr_"):
                assert finding["emulated"].startswith("cfa=r11 ") and "r14=" in finding["cfi"], finding
                counts[finding["finding"]] -= finding["instructions"]
            # clang describes a `cm.push` only after the `sub` that follows it, which one method alone can show.
            elif program.name == "riscv32-zcmp" and finding["finding"] == "disagree":
                assert finding["cfi"] == "cfa=sp ra=ra" and finding["emulated"].startswith("cfa=sp+64 "), finding
                counts["disagree"] -= finding["instructions"]
        judged = counts["agree"] + counts["declined"] + counts["disagree"]
        print(program.name, {name: count for name, count in counts.items() if name != "findings"})
        assert judged > 1000
        assert counts["agree"] >= KNOWN_MISSES.get(program.name, 0.995) * judged, counts["findings"][:10]
        assert counts["disagree"] <= 0.002 * judged, counts["findings"][:10]


@pytest.mark.plain_build
@each_variant(lambda program: program.name in ("mipsel-micromips", "mipsn32-static", "ppc-soft-float", *CHIPS))
def test_synthesized_tables_alone_unwind_a_stripped_program(program):
    recording = Recording(program)
    shutil.copytree(recording.root("stripped"), recording.root("synthesized"), dirs_exist_ok=True)
    for file in (file.relative_to("/") for file in recording.files() if file.read_bytes().startswith(b"\x7fELF")):
        run(UNSPOOL, "synthesize", recording.root("stripped") / file, "--format", "elf", "-o",
            recording.root("synthesized") / file)
    score = recording.replay("synthesized", rungs=1)
    print(program.name, score)
    assert score.holds_floors(), "\n".join([str(score), *score.misses(15)])
