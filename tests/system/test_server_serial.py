"""Debugging over a serial line that damages what it carries."""
import re
import termios

from support.debugging import TIMEOUT, Server, gdb, lldb
from support.relay import NoisyLine
from support.tools import compile_program

USUAL_TIMEOUT = "set remotetimeout 2"  # after which gdb sends a lost packet again


class Damage:
    """Applies each (pattern, replacement) once, in turn, and flips a bit in the middle of every ninth packet."""

    def __init__(self, *faults):
        self.faults = list(faults)
        self.packets = self.flips = 0

    def __call__(self, data):
        if self.faults and re.search(self.faults[0][0], data):
            return re.sub(*self.faults.pop(0), data, count=1)
        return re.sub(rb"(?<=\$)[^#]{4,}(?=#..)", self.flip, data)

    def flip(self, match):
        self.packets += 1
        payload = bytearray(match[0])
        if self.packets % 9 == 0:
            self.flips += 1
            payload[len(payload) // 2] ^= 0x80
        return bytes(payload)


def test_gdb_survives_corrupted_and_dropped_bytes():
    program = compile_program("programs/workshop.c", flags=("-O0", "-g", "-pthread"))
    to_server = Damage((rb"\$qAttached", b"qAttached"),  # a start
                       (rb"(\$Z0[^#]*)#", rb"\1"),  # an end
                       (rb"\$vCont;s", b"$vCnt;s"))  # a byte of a step
    to_gdb = Damage((rb"\+(?=\+*\$PacketSize)", b""),  # an acknowledgement
                    (rb"\$(T05[^#]*swbreak)", rb"\1"),  # the start of a stop, for which gdb waits without a timeout
                    (rb"(\$T05[^#]*)#", rb"\1"))  # the end of one
    with NoisyLine(to_server, to_gdb) as line, Server("--baud", "115200", line.ends[0], program) as server:
        assert termios.tcgetattr(line.pairs[0][1])[4] == termios.B115200
        output = gdb(USUAL_TIMEOUT, f"target remote {line.ends[1]}", "break inner", "continue", "next", "print watched",
                     "set var exit_code = 3", "monitor bt", "continue", program=program)
        assert not server.requests("QStartNoAckMode")
        assert server.process.wait(TIMEOUT) == 0
    assert not to_server.faults and not to_gdb.faults and to_server.flips > 5 and to_gdb.flips > 5
    assert "$1 = 21" in output and "exited with code 03" in output, output
    assert re.findall(r"0x\w+  (\w+)\+", output)[:3] == ["inner", "outer", "main"]


def test_non_stop_mode_survives_a_lost_notification():
    program = compile_program("programs/workshop.c", flags=("-O0", "-g", "-pthread"))
    to_gdb = Damage((rb"%Stop:T05", b"%Stop:T07"))
    with NoisyLine(Damage(), to_gdb) as line, Server(line.ends[0], program, "quit"):
        output = gdb("set non-stop on", f"target remote {line.ends[1]}", "break triple", "continue", "continue",
                     program=program)
    assert not to_gdb.faults and "triple (value=2)" in output and "exited with code 06" in output


def test_lldb_over_a_serial_line():
    program = compile_program("programs/workshop.c", flags=("-O0", "-g", "-pthread"))
    with NoisyLine(bytes, bytes) as line, Server(line.ends[0], program) as server:
        output = lldb(f"target create {program}", f"process connect -p gdb-remote serial://{line.ends[1]}",
                      "breakpoint set -n inner", "continue", "bt all", "continue")
        assert server.replies("W01")
    assert output.count("`worker") == 2 and "exited with status = 1" in output
