"""`unspool bt --remote` against unspool-server and gdbserver."""
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import tty
from pathlib import Path

import pytest

from support.debugging import Client, Server, hex_text
from support.scenes import states, until
from support.stubs import Stub, paged, piped_stub, run_to_fault
from support.tools import SERVER, UNSPOOL, backtrace, compile_program, functions, require, run

CALLERS = ["mishap", "caller", "main"]


@pytest.fixture(scope="module")
def mishaps():
    return compile_program("programs/mishaps.c")


@pytest.fixture
def workshop(spawn):
    """A process with 41 threads, all of which have started."""
    process = spawn(compile_program("programs/workshop.c"), "spin", 40)
    assert process.stdout.readline().startswith("inner got")
    until(lambda: states(process.pid) == {"S"}, "the workers go idle")
    return process


def through_main(thread):
    names = functions(thread)
    return names[:names.index("main") + 1]


def assert_running(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    assert "TracerPid:\t0\n" in status and re.search(r"State:\t[RS]", status), status


def assert_workshop(trace):
    main, *workers = trace["threads"]
    assert main["tid"] == trace["pid"] and "main" in functions(main)
    assert len(workers) == 40
    assert all(worker["name"] == "worker" and functions(worker).count("idle") == 3 for worker in workers)
    assert {thread["end"] for thread in trace["threads"]} == {"outermost"}


@pytest.fixture
def faulted(mishaps, tmp_path):
    """gdbserver, with a copy of the program stopped at a fault under qsort."""
    copy = tmp_path / "mis häps"
    shutil.copy(mishaps, copy)
    with piped_stub(require("gdbserver"), "--once", "--no-startup-with-shell", "-", copy, "library") as client:
        client.ask("qSupported:multiprocess+;xmlRegisters=i386")
        run_to_fault(client)
        client.program = copy
        yield client


def without(client, *features):
    """A script that hides features of the stub behind it."""
    def reply(match):
        return ";".join(offer for offer in client.ask(match[0]).split(";") if not any(f in offer for f in features))
    return {"qSupported.*": reply, **({"vFile.*": ""} if "vFile" in features else {})}


@pytest.mark.parametrize("hidden", [(), ("vFile",), ("vFile", "svr4"), ("vFile", "svr4", "exec-file", "threads")],
                         ids=["memory map", "library list", "DT_DEBUG", "auxv alone"])
@pytest.mark.parametrize("gives_exe", [True, False])
def test_a_pie_and_its_libraries_are_found(faulted, mishaps, hidden, gives_exe):
    with Stub(without(faulted, *hidden), faulted) as stub:
        trace = backtrace("--remote", stub.address, *(["--exe", mishaps] if gives_exe else []))
    thread, = trace["threads"]
    assert (thread["signal"], thread["fault_address"], thread["end"]) == ("SIGSEGV", "0x40", "outermost")
    assert through_main(thread)[:2] == ["fault", "compare"] and through_main(thread)[-3:] == CALLERS
    assert any("qsort" in name for name in through_main(thread) if name) and trace["warnings"] == []


@pytest.mark.parametrize("source", ["qOffsets", "TextSeg", "--load-address", None])
def test_a_pie_is_placed_without_an_auxiliary_vector(faulted, mishaps, source):
    pid = int(re.search(r"p(\w+)\.", faulted.ask("qC"))[1], 16)
    base = Path(f"/proc/{pid}/maps").read_text().split("-")[0]
    offsets = {"qOffsets": f"Text={base};Data={base};Bss={base}", "TextSeg": f"TextSeg={base}"}.get(source, "")
    with Stub({**without(faulted, "vFile", "svr4", "auxv"), "qOffsets": offsets}, faulted) as stub:
        options = [source, base] if source == "--load-address" else []
        trace = backtrace("--remote", stub.address, "--exe", mishaps, *options)
    if source:
        assert through_main(trace["threads"][0])[-3:] == CALLERS
    else:
        assert any("--load-address" in warning for warning in trace["warnings"])


def test_names_and_lines_come_from_the_boards_own_files(faulted):
    """The board has the program under a path that this machine lacks."""
    here, there = (hex_text(str(faulted.program.with_name(name))) for name in ("elsewhere", faulted.program.name))
    maps = Path(f"/proc/{int(re.search('p(.+?)[.]', faulted.ask('qC'))[1], 16)}/maps").read_bytes().decode("latin-1")
    faulted.program.rename(faulted.program.with_name("elsewhere"))
    script = {f"vFile:open:{there}(.*)": lambda match: faulted.ask(f"vFile:open:{here}{match[1]}"),
              f"vFile:open:\\w*{hex_text('/maps')},.*": "F7777", "vFile:close:7777": "F0",
              r"vFile:pread:7777,\w+,(\w+)": lambda match: f"F{len(maps):x};{maps}" if match[1] == "0" else "F0;"}
    with Stub(script, faulted) as stub:
        frame = backtrace("--remote", stub.address)["threads"][0]["frames"][0]
    assert (frame["function"], frame["module"]) == ("fault", str(faulted.program))
    assert frame["file"].endswith("mishaps.c") and frame["line"] > 0
    assert not any(hex_text("libc.so.6") + "," in request for request in stub.requests)


def test_a_list_of_too_many_libraries_is_cut_with_a_warning(faulted):
    libraries = "<library-list-svr4>" + '<library name="" l_addr="0x0"/>' * 20000 + "</library-list-svr4>"
    script = {**without(faulted, "vFile"), r"qXfer:libraries-svr4:read::(\w+),(\w+)": paged(libraries)}
    with Stub(script, faulted) as stub:
        trace = backtrace("--remote", stub.address, "--no-source")
    assert functions(trace["threads"][0])[:2] == ["fault", "compare"]
    assert "some of the target's libraries are left out: there are more than 16384" in trace["warnings"]


def test_another_build_of_the_program_is_not_trusted(faulted):
    with Stub(upstream=faulted) as stub:
        trace = backtrace("--remote", stub.address, "--exe", compile_program("programs/mishaps.c", flags=["-O0"]))
    assert any("does not match" in warning for warning in trace["warnings"])
    assert trace["threads"][0]["frames"][0]["function"] is None


def test_gdbserver_through_a_command(workshop):
    assert_workshop(backtrace("--remote", f"| {require('gdbserver')} --once --attach - {workshop.pid}", "--detach"))
    assert_running(workshop.pid)


def test_the_servers_own_backtraces_take_few_round_trips(workshop):
    workshop.send_signal(signal.SIGSTOP)  # so that both connections find the same stacks
    os.waitid(os.P_PID, workshop.pid, os.WSTOPPED)
    with Server("--attach", "127.0.0.1:0", workshop.pid) as server:
        served = backtrace("--remote", server.address)
        assert len(server.requests()) <= 10 and server.requests("qXfer:unspool-backtrace")
        walked_here = backtrace("--remote", server.address, "--registers")
        assert server.requests("g")
    assert_workshop(served)
    for ours, theirs in zip(walked_here["threads"], served["threads"]):
        assert [{**frame, "registers": None} for frame in ours["frames"]] == \
               [{**frame, "registers": None} for frame in theirs["frames"]]


def test_limits_and_choices_reach_the_server(workshop):
    tid = int(sorted(os.listdir(f"/proc/{workshop.pid}/task"), key=int)[-1])
    with Server("--attach", "127.0.0.1:0", workshop.pid) as server:
        thread, = backtrace("--remote", server.address, "--thread", tid, "--max-frames", 2)["threads"]
        assert (thread["tid"], len(functions(thread)), thread["end"]) == (tid, 2, "frame-limit")
        assert "no thread 1" in run(UNSPOOL, "bt", "--remote", server.address, "--thread", 1, check=False).stderr


def test_attaching_leaves_the_process_running(workshop):
    with Server("--multi", "127.0.0.1:0") as server:
        result = run(UNSPOOL, "bt", "--remote", server.address, check=False)
        assert result.returncode == 1 and "--attach" in result.stderr
        assert_workshop(backtrace("--remote", server.address, "--attach", workshop.pid))
        assert_running(workshop.pid)


def test_a_stopped_program_stays_stopped_for_the_next_debugger(mishaps):
    with Server("127.0.0.1:0", mishaps, "handler") as server:
        with Client(server.port) as client:
            run_to_fault(client)
        first, second = (backtrace("--remote", server.address)["threads"][0] for _ in range(2))
    assert first == second and first["signal"] == "SIGSEGV"
    assert through_main(first)[:2] == ["fault", "handler"] and through_main(first)[-3:] == CALLERS


def test_the_shell_runs_a_remote_target(mishaps):
    with Server("127.0.0.1:0", mishaps, "library") as server:
        output = run(UNSPOOL, "shell", "--remote", server.address, input="continue\nbt\n").stdout
    assert re.search(r"(?s)SIGSEGV.*fault.*compare.*main", output), output


def test_a_serial_line_that_damages_and_drops_bytes(workshop, spawn):
    ends = [os.openpty(), os.openpty()]
    for _, device in ends:
        tty.setraw(device)

    def carry(source, sink, period):
        count = 0
        with open(source, "rb", 0, closefd=False) as line:
            while True:
                try:
                    data = bytearray(line.read(4096))
                except OSError:
                    return
                for index in reversed(range(-count % period, len(data), period)):
                    data[index:index + 1] = b"" if (count + index) // period % 2 else b"~"
                count += len(data)
                os.write(sink, data)

    for (source, _), (sink, _), period in ((*ends, 7001), (*ends[::-1], 401)):
        threading.Thread(target=carry, args=(source, sink, period), daemon=True).start()
    server = spawn(SERVER, "--attach", os.ttyname(ends[0][1]), workshop.pid, stderr=subprocess.STDOUT)
    assert any("Remote debugging using" in line for line in server.stdout)
    assert_workshop(backtrace("--remote", os.ttyname(ends[1][1]), "--baud", 115200, "--timeout", 60))
    server.send_signal(signal.SIGTERM)
    server.wait()
    for _, device in ends:
        os.close(device)


def test_a_refused_connection_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        result = run(UNSPOOL, "bt", "--remote", address, check=False)
    assert result.returncode == 1 and address in result.stderr and "refused" in result.stderr
    assert result.stderr.count("\n") == 1
