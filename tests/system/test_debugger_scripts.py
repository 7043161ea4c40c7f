"""The server's unwinder inside gdb and lldb."""
import re

import pytest

from support.debugging import Server, gdb, lldb
from support.tools import ROOT, SERVER, compile_program, require

GDB_SCRIPT = f"source {ROOT}/scripts/unspool_gdb.py"
STOP_IN_HANDLER = ("handle SIGUSR1 nostop noprint", "break on_signal", "continue", "catch syscall write", "continue")


def section(output, name):
    return re.search(rf"^<{name}>\n(.*?)(?=^<\w+>$|\Z)", output, re.M | re.S)[1]


def marked(name, *commands):
    return (f"echo <{name}>\\n", *commands)


def addresses(text):
    return [int(pc, 16) for pc in re.findall(r"^ *#\d+ +(0x\w+)", text, re.M)]


@pytest.mark.parametrize("linking, options", [((), ["--no-synthesis"]), (("-static",), ["--no-synthesis"]), ((), [])])
def test_gdb_sees_through_musl(linking, options):
    program = compile_program("programs/sorter.c", cc="musl-gcc", flags=("-O1", "-g", *linking))
    with Server(*options, "127.0.0.1:0", program) as server:
        output = gdb("set debug-file-directory /nonexistent", f"target remote {server.address}", *STOP_IN_HANDLER,
                     "delete", *marked("alone", "bt"), GDB_SCRIPT, *marked("helped", "bt"),
                     *marked("server", "monitor bt"), *marked("locals", "frame function smallest", "info locals"),
                     *marked("finish", "down", "finish", "finish"), "continue", program=program)
    helped = section(output, "helped")
    assert (" main " in section(output, "alone")) == (not options)
    assert re.findall(r" (on_signal|difference|compare|smallest|descend|main) \(", helped) == \
        ["on_signal", "difference", "compare", "smallest", *["descend"] * 41, "main"], output
    assert set(addresses(helped)) <= set(addresses(section(output, "server")))
    assert "marker = 1234" in section(output, "locals")
    assert "Value returned is $1 = 3" in section(output, "finish") and "exited with code 03" in output
    assert "Python Exception" not in output


def test_gdb_invents_no_frame_past_the_start_of_a_musl_thread():
    program = compile_program("programs/workshop.c", cc="musl-gcc", flags=("-O2", "-g", "-static"))
    output = gdb(GDB_SCRIPT, f"target remote | {SERVER} --no-synthesis - {program}", "break inner", "continue",
                 "thread apply 2 3 bt", program=program)
    assert output.count(" in __clone ()") == output.count(" in worker (") == 2 and "??" not in output


def test_frames_with_call_frame_information_are_unchanged():
    program = compile_program("programs/sorter.c", flags=("-O2", "-g"))
    look = ("bt full", "frame function smallest", "info frame", "info registers", "frame 0")
    with Server("127.0.0.1:0", program) as server:
        output = gdb(f"target remote {server.address}", *STOP_IN_HANDLER, *marked("alone", *look),
                     *marked("load", GDB_SCRIPT, "maintenance flush register-cache"), *marked("helped", *look),
                     "echo <end>\\n", program=program)
        assert 1 <= len(server.requests("qSearch:memory")) <= 4
    assert " in smallest " in section(output, "alone")
    assert section(output, "alone").splitlines() == section(output, "helped").splitlines()


def test_the_gdb_script_stays_out_of_another_stubs_way():
    program = compile_program("programs/sorter.c", cc="musl-gcc", flags=("-O1", "-g", "-static"))
    # gdbserver spins for ever if its client dies.
    stub = f"timeout -s KILL 240 {require('gdbserver')} - {program}"
    output = gdb(f"target remote | {stub}", *STOP_IN_HANDLER, *marked("alone", "bt"),
                 *marked("load", GDB_SCRIPT, "maintenance flush register-cache"), *marked("helped", "bt"),
                 *marked("again", "set debug remote 1", "stepi", "bt", "set debug remote 0"), program=program)
    assert section(output, "alone") == section(output, "helped") and "Python Exception" not in output
    assert "Sending packet" in section(output, "again")
    assert not re.search("qSearch|qGDBServer", section(output, "again"))


def test_gdb_steps_in_a_program_without_tables():
    program = compile_program("programs/sorter.c", flags=("-O1", "-fno-asynchronous-unwind-tables", "-g0"))
    output = gdb(GDB_SCRIPT, f"target remote | {SERVER} - {program}", "handle SIGUSR1 nostop", "break smallest",
                 "continue", *marked("steps", *["nexti", "bt 2"] * 8), *marked("finish", "finish", "bt"),
                 program=program)
    assert re.findall(r"^#\d +0x\w+ in (\w+)", section(output, "steps"), re.M) == ["smallest", "descend"] * 8
    assert re.findall(r"^#\d+ +0x\w+ in (\w+)", section(output, "finish"), re.M) == ["descend"] * 41 + ["main"]


def test_lldb_prints_the_servers_trace_with_its_own_symbols():
    program = compile_program("programs/sorter.c", cc="musl-gcc", flags=("-O1", "-g", "-static"))
    with Server("127.0.0.1:0", program) as server:
        output = lldb(f"command script import {ROOT}/scripts/unspool_lldb.py", f"target create {program}",
                      f"gdb-remote {server.address}", "process handle SIGUSR1 --stop false", "breakpoint set -n write",
                      "continue", "unspool-bt all", "unspool-bt 1")
        assert len(server.requests("qXfer:unspool-backtrace")) == 2
    trace = output.partition("(lldb) unspool-bt all")[2]
    assert re.findall(r"`(\w+(?: \[inlined])?) at sorter.c:\d+", trace) == \
        ["on_signal", "difference [inlined]", "compare", "smallest", *["descend"] * 41, "main"], output
    assert "[emulation]" in trace and "end: outermost" in trace and "error: no backtrace" in trace
