"""The RISC-V decoder against objdump: the C library, every compressed instruction, and random words."""
import re

import pytest

from decoders.oracle import Expected, Flow, Port, Trait, check_file
from decoders.words import check_words, random_words, split

pytestmark = pytest.mark.cross

NAMES = dict(zip((f"x{number}" for number in range(1, 32)), (
    "ra sp gp tp t0 t1 t2 fp s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6").split()))
STORE = re.compile(r"(?:c\.)?f?s([bhwdq])(?:sp)?$")
MEMORY = re.compile(r"(-?\d+)\((x\d+)\)")
TRAPS = ("ebreak", "c.ebreak", "c.unimp", "unimp")


def expect_jump(mnemonic, operands):
    link = "x1" if mnemonic in ("c.jal", "c.jalr") else "x0" if mnemonic.startswith("c.") else operands[0]
    writes = {NAMES[link]} if link in NAMES else set()
    if mnemonic.endswith("r"):
        flows = (Flow.CALL_INDIRECT,) if writes else (Flow.JUMP_INDIRECT, Flow.RETURN)
        return Expected(flows, writes=writes, may_write=())
    return Expected((Flow.CALL if writes else Flow.JUMP,), int(operands[-1], 16), False, writes, ())


def expect_store(size, operand):
    offset, base = MEMORY.match(operand).groups()
    stores = [(NAMES.get(base, ""), int(offset), size)]
    return Expected(may_write=(), check=lambda found: found.stores != stores and f"stores {found.stores}")


def expect(line):
    mnemonic, operands = split(line)
    if mnemonic.startswith((".", "0x")) or mnemonic in ("uret", "hret"):
        return None
    if re.fullmatch(r"(c\.)?j(al)?r?", mnemonic):
        return expect_jump(mnemonic, operands)
    if re.fullmatch(r"(c\.)?b(eq|ne|lt|ge)[uz]?", mnemonic):
        return Expected((Flow.JUMP,), int(operands[-1], 16), True, may_write=())
    if store := STORE.match(mnemonic):
        return expect_store(1 << "bhwdq".index(store[1]), operands[1])
    if mnemonic in TRAPS:
        return Expected((Flow.TRAP,))
    if mnemonic == "ecall":
        return Expected((Flow.SYSTEM_CALL,), writes={"a0"})
    if mnemonic.endswith("ret"):
        return Expected((Flow.RETURN,))
    writes = {NAMES[operands[0]]} if operands[0] in NAMES and not re.search("fence|inval", mnemonic) else set()
    traits = {"auipc": Trait.USES_PC, "lr": Trait.LOAD_LINKED, "sc": Trait.STORE_CONDITIONAL}
    wanted = traits.get(mnemonic.split(".")[0], 0)
    return Expected(writes=writes, may_write={"mepc", "mcause", "mtval", "mtvec"},
                    check=lambda found: found.traits & sum(traits.values()) != wanted and f"traits {found.traits}")


def port(bits, expectation=expect):
    return Port(f"riscv{bits}", ("riscv64-linux-gnu-objdump", "-M", "no-aliases,numeric"), expectation)


def test_c_library():
    check_file(port(64), "/usr/riscv64-linux-gnu/lib/libc.so.6", at_least=50000)


@pytest.mark.parametrize("bits", (32, 64))
def test_every_compressed_instruction_and_random_words(bits, tmp_path):
    def expect_defined(line):
        """objdump also prints what the manual reserves: a shift of 32 or more in RV32, and an empty addi16sp."""
        mnemonic, operands = split(line)
        long_shift = bits == 32 and re.fullmatch(r"(c\.)?s[lr][la]i", mnemonic) and int(operands[-1], 0) >= 32
        return None if long_shift or (mnemonic, operands[-1]) == ("c.addi16sp", "0") else expect(line)

    halves = [half for half in range(1 << 16) if half & 3 != 3]
    pairs = [low | high << 16 for low, high in zip(halves[::2], halves[1::2])]
    words = [word | 3 for word in random_words(40000, (0xf80, 0xf8000, 0x1f00000, 0xfe000000)) if ~word & 0x1c]
    check_words(port(bits, expect_defined), f"riscv:rv{bits}", pairs + words, tmp_path, 50000)
