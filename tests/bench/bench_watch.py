"""A watchpoint of 4 KB by page protection, beside gdb's own stepping of a local program."""
import re
import resource
import statistics

from bench.measure import ROUNDS, Report
from support.debugging import gdb
from support.tools import SERVER, compile_program

PROGRAM = compile_program("bench/watch.c", flags=("-O0", "-g", "-Wl,-z,now"))
WATCH = ("watch data.watched", "ignore 2 1000000", "continue", "info watchpoints", "delete", "continue")
TURNS_A_HIT = 10_000_000
STEPPED_TURNS = 400
WORK = (("seldom", "a loop that changes it once in 10 million turns", 30 * TURNS_A_HIT),
        ("neighbour", "a write to its page that misses it", 5000),
        ("described", "`write` from another page", 20000),
        ("undescribed", "a system call that the server does not know", 5000))


def run_gdb(*commands: str) -> tuple[float, str]:
    """The CPU seconds of gdb, any server and the program together, and what they print."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = gdb("set auto-solib-add off", *commands, *WATCH, program=PROGRAM)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert "exited normally" in output, output
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def stepped(work: str, count: int) -> float:
    seconds, output = run_gdb("set can-use-hw-watchpoints 0", "break ready", f"run {work} {count}")
    assert "\nWatchpoint 2" in output, output
    return seconds


def protected(work: str, count: int) -> float:
    seconds, output = run_gdb(f"target remote | exec {SERVER} - {PROGRAM} {work} {count}", "break ready", "continue")
    assert "Hardware watchpoint 2" in output and "is stepped" not in output, output
    hits = count // TURNS_A_HIT if work == "seldom" else 0
    assert re.findall(r"already hit (\d+)", output) == [str(hits)] * (hits > 0), output
    return seconds


def main() -> None:
    report = Report()
    report.table("Watching 4 KB", "Work", "gdb's steps, CPU ns a turn", "Ours", "Ratio", "Target")
    for work, description, our_turns in WORK:
        theirs, ours = (statistics.median((run(work, turns) - run(work, 0)) / turns * 1e9 for _ in range(ROUNDS))
                        for run, turns in ((stepped, STEPPED_TURNS), (protected, our_turns)))
        report.row(description, theirs, ours, theirs / ours,
                   report.target("1,000 times as fast", theirs >= 1000 * ours) if work == "seldom" else "")
    report.finish()


if __name__ == "__main__":
    main()
