"""The Xtensa decoder against the ESP8266's objdump: the C library, and random instructions."""
import re

import pytest

from decoders.oracle import Expected, Flow, Port, check_file, check_lines, disassemble
from decoders.words import random_words, split

pytestmark = pytest.mark.cross

FLOWS = {"ret": Flow.RETURN, "rfe": Flow.RETURN, "rfde": Flow.RETURN, "rfi": Flow.RETURN, "rfdo": Flow.RETURN,
         "rfdd": Flow.RETURN, "jx": Flow.JUMP_INDIRECT, "ill": Flow.TRAP, "break": Flow.TRAP}
STORE_SIZES = {"s8i": 1, "s16i": 2, "s32i": 4}
WRITES_NOTHING = re.compile(r"wsr|wer|ss[arl]|[dier]sync|memw|extw|nop|waiti")


def expect(line):
    """objdump prints `excw` for whatever this core lacks, and no operands for `rer`."""
    mnemonic, operands = split(line)
    name = mnemonic.split(".")[0]
    if name in ("", "excw", "rer") or name == "ill" and int("".join(line.groups), 16) not in (0, 0xf06d):
        return None
    if name in FLOWS:
        return Expected((FLOWS[name],), may_write=())
    if name in ("syscall", "simcall"):
        return Expected((Flow.SYSTEM_CALL,))
    if name == "callx0":
        return Expected((Flow.CALL_INDIRECT,), writes={"a0"}, may_write=())
    if name == "call0":
        return Expected((Flow.CALL,), int(operands[0], 16), False, {"a0"}, ())
    if name[0] in "bj":
        return Expected((Flow.JUMP,), int(operands[-1], 16), name != "j", may_write=())
    if name in STORE_SIZES:
        stores = [(operands[1], int(operands[2], 0), STORE_SIZES[name])]
        return Expected(may_write=(), check=lambda found: found.stores != stores and f"stores {found.stores}")
    if "tlb" in name:
        return Expected(writes={operands[0]} if name[0] in "rp" else ())
    return Expected(writes=() if WRITES_NOTHING.match(name) else {operands[0]}, may_write=())


PORT = Port("xtensa-call0", ("xtensa-lx106-elf-objdump",), expect)


def test_c_library():
    check_file(PORT, "/usr/lib/xtensa-lx106-elf/lib/libc.a", at_least=10000)


def test_random_instructions(tmp_path):
    words = [word for word in random_words(40000, (0xf, 0xf0, 0xf00, 0xf000, 0xf0000, 0xf00000)) if word & 15 < 14]
    path = tmp_path / "code"
    path.write_bytes(b"".join(word.to_bytes(4, "little")[:3 if word & 15 < 8 else 2] for word in words))
    options = "-D", "-z", "-b", "binary", "-m", "xtensa", "-EL", "--adjust-vma=0x8000000"
    check_lines(PORT, disassemble(PORT, path, *options), 8000)
