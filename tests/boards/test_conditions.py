"""Compiled conditions on a booted AArch64 kernel, whose CPU has SVE and BTI."""
import re
import signal

import pytest

from boards.board import GUEST_PORT, Board
from boards.machines import MACHINES, cross_build
from support.debugging import gdb
from support.tools import compile_program

pytestmark = [pytest.mark.boards, pytest.mark.timeout(3600)]

SERVER = ("/server", "--once", "--allow=10.0.2.2")
LISTEN = f"10.0.2.15:{GUEST_PORT}"


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    machine = MACHINES["aarch64-sve"]
    options = dict(cc=f"{machine.triple}-gcc")
    files = {
        "init": compile_program("boards/programs/init.c", flags=("-O1", "-static"), **options),
        "server": cross_build(machine.triple) / "bin" / "unspool-server",
        "hot": compile_program("programs/hot.c", flags=("-O2", "-g", "-pthread", "-fexceptions", "-static"), **options),
    }
    booted = Board(machine, files, tmp_path_factory.mktemp("board"))
    booted.program = files["hot"]
    yield booted
    booted.close()


def drive(board, *commands):
    board.expect("Listening on")
    return gdb("set remotetimeout 120", f"target remote {board.address}", *commands, program=board.program,
               gdb="gdb-multiarch")


def debug(board, arguments, *commands):
    """Runs the program to its end after the commands."""
    server = board.start(*SERVER, LISTEN, "/hot", arguments)
    output = drive(board, *commands, "break done", "continue", "monitor conditions", "continue")
    status, console = board.wait(server)
    assert status == 0 and "sound" in console and "exited normally" in output, console + output
    return output, console


def test_the_user_cannot_tell(board):
    output, console = debug(board, "count 300000", "x/2xw &site", "tbreak *&site", "continue",
                            "set var $z9.d.u[3] = 1234567", "break *&site if $x0 == 250000", "continue", "print $x0",
                            "print $z9.d.u[3]", "bt", "set breakpoint always-inserted on", "x/2xw &site", "stepi",
                            "print $pc == &after_site")
    assert re.findall(r"^\$\d = (.*)", output, re.M) == ["250000", "1234567", "1"], output
    dumps = re.findall(r"^0x\w+ <\w+(?:\+\d+)?>:\t(0x.*)", output, re.M)
    assert len(dumps) == 2 and dumps[0] == dumps[1] and re.search(r"#0 .* mix.*\n#1 .*\b(pass|count)\b", output), output
    assert "in the program" in output and "\njump\n" in console


@pytest.mark.parametrize("arguments, site, verdict", [
    ("signals 2", "site", "in the program"),
    pytest.param("fault", "load_site", "in the program", marks=pytest.mark.full),
    ("throw", "call_site", "in the program"),
    pytest.param("family", "site", "in the program", marks=pytest.mark.full),
    pytest.param("confined 150", "site", "seccomp", marks=pytest.mark.full),
    ("count 150", "landing_site", "indirect branches"),
])
def test_the_program_cannot_tell(board, arguments, site, verdict):
    assert verdict in debug(board, arguments, "handle SIGSEGV nostop", f"break *&{site} if $x0 < 0")[0]


def test_a_condition_that_faults_stops_and_loses_no_handler(board):
    output, console = debug(board, "dangle", "break *&site if *pointer == 1", "continue", "continue")
    assert output.count("Cannot access memory") == 2 and "SIGSEGV" not in output and "\njump\n" in console, output


def test_the_program_outlives_a_server_that_is_killed(board):
    program = board.start("/hot", "outlive")
    board.expect("ready")
    server = board.start(*SERVER, "--attach", LISTEN, program)
    drive(board, "break *&site if $x0 < 0", "continue")
    assert board.wait(server)[0] == signal.SIGKILL
    status, console = board.wait(program)
    assert status == 0 and "no jump" in console, console
