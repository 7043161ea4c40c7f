"""A booted kernel under qemu-system, driven through its console."""
import os
import re
import select
import shutil
import socket
import subprocess
import time

from support.tools import require, run

PATIENCE = 240
GUEST_PORT = 2345


class Board:
    """Boots `machine` with `files` (board path to host path) as its only file system."""

    def __init__(self, machine, files, folder):
        self.machine, self.folder = machine, folder
        self.transcript, self.seen = "", 0
        kernel = machine.kernel()
        self.pack({**files, **{module.name: module for module in kernel.glob("*.ko")}})
        system, *options = machine.qemu.split()
        self.line = folder / "line"
        if machine.serial:
            options += ["-chardev", f"socket,id=line,path={self.line},server=on,wait=off", *machine.serial[0].split()]
        self.qemu = subprocess.Popen(
            [require(f"qemu-system-{system}"), "-m", "512", "-nodefaults", "-display", "none", "-no-reboot",
             "-serial", "stdio", *options, "-monitor", f"unix:{folder / 'monitor'},server=on,wait=off",
             "-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:0-:{GUEST_PORT}", "-device", machine.network,
             "-kernel", kernel / "kernel", "-initrd", folder / "initrd",
             "-append", f"console={machine.console} quiet panic=-1 cryptomgr.notests"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        try:
            self.expect("init: ready")
            self.address = f"127.0.0.1:{self.forwarded_port()}"
        except BaseException:
            self.close()
            raise

    def pack(self, files):
        root = self.folder / "root"
        for name, source in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / name)
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        run(require("cpio"), "-o", "-H", "newc", "-O", self.folder / "initrd", input=names, cwd=root)

    def forwarded_port(self):
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(PATIENCE)
            monitor.connect(str(self.folder / "monitor"))
            monitor.sendall(b"info usernet\n")
            for line in monitor.makefile(errors="replace"):
                if match := re.search(r"HOST_FORWARD\]\s+\d+\s+127.0.0.1\s+(\d+)", line):
                    return match[1]
        raise AssertionError("QEMU names no forwarded port")

    def close(self):
        self.qemu.kill()
        self.qemu.communicate()

    def expect(self, pattern, since=None):
        """Waits for a console line that matches, after the last one that did or after the offset `since`."""
        deadline = time.monotonic() + PATIENCE
        wanted = re.compile(f"(?:{pattern}).*\n")
        while not (match := wanted.search(self.transcript, self.seen if since is None else since)):
            ready = select.select([self.qemu.stdout], [], [], max(deadline - time.monotonic(), 0))[0]
            more = ready and os.read(self.qemu.stdout.fileno(), 65536)
            assert more, f"the board never said {pattern!r}:\n{self.transcript[-3000:]}"
            self.transcript += more.decode(errors="replace").replace("\r", "")
        self.seen = max(self.seen, match.end())
        return match

    def start(self, *command):
        """Starts a program on the board, and gives its process id."""
        self.qemu.stdin.write(" ".join(map(str, command)).encode() + b"\n")
        self.qemu.stdin.flush()
        return int(self.expect(r"init: started (\d+)")[1])

    def wait(self, pid):
        """The program's wait status, and what the console showed while it ran."""
        start = self.transcript.rindex(f"init: started {pid}\n")
        end = self.expect(rf"init: {pid} ended with (\w+)", since=start)
        return int(end[1], 16), self.transcript[start:end.start()]
