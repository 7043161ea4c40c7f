"""The PowerPC decoder against objdump: the C libraries, and random words."""
import re

import pytest

from decoders.oracle import Expected, Flow, Port, Trait, check_file
from decoders.words import check_words, random_words, split

pytestmark = pytest.mark.cross

GENERAL = re.compile(r"r\d+$")
READS_FIRST = re.compile(r"p?st|t[wd]i?$|[di]cb|dst|hash|copy|paste|tabort|treclaim|tlb|slb(i|mt)|msg|mt")
STORE = re.compile(r"st(b|h|w|d|fs|fd)u?$")
STORE_SIZES = {"b": 1, "h": 2, "w": 4, "d": 8, "fs": 4, "fd": 8}
UPDATES = re.compile(r"(l|st)(b|h|w|d|f[sd])[za]?ux?$")
WRITES_MANY = re.compile(r"lmw|lsw|p?lq")
# Words that are no instruction, and those of units that no current CPU has.
UNDESCRIBED = re.compile(r"\.|attn|icswx|pbt|ec[io]wx|rmieg")


def expect_branch(mnemonic, operands):
    register = re.fullmatch(r"bc(lr|ctr|tar)(l?)", mnemonic)
    links = bool(register[2]) if register else "l" in mnemonic
    options = int(operands[0]) if mnemonic.startswith("bc") else 0x14
    writes = {name for name, is_written in (("lr", links), ("ctr", not options & 4)) if is_written}
    if not register:
        flow, target = Flow.CALL if links else Flow.JUMP, None if mnemonic.endswith("a") else int(operands[-1], 16)
    else:
        flow, target = Flow.CALL_INDIRECT if links else Flow.RETURN if register[1] == "lr" else Flow.JUMP_INDIRECT, None
    return Expected((flow,), target, options & 0x14 != 0x14, writes, ())


def written_by(mnemonic, operands):
    writes = {operands[0]} if GENERAL.match(operands[0]) and not READS_FIRST.match(mnemonic) else set()
    if UPDATES.match(mnemonic):
        writes.add(operands[1].rstrip(")").split("(")[-1])
    if mnemonic == "mtspr" and operands[0] in ("8", "9"):
        writes.add("lr" if operands[0] == "8" else "ctr")
    if mnemonic.endswith(".") or operands[0].startswith(("cr", "4*cr")):
        writes.add("flags")
    return writes


def expect(line):
    mnemonic, operands = split(line)
    if UNDESCRIBED.match(mnemonic):
        return None
    if mnemonic == "ori" and operands in (["r0", "r0", "0"], ["r2", "r2", "0"]):
        return Expected(may_write=(), check=lambda found: not found.traits & Trait.PADDING and "is not padding")
    if mnemonic == "bcl" and operands[:2] == ["20", "4*cr7+so"] and int(operands[2], 16) == line.address + 4:
        return Expected(writes={"lr"}, may_write=())
    if mnemonic == "bcl" and operands[:2] == ["20", "4*cr7+so"] and int(operands[2], 16) == line.address + 8:
        return Expected((Flow.JUMP,), writes={"lr"}, may_write=())
    if re.fullmatch(r"bc?l?a?|bc(lr|ctr|tar)l?", mnemonic):
        return expect_branch(mnemonic, operands)
    if mnemonic in ("sc", "scv"):
        return Expected((Flow.SYSTEM_CALL,), writes={"r3", "flags"})
    if re.fullmatch(r"t[wd]i?", mnemonic):
        return Expected((Flow.TRAP if operands[0] == "31" else Flow.NEXT,), may_write=())
    if "rf" in mnemonic[:3] and mnemonic[0] in "rhu":
        return Expected((Flow.RETURN,))
    relative = mnemonic == "addpcis" or len(line.groups) == 8 and operands[-1] == "1" and mnemonic[:2] != "pm" and \
        mnemonic[0] == "p"
    wanted = Trait.USES_PC if relative else Trait.LOAD_LINKED if re.fullmatch("l.arx", mnemonic) else \
        Trait.STORE_CONDITIONAL if re.fullmatch(r"st.cx\.", mnemonic) else 0

    def check(found):
        if found.traits & (Trait.USES_PC | Trait.LOAD_LINKED | Trait.STORE_CONDITIONAL) != wanted:
            return f"traits {found.traits}"
        if store := STORE.match(mnemonic):
            offset, base = operands[1][:-1].split("(")
            stores = [("" if base == "0" else base, int(offset), STORE_SIZES[store[1]])]
            return found.stores != stores and f"stores {found.stores}"
        return None

    return Expected(writes=written_by(mnemonic, operands), may_write=None if WRITES_MANY.match(mnemonic) else {"flags"},
                    check=check)


def port(arch):
    triple = arch.replace("ppc", "powerpc") + "-linux-gnu"
    return Port(arch, (f"{triple}-objdump", "-M", "power10,raw", "--insn-width=8"), expect,
                big_endian=arch != "ppc64le")


@pytest.mark.parametrize("arch", ("ppc64le", "ppc64", "ppc"))
def test_c_library(arch):
    check_file(port(arch), f"/usr/{arch.replace('ppc', 'powerpc')}-linux-gnu/lib/libc.so.6", at_least=50000)


def test_random_words(tmp_path):
    """The opcodes with the most members get a share of their own."""
    words = list(random_words(90000, (0xf800, 0x1f0000, 0x3e00000, 0x600000, 1)))
    crowded = (31, 31, 31, 4, 19)
    words[30000:] = (word & 0x3ffffff | crowded[index % 5] << 26 for index, word in enumerate(words[30000:]))
    words[:6000:2] = (word & 0x213ffff | 1 << 26 for word in words[:6000:2])
    check_words(port("ppc64"), "powerpc:common64", words, tmp_path, 25000)
