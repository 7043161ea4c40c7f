"""Replays stripped, table-less programs to stock gdb and lldb with synthesized tables, and prints a Markdown table.

Run it as `make truth-synthesis [TRUTH='ARGUMENTS']`. It fails if a debugger misses its floor."""
import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from support.tools import UNSPOOL, run
from truth.corpus import PROGRAMS
from truth.elf import PT_LOAD, Elf
from truth.harness import Recording, Truth
from truth.peers import ROWS, ask_peer, cell

EXACT_FLOOR = 0.98
FALSE_CEILING = 0.005
CPU_SECONDS = 1800
# The CPUs on which each debugger reads DWARF rows.
CPUS = {
    "gdb": {program.cpu for program in PROGRAMS} - {"hppa", "xtensa-call0"},
    "lldb": {"x86_64", "i386", "aarch64", "arm", "riscv64", "riscv32", "ppc64le"},
}
# At a function's first instruction on RISC-V, lldb 19 prefers a wrong rule of its own to any table. 21 does not.
KNOWN_MISSES = {("lldb", "riscv64"): 0.97, ("lldb", "riscv32"): 0.97}


def recording_of(name: str) -> Recording:
    return Recording(next(program for program in PROGRAMS if program.name == name))


def pair_up(truths: list[Truth], traces: list[list[int]]) -> Iterator[tuple[Truth, list[int]]]:
    """lldb runs on from an ARM instruction whose predicate fails, so it never shows such a stop. A debugger that has
    crashed gives no frames for the stops that are left."""
    missing = len(truths) - len(traces)
    traces = traces[::-1]
    for truth in truths:
        if missing > 0 and traces and traces[-1][:1] != truth.pcs[:1]:
            missing -= 1
        else:
            yield truth, traces.pop() if traces else []


def replay(debugger: str, recording: Recording, stops: int) -> list[tuple[Truth, list[int], str]]:
    """About that many stops, or all for 0, each with the debugger's trace and its verdict."""
    truths = recording.truths(max(recording.stop_count // stops, 1) if stops else 1)
    # The stub tells a debugger nothing of the vDSO, or of the page where QEMU keeps its own signal trampolines.
    loads = [range(load.address, load.address + load.size) for load in Elf(recording.executable).segments
             if load.type == PT_LOAD]
    truths = [truth for truth in truths if all(pc < 1 << 16 or any(pc in load for load in loads) for pc in truth.pcs)]
    with tempfile.TemporaryDirectory() as directory:
        tables = Path(directory) / "program.tables"
        run(UNSPOOL, "synthesize", recording.file("stripped"), "-o", tables)
        traces = ask_peer(debugger, recording, "stripped", truths, tables, CPU_SECONDS)
    return [(truth, pcs, truth.verdict(pcs[:truth.needed])) for truth, pcs in pair_up(truths, traces)]


def holds_floors(debugger: str, cpu: str, verdicts: Counter[str]) -> bool:
    floor = KNOWN_MISSES.get((debugger, cpu), EXACT_FLOOR)
    return verdicts["exact"] >= floor * verdicts.total() and verdicts["false"] < FALSE_CEILING * verdicts.total()


def describe_miss(truth: Truth, pcs: list[int], verdict: str) -> str:
    depth = next((depth for depth, pair in enumerate(zip(pcs, truth.pcs)) if pair[0] != pair[1]), len(pcs))
    depth = max(min(depth, len(truth.pcs)) - 1, 0)
    return f"  {verdict} at --stop {truth.number}, in frame {depth} at {truth.pcs[depth]:#x}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=ROWS.values(), help="statically linked ones")
    parser.add_argument("--stops", type=int, default=1000, help="about how many to replay, or 0 for all")
    parser.add_argument("--tools", default="gdb,lldb", type=lambda text: text.split(","))
    parser.add_argument("--misses", "-m", type=int, default=0, metavar="N", help="list the first N misses")
    options = parser.parse_args()
    titles = {name: title for title, name in ROWS.items()}
    print("| Program | Stops | " + " | ".join(options.tools) + " |\n|---|--:|" + "--:|" * len(options.tools))
    holds = True
    for name in options.programs:
        recording = recording_of(name)
        results = [replay(tool, recording, options.stops) if recording.program.cpu in CPUS[tool] else []
                   for tool in options.tools]
        scores = [Counter(verdict for _, _, verdict in result) for result in results]
        holds &= all(holds_floors(tool, recording.program.cpu, score)
                     for tool, score in zip(options.tools, scores) if score)
        print(f"| {titles.get(name, name)} | {max(map(len, results)):,} |",
              *(f"{cell(score) if score else ''} |" for score in scores), flush=True)
        for tool, result in zip(options.tools, results):
            for miss in [miss for miss in result if miss[2] != "exact"][:options.misses]:
                print(tool + describe_miss(*miss))
    sys.exit(0 if holds else 1)


if __name__ == "__main__":
    main()
