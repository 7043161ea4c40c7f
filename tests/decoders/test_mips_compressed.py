"""The MIPS16e and microMIPS decoders against objdump: every short encoding, and a sample of the long ones."""
import random
import re

import pytest

from decoders.oracle import Expected, Flow, Port, check_lines, disassemble
from decoders.words import split
from support.tools import SEED

pytestmark = pytest.mark.cross

COMPRESSED, MICRO = 1, 2
STORE_SIZES = {"sb": 1, "sh": 2, "sw": 4, "swc1": 4, "sdc1": 8}
WRITES_NOTHING = re.compile(r"s[bhw]|sdc1|swxc1|sdxc1|suxc1|mt|ct|(mult|div)u?$|m(add|sub)u?$|t(eq|ne|ge|lt)|nop|sync|"
                            r"pref|cache|ssnop|ehb|pause")
# 64-bit and system instructions, MIPS16e2, and the DSP and MSA modules.
UNDESCRIBED = re.compile(r"\.|0x|d(?!iv)|[ls]d(p|m|l|r)?$|lwu|[ls][lc]d|extend|entry|exit|asmacro|.*c[02][ft]?$|.*gc0|"
                         r"[ls][bhwlc][ulr]?e$|(cache|pref)e|a(clr|set)|tlb|wait|.*ret|[de]i$|..pgpr|hypcall|.*\.[^sd]|"
                         r"[sz]ew|cop2|lsa|bposge64|copyw|ucopyw|[ed]v?pe|[ed]mt|m[ft]t|bc1any")


def registers_in(operands):
    """The registers of a list such as `$16-$18,$31`."""
    ranges = [re.findall(r"\$(\d+)", operand) for operand in operands if re.fullmatch(r"\$\d+(-\$\d+)?", operand)]
    return [f"r{number}" for ends in ranges for number in range(int(ends[0]), int(ends[-1]) + 1) if number]


def expect_frame(mnemonic, operands):
    at = next(index for index, operand in enumerate(operands) if operand.isdigit())
    size, kept = int(operands[at]), registers_in(",".join(operands[at + 1:]).replace("-$30", "-$23,$30").split(","))
    if mnemonic == "restore":
        return Expected(writes={"r29", *kept}, may_write=())
    offsets = sorted(range(size - 4 * len(kept), size + 4 * len(registers_in(operands[:at])), 4))
    return Expected(writes={"r29"}, may_write=(),
                    check=lambda found: sorted(store[1] for store in found.stores) != offsets and f"{found.stores}")


def expect_flow(mnemonic, operands, is_micro):
    links = "al" in mnemonic
    is_compact = mnemonic.endswith(("c", "sp")) or (mnemonic[0] == "b" and not is_micro)

    def check(found):
        return bool(found.delay) == is_compact and f"delay {found.delay}"

    if operands[-1].startswith("0x"):
        return Expected((Flow.CALL if links else Flow.JUMP,), int(operands[-1], 16) & ~1, check=check,
                        writes={"r31"} if links else (), may_write=())
    link = registers_in(operands[:-1]) if len(operands) == 2 else ["r31"] * links
    if link:
        return Expected((Flow.CALL_INDIRECT,), writes=link, may_write=(), check=check)
    returns = operands[-1] == "$31" or mnemonic == "jraddiusp"
    return Expected((Flow.RETURN if returns else Flow.JUMP_INDIRECT,), check=check)


def written_by(mnemonic, operands, is_micro):
    if not is_micro and re.fullmatch("cmpi?|slt[iu]*", mnemonic):
        return ["r24"]
    if mnemonic == "lwp":
        return registers_in([f"{operands[0]}-${min(int(operands[0][1:]) + 1, 31)}"])
    return registers_in(operands[:{"lwm": -1, "movep": 2}.get(mnemonic, 1)])


def expect(line, is_micro):
    mnemonic, operands = split(line)
    if UNDESCRIBED.match(mnemonic) or re.search(r"\$ac|UNKNOWN|\?|\$w", line.text):
        return None
    if mnemonic in ("break", "sdbbp") or mnemonic == "teq" and operands[0] == operands[1]:
        return Expected((Flow.TRAP,))
    if mnemonic == "syscall":
        return Expected((Flow.SYSTEM_CALL,), writes={"r2", "r7"})
    if re.match("j|b(?!itrev|align)", mnemonic):
        return expect_flow(mnemonic, operands, is_micro)
    if mnemonic in ("save", "restore"):
        return expect_frame(mnemonic, operands)
    if mnemonic in STORE_SIZES:
        offset, base = operands[1][:-1].split("($")
        stores = [("" if base == "0" else "r" + base, int(offset), STORE_SIZES[mnemonic])]
        return Expected(may_write=(), check=lambda found: found.stores != stores and f"stores {found.stores}")
    writes = [] if WRITES_NOTHING.match(mnemonic) else written_by(mnemonic, operands, is_micro)
    # A long microMIPS instruction of the DSP module gets a cautious default.
    return Expected(writes=writes, may_write=None if is_micro and len(line.groups) == 2 else ())


def mips16_code(generator):
    """An EXTEND prefix leaves three bits of most instructions to MIPS16e2."""
    yield from (half for half in range(1 << 16) if half >> 11 not in (0x03, 0x1e))
    for _ in range(20000):
        first, second = generator.getrandbits(11), generator.getrandbits(16)
        has_two_registers = second >> 11 in (0x06, 0x08, 0x10, 0x11, 0x13, 0x14, 0x15, 0x18, 0x19, 0x1b)
        if generator.random() < 0.05:
            yield from (0x1800 | first, second, 0x6500)
        elif second >> 8 == 0x64 and first & 15 != 15:
            yield from (0xf000 | first, second)
        elif second >> 11 == 0x06:
            yield from (0xf000 | first & 0x7c0, second & ~0x1c)
        elif second >> 11 not in (0x02, 0x03, 0x1c, 0x1d, 0x1e) and second >> 8 not in (0x64, 0x65, 0x67):
            yield from (0xf000 | first, second if has_two_registers else second & ~0xe0)


def micromips_code(generator):
    def is_short(half):
        return half >> 10 & 7 in (1, 2, 3)

    yield from filter(is_short, range(1 << 16))
    for _ in range(66000):
        first = generator.getrandbits(generator.choice((10, 16, 16)))
        second = generator.getrandbits(16)
        if not is_short(first):
            yield from (first, generator.choice((second, second & ~0x3f | 0x3c)))


@pytest.mark.parametrize("arch, machine, mode, code", [("mipsel", "mips:16", COMPRESSED, mips16_code),
                                                       ("mips", "mips:micromips", COMPRESSED | MICRO, micromips_code)])
def test_encodings(arch, machine, mode, code, tmp_path):
    order = "little" if arch == "mipsel" else "big"
    port = Port(arch, ("mips-linux-gnu-objdump", "-M", "gpr-names=numeric"), lambda line: expect(line, mode & MICRO),
                big_endian=order == "big", mode=lambda line: mode)
    (tmp_path / "code").write_bytes(b"".join(half.to_bytes(2, order) for half in code(random.Random(SEED))))
    options = "-D", "-z", "-b", "binary", "-m", machine, "-E" + order[0].upper(), "--adjust-vma=0x8000000"
    check_lines(port, disassemble(port, tmp_path / "code", *options), 40000)
