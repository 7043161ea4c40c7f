"""Facts about the CPU that a kernel puts in a core's notes. QEMU writes none of these, so the cores are laid out here
from a program's state under it."""
import struct

import pytest

from support.stubs import emulated, run_to_fault
from support.tools import backtrace, compile_program, functions, require
from truth.elf import Elf

pytestmark = pytest.mark.cross
NT_PRSTATUS, NT_ARM_PAC_MASK, NT_RISCV_VECTOR = 1, 0x406, 0x901
STACK_WORDS = 160


def words(reply, count):
    return list(struct.unpack_from(f"<{count}Q", bytes.fromhex(reply[:16 * count])))


def packed(values):
    return struct.pack(f"<{len(values)}Q", *values)


def state_at_fault(command, register_count, sp):
    with emulated(require(command[0]), *command[1:]) as client:
        run_to_fault(client)
        registers = words(client.ask("g"), register_count)
        replies = (client.ask(f"m{registers[sp] + 8 * index:x},8") for index in range(STACK_WORDS))
        return registers, [words(reply, 1)[0] for reply in replies if len(reply) == 16]


def note(name, kind, body):
    return struct.pack("<III8s", len(name) + 1, len(body), kind, name) + body


def write_core(path, program, registers, sp, stack, more_notes):
    status = struct.pack("<12xH18xI76x", 11, 1) + packed(registers) + bytes(8)
    notes = note(b"CORE", NT_PRSTATUS, status) + more_notes
    start = 64 + 2 * 56
    path.write_bytes(struct.pack("<16sHHI3QI3H6x", b"\x7fELF\2\1\1", 4, Elf(program).machine, 1, 0, 64, 0, 0, 64, 56, 2)
                     + struct.pack("<II6Q", 4, 0, start, 0, 0, len(notes), 0, 4)
                     + struct.pack("<II6Q", 1, 6, start + len(notes), sp, 0, 8 * len(stack), 8 * len(stack), 1)
                     + notes + packed(stack))
    return path


@pytest.mark.parametrize("method", ["cfi", "emulation"])
def test_the_vector_length(tmp_path, method):
    program = compile_program("ports/vector_frame.S", cc="riscv64-linux-gnu-gcc",
                              flags=("-march=rv64gcv", "-static", "-nostdlib"))
    registers, stack = state_at_fault(["qemu-riscv64", "-cpu", "rv64,v=true,vlen=256,vext_spec=v1.0", program], 33, 2)

    def names(notes):
        core = write_core(tmp_path / "core", program, [registers[32], *registers[1:32]], registers[2], stack, notes)
        return functions(backtrace("--core", core, "--exe", program, "--methods", method, check=False)["threads"][0])

    vector_state = packed([0, 0, 0, 0, 32]) + bytes(32 * 32)
    assert names(note(b"LINUX", NT_RISCV_VECTOR, vector_state)) == ["leaf", "spills", "_start"]
    assert names(b"") == ["leaf", "spills"]


@pytest.mark.parametrize("method", ["cfi", "emulation"])
def test_return_addresses_that_are_signed_from_bit_39(tmp_path, method):
    program = compile_program("ports/crash.c", cc="aarch64-linux-gnu-gcc",
                              flags=("-O2", "-static", "-mbranch-protection=pac-ret"))
    registers, stack = state_at_fault(["qemu-aarch64", "-cpu", "cortex-a57", program], 33, 31)
    text = next(section for section in Elf(program).sections if section.name == ".text")
    mask = (1 << 55) - (1 << 39)
    signed = [word | mask if 0 <= word - text.address < text.size else word for word in stack]

    def names(notes):
        core = write_core(tmp_path / "core", program, [*registers, 0], registers[31], signed, notes)
        return functions(backtrace("--core", core, "--exe", program, "--methods", method, check=False)["threads"][0])

    found = names(note(b"LINUX", NT_ARM_PAC_MASK, packed([mask, mask])))
    assert found[:4] == ["inner", "middle", "outer", "main"] and "outer" not in names(b"")
