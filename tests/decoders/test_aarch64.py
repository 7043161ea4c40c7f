"""The A64 decoder against objdump: real libraries, and random words."""
import random
import re

import pytest

from decoders.oracle import Expected, Flow, Port, Trait, check_file, check_lines, disassemble
from support.tools import SEED

pytestmark = pytest.mark.cross

FLOWS = [(re.compile(pattern), flow) for pattern, flow in {
    r"b|bc?\.\w+|[ct]bn?z": Flow.JUMP, r"bl": Flow.CALL, r"br(a[ab]z?)?": Flow.JUMP_INDIRECT,
    r"blr(a[ab]z?)?": Flow.CALL_INDIRECT, r"e?ret(a[ab])?|drps": Flow.RETURN, r"svc": Flow.SYSTEM_CALL,
    r"brk|hlt|udf|dcps\d": Flow.TRAP}.items()]
READS_FIRST = re.compile(r"st(?!l?x[rp]|64bv)\w*|c?cm[pn]p?|tst|[ct]bn?z|bl?r\w*|ret|ctermeq|ctermne|rmif|setf\d+|"
                         r"(pac|aut)[id]z?[ab]|xpac[id]|wf[ei]t|(ld(add|clr|eor|set|[su]max|[su]min)|swp)\w*")
WRITES_SECOND = re.compile(r"ldn?p|ldpsw|lda?xp|casp\w*|(ld(add|clr|eor|set|[su]max|[su]min)|swp)\w*")
WRITES_FLAGS = re.compile(r"(add|sub|and|bic|adc|sbc|neg|ngc)s|f?c?cm[pn][ep]?|tst|cmp\w\w|while\w+|ptest|fjcvtzs|"
                          r"cterm\w+|rmif|setf\d+|subps")
LOOSE = re.compile(r"svc|hvc|smc|cpy\w+|setg?[pme]t?n?|ld64b|chkfeat|hint")
STORE_SIZES = {"x": 8, "w": 4, "q": 16, "d": 8, "s": 4, "h": 2, "b": 1}
NOT_COMPLETE = re.compile(r"(ld|st)(a|l|x)\w*|cas\w*|swp\w*|\w+a[ab]z?|msr|mrs|bti|pac\w+|aut\w+")


def register(operand):
    if match := re.fullmatch(r"\[?[wx](\d+)\]?!?|\[?w?(sp)\]?!?", operand):
        return "sp" if match[2] else "x" + match[1]
    return None


def stores_of(mnemonic, rest):
    """What a plain store at a constant offset writes, relative to its base as that is at the time."""
    match = re.fullmatch(r"(\w)\w+(, \w+)?, \[(\w+)(?:, #(-?\d+))?\](!|, #-?\d+)?", rest)
    if not re.fullmatch(r"stu?r[bh]?|stn?p", mnemonic) or not match or match[1] not in STORE_SIZES:
        return None
    size = STORE_SIZES[mnemonic[-1] if mnemonic[-1] in "bh" else match[1]]
    offset = 0 if match[5] else int(match[4] or 0)
    return {(match[3], offset + index * size, size) for index in range(2 if match[2] else 1)}


def expect(line):
    mnemonic, _, rest = line.text.split("//")[0].strip().partition(" ")
    if mnemonic[0] == "." or "<invalid>" in rest:
        return None
    operands = rest.strip().split(", ")
    flow = next((flow for pattern, flow in FLOWS if pattern.fullmatch(mnemonic)), Flow.NEXT)
    written = operands[bool(READS_FIRST.fullmatch(mnemonic)):1 + bool(WRITES_SECOND.fullmatch(mnemonic))]
    written = [operand for operand in written if operand[:1] != "["]
    written += re.findall(r"\[(\w+)(?:[^]]*\]!|\], [#x])", rest)
    written += ["x30"] * (flow in (Flow.CALL, Flow.CALL_INDIRECT))
    writes = set(map(register, written)) - {None} | ({"flags"} if WRITES_FLAGS.fullmatch(mnemonic) else set())
    writes |= {"sp"} if mnemonic == "msr" and re.fullmatch(r"spsel, #0x[01]", rest.strip()) else set()
    address = re.fullmatch(r"(?:0x)?([0-9a-f]+)(?: <.*)?", operands[-1])
    relative = bool(flow in (Flow.JUMP, Flow.CALL, Flow.CALL_INDIRECT) or address
                    and mnemonic in ("adr", "adrp", "ldr", "ldrsw", "prfm"))

    def check(decoded):
        if relative != bool(decoded.traits & Trait.USES_PC):
            return "is wrong about the pc"
        if decoded.traits & Trait.COMPLETE and ("flags" in writes or NOT_COMPLETE.fullmatch(mnemonic)):
            return "is not complete"
        for pattern, trait in ((r"lda?x[rp]", Trait.LOAD_LINKED), (r"stl?x[rp]", Trait.STORE_CONDITIONAL)):
            if bool(re.match(pattern, mnemonic)) != bool(decoded.traits & trait):
                return f"is wrong about {trait.name}"
        return None if stores_of(mnemonic, rest.strip()) in (None, set(decoded.stores)) else f"stores {decoded.stores}"

    conditional = flow == Flow.JUMP and mnemonic != "b" and mnemonic[-3:] not in (".al", ".nv")
    return Expected((flow,), int(address[1], 16) if flow in (Flow.JUMP, Flow.CALL) else None, conditional, writes,
                    None if LOOSE.fullmatch(mnemonic) else {"flags"}, check)


PORT = Port("aarch64", ("aarch64-linux-gnu-objdump",), expect)


@pytest.mark.parametrize("library", ["libc.so.6", "libm.so.6"])
def test_library(library):
    check_file(PORT, f"/usr/aarch64-linux-gnu/lib/{library}", at_least=10000)


def test_random_words(tmp_path):
    """Clearing or setting bits at random reaches the encodings that have long fixed fields."""
    choose = random.Random(SEED)
    words = [choose.getrandbits(32) for _ in range(100000)]
    words += [word & ~choose.getrandbits(21) | 31 << choose.choice((0, 5, 16)) for word in words[:50000]]
    (tmp_path / "code").write_bytes(b"".join(word.to_bytes(4, "little") for word in words))
    check_lines(PORT, disassemble(PORT, tmp_path / "code", "-D", "-b", "binary", "-m", "aarch64"), at_least=40000)
