"""lldb through the server. lldb can quietly debug locally instead, so each test also looks at the server's traffic."""
import os
import re
import shutil

import pytest

from support.debugging import Client, Server, hex_text, lldb
from support.relay import Relay
from support.tools import ROOT, SERVER, compile_program


@pytest.fixture
def workshop():
    return compile_program("programs/workshop.c", flags=("-O2", "-g", "-pthread"))


def debug(program, server, *commands):
    return lldb(f"target create {program}", f"gdb-remote {server.address}", *commands)


def answer(output, command):
    """What lldb printed for the last use of a command."""
    assert f"(lldb) {command}\n" in output, output
    return output.rpartition(f"(lldb) {command}\n")[2].partition("(lldb) ")[0]


def test_the_main_job(workshop):
    monitor = "process plugin packet monitor bt"
    with Server("127.0.0.1:0", workshop) as server:
        output = debug(workshop, server, "breakpoint set -n inner", "continue", "frame variable value",
                       "breakpoint set -n fflush -s libc.so.6", "next", "thread step-inst", "continue", "bt", monitor,
                       "thread list", "expression exit_code = 3", "expression triple(5)", "expression (int)getpid()",
                       "up", "expression own_number", "thread select 3", "up", "target variable own_number",
                       "memory region &exit_code", "register read ymm0 eax", "breakpoint delete", "continue")
        pid = server.expect(r"pid = (\d+)")[1]
        assert server.requests("jThreadsInfo") and server.requests("qXfer:libraries-svr4") and server.requests("Z0")
        assert server.requests("QSaveRegisterState") and server.requests("QRestoreRegisterState")
        assert server.requests("qMemoryRegionInfo") and server.replies("W03")
    assert "value = 21" in answer(output, "frame variable value")
    theirs = re.findall(r"frame #\d+: (0x\w+) \S+`(\w+)", answer(output, "bt"))
    assert [name for _, name in theirs][1:4] == ["inner", "outer", "main"] and "fflush" in theirs[0][1]
    assert [pc for pc, _ in theirs] == re.findall(r"#\d+ +(0x\w+)", answer(output, monitor))
    assert answer(output, "thread list").count("name = 'worker'") == 2
    assert "= 15" in answer(output, "expression triple(5)")
    assert f"= {pid}" in answer(output, "expression (int)getpid()")
    assert "= 100" in answer(output, "expression own_number")
    assert "own_number = 2" in answer(output, "target variable own_number")
    assert f"rw- {workshop}" in answer(output, "memory region &exit_code")
    assert "exited with status = 3" in output


def scripted(name, *arguments):
    """Runs a scenario that needs lldb's Python interface, because a batch lldb cannot do it."""
    return lldb(f"command script import {ROOT}/tests/support/lldb_scenarios.py",
                f"script lldb_scenarios.{name}(lldb.debugger, *{tuple(map(str, arguments))!r})")


def test_launch_output_and_interrupt(workshop):
    with Server("--multi", "127.0.0.1:0") as server:
        output = scripted("launch_and_interrupt", workshop, server.address)
        assert server.requests(f"vRun;{hex_text(workshop)}") and server.replies("W03")
        assert "inner got" not in server.output
    assert "inner got 21" in output and "interrupted in main" in output and "exit status 3" in output, output


def test_attach_with_no_local_program_and_detach(spawn, workshop):
    program = spawn(workshop, "spin")
    program.stdout.readline()
    with Server("--attach", "127.0.0.1:0", program.pid) as server:
        output = lldb(f"gdb-remote {server.address}", "breakpoint set -n usleep", "continue", "bt",
                      "expression exit_code = 5", "expression keep_spinning = 0", "detach")
        assert server.requests("D") and server.replies("reason:breakpoint")
    assert "workshop`main" in answer(output, "bt")
    assert program.wait(60) == 5


def test_watchpoints_and_signals(workshop):
    with Server("127.0.0.1:0", workshop, "signal") as server:
        output = debug(workshop, server, "process handle SIGUSR1 --pass false --stop false --notify true",
                       "breakpoint set -n outer", "continue", "watchpoint set variable watched", "continue", "bt 1",
                       "watchpoint delete", "breakpoint set --hardware -n triple", "continue", "frame info", "continue")
        assert server.requests("Z2") and server.requests("Z1") and server.replies("reason:watchpoint")
    assert "SIGUSR1" in output.partition("(lldb) continue")[2] and "new value: 21" in output
    assert "`inner" in answer(output, "bt 1") and "`triple" in answer(output, "frame info")
    assert "exited with status = 1" in output


@pytest.mark.parametrize("what, follow, function, stops, status", [
    ("fork", "parent", "in_child", False, 7), ("fork", "child", "in_child", True, 7),
    ("vfork", "parent", "triple", True, 18), ("vfork", "child", "triple", True, 6),
    ("exec", "parent", "triple", True, 6),
])
def test_following_forks_and_execs(workshop, what, follow, function, stops, status):
    with Server("127.0.0.1:0", workshop, what) as server:
        output = debug(workshop, server, f"settings set target.process.follow-fork-mode {follow}",
                       "settings set target.process.stop-on-exec false", f"breakpoint set -n {function}",
                       *["continue"] * (1 + stops))
        assert server.replies(f"reason:{what}")
    assert bool(re.search(rf"stop reason = breakpoint.*\n.*`{function}", output)) == stops, output
    assert f"exited with status = {status} " in output, output


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
def test_backtraces_of_a_hundred_threads_need_almost_no_packets(optimisation):
    program = compile_program("programs/workshop.c", flags=(optimisation, "-g", "-pthread"))
    with Server("127.0.0.1:0", program, "threads", "99") as server:
        output = debug(program, server, "breakpoint set -n outer", "continue", "bt all",
                       "process plugin packet send qC")
        requests = server.requests()
    stop = max(index for index, request in enumerate(requests) if request.startswith(("c", "vCont")))
    assert len(requests[stop + 1:requests.index("qC", stop)]) <= 10, requests[stop:]
    assert answer(output, "bt all").count("`idle") == 3 * 99 and answer(output, "bt all").count("`worker") == 99


def test_platform_mode_through_one_forwarded_port(spawn, tmp_path, workshop):
    remote = tmp_path / "board"
    remote.mkdir()
    running = spawn(shutil.copy(workshop, tmp_path / f"spin{os.getpid()}"), "spin")
    running.stdout.readline()
    name = running.args[0].rpartition("/")[2]
    with Relay() as forwarder, Server("--server", "--listen", "127.0.0.1:0", "--public-port", forwarder.port,
                                      mode=["platform"]) as server:
        forwarder.target = server.port
        output = lldb("platform select remote-linux", f"platform connect connect://{forwarder.address}",
                      f"platform settings -w {remote}", "platform mkdir made", "platform shell pwd; ls; exit 0",
                      f"platform put-file {__file__} made/copy", f"platform put-file {__file__} made/copy",
                      f"platform get-file made/copy {tmp_path}/back", f"platform process list -n {name}",
                      f"target create {workshop}", "breakpoint set -n inner", "run", "bt",
                      'expression (int)access("made/copy", 0)', "continue",
                      "target delete", f"process attach -n {name}", "expression keep_spinning = 0", "continue")
        assert forwarder.connections == 3 and len(server.requests("qLaunchGDBServer")) == 2
        assert server.requests(f"vRun;{hex_text(remote / 'workshop')}") and server.requests("vAttach")
        assert server.replies("O" + hex_text("inner got 21"))
        assert len([request for request in server.requests("vFile:open") if hex_text("made/copy") in request]) == 2
    assert answer(output, "platform shell pwd; ls; exit 0").split() == [str(remote), "made"]
    assert (remote / "made").stat().st_mode == remote.stat().st_mode
    assert (tmp_path / "back").read_text() == open(__file__).read()
    assert re.search(rf"^{running.pid} .* {name}", output, re.M)
    assert "libc.so.6`__libc_start_main" in answer(output, "bt") and "inner got 21" in output
    assert "= 0" in answer(output, 'expression (int)access("made/copy", 0)')
    assert output.count("exited with status = 1") == 2


def test_a_platform_shell_command_ends_and_blocks_nobody(tmp_path):
    (tmp_path / "directory").mkdir()
    (tmp_path / "disk").touch()
    with Server("--multi", "127.0.0.1:0") as server, Client(server.port) as slow, Client(server.port) as quick:
        slow.send(f"qPlatform_shell:{hex_text('exec sleep 1000')},2")
        assert quick.ask(f"qPlatform_shell:{hex_text('echo $#} >&2; exit 3')},ffffffff") == "F,00000003,00000000,0}\n"
        assert slow.receive() == "F,00000089,00000009,"
        assert quick.ask(f"qPathComplete:1,{hex_text(tmp_path)}{hex_text('/di')}") == \
            f"M{hex_text(tmp_path / 'directory')}2f"


def test_waiting_for_a_program_by_name(spawn, tmp_path, workshop):
    program = shutil.copy(workshop, tmp_path / f"awaited{os.getpid()}")
    name = hex_text(os.path.basename(program))
    spawn(program, "spin").stdout.readline()
    with Server("--multi", "127.0.0.1:0") as server, Client(server.port) as client, Client(server.port) as other:
        for each in (client, other):
            each.ask("QStartNoAckMode")
        client.send(f"vAttachWait;{name}")
        client.socket.sendall(b"\x03")
        assert client.receive().startswith("E")
        client.send(f"vAttachWait;{name}")
        while len(server.requests("vAttachWait")) < 2:
            other.ask("qC")
        other.ask("qC")
        newcomer = spawn(program, "spin")
        assert f"thread:{newcomer.pid:x};" in client.receive()
        assert other.ask(f"vAttachName;{name}").startswith("E")


def test_lldb_starts_the_server_as_it_would_its_own(monkeypatch, workshop):
    monkeypatch.setenv("LLDB_DEBUGSERVER_PATH", str(SERVER))
    output = lldb(f"target create {workshop}", "breakpoint set -n inner", "run", "process plugin packet monitor bt",
                  "continue")
    assert "end: outermost frame" in output and "inner got 21" in output and "exited with status = 1" in output
