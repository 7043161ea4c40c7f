"""`unspool bt` beside eu-stack: CPU time, how long the target is stopped, memory, and how they grow."""
import os
import re
import resource
import statistics
import tempfile
from pathlib import Path

from bench.measure import ROUNDS, Report, compare, running
from support.debugging import Server, gdb
from support.scenes import states, status_field, until
from support.tools import UNSPOOL, backtrace, compile_program, functions, require, run

MEMORY_LIMIT_MIB = 64
OUTER_FRAMES = 6  # around the program's own levels, on the main thread


def load(threads, frames):
    program = compile_program("bench/stacks.c", flags=("-O2", "-g", "-pthread", "-fno-optimize-sibling-calls"))
    return running(program, threads, frames - OUTER_FRAMES)


def ours(*target, lines):
    """Folding is off, so that both programs print every frame."""
    return [UNSPOOL, "bt", "--no-fold", "--max-frames", 0, *(() if lines else ("--no-source",)), *target]


def theirs(pid, lines):
    return [require("eu-stack"), "-n", 0, *(("-i", "-s") if lines else ()), "-p", pid]


def pause_ms(target, command):
    """The longest that the busy thread of pauses.c was held while the command ran."""
    def ask():
        target.stdin.write("\n")
        target.stdin.flush()
        return float(target.stdout.readline())
    ask()
    run(*command)
    return ask()


def wakeups(pid):
    return sum(int(status_field(task.name, "voluntary_ctxt_switches")) for task in Path(f"/proc/{pid}/task").iterdir())


def against_eu_stack(report):
    report.table("CPU time beside eu-stack", "Load", "Output", "eu-stack ms", "unspool ms", "Times faster", "Target",
                 "Peak MiB", "Target")
    for name, threads, frames, factors in (("1 thread, 34 frames", 1, 34, (2, 2)),
                                           ("1,000 threads, 53 frames", 1000, 53, (15, 15)),
                                           ("100,000 frames", 1, 100_000, (5, 30))):
        with load(threads, frames) as target:
            trace = backtrace("--no-source", "--thread", target.pid, target.pid)
            assert len(functions(trace["threads"][0])) >= frames, "the load is not what it claims"
            for lines, factor in zip((False, True), factors):
                peer, own = compare(theirs(target.pid, lines), ours(target.pid, lines=lines),
                                    rounds=4 * ROUNDS + 1 if factor == 2 else ROUNDS)
                ratio = peer.cpu_ms / own.cpu_ms
                if factor == 2 and not lines:
                    verdict = report.known_miss("0.5 of its time", 1 / ratio, 1.15, "loading libraries takes 0.6")
                else:
                    verdict = report.target(f"{factor}x", ratio >= factor)
                report.row(name, "lines" if lines else "names", peer.cpu_ms, own.cpu_ms, ratio, verdict, own.peak_mib,
                           report.target(f"{MEMORY_LIMIT_MIB}", own.peak_mib < MEMORY_LIMIT_MIB))


def stop_times(report):
    report.table("The longest pause that a busy thread measures", "Blocked threads", "eu-stack ms", "unspool ms",
                 "Target")
    for threads in (1, 1000):
        with running(compile_program("bench/pauses.c", flags=("-O2", "-g", "-pthread")), threads - 1) as target:
            commands = theirs(target.pid, lines=True), ours(target.pid, lines=True)
            rounds = [[pause_ms(target, command) for command in commands] for _ in range(2 * ROUNDS + 1)]
        peer, own = map(statistics.median, zip(*rounds))
        report.row(f"{threads:,}", peer, own, report.target("1 ms", own < 1))

    report.table("Wake-ups in a process that is all blocked", "Threads", "eu-stack", "unspool", "Target")
    with load(1000, 53) as target:
        until(lambda: states(target.pid) == {"S"}, "every thread block")
        counts = [wakeups(target.pid)]
        for command in (ours(target.pid, lines=False), theirs(target.pid, lines=False)):
            run(*command)
            counts.append(wakeups(target.pid))
    report.row("1,000", counts[2] - counts[1], counts[1] - counts[0], report.target("none", counts[1] == counts[0]))


def growth(report):
    report.table("Ten times the load, with names", "From", "To", "CPU ms", "CPU ms", "Ratio", "Target")
    for unit, small, large in (("frames", (1, 100_000), (1, 1_000_000)), ("threads", (1000, 53), (10_000, 53))):
        with load(*small) as first, load(*large) as second:
            before, after = compare(ours(first.pid, lines=False), ours(second.pid, lines=False))
        ratio = after.cpu_ms / before.cpu_ms
        report.row(f"{max(small):,} {unit}", f"{max(large):,} {unit}", before.cpu_ms, after.cpu_ms, ratio,
                   report.target("about 10x (12x)", ratio <= 12))


def served_peak(core):
    """The peak of `unspool serve`, after gdb has taken a trace and searched the largest mapping to its end."""
    with Server("127.0.0.1:0", "--core", core, program=(UNSPOOL, "serve")) as server:
        opening = f"target remote {server.address}"
        mappings = re.findall(r"^ +(0x\w+) +0x\w+ +(0x\w+) +0x\w+ +rw", gdb(opening, "info proc mappings"), re.M)
        start, size = max(mappings, key=lambda mapping: int(mapping[1], 16))
        assert "not found" in gdb(opening, "bt", f'find {start}, +{size}, "nowhere"')
        return int(status_field(server.process.pid, "VmHWM")) / 1024


def libraries(count, directory):
    """Copies of one library, each with a build id of its own."""
    mark = bytes.fromhex("1122334455667788")
    flags = ("-O1", "-g", "-DHOP", "-shared", "-fPIC", f"-Wl,--build-id=0x{mark.hex() * 2}")
    original = compile_program("bench/many.c", flags=flags, name="hop.so").read_bytes()
    for index in range(count):
        Path(directory, f"{index}.so").write_bytes(original.replace(mark, index.to_bytes(8, "big")))
    return running(compile_program("bench/many.c"), "libraries", count, directory)


def many_modules(report):
    report.table("A stack through many libraries", "Libraries", "Output", "eu-stack ms", "unspool ms", "Times faster",
                 "Target", "Against a tenth as many", "Target")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)  # for eu-stack
    with (tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many, libraries(200, few) as small,
          libraries(2000, many) as large):
        for lines in False, True:
            peer, own, tenth = compare(theirs(large.pid, lines), ours(large.pid, lines=lines),
                                       ours(small.pid, lines=lines))
            report.row("2,000", "lines" if lines else "names", peer.cpu_ms, own.cpu_ms, peer.cpu_ms / own.cpu_ms,
                       report.known_miss("its time", own.cpu_ms / peer.cpu_ms, 1.4, "each file is checked"),
                       own.cpu_ms / tenth.cpu_ms,
                       report.target("about 10x (12x)", own.cpu_ms <= 12 * tenth.cpu_ms))
    report.table("`bt --json` with 60,000 mappings, each a module", "CPU ms", "Peak MiB", "Target")
    program = compile_program("bench/many.c", flags=("-O2", "-Wl,-z,noseparate-code"))
    with running(program, "mappings", 60_000, program) as target:
        cost, = compare(ours("--json", target.pid, lines=False))
    report.row(cost.cpu_ms, cost.peak_mib, report.target("2 KiB a module", cost.peak_mib < 60_000 / 512))


def core_sizes(report):
    report.table("Memory and a core's size", "Core MiB", "CPU ms", "Peak MiB", "Served to gdb, peak MiB", "Target")
    peaks = []
    for size in (10, 1000):
        script = f"import time; heap = b'x' * ({size} << 20); print(flush=True); time.sleep(600)"
        with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
            with running("/usr/bin/python3", "-c", script) as target:
                run(require("gcore"), "-o", f"{directory}/core", target.pid)
            core = f"{directory}/core.{target.pid}"
            cost, = compare(ours("--core", core, lines=False))
            peaks.append((cost.peak_mib, served_peak(core)))
            report.row(os.path.getsize(core) >> 20, cost.cpu_ms, *peaks[-1],
                       report.target("no growth", all(now < first + 2 for now, first in zip(peaks[-1], peaks[0]))))


if __name__ == "__main__":
    os.environ.pop("DEBUGINFOD_URLS", None)
    results = Report()
    for part in (against_eu_stack, stop_times, growth, many_modules, core_sizes):
        part(results)
    results.finish()
