"""Each kind of EXIDX entry and opcode, as the assembler writes it, applied to a stack whose words are their offsets."""
import struct

import pytest

from support.debugging import symbol_address
from support.tools import backtrace, require, run

pytestmark = pytest.mark.cross

STACK = 0x7000000
FRAME_POINTER = 0x40

SOURCE = """
    .syntax unified
    .thumb
    .fpu neon
    .global __aeabi_unwind_cpp_pr0, __aeabi_unwind_cpp_pr1, __aeabi_unwind_cpp_pr2, _start
    .macro function name
    .thumb_func
\\name: .fnstart
    .endm
    function _start
    .cantunwind
    bl subject
back: nop
__aeabi_unwind_cpp_pr0: __aeabi_unwind_cpp_pr1: __aeabi_unwind_cpp_pr2: routine: nop
    .fnend
    function subject
    {directives}
    nop
    .fnend
"""


def unwind(directives, tmp_path, return_offset=0):
    elf = tmp_path / "program"
    run(require("arm-linux-gnueabihf-gcc"), "-xassembler", "-", "-nostdlib", "-static", "-o", elf,
        input=SOURCE.replace("{directives}", directives))
    back = symbol_address(elf, "back") | 1
    words = [back if offset == return_offset else STACK + offset + 0x100 for offset in range(0, 0x2000, 4)]
    (tmp_path / "stack").write_bytes(struct.pack(f"<{len(words)}I", *words))
    registers = {"pc": symbol_address(elf, "subject") & ~1, "cpsr": 0x20, "sp": STACK, "r7": STACK + FRAME_POINTER,
                 "lr": back if return_offset is None else 0}
    return backtrace("--methods=cfi", "--exe", elf, f"--memory={STACK:x}={tmp_path / 'stack'}",
                     *(f"--set-register={name}={value:x}" for name, value in registers.items()))["threads"][0]


@pytest.mark.parametrize("directives, return_offset, size", [
    ("", None, 0),
    (".pad #8", None, 8),
    (".save {r4-r7, lr}; .pad #24", 40, 44),
    (".save {r4, r9, lr}", 8, 12),
    (".save {r0-r3}; .save {lr}; .pad #4", 4, 24),
    (".save {lr}; .pad #0x1000", 0x1000, 0x1004),
    (".save {r7, lr}; .pad #16; .setfp r7, sp, #8", FRAME_POINTER + 12, FRAME_POINTER + 16),
    (".save {r4, lr}; .vsave {d8-d10}", 28, 32),
    (".save {r4, lr}; .vsave {d16-d17}; .vsave {d0}", 28, 32),
    (".save {r4, lr}; .save {d8-d9}", 24, 28),
    (".save {r4, lr}; .unwind_raw 20, 0xc0, 0xc7, 0x07", 24, 28),
    (".save {r4, lr}; .unwind_raw 0, 0x41, 0x01", 4, 8),
    (".personalityindex 2; .save {r4, r6, lr}; .vsave {d8}; .pad #0x400", 0x410, 0x414),
    (".personality routine; .save {r4, r6, lr}; .vsave {d8}; .pad #0x400", 0x410, 0x414),
    (".save {r12, sp, lr, pc}", 12, 0x104),
])
def test_entry(directives, return_offset, size, tmp_path):
    frames = unwind(directives, tmp_path, return_offset)["frames"]
    assert [(frame["method"], int(frame["sp"], 16) - STACK) for frame in frames] == [("registers", 0), ("exidx", size)]


@pytest.mark.parametrize("directives", [
    ".cantunwind", ".unwind_raw 0, 0x80, 0x00", ".unwind_raw 0, 0x9d", ".unwind_raw 0, 0xb1, 0x10",
    ".unwind_raw 0, 0xff", ".unwind_raw 0, 0xb2, 0xff, 0xff, 0xff, 0xff, 0x7f"])
def test_entry_that_says_nothing_or_nonsense(directives, tmp_path):
    thread = unwind(directives, tmp_path, None)
    assert len(thread["frames"]) == 1 and thread["end"] == "no-method"
