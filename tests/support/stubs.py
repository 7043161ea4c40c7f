"""Stubs for `unspool bt --remote` to talk to: real ones, and a scripted one that can stand in front of them."""
import contextlib
import re
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from support.debugging import TIMEOUT, Client, frame


class AcknowledgingClient(Client):
    def receive(self):
        reply = super().receive()
        with contextlib.suppress(OSError):
            self.socket.sendall(b"+")
        return reply


class Stub:
    """Serves one connection at `address`. `script` maps patterns to replies: text, bytes for the wire as they are, or a
    function of the match that gives either. Anything else goes to `upstream`, or is unknown."""

    def __init__(self, script=None, upstream=None):
        self.script = {"QStartNoAckMode": "OK", **(script or {})}
        self.upstream = upstream
        self.requests = []
        self.directory = tempfile.TemporaryDirectory()
        self.address = f"unix:{self.directory.name}/stub"
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(self.address[len("unix:"):])
        self.listener.listen()
        self.thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *exception):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join(TIMEOUT)
        self.listener.close()
        self.directory.cleanup()

    def answer(self, request):
        for pattern, reply in self.script.items():
            if match := re.fullmatch(pattern, request, re.S):
                return reply(match) if callable(reply) else reply
        return self.upstream.ask(request) if self.upstream else ""

    def _serve(self):
        with contextlib.suppress(OSError), Client(self.listener.accept()[0]) as peer:
            while (request := peer.receive()) is not None:
                self.requests.append(request)
                reply = self.answer(request)
                if reply is None:
                    return
                peer.socket.sendall(reply if isinstance(reply, bytes) else b"+" + packet(reply))

    def reads(self):
        """The ranges of memory that were asked for."""
        matches = (re.fullmatch(r"[mx](\w+),(\w+)", request) for request in self.requests)
        return [range(int(match[1], 16), int(match[1], 16) + int(match[2], 16)) for match in matches if match]


def packet(text):
    return frame(text.encode("latin-1"))


def paged(document):
    """A script's reply to a qXfer pattern whose last two groups are the offset and the length."""
    def page(match):
        offset, length = (int(group, 16) for group in match.groups()[-2:])
        return ("m" if offset + length < len(document) else "l") + document[offset:offset + length]
    return page


@contextlib.contextmanager
def piped_stub(*command):
    """A client of a stub that talks on its standard input and output."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen([str(word) for word in command], stdin=theirs, stdout=theirs)
    try:
        with AcknowledgingClient(ours) as client:
            yield client
        process.wait(TIMEOUT)
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def emulated(emulator, *arguments):
    """A client of qemu-user's stub, with the program at its first instruction."""
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as connection:
        path = Path(directory) / "stub"
        process = subprocess.Popen([str(word) for word in (emulator, "-g", path, *arguments)], cwd=directory)
        try:
            # QEMU gives no sign that it listens.
            while connection.connect_ex(str(path)) != 0:
                assert process.poll() is None
                time.sleep(0.01)
            yield AcknowledgingClient(connection)
        finally:
            process.kill()
            process.wait()


def run_to_fault(client):
    """Passes other signals on, and gives the stop reply for SIGSEGV."""
    stop = client.ask("c")
    while not stop.startswith("T0b"):
        assert stop[0] == "T", stop
        stop = client.ask("vCont;C" + stop[1:3])
    return stop
