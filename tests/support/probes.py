"""Stubs that answer as the sources of other probes say that they do, and what a stub is asked."""
import re
import socket
import threading

from support.chips import connect
from support.debugging import Client, gdb
from support.relay import Relay
from support.tools import UNSPOOL

FEATURES = {
    "pyocd": "qXfer:features:read+;qXfer:threads:read+;QNonStop+;PacketSize=800;qXfer:memory-map:read+",
    "probe-rs": "PacketSize=1000;vContSupported+;multiprocess+;qXfer:features:read+;qXfer:memory-map:read+",
    "black magic": "PacketSize=400;qXfer:memory-map:read+;qXfer:features:read+",
}


class OtherProbe:
    """QEMU's stub with another probe's features. `answers` overrides the reply to a request that starts with a key."""

    def __init__(self, chip, features, answers=()):
        self.chip, self.requests = chip, []
        self.answers = {"qSupported": features, "qXfer:threads": "", "qXfer:memory-map": "", "D": "OK", "c": None,
                        "qSymbol": "OK", **dict(answers)}
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(chip.directory / "probe"))
        self.listener.listen()
        self.address = f"unix:{chip.directory / 'probe'}"
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def serve(self):
        with self.listener, Client(self.listener.accept()[0]) as peer, connect(self.chip.stub) as qemu:
            while (request := peer.receive()) is not None:
                self.requests.append(request)
                key = next((key for key in self.answers if request.startswith(key)), None)
                reply = self.answers[key] if key else qemu.ask(request)
                if reply is not None:
                    peer.socket.sendall(b"+")
                    peer.send(reply)

    def finish(self):
        self.thread.join()
        return self.requests


def requests_of_gdb(chip, is_served, *commands):
    """The requests that reach the chip's stub while gdb runs some commands, directly or through `unspool serve`."""
    with connect(chip.stub) as stub, Relay(stub.socket) as tap:
        link = f"| {UNSPOOL} serve - --remote {tap.address} --exe {chip.elf}" if is_served else tap.address
        gdb("set osabi none", f"target remote {link}", *commands, "disconnect", program=chip.elf, gdb="gdb-multiarch")
        return re.findall(rb"\$([^#]*)#", tap.requests)


def requests_of_step(chip, is_served):
    few, many = (len(requests_of_gdb(chip, is_served, *["stepi"] * count)) for count in (1, 22))
    return (many - few) / 21
