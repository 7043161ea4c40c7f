"""The PA-RISC decoder against objdump: the C library, and random words."""
import re

import pytest

from decoders.oracle import Expected, Flow, Port, check_file
from decoders.words import check_words, random_words, split

pytestmark = pytest.mark.cross

DELAY_NONE, DELAY_ALWAYS, DELAY_IF_TAKEN, DELAY_SKIPPED = 0, 1, 2, 4
GENERAL = re.compile(r"(r[1-9]\d?|rp|dp|sp|ret[01])$")
MEMORY = re.compile(r"(-?\w+)\((?:sr\d,)?(\w+)\)")
CONDITION = re.compile(r"\*?([<=>]+|tr|n?uv|[zv]n[vz]|n?sv|od|ev|[sn][bhw][zc]|[sn]dc)$")
STORE_SIZES = {"stb": 1, "sth": 2, "stw": 4, "fstw": 4, "fstd": 8}
# Words that are no instruction, and what only a kernel or a special unit can run.
UNDESCRIBED = re.compile(r"#|diag|spop|copr|pm(dis|enb)|fstq|m[tf]cpu|toc|shdwgr|grshdw|gf[wr]|rfi|[ip].tlb|mtsm|"
                         r"[sr]sm|lpa|lci")


def general(*names):
    return {name for name in names if GENERAL.match(name)}


def delayed(delay):
    return lambda found: found.delay != delay and f"delay {found.delay}"


def expect_conditional_branch(line, name, completers, operands):
    target = int(operands[-1], 16)
    delay = DELAY_ALWAYS if "n" not in completers else DELAY_IF_TAKEN if target < line.address + 8 else DELAY_NONE
    writes = general(operands[1]) if name.startswith(("add", "mov")) else ()
    return Expected((Flow.JUMP,), target, None, writes, (), delayed(delay))


def expect_branch(name, completers, operands):
    writes = general(operands[-1]) if "l" in completers or "gate" in completers or name == "blr" else set()
    check = delayed(DELAY_ALWAYS if "n" not in completers else DELAY_SKIPPED if writes else DELAY_NONE)
    if name == "b":
        return Expected((Flow.CALL if writes else Flow.JUMP,), int(operands[0], 16), False, writes, (), check)
    if name == "be" and writes and operands[1] == "r0)":
        return Expected((Flow.SYSTEM_CALL, Flow.CALL_INDIRECT), writes=writes, check=check)
    flows = (Flow.CALL, Flow.CALL_INDIRECT) if writes else (Flow.JUMP, Flow.JUMP_INDIRECT, Flow.RETURN)
    return Expected(flows, None, False, writes, (), check)


def expect_access(line, name, completers, operands):
    offset, base = MEMORY.search(line.text).groups()
    moves = {"m", "ma", "mb", "sm"}.intersection(completers)
    writes = general(base if moves else "", operands[-1] if name.startswith(("ld", "probe")) else "")
    stores = None
    if name in STORE_SIZES and not moves and re.fullmatch("-?[0-9a-f]+", offset):
        stores = [("" if base == "r0" else base, int(offset, 16), STORE_SIZES[name])]
    # An ordered access is one that moves its base by zero.
    return Expected(writes=writes, may_write={base} if "o" in completers else (),
                    check=lambda found: stores and found.stores != stores and f"stores {found.stores}")


def expect(line):
    mnemonic, operands = split(line._replace(text=re.sub(r"^(mix.,.)", r"\1 ", line.text)))
    name, *completers = mnemonic.split(",")
    if UNDESCRIBED.match(name) or "(null)" in mnemonic or name == "blr" and int("".join(line.groups), 16) & 0x1ffc:
        return None
    if re.fullmatch(r"(cmp|add|mov)i?b|bb", name):
        return expect_conditional_branch(line, name, completers, operands)
    if name in ("b", "be", "bv", "bve", "blr"):
        return expect_branch(name, completers, operands)
    if name == "break" or name == "addi" and {"tc", "tr"} <= set(completers):
        return Expected((Flow.TRAP,))
    if MEMORY.search(line.text) and name != "ldo":
        return expect_access(line, name, completers, operands)
    writes = {"r1"} if name == "addil" else set() if name.startswith(("mt", "push")) else general(operands[-1])
    skips = name == "ftest" or name[0] != "f" and "tc" not in completers and any(map(CONDITION.match, completers))
    if skips:
        return Expected((Flow.JUMP,), line.address + 8, not {"tr", "*tr"}.intersection(completers), writes, ())
    return Expected(writes=writes, may_write=())


PORT = Port("hppa", ("hppa-linux-gnu-objdump",), expect, big_endian=True)


def test_c_library():
    check_file(PORT, "/usr/hppa-linux-gnu/lib/libc.so.6", at_least=40000)


def test_random_words(tmp_path):
    """Bits 14 and 15 of an offset name a space in narrow mode, but objdump reads them as wide mode does."""
    words = (word & ~0xc000 if word >> 30 == 1 else word
             for word in random_words(60000, (0x1f, 0x1f0000, 0x3e00000, 0xe000, 0xe0000000)))
    check_words(PORT, "hppa2.0", words, tmp_path, 25000)
