"""Failing any one allocation or ptrace call must not crash the server, leak, or harm the program."""
import contextlib
import os
import socket

import pytest

from support.debugging import TIMEOUT, Client, symbol_address
from support.driving import GDB_FEATURES, NEVER, fixed_program
from support.scenes import status_field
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


@pytest.mark.parametrize("kind, limit", [("FAIL_ALLOCATION", 120), ("FAIL_PTRACE", 70)])
def test_attach_break_and_detach(spawn, tmp_path, kind, limit):
    shim = compile_program("programs/fail_one_call.c", flags=("-O2", "-D_GNU_SOURCE", "-shared", "-fPIC"))
    program = fixed_program("churn", "-fcf-protection=none")
    address = symbol_address(program, "square")
    target = spawn(program)
    assert target.stdout.readline() == "running\n"

    def attempt(number):
        environment = {**os.environ, "LD_PRELOAD": shim, "FAIL_REPORT": tmp_path / "report", kind: str(number)}
        ours, theirs = socket.socketpair()
        ours.settimeout(TIMEOUT)
        with theirs, open(tmp_path / "errors", "w") as errors:
            server = spawn(SERVER, "--multi", "-", stdin=theirs, stdout=theirs, stderr=errors, env=environment)
        with Client(ours) as client, contextlib.suppress(BrokenPipeError, ConnectionResetError):
            debug(client, target, address)
        assert server.wait(TIMEOUT) in (0, 1), f"{kind}={number}: {(tmp_path / 'errors').read_text()}"
        assert_progress(target)
        assert status_field(target.pid, "TracerPid") == "0"
        return [int(field) for field in (tmp_path / "report").read_text().split()]

    allocations, ptrace_calls, kept_by_libraries = attempt(0)
    # Past the limit, the program's next thread or child only repeats the same calls.
    for number in range(1, min(allocations if kind == "FAIL_ALLOCATION" else ptrace_calls, limit) + 1):
        assert attempt(number)[2] <= kept_by_libraries, f"{kind}={number} leaks"
    assert target.communicate()[0] == "wrong 0, signals lost 0, payload lost 0\n"
