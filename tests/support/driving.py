"""Driving a program through the server one packet at a time, as gdb would."""
import re
import time
from pathlib import Path

from support.debugging import TIMEOUT, Client, hex_text
from support.tools import compile_program

GDB_FEATURES = "multiprocess+;swbreak+;hwbreak+;vContSupported+;no-resumed+;error-message+"
EVERY_SIGNAL = ";".join(f"{number:x}" for number in range(1, 0x97) if number != 5)


def fixed_program(name, *flags):
    """A test program whose symbols' values are their addresses."""
    return compile_program(f"programs/{name}.c", flags=("-O2", "-g", "-pthread", "-no-pie", *flags))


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


def status_field(pid, name):
    return re.search(rf"^{name}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def wait_until(condition):
    """For states that the kernel announces to nobody."""
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
