"""The MIPS decoder against objdump: the C libraries, and random words."""
import dataclasses
import re

import pytest

from decoders.oracle import Expected, Flow, Port, Trait, check_file
from decoders.words import check_words, random_words, split

pytestmark = pytest.mark.cross

DELAY_ALWAYS, DELAY_IF_TAKEN = 1, 2
OCTEON = 4  # as in arch/mips/mips.h
BRANCH = re.compile(r"b(al|(eq|ne|le|gt|lt|ge)z?(al)?(?P<likely>l)?|c[12][ft](?P<likely2>l)?|"
                    r"n?z\..|posge\d+|c1any..)?$")
STORE_SIZES = {"sb": 1, "sh": 2, "sw": 4, "sd": 8, "swc1": 4, "sdc1": 8}
READS_FIRST = re.compile(r"s[bhwd][lr]?$|d?mt|ct|d?(mult|div)u?$|m(add|sub)u?$|t(eq|ne|ge|lt)|cmpu?\.|wrdsp")
# Coprocessor registers are printed as general ones are, and these extensions are not described.
OTHER_FIRST = re.compile(r"[ls][wd]c[023]$")
UNDESCRIBED = re.compile(r"\.|0x|jalx|udi|mft|mtt|fork|yield|rdpgpr|wrpgpr|[de](vpe|mt)|d?lsa|[ls][bhwlc][ulr]?e$|"
                         r"a(clr|set)|cachee|prefe|[di]ret|sigrie|dextr|dextp|dinsv|ginv|crc")


def expect_branch(line, branch, operands):
    mnemonic = branch[0]
    if mnemonic == "bltzal" and operands[0] == "$0":
        return Expected((Flow.CALL,), line.address + 8, False, {"r31"})
    delay = DELAY_IF_TAKEN if branch["likely"] or branch["likely2"] else DELAY_ALWAYS
    links = "al" in mnemonic
    return Expected((Flow.CALL if links else Flow.JUMP,), int(operands[-1], 16), writes={"r31"} if links else (),
                    may_write=(), check=lambda found: found.delay != delay and f"delay {found.delay}")


def expect_jump(mnemonic, operands):
    if mnemonic in ("j", "jal"):
        return Expected((Flow.CALL if mnemonic == "jal" else Flow.JUMP,), int(operands[0], 16), False)
    link = "$0" if mnemonic.startswith("jr") else operands[0] if len(operands) == 2 else "$31"
    if link != "$0":
        return Expected((Flow.CALL_INDIRECT,), writes={"r" + link[1:]}, may_write=())
    return Expected((Flow.RETURN if operands[-1] == "$31" else Flow.JUMP_INDIRECT,), may_write=())


def is_unpredictable(mnemonic, word):
    """A count of leading bits must name its result twice."""
    return re.fullmatch("d?cl[oz]", mnemonic) and (word >> 16 ^ word >> 11) & 31


def expect(line):
    mnemonic, operands = split(line)
    if UNDESCRIBED.match(mnemonic) or is_unpredictable(mnemonic, int(line.groups[0], 16)):
        return None
    if branch := BRANCH.match(mnemonic):
        return expect_branch(line, branch, operands)
    if mnemonic.startswith("j"):
        return expect_jump(mnemonic, operands)
    if mnemonic in ("break", "sdbbp") or mnemonic == "teq" and operands[0] == operands[1]:
        return Expected((Flow.TRAP,))
    if mnemonic == "syscall":
        return Expected((Flow.SYSTEM_CALL,), writes={"r2", "r7"})
    if mnemonic.startswith("eret"):
        return Expected((Flow.RETURN,))
    if mnemonic in STORE_SIZES:
        offset, base = operands[1][:-1].split("($")
        stores = [("" if base == "0" else "r" + base, int(offset), STORE_SIZES[mnemonic])]
        return Expected(may_write=(), check=lambda found: found.stores != stores and f"stores {found.stores}")
    first = re.fullmatch(r"\$([1-9]\d?)", operands[0])
    writes = {"r" + first[1]} if first and not READS_FIRST.match(mnemonic) and not OTHER_FIRST.match(mnemonic) else ()
    wanted = {"ll": Trait.LOAD_LINKED, "sc": Trait.STORE_CONDITIONAL}.get(mnemonic.removesuffix("d"), 0)
    checked = Trait.LOAD_LINKED | Trait.STORE_CONDITIONAL | Trait.USES_PC
    # The DSP and MSA modules get a cautious default where they name no general result.
    cautious = not writes and ("." in mnemonic or "$ac" in line.text or mnemonic == "wrdsp")
    return Expected(writes=writes, may_write=None if cautious else (),
                    check=lambda found: found.traits & checked != wanted and f"traits {found.traits}")


def port(arch, triple, options=""):
    return Port(arch, (f"{triple}-objdump", "-M", "no-aliases,gpr-names=numeric" + options), expect,
                big_endian=not arch.endswith("el"))


@pytest.mark.parametrize("arch, triple", [("mips64el", "mips64el-linux-gnuabi64"), ("mips", "mips-linux-gnu")])
def test_c_library(arch, triple):
    check_file(port(arch, triple), f"/usr/{triple}/lib/libc.so.6", at_least=40000)


def expect_n32(line):
    """A doubleword is stored as its low word, and then the other."""
    mnemonic, operands = split(line)
    if mnemonic != "sd":
        return expect(line)
    offset, base = operands[1][:-1].split("($")
    stores = [("" if base == "0" else "r" + base, int(offset) + half, 4) for half in (4, 0)]
    return Expected(may_write=(), check=lambda found: found.stores != stores and f"stores {found.stores}")


def test_n32_c_library():
    triple = "mips64-linux-gnuabi64"
    check_file(dataclasses.replace(port("mipsn32", triple), expect=expect_n32), f"/usr/{triple}/lib32/libc.so.6",
               at_least=40000)


def expect_octeon(line):
    mnemonic, operands = split(line)
    if mnemonic.startswith("bbit"):
        return Expected((Flow.JUMP,), int(operands[-1], 16), True, may_write=(),
                        check=lambda found: found.delay != DELAY_ALWAYS and f"delay {found.delay}")
    return None if "$" not in line.text or mnemonic.startswith(("saa", "la", "mtm", "mtp", "zcb")) else expect(line)


def test_octeon_words(tmp_path):
    """Its additions are in SPECIAL2, and in the second coprocessor's loads and stores."""
    words = [word & 0x03ffffff | (0x1c, 0x1c, 0x32, 0x36, 0x3a, 0x3e)[word % 6 if word >> 31 else 0] << 26
             for word in random_words(8000, (0x7c0, 0xf800))]
    octeon = dataclasses.replace(port("mips64", "mips64-linux-gnuabi64"), expect=expect_octeon, mode=lambda _: OCTEON)
    check_words(octeon, "mips:octeon", words, tmp_path, 3000)


def test_random_words(tmp_path):
    words = random_words(60000, (0x7c0, 0xf800, 0x1f0000, 0x3e00000, 0x80000000))
    check_words(port("mips64", "mips64-linux-gnuabi64", ",msa"), "mips:isa64r2", words, tmp_path, 30000)
