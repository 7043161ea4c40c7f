"""Driving a program through the server one packet at a time, as gdb would."""
import os
import re

from support.debugging import Client, hex_text
from support.tools import compile_program

GDB_FEATURES = "multiprocess+;swbreak+;hwbreak+;vContSupported+;no-resumed+;error-message+"
EVERY_SIGNAL = ";".join(f"{number:x}" for number in range(1, 0x97) if number != 5)


def fixed_program(name, *flags):
    """A test program whose symbols' values are their addresses."""
    return compile_program(f"programs/{name}.c", flags=("-O2", "-g", "-pthread", "-no-pie", *flags))


def failing(**settings):
    """An environment in which the server's calls fail, as programs/fail_calls.c says."""
    shim = compile_program("programs/fail_calls.c", flags=("-O2", "-D_GNU_SOURCE", "-shared", "-fPIC"))
    return {**os.environ, "LD_PRELOAD": str(shim), **{name: str(value) for name, value in settings.items()}}


def connect(port, *features):
    client = Client(port)
    client.ask(";".join(("qSupported:" + GDB_FEATURES, *features)))
    client.ask("QStartNoAckMode")
    return client


def stopped_thread(reply):
    return re.search(r"thread:(p\w+\.\w+);", reply)[1]


def bytecode(code):
    return f"X{len(code) // 2:x},{code}"


NEVER = bytecode("220027")  # const8 0, end


def print_command(text):
    """The option of a Z0 packet that prints `text` and a newline."""
    form = hex_text(text + "\\n") + "00"
    return "cmds:0," + bytecode(f"220022003400{len(form) // 2:04x}{form}27")
