"""Emulation, cold and warm, on gdb's own executable: about 10 MB of stripped C++."""
import subprocess
import tempfile
from pathlib import Path

from bench.measure import Report, compare, running
from support.ladder import copy_without_tables
from support.scenes import states, until
from support.tools import BUILD, ROOT, UNSPOOL, backtrace, compile_program, require, run

GDB = Path(require("gdb"))
LIBRARY = BUILD.resolve() / "lib"


def first_backtrace(program):
    with running(program, "-nx", "-q", "-data-directory", "/usr/share/gdb", "-ex", r"echo ready\n",
                 stderr=subprocess.DEVNULL) as process:
        until(lambda: states(process.pid) == {"S"}, "gdb wait for a command")
        threads = backtrace("--no-source", process.pid)["threads"]
        cost, = compare([UNSPOOL, "bt", "--no-source", process.pid])
        return cost, [[frame["offset"] for frame in thread["frames"]] for thread in threads]


def warm_cost(program):
    return float(run(program).stdout)


report = Report()
with tempfile.TemporaryDirectory() as directory:
    tables, expected = first_backtrace(GDB)
    bare, found = first_backtrace(copy_without_tables(GDB, Path(directory) / "gdb", strip=True))
    assert found == expected, "emulation gave another trace than the tables"
    report.table(f"A first backtrace of gdb ({GDB.stat().st_size / 1e6:.1f} MB)", "Executable", "CPU ms", "Peak MiB",
                 "Target")
    report.row("as built", tables.cpu_ms, tables.peak_mib, "")
    report.row("no tables", bare.cpu_ms, bare.peak_mib,
               report.target("under 100 ms and 64 MB", bare.cpu_ms < 100 and bare.peak_mib < 61))

    program = compile_program("bench/warm_walk.c", flags=["-O2", f"-I{ROOT}/include", f"-L{LIBRARY}",
                                                          f"-Wl,-rpath,{LIBRARY}", "-lunspool"])
    stripped = copy_without_tables(program, Path(directory) / "warm", strip=True)
    rounds = [(warm_cost(program), warm_cost(stripped)) for _ in range(5)]
    by_table, emulated = map(min, zip(*rounds))
    report.table("A warm frame", "Method", "CPU ns", "Target")
    report.row("CFI", by_table, "")
    report.row("emulation", emulated, report.target("the same, within 10%", emulated <= 1.1 * by_table))
report.finish()
