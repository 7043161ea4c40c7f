"""The server's own work beside gdbserver's and lldb-server's: breakpoints, stepping, many threads and much memory."""
import contextlib
import functools
import os
import re
import shlex
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from bench.bench_link import GDBSERVER, LLDB_SERVER, serving, timed
from bench.measure import NOISE, ROUNDS, Report, running
from support.debugging import Client, gdb, lldb, symbol_address
from support.driving import fixed_program
from support.relay import Relay
from support.scenes import status_field
from support.tools import ROOT, SERVER, compile_program, run

PROGRAM = compile_program("bench/load.c", flags=("-O0", "-g", "-gno-column-info", "-pthread"))
MEMORY_SIZE = 256 << 20
FEW_ROUNDS = min(ROUNDS, 3)


def medians(rounds, *measurements):
    """They take turns, so that a change of load falls on all alike."""
    return [statistics.median(values) for values in zip(*([take() for take in measurements] for _ in range(rounds)))]


def seconds_between_stops(command, arguments, *commands):
    """The program's own clock, from one call of `ready` to the next."""
    with serving(command, "ADDRESS", PROGRAM, *arguments) as server:
        output = gdb("set print thread-events off", f"target remote 127.0.0.1:{server.port}", "break ready",
                     "continue", *commands, "continue", "up", "print elapsed", "disconnect", program=PROGRAM)
    return float(re.search(r"^\$1 = (\S+)", output, re.M)[1])


def microseconds_a_hit(command, function, count, threads, mode="hits"):
    """gdb's own work at the two stops is on the program's clock too, so a run with no hits is taken off."""
    condition = f"break {function} if value < 0"
    whole, bare = (seconds_between_stops(command, (mode, hits, threads), condition) for hits in (count, 0))
    return (whole - bare) / count * 1e6


def report_compiled(report):
    """Our time includes the loop and the call themselves, the first traps and the making of the patch."""
    report.table("A false condition that is compiled into the program", "Threads", "gdbserver ns a hit", "Ours",
                 "Ratio", "Target", "Goal")
    for threads, function, mode, count, their_count in (("1", "doubled", "shared", 1, 20000),
                                                        ("8 busy", "doubled", "shared", 8, 8000),
                                                        ("64 busy", "doubled", "shared", 64, 1280),
                                                        ("1, and 1,000 idle", "emulated", "hits", 1000, 50)):
        theirs, ours = medians(FEW_ROUNDS,
                               lambda: 1000 * microseconds_a_hit(GDBSERVER, function, their_count, count, mode),
                               lambda: 1000 * microseconds_a_hit(SERVER, function, 200_000_000, count, mode))
        report.row(threads, theirs, ours, theirs / ours, report.target("1,000 times as fast", theirs >= 1000 * ours),
                   "10 ns: met" if ours <= 10 else "10 ns: not met")


@mock.patch.dict(os.environ, UNSPOOL_PATCH="never")
def report_conditions(report):
    report.table("A false condition where the trap stays", "Instruction", "Idle threads", "gdbserver µs a hit", "Ours",
                 "Ratio", "Target")
    for function in ("emulated", "moved"):
        theirs, ours, our_crowd = medians(FEW_ROUNDS, lambda: microseconds_a_hit(GDBSERVER, function, 20000, 0),
                                          lambda: microseconds_a_hit(SERVER, function, 50000, 0),
                                          lambda: microseconds_a_hit(SERVER, function, 100000, 1000))
        their_crowd = microseconds_a_hit(GDBSERVER, function, 50, 1000)
        report.row(function, 0, theirs, ours, theirs / ours, report.target("2.5 times as fast", theirs >= 2.5 * ours))
        report.row(function, 1000, their_crowd, our_crowd, their_crowd / our_crowd,
                   report.target("within twice our own", our_crowd <= 2 * ours))


def requests_to_first_breakpoint(command):
    with serving(command, "ADDRESS", PROGRAM, "hits", 0, 0) as server, Relay(server.port) as relay:
        output = gdb(f"target remote {relay.address}", "break main", "continue", "maintenance packet qMark",
                     "disconnect", program=PROGRAM)
    assert "Breakpoint 1, main" in output, output
    return bytes(relay.requests).split(b"$qMark")[0].count(b"$")


def report_requests(report):
    report.table("gdb connects and runs to a first breakpoint", "gdbserver, requests", "Ours", "Target")
    theirs, ours = map(requests_to_first_breakpoint, (GDBSERVER, SERVER))
    report.row(theirs, ours, report.target("under 116", ours < 116))


def cpu_ms_to_stop_and_resume(command, rounds):
    with running(PROGRAM, "idle", 0, 1000) as target:
        with serving(command, "--multi", "ADDRESS") as server:
            output = gdb("set print thread-events off", f"target extended-remote 127.0.0.1:{server.port}",
                         f"attach {target.pid}", *["print ready()"] * rounds, "detach", program=PROGRAM)
        assert output.count("= void") == rounds and "detached" in output, output
    return server.cpu * 1000


def report_threads(report):
    report.table("1,000 threads under gdb", "Work", "gdbserver CPU ms", "Ours", "Ratio", "Target")
    for work, rounds in (("attach and detach", 0), ("the same with 10 resumes and stops", 10)):
        theirs, ours = medians(FEW_ROUNDS, lambda: cpu_ms_to_stop_and_resume(GDBSERVER, rounds),
                               lambda: cpu_ms_to_stop_and_resume(SERVER, rounds))
        report.row(work, theirs, ours, theirs / ours, report.target("a third of the CPU", 3 * ours <= theirs))


def read_with_gdb(command, copy):
    with serving(command, "ADDRESS", PROGRAM, "memory", MEMORY_SIZE, 0) as server:
        wall, _ = timed(gdb, f"target remote 127.0.0.1:{server.port}", "break ready", "continue",
                        f"dump binary memory {copy} block block+{MEMORY_SIZE}", "disconnect", program=PROGRAM)
        return wall, own_cpu(server)


def read_with_lldb(command, copy):
    with serving(command, "gdbserver", "ADDRESS", "--", PROGRAM, "memory", MEMORY_SIZE, 0) as server:
        wall, output = timed(lldb, f"target create {PROGRAM}", f"gdb-remote 127.0.0.1:{server.port}",
                             "breakpoint set -n ready", "continue",
                             f"memory read --force --binary --outfile {copy} --count {MEMORY_SIZE} block",
                             f"platform shell cat /proc/{server.pid}/schedstat")
    return wall, int(re.search(r"^(\d+) \d+ \d+$", output, re.M)[1]) / 1e9


def own_cpu(server):
    """Without the time of the program that it launched."""
    return int(Path(f"/proc/{server.pid}/schedstat").read_text().split()[0]) / 1e9


def report_memory(report):
    report.table("Reading 256 MB", "Client", "Peer", "Wall s", "Ours", "Server CPU s", "Ours", "Target")
    with tempfile.TemporaryDirectory() as directory:
        copies = Path(directory, "theirs"), Path(directory, "ours")
        for client, read, peer in (("gdb", read_with_gdb, GDBSERVER), ("lldb", read_with_lldb, LLDB_SERVER)):
            runs = [(*read(peer, copies[0]), *read(SERVER, copies[1])) for _ in range(FEW_ROUNDS)]
            assert copies[1].stat().st_size == MEMORY_SIZE
            run("cmp", *copies)
            wall, cpu, our_wall, our_cpu = map(statistics.median, zip(*runs))
            report.row(client, Path(peer).name, wall, our_wall, cpu, our_cpu,
                       report.target("no slower, in half the CPU", our_wall <= wall and our_cpu <= cpu / 2))


def seconds_to_dump(command, over_stdio, kind, size, copy):
    arguments = PROGRAM, kind, size, 0
    with contextlib.nullcontext() if over_stdio else serving(command, "ADDRESS", *arguments) as server:
        target = f"| {shlex.join(map(str, (command, '-', *arguments)))}" if over_stdio else f"127.0.0.1:{server.port}"
        output = gdb(f"target remote {target}", "break ready", "continue", "python import time; start = time.time()",
                     f"dump binary memory {copy} block block+{size}", "python print('took', time.time() - start)",
                     "kill", program=PROGRAM)
    assert copy.stat().st_size == size
    return float(re.search(r"^took (\S+)", output, re.M)[1])


def report_transports(report):
    report.table("gdb reads memory", "Transport", "Memory", "gdbserver ms", "Ours", "Target")
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, "copy")
        for over_stdio, kind, megabytes in (True, "zeros", 32), (True, "memory", 1), (False, "zeros", 64):
            theirs, ours = medians(FEW_ROUNDS, *(functools.partial(seconds_to_dump, command, over_stdio, kind,
                                                                   megabytes << 20, copy)
                                                 for command in (GDBSERVER, SERVER)))
            report.row("stdio" if over_stdio else "TCP", f"{megabytes} MB of {kind.replace('memory', 'noise')}",
                       1000 * theirs, 1000 * ours, report.target("no slower, within the noise", ours <= theirs * NOISE))


def report_loop(report):
    report.table("gdb's `next` over a one-line loop of 5,000 turns", "gdbserver ms", "Ours", "Ratio", "Target")
    source = (ROOT / "tests/bench/load.c").read_text().splitlines()
    line = next(number for number, text in enumerate(source, 1) if "/* the loop */" in text)
    theirs, ours = medians(FEW_ROUNDS, *(
        lambda command=command: 1000 * seconds_between_stops(command, ("loop", 5000, 0), f"tbreak {line}", "continue",
                                                             "next") for command in (GDBSERVER, SERVER)))
    report.row(theirs, ours, theirs / ours, report.target("twice as fast", theirs >= 2 * ours))


def microseconds_until_trap_is_out(program, address):
    """From the SIGKILL of a server's tracer, whose program is running, until the program's own byte is back."""
    with running(program, "echo") as target, open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        original = os.pread(memory.fileno(), 1, address)
        with serving(SERVER, "--attach", "ADDRESS", target.pid) as server, Client(server.port) as client:
            assert client.ask(f"Z0,{address:x},1") == "OK"
            client.send("vCont;c")
            assert client.ask("qC") and os.pread(memory.fileno(), 1, address) != original
            time.sleep(0.05)
            tracer = int(status_field(target.pid, "TracerPid"))
            start = time.perf_counter()
            os.kill(tracer, signal.SIGKILL)
            while os.pread(memory.fileno(), 1, address) != original and time.perf_counter() < start + 10:
                os.sched_yield()
            return (time.perf_counter() - start) * 1e6


def report_death(report):
    report.table("A trap outlives a tracer that is killed", "gdbserver", "Ours, median µs", "Longest", "Target")
    program = fixed_program("scenes")
    windows = [microseconds_until_trap_is_out(program, symbol_address(program, "mark")) for _ in range(10 * ROUNDS)]
    median = statistics.median(windows)
    report.row("for ever", median, max(windows), report.target("under 10 ms", median < 10000))


def main():
    # gdbserver listens on every address whatever it is told.
    if sys.argv[1:2] != ["isolated"]:
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", sys.executable, __file__, "isolated",
                              *sys.argv[1:]])
    run("ip", "link", "set", "lo", "up")
    report = Report()
    for section in (report_compiled, report_conditions, report_requests, report_threads, report_memory,
                    report_transports, report_loop, report_death):
        if section.__name__.removeprefix("report_") in sys.argv[2:] or not sys.argv[2:]:
            section(report)
    report.finish()


if __name__ == "__main__":
    main()
