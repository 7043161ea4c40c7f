"""Watchpoints that the debug registers cannot hold: every hit is reported, and the program behaves as before."""
import os
import re
import signal
from pathlib import Path

import pytest

from support.debugging import Server, gdb, lldb, symbol_address
from support.driving import EVERY_SIGNAL, connect
from support.scenes import forbid_cores, until
from support.tools import SERVER, compile_program
from support.watching import CHANGES, FLAGS, SETTINGS, count_hits, hits_in

STEPPED = "is stepped for its watchpoints"


def program(*flags):
    return compile_program("programs/watched.c", flags=(*FLAGS, "-no-pie", *flags))


def debug(mode, *commands):
    return gdb("set auto-solib-add off", f"target remote | {SERVER} - {program()} {mode}", *commands, program=program())


def watch_each(*runs):
    """What is printed for each mode and kind of watchpoint. One gdb does them all, since it is slow to start."""
    commands = [command for mode, kind in runs
                for command in (r"echo next run\n", f"target remote | {SERVER} - {program()} {mode}",
                                *count_hits(kind))]
    outputs = gdb("set auto-solib-add off", *commands, program=program()).split("next run\n")[1:]
    assert len(outputs) == len(runs)
    return outputs


def test_every_change_is_seen_and_the_program_is_not_disturbed():
    outputs = dict(zip(CHANGES, watch_each(*((mode, "watch") for mode in CHANGES))))
    assert {mode: hits_in(output) for mode, output in outputs.items()} == CHANGES
    # The child of a vfork may share the memory for a moment longer.
    assert {mode for mode, output in outputs.items() if STEPPED in output} <= {"family"}


def test_reads():
    hits = {("plain", "awatch"): 3, ("plain", "rwatch"): 1, ("calls", "awatch"): 4, ("blocked", "awatch"): 5,
            ("wide", "awatch"): 1}
    assert dict(zip(hits, map(hits_in, watch_each(*hits)))) == hits


def test_a_program_is_stepped_where_protection_could_harm_it():
    cases = [("asynchronous", 2, "asynchronous I/O"), ("filtered", 1, "seccomp"), ("sequences", 1, "restartable")]
    for (mode, changes, reason), output in zip(cases, watch_each(*((case[0], "watch") for case in cases))):
        assert hits_in(output) == changes and re.search(f"{STEPPED}, because .*{reason}", output), mode


def test_a_program_is_stepped_where_the_kernel_refuses():
    output = debug("sealed", *count_hits())
    assert hits_in(output) == 2 and ("will not protect the pages" in output) == ("the page is sealed" in output)


def test_reads_are_refused_there():
    output = debug("filtered", "break ready", "continue", "awatch -l *watched", "continue", "delete", "continue")
    assert re.search(r"(?s)cannot be protected: the program has a seccomp filter.*exited normally", output)
    assert "Could not insert hardware watchpoint 2" in output


def test_a_hit_stops_just_after_its_instruction():
    output = debug("calls", *SETTINGS, "break ready", "continue", "watch -l *watched", "continue",
                   "set debug-file-directory", "sharedlibrary", "bt", "kill")
    assert re.search(r"(?s)New value = \{words = \{1869901417,.*#0 .*read.*#1 .* in calls", output)
    output = debug("plain", *SETTINGS, "break ready", "continue", "watch -l *watched", "continue", "x/i $pc - 6",
                   "kill")
    assert re.search(r"(?s)New value = \{words = \{7,.*movl +\$0x7,", output)


def test_more_watchpoints_than_registers_and_a_step_that_hits_two():
    watches = [f"watch -l watched->words[{index}]" for index in (1, 2, 3, 4, 33, 32)]
    output = debug("calls", "break ready", "continue", "set debug-file-directory", "sharedlibrary", *watches, "finish",
                   *["next"] * 7, "kill")
    assert re.search(r"(?s)getcwd.*words\[32\]\n\nOld value = 0.*words\[33\]\n\nOld value = 0", output)


def test_non_stop_with_points_left_in():
    output = gdb("set non-stop on", "set breakpoint always-inserted on",
                 f"target remote | {SERVER} - {program()} threads", *count_hits(), program=program())
    assert hits_in(output) > 0


def test_lldb():
    with Server("127.0.0.1:0", program(), "plain") as server:
        output = lldb(f"target create {program()}", f"gdb-remote {server.address}", "breakpoint set -n ready",
                      "continue", "watchpoint set expression -w write -s 512 -- watched", "continue", "continue",
                      "expression watched->words[127]", "continue")
    assert re.search(r"(?s)(stop reason = watchpoint 1.*){2}= 9\n.*exited with status = 0", output)


@pytest.fixture
def echo(spawn):
    target = spawn(program(), "echo")
    target.watch = f"Z2,{symbol_address(program(), 'page') + 16:x},200"
    assert target.stdout.readline() == "ready\n"
    target.maps = Path(f"/proc/{target.pid}/maps").read_text()
    return target


def answer(target, line=""):
    print(line, file=target.stdin, flush=True)
    return target.stdout.readline()


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def run_with_pages_closed(client, target):
    assert client.ask(target.watch) == "OK"
    client.send("vCont;c")
    print(file=target.stdin, flush=True)
    assert "watch:" in client.receive()
    client.send("vCont;c")
    assert target.stdout.readline() == "1\n"
    page = f"\n{int(target.watch.split(',')[1], 16) - 16:08x}-"
    until(lambda: re.search(page + r"\w+ r--p", Path(f"/proc/{target.pid}/maps").read_text()), "the closing")


@pytest.mark.plain_build
@pytest.mark.parametrize("ending", ["detach", "disconnect", signal.SIGTERM, signal.SIGSEGV, signal.SIGKILL], ids=str)
def test_nothing_is_left_when_debugging_ends(echo, ending):
    with Server("127.0.0.1:0", echo.pid, mode=["--attach"], preexec_fn=forbid_cores) as server:
        with connect(server.port) as client:
            run_with_pages_closed(client, echo)
            if ending == "detach":
                client.socket.sendall(b"\x03")
                assert client.receive().startswith("T02") and client.ask("D") == "OK"
            elif ending != "disconnect":
                server.end(ending)
        if ending == "disconnect":
            with connect(server.port) as probe:
                assert probe.ask("qC")
    assert answer(echo, "?") == "2\n" and children_of(echo.pid) == []
    if ending not in (signal.SIGSEGV, signal.SIGKILL):
        assert Path(f"/proc/{echo.pid}/maps").read_text() == echo.maps


def test_the_helpers_death_only_slows_the_program(echo):
    with Server("127.0.0.1:0", echo.pid, mode=["--attach"]) as server, connect(server.port) as client:
        run_with_pages_closed(client, echo)
        [helper] = children_of(echo.pid)
        os.kill(helper, signal.SIGKILL)
        print(file=echo.stdin, flush=True)
        assert "watch:" in client.receive() and client.ask("D") == "OK"
    assert echo.stdout.readline() == "2\n" and answer(echo, "?") == "3\n"


def test_an_exec_leaves_no_child_behind(echo):
    with Server("127.0.0.1:0", echo.pid, mode=["--attach"]) as server, connect(server.port) as client:
        assert client.ask(f"QPassSignals:{EVERY_SIGNAL}") == "OK"
        run_with_pages_closed(client, echo)
        assert answer(echo, "!") == "all is well\n" and client.receive().startswith("W00")
