"""What crosses the link: lldb's backtraces, fetching a file, and whole runs over slow lines."""
import contextlib
import os
import random
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.measure import ROUNDS, Report
from support.debugging import gdb, lldb
from support.relay import Relay
from support.tools import SERVER, compile_program, require, run

FILE_SIZE = 100 << 20
LLDB_SERVER = require("lldb-server-19")
GDBSERVER = require("gdbserver")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(*command):
    """A server, once it listens at the ADDRESS in its command. Afterwards `cpu` holds the seconds that it used."""
    port = free_port()
    server = subprocess.Popen([str(word).replace("ADDRESS", f"127.0.0.1:{port}") for word in command],
                              stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    server.port = port
    try:
        while server.poll() is None and not run("ss", "-Hltn", f"sport = {port}").stdout:
            time.sleep(0.02)
        yield server
    finally:
        os.kill(server.pid, signal.SIGTERM)
        usage = os.wait4(server.pid, 0)[2]
        server.cpu = usage.ru_utime + usage.ru_stime


def lldb_backtraces(program, *command):
    """Requests and bytes from the last resume to the end of `bt all`, and those of the command alone."""
    with serving(*command, "ADDRESS", "--", program, "threads", "99") as server, Relay(server.port) as relay:
        mark = "process plugin packet send qEcho:{}".format
        output = lldb(f"target create {program}", f"gdb-remote {relay.address}", "breakpoint set -n outer", "continue",
                      mark("start"), "bt all", mark("end"))
    assert output.count("`worker") == 99, output
    requests, replies = (re.findall(rb"\$[^#]*#..", bytes(record)) for record in (relay.requests, relay.replies))
    stop = max(index for index, packet in enumerate(requests) if packet.startswith((b"$c", b"$vCont;")))
    start, end = (next(index for index, packet in enumerate(requests) if name in packet)
                  for name in (b"qEcho:start", b"qEcho:end"))
    replies = [packet for packet in replies if not re.match(rb"\$O[0-9a-f]", packet)]

    def count(indices):
        return len(indices), sum(len(requests[index]) + len(replies[index]) for index in indices)

    since_stop = count([index for index in range(stop + 1, end) if index != start])
    return since_stop[0], since_stop[1] + len(replies[stop]), *count(range(start + 1, end))


def report_lldb_backtraces(report):
    report.table("lldb, `bt all` on 100 threads", "Program", "Server", "Requests from the stop", "Bytes", "Requests of "
                 "the command", "Bytes", "Target")
    for optimisation in ("-O2", "-O0"):
        program = compile_program("programs/workshop.c", flags=(optimisation, "-g", "-pthread"))
        theirs, ours = (lldb_backtraces(program, server, "gdbserver") for server in (LLDB_SERVER, SERVER))
        report.row(optimisation, "lldb-server", *theirs, "")
        report.row(optimisation, "unspool-server", *ours,
                   report.target("at most 10, in no more bytes", ours[0] <= 10 and ours[1] <= theirs[1]))


def timed(action, *arguments, **options):
    start = time.monotonic()
    output = action(*arguments, **options)
    return time.monotonic() - start, output


def fetch_with_gdb(command, source, copy):
    with serving(command, "--multi", "ADDRESS") as server:
        wall, _ = timed(gdb, f"target extended-remote 127.0.0.1:{server.port}", f"remote get {source} {copy}")
    return wall, server.cpu


def fetch_with_lldb(command, source, copy):
    with serving(command, "platform", "--listen", "ADDRESS") as server:
        wall, _ = timed(lldb, "platform select remote-linux", f"platform connect connect://127.0.0.1:{server.port}",
                        f"platform get-file {source} {copy}")
    return wall, server.cpu


def report_fetch(report, directory):
    source, copy = directory / "source", directory / "copy"
    source.write_bytes(random.Random(1).randbytes(FILE_SIZE))

    def checked(fetch, command):
        cost = fetch(command, source, copy)
        run("cmp", source, copy)
        copy.unlink()
        return cost

    report.table("Fetching 100 MB", "Client", "Peer", "Wall s", "Ours", "Server CPU s", "Ours", "Target")
    for client, fetch, peer in (("gdb", fetch_with_gdb, GDBSERVER), ("lldb", fetch_with_lldb, LLDB_SERVER)):
        runs = [(*checked(fetch, peer), *checked(fetch, SERVER)) for _ in range(min(ROUNDS, 3))]
        wall, cpu, our_wall, our_cpu = map(statistics.median, zip(*runs))
        if client == "lldb" and our_cpu > cpu / 2:
            half = report.known_miss("half the CPU", our_cpu / cpu, 0.6, "lldb asks for 1 KB at a time")
        else:
            half = report.target("half the CPU", our_cpu <= cpu / 2)
        report.row(client, Path(peer).name, wall, our_wall, cpu, our_cpu,
                   f"{report.target('no slower', our_wall <= wall)}; {half}")


def short_run(command, program, sysroot, **line):
    with serving(command, "ADDRESS", program) as server, Relay(server.port, **line) as relay:
        wall, output = timed(gdb, "set remotetimeout 60", f"target remote {relay.address}", "break inner", "continue",
                             "bt", "next", "next", "info threads", "print own_number", "continue", program=program,
                             sysroot=sysroot)
    assert "$1 = 100" in output and "exited with code 01" in output, output
    return wall, relay.requests.count(b"$"), len(relay.requests) + len(relay.replies)


def report_slow_lines(report):
    program = compile_program("programs/workshop.c", flags=("-O2", "-g", "-pthread"))
    report.table("A short gdb run over a slow line", "Line", "Libraries", "gdbserver s", "Ours", "Requests", "Ours",
                 "Bytes", "Ours")
    for name, line, sysroot in (("20 ms a round trip", {"delay": 0.01}, "/"),
                                ("20 ms a round trip", {"delay": 0.01}, "target:"),
                                ("115200 baud", {"baud": 115200}, "/")):
        theirs, ours = (short_run(command, program, sysroot, **line) for command in (GDBSERVER, SERVER))
        report.row(name, "local" if sysroot == "/" else "fetched", *(n for pair in zip(theirs, ours) for n in pair))


def main():
    # gdbserver listens on every address whatever it is told.
    if sys.argv[1:2] != ["isolated"]:
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", sys.executable, __file__, "isolated"])
    run("ip", "link", "set", "lo", "up")
    report = Report()
    report_lldb_backtraces(report)
    with tempfile.TemporaryDirectory() as directory:
        report_fetch(report, Path(directory))
    report_slow_lines(report)
    report.finish()


if __name__ == "__main__":
    main()
