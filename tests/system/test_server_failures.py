"""No failure of an allocation or of ptrace may crash the server or leak, and not even a crash may harm the program."""
import contextlib
import re
import signal
import socket
import subprocess

import pytest

from support.debugging import TIMEOUT, Client, hex_text, symbol_address
from support.driving import GDB_FEATURES, NEVER, failing, fixed_program, stopped_thread
from support.scenes import forbid_cores, status_field, until
from support.tools import SERVER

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


def stop_and_step(client, target, address):
    """Goes on from wherever the last request left it, since any may fail."""
    for packet in ("qSupported:" + GDB_FEATURES, "QPassSignals:14;2f"):
        client.ask(packet)
    if (client.ask(f"vAttach;{target.pid:x}") or "").startswith("T") and client.ask(f"Z0,{address:x},1") == "OK":
        stop = client.ask("vCont;c")
        for packet in ("_M1000,rw", f"z0,{address:x},1", f"vCont;s:{stopped_thread(stop)}") if stop else ():
            client.ask(packet)
    client.ask("D")


def fail_each_call(spawn, directory, kind, limit, session, check, lasting=1):
    """Runs `session` with a client, first undisturbed and then with each call failing in turn, and `check` after it."""
    def attempt(number):
        environment = failing(FAIL_REPORT=directory / "report", FAIL_COUNT=lasting, **{kind: number})
        ours, theirs = socket.socketpair()
        ours.settimeout(TIMEOUT)
        with theirs, open(directory / "errors", "w") as errors:
            server = spawn(SERVER, "--multi", "-", stdin=theirs, stdout=theirs, stderr=errors, env=environment,
                           preexec_fn=forbid_cores)
        with Client(ours) as client, contextlib.suppress(BrokenPipeError, ConnectionResetError):
            session(client)
        statuses = (0, -signal.SIGSEGV, -signal.SIGABRT) if kind == "CRASH_PTRACE" else (0, 1)
        assert server.wait(TIMEOUT) in statuses, f"{kind}={number}: {(directory / 'errors').read_text()}"
        check()
        return [int(field) for field in (directory / "report").read_text().split()]

    allocations, ptrace_calls, kept_by_libraries = attempt(0)
    count = allocations if kind == "FAIL_ALLOCATION" else ptrace_calls
    assert count > 20
    for number in range(1, min(count, limit) + 1):
        assert attempt(number)[2] <= kept_by_libraries, f"{kind}={number} leaks"


# Past the limit, the program's next thread or child only repeats the same calls.
@pytest.mark.parametrize("session, kind, limit, lasting", [
    (debug, "FAIL_ALLOCATION", 120, 1), (debug, "FAIL_PTRACE", 70, 1), (debug, "FAIL_PTRACE", 70, 20),
    (debug, "CRASH_PTRACE", 70, 1), (stop_and_step, "FAIL_PTRACE", 90, 3), (stop_and_step, "CRASH_PTRACE", 90, 1),
    *(pytest.param(session, kind, 400, lasting, marks=pytest.mark.full) for session in (debug, stop_and_step)
      for kind, lasting in (("FAIL_PTRACE", 1), ("FAIL_PTRACE", 2), ("FAIL_PTRACE", 60), ("CRASH_PTRACE", 1))),
])
def test_attach_break_and_detach(spawn, tmp_path, session, kind, limit, lasting):
    program = fixed_program("churn", "-fcf-protection=none")
    address = symbol_address(program, "square")
    target = spawn(program)
    assert target.stdout.readline() == "running\n"

    def check():
        assert_progress(target)
        assert status_field(target.pid, "TracerPid") == "0"

    fail_each_call(spawn, tmp_path, kind, limit, lambda client: session(client, target, address), check, lasting)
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


def test_a_failure_that_never_ends_is_named_and_the_program_runs_on(spawn):
    target = spawn(fixed_program("scenes"), "echo")
    assert target.stdout.readline() == "ready\n"
    server = spawn(SERVER, "--attach", "-", target.pid, stderr=subprocess.PIPE,
                   env=failing(FAIL_PTRACE=2, FAIL_COUNT=1 << 30))
    assert f"ptrace keeps failing for thread {target.pid}: Input/output error" in server.stderr.read()
    assert server.wait() == 1
    assert target.communicate("hello\n")[0] == "1 hello\n"


def has_ended(pid):
    try:
        return status_field(pid, "State") == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True
