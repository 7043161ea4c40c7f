"""A running unspool-server, and the clients that talk to it: gdb, lldb, and a bare one for single packets."""
import os
import re
import select
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from support.tools import SERVER, require, run

TIMEOUT = 120


class Server:
    """`with Server("127.0.0.1:0", program) as server` returns once it listens, and ends it afterwards."""

    def __init__(self, *arguments, mode=(), prefix=(), program=(SERVER,), **options):
        self.directory = tempfile.TemporaryDirectory()
        self.log = Path(self.directory.name) / "packets"
        command = [*prefix, *program, *mode, "--debug", f"--debug-file={self.log}", *arguments]
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
        self.process = subprocess.Popen([str(word) for word in command], text=True, errors="replace", **options)
        self.output = ""  # the server's and its program's
        self.ended = False
        self.expected_status = 0
        self.changed = threading.Condition()
        threading.Thread(target=self._gather, daemon=True).start()

    def _gather(self):
        for line in self.process.stdout:
            with self.changed:
                self.output += line
                self.changed.notify_all()
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def expect(self, pattern):
        """Waits for output that matches, and returns the match."""
        with self.changed:
            self.changed.wait_for(lambda: self.ended or re.search(pattern, self.output), TIMEOUT)
            match = re.search(pattern, self.output)
        assert match, f"no {pattern!r} in:\n{self.output}"
        return match

    def __enter__(self):
        try:
            port = self.expect(r"Listening on (?:port (\d+))?|Remote debugging using")[1]
        except AssertionError:
            self.process.kill()
            raise
        self.port = int(port) if port else None
        self.address = f"127.0.0.1:{port}"
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        try:
            status = self.process.wait(TIMEOUT)
        finally:
            self.process.kill()
            if exception[0]:
                print("The last packets:", *(line[:200] for line in self.log.read_text().splitlines()[-30:]), sep="\n")
            self.directory.cleanup()
        assert exception[0] or status == self.expected_status, f"the server ended with {status}:\n{self.output}"

    def helpers(self):
        """The descendants of a server that has attached: its tracer, and then any watcher."""
        pids = [self.process.pid]
        for pid in pids:
            pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        return pids[1:]

    def end(self, number):
        """Signals such a server, and waits until all of it has gone. SIGKILL goes to the tracer, as the OOM killer's
        would, and so leaves the program to the watcher."""
        helpers = self.helpers()
        handles = [os.pidfd_open(pid) for pid in helpers]
        self.expected_status = 0 if number == signal.SIGTERM else -number
        os.kill(helpers[0] if number == signal.SIGKILL else self.process.pid, number)
        assert self.process.wait(TIMEOUT) == self.expected_status
        for handle in handles:
            assert select.select([handle], [], [], TIMEOUT)[0]
            os.close(handle)

    def packets(self, direction):
        return [line[3:] for line in self.log.read_text().splitlines() if line.startswith(direction + " ")]

    def requests(self, prefix=""):
        return [packet for packet in self.packets("<-") if packet.startswith(prefix)]

    def replies(self, containing=""):
        return [packet for packet in self.packets("->") if containing in packet]


def gdb_command(*commands, program=None, sysroot="/", gdb="gdb"):
    settings = [f"set sysroot {sysroot}", "set debuginfod enabled off", "set breakpoint pending on",
                "set remotetimeout 60"]
    return [require(gdb), "-nx", "-batch", *(word for setting in settings for word in ("-iex", setting)),
            *(word for command in commands for word in ("-ex", command)), *([program] if program else [])]


def lldb_command(*commands):
    settings = ["symbols.enable-external-lookup false", "plugin.process.gdb-remote.packet-timeout 60",
                "auto-confirm true", "stop-line-count-before 0", "stop-line-count-after 0"]
    return [require("lldb-19"), "--no-lldbinit", "--no-use-colors", "--batch",
            *(word for setting in settings for word in ("-O", f"settings set {setting}")),
            *(word for command in commands for word in ("-o", command))]


def transcript(command, **options):
    """What a debugger prints on both streams, in order. A failed test shows it too."""
    result = subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, errors="replace", timeout=2 * TIMEOUT, **options)
    if "PYTEST_CURRENT_TEST" in os.environ:
        print(result.stdout)
    return result.stdout


def gdb(*commands, **options):
    return transcript(gdb_command(*commands, **options))


def lldb(*commands):
    """lldb keeps copies of remote files under its home, so each run gets its own."""
    with tempfile.TemporaryDirectory() as home:
        return transcript(lldb_command(*commands), env={**os.environ, "HOME": home})


def frame(payload):
    payload = re.sub(rb"[$#}*]", lambda match: bytes([0x7d, match[0][0] ^ 0x20]), payload)
    return b"$%s#%02x" % (payload, sum(payload) % 256)


class Client:
    """Sends single packets, as text in which each character stands for one byte."""

    def __init__(self, peer):
        """`peer` is a port on loopback, or a connected socket."""
        self.socket = socket.create_connection(("127.0.0.1", peer), TIMEOUT) if isinstance(peer, int) else peer
        self.pending = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def send(self, packet):
        self.socket.sendall(frame(packet.encode("latin-1")))

    def receive(self):
        """The next packet, or None once the server has closed the connection."""
        while not (match := re.search(rb"\$([^#]*)#..", self.pending)):
            try:
                more = self.socket.recv(1 << 20)
            except ConnectionResetError:
                more = b""
            if not more:
                return None
            self.pending += more
        self.pending = self.pending[match.end():]
        payload = re.sub(rb"(?s)(.)\*(.)", lambda run: run[1] * (run[2][0] - 28), match[1])
        return re.sub(rb"(?s)\}(.)", lambda escape: bytes([escape[1][0] ^ 0x20]), payload).decode("latin-1")

    def ask(self, packet):
        self.send(packet)
        return self.receive()

    def read_object(self, name, annex="", page=0x10000):
        text = ""
        while True:
            reply = self.ask(f"qXfer:{name}:read:{annex}:{len(text):x},{page:x}")
            assert reply[:1] in ("m", "l"), reply
            text += reply[1:]
            if reply[0] == "l":
                return text


def hex_text(text):
    return os.fsencode(text).hex()


def symbol_address(program, name):
    return int(re.search(rf"^(\w+) \w {name}$", run(require("nm"), program).stdout, re.M)[1], 16)
