"""`unspool serve --remote` in front of a plain gdbserver."""
import re

import pytest

from support.debugging import Server, gdb, lldb
from support.tools import UNSPOOL, compile_program, require

SOURCE = "programs/bare_chain.c"
CHAIN = ["inner", "middle", "outer", "main"]


def relaying(program, *options):
    # gdbserver spins for ever if its client dies.
    stub = f"| timeout -s KILL 240 {require('gdbserver')} - {program} 2>/dev/null"
    return Server("127.0.0.1:0", "--remote", stub, *options, program=(UNSPOOL, "serve"))


def untabled(*flags):
    return compile_program(SOURCE, flags=("-O2", "-fno-asynchronous-unwind-tables", "-fomit-frame-pointer", *flags))


@pytest.mark.parametrize("flags", [(), ("-static",)])
@pytest.mark.parametrize("options", [(), ("--no-synthesis",)])
def test_gdb_gets_tables_and_the_rest_passes_through(flags, options):
    program = untabled(*flags)
    with relaying(program, *options) as server:
        output = gdb(f"target remote {server.address}", "break inner", "continue", "bt", "monitor bt", "monitor help",
                     "continue", program=program)
    assert (re.findall(r"^#\d+ +0x\w+ in (\S+)", output, re.M) == CHAIN) == (not options)
    assert re.findall(r"^  #\d +0x\w+ +(\w+)", output, re.M)[:4] == CHAIN
    assert "Quit GDBserver" in output and "exited normally" in output


def test_lldb_runs_a_program_to_its_end():
    program = untabled()
    with relaying(program) as server:
        output = lldb(f"target create {program}", f"gdb-remote {server.address}", "b inner", "continue", "bt",
                      "continue")
    assert re.findall(r"frame #\d: \w+ \w+`(\w+)", output.split("(lldb) bt")[1])[:4] == CHAIN
    assert "exited with status = 0" in output
