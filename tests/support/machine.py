"""A small x86-64 target for scripted stubs, and parts of target descriptions."""
import struct

from support.debugging import symbol_address
from support.stubs import Stub, paged
from support.tools import UNSPOOL, backtrace, compile_program, functions, run

STACK = 0x7ffe00001000
NAMES = "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip".split()
EXPECTED = ["leaf", *["again"] * 300, "_start"]
FEATURES = r"qXfer:features:read:{}:(\w+),(\w+)"


class Machine:
    """tests/programs/nested.S, stopped in `leaf` under 300 calls. Only its stack can be read, from SP up."""

    def __init__(self):
        self.program = compile_program("programs/nested.S", flags=["-nostdlib", "-static"])
        symbols = {name: symbol_address(self.program, name) for name in ("leaf", "again")}
        returns = [symbols["leaf"] - 1] * 300 + [symbols["again"] - 1]
        self.sp = STACK + 24
        self.stack = b"".join(struct.pack("<Q", address) for address in returns)
        self.registers = {**dict.fromkeys(NAMES, 0), "rsp": self.sp, "rip": symbols["leaf"]}

    def hex_of(self, *names):
        return "".join(struct.pack("<Q", self.registers[name]).hex() for name in names)

    def read(self, match, most=1 << 20):
        offset, size = int(match[1], 16) - self.sp, int(match[2], 16)
        return self.stack[offset:offset + min(size, most)].hex() if 0 <= offset < len(self.stack) else "E01"

    def script(self, changes):
        plain = {r"\?": "S05", "g": self.hex_of(*NAMES), r"m(\w+),(\w+)": self.read}
        return {**changes, **{pattern: reply for pattern, reply in plain.items() if pattern not in changes}}

    def trace(self, changes, *options):
        with Stub(self.script(changes)) as self.stub:
            return backtrace("--remote", self.stub.address, "--exe", self.program, *options)

    def assert_whole(self, changes):
        assert functions(self.trace(changes)["threads"][0]) == EXPECTED

    def failure(self, changes, *options, **settings):
        with Stub(self.script(changes)) as self.stub:
            result = run(UNSPOOL, "bt", "--remote", self.stub.address, "--exe", self.program, *options, check=False,
                         **settings)
        assert result.returncode == 1 and result.stdout == "" and result.stderr.count("\n") == 1, result
        return result.stderr


def described(*documents):
    """A script that offers target.xml, then part1.xml and so on."""
    names = ["target.xml", *(f"part{number}.xml" for number in range(1, len(documents)))]
    return {"qSupported.*": "PacketSize=100;qXfer:features:read+",
            **{FEATURES.format(name): paged(text) for name, text in zip(names, documents)}}


def feature(name, *registers):
    return f'<feature name="org.gnu.gdb.{name}">{"".join(registers)}</feature>'


def register(name, bits=64, more=""):
    return f'<reg name="{name}" bitsize="{bits}" {more}/>'
