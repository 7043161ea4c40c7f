"""Attaching, breaking and detaching again and again must leave a busy program unharmed."""
import random
from pathlib import Path

import pytest

from support.debugging import Server, symbol_address
from support.driving import EVERY_SIGNAL, NEVER, connect, fixed_program, stopped_thread
from support.scenes import status_field
from support.tools import SEED


def run_to_breakpoint(client):
    """Lets go of each child on the way, as gdb does."""
    reply = client.ask("vCont;c")
    while "swbreak:" not in reply:
        assert reply.startswith("T05fork:p"), reply
        assert client.ask("D;" + reply[len("T05fork:p"):].split(".")[0]) == "OK"
        reply = client.ask("vCont;c")
    return reply


def break_and_step(client, address, choices):
    assert client.ask(f"Z0,{address:x},1") == "OK"
    for _ in range(choices.randint(1, 3)):
        thread = stopped_thread(run_to_breakpoint(client))
    if choices.random() < 0.5:
        assert client.ask(f"z0,{address:x},1") == "OK"
        assert client.ask(f"vCont;s:{thread}").startswith("T")


def pass_and_interrupt(client, address, choices):
    assert client.ask(f"Z0,{address:x},1;{NEVER}") == "OK"
    assert client.ask(f"Z0,{address + 3:x},1") == "OK"
    run_to_breakpoint(client)
    assert client.ask(f"z0,{address + 3:x},1") == "OK"
    client.send("vCont;c")
    client.socket.sendall(b"\x03")
    assert client.receive().startswith("T")


def executable_maps(pid):
    return [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if " r-xp " in line]


@pytest.mark.parametrize("rounds", [60, pytest.param(1000, marks=[pytest.mark.full, pytest.mark.timeout(1800)])])
def test_attach_break_and_detach(spawn, rounds):
    program = fixed_program("churn", "-fcf-protection=none")
    address = symbol_address(program, "square")
    target = spawn(program)
    assert target.stdout.readline() == "running\n"
    maps = executable_maps(target.pid)
    choices = random.Random(SEED)
    with Server("127.0.0.1:0", mode=["--multi"]) as server:
        for _ in range(rounds):
            with connect(server.port, *choices.choice([[], ["fork-events+"]])) as client:
                assert client.ask("QPassSignals:" + EVERY_SIGNAL) == "OK"
                assert client.ask(f"vAttach;{target.pid:x}").startswith("T00")
                choices.choice([break_and_step, pass_and_interrupt])(client, address, choices)
                assert client.ask(f"D;{target.pid:x}") == "OK"
            print(file=target.stdin, flush=True)
            assert target.stdout.readline() == "running\n"
    assert status_field(target.pid, "TracerPid") == "0"
    assert executable_maps(target.pid) == maps
    assert target.communicate()[0] == "wrong 0, signals lost 0, payload lost 0\n"
