"""Failing any one allocation or ptrace call must not crash the server, leak, or harm the program."""
import contextlib
import os
import re
import socket

import pytest

from support.debugging import TIMEOUT, Client, hex_text, symbol_address
from support.driving import GDB_FEATURES, NEVER, fixed_program
from support.scenes import status_field, until
from support.tools import SERVER, compile_program

pytestmark = pytest.mark.plain_build


def assert_progress(target):
    print(file=target.stdin, flush=True)
    assert target.stdout.readline() == "running\n"


def debug(client, target, address):
    """If the setup succeeds, the program runs for a while through a breakpoint that must be passed."""
    setup = ("qSupported:" + GDB_FEATURES, "QPassSignals:14;2f", f"vAttach;{target.pid:x}", "g", "qfThreadInfo",
             f"Z0,{address:x},1;{NEVER}", f"Z2,{address:x},1")
    if not any((client.ask(packet) or "E").startswith("E") for packet in setup):
        client.send("vCont;c")
        if (client.ask("qC") or "").startswith("QC"):
            assert_progress(target)
        client.ask("?")
    client.ask("D")


def fail_each_call(spawn, directory, kind, limit, session, check):
    """Runs `session` with a client, first undisturbed and then with each call failing in turn, and `check` after it."""
    shim = compile_program("programs/fail_one_call.c", flags=("-O2", "-D_GNU_SOURCE", "-shared", "-fPIC"))

    def attempt(number):
        environment = {**os.environ, "LD_PRELOAD": shim, "FAIL_REPORT": directory / "report", kind: str(number)}
        ours, theirs = socket.socketpair()
        ours.settimeout(TIMEOUT)
        with theirs, open(directory / "errors", "w") as errors:
            server = spawn(SERVER, "--multi", "-", stdin=theirs, stdout=theirs, stderr=errors, env=environment)
        with Client(ours) as client, contextlib.suppress(BrokenPipeError, ConnectionResetError):
            session(client)
        assert server.wait(TIMEOUT) in (0, 1), f"{kind}={number}: {(directory / 'errors').read_text()}"
        check()
        return [int(field) for field in (directory / "report").read_text().split()]

    allocations, ptrace_calls, kept_by_libraries = attempt(0)
    count = allocations if kind == "FAIL_ALLOCATION" else ptrace_calls
    assert count > 20
    for number in range(1, min(count, limit) + 1):
        assert attempt(number)[2] <= kept_by_libraries, f"{kind}={number} leaks"


# Past the limit, the program's next thread or child only repeats the same calls.
@pytest.mark.parametrize("kind, limit", [("FAIL_ALLOCATION", 120), ("FAIL_PTRACE", 70)])
def test_attach_break_and_detach(spawn, tmp_path, kind, limit):
    program = fixed_program("churn", "-fcf-protection=none")
    address = symbol_address(program, "square")
    target = spawn(program)
    assert target.stdout.readline() == "running\n"

    def check():
        assert_progress(target)
        assert status_field(target.pid, "TracerPid") == "0"

    fail_each_call(spawn, tmp_path, kind, limit, lambda client: debug(client, target, address), check)
    assert target.communicate()[0] == "wrong 0, signals lost 0, payload lost 0\n"


@pytest.mark.parametrize("opening", ["qSupported:" + GDB_FEATURES, "qSupported:xmlRegisters=i386,arm,mips"],
                         ids=["gdb", "lldb"])
def test_launch_and_inspect(spawn, tmp_path, opening):
    program = fixed_program("scenes")
    mark, path = f"{symbol_address(program, 'mark'):x}", hex_text(program)
    packets = (opening, "QListThreadsInStopReply", f"QEnvironmentHexEncoded:{hex_text('A=b')}",
               f"QSetWorkingDir:{hex_text(tmp_path)}", f"vRun;{path};{hex_text('report')}", f"Z0,{mark},1", "vCont;c",
               *(f"qXfer:{name}:0,ffff" for name in ("features:read:target.xml", "threads:read:", "auxv:read:",
                                                     "libraries-svr4:read:", "unspool-backtrace:read:all;maps;names")),
               "jThreadsInfo", "QSaveRegisterState", "_M1000,rw", "QRestoreRegisterState:1", f"M{mark},1:90",
               f"qMemoryRegionInfo:{mark}", f"qCRC:{mark},10", f"vFile:open:{path},0,0", "vFile:fstat:1",
               "vFile:pread:1,100,0", f"qModuleInfo:{path}", f"qRcmd,{hex_text('bt')}")

    def inspect(client):
        for packet in packets:
            reply = client.ask(packet)
            while reply and reply != "OK" and reply[0] == "O":
                reply = client.receive()

    def check():
        for pid in re.findall(r"pid = (\d+)", (tmp_path / "errors").read_text()):
            until(lambda: has_ended(pid), "the program end")

    fail_each_call(spawn, tmp_path, "FAIL_ALLOCATION", 1000, inspect, check)


def has_ended(pid):
    try:
        return status_field(pid, "State") == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True
