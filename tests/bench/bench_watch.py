"""A watchpoint of 4 KB by page protection, beside gdb's own stepping of a local program."""
import re
import statistics

from bench.measure import ROUNDS, Report
from support.debugging import gdb
from support.tools import SERVER, compile_program

PROGRAM = compile_program("bench/watch.c", flags=("-O0", "-g", "-Wl,-z,now"))
WATCH = ("watch data.watched", "ignore 2 1000000")
TURNS_A_HIT = 10_000_000
WORK = (("seldom", "a loop that changes it once in 10 million turns", 20 * TURNS_A_HIT),
        ("neighbour", "a write to its page that misses it", 10000),
        ("described", "`write` from another page", 20000),
        ("undescribed", "a system call that the server does not know", 10000))


def seconds_in(output):
    return float(re.search(r"^\$1 = (\S+)", output, re.M)[1])


def stepped(work, count):
    output = gdb("set can-use-hw-watchpoints 0", "break ready", f"run {work} {count}", *WATCH, "continue", "up",
                 "print elapsed", "kill", program=PROGRAM)
    assert "\nWatchpoint 2" in output, output
    return seconds_in(output)


def protected(work, count):
    output = gdb(f"target remote | {SERVER} - {PROGRAM} {work} {count}", "break ready", "continue", *WATCH, "continue",
                 "up", "print elapsed", "info watchpoints", "kill", program=PROGRAM)
    assert "Hardware watchpoint 2" in output and "is stepped" not in output, output
    assert work != "seldom" or count == 0 or f"already hit {count // TURNS_A_HIT} times" in output, output
    return seconds_in(output)


def microseconds_a_turn(run, work, count):
    """By the program's own clock, less that of a run with no turns."""
    return statistics.median((run(work, count) - run(work, 0)) / count * 1e6 for _ in range(min(ROUNDS, 3)))


def main():
    report = Report()
    report.table("Watching 4 KB", "Work", "gdb's steps, ns a turn", "Ours", "Ratio", "Target")
    for work, description, count in WORK:
        theirs, ours = microseconds_a_turn(stepped, work, 300), microseconds_a_turn(protected, work, count)
        report.row(description, 1000 * theirs, 1000 * ours, theirs / ours,
                   report.target("1,000 times as fast", theirs >= 1000 * ours) if work == "seldom" else "")
    report.finish()


if __name__ == "__main__":
    main()
