"""The x86 decoder against objdump: real libraries, and a sweep of every opcode map."""
import functools
import itertools
import random
import re

import pytest

from decoders.oracle import Expected, Flow, Line, Port, Trait, check_file, check_lines, decode, disassemble
from support.tools import SEED

PREFIX = re.compile(r"(?:(?:lock|rep[nz]*|data16|addr16|addr32|bnd|notrack|[c-gs]s|rex[.WRXB]*|xacquire|xrelease"
                    r"|\{\w+\})(?: +|$))*")
SIZES = {"BYTE": 1, "WORD": 2, "DWORD": 4, "QWORD": 8, "TBYTE": 10, "XMMWORD": 16, "OWORD": 16, "YMMWORD": 32,
         "ZMMWORD": 64}
UNREAL = re.compile(r"\bbad\b|\.byte|\?|only\)|\btr\d\b")
MEMORY = re.compile(r"(\w+) PTR \[(\w+)(?:\+\w+\*\d)?([+-]0x\w+)?\]$")

# Instructions whose first operand is only read.
READS_FIRST = re.compile(
    r"cmp$|test|bt$|push|call|jmp|nop|i?div$|mul$|out|cmps[bwdq]?$|scas|bound|ud\d|l[gil]dt|ltr|lmsw|ver[rw]|inv|"
    r"prefetch|cl(flush|wb|demote|rssbsy)|v?ldmxcsr|f?xrstor|wr[fg]sbase|vmwrite|vmptrld|vmclear|vmxon|ptwrite|"
    r"incssp|rstorssp|umonitor|umwait|tpause|enqcmd|movdir64b|llwpcb|lwp|senduipi|ldtilecfg|xlat|"
    r"f(?!n?st|ist|bstp|n?save|xsave)|v(gather|scatter)pf|aes\w+wide")
WRITES_SECOND = re.compile(r"xchg|xadd|mulx|cmp\w+xadd")
WRITES_FLAGS = re.compile(
    r"(add|adc|sub|sbb|and|or|xor|cmp|test|inc|dec|neg|i?mul|i?div|sh[lr]d?|sa[lr]|r[oc][lr]|bt[src]?|bs[fr]|"
    r"[lt]zcnt|popcnt|xadd|cmpxchg\w*|cmps|scas|sahf|popf\w?|cl[c]|stc|cmc|v?u?comis[sdh]|fu?comip?|v?ptest|"
    r"vtestp.|k(or)?test.|v?pcmp[ei]str[im]q?|andn|bls\w+|bzhi|bextr|ad[co]x|rdrand|rdseed|xtest)$")
IMPLIED = [(re.compile(f"(?:{pattern})$"), names.split()) for pattern, names in {
    r"push\w*|pop[fwq]*|call\w?|ret\w*|iret\w?": "sp", r"popa\w?": "sp ax bx cx dx si di bp",
    r"enter\w?|leave\w?": "sp bp", r"cbw|cwde|cdqe|lahf|xlat|aa[adms]|da[as]|cmpxchg|xbeginw?": "ax",
    r"cwd|cdq|cqo": "dx", r"cpuid": "ax bx cx dx", r"rdtsc|rdpmc|rdmsr|xgetbv|rdpkru|cmpxchg\d+b": "ax dx",
    r"rdtscp": "ax cx dx", r"movs|cmps": "si di", r"stos|scas|ins": "di", r"lods|outs": "si",
    r"loop\w*|v?pcmp[ei]striq?": "cx", r"syscall": "ax cx"}.items()]
# System instructions whose register effects are not worth listing here.
LOOSE = re.compile(r"int|sys|encl|getsec|vmm?call|vmgexit|rdpru|rmp|llwpcb|"
                   r"xstore|xcrypt|xsha|montmul|.*msrlist|wrmsrns")
# Stores whose size or place objdump does not state, or that the decoder leaves out on purpose.
UNDESCRIBED_STORE = re.compile(r"v?p?maskmov|vp?(compress|scatter)|kmov|bnd|wru?ss|vm|ins|sttilecfg|tilestored|pop")


def register_names(wide):
    names = {}
    for name in ("ax", "cx", "dx", "bx", "sp", "bp", "si", "di"):
        parts = [name[0] + "l", name[0] + "h"] if name[1] == "x" else [name + "l"]
        names.update(dict.fromkeys([name, "e" + name, "r" + name, *parts], "er"[wide] + name))
    for number in range(8, 16):
        names.update(dict.fromkeys([f"r{number}{suffix}" for suffix in ("", "d", "w", "b")], f"r{number}"))
    return names


@functools.cache
def traits_of(mnemonic):
    implied = next((names for pattern, names in IMPLIED if pattern.match(mnemonic)), [])
    return implied, *(bool(pattern.match(mnemonic)) for pattern in (READS_FIRST, WRITES_SECOND, WRITES_FLAGS, LOOSE))


def flow_of(mnemonic, first):
    direct = re.fullmatch(r"(?:0x)?([0-9a-f]+)(?: <.*)?", first)
    target = int(direct[1], 16) if direct else None
    if mnemonic.startswith("call"):
        return Flow.CALL if direct else Flow.CALL_INDIRECT, target
    if mnemonic.startswith(("j", "loop", "xbegin")):
        return Flow.JUMP if direct else Flow.JUMP_INDIRECT, target
    if mnemonic.startswith(("ret", "iret", "sysret", "sysexit")):
        return Flow.RETURN, None
    if mnemonic in ("syscall", "sysenter") or (mnemonic, first) == ("int", "0x80"):
        return Flow.SYSTEM_CALL, None
    return Flow.TRAP if mnemonic in ("int", "int1", "int3", "hlt", "ud0", "ud1", "ud2") else Flow.NEXT, None


def check_store(wide, mnemonic, operands, stores):
    """The first operand, if it is memory at a base register, must be the one store."""
    memory = MEMORY.match(operands[0])
    if not memory or memory[2][0] != "er"[wide] or memory[2][-1] in "dz" or memory[2][1:] == "ip" \
            or memory[1] not in SIZES or UNDESCRIBED_STORE.match(mnemonic) or operands[-1] == "0x0":
        return None
    wanted = [(memory[2], int(memory[3] or "0", 16), SIZES[memory[1]])]
    shifts_by_nothing = re.fullmatch("s[ah][lr]|r[oc][lr]", mnemonic) and not stores
    return None if stores == wanted or shifts_by_nothing else f"stores {stores}"


def expect(wide, names, line):
    text = line.text.split("#")[0].strip()
    prefixes = PREFIX.match(text)[0]
    mnemonic, _, rest = text[len(prefixes):].partition(" ")
    # objdump joins fwait to the instruction after it, and prints some encodings that no CPU since the 486 runs.
    if not mnemonic or UNREAL.search(text) or (mnemonic[0] == "f" and "9b" in line.groups[:-1]):
        return None
    operands = [rest.strip()] if "<" in rest else rest.strip().split(",")
    implied, reads_first, writes_second, writes_flags, loose = traits_of(mnemonic)
    accumulates = mnemonic in ("mul", "imul", "div", "idiv") and len(operands) == 1
    writes_first = not reads_first and not accumulates
    written = [*implied, *["ax"] * accumulates, *operands[:writes_first], *operands[1:1 + writes_second]]
    written += ["cx"] * ("rep" in prefixes and mnemonic in ("movs", "cmps", "stos", "scas", "lods", "ins", "outs"))
    writes = {names[name] for name in written if name in names} | ({"flags"} if writes_flags else set())
    if line.groups[-1] == "90" and mnemonic == "xchg" and operands[0] == operands[1]:
        writes = set()
    flow, target = flow_of(mnemonic, operands[0])

    def check(decoded):
        relative = "ip+" in rest or "ip-" in rest
        must_stay = flow in (Flow.CALL, Flow.CALL_INDIRECT, Flow.JUMP, Flow.SYSTEM_CALL, Flow.TRAP)
        if (must_stay or relative and mnemonic != "nop") and not decoded.traits & Trait.USES_PC:
            return "does not use the pc"
        if decoded.displacement_offset and relative:
            field = bytes.fromhex("".join(line.groups))[decoded.displacement_offset:][:4]
            if int(re.search(r"ip\+(\w+)", rest)[1], 16) % 2**32 != int.from_bytes(field, "little"):
                return f"displacement at {decoded.displacement_offset}"
        if decoded.traits & Trait.COMPLETE and (writes_flags or re.search("[fg]s:", rest) and mnemonic[:3] not in
                                                ("nop", "lea")):
            return "is not complete"
        return check_store(wide, mnemonic, operands, decoded.stores) if writes_first else None

    if flow == Flow.JUMP and "66" in line.groups[:-2] or mnemonic in ("jmpw", "callw", "xbeginw"):
        target = None  # Intel and AMD disagree
    return Expected((flow,), target, not mnemonic.startswith("jmp") if flow == Flow.JUMP else False, writes,
                    None if loose else {"flags", *[names["dx"]] * accumulates}, check)


def port_for(arch):
    wide = arch == "x86_64"
    return Port(arch, ("objdump", "-M", "intel"), functools.partial(expect, wide, register_names(wide)))


@pytest.mark.plain_build
@pytest.mark.parametrize("arch, path", [
    ("x86_64", "/lib/x86_64-linux-gnu/libc.so.6"),
    ("x86_64", "/lib/x86_64-linux-gnu/libmvec.so.1"),
    ("x86_64", "/usr/lib/x86_64-linux-gnu/libstdc++.so.6"),
    ("x86_64", "/usr/bin/python3"),
    ("i386", "/usr/i686-linux-gnu/lib/libc.so.6"),
    ("i386", "/usr/i686-linux-gnu/lib/libm.so.6"),
])
def test_library(arch, path):
    check_file(port_for(arch), path, at_least=10000)


def opcode_leaders(wide, choose):
    """What can come before an opcode: each map under each prefix, with the other bits drawn at random."""
    for prefix, escape in itertools.product(([], [0x66], [0xf2], [0xf3], [0x67]), ([], [15], [15, 0x38], [15, 0x3a])):
        yield prefix + [0x40 | choose.randrange(16)] * (wide and choose.randrange(2)) + escape
    for pp, w in itertools.product(range(4), (0, 0x80)):
        extensions = (choose.randrange(8) if wide else 7) << 5
        second = w | choose.choice((0x78, 0x78, 0x68)) | pp
        yield [0xc5, second | 0x80 | choose.choice((0, 4))]
        yield from ([0xc4, extensions | number, second | choose.choice((0, 4))] for number in (1, 2, 3))
        yield from ([0x8f, extensions | number, second] for number in (8, 9, 10) if pp == 0)
        yield from ([0x62, extensions | 0x10 | number, second | 4, choose.choice((8, 0x28, 0x48))]
                    for number in (1, 2, 3, 5, 6))


@pytest.mark.parametrize("arch, machine", [("x86_64", "i386:x86-64"), ("i386", "i386")])
def test_every_opcode(arch, machine, tmp_path):
    slot = 32
    choose = random.Random(SEED)
    prefixes = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3, 0x0f, 0x9b}
    if arch == "x86_64":
        prefixes |= {*range(0x40, 0x50), 0xc4, 0xc5, 0x62}
    code = bytearray()
    for opcode in range(256):
        for leader in opcode_leaders(arch == "x86_64", choose):
            primary = len(leader) < 3 and not {15, 0xc5} & set(leader)
            for modrm in () if primary and opcode in prefixes | {0x8f, 0xc4, 0xc5, 0x62} and leader else \
                    (choose.randrange(0xc0), choose.randrange(0xc0, 0x100)):
                if not (primary and opcode in prefixes):
                    # Long no-ops fill each slot, and bring objdump back into step.
                    code += (bytes([*leader, opcode, modrm]) + choose.randbytes(9)).ljust(slot - 1, b"\x66") + b"\x90"
    (tmp_path / "code").write_bytes(code)
    port = port_for(arch)
    lines = disassemble(port, tmp_path / "code", "-D", "-b", "binary", "-m", machine)
    check_lines(port, (line for line in lines if line.address % slot == 0), at_least=5000)


@pytest.mark.parametrize("code, refusal", [
    ("", "unreadable"), ("48", "unreadable"), ("e8000000", "unreadable"), ("62f1", "unreadable"),
    ("06", "corrupt"), ("0f04", "corrupt"), ("8dc0", "corrupt"), ("ffff", "corrupt"), ("f090", "corrupt"),
    ("66c5f877", "corrupt"), ("66" * 15 + "90", "corrupt"),
])
def test_refusal(code, refusal):
    [answer] = decode(port_for("x86_64"), [Line(0, re.findall("..", code) or ["  "], "")])
    assert refusal in answer
