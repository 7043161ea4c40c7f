"""The RISC-V decoder against objdump: the C library, every compressed instruction, and random words."""
import re

import pytest

from decoders.oracle import Expected, Flow, Line, Port, Trait, check_file, check_lines
from decoders.words import check_words, random_words, split
from support.tools import require, run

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


def expect_zcm(line, word):
    mnemonic, _, operands = line.text.partition(" ")
    if mnemonic == "<unknown>" or re.fullmatch(r"cm.mvsa01 (\w+), \1", line.text):  # the manual reserves these too
        return None
    if mnemonic in ("cm.jt", "cm.jalt"):
        links = mnemonic == "cm.jalt"
        return Expected((Flow.CALL_INDIRECT if links else Flow.JUMP_INDIRECT,), writes={"ra"} if links else set(),
                        may_write=())
    numbers = [int(number) for number in re.findall(r"s(\d+)", operands)]
    if mnemonic.startswith("cm.mv"):
        saved = {f"s{number}" if number else "fp" for number in numbers}
        return Expected(writes=saved if mnemonic == "cm.mvsa01" else {"a0", "a1"}, may_write=())
    listed = ["ra", "fp", *(f"s{number}" for number in range(1, 12))][:numbers[-1] + 2 if numbers else 1]
    if mnemonic == "cm.push":
        stores = [("sp", (index - len(listed)) * word, word) for index in range(len(listed))]
        return Expected(writes={"sp"}, may_write=(),
                        check=lambda found: found.stores != stores and f"stores {found.stores}")
    return Expected((Flow.RETURN if "ret" in mnemonic else Flow.NEXT,), may_write=(),
                    writes={"sp", *listed, *(["a0"] if mnemonic == "cm.popretz" else [])})


@pytest.mark.parametrize("bits", (32, 64))
def test_every_zcmp_and_zcmt_instruction(bits, tmp_path):
    """Debian 12's binutils does not know them, so LLVM is the oracle."""
    halves = [0xa002 | middle << 2 for middle in range(1 << 11)]
    run(require("clang-19"), f"--target=riscv{bits}", f"-march=rv{bits}imac_zcmp_zcmt", "-c", "-xassembler", "-",
        "-o", tmp_path / "zcm.o", input="".join(f".insn 2, {half}\n" for half in halves))
    listing = run(require("llvm-objdump-19"), "-d", "--mattr=+zcmp,+zcmt", tmp_path / "zcm.o").stdout
    lines = [Line(int(address, 16), [code], " ".join(text.split()))
             for address, code, text in re.findall(r"^ *(\w+): (\w{4}) +\t(.*)", listing, re.MULTILINE)]
    zcm = Port(f"riscv{bits}", (), lambda line: expect_zcm(line, bits // 8), mode=lambda line: 0x20)
    check_lines(zcm, lines, at_least=560)
