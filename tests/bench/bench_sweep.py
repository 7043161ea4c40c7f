"""The sweep against objdump, a first emulated trace against one by tables, and delivery against fetching a library."""
import re
import subprocess
import tempfile
from pathlib import Path

from bench.measure import Report, compare, running
from support.debugging import gdb_command
from support.ladder import copy_without_tables
from support.scenes import states, until
from support.tableless import LIBRARY, install_large
from support.tools import SERVER, UNSPOOL, backtrace, require, run

FILES = {"libc": "/lib/x86_64-linux-gnu/libc.so.6", "perl": "/usr/bin/perl", "node": "/usr/bin/node"}
# Each prints a line and then waits, deep in its own code.
WAITING = {
    "perl": ("-e", '$| = 1; @sorted = sort { print "ready\\n"; <STDIN> } 1, 2'),
    "node": ("-e", 'console.log("ready"); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)'),
}


def code_mib(file: Path) -> float:
    return sum(int(size, 16) for size in re.findall(r"(\w+) \w\w +AX ", run("readelf", "-SW", file).stdout)) / 2**20


def first_trace(program: Path, arguments: tuple[str, ...]) -> tuple[float, int]:
    with running(program, *arguments, stderr=subprocess.DEVNULL) as process:
        until(lambda: states(process.pid) == {"S"}, "the program wait")
        frames = len(backtrace("--no-source", process.pid)["threads"][0]["frames"])
        return compare([UNSPOOL, "bt", "--no-source", process.pid], rounds=9)[0].cpu_ms, frames


def session(program: Path, last: str, *options: str) -> list[str]:
    return gdb_command(f"target remote | {SERVER} {' '.join(options)} - {program}", "break callback", "continue", last,
                       "kill", program=program)


report = Report()
with tempfile.TemporaryDirectory() as name:
    directory = Path(name)
    bare = {title: copy_without_tables(Path(require(file)), directory / title, strip=True)
            for title, file in FILES.items()}
    report.table("A whole sweep, stripped and with no tables", "File", "Code, MiB", "objdump -d, ms", "synthesize, ms",
                 "Peak MiB", "Time", "Memory")
    for title, file in bare.items():
        size = code_mib(file)
        theirs, ours = compare([require("objdump"), "-d", file], [UNSPOOL, "synthesize", file, "-o", directory / "out"],
                               rounds=1 if size > 10 else 3)
        report.row(title, size, theirs.cpu_ms, ours.cpu_ms, ours.peak_mib,
                   report.target("at most twice", ours.cpu_ms <= 2 * theirs.cpu_ms),
                   report.target("under 4 times the code and 32 MB", ours.peak_mib < 4 * size + 30))

    report.table("A first trace", "Program", "By tables, ms", "By emulation, ms", "Target")
    for title, arguments in WAITING.items():
        (tables, expected), (emulated, found) = (first_trace(file, arguments) for file in (FILES[title], bare[title]))
        assert found == expected, "emulation gave another trace than the tables"
        report.row(title, tables, emulated, report.target("at most three times", emulated <= 3 * tables))

    program = install_large(directory)
    fetch = f"remote get {directory / LIBRARY} /dev/null"
    plain, delivered, fetched = compare(session(program, "frame", "--no-synthesis"), session(program, "frame"),
                                        session(program, fetch, "--no-synthesis"), rounds=15)
    report.table("A gdb session that stops under a 2 MB library with no tables", "Session", "CPU ms", "Target")
    report.row("--no-synthesis", plain.cpu_ms, "")
    report.row("the same, and fetching the library", fetched.cpu_ms, "")
    report.row("with tables", delivered.cpu_ms, report.target("no more than that", delivered.cpu_ms <= fetched.cpu_ms))
report.finish()
