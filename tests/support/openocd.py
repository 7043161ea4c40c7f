"""The real OpenOCD, in front of a Cortex-M that QEMU runs.

OpenOCD clocks JTAG through its remote_bitbang adapter, on a unix socket. Behind that are a debug port, a memory port
and the core's debug registers, as the Arm Debug Interface (ADIv5) and the ARMv7-M manual describe them. OpenOCD listens
on nothing: its gdb port is a pipe.
"""
import contextlib
import select
import socket
import struct
import threading

from support.chips import connect
from support.tools import require

CPUID, AIRCR, DFSR = 0xe000ed00, 0xe000ed0c, 0xe000ed30
DHCSR, DCRSR, DCRDR, DEMCR = 0xe000edf0, 0xe000edf4, 0xe000edf8, 0xe000edfc
FP_CTRL, COMPARATORS = 0xe0002000, range(0xe0002008, 0xe0002020, 4)
FAULT_STATUS = range(0xe000ed04, 0xe000ed3c)
HALT_REQUESTED, HALT_AT_BREAKPOINT = 1, 2
XPSR, MSP, PSP = 16, 17, 18


class Core:
    """The debug registers, over QEMU's stub. That has no psp: in a handler, `psp` is what the core reports."""

    def __init__(self, stub, is_running, psp):
        self.client, self.psp = connect(stub), psp
        self.private = {CPUID: 0x412fc231, FP_CTRL: len(COMPARATORS) << 4, DFSR: HALT_REQUESTED}
        self.is_running, self.was_reset = False, False
        self.reads = []  # of memory and peripherals
        if is_running:
            self.resume()

    def breakpoints(self, letter):
        for value in (self.private.get(comparator, 0) for comparator in COMPARATORS):
            if value & 1:
                self.client.ask(f"{letter}0,{value & 0x1ffffffc | value >> 30 & 2:x},2")

    def resume(self):
        self.breakpoints("Z")
        self.client.send("c")
        self.is_running, self.private[DFSR] = True, 0

    def take_stop(self):
        self.private[DFSR] = HALT_AT_BREAKPOINT if self.client.receive().startswith("T05") else HALT_REQUESTED
        self.is_running = False
        self.breakpoints("z")

    def poll(self):
        if self.is_running and select.select([self.client.socket], [], [], 0)[0]:
            self.client.pending += self.client.socket.recv(4096)
            if b"$" in self.client.pending:
                self.take_stop()

    def halt(self):
        if self.is_running:
            self.client.socket.sendall(b"\3")
            self.take_stop()

    def ask(self, packet):
        """The bus serves a core that runs, and QEMU's stub does not."""
        was_running = self.is_running
        self.halt()
        reply = self.client.ask(packet)
        if was_running and self.private[DFSR] != HALT_AT_BREAKPOINT:
            self.resume()
        return reply

    def transfer_register(self, selector):
        number = selector & 0x7f
        if selector >> 16:
            if number <= XPSR:
                self.ask(f"P{25 if number == XPSR else number:x}={struct.pack('<I', self.private[DCRDR]).hex()}")
            return
        values = struct.unpack("<17I", bytes.fromhex(self.ask("g")))
        banked = {MSP: values[13], PSP: self.psp if values[XPSR] & 0x1ff else values[13]}
        self.private[DCRDR] = values[number] if number <= XPSR else banked.get(number, 0)

    def control(self, value):
        if value & 3 == 3:
            self.halt()
        elif not self.is_running and value & 5 == 5:
            self.client.ask("s")
            self.private[DFSR] = HALT_REQUESTED
        elif not self.is_running:
            self.resume()
        self.private[DHCSR] = value & 0xd

    def reset(self):
        self.halt()
        self.client.ask("qRcmd," + b"system_reset".hex())
        self.was_reset = True
        if not self.private.get(DEMCR, 0) & 1:
            self.resume()

    def read(self, address):
        """None for a bus error."""
        if address == DHCSR:
            self.poll()
            status = (1 << 24 if self.is_running else 0x20003) | self.was_reset << 25
            self.was_reset = False
            return 0x10000 | status | self.private.get(DHCSR, 0)
        if address >= 0xe0000000 and (address == DFSR or address not in FAULT_STATUS):
            return self.private.get(address, 0)
        self.reads.append(address)
        reply = self.ask(f"m{address:x},4")
        return int.from_bytes(bytes.fromhex(reply), "little") if len(reply) == 8 else None

    def write(self, address, size, lanes):
        actions = {DHCSR: self.control, DCRSR: self.transfer_register, DFSR: lambda value: None,
                   AIRCR: lambda value: self.reset() if value & 5 else None,
                   FP_CTRL: lambda value: self.private.update({FP_CTRL: len(COMPARATORS) << 4 | value & 1})}
        if address in actions:
            actions[address](lanes)
        elif address >= 0xe0000000:
            self.private[address] = lanes
        else:
            return self.ask(f"M{address:x},{size}:{struct.pack('<I', lanes)[address % 4:][:size].hex()}") == "OK"
        return True


class DebugPort:
    """A JTAG-DP with one AHB-AP."""

    STICKY_ERROR = 1 << 5

    def __init__(self, core):
        self.core = core
        self.control = self.select = self.csw = self.tar = self.result = self.sticky = 0

    def access_memory(self, address, value):
        size = 1 << (self.csw & 3)
        outcome = self.core.read(address & ~3) if value is None else self.core.write(address, size, value) or None
        self.sticky |= self.STICKY_ERROR if outcome is None else 0
        self.result = outcome or 0

    def access_port(self, register, value):
        """`value` is None for a read."""
        self.result = {0x00: self.csw | 0x40, 0x04: self.tar, 0xf8: 0xe00ff003, 0xfc: 0x24770011}.get(register, 0)
        if register == 0x00 and value is not None:
            self.csw = value & ~0x20  # no packed transfers
        elif register == 0x04 and value is not None:
            self.tar = value
        elif register == 0x0c:
            self.access_memory(self.tar, value)
            self.tar += 1 << (self.csw & 3) if self.csw & 0x10 else 0
        elif register >> 4 == 1:
            self.access_memory(self.tar & ~15 | register & 12, value)

    def scan(self, is_access_port, bits):
        register, value = (bits & 6) << 1, None if bits & 1 else bits >> 3
        if is_access_port and self.select >> 24:
            self.result = 0
        elif is_access_port:
            self.access_port(register | self.select & 0xf0, value)
        elif value is None:
            powered = self.control & 0x50000000
            self.result = {4: self.control & 0xf00 | powered | powered << 1 | self.sticky, 8:
                           self.select}.get(register, 0)
        elif register == 4:
            self.control, self.sticky = value, self.sticky & ~value
        elif register == 8:
            self.select = value


class Tap:
    """IEEE 1149.1's state machine. Each state leads to one of two, by TMS."""

    NEXT = {
        "reset": ("idle", "reset"), "idle": ("idle", "select-d"), "select-d": ("capture-d", "select-i"), "select-i":
        ("capture-i", "reset"), **{
            f"{state}-{kind}": tuple(name.format(kind) for name in following)
            for kind in "di" for state, following in {
                "capture": ("shift-{}", "exit1-{}"), "shift": ("shift-{}", "exit1-{}"),
                "exit1": ("pause-{}", "update-{}"), "pause": ("pause-{}", "exit2-{}"),
                "exit2": ("shift-{}", "update-{}"), "update": ("idle", "select-d")}.items()}}
    ABORT, DPACC, APACC, IDCODE = 8, 10, 11, 14
    ID = 0x4ba00477

    def __init__(self, port):
        self.port, self.state, self.instruction, self.bits, self.length = port, "reset", self.IDCODE, 0, 1

    def clock(self, tms, tdi):
        if self.state in ("shift-d", "shift-i"):
            self.bits = self.bits >> 1 | tdi << self.length - 1
        elif self.state == "capture-i":
            self.bits, self.length = 1, 4
        elif self.state == "capture-d":
            self.bits, self.length = (self.ID, 32) if self.instruction == self.IDCODE else \
                (self.port.result << 3 | 2, 35) if self.instruction in (self.ABORT, self.DPACC, self.APACC) else (0, 1)
        self.state = self.NEXT[self.state][tms]
        if self.state in ("reset", "update-i"):
            self.instruction = self.IDCODE if self.state == "reset" else self.bits
        elif self.state == "update-d" and self.instruction in (self.DPACC, self.APACC):
            self.port.scan(self.instruction == self.APACC, self.bits)

    def serve(self, connection):
        """A digit sets TCK, TMS and TDI, and R reads TDO."""
        tck = 0
        while commands := connection.recv(1 << 16):
            replies = bytearray()
            for command in commands:
                if command == 0x52:
                    replies.append(0x30 | self.bits & 1)
                elif 0x30 <= command <= 0x37:
                    if command & 4 and not tck:
                        self.clock(command >> 1 & 1, command & 1)
                    tck = command & 4
            connection.sendall(replies)


class OpenOcd:
    """Takes over a HaltedChip's stub. `address` is for one `--remote` or `target remote`, and starts OpenOCD."""

    def __init__(self, chip, is_running=False, psp=0, target_options="", commands=()):
        self.core = Core(chip.stub, is_running, psp)
        self.log = chip.directory / "openocd.log"
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(chip.directory / "jtag"))
        listener.listen()
        script = chip.directory / "openocd.cfg"
        script.write_text("\n".join([
            f"log_output {self.log}", "gdb_port pipe", "telnet_port disabled", "tcl_port disabled",
            "adapter driver remote_bitbang", "remote_bitbang port 0", f"remote_bitbang host {chip.directory / 'jtag'}",
            "transport select jtag", f"jtag newtap chip cpu -irlen 4 -expected-id {Tap.ID:#x}",
            "dap create chip.dap -chain-position chip.cpu",
            f"target create chip.cpu cortex_m -dap chip.dap {target_options}", "cortex_m reset_config sysresetreq",
            *commands, ""]))
        self.address = f"| {require('openocd')} -f {script} 2>/dev/null"
        self.thread = threading.Thread(target=self.serve, args=(listener,), daemon=True)
        self.thread.start()

    def serve(self, listener):
        with listener, listener.accept()[0] as connection, self.core.client, contextlib.suppress(ConnectionError):
            Tap(DebugPort(self.core)).serve(connection)

    def finish(self):
        """Waits for OpenOCD to have gone, and gives the core as it was left."""
        self.thread.join()
        return self.core
